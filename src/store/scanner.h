/* scanner.h: reads the frames of a journal or state file, each of which starts on a disk block. */
#pragma once

#include "store/frame.h"

struct scanner {
    struct env *env;
    struct disk *disk;
    int file;
    uint64_t size;
    uint64_t position; /* Of the next frame. */
    int error;         /* The errno of a read that failed. */
    char *window;
    uint64_t window_at;
    size_t window_len, window_capacity;
};

struct scanned {
    enum { SCAN_SOUND, SCAN_BAD_BODY, SCAN_NO_FRAME } verdict;
    struct frame_head head; /* As it was found, whatever the verdict. */
    slice body;             /* Good until the next call. */
};

int scanner_open(struct scanner *scanner, struct env *env, struct disk *disk, const char *name, uint64_t size);
void scanner_close(struct scanner *scanner);

struct scanned scanner_peek(struct scanner *scanner);
void scanner_pass(struct scanner *scanner,
                  const struct scanned *frame); /* The frame, or one block if it has no head. */
