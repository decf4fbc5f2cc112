/* record.h: one change to one object, as the journal and the state file hold it.
 *
 *   | object: varint | type: u8 | texts << 4 | words: u8 | word: varint ... | (length: varint, bytes) ... |
 *
 * Trailing zero words and empty texts are left out, so a type can gain fields without a new format. */
#pragma once

#include "base/number.h"

enum { RECORD_WORDS = 10, RECORD_TEXTS = 2 };

/* A type means something only to the class of the object that gets it. Parts that objects embed take the low ones. */
enum { RECORD_ROWS = 1, RECORD_BACKLOG_FIRST = 2, RECORD_OWN_FIRST = 16 };

struct record {
    uint8_t type;
    uint64_t word[RECORD_WORDS];
    slice text[RECORD_TEXTS];
    bool repeats_texts; /* Unless empty, they are those of the last record that had any, and are not written again. */
};

/* Takes designated initialisers too: RECORD(KEY_SET, {db, type}, {name}). */
#define RECORD(...) (&(const struct record){.type = __VA_ARGS__})

static inline size_t record_size_max(const struct record *record) {
    return 2 + (size_t)(1 + RECORD_WORDS + RECORD_TEXTS) * VARINT_MAX + record->text[0].len + record->text[1].len;
}

char *record_put(char *to, uint64_t object, const struct record *record); /* Returns the end. */

/* Reads the records of one frame. Their texts point into it. */
struct records {
    slice rest;
    slice last_text[RECORD_TEXTS];
};

bool record_take(struct records *records, uint64_t *object, struct record *record);
