/* fetching.c: messages on their way out, under leases. A lease belongs to no connection: whoever knows its id and may
 * read its topic may settle it, and when it runs out, what it still holds goes back. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/number.h"
#include "core/declaring.h"
#include "core/queue/receivers.h"
#include "core/steering.h"
#include "http/v1/v1.h"

enum { FETCH_MAX = 10000, FETCH_BYTES = 512 << 10, WAIT_MS_MAX = 3600000, LEASES_MAX = 100000 };
enum { LEASE_MS = 30000, LEASE_MS_MAX = 7 * 86400000, LEASE_DIGITS = 16 };

struct lease {
    struct map_node node; /* Named by its id. */
    struct http *http;
    uint64_t space; /* Its id. */
    struct tray tray;
    uint64_t held;
    struct timer expiry;
    struct address address;
    slice topic, consumer;
};

static void end_lease(struct lease *lease, enum outcome outcome) {
    struct broker *broker = lease->http->broker;
    tray_free(&lease->tray, outcome);
    timer_set(&broker->timers, &lease->expiry, NEVER);
    map_remove(broker->env, &lease->http->leases, &lease->node);
    mem_free(broker->env, lease->topic.ptr);
    mem_free(broker->env, lease->consumer.ptr);
    mem_free(broker->env, lease);
}

void leases_free(struct http *http) {
    MAP_DRAIN (lease, &http->leases, struct lease) end_lease(lease, FORGOTTEN);
}

static void on_expiry(struct timer *timer) { end_lease(CONTAINER_OF(timer, struct lease, expiry), RETURNED); }

static void describe(struct tray *tray, struct receiver *receiver, struct holder *holder) {
    (void)receiver;
    const struct lease *lease = CONTAINER_OF(tray, struct lease, tray);
    *holder = (struct holder){http_protocol.name, lease->consumer};
    snprintf(holder->address, sizeof holder->address, "%s", lease->address.text);
}

static struct lease *begin_lease(struct request *request, uint64_t ms) {
    static const struct tray_calls calls = {.describe = describe};
    char id[LEASE_DIGITS + 1];
    snprintf(id, sizeof id, "%016" PRIx64, random_u64());
    struct lease *lease =
        MAP_ADD(request->env, &request->http->leases, hash_name(request->env, slice_of(id)), struct lease);
    lease->http = request->http;
    lease->space = request->space->object.id;
    lease->address = conn_peer(&request->visitor.conn);
    lease->topic = mem_copy(request->env, request->names[0]);
    lease->consumer = mem_copy(request->env, query_text(request, "consumer"));
    lease->expiry.fire = on_expiry;
    tray_init(&lease->tray, request_broker(request), &calls, NEVER);
    timer_set(&request_broker(request)->timers, &lease->expiry, request->env->now_ms + ms);
    return lease;
}

static struct lease *find_lease(struct request *request, slice id) {
    struct lease *lease = MAP_FIND(&request->http->leases, hash_name(request->env, id), struct lease);
    struct fault why;
    if (!lease || lease->space != request->space->object.id)
        request_fail(request, HTTP_STATUS_GONE,
                     "the lease '%.*s' has run out or was settled; what it still held will be delivered again",
                     SHOWN(id));
    else if (!login_check(request_login(request), request->space_name, CAN_READ, lease->topic, &why))
        request_fail(request, HTTP_STATUS_FORBIDDEN, "%s", why.text);
    else
        return lease;
    return NULL;
}

struct fetch {
    bool has_begun, as_lines;
    uint64_t count_max, lease_ms, until_ms;
};

static bool begin_fetch(struct request *request, struct fetch *fetch) {
    slice done = query_text(request, "ack");
    *fetch = (struct fetch){true, query_choice(request, "format", "json lines"),
                            query_number(request, "count", 1, 1, FETCH_MAX),
                            query_number(request, "lease_ms", LEASE_MS, 0, LEASE_MS_MAX),
                            request->env->now_ms + query_number(request, "wait_ms", 0, 0, WAIT_MS_MAX)};
    query_choice(request, "from", "earliest latest");
    if (query_text(request, "consumer").len > SHORT_TEXT_MAX)
        request_fail(request, HTTP_STATUS_BAD_REQUEST, "'consumer' may take %d bytes", SHORT_TEXT_MAX);
    struct lease *lease = done.len && request_is_sound(request) ? find_lease(request, done) : NULL;
    if (lease) end_lease(lease, ACKNOWLEDGED);
    return request_is_sound(request);
}

