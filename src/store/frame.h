/* frame.h: the checksummed envelope around everything on disk. docs/storage.md gives the format. */
#pragma once

#include "store/disk.h"
#include "store/record.h"

enum { FORMAT_VERSION = 1 };

enum frame_kind {
    FRAME_BATCH = 1, /* Journal: records that take effect together or not at all. */
    FRAME_MARK,      /* Journal: no records; says that all before it is synced. */
    FRAME_STATE,     /* State file: records. */
    FRAME_BLOCK,     /* Pack: messages of one backlog. `salt` is its owner and `index` the first offset. */
};

struct frame_head {
    char magic[4];
    uint16_t version;
    uint16_t kind;
    uint32_t head_crc; /* Of this head, with the field zero. */
    uint32_t body_crc;
    uint64_t length; /* Of the body. */
    uint64_t salt;   /* Tells this use of a file from earlier ones. */
    uint64_t index;
    uint64_t term;   /* Of the leader that wrote it; 0 on a single node. */
    uint64_t synced; /* The highest index that was on disk when this was written. */
};

#define FRAME_HEAD sizeof(struct frame_head)

/* `frame` is room for a head, then head.length bytes. Fills in the magic, the version and the checksums. */
void frame_seal(char *frame, struct frame_head head);
bool frame_head_read(const char *frame, struct frame_head *head); /* Whether it is sound and of our version. */
bool frame_body_sound(const char *frame, const struct frame_head *head);

/* A frame that is being filled with records, in memory fit for DISK_WRITE. All zeroes is an empty one. */
struct frame_builder {
    char *data;
    size_t length; /* Of the body. */
    size_t capacity;
};

void builder_grow(struct env *env, struct frame_builder *builder, size_t room);
void builder_free(struct env *env, struct frame_builder *builder);
void builder_seal(struct frame_builder *builder, struct frame_head head); /* After at least one builder_grow. */

static inline size_t builder_disk_size(const struct frame_builder *builder) {
    return roundup(FRAME_HEAD + builder->length, DISK_BLOCK);
}

static inline void builder_add(struct env *env, struct frame_builder *builder, uint64_t object,
                               const struct record *record) {
    size_t room = record_size_max(record);
    if (FRAME_HEAD + builder->length + room > builder->capacity) builder_grow(env, builder, room);
    char *body = builder->data + FRAME_HEAD;
    builder->length = (size_t)(record_put(body + builder->length, object, record) - body);
}
