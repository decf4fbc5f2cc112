#include "keyspace/keyspace.h"

#include "core/steering.h"
#include "core/waiting.h"
#include "keyspace/long_string.h"

enum { COMBINING_SPEEDUP = 32 }; /* For a byte of an operand, over replaying a byte of the journal. */

static struct broker *broker_of(const struct database *database) { return database->keyspace->broker; }

static struct store *store_of(const struct database *database) { return &broker_of(database)->store; }

static void change(struct database *database, const struct record *record) {
    store_change(store_of(database), &database->keyspace->object, record);
}

void database_signal_waiters(struct database *database, struct hashed name) {
    waiters_signal(broker_of(database), &database->waiters, name);
}

void database_signal_change(struct database *database, struct hashed name) {
    database_signal_waiters(database, name);
    waiters_signal(broker_of(database), &database->watchers, name);
}

static void signal_key(struct key *key) { database_signal_change(key->database, node_hashed(&key->node)); }

static struct object *value_object(const struct key *key) {
    return key->type == KEY_STRING ? NULL : key->type == KEY_STREAM ? &key->stream->object : &key->value->object;
}

static void save_key(struct unit *unit, struct store *store) {
    struct key *key = CONTAINER_OF(unit, struct key, unit);
    struct object *value = value_object(key);
    if (value) unit_touch(store, &value->unit);
    store_save(store, OBJECT_KEYSPACE,
               RECORD(KEY_PUT, {key->database->number, key->type, key->expires_ms, value ? value->id : 0},
                      {node_name(&key->node), value || string_is_long(key) ? (slice){0} : key_string(key)}));
    if (string_is_long(key)) long_string_save(key);
}

static const struct unit_class key_class = {.save = save_key};

static void expire(struct key *key) {
    key->database->keyspace->expired_count++;
    key_discard(key, EVENT_EXPIRED, "expired");
}

static void on_expiry(struct timer *timer) { expire(CONTAINER_OF(timer, struct key, expiry)); }

static void take_expiry(struct key *key, uint64_t expires_ms) {
    key->database->expiring_count += (size_t)((expires_ms != 0) - (key->expires_ms != 0));
    key->expires_ms = expires_ms;
    timer_set(&broker_of(key->database)->timers, &key->expiry, expires_ms ? expires_ms + 1 : NEVER);
}

static void free_value(struct key *key) {
    if (key->type == KEY_LIST)
        deque_retire(key->list);
    else if (key->type == KEY_STREAM)
        topic_destroy(key->stream);
    else if (key->type == KEY_STRING)
        string_free(key);
    else
        collection_retire(key->value);
}

static void remove_key(struct key *key, bool with_value) {
    struct store *store = store_of(key->database);
    unit_end(store, &key->unit);
    signal_key(key);
    take_expiry(key, 0);
    if (with_value) free_value(key);
    map_remove(store->env, &key->database->keys, &key->node);
    mem_free(store->env, key);
}

/* Returns the key of that name, whose value the caller must now set. */
static struct key *vacate(struct database *database, struct hashed name, uint64_t expires_ms) {
    struct key *key = MAP_FIND(&database->keys, name, struct key);
    if (key) {
        unit_touch(store_of(database), &key->unit);
        free_value(key);
    } else {
        key = MAP_ADD(broker_of(database)->env, &database->keys, name, struct key);
        key->database = database;
        key->expiry.fire = on_expiry;
        unit_begin(store_of(database), &key->unit, &key_class);
    }
    take_expiry(key, expires_ms);
    signal_key(key);
    return key;
}

static bool apply_set(struct database *database, struct hashed name, const struct record *record) {
    struct store *store = store_of(database);
    uint64_t type = record->word[1];
    struct object *value = object_find(store, record->word[3],
                                       type == KEY_STREAM ? &topic_class
                                       : type == KEY_LIST ? &deque_class.unit
                                                          : &dict_class.unit);
    if (type > KEY_ZSET || (type != KEY_STRING && (!value || value->unit.is_owned))) return false;
    if (type != KEY_STRING) value->unit.is_owned = true;
    slice string = type == KEY_STRING ? mem_copy(store->env, record->text[1]) : (slice){0};
    struct key *key = vacate(database, name, record->word[2]);
    key->type = (enum key_type)type;
    key->string_len = (uint32_t)string.len;
    if (type == KEY_STRING)
        key->string = (char *)string.ptr;
    else if (type == KEY_STREAM)
        key->stream = CONTAINER_OF(value, struct topic, object);
    else
        key->value = CONTAINER_OF(value, struct collection, object);
    if (type == KEY_LIST) deque_set_key(key->list, key);
    return true;
}

