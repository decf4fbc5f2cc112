/* subscriptions.c: subscriptions and their consumers. */
#include "base/number.h"
#include "core/copies.h"
#include "core/queue/receivers.h"
#include "core/steering.h"
#include "http/v1/v1.h"

bool query_offset(struct request *request, const char *name, slice fallback, uint64_t *offset) {
    struct backlog *backlog = &request->topic->backlog;
    slice text = query_text(request, name);
    uint64_t time_ms = query_number(request, "time_ms", NEVER, 0, INT64_MAX);
    if (text.ptr && time_ms != NEVER && strcmp(name, "cursor") != 0)
        request_fail(request, HTTP_STATUS_BAD_REQUEST, "give one of '%s' and 'time_ms', not both", name);
    if (!request_is_sound(request)) return false;
    if (!text.ptr && time_ms != NEVER)
        return request_read(request, backlog_seek_time(backlog, &request->visitor.reader, time_ms, offset));
    if (!text.ptr) text = fallback;
    *offset = slice_equal(text, S("latest")) ? backlog->end : backlog->first;
    if (!slice_equal(text, S("latest")) && !slice_equal(text, S("earliest")) && !parse_u64(text, offset))
        return request_fail(request, HTTP_STATUS_BAD_REQUEST, "'%s' must be earliest, latest or an offset, not '%.*s'",
                            name, SHOWN(text));
    *offset = MIN(*offset, backlog->end);
    return true;
}

bool find_subscription(struct request *request) {
    slice name = query_text(request, "subscription");
    return !name.ptr || (request->subscription = subscription_find(request->topic, name)) ||
           request_fail(request, HTTP_STATUS_NOT_FOUND, "the topic has no subscription '%.*s'", SHOWN(name));
}

static void out_policy(struct writer *out, const struct policy *policy) {
    static const char *const overflows[] = {"drop-head", "reject-publish", "reject-publish-dlx"};
    out_object(out, "settings");
    out_optional(out, "message_ttl_ms", policy->message_ttl_ms);
    out_optional(out, "max_length", policy->length_max);
    out_optional(out, "max_length_bytes", policy->bytes_max);
    out_word(out, "overflow", overflows[policy->overflow]);
    out_optional(out, "delivery_limit", policy->redeliveries_max);
    out_optional(out, "backoff_ms", policy->backoff_ms);
    out_optional(out, "max_backoff_ms", policy->backoff_max_ms);
    out_optional(out, "backoff_factor", policy->backoff_factor);
    if (policy->dead_letter_exchange.type) out_text(out, "dead_letter_exchange", policy->dead_letter_exchange.bytes);
    if (policy->dead_letter_key.type) out_text(out, "dead_letter_routing_key", policy->dead_letter_key.bytes);
    out_end(out);
}

static void show_subscription(struct request *request, struct map_node *node) {
    static const char *const sharings[] = {[SHARED] = "shared",
                                           [NOT_SHARED] = "exclusive",
                                           [SHARED_BY_FAILOVER] = "failover",
                                           [SHARED_BY_KEY] = "key_shared"};
    const struct subscription *subscription = MAP_ITEM(node, struct subscription);
    const struct dispatcher *ruler = subscription->dispatcher ? subscription->dispatcher : subscription->warden;
    struct writer *out = &request->out;
    out_object(out, NULL);
    out_text(out, "name", node_name(node));
    out_word(out, "type", subscription->dispatcher ? sharings[subscription->dispatcher->sharing] : "group");
    out_flag(out, "durable", !subscription->object.unit.transient);
    out_number(out, "first_offset", subscription_next_unfinished(subscription, 0));
    out_census(out, subscription_census(subscription), subscription_age_ms(subscription));
    out_policy(out, ruler ? ruler->policy : &default_policy);
    out_end(out);
}

static void on_subscriptions(struct request *request) {
    list_page(request, &(struct listing){&request->topic->subscriptions, show_subscription});
}

static void on_subscription(struct request *request) { show_subscription(request, &request->subscription->node); }

static void on_put_subscription(struct request *request) {
    struct form form = request_form(request);
    uint64_t offset;
    form_allows(&form, "");
    if (!query_offset(request, "from", S("earliest"), &offset)) return;
    if (request->subscription) {
        subscription_adopt(request->subscription);
        return;
    }
    if (!check_new_name(request, "subscription", request->names[1])) return;
    subscription_start(request->topic, request->names[1], offset);
    request->asked.status = HTTP_STATUS_CREATED;
}

static void on_delete_subscription(struct request *request) {
    if (check_unlocked(request, request->topic)) subscription_retire(request->subscription);
}

static void on_seek(struct request *request) {
    uint64_t offset;
    if (query_offset(request, "to", S(""), &offset) && check_unlocked(request, request->topic) &&
        request_read(request, subscription_jump(request->subscription, &request->visitor.reader, offset)))
        on_subscription(request);
}

void out_holder(struct writer *out, const struct holder *holder) {
    out_text(out, "name", holder->name);
    out_word(out, "protocol", holder->protocol);
    if (holder->address[0]) out_word(out, "address", holder->address);
}

static void show_consumer(struct writer *out, const struct subscription *subscription, struct holder holder,
                          uint64_t pending) {
    out_object(out, NULL);
    out_text(out, "subscription", node_name(&subscription->node));
    out_holder(out, &holder);
    out_number(out, "pending", pending);
    out_end(out);
}

static void on_consumers(struct request *request) {
    struct window window;
    if (!find_subscription(request) || !window_open(request, &window)) return;
    MAP_EACH (subscription, &request->topic->subscriptions, struct subscription) {
        if (request->subscription && request->subscription != subscription) continue;
        MAP_EACH (consumer, &subscription->consumers, struct consumer)
            if (window_takes(&window))
                show_consumer(&request->out, subscription, consumer_as_holder(consumer), consumer->pending_count);
        if (!subscription->dispatcher) continue;
        LIST_EACH (receiver, &subscription->dispatcher->receivers, struct receiver, link)
            if (window_takes(&window))
                show_consumer(&request->out, subscription, tray_holder(receiver->tray, receiver), receiver->unsettled);
    }
    window_close(request, &window);
}

#define ONE "/v1/topics/{topic}/subscriptions/{subscription}"

const struct route subscription_routes[] = {
    {"GET /v1/topics/{topic}/subscriptions", RIGHT_READ, on_subscriptions, "namespace search " PAGED},
    {"GET " ONE, RIGHT_READ, on_subscription, "namespace"},
    {"PUT " ONE, RIGHT_CONFIGURE, on_put_subscription, "namespace from time_ms", ADDS | MAY_BE_NEW},
    {"DELETE " ONE, RIGHT_CONFIGURE, on_delete_subscription, "namespace"},
    {"POST " ONE "/seek", RIGHT_CONFIGURE, on_seek, "namespace to time_ms"},
    {"GET /v1/topics/{topic}/consumers", RIGHT_READ, on_consumers, "namespace subscription " PAGED},
    {0},
};
