/* serve.c: `weir serve`. */
#include "cli/cli.h"
#include "cli/daemon.h"

static bool apply_option(struct config *config, struct cli_given given, struct fault *fault) {
    slice name = slice_of(given.option->name), value = slice_of(given.value);
    if (slice_is(name, "data")) return config_set(config, S("store.data"), value, fault);
    if (slice_is(name, "port-offset")) return config_set(config, S("server.port_offset"), value, fault);
    if (slice_is(name, "sync")) return config_set(config, S("store.sync"), value, fault);
    return !slice_is(name, "set") || config_assign(config, given.value, fault);
}

/* Files first, wherever they stand on the line. */
static bool configure(const struct config_source *source, struct config *config, struct fault *fault) {
    const struct cli *cli = source->context;
    const char *path;
    for (size_t cursor = 0; (path = cli_each(cli, "config", &cursor));)
        if (!config_read(config, path, fault)) return false;
    if (cli->arg_count > 0) return fail(fault, "unexpected argument '%s'; try `weir serve --help`", cli->args[0]);
    for (size_t i = 0; i < BUF_COUNT(&cli->given, struct cli_given); i++)
        if (!apply_option(config, BUF_ITEMS(&cli->given, struct cli_given)[i], fault)) return false;
    return true;
}

static bool run_serve(struct cli *cli) {
    struct config_source source = {configure, cli};
    struct config config;
    config_init(&config, cli->env);
    cli->is_misused = !configure(&source, &config, &cli->fault);
    bool done = !cli->is_misused && daemon_run(cli->env, &config, &source, &cli->fault);
    config_free(&config);
    return done;
}

static const struct cli_option options[] = {
    {"data", "DIR", "where to keep the data (weir-data)"},
    {"config", "FILE", "an INI file of settings, which the other options override"},
    {"port-offset", "N", "add N to every port"},
    {"sync", "always|interval|off",
     "always acknowledges what is on disk (the default); the others acknowledge sooner, and risk the last writes if "
     "the power fails"},
    {"set", "SECTION.KEY=VALUE", "any setting in docs/configuration.md"},
    {0},
};

const struct subcommand serve_commands[] = {
    {"serve", "", 0, ANY_NUMBER, run_serve, .options = options, .summary = "run the broker",
     .about = "Runs the broker on 127.0.0.1 until SIGTERM or SIGINT. SIGHUP reloads its settings and certificates.",
     .examples = "weir serve --data /var/lib/weir --set 'retention.logs.*.max_age=7d'"},
    {0},
};
