#include "network/cargo.h"

#include "base/number.h"

char *cargo_put_front(char *to, const struct cargo *cargo) {
    to = put_be(put_be(put_be(put_be(to, cargo->kind, 1), cargo->hops, 1), cargo->trip_ms, 2), cargo->encoding, 1);
    to = put_sized(put_sized(put_sized(to, cargo->bound_for, 4), cargo->space, 2), cargo->name, 2);
    if (cargo->kind != CARGO_QUEUED) return slice_copy(put_sized(to, cargo->feeders, 4), cargo->head);
    to = put_be(put_be(put_be(put_sized(to, cargo->subscription, 2), cargo->tag, 8), cargo->form, 1), cargo->priority,
                1);
    to = put_be(put_be(to, cargo->due_ms, 8), cargo->earlier, 4);
    return slice_copy(to, cargo->head);
}

bool cargo_decode(slice bytes, struct cargo *cargo) {
    struct cursor in = {bytes};
    *cargo = (struct cargo){.kind = (enum cargo_kind)take_be(&in, 1)};
    cargo->hops = (uint8_t)take_be(&in, 1);
    cargo->trip_ms = (uint16_t)take_be(&in, 2);
    cargo->encoding = (uint8_t)take_be(&in, 1);
    cargo->bound_for = take_sized(&in, 4);
    cargo->space = take_sized(&in, 2);
    cargo->name = take_sized(&in, 2);
    if (cargo->kind == CARGO_QUEUED) {
        cargo->subscription = take_sized(&in, 2);
        cargo->tag = take_be(&in, 8);
        cargo->form = (uint8_t)take_be(&in, 1);
        cargo->priority = (uint8_t)take_be(&in, 1);
        cargo->due_ms = take_be(&in, 8);
        cargo->earlier = (uint32_t)take_be(&in, 4);
    } else {
        cargo->feeders = take_sized(&in, 4);
    }
    cargo->rest = in.rest;
    return !in.failed && cargo->kind < CARGO_KINDS && cargo->bound_for.len % 8 == 0 && cargo->feeders.len % 16 == 0 &&
           cargo->due_ms <= DUE_MAX;
}

static bool letter_is_sound(slice payload) {
    struct letter letter = letter_decode(payload);
    struct properties properties;
    return letter_size(&letter) == payload.len && properties_parse(letter.properties, &properties) &&
           (properties.of[HEADERS].len == 0 || fields_are_sound(properties.of[HEADERS])) &&
           (letter.notes.len == 0 || fields_are_sound(letter.notes));
}

static bool take_line_end(struct cursor *in) { return slice_equal(take_bytes(in, 2), S("\r\n")); }

static bool take_counted(struct cursor *in, char type, uint64_t *count) {
    const char *end = in->rest.len ? memchr(in->rest.ptr, '\r', in->rest.len) : NULL;
    slice line = take_bytes(in, end ? (size_t)(end - in->rest.ptr) : 0);
    return line.len > 0 && line.ptr[0] == type && parse_u64(slice_after(line, 1), count) && take_line_end(in);
}

static bool pairs_are_sound(slice payload) {
    struct cursor in = {payload};
    uint64_t count, len;
    if (!take_counted(&in, '*', &count) || count == 0 || count % 2) return false;
    for (; count > 0; count--) {
        if (!take_counted(&in, '$', &len)) return false;
        take_bytes(&in, len);
        if (!take_line_end(&in)) return false;
    }
    return in.rest.len == 0;
}

bool cargo_payload_is_sound(const struct cargo *cargo, struct arena *arena) {
    struct parcel parcel;
    if (cargo->encoding == ENCODING_BODY) return true;
    if (cargo->encoding == ENCODING_LETTER) return letter_is_sound(cargo->rest);
    if (cargo->kind != CARGO_QUEUED) return false;
    if (cargo->encoding == ENCODING_FIELDS) return pairs_are_sound(cargo->rest);
    arena_reset(arena);
    return cargo->encoding == ENCODING_PARCEL && parcel_decode(arena, cargo->rest, &parcel) &&
           parcel.metadata->batch_count <= 1 && parcel.metadata->uncompressed_size <= PARCEL_OPEN_MAX;
}
