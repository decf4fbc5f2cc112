/* wal.c: tells a damaged write-ahead log from a torn one.
 *
 * After a crash SQLite silently drops the log from its first bad frame on. That is right for a commit that never
 * finished. But a commit is synced before the next frame is written, so one that has a sound frame after it did finish,
 * and its events may have been acknowledged.
 *
 *   header  | magic | version | page size | checkpoint | salt: 8 | sum: 8 |     big-endian, 4 bytes unless stated
 *   frame   | page | nonzero in a commit | salt: 8 | sum: 8 | the page |       each sum goes on from the one before */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/binary.h"
#include "inbox/inbox.h"

enum { HEADER = 32, FRAME_HEADER = 24, PAGE_MAX = 65536, LITTLE_ENDIAN_SUMS = 0x377f0682 };

static uint64_t add_to_sum(uint64_t sum, const char *bytes, size_t size) {
    uint32_t first = (uint32_t)(sum >> 32), second = (uint32_t)sum, words[2];
    for (size_t at = 0; at < size; at += sizeof words) {
        memcpy(words, bytes + at, sizeof words);
        first += words[0] + second;
        second += words[1] + first;
    }
    return (uint64_t)first << 32 | second;
}

static uint64_t frame_sum(uint64_t before, const char *frame, size_t page_size) {
    return add_to_sum(add_to_sum(before, frame, 8), frame + FRAME_HEADER, page_size);
}

static bool loses_commits(FILE *log, char *frame) {
    char header[HEADER];
    if (fread(header, HEADER, 1, log) != 1 || load_be(header, 4) == (LITTLE_ENDIAN_SUMS | 1)) return false;
    uint64_t page_size = load_be(header + 8, 4), salt = load_be(header + 16, 8), sum = load_be(header + 24, 8);
    /* The header lies in one sector, and is synced before any frame, so a crash leaves it whole, or blank and alone. */
    if (add_to_sum(0, header, 24) != sum || page_size > PAGE_MAX) return true;
    if (!page_size) return fgetc(log) != EOF;

    bool broken = false, after_lost_commit = false;
    uint64_t computed = sum; /* The right one to go on from, if it was the stored sum that was damaged. */
    while (fread(frame, FRAME_HEADER + page_size, 1, log) == 1) {
        uint64_t stored = load_be(frame + 16, 8);
        bool salted = load_be(frame + 8, 8) == salt;
        if (after_lost_commit && salted && frame_sum(computed, frame, page_size) == stored) return true;
        computed = frame_sum(sum, frame, page_size);
        if (after_lost_commit && salted && computed == stored) return true;
        broken |= !salted || computed != stored;
        after_lost_commit = broken && load_be(frame + 4, 4);
        sum = stored;
    }
    return false;
}

status wal_check(weir_inbox *inbox) {
    /* Closing a file drops the process's locks on it, but SQLite takes none on the log. */
    FILE *log = fopen(sqlite3_filename_wal(sqlite3_db_filename(inbox->db, "main")), "rbe");
    if (!log) return FAIL(WEIR_INBOX_SYSTEM, "cannot read its -wal file: %m");
    char *frame = malloc(FRAME_HEADER + PAGE_MAX);
    status result = frame ? WEIR_INBOX_OK : OUT_OF_MEMORY();
    if (frame && loses_commits(log, frame))
        result = FAIL(WEIR_INBOX_DAMAGED, "its -wal file is damaged before its end");
    if (ferror(log)) result = FAIL(WEIR_INBOX_SYSTEM, "cannot read its -wal file: %m");
    /* A process killed just before its sync leaves a commit that can be read, and so acknowledged, but not yet kept. */
    if (fdatasync(fileno(log)) != 0) result = FAIL(WEIR_INBOX_SYSTEM, "cannot sync its -wal file: %m");
    free(frame);
    fclose(log);
    return result;
}
