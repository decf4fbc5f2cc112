#include "store/block.h"

/* What follows the head, in this order. */
enum entry_flag {
    ENTRY_LONG_ID = 1, /* The id. Otherwise it is {time_ms, seq}. */
    ENTRY_TERMS = 2,   /* due_ms << 8 | priority */
    ENTRY_SPAN = 4,    /* span << 32 | slot */
    ENTRY_DELAYED = 8, /* Nothing follows. */
};

struct entry_head {
    uint32_t size; /* Of the whole entry. */
    uint8_t encoding, flags;
    uint16_t seq;
    uint64_t offset, time_ms;
};

_Static_assert(sizeof(struct entry_head) == ENTRY_SIZE_MIN, "the format has no padding");

static uint8_t flags_of(const struct entry *entry) {
    return (entry->id.ms != entry->time_ms || entry->id.seq > UINT16_MAX ? ENTRY_LONG_ID : 0) |
           (entry->due_ms || entry->priority ? ENTRY_TERMS : 0) | (entry->span > 1 || entry->slot ? ENTRY_SPAN : 0) |
           (entry->delayed ? ENTRY_DELAYED : 0);
}

static size_t head_size(uint8_t flags) {
    return sizeof(struct entry_head) + (flags & ENTRY_LONG_ID ? sizeof(struct message_id) : 0) +
           (flags & ENTRY_TERMS ? sizeof(uint64_t) : 0) + (flags & ENTRY_SPAN ? sizeof(uint64_t) : 0);
}

size_t entry_room(const struct entry *entry) {
    return head_size(flags_of(entry)) + entry->payload.len + sizeof(uint32_t);
}

static uint32_t *start_of(const struct block *block, uint32_t index) {
    return (uint32_t *)(void *)(block->data + block->capacity) - 1 - index;
}

struct block *block_new(struct env *env, struct backlog *backlog, uint64_t owner, uint64_t first, size_t capacity) {
    struct block *block = mem_alloc(env, sizeof *block);
    *block = (struct block){.backlog = backlog, .owner = owner, .first = first, .size = FRAME_HEAD};
    block->capacity = (uint32_t)roundup(capacity, sizeof(uint32_t));
    block->data = mem_alloc(env, block->capacity);
    list_init(&block->link);
    list_init(&block->pins);
    return block;
}

void block_grow(struct env *env, struct block *block, size_t capacity) {
    size_t starts_size = block->count * sizeof(uint32_t), starts_at = block->capacity - starts_size;
    block->capacity = (uint32_t)roundup(capacity, sizeof(uint32_t));
    block->data = mem_resize(env, block->data, block->capacity);
    memmove(block->data + block->capacity - starts_size, block->data + starts_at, starts_size);
}

void block_free(struct env *env, struct block *block) {
    link_remove(&block->link);
    mem_free(env, block->data);
    mem_free(env, block);
}

void block_add(struct block *block, const struct entry *entry, slice prefix) {
    uint8_t flags = flags_of(entry);
    struct entry_head head = {
        .size = (uint32_t)(head_size(flags) + entry->payload.len),
        .encoding = entry->encoding,
        .flags = flags,
        .seq = flags & ENTRY_LONG_ID ? 0 : (uint16_t)entry->id.seq,
        .offset = entry->offset,
        .time_ms = entry->time_ms,
    };
    char *to = mempcpy(block->data + block->size, &head, sizeof head);
    if (flags & ENTRY_LONG_ID) to = mempcpy(to, &entry->id, sizeof entry->id);
    if (flags & ENTRY_TERMS) to = mempcpy(to, &(uint64_t){entry->due_ms << 8 | entry->priority}, sizeof(uint64_t));
    if (flags & ENTRY_SPAN) to = mempcpy(to, &(uint64_t){(uint64_t)entry->span << 32 | entry->slot}, sizeof(uint64_t));
    block->end = entry->offset + entry_span(entry);
    slice_copy(slice_copy(to, prefix), (slice){entry->payload.ptr, entry->payload.len - prefix.len});
    *start_of(block, block->count++) = block->size;
    block->size += head.size;
}

