#include "core/format/parcel.h"

#include "base/base64.h"
#include "base/crc.h"
#include "core/format/message.h"

static void *allocate(void *arena, size_t size) { return arena_alloc(arena, size); }

static void free_nothing(void *arena, void *memory) { (void)arena, (void)memory; }

void *protobuf_decode(struct arena *arena, const ProtobufCMessageDescriptor *type, slice bytes) {
    return protobuf_c_message_unpack(type, &(ProtobufCAllocator){allocate, free_nothing, arena}, bytes.len,
                                     (const uint8_t *)bytes.ptr);
}

void protobuf_add(struct env *env, struct buf *out, const void *message) {
    char *to = buf_reserve(env, out, protobuf_c_message_get_packed_size(message));
    buf_commit(out, to + protobuf_c_message_pack(message, (uint8_t *)to));
}

bool parcel_decode(struct arena *arena, slice stored, struct parcel *parcel) {
    struct cursor in = {stored};
    take_be(&in, 4);
    slice metadata = take_sized(&in, 4);
    *parcel = (struct parcel){in.failed ? NULL : protobuf_decode(arena, &pb__metadata__descriptor, metadata), in.rest};
    return parcel->metadata;
}

void parcel_encode_head(struct env *env, struct buf *out, const struct parcel *parcel) {
    size_t checked_from = open_sized(env, out), metadata = open_sized(env, out);
    protobuf_add(env, out, parcel->metadata);
    close_sized(out, metadata);
    put_be(out->data + out->head + checked_from - 4,
           crc32c(crc32c(0, slice_after(buf_slice(out), checked_from)), parcel->payload), 4);
}

slice decoded_key(struct arena *arena, ProtobufCBinaryData key, bool is_base64) {
    slice text = key.len ? slice_of_binary(key) : S("");
    slice bytes = is_base64 ? base64_decode(text, NULL, arena_alloc(arena, text.len)) : text;
    return bytes.ptr ? bytes : text;
}

slice parcel_key(struct arena *arena, const Pb__Metadata *metadata) {
    if (metadata->has_ordering_key) return decoded_key(arena, metadata->ordering_key, false);
    return metadata->has_partition_key ? decoded_key(arena, metadata->partition_key, metadata->key_is_base64)
                                       : (slice){0};
}

struct wrapping {
    struct arena *arena;
    Pb__Metadata *metadata;
    size_t seen;
    struct buf properties;
};

/* Pulsar's text must be UTF-8. */
static ProtobufCBinaryData as_text(struct arena *arena, slice bytes, bool *is_base64) {
    *is_base64 = !is_utf8(bytes);
    return binary_of(*is_base64 ? base64_encode(bytes, arena_alloc(arena, base64_room(bytes)))
                                : arena_join(arena, &bytes, 1));
}

static void wrap_part(void *context, slice name, slice text) {
    struct wrapping *wrapping = context;
    Pb__Metadata *metadata = wrapping->metadata;
    bool is_base64, is_body = wrapping->seen++ == 0;
    if (is_body && slice_equal(name, S("body"))) return;
    if (!is_body && slice_equal(name, S("key"))) {
        metadata->partition_key = as_text(wrapping->arena, text, &is_base64);
        metadata->has_partition_key = true;
        metadata->has_key_is_base64 = metadata->key_is_base64 = is_base64;
        return;
    }
    Pb__Property *property = arena_alloc(wrapping->arena, sizeof *property);
    *property = (Pb__Property)PB__PROPERTY__INIT;
    property->key = as_text(wrapping->arena, is_body ? BODY_NAME_HEADER : name, &is_base64);
    property->value = as_text(wrapping->arena, is_body ? name : text, &is_base64);
    BUF_PUSH(wrapping->arena->env, &wrapping->properties, Pb__Property *, property);
}

struct parcel letter_as_parcel(struct arena *arena, const struct letter *letter, const struct entry *entry) {
    Pb__Metadata *metadata = arena_alloc(arena, sizeof *metadata);
    *metadata = (Pb__Metadata)PB__METADATA__INIT;
    metadata->producer_name = binary_of(S("weir"));
    metadata->sequence_id = entry->offset;
    metadata->publish_time = entry->time_ms;
    struct wrapping wrapping = {arena, metadata};
    letter_flatten(arena->env, letter, wrap_part, &wrapping);
    metadata->n_properties = BUF_COUNT(&wrapping.properties, Pb__Property *);
    metadata->properties = arena_alloc(arena, buf_len(&wrapping.properties));
    slice_copy((char *)metadata->properties, buf_slice(&wrapping.properties));
    buf_free(arena->env, &wrapping.properties);
    return (struct parcel){metadata, letter->body};
}
