/* operations.c: random operations, each done to the broker and to the model. */
#include "core/dedupe.h"
#include "sim.h"

/* What an operation is aimed at. */
struct target {
    struct sim *sim;
    struct dice *dice;
    struct database *database;
    struct hashed name;
    struct key *key;
    struct model_key *model;
    struct reader *reader;
    struct topic *topic;
    struct subscription *group;
    struct model_group *model_group;
    slice group_name;
};

#define REMOVE_AT(array, count, at, how_many)                                                               \
    (memmove((array) + (at), (array) + (at) + (how_many), ((count) - (at) - (how_many)) * sizeof *(array)), \
     (count) -= (how_many))

static body_seed new_body(const struct target *t) { return (body_seed)dice_next(t->dice); }

static bool has_room(const struct target *t) { return broker_admit(&t->sim->broker, DEMAND_ROOM) != REFUSED_DISK; }

/* A read that must wait keeps its pins, as a parked client would, while other operations go on. */
static bool was_read(const struct target *t, enum read_result result) {
    CHECK(t->sim, result != READ_FAILED || t->sim->disk.dead || t->sim->disk.sync_failed);
    return result == READ_OK;
}

static void set_string(struct target *t) {
    uint64_t expires_ms = one_in(t->dice, 2) ? 0 : t->sim->env.now_ms + below(t->dice, 5000);
    *t->model = (struct model_key){MODEL_STRING, expires_ms, .elements = {new_body(t)}};
    key_set_string(t->database, t->name.name, body_of(t->model->elements[0], (char[BODY_MAX]){0}), expires_ms);
}

static void insert_elements(struct target *t) {
    struct model_key *model = t->model;
    if (!t->key) t->key = key_create(t->database, t->name, KEY_LIST);
    model->type = MODEL_LIST;
    for (uint64_t left = 1 + below(t->dice, 6); left > 0 && model->count < ELEMENTS_MAX; left--) {
        size_t at = one_in(t->dice, 3) ? below(t->dice, model->count + 1) : one_in(t->dice, 2) ? 0 : model->count;
        memmove(model->elements + at + 1, model->elements + at, (model->count++ - at) * sizeof *model->elements);
        model->elements[at] = new_body(t);
        deque_insert(t->key->list, at, body_of(model->elements[at], (char[BODY_MAX]){0}));
    }
}

static void delete_key(struct target *t) {
    key_delete(t->key);
    *t->model = (struct model_key){0};
}

static void remove_elements(struct target *t) {
    size_t at = below(t->dice, t->model->count), count = 1 + below(t->dice, MIN(t->model->count - at, 7));
    deque_remove(t->key->list, at, count);
    REMOVE_AT(t->model->elements, t->model->count, at, count);
    if (t->model->count == 0) delete_key(t);
}

static void write_into_string(struct target *t) {
    t->model->elements[0] = new_body(t);
    char buffer[BODY_MAX];
    slice body = body_of(t->model->elements[0], buffer);
    if (body.len < t->key->string_len) key_set_string(t->database, t->name.name, S(""), t->model->expires_ms);
    size_t middle = below(t->dice, body.len + 1);
    key_write_string(t->key, middle, slice_after(body, middle));
    key_write_string(t->key, 0, (slice){body.ptr, middle});
}

/* The model's element N is the value of the member called N, or 0 if there is none. A score is that seed. */
static void change_members(struct target *t) {
    struct model_key *model = t->model;
    if (!t->key) t->key = key_create(t->database, t->name, one_in(t->dice, 2) ? KEY_HASH : KEY_ZSET);
    model->type = t->key->type == KEY_HASH ? MODEL_HASH : MODEL_ZSET;
    bool removes = model->count > 0 && one_in(t->dice, 3);
    for (uint64_t left = 1 + below(t->dice, 24); left > 0; left--) {
        char number = (char)below(t->dice, ELEMENTS_MAX), buffer[BODY_MAX];
        body_seed *element = &model->elements[(size_t)number];
        bool existed = *element != 0;
        *element = removes ? 0 : new_body(t) | 1;
        double score = *element;
        slice name = {&number, 1}, value = model->type == MODEL_ZSET ? score_bytes(&score) : body_of(*element, buffer);
        CHECK(t->sim, existed == (removes ? dict_remove(t->key->dict, name) : !dict_put(t->key->dict, name, value)));
        model->count += (size_t)(!removes - existed);
    }
    if (model->count == 0) delete_key(t);
}