/* Adds the strings that `names` lead to, and returns the longest's length; or 0 if one is not a string. */
static size_t find_operands(struct database *database, slice names, struct buf *operands) {
    size_t longest = 0;
    uint64_t len;
    for (slice name; varint_take(&names, &len) && slice_take(&names, len, &name);) {
        const struct key *key = MAP_FIND(&database->keys, hash_name(broker_of(database)->env, name), struct key);
        if (key && key->type != KEY_STRING) return 0;
        BUF_PUSH(broker_of(database)->env, operands, slice, key ? key_string(key) : S(""));
        longest = MAX(longest, key ? key->string_len : 0);
    }
    return longest;
}

/* The record is not the result, which may be large. So the work of replaying it must count toward a checkpoint. */
static bool apply_combine(struct database *database, struct hashed name, const struct record *record) {
    struct store *store = store_of(database);
    struct buf operands = {0};
    size_t len = record->word[1] < BIT_OPERATIONS ? find_operands(database, record->text[1], &operands) : 0;
    if (len > 0) {
        char *result = mem_alloc(store->env, len);
        size_t count = BUF_COUNT(&operands, slice);
        bits_combine((enum bit_operation)record->word[1], BUF_ITEMS(&operands, slice), count, result, len);
        store->journal.recent_bytes += count * len / COMBINING_SPEEDUP;
        struct key *key = vacate(database, name, 0);
        key->type = KEY_STRING;
        key->string = result;
        key->string_len = (uint32_t)len;
    }
    buf_free(store->env, &operands);
    return len > 0;
}

static void apply_move(struct key *key, struct database *database, slice name) {
    unit_touch(store_of(database), &key->unit);
    struct key *moved = vacate(database, hash_name(broker_of(database)->env, name), key->expires_ms);
    moved->type = key->type;
    moved->string_len = key->string_len;
    moved->string = key->string; /* Whichever pointer it is. */
    if (key->type == KEY_LIST) deque_set_key(key->list, moved);
    if (key->type == KEY_STREAM) topic_rename(key->stream, name, database->number == 0);
    remove_key(key, false);
}

static void apply_write(struct key *key, size_t offset, slice bytes) {
    string_prepare_write(key, offset, bytes.len);
    slice_copy(key->string + offset, bytes);
}

static void apply_flush(struct database *database) {
    MAP_DRAIN (key, &database->keys, struct key) remove_key(key, true);
}

static void hand_over(struct database *from, struct database *to) {
    MAP_EACH (key, &from->keys, struct key) {
        unit_touch(store_of(from), &key->unit);
        signal_key(key);
        key->database = to;
        signal_key(key);
        if (key->type == KEY_STREAM && (from->number == 0 || to->number == 0))
            topic_rename(key->stream, node_name(&key->node), to->number == 0);
    }
}

/* Database 0's topics give up their names before the other's take them. */
static void apply_swap(struct database *low, struct database *high) {
    hand_over(low, high);
    hand_over(high, low);
    struct database before = *low;
    low->keys = high->keys;
    low->lists = high->lists;
    low->expiring_count = high->expiring_count;
    high->keys = before.keys;
    high->lists = before.lists;
    high->expiring_count = before.expiring_count;
}

static bool apply_to_key(struct key *key, const struct record *record) {
    struct keyspace *keyspace = key->database->keyspace;
    unit_touch(&keyspace->broker->store, &key->unit);
    signal_key(key);
    if (record->type == KEY_DELETE)
        remove_key(key, true);
    else if (record->type == KEY_EXPIRE)
        take_expiry(key, record->word[1]);
    else if (record->type == KEY_MOVE && record->word[1] < DATABASE_COUNT)
        apply_move(key, &keyspace->databases[record->word[1]], record->text[1]);
    else if (record->type == KEY_WRITE && key->type == KEY_STRING)
        apply_write(key, record->word[1], record->text[1]);
    else
        return false;
    return true;
}

