/* copy.c: copying a key. The records carry every element, since applying one must not read a pack. */
#include "core/queue/dispatcher.h"
#include "keyspace/keyspace.h"

static struct dict *copy_dict(struct keyspace *keyspace, const struct dict *dict) {
    struct dict *copy = dict_create(keyspace, dict->ranked);
    for (size_t place = 0; place < dict_length(dict); place++)
        dict_put(copy, member_name(dict_member(dict, place)), member_value(dict_member(dict, place)));
    return copy;
}

static bool copy_list(struct deque *list, struct deque *copy) {
    struct deque_cursor cursor = deque_seek(list, 0);
    for (size_t index = 0; index < list->value.length; index++, deque_step(&cursor, false)) {
        if (!deque_fetch_passing(&cursor)) return false;
        deque_insert(copy, index, deque_value(&cursor));
    }
    return true;
}

/* A pending message, which needs an offset in the copy even if it has been removed. */
struct place_kept {
    uint64_t offset;
    struct message_id id;
    uint64_t new_offset;
};

static const struct table_shape kept_shape = {.words = WORDS_IN(struct place_kept), .key_words = 1};

static bool copy_messages(struct topic *topic, struct topic *copy, struct table *kept) {
    struct backlog *backlog = &topic->backlog;
    struct place at;
    struct place_kept *row = table_first(kept, &at);
    for (uint64_t offset = backlog->first; row || offset < backlog->end;) {
        uint64_t new_offset = copy->backlog.end;
        bool is_kept = row && (row->offset <= offset || offset == backlog->end);
        if (is_kept && (row->offset < offset || offset == backlog->end)) {
            topic_append_here(copy, &(struct appended){row->id, ENCODING_FIELDS, .rest = S("*0\r\n")});
            backlog_remove(&copy->backlog, new_offset, new_offset + 1);
        } else {
            if (!backlog_is_at_hand(backlog, offset) && !backlog_fetch_passing(backlog, offset)) return false;
            struct entry entry = entry_alone(backlog_entry(backlog, offset));
            topic_append_here(copy,
                              &(struct appended){entry.id, entry.encoding, .span = entry.span, .rest = entry.payload});
            offset = backlog_next(backlog, offset + 1);
        }
        if (!is_kept) continue;
        row->new_offset = new_offset;
        row = table_next(kept, &at);
    }
    return true;
}

static void copy_group(struct subscription *group, struct topic *topic, const struct table *kept) {
    struct position position = {.last_id = group->last_id, .read_count = group->read_count};
    struct subscription *copy = subscription_create(topic, node_name(&group->node), position, false);
    MAP_EACH (consumer, &group->consumers, struct consumer) consumer_copy(copy, consumer);
    struct place at;
    TABLE_EACH (row, at, &group->pending, struct pending) {
        struct pending pending = *row;
        const struct consumer *owner = pending_consumer(group, row);
        pending.offset = ((struct place_kept *)table_find(kept, &row->offset, &(struct place){0}))->new_offset;
        if (owner)
            pending_copy(consumer_find(copy, node_name(&owner->node)), pending);
        else
            pending_release(copy, pending);
    }
    MAP_EACH (consumer, &group->consumers, struct consumer) { /* Being given their entries has moved their times. */
        struct consumer *twin = consumer_find(copy, node_name(&consumer->node));
        twin->seen_ms = consumer->seen_ms;
        twin->active_ms = consumer->active_ms;
    }
    warden_appoint(copy);
}

/* Subscriptions that other protocols push from are not Redis's to copy. */
static bool copy_stream(struct topic *topic, struct topic *copy) {
    struct table kept;
    struct place at;
    table_init(&kept, topic_store(topic), &kept_shape, NULL);
    MAP_EACH (group, &topic->subscriptions, struct subscription)
        if (!group->dispatched)
            TABLE_EACH (row, at, &group->pending, struct pending)
                table_put(&kept, &(struct place_kept){row->offset, row->id});
    bool whole = copy_messages(topic, copy, &kept);
    backlog_set_last_id(&copy->backlog, topic->backlog.last_id);
    topic_set_counters(copy, topic_added(topic), topic->max_deleted_id);
    MAP_EACH (group, &topic->subscriptions, struct subscription)
        if (whole && !group->dispatched) copy_group(group, copy, &kept);
    table_clear(&kept);
    return whole;
}

/* One of Pulsar's, some of whose members may have gone. */
static bool holds_batch(struct backlog *backlog, uint64_t from, uint64_t to) {
    for (; from < to; from = backlog_next(backlog, from + 1))
        if (entry_alone(backlog_entry(backlog, from)).span > 1) return true;
    return false;
}

/* Asked first, so that a copy that fails has replaced nothing. */
static bool is_copyable(struct backlog *backlog) {
    struct place at;
    for (uint64_t offset = backlog->first; offset < backlog->end;) {
        const struct block_row *row = backlog_row(backlog, offset, &at);
        if (!backlog_fetch_passing(backlog, offset)) return false;
        if (row->spanned > row->stored && holds_batch(backlog, offset, backlog_row_end(backlog, at))) return false;
        offset = backlog_next(backlog, backlog_row_end(backlog, at));
    }
    return true;
}

uint64_t key_stored_bytes(const struct key *key) {
    return key->type == KEY_LIST ? deque_bytes(key->list) : key->type == KEY_STREAM ? key->stream->backlog.bytes : 0;
}

size_t key_held_bytes(const struct key *key) {
    if (key->type == KEY_STRING) return key_string(key).len;
    size_t bytes = 0;
    for (size_t place = 0; key->type != KEY_LIST && key->type != KEY_STREAM && place < dict_length(key->dict); place++)
        bytes += member_bytes(dict_member(key->dict, place)->node.name_len, dict_member(key->dict, place)->value_len);
    return bytes;
}

bool key_copy(struct key *key, struct database *database, struct hashed name) {
    if (key->type == KEY_STREAM && !is_copyable(&key->stream->backlog)) return false;
    if (key->type == KEY_LIST && key->list->backlog && !is_copyable(key->list->backlog)) return false;
    struct key *copy = key_find(database, name);
    if (copy) key_delete(copy);
    bool whole = true;
    if (key->type == KEY_STRING)
        key_set_string(database, name.name, key_string(key), 0);
    else if (key->type == KEY_LIST)
        whole = copy_list(key->list, key_create(database, name, KEY_LIST)->list);
    else if (key->type == KEY_STREAM)
        whole = copy_stream(key->stream, key_create_stream(database, name)->stream);
    else
        key_set_value(database, name, key->type, &copy_dict(database->keyspace, key->dict)->value);
    copy = MAP_FIND(&database->keys, name, struct key);
    if (!whole)
        key_delete(copy);
    else if (key->expires_ms)
        key_set_expiry(copy, key->expires_ms);
    return whole;
}