static uint64_t word_at(const char *bytes) {
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    return word;
}

static uint64_t offset_at(const struct block *block, uint32_t index) {
    return word_at(block->data + *start_of(block, index) + offsetof(struct entry_head, offset));
}

struct entry block_entry(const struct block *block, uint32_t index) {
    const char *at = block->data + *start_of(block, index);
    __builtin_prefetch(block->data + *start_of(block, MIN(index + 8, block->count - 1))); /* Most reads go on. */
    struct entry_head head;
    memcpy(&head, at, sizeof head);
    slice payload = slice_after((slice){at, head.size}, head_size(head.flags));
    const char *span_at = payload.ptr - (head.flags & ENTRY_SPAN ? sizeof(uint64_t) : 0);
    uint64_t span = head.flags & ENTRY_SPAN ? word_at(span_at) : 0;
    uint64_t terms = head.flags & ENTRY_TERMS ? word_at(span_at - sizeof terms) : 0;
    bool long_id = head.flags & ENTRY_LONG_ID;
    return (struct entry){
        .offset = head.offset,
        .id = {long_id ? word_at(at + sizeof head) : head.time_ms, long_id ? word_at(at + sizeof head + 8) : head.seq},
        .time_ms = head.time_ms,
        .due_ms = terms >> 8,
        .span = (uint32_t)(span >> 32),
        .slot = (uint32_t)span,
        .priority = (uint8_t)terms,
        .delayed = head.flags & ENTRY_DELAYED,
        .encoding = head.encoding,
        .payload = payload,
    };
}

slice block_payload(const struct block *block, uint32_t index) {
    const char *at = block->data + *start_of(block, index);
    struct entry_head head;
    memcpy(&head, at, sizeof head);
    return slice_after((slice){at, head.size}, head_size(head.flags));
}

uint32_t block_size_from(const struct block *block, uint32_t index) { return block->size - *start_of(block, index); }

static uint32_t search(const struct block *block, uint64_t offset, struct message_id id) {
    uint32_t low = 0, high = block->count;
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        struct entry entry = block_entry(block, middle);
        entry = entry_member(entry, entry_span(&entry) - 1);
        if (entry.offset < offset || id_compare(entry.id, id) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

uint32_t block_find_offset(const struct block *block, uint64_t offset) {
    uint64_t guess = offset - block->first; /* Right, but for batches and for entries that a rewrite left out. */
    if (guess < block->count && offset_at(block, (uint32_t)guess) == offset) return (uint32_t)guess;
    return search(block, offset, (struct message_id){0});
}

uint32_t block_find_id(const struct block *block, struct message_id id) { return search(block, 0, id); }

void block_seal(struct block *block) {
    frame_seal(block->data, (struct frame_head){.kind = FRAME_BLOCK,
                                                .length = block->size - FRAME_HEAD,
                                                .salt = block->owner,
                                                .index = block->first});
}

bool block_find_entries(struct block *block, uint32_t count_max) {
    uint32_t at = FRAME_HEAD, count = 0;
    for (struct entry_head head; count < count_max && block->size - at >= sizeof head; at += head.size) {
        memcpy(&head, block->data + at, sizeof head);
        if (head.size < head_size(head.flags) || head.size > block->size - at) return false;
        *start_of(block, count++) = at;
    }
    if (at != block->size || count == 0) return false;
    block->count = count;
    struct entry last = block_entry(block, count - 1);
    block->end = last.offset + entry_span(&last);
    return true;
}

bool block_adopt(struct block *block) {
    struct frame_head frame;
    uint32_t wanted = block->count;
    if (!frame_head_read(block->data, &frame) || frame.kind != FRAME_BLOCK || frame.salt != block->owner ||
        frame.index != block->first || frame.length != block->size - FRAME_HEAD ||
        !frame_body_sound(block->data, &frame))
        return false;
    bool sound = block_find_entries(block, wanted) && block->count == wanted;
    block->count = wanted;
    return sound;
}
