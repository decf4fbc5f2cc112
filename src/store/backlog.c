/* backlog.c: what changes a backlog's blocks. */
#include "store/backlog.h"

#include "store/store.h"

enum {
    BACKLOG_APPEND = RECORD_BACKLOG_FIRST, /* {offset, encoding, time, id.seq, id.ms ^ time, priority, due, span, slot,
                                              delayed} {payload, in two} */
    BACKLOG_REMOVE,                        /* {from, to} */
    BACKLOG_LAST_ID,                       /* {id.ms, id.seq} */
    BACKLOG_STATE,                         /* {first, end, id.ms, id.seq, time} */
};

enum { BLOCK_SIZE_MAX = INT32_MAX };

#define OFFSET_MAX ((uint64_t)INT64_MAX)

static const struct table_shape block_shape = {
    .tag = 1, .words = WORDS_IN(struct block_row), .key_words = 1, .saved_words = WORDS_IN(struct block_row) - 1};

static struct store *store_of(const struct backlog *backlog) { return backlog->blocks.store; }

static struct object *owner_of(const struct backlog *backlog) { return backlog->blocks.owner; }

void backlog_init(struct backlog *backlog, struct store *store, struct object *owner) {
    *backlog = (struct backlog){0};
    table_init(&backlog->blocks, store, &block_shape, owner);
    table_init(&backlog->holes, store, &hole_shape, owner);
    list_append(&store->backlogs, &backlog->link);
}

struct block_row *backlog_row(const struct backlog *backlog, uint64_t offset, struct place *at) {
    struct block_row *row = table_floor(&backlog->blocks, 0, 1, &offset, at);
    return row ? row : table_first(&backlog->blocks, at);
}

uint64_t backlog_row_end(const struct backlog *backlog, struct place at) {
    const struct block_row *next = table_next(&backlog->blocks, &at);
    return next ? next->first : backlog->end;
}

static void count_in_pack(struct store *store, const struct block_row *row) {
    struct pack *pack = pack_find(&store->packs, row->pack);
    if (!pack) pack = pack_add(store, row->pack, 0); /* Its file is missing; reads will say so. */
    pack->blocks++;
    pack->live_bytes += row_live_bytes(row);
}

static void set_live(struct store *store, struct block_row *row, uint64_t live) {
    struct pack *pack = row->pack ? pack_find(&store->packs, row->pack) : NULL;
    if (pack) pack->live_bytes -= row_live_bytes(row);
    row->live = live;
    if (!pack) return;
    pack->live_bytes += row_live_bytes(row);
    pack->changed_ms = store->active_ms = store->env->now_ms;
    if (live == 0 && --pack->blocks == 0) pack->emptied_epoch = store->checkpoint.epoch;
}

static void count_bytes(struct backlog *backlog, int64_t change) {
    backlog->bytes += (uint64_t)change;
    if (backlog->total_bytes) *backlog->total_bytes += (uint64_t)change;
}

/* Returns the next row. */
static struct block_row *drop_row(struct backlog *backlog, struct place *at) {
    struct block_row *row = table_edit(&backlog->blocks, *at);
    set_live(store_of(backlog), row, 0);
    count_bytes(backlog, -(int64_t)row->size);
    if (row->resident) cache_drop(store_of(backlog), row->resident);
    return table_remove(&backlog->blocks, at);
}

static void place_row(struct store *store, struct block_row *row) {
    cache_writing(store, row->resident);
    row->position = packs_place(store, row->resident);
    row->pack = (uint32_t)store->packs.open->id;
    count_in_pack(store, row);
    store->reclaim.small_blocks += row->size < small_block_bytes(store);
}

/* A row that lacks a place is never in a saved chunk without its owner having been saved first, and that places it.
 * So this needs no table_edit, and the chunk is saved with the place filled in. */
void backlog_place(struct backlog *backlog, struct block *block) {
    unit_touch(store_of(backlog), &owner_of(backlog)->unit);
    struct place at;
    struct block_row *row = backlog_row(backlog, block->first, &at);
    if (!row->pack) place_row(store_of(backlog), row);
}

void backlog_save(struct backlog *backlog) {
    if (backlog->end > 0 || backlog->last_id.ms || backlog->last_id.seq)
        store_save(store_of(backlog), owner_of(backlog)->id,
                   RECORD(BACKLOG_STATE, {backlog->first, backlog->end, backlog->last_id.ms, backlog->last_id.seq,
                                          backlog->last_time_ms}));
    struct place at;
    struct block_row *row = table_last(&backlog->blocks, &at);
    while (row && !row->pack) row = table_previous(&backlog->blocks, &at);
    row = row ? table_next(&backlog->blocks, &at) : table_first(&backlog->blocks, &at);
    for (; row; row = table_next(&backlog->blocks, &at)) place_row(store_of(backlog), row);
}