static void set_expiry(struct target *t) {
    t->model->expires_ms = one_in(t->dice, 2) ? 0 : t->sim->env.now_ms + below(t->dice, 20000);
    key_set_expiry(t->key, t->model->expires_ms);
}

static void move_key(struct target *t) {
    size_t database = below(t->dice, DATABASES), name = below(t->dice, NAMES);
    struct model_key *destination = model_key(t->sim, database, name);
    if (destination == t->model) return;
    key_move(t->key, &t->sim->keyspace.databases[database], name_of(name));
    *destination = *t->model;
    *t->model = (struct model_key){0};
}

static void change_database(struct target *t) {
    struct model *model = &t->sim->model;
    if (one_in(t->dice, 4)) {
        database_flush(t->database);
        memset(model->keys[t->database->number], 0, sizeof model->keys[0]);
        return;
    }
    database_swap(&t->sim->keyspace.databases[0], &t->sim->keyspace.databases[1]);
    for (size_t i = 0; i < NAMES; i++) {
        struct model_key first = model->keys[0][i];
        model->keys[0][i] = model->keys[1][i];
        model->keys[1][i] = first;
    }
}

static void remember(struct target *t, const struct model_message *message) {
    dedupe_set_window(t->topic, (struct dedupe_window){.seconds = 86400, .count = REMEMBERED_MAX});
    dedupe_remember(t->topic, S("p"), (struct fingerprint){message->body});
    if (t->model->remembered_count == REMEMBERED_MAX) REMOVE_AT(t->model->remembered, t->model->remembered_count, 0, 1);
    t->model->remembered[t->model->remembered_count++] = *message;
}

static void append(struct target *t) {
    struct model_key *model = t->model;
    if (!t->topic) t->topic = key_create_stream(t->database, t->name)->stream;
    model->type = MODEL_STREAM;
    for (uint64_t left = 1 + below(t->dice, 12); left > 0 && model->count < MESSAGES_MAX; left--) {
        struct model_message *message = &model->messages[model->count++];
        *message = (struct model_message){.offset = model->end++, .body = new_body(t)};
        CHECK(t->sim, topic_next_id(t->topic, &message->id));
        if (one_in(t->dice, 16)) message->id.seq += 70000;
        char buffer[BODY_MAX];
        slice body = body_of(message->body, buffer), prefix = {body.ptr, below(t->dice, 5)};
        topic_append(t->topic, &(struct appended){model->last_id = message->id, .prefix = prefix,
                                                  .rest = slice_after(body, prefix.len)});
        if (one_in(t->dice, 8)) remember(t, message);
    }
}

static void delete_message(struct target *t) {
    for (uint64_t left = 1 + below(t->dice, 8); left > 0 && t->model->count > 0; left--) {
        size_t at = below(t->dice, t->model->count);
        struct model_message message = t->model->messages[at];
        uint64_t offset;
        if (!was_read(t, backlog_fetch_id(&t->topic->backlog, t->reader, message.id))) return;
        CHECK(t->sim, backlog_find_fetched(&t->topic->backlog, message.id, &offset) && offset == message.offset);
        topic_delete_message(t->topic, offset, message.id);
        REMOVE_AT(t->model->messages, t->model->count, at, 1);
    }
}

static bool is_consumed(struct model_key *model, struct message_id id) {
    for (struct model_group *group = model->groups; group < model->groups + GROUPS; group++)
        if (group->exists && (id_compare(id, group->last_id) > 0 || model_pending(group, id))) return false;
    return true;
}

