#include "store/frame.h"

#include "base/crc.h"

_Static_assert(FRAME_HEAD == 56, "the format has no padding");

static uint32_t head_crc(struct frame_head head) {
    head.head_crc = 0;
    return crc32c(0, (slice){(const char *)&head, sizeof head});
}

void frame_seal(char *frame, struct frame_head head) {
    slice_copy(head.magic, S("weir"));
    head.version = FORMAT_VERSION;
    head.body_crc = crc32c(0, (slice){frame + FRAME_HEAD, head.length});
    head.head_crc = head_crc(head);
    memcpy(frame, &head, sizeof head);
}

bool frame_head_read(const char *frame, struct frame_head *head) {
    memcpy(head, frame, sizeof *head);
    return memcmp(head->magic, "weir", 4) == 0 && head->version == FORMAT_VERSION && head->head_crc == head_crc(*head);
}

bool frame_body_sound(const char *frame, const struct frame_head *head) {
    return head->body_crc == crc32c(0, (slice){frame + FRAME_HEAD, head->length});
}

void builder_grow(struct env *env, struct frame_builder *builder, size_t room) {
    size_t capacity = MAX(2 * builder->capacity, roundup(FRAME_HEAD + builder->length + room, DISK_BLOCK));
    char *data = mem_aligned(env, DISK_BLOCK, capacity);
    if (builder->data) memcpy(data + FRAME_HEAD, builder->data + FRAME_HEAD, builder->length);
    mem_free(env, builder->data);
    builder->data = data;
    builder->capacity = capacity;
}

void builder_free(struct env *env, struct frame_builder *builder) {
    mem_free(env, builder->data);
    *builder = (struct frame_builder){0};
}

void builder_seal(struct frame_builder *builder, struct frame_head head) {
    head.length = builder->length;
    frame_seal(builder->data, head);
    size_t end = FRAME_HEAD + builder->length;
    memset(builder->data + end, 0, builder_disk_size(builder) - end);
}
