/* model.c: comparing the broker with the model. */
#include "core/dedupe.h"
#include "sim.h"

/* It starts with its seed, so a body can be told from damage with no model at hand. */
slice body_of(body_seed seed, char buffer[BODY_MAX]) {
    struct dice dice = {seed};
    size_t len = sizeof seed + below(&dice, one_in(&dice, 24) ? BODY_MAX - sizeof seed : 100);
    memcpy(buffer, &seed, sizeof seed);
    for (size_t i = sizeof seed; i < len; i++) buffer[i] = (char)(seed + i * (seed >> 8 | 1));
    return (slice){buffer, len};
}

slice name_of(size_t number) { return (slice){&"abcdefgh"[number], 1}; }

struct model_key *model_key(struct sim *sim, size_t database, size_t name) {
    struct model_key *key = &sim->model.keys[database][name];
    if (key->expires_ms && key->expires_ms < sim->env.now_ms) *key = (struct model_key){0};
    return key;
}

struct model_pending *model_pending(struct model_group *group, struct message_id id) {
    for (size_t i = 0; i < group->pending_count; i++)
        if (id_compare(group->pending[i].id, id) == 0) return &group->pending[i];
    return NULL;
}

bool is_body(slice bytes, body_seed seed) { return slice_equal(bytes, body_of(seed, (char[BODY_MAX]){0})); }

void check_entry(struct sim *sim, struct topic *topic, const struct model_message *message) {
    struct entry entry = backlog_entry(&topic->backlog, message->offset);
    CHECK(sim, entry.offset == message->offset && id_compare(entry.id, message->id) == 0);
    CHECK(sim, is_body(entry.payload, message->body));
}

static size_t check_list(struct sim *sim, struct deque *list, const struct model_key *model) {
    CHECK(sim, list->value.length == model->count);
    struct deque_cursor cursor = deque_seek(list, 0);
    size_t unreadable = 0;
    for (size_t i = 0; i < model->count; i++, deque_step(&cursor, false)) {
        if (deque_fetch_passing(&cursor))
            CHECK(sim, is_body(deque_value(&cursor), model->elements[i]));
        else
            unreadable++;
    }
    for (size_t i = 1; i < model->count; i += 2) { /* Hopping about, which reads parts of blocks. */
        size_t at = i * 31 % model->count;
        struct reader reader = {.in_place = true};
        cache_shrink(&sim->broker.store, sim->options.store.clean_bytes);
        if (deque_fetch(list, &reader, at, 1) == READ_OK) {
            cursor = deque_seek(list, at);
            CHECK(sim, is_body(deque_value(&cursor), model->elements[at]));
        }
        reader_release(&sim->broker.store, &reader);
    }
    return unreadable;
}

static void check_dict(struct sim *sim, const struct dict *dict, const struct model_key *model) {
    CHECK(sim, dict_length(dict) == model->count);
    for (size_t i = 0; i < ELEMENTS_MAX; i++) {
        const struct member *member = dict_find(dict, (slice){&(char){(char)i}, 1});
        CHECK(sim, (member != NULL) == (model->elements[i] != 0));
        if (member && !dict->ranked) CHECK(sim, is_body(member_value(member), model->elements[i]));
        if (!member || !dict->ranked) continue;
        size_t rank = 0;
        for (size_t other = 0; other < ELEMENTS_MAX; other++)
            rank += model->elements[other] && model->elements[other] < model->elements[i] + (size_t)(other < i);
        CHECK(sim, member_score(member) == model->elements[i] && dict_rank(dict, member) == rank);
    }
}

