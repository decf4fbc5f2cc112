/* main.c: the generator's command line. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>

#include "base/number.h"
#include "load.h"

#define AT(member) offsetof(struct options, member)

static const struct number_option {
    const char *name;
    size_t offset;
    uint64_t lowest, highest;
    const char *summary;
} numbers[] = {
    {"--port", AT(port), 1, 65535, "of a server on 127.0.0.1"},
    {"--consumer-port", AT(consumer_port), 1, 65535, "for STOMP: of a linked server, which the consumers use"},
    {"--size", AT(size), 0, 64 * MIB, "bytes in a body (128)"},
    {"--topics", AT(topics), 1, 1000000, "streams, queues, channels or keys, taken in turn (1)"},
    {"--producers", AT(producers), 1, 10000, "connections that send (1)"},
    {"--window", AT(window), 1, GIB, "in flight for each (1 MiB's worth, up to 8192); one in all reports latency"},
    {"--subscribers", AT(subscribers), 0, 10000,
     "for publish, STOMP and MQTT, queues for amqp-fanout, or Pulsar consumers (1)"},
    {"--patterns", AT(patterns), 0, 1000000, "for publish and amqp-topic: patterns that match nothing (0)"},
    {"--batch", AT(batch), 1, 1000000, "messages that one read of a stream asks for, or in a Pulsar batch (1000)"},
    {"--reads", AT(reads), 1, 1000, "reads in flight for a group (4)"},
    {"--prefetch", AT(prefetch), 0, 65535,
     "an AMQP or STOMP prefetch, or Pulsar's permits; in AMQP 0 is no limit (1000)"},
    {"--shuffle", AT(shuffle), 0, 65535, "single acks that are held back, and sent in random order (0)"},
    {"--held", AT(held), 0, INT64_MAX, "messages that a backlog must hold at the start (0)"},
    {"--keys", AT(keys), 0, 10000000, "that Pulsar or STOMP messages carry, taken in turn (0)"},
    {"--rate", AT(rate), 1, 100000000, "messages a second; latency counts from when each was due"},
    {"--logs-in", AT(logs_in), 0, 1, "as guest, with the password guest, as AMQP always does (0)"},
    {"--in-order", AT(in_order), 0, 1, "for commands: ranks count up, and are not random (0)"},
    {"--count", AT(count), 1, INT64_MAX, "stop after this many messages"},
    {"--time-ms", AT(time_ms), 1, INT64_MAX, "stop after this long (1000, if nothing else says when)"},
    {"--pause-ms", AT(pause_ms), 0, 60000, "between messages, when one is in flight (0)"},
};

static const struct workload *const protocols[] = {resp_workloads,  amqp_workloads, pulsar_workloads,
                                                   stomp_workloads, mqtt_workloads, http_workloads};

static _Noreturn void usage(void) {
    puts("usage: load WORKLOAD --port N [OPTION]...\nPrints one line of JSON, or fails.\n");
    for (size_t i = 0; i < COUNT_OF(protocols); i++)
        for (const struct workload *workload = protocols[i]; workload->name; workload++)
            printf("  %-19s%s\n", workload->name, workload->summary);
    puts("");
    for (size_t i = 0; i < COUNT_OF(numbers); i++) printf("  %-17s%s\n", numbers[i].name, numbers[i].summary);
    puts("  --until-eof      stop when standard input ends\n  --name           what topics' names begin with (bench)");
    puts("  --tls            encrypt\n  --websocket      go through WebSocket, with this subprotocol: mqtt or "
         "v12.stomp");
    puts("  --commands       with ; between them. A word may end in <rank>, below --topics; <number>; <body>; or\n"
         "                   <serial>, which is a body that starts with the rank");
    exit(2);
}

static void set_number(struct options *options, const char *name, const char *text) {
    for (const struct number_option *option = numbers; option < numbers + COUNT_OF(numbers); option++) {
        if (strcmp(name, option->name) != 0) continue;
        uint64_t *value = (uint64_t *)(void *)((char *)options + option->offset);
        if (parse_u64(slice_of(text), value) && *value >= option->lowest && *value <= option->highest) return;
        die("%s must be from %" PRIu64 " to %" PRIu64 ", not '%s'", name, option->lowest, option->highest, text);
    }
    die("unknown option %s", name);
}

static struct options parse_options(char **args) {
    struct options options = {.name = "bench",
                              .commands = "",
                              .size = 128,
                              .topics = 1,
                              .producers = 1,
                              .subscribers = 1,
                              .batch = 1000,
                              .reads = 4,
                              .prefetch = 1000};
    for (const char *name; (name = *args++);) {
        if (strcmp(name, "--until-eof") == 0)
            options.until_eof = true;
        else if (strcmp(name, "--tls") == 0)
            options.tls = true;
        else if (!*args)
            die("%s needs a value", name);
        else if (strcmp(name, "--name") == 0)
            options.name = *args++;
        else if (strcmp(name, "--commands") == 0)
            options.commands = *args++;
        else if (strcmp(name, "--websocket") == 0)
            options.websocket = *args++;
        else
            set_number(&options, name, *args++);
    }
    if (!options.port) die("--port is needed");
    if (strlen(options.name) > NAME_LENGTH_MAX) die("--name is too long");
    if (options.keys && options.topics > 1) die("--keys takes one topic");
    if (!options.window) options.window = MAX(2, MIB / MAX(options.size, 128));
    if (!options.time_ms) options.time_ms = options.count || options.until_eof ? UINT64_MAX : 1000;
    if (!options.count) options.count = UINT64_MAX;
    return options;
}

static const struct workload *find_workload(const char *name) {
    for (size_t i = 0; i < COUNT_OF(protocols); i++)
        for (const struct workload *workload = protocols[i]; workload->name; workload++)
            if (strcmp(workload->name, name) == 0) return workload;
    usage();
}

int main(int argc, char **argv) {
    const struct workload *workload = find_workload(argc < 2 ? "" : argv[1]);

    static struct run run; /* So that a leak checker sees that its memory is still held at the end. */
    run.options = parse_options(argv + 2);
    if (workload->limits & ONE_TOPIC && run.options.topics > 1) die("%s takes one topic", workload->name);
    if (workload->limits & ONE_PRODUCER && run.options.producers > 1) die("%s takes one producer", workload->name);
    if (workload->limits & DRAINS && !run.options.held) die("%s needs --held", workload->name);
    if (workload->limits & DRAINS) run.sent = run.options.count = run.options.held;
    env_init(&run.env);
    run.epoll = epoll_create1(0);
    char *body = mem_alloc(&run.env, run.options.size);
    for (size_t i = 0; i < run.options.size; i++) body[i] = (char)('a' + i % 26);
    run.body = (slice){body, run.options.size};

    workload->open(&run);
    run_measure(&run);
    if (workload->check) workload->check(&run);
    run_report(&run);
    return 0;
}