/* The rows must be in order, and together hold just the live messages. */
static bool rows_are_sound(struct backlog *backlog) {
    struct place at;
    uint64_t next = 0;
    backlog->length = holes_leave(backlog);
    uint64_t uncovered = backlog->length;
    TABLE_EACH (row, at, &backlog->blocks, struct block_row) {
        uint64_t end = backlog_row_end(backlog, at);
        if (uncovered == NEVER || row->first < next || row->first >= end || !row->pack || row->live == 0 ||
            row->live > row->spanned || row->stored == 0 || row->stored > row->size / ENTRY_SIZE_MIN ||
            row->size < FRAME_HEAD || row->size > BLOCK_SIZE_MAX ||
            row->live != backlog_count(backlog, row->first, end))
            return false;
        uncovered -= row->live;
        next = end;
    }
    return uncovered == 0;
}

bool backlog_restored(struct backlog *backlog) {
    struct place at;
    if (!rows_are_sound(backlog)) {
        table_clear(&backlog->blocks);
        table_clear(&backlog->holes);
        backlog->first = backlog->end = backlog->length = 0;
        return false;
    }
    TABLE_EACH (row, at, &backlog->blocks, struct block_row) {
        count_bytes(backlog, row->size);
        count_in_pack(store_of(backlog), row);
    }
    return true;
}

void backlog_free(struct backlog *backlog) {
    struct place at;
    if (store_of(backlog)->in_state_file) table_clear(&backlog->blocks); /* They are neither checked nor counted yet. */
    for (const struct block_row *row = table_first(&backlog->blocks, &at); row;) row = drop_row(backlog, &at);
    table_clear(&backlog->holes);
    link_remove(&backlog->link);
}

static struct block_row *open_row(struct backlog *backlog) {
    struct place at;
    const struct block_row *row = table_last(&backlog->blocks, &at);
    return row && !row->pack && row->resident->state == BLOCK_OPEN ? table_edit(&backlog->blocks, at) : NULL;
}

static struct block_row *add_row(struct backlog *backlog, const struct entry *first, size_t capacity) {
    struct block *block = block_new(store_of(backlog)->env, backlog, owner_of(backlog)->id, first->offset, capacity);
    cache_opened(store_of(backlog), block);
    count_bytes(backlog, block->size);
    return table_put(
        &backlog->blocks,
        &(struct block_row){.first = first->offset, .first_id = first->id, .size = block->size, .resident = block});
}

static void add_entry(struct backlog *backlog, struct block_row *row, const struct entry *entry, slice prefix) {
    block_add(row->resident, entry, prefix);
    count_bytes(backlog, row->resident->size - row->size);
    row->size = row->resident->size;
    row->last_time_ms = entry->time_ms;
    row->priorities |= priority_bit(entry->priority);
    if (entry->due_ms && !entry->delayed && (!row->earliest_due_ms || entry->due_ms < row->earliest_due_ms))
        row->earliest_due_ms = entry->due_ms;
    row->stored++;
    row->spanned += entry_span(entry);
    row->live += entry_span(entry);
}

/* A block starts as large as the backlog's last one got, and doubles up to the usual size. */
static struct block_row *row_with_room(struct backlog *backlog, const struct entry *entry) {
    struct store *store = store_of(backlog);
    size_t room = entry_room(entry), usual = store->options.block_bytes;
    struct block_row *row = open_row(backlog);
    if (row && block_room(row->resident) >= room) return row;
    if (row && row->resident->capacity < usual && room < usual) {
        size_t capacity = row->resident->capacity;
        cache_grow(store, row->resident, MAX(MIN(2 * capacity, usual), capacity + room));
        return row;
    }
    if (row) cache_filled(store, row->resident);
    size_t count = room >= usual ? 1 : MIN(backlog->size_hint, usual) / room + 1;
    return add_row(backlog, entry, FRAME_HEAD + count * room);
}

static bool apply_append(struct backlog *backlog, const struct record *record) {
    const uint64_t *word = record->word;
    struct entry entry = {
        .offset = word[0],
        .id = {word[4] ^ word[2], word[3]},
        .time_ms = word[2],
        .due_ms = MIN(word[6], DUE_MAX),
        .span = (uint32_t)word[7],
        .slot = (uint32_t)word[8],
        .delayed = word[9],
        .priority = (uint8_t)word[5],
        .encoding = (uint8_t)word[1],
        .payload = {record->text[1].ptr, record->text[0].len + record->text[1].len},
    };
    if (entry.offset < backlog->end || entry.offset > OFFSET_MAX) return false;
    if (entry.offset > backlog->end) { /* Only a salvage skips records. */
        store_note_loss(store_of(backlog), owner_of(backlog), entry.offset - backlog->end);
        holes_add(backlog, backlog->end, entry.offset);
    }
    struct block_row *row = row_with_room(backlog, &entry);
    add_entry(backlog, row, &entry, record->text[0]);
    backlog->size_hint = row->size;
    backlog->end = entry.offset + entry_span(&entry);
    backlog->length += entry_span(&entry);
    backlog->last_id = (struct message_id){entry.id.ms, entry.id.seq + entry_span(&entry) - 1};
    backlog->last_time_ms = entry.time_ms;
    return true;
}

