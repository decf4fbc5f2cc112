#include "http/form.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/base64.h"

json_t *parse_json(slice text, struct fault *fault) {
    json_error_t error;
    take_byte_order_mark(&text);
    json_t *json = json_loadb(text.len ? text.ptr : "", text.len, JSON_DECODE_ANY | JSON_ALLOW_NUL, &error);
    if (!json && is_marked_utf16(text))
        fail(fault, "this is UTF-16; save it as UTF-8");
    else if (!json)
        fail(fault, "this is not JSON: at line %d, column %d: %s", error.line, error.column, error.text);
    return json;
}

bool form_fail(const struct form *form, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    if (form_is_sound(form)) vsnprintf(form->fault->text, sizeof form->fault->text, format, arguments);
    va_end(arguments);
    return false;
}

bool form_allows(const struct form *form, const char *names) {
    if (!json_is_object(form->json)) return form_fail(form, "a JSON object is expected");
    for (void *at = json_object_iter(form->json); at; at = json_object_iter_next(form->json, at))
        if (!words_include(names, slice_of(json_object_iter_key(at))))
            return form_fail(form, "unknown member '%.128s'; the known ones are: %s", json_object_iter_key(at), names);
    return true;
}

json_t *form_member(const struct form *form, const char *name) {
    json_t *member = json_object_get(form->json, name);
    return json_is_null(member) ? NULL : member;
}

slice form_text(const struct form *form, const char *name) {
    json_t *member = form_member(form, name);
    if (member && !json_is_string(member)) form_fail(form, "'%s' must be a string", name);
    return slice_of_json(member);
}

slice form_short_text(const struct form *form, const char *name) {
    slice text = form_text(form, name);
    if (text.len <= SHORT_TEXT_MAX) return text;
    form_fail(form, "'%s' may take %d bytes", name, SHORT_TEXT_MAX);
    return (slice){0};
}

slice form_name(const struct form *form, const char *name) {
    slice text = form_short_text(form, name);
    if (!text.ptr) form_fail(form, "'%s' is missing", name);
    return text;
}

slice form_base64(const struct form *form, const char *name) {
    slice text = form_text(form, name);
    if (!text.ptr) return text;
    slice bytes = base64_decode(text, "\r\n", arena_alloc(form->arena, text.len + 1));
    if (!bytes.ptr) form_fail(form, "'%s' is not base64", name);
    return bytes;
}

bool form_flag(const struct form *form, const char *name, bool fallback) {
    json_t *member = form_member(form, name);
    if (member && !json_is_boolean(member)) form_fail(form, "'%s' must be true or false", name);
    return member ? json_is_true(member) : fallback;
}

int64_t form_integer(const struct form *form, const char *name, int64_t fallback, int64_t lowest, int64_t highest) {
    json_t *member = form_member(form, name);
    int64_t integer = json_integer_value(member);
    if (json_is_integer(member) && integer >= lowest && integer <= highest) return integer;
    if (member) form_fail(form, "'%s' must be an integer from %" PRId64 " to %" PRId64, name, lowest, highest);
    return fallback;
}

static bool add_json(struct env *env, struct buf *out, json_t *json, int depth);

static bool add_contents(struct env *env, struct buf *out, json_t *json, // NOLINT(misc-no-recursion)
                         int depth) {
    bool fits = depth <= FIELDS_DEPTH_MAX;
    for (size_t i = 0; fits && i < json_array_size(json); i++)
        fits = add_json(env, out, json_array_get(json, i), depth);
    for (void *at = json_object_iter(json); fits && at; at = json_object_iter_next(json, at)) {
        slice name = slice_of(json_object_iter_key(at));
        add_sized(env, out, name, 1);
        fits = name.len <= SHORT_TEXT_MAX && add_json(env, out, json_object_iter_value(at), depth);
    }
    return fits;
}

static bool add_json(struct env *env, struct buf *out, json_t *json, // NOLINT(misc-no-recursion): to FIELDS_DEPTH_MAX
                     int depth) {
    char room[sizeof(int64_t)];
    union {
        double real;
        int64_t bits;
    } number = {json_real_value(json)};
    int64_t integer = json_integer_value(json);
    struct value value = {'V'};
    if (json_is_string(json)) value = (struct value){'S', slice_of_json(json)};
    if (json_is_integer(json)) value = integer_value(integer == (int32_t)integer ? 'I' : 'l', integer, room);
    if (json_is_real(json)) value = integer_value('d', number.bits, room);
    if (json_is_boolean(json)) value = integer_value('t', json_is_true(json), room);
    if (json_is_array(json) || json_is_object(json)) value.type = json_is_array(json) ? 'A' : 'F';
    add_value(env, out, value);
    if (value.type != 'A' && value.type != 'F') return true;
    size_t opened = buf_len(out);
    bool fits = add_contents(env, out, json, depth + 1);
    close_sized(out, opened);
    return fits;
}

/* RabbitMQ writes an empty table as []. */
slice form_as_table(const struct form *form, const char *name, json_t *object) {
    struct buf fields = {0};
    if (!object) return (slice){0};
    if (!json_is_object(object) && !(json_is_array(object) && json_array_size(object) == 0))
        form_fail(form, "'%s' must be an object", name);
    else if (!add_contents(form->arena->env, &fields, object, 1))
        form_fail(form, "'%s' may be nested %d deep, with names of up to %d bytes", name, FIELDS_DEPTH_MAX,
                  SHORT_TEXT_MAX);
    slice table = buf_slice(&fields);
    table = table.len && form_is_sound(form) ? arena_join(form->arena, &table, 1) : S("");
    buf_free(form->arena->env, &fields);
    return table;
}

slice form_table(const struct form *form, const char *name) {
    return form_as_table(form, name, form_member(form, name));
}
