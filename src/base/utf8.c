#include "base/utf8.h"

static bool is_ascii_16(const char *at) {
    uint64_t words[2];
    memcpy(words, at, sizeof words);
    return !((words[0] | words[1]) & 0x8080808080808080);
}

static bool feed_byte(struct utf8_check *check, uint8_t byte) {
    if (check->missing) {
        if (byte < check->lowest || byte > check->highest) return false;
        *check = (struct utf8_check){(uint8_t)(check->missing - 1), 0x80, 0xbf};
        return true;
    }
    if (byte < 0x80) return true;
    check->missing = (uint8_t)(1 + (byte >= 0xe0) + (byte >= 0xf0));
    check->lowest = byte == 0xe0 ? 0xa0 : byte == 0xf0 ? 0x90 : 0x80;
    check->highest = byte == 0xed ? 0x9f : byte == 0xf4 ? 0x8f : 0xbf;
    return byte >= 0xc2 && byte <= 0xf4;
}

bool utf8_feed(struct utf8_check *check, slice bytes) {
    struct utf8_check state = *check;
    for (size_t at = 0; at < bytes.len; at += 16) {
        /* The last block is tested whole by reaching back over the one before. */
        if (!state.missing && bytes.len >= 16 && is_ascii_16(bytes.ptr + MIN(at, bytes.len - 16))) continue;
        for (size_t i = at; i < MIN(at + 16, bytes.len); i++)
            if (!feed_byte(&state, (uint8_t)bytes.ptr[i])) return false;
    }
    *check = state;
    return true;
}