static bool apply(struct object *object, const struct record *record) {
    struct keyspace *keyspace = CONTAINER_OF(object, struct keyspace, object);
    if (record->type == KEYSPACE_ADD_DEQUE) return deque_apply_create(keyspace, record);
    if (record->type == KEYSPACE_ADD_DICT) return dict_apply_create(keyspace, record);
    if (record->word[0] >= DATABASE_COUNT) return false;
    struct database *database = &keyspace->databases[record->word[0]];
    if (record->type == DATABASE_FLUSH) {
        apply_flush(database);
        return true;
    }
    if (record->type == DATABASE_SWAP && record->word[0] < record->word[1] && record->word[1] < DATABASE_COUNT) {
        apply_swap(database, &keyspace->databases[record->word[1]]);
        return true;
    }
    struct hashed name = hash_name(keyspace->broker->env, record->text[0]);
    if (record->type == KEY_PUT) return apply_set(database, name, record);
    if (record->type == KEY_COMBINE) return apply_combine(database, name, record);
    struct key *key = MAP_FIND(&database->keys, name, struct key);
    return key && apply_to_key(key, record);
}

static void describe(struct object *object, struct buf *out) {
    buf_printf(CONTAINER_OF(object, struct keyspace, object)->broker->env, out, "Redis keys");
}

static const struct unit_class keyspace_class = {.apply = apply, .describe = describe};

void keyspace_init(struct keyspace *keyspace, struct broker *broker) {
    *keyspace = (struct keyspace){.broker = broker, .space = broker->default_namespace};
    for (unsigned i = 0; i < DATABASE_COUNT; i++)
        keyspace->databases[i] = (struct database){.keyspace = keyspace, .number = i};
    list_init(&keyspace->retired);
    list_init(&keyspace->string_sweeps);
    object_begin(&broker->store, &keyspace->object, &keyspace_class, OBJECT_KEYSPACE);
}

void keyspace_free(struct keyspace *keyspace) {
    struct store *store = &keyspace->broker->store;
    for (unsigned i = 0; i < DATABASE_COUNT; i++) apply_flush(&keyspace->databases[i]);
    object_end(store, &keyspace->object);

    /* A recovery that stopped halfway can leave values whose keys it had not reached. */
    struct buf strays = {0};
    MAP_EACH (object, &store->objects, struct object)
        if (object->unit.class == &deque_class.unit || object->unit.class == &dict_class.unit)
            BUF_PUSH(store->env, &strays, struct object *, object);
    for (size_t i = 0; i < BUF_COUNT(&strays, struct object *); i++) {
        struct object *object = BUF_ITEMS(&strays, struct object *)[i];
        if (object->unit.class == &deque_class.unit)
            deque_retire(CONTAINER_OF(object, struct deque, value.object));
        else
            collection_retire(CONTAINER_OF(object, struct collection, object));
    }
    buf_free(store->env, &strays);
    while (!list_empty(&keyspace->retired)) collections_shed(keyspace, SIZE_MAX);
    timer_set(&keyspace->broker->timers, &keyspace->shedding, NEVER);
    long_strings_abandon(keyspace);
}

bool key_expired(const struct key *key) {
    return key->expires_ms && key->expires_ms < broker_of(key->database)->env->now_ms;
}

struct key *key_find(struct database *database, struct hashed name) {
    struct key *key = MAP_FIND(&database->keys, name, struct key);
    if (!key) return NULL;
    if (key_expired(key))
        expire(key);
    else if (key->type != KEY_STRING && key->type != KEY_STREAM && key->value->length == 0)
        key_delete(key); /* Only a salvage leaves one. */
    else
        return key;
    return NULL;
}

struct topic *foreign_topic(const struct database *database, struct hashed name) {
    struct topic *topic = database->number == 0 ? topic_find(database->keyspace->space, name) : NULL;
    const struct key *key = topic ? MAP_FIND(&database->keys, name, struct key) : NULL;
    return key && key->type == KEY_STREAM ? NULL : topic;
}

