#include "base/number.h"

bool parse_u64(slice text, uint64_t *value) {
    uint64_t sum = 0;
    for (size_t i = 0; i < text.len; i++) {
        unsigned digit = (unsigned char)text.ptr[i] - (unsigned)'0';
        if (digit > 9) return false;
        if (i < 19)
            sum = sum * 10 + digit;
        else if (__builtin_mul_overflow(sum, 10, &sum) || __builtin_add_overflow(sum, digit, &sum))
            return false;
    }
    *value = sum;
    return text.len > 0;
}

bool parse_i64(slice text, int64_t *value) {
    bool negative = text.len > 0 && text.ptr[0] == '-';
    slice digits = slice_after(text, negative);
    uint64_t magnitude;
    if (!parse_u64(digits, &magnitude) || (digits.ptr[0] == '0' && text.len > 1)) return false;
    if (magnitude > (uint64_t)INT64_MAX + negative) return false;
    *value = (int64_t)(negative ? 0 - magnitude : magnitude);
    return true;
}

char *format_u64(char *to, uint64_t value) {
    char *end = to + digit_count(value), *at = end;
    for (; value >= 100; value /= 100) {
        unsigned pair = (unsigned)(value % 100);
        *--at = (char)('0' + pair % 10);
        *--at = (char)('0' + pair / 10);
    }
    *--at = (char)('0' + value % 10);
    if (value >= 10) *--at = (char)('0' + value / 10);
    return end;
}

char *format_i64(char *to, int64_t value) {
    if (value < 0) *to++ = '-';
    return format_u64(to, value < 0 ? 0 - (uint64_t)value : (uint64_t)value);
}
