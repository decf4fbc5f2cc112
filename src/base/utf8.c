#include "base/utf8.h"

typedef uint64_t block __attribute__((vector_size(16), aligned(1)));

static bool is_ascii_block(block bits) { return !((bits[0] | bits[1]) & 0x8080808080808080); }

size_t ascii_span(slice bytes) {
    size_t at = 0;
    for (; at + 4 * sizeof(block) <= bytes.len; at += 4 * sizeof(block)) {
        const block *blocks = (const block *)(bytes.ptr + at);
        if (!is_ascii_block(blocks[0] | blocks[1] | blocks[2] | blocks[3])) break;
    }
    while (at + sizeof(block) <= bytes.len && is_ascii_block(*(const block *)(bytes.ptr + at))) at += sizeof(block);
    while (at < bytes.len && (uint8_t)bytes.ptr[at] < 0x80) at++;
    return at;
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
    while (bytes.len > 0) {
        if (!state.missing) bytes = slice_after(bytes, ascii_span(bytes));
        size_t count = MIN(bytes.len, sizeof(block)); /* Where there is one such byte, more are near. */
        for (size_t i = 0; i < count; i++)
            if (!feed_byte(&state, (uint8_t)bytes.ptr[i])) return false;
        bytes = slice_after(bytes, count);
    }
    *check = state;
    return true;
}
