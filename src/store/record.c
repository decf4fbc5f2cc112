#include "store/record.h"

enum { TEXTS_REPEATED = 15 };

char *record_put(char *to, uint64_t object, const struct record *record) {
    unsigned words = RECORD_WORDS, texts = RECORD_TEXTS;
    while (words > 0 && record->word[words - 1] == 0) words--;
    while (texts > 0 && record->text[texts - 1].len == 0) texts--;
    bool repeats = record->repeats_texts && texts > 0; /* A reader remembers only those that were not empty. */
    to = varint_put(to, object);
    *to++ = (char)record->type;
    *to++ = (char)((repeats ? TEXTS_REPEATED : texts) << 4 | words);
    for (unsigned i = 0; i < words; i++) to = varint_put(to, record->word[i]);
    if (repeats) return to;
    for (unsigned i = 0; i < texts; i++) to = slice_copy(varint_put(to, record->text[i].len), record->text[i]);
    return to;
}

bool record_take(struct records *records, uint64_t *object, struct record *record) {
    slice *in = &records->rest, head;
    if (!varint_take(in, object) || !slice_take(in, 2, &head)) return false;
    *record = (struct record){.type = (uint8_t)head.ptr[0]};
    unsigned words = (uint8_t)head.ptr[1] & 0xf, texts = (uint8_t)head.ptr[1] >> 4;
    if (words > RECORD_WORDS || (texts > RECORD_TEXTS && texts != TEXTS_REPEATED)) return false;
    for (unsigned i = 0; i < words; i++)
        if (!varint_take(in, &record->word[i])) return false;
    for (unsigned i = 0; i < texts % TEXTS_REPEATED; i++) {
        uint64_t len;
        if (!varint_take(in, &len) || !slice_take(in, len, &record->text[i])) return false;
    }
    if (texts == TEXTS_REPEATED) memcpy(record->text, records->last_text, sizeof record->text);
    if (texts > 0) memcpy(records->last_text, record->text, sizeof record->text);
    return true;
}
