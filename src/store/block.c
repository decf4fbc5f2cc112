#include "store/block.h"

enum { ENTRY_LONG_ID = 1 }; /* The id follows the head. Otherwise it is {time_ms, seq}. */

struct entry_head {
    uint32_t size; /* Of the whole entry. */
    uint8_t encoding, flags;
    uint16_t seq;
    uint64_t offset, time_ms;
};

_Static_assert(sizeof(struct entry_head) == 24, "the format has no padding");

static bool has_long_id(const struct entry *entry) {
    return entry->id.ms != entry->time_ms || entry->id.seq > UINT16_MAX;
}

static size_t head_size(bool long_id) { return sizeof(struct entry_head) + (long_id ? sizeof(struct message_id) : 0); }

size_t entry_room(const struct entry *entry) {
    return head_size(has_long_id(entry)) + entry->payload.len + sizeof(uint32_t);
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
    bool long_id = has_long_id(entry);
    struct entry_head head = {
        .size = (uint32_t)(head_size(long_id) + entry->payload.len),
        .encoding = entry->encoding,
        .flags = long_id ? ENTRY_LONG_ID : 0,
        .seq = long_id ? 0 : (uint16_t)entry->id.seq,
        .offset = entry->offset,
        .time_ms = entry->time_ms,
    };
    char *to = mempcpy(block->data + block->size, &head, sizeof head);
    if (long_id) to = mempcpy(to, &entry->id, sizeof entry->id);
    slice_copy(slice_copy(to, prefix), (slice){entry->payload.ptr, entry->payload.len - prefix.len});
    *start_of(block, block->count++) = block->size;
    block->size += head.size;
}

struct entry block_entry(const struct block *block, uint32_t index) {
    const char *at = block->data + *start_of(block, index);
    struct entry_head head;
    memcpy(&head, at, sizeof head);
    struct entry entry = {
        .offset = head.offset,
        .id = {head.time_ms, head.seq},
        .time_ms = head.time_ms,
        .encoding = head.encoding,
        .payload = slice_after((slice){at, head.size}, head_size(head.flags & ENTRY_LONG_ID)),
    };
    if (head.flags & ENTRY_LONG_ID) memcpy(&entry.id, at + sizeof head, sizeof entry.id);
    return entry;
}

uint32_t block_size_from(const struct block *block, uint32_t index) { return block->size - *start_of(block, index); }

static uint32_t search(const struct block *block, uint64_t offset, struct message_id id) {
    uint32_t low = 0, high = block->count;
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        struct entry entry = block_entry(block, middle);
        if (entry.offset < offset || id_compare(entry.id, id) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

uint32_t block_find_offset(const struct block *block, uint64_t offset) {
    uint64_t guess = offset - block->first; /* Right, unless a rewrite has left entries out. */
    if (guess < block->count && block_entry(block, (uint32_t)guess).offset == offset) return (uint32_t)guess;
    return search(block, offset, (struct message_id){0});
}

uint32_t block_find_id(const struct block *block, struct message_id id) { return search(block, 0, id); }

void block_seal(struct block *block) {
    frame_seal(block->data, (struct frame_head){.kind = FRAME_BLOCK,
                                                .length = block->size - FRAME_HEAD,
                                                .salt = block->owner,
                                                .index = block->first});
}

bool block_adopt(struct block *block) {
    struct frame_head frame;
    if (!frame_head_read(block->data, &frame) || frame.kind != FRAME_BLOCK || frame.salt != block->owner ||
        frame.index != block->first || frame.length != block->size - FRAME_HEAD ||
        !frame_body_sound(block->data, &frame))
        return false;
    uint32_t at = FRAME_HEAD;
    for (uint32_t i = 0; i < block->count; i++) {
        struct entry_head head;
        if (block->size - at < sizeof head) return false;
        memcpy(&head, block->data + at, sizeof head);
        if (head.size < head_size(head.flags & ENTRY_LONG_ID) || head.size > block->size - at) return false;
        *start_of(block, i) = at;
        at += head.size;
    }
    return at == block->size;
}