static void forget_pending(struct model_group *group, struct message_id id) {
    struct model_pending *pending = model_pending(group, id);
    if (pending) *pending = group->pending[--group->pending_count];
}

static void trim(struct target *t) {
    struct model_key *model = t->model;
    enum removal removal = (enum removal)below(t->dice, 3);
    uint64_t count_max = below(t->dice, 30), count = 0;
    for (size_t at = 0; at < model->count && count < count_max;) {
        struct message_id id = model->messages[at].id;
        if (removal == REMOVE_IF_CONSUMED && !is_consumed(model, id)) {
            at++;
            continue;
        }
        for (size_t i = 0; removal == REMOVE_WITH_PENDING && i < GROUPS; i++) forget_pending(&model->groups[i], id);
        REMOVE_AT(model->messages, model->count, at, 1);
        count++;
    }
    CHECK(t->sim, topic_trim(t->topic, model->end, count_max, removal) == count);
}

static void read_range(struct target *t) {
    struct backlog *backlog = &t->topic->backlog;
    if (t->model->count == 0) return;
    size_t first = below(t->dice, t->model->count);
    uint64_t count = 1 + below(t->dice, t->model->count - first), wanted = count, from;
    const struct model_message *messages = t->model->messages + first;
    if (!was_read(t, backlog_seek_id(backlog, t->reader, messages[0].id, &from))) return;
    uint64_t to = backlog_skip(backlog, from, &count);
    CHECK(t->sim, from == messages[0].offset && count == wanted && to == messages[count - 1].offset + 1);
    CHECK(t->sim, backlog_count(backlog, from, to) == count && backlog_skip_back(backlog, to, &count) == from);
    CHECK(t->sim, first == 0 || backlog_previous(backlog, from) == messages[-1].offset);
    if (!was_read(t, backlog_fetch(backlog, t->reader, from, to, READ_ONWARD))) return;
    for (size_t i = 0; i < count; i++) check_entry(t->sim, t->topic, &messages[i]);
}

static void create_or_delete_group(struct target *t) {
    if (t->group)
        subscription_delete(t->group);
    else
        subscription_create(t->topic, t->group_name, (struct position){0}, false);
    *t->model_group = (struct model_group){.exists = !t->group};
}

static struct consumer *some_consumer(const struct target *t, int *number) {
    *number = (int)below(t->dice, CONSUMERS);
    struct consumer *consumer = consumer_find(t->group, name_of((size_t)*number));
    return consumer ? consumer : consumer_create(t->group, name_of((size_t)*number));
}

static void deliver(struct target *t) {
    struct model_group *group = t->model_group;
    struct span span = {.count = below(t->dice, PENDING_MAX - group->pending_count + 1)};
    if (!was_read(t, subscription_seek(t->group, t->reader, &span.from))) return;
    span.to = backlog_skip(&t->topic->backlog, span.from, &span.count);
    if (span.count == 0 || !was_read(t, backlog_fetch(&t->topic->backlog, t->reader, span.from, span.to, READ_ONWARD)))
        return;
    int number;
    bool needs_ack = !one_in(t->dice, 8);
    subscription_deliver(some_consumer(t, &number), span, needs_ack);
    for (const struct model_message *message = t->model->messages; span.count > 0; message++) {
        if (id_compare(message->id, group->last_id) <= 0) continue;
        if (needs_ack) group->pending[group->pending_count++] = (struct model_pending){message->id, 1, number};
        group->last_id = message->id;
        span.count--;
    }
}

static void settle_pending(struct target *t) {
    for (uint64_t left = 1 + below(t->dice, 10); left > 0 && t->model_group->pending_count > 0; left--) {
        struct model_pending *model = &t->model_group->pending[below(t->dice, t->model_group->pending_count)];
        CHECK(t->sim, pending_find(t->group, model->id));
        struct pending pending = *pending_find(t->group, model->id);
        if (one_in(t->dice, 6)) {
            pending_release(t->group, pending);
            model->consumer = -1;
        } else if (one_in(t->dice, 5)) {
            pending.deliveries = ++model->deliveries;
            pending_assign(some_consumer(t, &model->consumer), pending);
        } else {
            pending_acknowledge(t->group, model->id);
            forget_pending(t->model_group, model->id);
        }
    }
}