static bool make_subscription(struct request *request, slice name) {
    bool is_default = slice_equal(name, DEFAULT_SUBSCRIPTION);
    struct topic *topic = request->topic;
    if (!check_new_name(request, "subscription", name) ||
        (!topic && !check_new_name(request, "topic", request->names[0])))
        return false;
    if (is_default && (!topic || queue_was_deleted(topic))) {
        topic = queue_declare(request->space, request->names[0], QUEUE_DURABLE, S(""))->topic;
    } else {
        topic = topic_open(request->space, request->names[0], TOPIC_KEEPS_CONSUMED);
        subscription_start(topic, name, query_choice(request, "from", "earliest latest") ? topic->backlog.end : 0);
    }
    request->topic = topic;
    return true;
}

/* `is_first` is false after a wait: a subscription that was deleted meanwhile is not made again. */
static struct dispatcher *open_dispatcher(struct request *request, bool is_first) {
    slice name = query_text(request, "subscription").ptr ? query_text(request, "subscription") : DEFAULT_SUBSCRIPTION;
    if (!request->topic || !subscription_find(request->topic, name)) {
        if (!is_first) request_fail(request, HTTP_STATUS_NOT_FOUND, "the subscription '%.*s' was deleted", SHOWN(name));
        if (!is_first || !make_subscription(request, name)) return NULL;
    }
    struct dispatcher *dispatcher = subscription_find(request->topic, name)->dispatcher;
    const char *conflict = !dispatcher ? "is a Redis consumer group"
                           : dispatcher->policy->single_active && !list_empty(&dispatcher->receivers)
                               ? "has a single active consumer"
                               : receiver_conflict(&(struct receiver){.sharing = SHARED}, dispatcher);
    if (conflict) request_fail(request, HTTP_STATUS_CONFLICT, "the subscription '%.*s' %s", SHOWN(name), conflict);
    if (conflict || !check_unlocked(request, request->topic)) return NULL;
    if (dispatcher->queue) queue_note_use(dispatcher->queue);
    return dispatcher;
}

static void show(struct request *request, const struct fetch *fetch, const struct entry *entry,
                 const struct delivery *delivery, uint64_t tag) {
    struct writer *out = &request->out;
    if (fetch->as_lines) {
        out_plain(out, entry->encoding == ENCODING_BODY ? entry->payload
                                                        : request_letter(request, request->topic, entry).body);
        out_plain(out, S("\n"));
        return;
    }
    out_object(out, NULL);
    out_number(out, "tag", tag);
    out_number(out, "deliveries", delivery->earlier + 1);
    out_flag(out, "redelivered", delivery->maybe_seen);
    out_entry(request, request->topic, entry, SIZE_MAX);
    out_end(out);
}

/* Returns how many it handed over. *lease is made with the first, unless none is wanted. */
static uint64_t hand_over(struct request *request, const struct fetch *fetch, struct dispatcher *dispatcher,
                          struct lease **lease, enum read_result *result) {
    struct taking taking = {0};
    uint64_t count = 0;
    for (bool found; count < fetch->count_max && buf_len(&request->out.buf) < FETCH_BYTES;) {
        struct delivery delivery;
        struct entry entry;
        *result = dispatcher_choose(dispatcher, &request->visitor.reader, &delivery, &entry, &found);
        if (!found) break;
        if (entry_is_bundle(&entry) && !delivery.has_pending)
            delivery.count = dispatcher_run_length(dispatcher, &entry, fetch->count_max - count);
        if (fetch->lease_ms && !*lease) *lease = begin_lease(request, fetch->lease_ms);
        if (*lease)
            tray_hand_over(&(*lease)->tray, dispatcher, NULL, &delivery, &entry, true, &taking);
        else
            dispatcher_hand_out(dispatcher, &delivery, false, &taking);
        for (uint32_t i = 0; i < delivery.count; i++)
            show(request, fetch, (struct entry[]){entry_alone(entry_member(entry, entry.member + i))}, &delivery,
                 ++count);
    }
    if (*lease) (*lease)->held = count;
    taking_flush(&taking);
    return count;
}

