/* serve.c: `weir serve`. */
#include <stdio.h>

#include "cli/cli.h"
#include "server/daemon.h"

static const char help[] =
    "usage: weir serve [OPTION]...\n"
    "Runs the broker on 127.0.0.1 until SIGTERM or SIGINT. SIGHUP reloads its settings and certificates.\n\n"
    "  --data DIR               where to keep the data (weir-data)\n"
    "  --config FILE            an INI file of settings, which the other options override\n"
    "  --port-offset N          add N to every port\n"
    "  --sync MODE              always: acknowledge what is on disk (the default)\n"
    "                           interval, off: acknowledge sooner, and risk the last writes if the power fails\n"
    "  --set SECTION.KEY=VALUE  any setting in docs/configuration.md\n\n"
    "example: weir serve --data /var/lib/weir --set 'retention.logs.*.max_age=7d'\n";

static const struct option options[] = {
    {"data", required_argument, NULL, 'd'},
    {"config", required_argument, NULL, 'c'},
    {"port-offset", required_argument, NULL, 'p'},
    {"sync", required_argument, NULL, 'y'},
    {"set", required_argument, NULL, 's'},
    {"help", no_argument, NULL, 'h'},
    {0},
};

static bool apply_option(struct config *config, int letter, struct fault *fault) {
    switch (letter) {
    case 'd': return config_set(config, S("store.data"), slice_of(optarg), fault);
    case 'p': return config_set(config, S("server.port_offset"), slice_of(optarg), fault);
    case 'y': return config_set(config, S("store.sync"), slice_of(optarg), fault);
    case 's': return config_assign(config, optarg, fault);
    default: return true;
    }
}

/* Files first, wherever they stand on the line. */
static bool configure(struct config *config, int argc, char **argv, bool *wants_help, struct fault *fault) {
    for (int letter; (letter = cli_next_option(argc, argv, options, fault)) != -1;) {
        if (letter == '?' || (letter == 'c' && !config_read(config, optarg, fault))) return false;
        *wants_help |= letter == 'h';
    }
    if (optind < argc) return fail(fault, "unexpected argument '%s'; try `weir serve --help`", argv[optind]);
    optind = 0;
    for (int letter; (letter = cli_next_option(argc, argv, options, fault)) != -1;)
        if (!apply_option(config, letter, fault)) return false;
    return true;
}

static bool configure_again(const struct config_source *source, struct config *config, struct fault *fault) {
    optind = 0;
    return configure(config, source->argc, source->argv, &(bool){false}, fault);
}

int cli_serve(struct env *env, int argc, char **argv) {
    struct config config;
    struct fault fault;
    bool wants_help = false;
    int status = 0;
    config_init(&config, env);
    if (!configure(&config, argc, argv, &wants_help, &fault))
        status = cli_fail(EXIT_USAGE, &fault);
    else if (wants_help)
        fputs(help, stdout);
    else if (!daemon_run(env, &config, &(struct config_source){configure_again, argc, argv}, &fault))
        status = cli_fail(EXIT_TROUBLE, &fault);
    config_free(&config);
    return status;
}