static void put(struct database *database, const struct record *record) {
    size_t before = database->keys.count;
    change(database, record);
    if (database->keys.count > before) database_notify(database, EVENT_NEW, "new", record->text[0]);
}

void key_set_string(struct database *database, slice name, slice value, uint64_t expires_ms) {
    put(database, RECORD(KEY_PUT, {database->number, KEY_STRING, expires_ms}, {name, value}));
}

void key_combine(struct database *database, slice name, enum bit_operation operation, const slice *operands,
                 size_t count) {
    struct env *env = broker_of(database)->env;
    struct buf names = {0};
    for (const slice *operand = operands; operand < operands + count; operand++)
        buf_commit(&names,
                   slice_copy(varint_put(buf_reserve(env, &names, VARINT_MAX + operand->len), operand->len), *operand));
    put(database, RECORD(KEY_COMBINE, {database->number, operation}, {name, buf_slice(&names)}));
    buf_free(env, &names);
}

static struct key *create(struct database *database, struct hashed name, enum key_type type,
                          const struct object *value) {
    put(database, RECORD(KEY_PUT, {database->number, type, 0, value->id}, {name.name}));
    return MAP_FIND(&database->keys, name, struct key);
}

struct key *key_set_value(struct database *database, struct hashed name, enum key_type type, struct collection *value) {
    return create(database, name, type, &value->object);
}

struct key *key_create(struct database *database, struct hashed name, enum key_type type) {
    struct keyspace *keyspace = database->keyspace;
    return key_set_value(database, name, type,
                         type == KEY_LIST ? &deque_create(keyspace)->value
                                          : &dict_create(keyspace, type == KEY_ZSET)->value);
}

struct key *key_create_stream(struct database *database, struct hashed name) {
    return create(
        database, name, KEY_STREAM,
        &topic_create(database->keyspace->space, name.name, database->number == 0 ? TOPIC_LISTED : 0)->object);
}

void key_move(struct key *key, struct database *database, slice name) {
    change(database, RECORD(KEY_MOVE, {key->database->number, database->number}, {node_name(&key->node), name}));
}

void key_write_string(struct key *key, size_t offset, slice bytes) {
    change(key->database, RECORD(KEY_WRITE, {key->database->number, offset}, {node_name(&key->node), bytes}));
}

void key_set_expiry(struct key *key, uint64_t expires_ms) {
    change(key->database, RECORD(KEY_EXPIRE, {key->database->number, expires_ms}, {node_name(&key->node)}));
}

void key_delete(struct key *key) {
    change(key->database, RECORD(KEY_DELETE, {key->database->number}, {node_name(&key->node)}));
}

void keyspace_retire_topic(struct keyspace *keyspace, struct topic *topic) {
    struct key *key = MAP_FIND(&keyspace->databases[0].keys, node_hashed(&topic->node), struct key);
    if (key && key->type == KEY_STREAM && key->stream == topic)
        key_delete(key);
    else
        topic_retire(topic);
}

void key_discard(struct key *key, enum event_class class, const char *event) {
    database_notify(key->database, class, event, node_name(&key->node));
    key_delete(key);
}

void key_notify(const struct key *key, const char *event) {
    static const enum event_class classes[] = {
        [KEY_STRING] = EVENT_STRING, [KEY_LIST] = EVENT_LIST, [KEY_STREAM] = EVENT_STREAM,
        [KEY_HASH] = EVENT_HASH,     [KEY_SET] = EVENT_SET,   [KEY_ZSET] = EVENT_ZSET};
    database_notify(key->database, classes[key->type], event, node_name(&key->node));
}

void key_changed(struct key *key, const char *event) {
    key_notify(key, event);
    if (key->value->length == 0)
        key_discard(key, EVENT_GENERIC, "del");
    else
        signal_key(key);
}

void database_flush(struct database *database) {
    if (database->keys.count) change(database, RECORD(DATABASE_FLUSH, {database->number}));
}

void database_swap(struct database *a, struct database *b) {
    if (a != b) change(a, RECORD(DATABASE_SWAP, {MIN(a->number, b->number), MAX(a->number, b->number)}));
}
