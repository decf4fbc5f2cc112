/* route.c: which topics a letter's address leads to. */
#include <math.h>
#include <xxhash.h>

#include "base/text.h"
#include "core/access/warrants.h"
#include "core/queue/queue.h"
#include "core/routing/post.h"

struct routing {
    struct namespace *space;
    const struct posting *posting;
    struct buf *topics, *exchanges;
    uint64_t number;
    bool matched;
    struct buf *hops; /* If it is only being explained. */
};

static void arrive(struct routing *routing, struct destination *destination) {
    struct env *env = routing->space->broker->env;
    routing->matched = true;
    if (destination->last_route == routing->number) return;
    destination->last_route = routing->number;
    if (destination->object.unit.class == &exchange_class)
        BUF_PUSH(env, routing->exchanges, struct exchange *,
                 CONTAINER_OF(destination, struct exchange, as_destination));
    else
        BUF_PUSH(env, routing->topics, struct topic *, CONTAINER_OF(destination, struct queue, as_destination)->topic);
}

static void note_hop(struct routing *routing, struct hop hop) {
    if (routing->hops) BUF_PUSH(routing->space->broker->env, routing->hops, struct hop, hop);
}

static void follow(struct routing *routing, const struct binding *binding) {
    note_hop(routing, (struct hop){binding->source, binding});
    arrive(routing, binding->destination);
}

static void on_key_matched(struct word_filing *filing, void *routing) {
    follow(routing, CONTAINER_OF(filing, struct binding, filing));
}

static void match_key(struct routing *routing, struct exchange *exchange, slice key) {
    struct env *env = routing->space->broker->env;
    if (exchange) {
        word_trie_search(env, &exchange->keys, key, on_key_matched, routing);
        return;
    }
    struct topic *topic = topic_find_recent(routing->space, key);
    if (topic && topic->queue) arrive(routing, &topic->queue->as_destination);
    if (!topic || topic->queue || queue_was_deleted(topic)) return;
    for (size_t i = 0; i < BUF_COUNT(routing->topics, struct topic *); i++)
        if (BUF_ITEMS(routing->topics, struct topic *)[i] == topic) return;
    BUF_PUSH(env, routing->topics, struct topic *, topic);
}

/* The headers CC and BCC hold more routing keys. */
static void match_copies(struct routing *routing, struct exchange *exchange, slice table) {
    for (struct field field; table.len > 0 && fields_next(&table, &field);) {
        if (field.value.type != 'A' || !(slice_equal(field.name, S("CC")) || slice_equal(field.name, S("BCC"))))
            continue;
        for (struct value key; values_next(&field.value.bytes, &key);)
            if (value_is_text(key)) match_key(routing, exchange, key.bytes);
    }
}

static void match_keys(struct routing *routing, struct exchange *exchange) {
    match_key(routing, exchange, routing->posting->letter.routing_key);
    match_copies(routing, exchange, routing->posting->properties.of[HEADERS]);
    match_copies(routing, exchange, routing->posting->letter.notes);
}

static bool headers_match(slice wanted, slice headers) {
    slice mode = fields_find(wanted, S("x-match")).bytes;
    bool any = mode.len > 0 && mode.ptr[1] == 'n', with_x = mode.len > strlen("all");
    for (struct field field; fields_next(&wanted, &field);) {
        bool is_x = has_prefix(field.name, S("x-"));
        if (is_x && (!with_x || slice_equal(field.name, S("x-match")))) continue;
        struct value found = fields_find(headers, field.name);
        if ((found.type && (field.value.type == 'V' || values_equal(field.value, found))) == any) return any;
    }
    return !any;
}

enum property hashed_property(slice name) {
    return slice_equal(name, S("message_id"))       ? MESSAGE_ID
           : slice_equal(name, S("correlation_id")) ? CORRELATION_ID
           : slice_equal(name, S("timestamp"))      ? TIMESTAMP
                                                    : PROPERTY_COUNT;
}

static slice hashed_part(const struct exchange *exchange, const struct posting *posting) {
    struct value header = fields_find(exchange->arguments, S("hash-header"));
    enum property property = hashed_property(fields_find(exchange->arguments, S("hash-property")).bytes);
    if (header.type) return fields_find(posting->properties.of[HEADERS], header.bytes).bytes;
    return property < PROPERTY_COUNT ? posting->properties.of[property] : posting->letter.routing_key;
}

/* Rendezvous hashing: each binding draws a lot for the key, so a new one takes only its own share from the others. */
static void match_hash(struct routing *routing, const struct exchange *exchange) {
    slice part = hashed_part(exchange, routing->posting);
    uint64_t hash = XXH3_64bits(part.ptr, part.len);
    const struct binding *best = NULL;
    double best_score = -1;
    MAP_EACH (binding, &exchange->bindings, struct binding) {
        uint64_t weight = 1, lot = XXH3_64bits_withSeed(&hash, sizeof hash, binding->destination->object.id);
        parse_u64(binding->key, &weight);
        double score = (double)weight / -log(((double)(lot >> 12) + 0.5) * 0x1p-52);
        if (score > best_score) best = binding;
        best_score = MAX(best_score, score);
    }
    if (best) follow(routing, best);
}

static bool must_wait(const struct routing *routing, const struct exchange *exchange) {
    return exchange->type == EXCHANGE_DELAYED && !routing->hops &&
           letter_delay_ms(routing->posting->properties.of[HEADERS]) > 0;
}

static void pass_through(struct routing *routing, struct exchange *exchange) {
    if (must_wait(routing, exchange)) {
        struct topic *delayed = exchange_delay_topic(exchange);
        BUF_PUSH(routing->space->broker->env, routing->topics, struct topic *, delayed);
        return;
    }
    routing->matched = false;
    if (exchange->matching == EXCHANGE_DIRECT || exchange->matching == EXCHANGE_TOPIC) {
        match_keys(routing, exchange);
    } else if (exchange->matching == EXCHANGE_HASH) {
        match_hash(routing, exchange);
    } else {
        MAP_EACH (binding, &exchange->bindings, struct binding)
            if (exchange->matching == EXCHANGE_FANOUT ||
                headers_match(binding->arguments, routing->posting->properties.of[HEADERS]))
                follow(routing, binding);
    }
    if (routing->matched || !exchange->alternate.type || way_on_is_closed(&exchange->as_destination)) return;
    struct exchange *alternate = exchange_find(routing->space, exchange->alternate.bytes);
    note_hop(routing, (struct hop){exchange});
    if (alternate) arrive(routing, &alternate->as_destination);
    if (exchange->alternate.bytes.len == 0) match_keys(routing, NULL);
}

bool route_explain(struct namespace *space, const struct posting *posting, struct buf *topics, struct buf *hops) {
    struct routing routing = {
        space, posting, topics, &space->broker->routing.exchanges, ++space->broker->routing.count, .hops = hops};
    buf_clear(topics);
    buf_clear(routing.exchanges);
    if (posting->topic)
        BUF_PUSH(space->broker->env, topics, struct topic *, posting->topic);
    else if (posting->exchange)
        arrive(&routing, &posting->exchange->as_destination);
    else
        match_keys(&routing, NULL);
    for (size_t i = 0; i < BUF_COUNT(routing.exchanges, struct exchange *); i++)
        pass_through(&routing, BUF_ITEMS(routing.exchanges, struct exchange *)[i]);
    return space->channel_exchange && space->channel_exchange->as_destination.last_route == routing.number;
}

bool route(struct namespace *space, const struct posting *posting, struct buf *topics) {
    return route_explain(space, posting, topics, NULL);
}