void backlog_apply_append(struct backlog *backlog, slice payload) {
    apply_append(backlog, RECORD(BACKLOG_APPEND, {backlog->end}, {[1] = payload}));
}

void backlog_apply_remove(struct backlog *backlog, uint64_t from, uint64_t to) {
    from = MAX(from, backlog->first);
    to = MIN(to, backlog->end);
    if (from >= to) return;
    struct place at;
    for (struct block_row *row = backlog_row(backlog, from, &at); row && row->first < to;) {
        uint64_t count = backlog_count(backlog, MAX(from, row->first), MIN(to, backlog_row_end(backlog, at)));
        backlog->length -= count;
        if (count == row->live) {
            row = drop_row(backlog, &at);
        } else {
            set_live(store_of(backlog), table_edit(&backlog->blocks, at), row->live - count);
            row = table_next(&backlog->blocks, &at);
        }
    }
    holes_add(backlog, from, to);
}

bool backlog_apply(struct backlog *backlog, const struct record *record) {
    const uint64_t *word = record->word;
    switch (record->type) {
    case BACKLOG_APPEND: return apply_append(backlog, record);
    case BACKLOG_REMOVE: backlog_apply_remove(backlog, word[0], word[1]); return true;
    case BACKLOG_LAST_ID: {
        /* Ids must rise within a block, and removed entries in the open one may be above the new id. */
        const struct block_row *row = open_row(backlog);
        if (row) cache_filled(store_of(backlog), row->resident);
        backlog->last_id = (struct message_id){word[0], word[1]};
        return true;
    }
    case BACKLOG_STATE:
        if (word[0] > word[1] || word[1] > OFFSET_MAX) return false;
        backlog->first = word[0];
        backlog->end = word[1];
        backlog->last_id = (struct message_id){word[2], word[3]};
        backlog->last_time_ms = word[4];
        return true;
    default: return table_restore(&backlog->blocks, record) || table_restore(&backlog->holes, record);
    }
}

bool record_is_in_place(const struct record *record, bool in_state_file) {
    if (record->type == RECORD_ROWS || record->type == BACKLOG_STATE) return in_state_file;
    return record->type >= RECORD_OWN_FIRST || !in_state_file;
}

bool backlog_record_removes(const struct record *record, uint64_t *from, uint64_t *to) {
    *from = record->word[0];
    *to = record->word[1];
    return record->type == BACKLOG_REMOVE;
}

void backlog_append(struct backlog *backlog, const struct appended *new) {
    uint64_t time_ms = MAX(store_of(backlog)->env->now_ms, backlog->last_time_ms); /* Seeking needs it to rise. */
    store_change(store_of(backlog), owner_of(backlog),
                 RECORD(BACKLOG_APPEND,
                        {backlog->end, new->encoding, time_ms, new->id.seq, new->id.ms ^ time_ms, new->priority,
                         new->due_ms, new->span, new->slot, new->delayed},
                        {new->prefix, new->rest}, new->repeats_payload));
}

void backlog_remove(struct backlog *backlog, uint64_t from, uint64_t to) {
    store_change(store_of(backlog), owner_of(backlog), RECORD(BACKLOG_REMOVE, {from, to}));
}

void backlog_set_last_id(struct backlog *backlog, struct message_id id) {
    store_change(store_of(backlog), owner_of(backlog), RECORD(BACKLOG_LAST_ID, {id.ms, id.seq}));
}

/* A batch stays whole while any member is live. */
static bool next_whole_entry(struct backlog *backlog, uint64_t *offset, uint64_t to, struct entry *entry) {
    if ((*offset = backlog_next(backlog, *offset)) >= to) return false;
    *entry = entry_member(backlog_entry(backlog, *offset), 0);
    *offset = entry->offset + entry_span(entry);
    return true;
}

/* No record is needed: until the next checkpoint is published, a restart finds the old blocks where they were. */
void backlog_repack(struct backlog *backlog, uint64_t from, uint64_t to) {
    struct store *store = store_of(backlog);
    unit_touch(store, &owner_of(backlog)->unit);
    size_t capacity = FRAME_HEAD;
    struct entry entry, first = entry_member(backlog_entry(backlog, backlog_next(backlog, from)), 0);
    for (uint64_t offset = from; next_whole_entry(backlog, &offset, to, &entry);) capacity += entry_room(&entry);
    struct block_row packed = {.first = first.offset, .first_id = first.id};
    packed.resident = block_new(store->env, backlog, owner_of(backlog)->id, first.offset, capacity);
    cache_opened(store, packed.resident);
    for (uint64_t offset = from; next_whole_entry(backlog, &offset, to, &entry);)
        add_entry(backlog, &packed, &entry, (slice){0});
    packed.live = backlog_count(backlog, from, to);
    struct place at;
    for (const struct block_row *row = backlog_row(backlog, from, &at); row && row->first < to;)
        row = drop_row(backlog, &at);
    place_row(store, table_put(&backlog->blocks, &packed));
}
