/* bench.c: `weir bench`: a quick measure of a broker from where the user sits, through a queue of its own. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "cli/leases.h"
#include "cli/show.h"

enum { REQUEST_BYTES = 1 << 20, TRIPS_MAX = 2000, TRIPS_MS = 2000 };

struct bench {
    struct taker taker;
    uint64_t count, size, batch;
    struct buf lines; /* One batch. */
    struct progress progress;
};

static bool send_some(struct bench *bench, uint64_t count) {
    struct api *api = api_at(bench->taker.cli, "/v1/topics/%s/messages", bench->taker.topic);
    api_query(api, "format", "lines");
    return cli_may_go_on(api->cli) && api_send(api, "POST", (slice){bench->lines.data, count * (bench->size + 1)});
}

static bool take_some(struct bench *bench, uint64_t count, struct lease *lease) {
    struct cli *cli = bench->taker.cli;
    if (!cli_may_go_on(cli) || !taker_fetch(&bench->taker, "lines", count, 0, lease)) return false;
    return (lease->count > 0 && buf_len(&cli->api->reply) == lease->count * (bench->size + 1)) ||
           fail(&cli->fault, "what was published did not come back; does a policy limit %s?", bench->taker.topic);
}

static bool measure_rate(struct bench *bench, bool publishes, uint64_t *rate) {
    uint64_t began_us = monotonic_us();
    bench->progress = (struct progress){publishes ? "published" : "consumed", "messages", bench->count};
    for (uint64_t done = 0; done < bench->count;) {
        struct lease lease = {.count = MIN(bench->batch, bench->count - done)};
        if (publishes ? !send_some(bench, lease.count)
                      : !take_some(bench, lease.count, &lease) || !lease_settle(&bench->taker, &lease, "ack", NULL))
            return false;
        progress_show(&bench->progress, done += lease.count);
    }
    *rate = (uint64_t)((double)bench->count * 1e6 / (double)MAX(monotonic_us() - began_us, 1));
    return true;
}

static int compare_times(const void *a, const void *b) {
    return (*(const uint64_t *)a > *(const uint64_t *)b) - (*(const uint64_t *)a < *(const uint64_t *)b);
}

static bool measure_trips(struct bench *bench, uint64_t *median_us, uint64_t *p99_us) {
    uint64_t times_us[TRIPS_MAX], until_ms = monotonic_ms() + TRIPS_MS;
    size_t count = 0;
    do {
        struct lease lease;
        uint64_t began_us = monotonic_us();
        if (!send_some(bench, 1) || !take_some(bench, 1, &lease)) return false;
        times_us[count++] = monotonic_us() - began_us;
        if (!lease_settle(&bench->taker, &lease, "ack", NULL)) return false;
    } while (count < MIN(TRIPS_MAX, bench->count) && monotonic_ms() < until_ms);
    qsort(times_us, count, sizeof *times_us, compare_times);
    *median_us = times_us[count / 2];
    *p99_us = times_us[count * 99 / 100];
    return true;
}

static bool measure(struct bench *bench) {
    uint64_t in, out, median_us, p99_us;
    bool done = measure_rate(bench, true, &in);
    progress_end(&bench->progress);
    done = done && measure_rate(bench, false, &out);
    progress_end(&bench->progress);
    if (!done || !measure_trips(bench, &median_us, &p99_us)) return false;
    if (cli_flag(bench->taker.cli, "json")) {
        printf("{\"count\":%" PRIu64 ",\"size\":%" PRIu64 ",\"batch\":%" PRIu64 ",\"publish_rate\":%" PRIu64
               ",\"consume_rate\":%" PRIu64 ",\"trip_p50_us\":%" PRIu64 ",\"trip_p99_us\":%" PRIu64 "}\n",
               bench->count, bench->size, bench->batch, in, out, median_us, p99_us);
        return true;
    }
    show_line("%s messages of %s, up to %s a request", phrase_count(bench->count).text, phrase_bytes(bench->size).text,
              phrase_count(bench->batch).text);
    show_line("publish     %s a second, %s", phrase_count(in).text, phrase_bytes(in * bench->size).text);
    show_line("consume     %s a second, %s", phrase_count(out).text, phrase_bytes(out * bench->size).text);
    show_line("round trip  %s us, and %s us at the 99th percentile", phrase_count(median_us).text,
              phrase_count(p99_us).text);
    return true;
}

static bool run_bench(struct cli *cli) {
    char topic[32];
    snprintf(topic, sizeof topic, "weir.bench.%016" PRIx64, random_u64());
    struct bench bench = {taker_of(cli, topic), .size = cli_size(cli, "size", 100, 0, 16 * MIB)};
    bench.count = cli_number(cli, "count", MIN(1000000, 256 * MIB / (bench.size + 1)), 1, INT64_MAX);
    bench.batch = cli_number(cli, "batch", MAX(MIN(REQUEST_BYTES / (bench.size + 1), FETCH_MAX), 1), 1,
                             MIN(FETCH_MAX, 32 * MIB / (bench.size + 1)));
    if (!api_call(api_at(cli, "/v1/topics/%s", topic), "PUT", S("{\"kind\":\"queue\"}"))) return false;
    size_t len = bench.batch * (bench.size + 1);
    char *lines = buf_reserve(cli->env, &bench.lines, len);
    for (uint64_t i = 0, noise = random_u64(); i < len; i++, noise = noise * 6364136223846793005U + 1)
        lines[i] = (char)(i % (bench.size + 1) == bench.size ? '\n' : '0' + (noise >> 58));
    stop_gently();
    bool done = measure(&bench);
    struct fault cause = cli->fault;
    bool is_removed = api_send(api_at(cli, "/v1/topics/%s", topic), "DELETE", NO_BODY);
    if (!done) cli->fault = cause;
    buf_free(cli->env, &bench.lines);
    return done && is_removed;
}

static const struct cli_option options[] = {
    {"count", "N", "how many messages (a million, or 256 MiB of them)", 'n'},
    {"size", "SIZE", "of each, such as 4KiB (100 bytes)"},
    {"batch", "N", "how many a request carries (10,000, or 1 MiB of them)"},
    {0},
};

const struct subcommand bench_commands[] = {
    {"bench", "", 0, 0, run_bench, CLIENT, .options = options, .summary = "measure a broker from here",
     .about =
         "Fills a durable queue of its own over one connection, drains it, times single messages from publishing to "
         "receipt, and deletes the queue.",
     .examples = "weir bench\n"
                 "weir bench --size 4KiB --count 100000 --json"},
    {0},
};
