/* parcel_open.c: taking a parcel apart, which is done only for other protocols. */
#include <lz4.h>
#include <snappy-c.h>
#include <zlib.h>
#include <zstd.h>

#include "core/format/message.h"

enum compression { UNCOMPRESSED, BY_LZ4, BY_ZLIB, BY_ZSTD, BY_SNAPPY };

/* Never writes more than `size` bytes, whatever the input claims. */
static bool inflate_exactly(enum compression compression, slice from, char *to, size_t size) {
    size_t got = size;
    switch (compression) {
    case BY_LZ4: return LZ4_decompress_safe(from.ptr, to, (int)from.len, (int)size) == (int)size;
    case BY_ZSTD: return ZSTD_decompress(to, size, from.ptr, from.len) == size;
    case BY_SNAPPY: return snappy_uncompress(from.ptr, from.len, to, &got) == SNAPPY_OK && got == size;
    case BY_ZLIB: { /* Java's client flushes its stream but does not end it. */
        z_stream stream = {
            .next_in = (Bytef *)from.ptr, .avail_in = (uInt)from.len, .next_out = (Bytef *)to, .avail_out = (uInt)size};
        int result = inflateInit(&stream) == Z_OK ? inflate(&stream, Z_SYNC_FLUSH) : Z_MEM_ERROR;
        stream.next_out = &(Bytef){0}; /* To learn whether there is more. */
        stream.avail_out = 1;
        if (result == Z_OK) inflate(&stream, Z_SYNC_FLUSH);
        inflateEnd(&stream);
        return result >= Z_OK && stream.total_out == size;
    }
    default: return false;
    }
}

static const char *inflate_payload(struct opened_parcel *opened) {
    const Pb__Metadata *metadata = opened->metadata;
    if (metadata->n_encryption_keys > 0) return "it is encrypted";
    if (metadata->compression == UNCOMPRESSED) return NULL;
    slice inflated = {arena_alloc(&opened->arena, metadata->uncompressed_size), metadata->uncompressed_size};
    if (!inflate_exactly(metadata->compression, opened->payload, (char *)inflated.ptr, inflated.len))
        return "it does not decompress";
    opened->payload = inflated;
    return NULL;
}

static Pb__Member *take_member(struct arena *arena, struct cursor *in, slice *body) {
    arena_reset(arena);
    slice bytes = take_sized(in, 4);
    Pb__Member *member = in->failed ? NULL : protobuf_decode(arena, &pb__member__descriptor, bytes);
    *body = take_bytes(in, member ? (uint32_t)member->payload_size : SIZE_MAX);
    return in->failed ? NULL : member;
}

static const char *find_members(struct opened_parcel *opened, size_t count) {
    struct cursor in = {opened->payload};
    opened->members = arena_alloc(&opened->arena, count * sizeof(slice));
    for (size_t i = 0; i < count; i++) {
        opened->members[i] = in.rest;
        if (!take_member(&opened->member_arena, &in, &(slice){0})) return "its batch is malformed";
    }
    return NULL;
}

/* What is kept must not point into the block, which may go. */
static void open_parcel(struct opened_parcel *opened, const struct entry *entry) {
    struct parcel parcel;
    arena_reset(&opened->arena);
    parcel_decode(&opened->arena, entry->payload, &parcel);
    char *copy = arena_alloc(&opened->arena, parcel.payload.len);
    opened->metadata = parcel.metadata;
    opened->payload = slice_between(copy, slice_copy(copy, parcel.payload));
    opened->trouble = inflate_payload(opened);
    if (!opened->trouble && parcel.metadata->has_batch_count) opened->trouble = find_members(opened, entry_span(entry));
}

static void add_headers(struct arena *arena, struct buf *headers, const Pb__Member *member) {
    struct env *env = arena->env;
    int64_t omitted = 0;
    if (member->has_partition_key)
        add_text_field(env, headers, KEY_HEADER, decoded_key(arena, member->partition_key, member->key_is_base64));
    if (member->has_ordering_key)
        add_text_field(env, headers, member->has_partition_key ? S("x-ordering-key") : KEY_HEADER,
                       slice_of_binary(member->ordering_key));
    if (member->event_time) add_integer_field(env, headers, S("x-event-time"), 'l', (int64_t)member->event_time);
    for (size_t i = 0; i < member->n_properties; i++)
        omitted += !add_header_if_room(env, headers, slice_of_binary(member->properties[i]->key),
                                       slice_of_binary(member->properties[i]->value));
    if (omitted) add_integer_field(env, headers, OMITTED_HEADER, 'l', omitted);
}

struct letter parcel_as_letter(struct opened_parcel *opened, uint64_t owner, const struct entry *entry,
                               struct buf *room) {
    uint64_t first = entry->offset - entry->member;
    if (!opened->metadata || opened->owner != owner || opened->offset != first) open_parcel(opened, entry);
    opened->owner = owner;
    opened->offset = first;

    const Pb__Metadata *outer = opened->metadata;
    struct letter letter = {.body = opened->payload};
    const Pb__Member *member = &(Pb__Member){
        .n_properties = outer->n_properties,
        .properties = outer->properties,
        .event_time = outer->event_time,
        .has_partition_key = outer->has_partition_key,
        .partition_key = outer->partition_key,
        .key_is_base64 = outer->key_is_base64,
        .has_ordering_key = outer->has_ordering_key,
        .ordering_key = outer->ordering_key,
    };
    arena_reset(&opened->member_arena);
    if (outer->has_batch_count && !opened->trouble)
        member = take_member(&opened->member_arena, &(struct cursor){opened->members[entry->member]}, &letter.body);

    struct env *env = opened->arena.env;
    struct buf headers = {0};
    add_headers(&opened->member_arena, &headers, member);
    if (opened->trouble) add_text_field(env, &headers, S("x-unopened"), slice_of(opened->trouble));
    letter_set_properties(env, &letter,
                          &(struct properties){{[HEADERS] = buf_slice(&headers), [DELIVERY_MODE] = S("\2")}}, room);
    buf_free(env, &headers);
    return letter;
}

void opened_parcel_free(struct opened_parcel *opened) {
    arena_free(&opened->arena);
    arena_free(&opened->member_arena);
    opened->metadata = NULL;
}
