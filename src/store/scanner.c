#include "store/scanner.h"

int scanner_open(struct scanner *scanner, struct env *env, struct disk *disk, const char *name, uint64_t size) {
    *scanner = (struct scanner){.env = env, .disk = disk, .size = size};
    return disk->open(disk, name, DISK_READ_ONCE, &scanner->file);
}

void scanner_close(struct scanner *scanner) {
    scanner->disk->close(scanner->disk, scanner->file);
    mem_free(scanner->env, scanner->window);
}

static ssize_t refill(struct scanner *scanner, size_t len) {
    if (len > scanner->window_capacity) {
        mem_free(scanner->env, scanner->window);
        scanner->window = mem_aligned(scanner->env, DISK_BLOCK, len);
        scanner->window_capacity = len;
    }
    ssize_t got = scanner->disk->read(scanner->disk, scanner->file, scanner->window, len, scanner->position);
    scanner->window_at = scanner->position;
    scanner->window_len = got < 0 ? 0 : (size_t)got;
    return got;
}

/* The next `len` bytes, or NULL if the file has no more or cannot be read. */
static const char *look(struct scanner *scanner, uint64_t len) {
    if (scanner->position > scanner->size || len > scanner->size - scanner->position) return NULL;
    if (scanner->position < scanner->window_at || scanner->position + len > scanner->window_at + scanner->window_len) {
        size_t needed = roundup(len, DISK_BLOCK), left = roundup(scanner->size - scanner->position, DISK_BLOCK);
        ssize_t got = refill(scanner, MAX(needed, MIN(left, 4 * MIB)));
        if (got < 0) got = refill(scanner, needed); /* The bad sector may lie further on. */
        if (got < 0) scanner->error = (int)-got;
        if (scanner->window_len < len) return NULL;
    }
    return scanner->window + (scanner->position - scanner->window_at);
}

struct scanned scanner_peek(struct scanner *scanner) {
    struct scanned frame = {.verdict = SCAN_NO_FRAME};
    const char *bytes = look(scanner, FRAME_HEAD);
    if (!bytes || !frame_head_read(bytes, &frame.head) || frame.head.length > UINT64_MAX / 2) return frame;
    bytes = look(scanner, FRAME_HEAD + frame.head.length);
    if (bytes) frame.body = (slice){bytes + FRAME_HEAD, frame.head.length};
    frame.verdict = bytes && frame_body_sound(bytes, &frame.head) ? SCAN_SOUND : SCAN_BAD_BODY;
    return frame;
}

void scanner_pass(struct scanner *scanner, const struct scanned *frame) {
    scanner->position +=
        frame->verdict == SCAN_NO_FRAME ? DISK_BLOCK : roundup(FRAME_HEAD + frame->head.length, DISK_BLOCK);
}
