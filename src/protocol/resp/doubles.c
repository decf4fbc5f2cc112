#include "protocol/resp/doubles.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/number.h"

/* Digits up to 2^53 over a power of ten are two exact numbers, so one division rounds rightly. */
static bool parse_plain(slice text, double *value) {
    bool negative = text.ptr[0] == '-';
    uint64_t digits = 0, scale = 0;
    if (text.len > 19 || !isdigit((unsigned char)text.ptr[text.len - 1])) return false;
    for (size_t i = negative; i < text.len; i++) {
        if (text.ptr[i] == '.' && !scale) {
            scale = 1;
            continue;
        }
        if (text.ptr[i] < '0' || text.ptr[i] > '9') return false;
        digits = digits * 10 + (uint64_t)(text.ptr[i] - '0');
        scale *= 10;
    }
    *value = (negative ? -(double)digits : (double)digits) / (double)MAX(scale, 1);
    return digits <= UINT64_C(1) << 53 || !scale;
}

bool parse_double(slice text, double *value) {
    char terminated[5 * KIB], *end;
    if (text.len == 0 || text.len >= sizeof terminated || isspace((unsigned char)text.ptr[0])) return false;
    if (parse_plain(text, value)) return true;
    *slice_copy(terminated, text) = '\0';
    errno = 0;
    *value = strtod(terminated, &end);
    return end == terminated + text.len && !isnan(*value) && !(errno == ERANGE && (isinf(*value) || *value == 0));
}

/* digits x 10^exponent */
struct decimal {
    uint64_t digits;
    int exponent;
};

/* For a value with a fraction, in fixed point: digits come until they are nearer to it than to its neighbours. */
static struct decimal shortest_exactly(uint64_t mantissa, int fraction_bits) {
    typedef unsigned __int128 fixed;
    int point = fraction_bits + 2;
    fixed one = (fixed)1 << point, rest = (fixed)mantissa << 2, above = 2, below = mantissa & (mantissa - 1) ? 2 : 1;
    struct decimal decimal = {0};
    for (;; decimal.exponent--, rest *= 10, above *= 10, below *= 10) {
        decimal.digits = decimal.digits * 10 + (uint64_t)(rest >> point);
        rest &= one - 1;
        bool down = rest<below, up = rest + above> one;
        if (!down && !up) continue;
        decimal.digits += up && (!down || 2 * rest > one || (2 * rest == one && decimal.digits % 2));
        return decimal;
    }
}

static struct decimal shortest_by_trial(double value) {
    char text[DOUBLE_MAX], *end = text;
    int places = isnormal(value) ? 14 : 0;
    for (;; places++) {
        snprintf(text, sizeof text, "%.*e", places, value);
        if (strtod(text, NULL) == value) break;
    }
    struct decimal decimal = {0};
    for (; *end != 'e'; end++)
        if (isdigit((unsigned char)*end)) decimal.digits = decimal.digits * 10 + (uint64_t)(*end - '0');
    decimal.exponent = (int)strtol(end + 1, NULL, 10) - places;
    return decimal;
}

static char *put_zeroes(char *to, int count) { return (char *)memset(to, '0', (size_t)count) + count; }

static char *format_decimal(char *to, struct decimal decimal) {
    for (; decimal.digits % 10 == 0; decimal.digits /= 10) decimal.exponent++;
    char text[DECIMAL_MAX];
    slice digits = slice_between(text, format_u64(text, decimal.digits));
    int whole = (int)digits.len + decimal.exponent;
    if (decimal.exponent >= 0 && decimal.exponent < 8) return put_zeroes(slice_copy(to, digits), decimal.exponent);
    bool plain = decimal.exponent < 0 && (decimal.exponent > -7 || abs(whole - 1) < 4);
    if (plain && whole <= 0) return slice_copy(put_zeroes(slice_copy(to, S("0.")), -whole), digits);
    size_t before_point = plain ? (size_t)whole : 1;
    to = slice_copy(to, (slice){text, before_point});
    if (digits.len > before_point) to = slice_copy(slice_copy(to, S(".")), slice_after(digits, before_point));
    return plain ? to : format_i64(slice_copy(to, whole > 0 ? S("e+") : S("e")), whole - 1);
}

char *format_double(char *to, double value) {
    if (isnan(value)) return slice_copy(to, S("nan"));
    if (signbit(value)) *to++ = '-';
    value = fabs(value);
    if (isinf(value)) return slice_copy(to, S("inf"));
    if (value <= 0x1p62 && value == (double)(int64_t)value) return format_u64(to, (uint64_t)value);
    int exponent;
    uint64_t mantissa = (uint64_t)(frexp(value, &exponent) * 0x1p53);
    bool fits = exponent < 53 && exponent > -60;
    return format_decimal(to, fits ? shortest_exactly(mantissa, 53 - exponent) : shortest_by_trial(value));
}