static void check_group(struct sim *sim, struct subscription *group, struct model_group *model) {
    CHECK(sim, (group != NULL) == model->exists);
    if (!group) return;
    CHECK(sim, id_compare(group->last_id, model->last_id) == 0 && group->pending.rows == model->pending_count);
    uint64_t counts[1 + CONSUMERS] = {0};
    for (const struct model_pending *expected = model->pending; expected < model->pending + model->pending_count;
         expected++) {
        const struct pending *pending = pending_find(group, expected->id);
        CHECK(sim, pending && pending->deliveries == expected->deliveries);
        const struct consumer *owner =
            expected->consumer < 0 ? NULL : consumer_find(group, name_of((size_t)expected->consumer));
        CHECK(sim, pending_consumer(group, pending) == owner && (owner || expected->consumer < 0));
        counts[1 + expected->consumer]++;
    }
    CHECK(sim, group->held[HELD_RELEASED] == counts[0]);
    for (size_t i = 0; i < CONSUMERS; i++) {
        const struct consumer *consumer = consumer_find(group, name_of(i));
        struct pending_walk walk;
        uint64_t walked = 0;
        for (const void *row = consumer ? pending_by_id(&walk, group, consumer, (struct message_id){0}) : NULL; row;
             row = pending_next(&walk))
            walked++;
        CHECK(sim, walked == counts[1 + i] && (!consumer || consumer->pending_count == walked));
    }
}

static size_t check_stream(struct sim *sim, struct topic *topic, struct model_key *model) {
    struct backlog *backlog = &topic->backlog;
    CHECK(sim, backlog->length == model->count && backlog->end == model->end);
    CHECK(sim, id_compare(backlog->last_id, model->last_id) == 0);
    struct reader reader = {.in_place = true};
    size_t unreadable = 0;
    uint64_t offset = backlog->first;
    for (size_t i = 0; i < model->count; i++, offset = backlog_next(backlog, offset + 1)) {
        CHECK(sim, offset == model->messages[i].offset);
        if (backlog_fetch(backlog, &reader, offset, offset + 1, READ_HERE) == READ_OK)
            check_entry(sim, topic, &model->messages[i]);
        else
            unreadable++;
    }
    reader_release(&sim->broker.store, &reader);
    for (size_t i = 0; i < GROUPS; i++) check_group(sim, subscription_find(topic, name_of(i)), &model->groups[i]);
    CHECK(sim, dedupe_summary(topic).remembered == model->remembered_count);
    for (size_t i = 0; i < model->remembered_count; i++) {
        struct message_id id;
        CHECK(sim, dedupe_recall(topic, S("p"), (struct fingerprint){model->remembered[i].body}, &id));
        CHECK(sim, id_compare(id, model->remembered[i].id) == 0);
    }
    return unreadable;
}

size_t check_against_model(struct sim *sim) {
    size_t unreadable = check_queues(sim, false);
    for (size_t i = 0; i < (size_t)DATABASES * NAMES; i++) {
        struct model_key *model = model_key(sim, i / NAMES, i % NAMES);
        struct hashed name = hash_name(&sim->env, name_of(i % NAMES));
        const struct key *key = MAP_FIND(&sim->keyspace.databases[i / NAMES].keys, name, struct key);
        CHECK(sim, (key && !key_expired(key) ? key->type + 1 : 0) == model->type);
        if (model->type == MODEL_NONE) continue;
        CHECK(sim, key->expires_ms == model->expires_ms);
        if (key->type == KEY_STRING) CHECK(sim, is_body(key_string(key), model->elements[0]));
        if (key->type == KEY_LIST) unreadable += check_list(sim, key->list, model);
        if (key->type == KEY_HASH || key->type == KEY_ZSET) check_dict(sim, key->dict, model);
        if (key->type != KEY_STREAM) continue;
        CHECK(sim, (topic_find(sim->keyspace.space, name) == key->stream) == (i < NAMES));
        unreadable += check_stream(sim, key->stream, model);
    }
    return unreadable;
}

void check_bodies_are_genuine(struct sim *sim) {
    struct reader reader = {.in_place = true};
    LIST_EACH (backlog, &sim->broker.store.backlogs, struct backlog, link) {
        uint64_t count = 0;
        CHECK(sim, backlog_fetch(backlog, &reader, 0, backlog->end, READ_HERE) == READ_OK);
        for (uint64_t offset = backlog->first; offset < backlog->end;
             offset = backlog_next(backlog, offset + 1), count++) {
            struct entry entry = backlog_entry(backlog, offset);
            slice payload = entry.encoding == ENCODING_LETTER ? letter_decode(entry.payload).body : entry.payload;
            body_seed seed;
            memcpy(&seed, payload.ptr, sizeof seed);
            CHECK(sim, is_body(payload, seed));
        }
        CHECK(sim, count == backlog->length);
    }
    reader_release(&sim->broker.store, &reader);
}
