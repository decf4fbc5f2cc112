#include "cli/leases.h"

#include <stdio.h>
#include <unistd.h>

#include "base/number.h"

enum { LEASE_MS = 15000, LEASE_MS_MIN = 1000, LEASE_MS_MAX = 7 * 86400000, RENEWALS_PER_LEASE = 3 };

struct taker taker_of(struct cli *cli, const char *topic) {
    return (struct taker){cli,
                          topic,
                          cli_duration_ms(cli, "lease", LEASE_MS, LEASE_MS_MIN, LEASE_MS_MAX),
                          cli_duration_ms(cli, "idle", NEVER, 0, INT64_MAX),
                          cli_number(cli, "count", UINT64_MAX, 1, UINT64_MAX),
                          monotonic_ms()};
}

bool taker_fetch(struct taker *taker, const char *format, uint64_t count, uint64_t wait_ms, struct lease *lease) {
    struct cli *cli = taker->cli;
    struct api *api = api_at(cli, "/v1/topics/%s/fetch", taker->topic);
    uint64_t idle_at_ms = add_saturating(taker->busy_at_ms, taker->idle_ms), now_ms = monotonic_ms();
    char consumer[64];
    snprintf(consumer, sizeof consumer, "weir %s, process %d", cli->command->name, getpid());
    api_query(api, "subscription", cli_text(cli, "subscription"));
    api_query(api, "from", cli_text(cli, "from"));
    api_query(api, "format", format);
    api_query(api, "consumer", consumer);
    api_query(api, "ack", taker->acks);
    api_query_number(api, "count", MIN(count, FETCH_MAX));
    api_query_number(api, "wait_ms", MIN(wait_ms, idle_at_ms - MIN(idle_at_ms, now_ms)));
    api_query_number(api, "lease_ms", taker->lease_ms);
    taker->acks = NULL;
    *lease = (struct lease){0};
    if (!api_send(api, "POST", NO_BODY)) return false;
    if (!parse_u64(slice_of(api_header(api, "Weir-Count")), &lease->count))
        return fail(&cli->fault, "%s does not answer as weir does; check --url", api->address);
    now_ms = monotonic_ms();
    snprintf(lease->id, sizeof lease->id, "%s", api_header(api, "Weir-Lease"));
    lease->renew_ms = now_ms + taker->lease_ms / RENEWALS_PER_LEASE;
    if (lease->count > 0) taker->busy_at_ms = MAX(taker->busy_at_ms, now_ms);
    taker->is_idle = lease->count == 0 && now_ms >= idle_at_ms;
    return true;
}

bool lease_settle(struct taker *taker, const struct lease *lease, const char *verb, const char *tags) {
    struct api *api = api_at(taker->cli, "/v1/leases/%s/%s", lease->id, verb);
    api_query(api, "tags", tags);
    return api_send(api, "POST", NO_BODY);
}

bool lease_end_in(struct taker *taker, const struct lease *lease, uint64_t ms) {
    struct api *api = api_at(taker->cli, "/v1/leases/%s/extend", lease->id);
    api_query_number(api, "lease_ms", MAX(ms, 1));
    return api_send(api, "POST", NO_BODY);
}

bool lease_keep(struct taker *taker, struct lease *lease) {
    if (monotonic_ms() < lease->renew_ms) return true;
    lease->renew_ms = monotonic_ms() + taker->lease_ms / RENEWALS_PER_LEASE;
    return lease_end_in(taker, lease, taker->lease_ms);
}
