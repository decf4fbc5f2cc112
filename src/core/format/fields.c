#include "core/format/fields.h"

#include <stdlib.h>

enum { SIZED = -1, UNKNOWN = -2 };

static int width_of(char type) {
    switch (type) {
    case 'V': return 0;
    case 't':
    case 'b':
    case 'B': return 1;
    case 's':
    case 'u':
    case 'U': return 2;
    case 'I':
    case 'i':
    case 'f': return 4;
    case 'D': return 5;
    case 'l':
    case 'L':
    case 'd':
    case 'T': return 8;
    case 'S':
    case 'x':
    case 'A':
    case 'F': return SIZED;
    default: return UNKNOWN;
    }
}

static struct value take_value(struct cursor *in) {
    struct value value = {.type = (char)take_be(in, 1)};
    int width = width_of(value.type);
    value.bytes = width == SIZED ? take_sized(in, 4) : take_bytes(in, width == UNKNOWN ? SIZE_MAX : (size_t)width);
    return value;
}

static bool is_sound(slice bytes, bool named, int depth) { // NOLINT(misc-no-recursion): to FIELDS_DEPTH_MAX
    struct cursor in = {bytes, depth > FIELDS_DEPTH_MAX};
    while (in.rest.len > 0 && !in.failed) {
        if (named) take_sized(&in, 1);
        struct value value = take_value(&in);
        if ((value.type == 'F' || value.type == 'A') && !is_sound(value.bytes, value.type == 'F', depth + 1))
            return false;
    }
    return !in.failed;
}

bool fields_are_sound(slice table) { return is_sound(table, true, 1); }

bool values_next(slice *array, struct value *value) {
    struct cursor in = {*array};
    *value = take_value(&in);
    *array = in.rest;
    return !in.failed;
}

bool fields_next(slice *table, struct field *field) {
    struct cursor in = {*table};
    field->name = take_sized(&in, 1);
    *table = in.rest;
    return values_next(table, &field->value);
}

struct value fields_find(slice table, slice name) {
    for (struct field field; table.len > 0 && fields_next(&table, &field);)
        if (slice_equal(field.name, name)) return field.value;
    return (struct value){0};
}

bool value_integer(struct value value, int64_t *integer) {
    if (!value.type || !strchr("bBsuUIilL", value.type)) return false;
    unsigned spare_bits = strchr("Bui", value.type) ? 0 : 64 - 8 * (unsigned)value.bytes.len;
    *integer = (int64_t)(load_be(value.bytes.ptr, value.bytes.len) << spare_bits) >> spare_bits;
    return true;
}

bool value_real(struct value value, double *real) {
    union {
        uint64_t bits;
        float single;
        double twice;
    } number;
    int64_t integer;
    if (value_integer(value, &integer)) {
        *real = (double)integer;
    } else if (value.type == 'f' || value.type == 'd') {
        number.bits = load_be(value.bytes.ptr, value.bytes.len);
        *real = value.type == 'f' ? number.single : number.twice;
    } else if (value.type == 'D') {
        *real = (int32_t)load_be(value.bytes.ptr + 1, 4);
        for (uint8_t places = (uint8_t)value.bytes.ptr[0]; places > 0; places--) *real /= 10;
    } else {
        return false;
    }
    return true;
}

struct value integer_value(char type, int64_t integer, char room[sizeof(int64_t)]) {
    return (struct value){type, slice_between(room, put_be(room, (uint64_t)integer, (size_t)width_of(type)))};
}

bool values_equal(struct value a, struct value b) {
    int64_t first, second;
    double x, y;
    if (value_integer(a, &first) && value_integer(b, &second)) return first == second;
    if (value_real(a, &x) && value_real(b, &y)) return x == y;
    return (a.type == b.type || (value_is_text(a) && value_is_text(b))) && slice_equal(a.bytes, b.bytes);
}

void add_value(struct env *env, struct buf *out, struct value value) {
    add_be(env, out, (uint8_t)value.type, 1);
    if (width_of(value.type) == SIZED) add_be(env, out, value.bytes.len, 4);
    buf_add(env, out, value.bytes);
}

static void add_name(struct env *env, struct buf *out, slice name) {
    add_sized(env, out, (slice){name.ptr, MIN(name.len, SHORT_TEXT_MAX)}, 1);
}

void add_field(struct env *env, struct buf *out, slice name, struct value value) {
    add_name(env, out, name);
    add_value(env, out, value);
}

void add_text_field(struct env *env, struct buf *out, slice name, slice text) {
    add_field(env, out, name, (struct value){'S', text});
}

void add_integer_field(struct env *env, struct buf *out, slice name, char type, int64_t integer) {
    char bytes[sizeof integer];
    add_field(env, out, name, integer_value(type, integer, bytes));
}

size_t open_field(struct env *env, struct buf *out, slice name, char type) {
    add_field(env, out, name, (struct value){type});
    return buf_len(out);
}

static int by_name(const void *a, const void *b) {
    return slice_compare(((const struct field *)a)->name, ((const struct field *)b)->name);
}

void add_canonical_fields(struct env *env, struct buf *out, slice table) {
    struct buf list = {0};
    for (struct field field; fields_next(&table, &field);) BUF_PUSH(env, &list, struct field, field);
    struct field *fields = BUF_ITEMS(&list, struct field);
    size_t count = BUF_COUNT(&list, struct field);
    if (count > 1) qsort(fields, count, sizeof *fields, by_name);
    for (size_t i = 0; i < count; i++) {
        int64_t integer;
        if (value_integer(fields[i].value, &integer))
            add_integer_field(env, out, fields[i].name, 'l', integer);
        else
            add_field(env, out, fields[i].name, fields[i].value);
    }
    buf_free(env, &list);
}
