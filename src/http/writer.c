#include "http/writer.h"

#include "base/base64.h"
#include "base/number.h"
#include "core/format/message.h"

enum { ESCAPE_MAX = 6, ESCAPED_AT_ONCE = 4096 };

/* Returns where to write a value of up to `room` bytes. */
static char *begin(struct writer *out, const char *name, size_t room) {
    slice key = name ? slice_of(name) : (slice){0};
    char *to = buf_reserve(out->env, &out->buf, key.len + strlen(",\"\":") + room);
    if (out->follows) *to++ = ',';
    out->follows = true;
    return name ? slice_copy(slice_copy(slice_copy(to, S("\"")), key), S("\":")) : to;
}

void out_json(struct writer *out, const char *name, slice json) {
    buf_commit(&out->buf, slice_copy(begin(out, name, json.len), json));
}

static void open_level(struct writer *out, const char *name, bool is_array) {
    out_json(out, name, is_array ? S("[") : S("{"));
    out->arrays = out->arrays << 1 | is_array;
    out->follows = false;
}

void out_object(struct writer *out, const char *name) { open_level(out, name, false); }

void out_array(struct writer *out, const char *name) { open_level(out, name, true); }

void out_end(struct writer *out) {
    buf_add(out->env, &out->buf, out->arrays & 1 ? S("]") : S("}"));
    out->arrays >>= 1;
    out->follows = true;
}

/* Whether all of eight bytes need no escape. */
static bool is_plain(const char *from) {
    const uint64_t each = 0x0101010101010101;
    uint64_t word;
    memcpy(&word, from, sizeof word);
    uint64_t borrows = (word - each * ' ') | ((word ^ each * '"') - each) | ((word ^ each * '\\') - each);
    return !(borrows & ~word & each * 0x80);
}

static char *put_byte(char *to, uint8_t byte) {
    static const char digits[] = "0123456789abcdef";
    if (byte < ' ' && byte != '\n')
        return slice_copy(slice_copy(to, S("\\u00")), (slice){(char[]){digits[byte >> 4], digits[byte & 15]}, 2});
    if (byte == '\n' || byte == '"' || byte == '\\') *to++ = '\\';
    *to++ = (char)(byte == '\n' ? 'n' : byte);
    return to;
}

static void add_escaped(struct writer *out, slice text) {
    for (slice part; text.len > 0 && slice_take(&text, MIN(text.len, (size_t)ESCAPED_AT_ONCE), &part);) {
        char *to = buf_reserve(out->env, &out->buf, part.len * ESCAPE_MAX);
        for (const char *at = part.ptr, *end = at + part.len; at < end;) {
            size_t step = MIN((size_t)(end - at), 8);
            if (step == 8 && is_plain(at))
                to = mempcpy(to, at, 8);
            else
                for (size_t i = 0; i < step; i++) to = put_byte(to, (uint8_t)at[i]);
            at += step;
        }
        buf_commit(&out->buf, to);
    }
}

bool out_if_text(struct writer *out, const char *name, slice bytes) {
    if (!is_utf8(bytes)) return false;
    out_json(out, name, S("\""));
    add_escaped(out, bytes);
    buf_add(out->env, &out->buf, S("\""));
    return true;
}

void out_text(struct writer *out, const char *name, slice text) {
    if (out_if_text(out, name, text)) return;
    out_json(out, name, S("\""));
    while (text.len > 0) {
        slice character = {text.ptr, MIN(text.len, 4)};
        while (!is_utf8(character)) character.len--;
        add_escaped(out, character.len ? character : S("\xef\xbf\xbd"));
        text = slice_after(text, MAX(character.len, 1));
    }
    buf_add(out->env, &out->buf, S("\""));
}

void out_name(struct writer *out, slice name) {
    out_text(out, NULL, name);
    out_plain(out, S(":"));
}

void out_base64(struct writer *out, const char *name, slice bytes) {
    char *to = slice_copy(begin(out, name, base64_room(bytes) + 2), S("\""));
    buf_commit(&out->buf, slice_copy(to + base64_encode(bytes, to).len, S("\"")));
}

void out_number(struct writer *out, const char *name, uint64_t number) {
    buf_commit(&out->buf, format_u64(begin(out, name, DECIMAL_MAX), number));
}

void out_signed(struct writer *out, const char *name, int64_t number) {
    buf_commit(&out->buf, format_i64(begin(out, name, DECIMAL_MAX), number));
}

void out_real(struct writer *out, const char *name, double real) {
    out_json(out, name, real == 0 ? S("0.0") : S(""));
    if (real != 0) buf_printf(out->env, &out->buf, "%.3f", real);
}

void out_value(struct writer *out, const char *name, struct value value) {
    int64_t integer;
    if (value_is_text(value) && out_if_text(out, name, value.bytes)) return;
    if (value_integer(value, &integer)) {
        out_signed(out, name, integer);
        return;
    }
    out_json(out, name, S(""));
    add_value_as_json(out->env, &out->buf, value);
}

void out_table(struct writer *out, const char *name, slice fields) {
    out_object(out, name);
    for (struct field field; fields.len > 0 && fields_next(&fields, &field);) {
        out_name(out, field.name);
        out_value(out, NULL, field.value);
    }
    out_end(out);
}
