#include "keyspace/long_string.h"

/* It knows the key as the checkpoint does, by its old name. Pages go from last to first, so that recovery sizes the
 * string once. */
struct string_sweep {
    struct unit unit;
    struct link link;
    char *bytes;
    unsigned database;
    slice name;
    size_t len, page_size, pages_left;
    bool saved[];
};

static void save_page(struct store *store, struct string_sweep *sweep, size_t page) {
    if (sweep->saved[page]) return;
    sweep->saved[page] = true;
    size_t offset = page * sweep->page_size;
    slice bytes = {sweep->bytes + offset, MIN(sweep->page_size, sweep->len - offset)};
    store_save(store, OBJECT_KEYSPACE, RECORD(KEY_WRITE, {sweep->database, offset}, {sweep->name, bytes}));
}

static void end_sweep(struct env *env, struct string_sweep *sweep) {
    link_remove(&sweep->unit.link);
    link_remove(&sweep->link);
    mem_free(env, sweep->name.ptr);
    mem_free(env, sweep);
}

static void save_more(struct unit *unit, struct store *store) {
    struct string_sweep *sweep = CONTAINER_OF(unit, struct string_sweep, unit);
    save_page(store, sweep, --sweep->pages_left);
    if (sweep->pages_left > 0)
        unit_owe(store, unit);
    else
        end_sweep(store->env, sweep);
}

void long_string_save(const struct key *key) {
    static const struct unit_class sweep_class = {.save = save_more};
    struct keyspace *keyspace = key->database->keyspace;
    struct store *store = &keyspace->broker->store;
    size_t page_size = store->options.slice_bytes / 2, pages = howmany(key->string_len, page_size);
    struct string_sweep *sweep = mem_zalloc(store->env, sizeof *sweep + pages * sizeof(bool));
    sweep->bytes = key->string;
    sweep->database = key->database->number;
    sweep->name = mem_copy(store->env, node_name(&key->node));
    sweep->len = key->string_len;
    sweep->page_size = page_size;
    sweep->pages_left = pages;
    list_append(&keyspace->string_sweeps, &sweep->link);
    unit_begin(store, &sweep->unit, &sweep_class);
    unit_owe(store, &sweep->unit);
}

static struct string_sweep *sweep_of(const struct key *key) {
    if (!string_is_long(key)) return NULL;
    LIST_EACH (sweep, &key->database->keyspace->string_sweeps, struct string_sweep, link)
        if (sweep->bytes == key->string) return sweep;
    return NULL;
}

void string_prepare_write(struct key *key, size_t offset, size_t len) {
    struct store *store = &key->database->keyspace->broker->store;
    struct string_sweep *sweep = sweep_of(key);
    if (sweep)
        for (size_t page = offset / sweep->page_size; page * sweep->page_size < MIN(offset + len, sweep->len); page++)
            save_page(store, sweep, page);
    if (offset + len <= key->string_len) return;
    key->string = mem_resize(store->env, key->string, offset + len);
    if (sweep) sweep->bytes = key->string;
    if (offset > key->string_len) memset(key->string + key->string_len, 0, offset - key->string_len);
    key->string_len = (uint32_t)(offset + len);
}

/* A string that its key has let go of. The system takes about 0.1 ms to take back each MiB. */
struct husk {
    struct collection value; /* Its length is in KiB. */
    char *bytes;
};

static bool shed(struct collection *value, size_t effort) {
    struct husk *husk = CONTAINER_OF(value, struct husk, value);
    struct env *env = value->store->env;
    value->length -= MIN(effort, value->length);
    if (value->length > 0) {
        husk->bytes = mem_resize(env, husk->bytes, value->length * KIB);
        return false;
    }
    mem_free(env, husk->bytes);
    mem_free(env, husk);
    return true;
}

void string_free(const struct key *key) {
    static const struct collection_class husk_class = {.shed = shed};
    struct keyspace *keyspace = key->database->keyspace;
    struct store *store = &keyspace->broker->store;
    bool is_being_saved = sweep_of(key);
    if (store->phase != STORE_RUNNING || (!is_being_saved && key->string_len < 16 * MIB)) {
        mem_free(store->env, key->string);
        return;
    }
    struct husk *husk = mem_alloc(store->env, sizeof *husk);
    *husk = (struct husk){{.object.unit.class = &husk_class.unit,
                           .keyspace = keyspace,
                           .store = store,
                           .length = key->string_len / KIB,
                           .retired_epoch = is_being_saved ? store->checkpoint.epoch : UINT32_MAX},
                          key->string};
    collection_shed_later(&husk->value);
}

void long_strings_abandon(struct keyspace *keyspace) {
    LIST_EACH (sweep, &keyspace->string_sweeps, struct string_sweep, link) end_sweep(keyspace->broker->env, sweep);
}