static void end_fetch(struct request *request, const struct fetch *fetch, const struct lease *lease, uint64_t count) {
    struct writer *out = &request->out;
    if (lease) reply_header(request, "Weir-Lease", "%.*s", SHOWN(node_name(&lease->node)));
    reply_header(request, "Weir-Count", "%" PRIu64, count);
    if (fetch->as_lines) request->asked.content_type = "application/octet-stream";
    if (fetch->as_lines) return;
    out_end(out);
    if (lease)
        out_text(out, "lease", node_name(&lease->node));
    else
        out_null(out, "lease");
    out_end(out);
}

static void on_fetch(struct request *request) {
    struct fetch *fetch = request_state(request, sizeof *fetch, NULL);
    bool is_first = !fetch->has_begun;
    if (is_first && !begin_fetch(request, fetch)) return;
    struct dispatcher *dispatcher = open_dispatcher(request, is_first);
    if (request->http->leases.count >= LEASES_MAX)
        request_fail(request, HTTP_STATUS_TOO_MANY_REQUESTS, "there may be %d leases at once", LEASES_MAX);
    if (request->asked.failed) return;
    if (is_first && !fetch->as_lines) {
        out_object(&request->out, NULL);
        out_array(&request->out, "messages");
    }
    struct lease *lease = NULL;
    enum read_result result = READ_OK;
    uint64_t count = hand_over(request, fetch, dispatcher, &lease, &result);
    if (count == 0 && !request_read(request, result)) return;
    if (count == 0 && request->env->now_ms < fetch->until_ms)
        request_wait_for_topic(request, request->names[0], dispatcher->subscription->object.id | UINT64_C(1) << 63,
                               fetch->until_ms);
    else
        end_fetch(request, fetch, lease, count);
}

/* Such as 1,4-6. Without a lease to settle, it only checks them. */
static bool settle_tags(slice tags, struct lease *lease, enum outcome outcome, uint64_t *count) {
    do {
        slice range = take_part(&tags, ','), rest = range, first_text = take_part(&rest, '-');
        uint64_t first, last;
        if (!parse_u64(first_text, &first) || !parse_u64(first_text.len < range.len ? rest : range, &last) ||
            last < first)
            return false;
        if (lease) *count += tray_settle(&lease->tray, first, last, outcome);
    } while (tags.len > 0);
    return true;
}

static void settle(struct request *request, enum outcome outcome) {
    slice tags = query_text(request, "tags");
    uint64_t count = 0;
    if (tags.ptr && !settle_tags(tags, NULL, outcome, &count))
        request_fail(request, HTTP_STATUS_BAD_REQUEST, "'tags' must be such as 1,4-6, not '%.*s'", SHOWN(tags));
    struct lease *lease = request_is_sound(request) ? find_lease(request, request->names[0]) : NULL;
    if (!lease) return;
    if (tags.ptr)
        settle_tags(tags, lease, outcome, &count);
    else
        count = tray_settle(&lease->tray, 0, UINT64_MAX, outcome);
    out_object(&request->out, NULL);
    out_number(&request->out, "settled", count);
    out_number(&request->out, "held", lease->held -= count);
    out_end(&request->out);
    if (lease->held == 0) end_lease(lease, outcome);
}

static void on_ack(struct request *request) { settle(request, ACKNOWLEDGED); }

static void on_nack(struct request *request) { settle(request, RETURNED); }

static void on_release(struct request *request) { settle(request, RETURNED_UNTRIED); }

static void on_reject(struct request *request) { settle(request, GIVEN_UP); }

static void on_extend(struct request *request) {
    uint64_t ms = query_number(request, "lease_ms", LEASE_MS, 1, LEASE_MS_MAX);
    struct lease *lease = request_is_sound(request) ? find_lease(request, request->names[0]) : NULL;
    if (lease) timer_set(&request_broker(request)->timers, &lease->expiry, request->env->now_ms + ms);
}

const struct route fetching_routes[] = {
    {"POST /v1/topics/{topic}/fetch", RIGHT_READ, on_fetch,
     "namespace subscription from count wait_ms lease_ms format ack consumer", MAY_BE_NEW | OPENS_SPACE},
    {"POST /v1/leases/{lease}/ack", RIGHT_READ, on_ack, "namespace tags"},
    {"POST /v1/leases/{lease}/nack", RIGHT_READ, on_nack, "namespace tags"},
    {"POST /v1/leases/{lease}/release", RIGHT_READ, on_release, "namespace tags"},
    {"POST /v1/leases/{lease}/reject", RIGHT_READ, on_reject, "namespace tags"},
    {"POST /v1/leases/{lease}/extend", RIGHT_READ, on_extend, "namespace lease_ms"},
    {0},
};
