#include "keyspace/bitwise.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "base/base.h"

typedef uint64_t lanes __attribute__((vector_size(16), aligned(1)));

enum { STRIP_LANES = 32, STRIP = STRIP_LANES * sizeof(lanes) }; /* What is combined at a time. */

#define EACH_LANE _Pragma("GCC unroll 32") for (size_t i = 0; i < STRIP_LANES; i++)

static const lanes *strip_at(slice operand, size_t at, lanes padded[STRIP_LANES]) {
    slice rest = slice_after(operand, MIN(at, operand.len));
    if (rest.len >= STRIP) return (const lanes *)rest.ptr;
    memset(slice_copy((char *)padded, rest), 0, STRIP - rest.len);
    return padded;
}

static void combine_strip(enum bit_operation operation, const slice *operands, size_t count, size_t at, lanes *sum) {
    lanes padded[2][STRIP_LANES], twice[STRIP_LANES];
    const slice *operand = operands + (operation >= BIT_DIFF && operation <= BIT_ANDOR && count > 1);
    const lanes *so_far = strip_at(*operand, at, padded[0]), *bits;
    if (operation == BIT_ONE) memset(twice, 0, sizeof twice);
    for (; ++operand < operands + count; so_far = sum) {
        bits = strip_at(*operand, at, padded[1]);
        if (operation == BIT_ONE) EACH_LANE twice[i] |= so_far[i] & bits[i];
        if (operation == BIT_AND)
            EACH_LANE sum[i] = so_far[i] & bits[i];
        else if (operation == BIT_XOR)
            EACH_LANE sum[i] = so_far[i] ^ bits[i];
        else
            EACH_LANE sum[i] = so_far[i] | bits[i];
    }
    if (so_far != sum) memcpy(sum, so_far, STRIP);
    bits = strip_at(operands[0], at, padded[1]);
    if (operation == BIT_NOT) EACH_LANE sum[i] = ~sum[i];
    if (operation == BIT_ONE) EACH_LANE sum[i] &= ~twice[i];
    if (operation == BIT_DIFF) EACH_LANE sum[i] = bits[i] & ~sum[i];
    if (operation == BIT_DIFF1) EACH_LANE sum[i] &= ~bits[i];
    if (operation == BIT_ANDOR) EACH_LANE sum[i] &= bits[i];
}

void bits_combine(enum bit_operation operation, const slice *operands, size_t count, char *to, size_t len) {
    for (size_t at = 0; at < len; at += STRIP) {
        lanes last[STRIP_LANES];
        combine_strip(operation, operands, count, at, len - at < STRIP ? last : (lanes *)(to + at));
        if (len - at < STRIP) memcpy(to + at, last, len - at);
    }
}

/* Where a stretch equals itself moved by one, all its bytes are the same. */
size_t bytes_leading(slice bytes, char byte) {
    size_t len = 0;
    for (size_t step = 4 * KIB; step > 0; step /= 16)
        while (bytes.len - len >= step && bytes.ptr[len] == byte &&
               memcmp(bytes.ptr + len, bytes.ptr + len + 1, step - 1) == 0)
            len += step;
    return len;
}

__attribute__((always_inline)) static inline uint64_t count_by_words(slice bytes) {
    uint64_t count = 0, word;
    size_t at = 0;
#pragma GCC unroll 8
    for (; at < bytes.len / sizeof word * sizeof word; at += sizeof word) {
        memcpy(&word, bytes.ptr + at, sizeof word);
        count += (uint64_t)__builtin_popcountll(word);
    }
    for (; at < bytes.len; at++) count += (uint64_t)__builtin_popcount((uint8_t)bytes.ptr[at]);
    return count;
}

#ifdef __x86_64__ /* Where counting is an extension, and ten times as fast as doing without. */
__attribute__((target("popcnt"))) static uint64_t count_by_popcnt(slice bytes) { return count_by_words(bytes); }

__attribute__((target("avx512f,avx512vpopcntdq"))) static uint64_t count_by_avx512(slice bytes) {
    __m512i counts = _mm512_setzero_si512();
    slice unaligned = {0};
    slice_take(&bytes, -(uintptr_t)bytes.ptr % sizeof counts, &unaligned);
    for (slice line; slice_take(&bytes, sizeof counts, &line);)
        counts = _mm512_add_epi64(counts, _mm512_popcnt_epi64(_mm512_loadu_si512(line.ptr)));
    return (uint64_t)_mm512_reduce_add_epi64(counts) + count_by_popcnt(unaligned) + count_by_popcnt(bytes);
}
#endif

uint64_t bits_count(slice bytes) {
#ifdef __x86_64__
    if (bytes.len >= KIB && __builtin_cpu_supports("avx512vpopcntdq")) return count_by_avx512(bytes);
    if (__builtin_cpu_supports("popcnt")) return count_by_popcnt(bytes);
#endif
    return count_by_words(bytes);
}
