#include "base/quantity.h"

#include <ctype.h>
#include <inttypes.h>

#include "base/number.h"

struct unit_name {
    const char *name;
    uint64_t factor;
};

struct quantity {
    const char *example;
    const struct unit_name *units; /* Up to one without a name. */
};

const struct quantity quantity_number = {"a whole number", (const struct unit_name[]){{"", 1}, {0}}};

static const struct unit_name size_units[] = {
    {"", 1},      {"b", 1},         {"k", KIB},        {"kb", KIB},        {"kib", KIB},
    {"m", MIB},   {"mb", MIB},      {"mib", MIB},      {"g", GIB},         {"gb", GIB},
    {"gib", GIB}, {"t", GIB << 10}, {"tb", GIB << 10}, {"tib", GIB << 10}, {0},
};

const struct quantity quantity_size = {"a size such as 512MiB", size_units};

const struct quantity quantity_duration = {
    "a duration with its unit, such as 500ms, 30s, 15m, 12h or 7d",
    (const struct unit_name[]){
        {"ms", 1}, {"s", 1000}, {"m", 60000}, {"min", 60000}, {"h", 3600000}, {"d", 86400000}, {0}}};

const struct quantity quantity_flag = {"true or false", (const struct unit_name[]){{"true", 1}, {"false", 0}, {0}}};

static bool parse_with_unit(const struct quantity *quantity, slice text, uint64_t *value) {
    slice digits = {text.ptr, 0};
    while (digits.len < text.len && isdigit((unsigned char)text.ptr[digits.len])) digits.len++;
    slice unit = slice_after(text, digits.len);
    if (unit.len > 1 && unit.ptr[0] == ' ') unit = slice_after(unit, 1);
    *value = 1;
    if (quantity == &quantity_flag ? digits.len > 0 : !parse_u64(digits, value)) return false;
    for (const struct unit_name *known = quantity->units; known->name; known++)
        if (slice_is(unit, known->name)) return !__builtin_mul_overflow(*value, known->factor, value);
    return *value == 0 && unit.len == 0;
}

bool quantity_parse(struct bounds bounds, slice name, slice text, uint64_t *value, struct fault *fault) {
    if (!parse_with_unit(bounds.quantity, text, value))
        return fail(fault, "%.*s must be %s, not '%.*s'", SHOWN(name), bounds.quantity->example, SHOWN(text));
    if (*value >= bounds.lowest && *value <= bounds.highest) return true;
    bool too_low = *value < bounds.lowest;
    return fail(fault, "%.*s must be at %s %" PRIu64 "%s, not '%.*s'", SHOWN(name), too_low ? "least" : "most",
                too_low ? bounds.lowest : bounds.highest,
                bounds.quantity == &quantity_size       ? " bytes"
                : bounds.quantity == &quantity_duration ? "ms"
                                                        : "",
                SHOWN(text));
}
