/* parcel.h: a message, or a batch of them, as Pulsar's clients send it. Stored, it is ENCODING_PARCEL:
 *
 *   | CRC-32C of the rest: u32 | size: u32 | metadata (parcel.proto) | payload, perhaps compressed | */
#pragma once

#include "base/arena.h"
#include "core/format/letter.h"
#include "core/format/parcel.pb-c.h"
#include "store/block.h"

enum { BATCH_MAX = 65535 };

#define PARCEL_OPEN_MAX (256 * MIB) /* What one may inflate to. */

struct parcel {
    Pb__Metadata *metadata; /* In the arena. */
    slice payload;
};

/* The batch that was last opened, so that reading its members in turn opens it once. */
struct opened_parcel {
    struct arena arena, member_arena;
    uint64_t owner, offset;
    Pb__Metadata *metadata; /* NULL if none is open. */
    const char *trouble;
    slice payload;
    slice *members;
};

static inline slice slice_of_binary(ProtobufCBinaryData data) { return (slice){(const char *)data.data, data.len}; }

static inline ProtobufCBinaryData binary_of(slice bytes) {
    return (ProtobufCBinaryData){bytes.len, (uint8_t *)bytes.ptr};
}

void *protobuf_decode(struct arena *arena, const ProtobufCMessageDescriptor *type,
                      slice bytes); /* NULL if malformed. */
void protobuf_add(struct env *env, struct buf *out, const void *message);

bool parcel_decode(struct arena *arena, slice stored, struct parcel *parcel);           /* Does not check the CRC. */
void parcel_encode_head(struct env *env, struct buf *out, const struct parcel *parcel); /* All but the payload. */
slice parcel_key(struct arena *arena,
                 const Pb__Metadata *metadata); /* What orders it; a NULL pointer if nothing does. */

/* The entry's member as a letter, which points into `opened` and `room`. `owner` is its topic's id. A payload that
 * cannot be opened is given as it is, with the header x-unopened saying why. */
struct letter parcel_as_letter(struct opened_parcel *opened, uint64_t owner, const struct entry *entry,
                               struct buf *room);
void opened_parcel_free(struct opened_parcel *opened);

struct parcel letter_as_parcel(struct arena *arena, const struct letter *letter, const struct entry *entry);