static void delete_consumer(struct target *t) {
    int number;
    consumer_delete(some_consumer(t, &number));
    for (size_t i = t->model_group->pending_count; i-- > 0;)
        if (t->model_group->pending[i].consumer == number)
            forget_pending(t->model_group, t->model_group->pending[i].id);
}

enum {
    NOTHING = 1 << MODEL_NONE,
    STRING = 1 << MODEL_STRING,
    LIST = 1 << MODEL_LIST,
    STREAM = 1 << MODEL_STREAM,
    DICT = 1 << MODEL_HASH | 1 << MODEL_ZSET,
    GROUP = 1 << 8
};

static const struct operation {
    void (*run)(struct target *);
    unsigned applies_to, weight;
    bool adds;
} operations[] = {
    {append, NOTHING | STREAM, 60, true},
    {insert_elements, NOTHING | LIST, 20, true},
    {set_string, NOTHING | STRING, 10, true},
    {set_string, LIST | STREAM | DICT, 1, true},
    {write_into_string, STRING, 10, true},
    {change_members, NOTHING | DICT, 15, true},
    {remove_elements, LIST, 15},
    {delete_key, STRING, 20},
    {delete_key, LIST | STREAM | DICT, 1},
    {set_expiry, STRING | LIST | STREAM, 1},
    {move_key, STRING | LIST | STREAM | DICT, 2},
    {change_database, NOTHING | STRING, 2},
    {delete_message, STREAM, 25},
    {trim, STREAM, 15},
    {read_range, STREAM, 25},
    {create_or_delete_group, STREAM, 4},
    {deliver, GROUP, 40},
    {settle_pending, GROUP, 30},
    {delete_consumer, GROUP, 3},
};

static const struct operation *choose(struct dice *dice, unsigned kind) {
    const struct operation *chosen = NULL;
    unsigned total = 0;
    for (const struct operation *operation = operations; operation < operations + COUNT_OF(operations); operation++)
        if (operation->applies_to & kind && below(dice, total += operation->weight) < operation->weight)
            chosen = operation;
    return chosen;
}

void operate(struct sim *sim) {
    size_t database = below(&sim->dice, DATABASES), name = below(&sim->dice, NAMES), group = below(&sim->dice, GROUPS);
    struct target t = {sim, &sim->dice, &sim->keyspace.databases[database], hash_name(&sim->env, name_of(name))};
    t.key = key_find(t.database, t.name);
    t.model = model_key(sim, database, name);
    CHECK(sim, (t.key ? t.key->type + 1 : 0) == t.model->type);
    t.topic = t.model->type == MODEL_STREAM ? t.key->stream : NULL;
    t.group_name = name_of(group);
    t.group = t.topic ? subscription_find(t.topic, t.group_name) : NULL;
    t.model_group = &t.model->groups[group];
    t.reader = &sim->readers[below(t.dice, COUNT_OF(sim->readers))];
    if (t.reader->awaited) reader_release(&sim->broker.store, t.reader); /* That client hung up. */
    t.reader->in_place = one_in(t.dice, 4);

    const struct operation *operation = choose(t.dice, 1U << t.model->type | (t.group ? GROUP : 0));
    if (!operation->adds || has_room(&t)) operation->run(&t);
    if (!t.reader->awaited) reader_release(&sim->broker.store, t.reader);

    broker_dispatch(&sim->broker);
    for (size_t i = 0; i < DATABASES; i++) {
        struct model_key *capped = &sim->model.keys[i][NAMES - 1];
        size_t excess = capped->type == MODEL_STREAM ? capped->count - MIN(capped->count, (size_t)CAPPED_COUNT) : 0;
        if (excess) REMOVE_AT(capped->messages, capped->count, 0, excess);
    }
}
