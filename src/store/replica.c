#include "store/replica.h"

#include <inttypes.h>

#include "store/store.h"

bool store_apply_members(struct store *store, const struct record *record) {
    if (record->type != STORE_MEMBERS) return false;
    mem_free(store->env, store->members.encoded.ptr);
    store->members = (struct members){record->word[0], mem_copy(store->env, record->text[0])};
    return true;
}

bool batch_members(slice body, slice *encoded) {
    uint64_t id;
    struct record record;
    if (!record_take(&(struct records){body}, &id, &record) || id != 0) return false;
    *encoded = record.text[0];
    return true;
}

void store_set_members(struct store *store, slice encoded) {
    journal_cut(store);
    const struct record *record = RECORD(STORE_MEMBERS, {journal_begin_batch(&store->journal)}, {encoded});
    builder_add(store->env, &store->journal.filling, 0, record);
    store_apply_members(store, record);
    journal_cut(store);
}

static bool apply(struct store *store, uint64_t id, const struct record *record) {
    if (id == 0) return store_apply_members(store, record);
    struct object *object = object_find(store, id, NULL);
    if (!object || !object->unit.class->apply) return false;
    unit_touch(store, &object->unit);
    return object->unit.class->apply(object, record);
}

void store_follow(struct store *store, slice body) {
    journal_copy(store, body);
    uint64_t id;
    struct record record;
    for (struct records records = {body}; records.rest.len > 0 && !store->failed;)
        if (!record_take(&records, &id, &record) || !apply(store, id, &record))
            store->failed =
                !fail(&store->fault,
                      "the leader's batch %" PRIu64 " has a record that makes no sense to this version of weir",
                      store->journal.cut);
    cache_work(store);
}
