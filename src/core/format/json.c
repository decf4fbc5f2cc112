/* json.c: typed values as JSON, for protocols that have only text. */
#include <jansson.h>

#include "base/base64.h"
#include "core/format/message.h"

static json_t *base64_of(struct env *env, slice bytes) {
    char *text = mem_alloc(env, base64_room(bytes));
    json_t *json = json_string(base64_encode(bytes, text).ptr);
    mem_free(env, text);
    return json;
}

/* A name that is repeated keeps its last value, and one that is not UTF-8 is given in base64. */
static void set_member(struct env *env, json_t *object, slice name, json_t *member) {
    if (json_object_setn(object, name.ptr, name.len, member) < 0) {
        json_t *spelt = base64_of(env, name);
        json_object_set(object, json_string_value(spelt), member);
        json_decref(spelt);
    }
    json_decref(member);
}

static json_t *json_of(struct env *env, struct value value) { // NOLINT(misc-no-recursion): to FIELDS_DEPTH_MAX
    int64_t integer;
    double real;
    json_t *json = NULL;
    if (value.type == 'F') {
        json = json_object();
        for (struct field field; fields_next(&value.bytes, &field);)
            set_member(env, json, field.name, json_of(env, field.value));
    } else if (value.type == 'A') {
        json = json_array();
        for (struct value item; values_next(&value.bytes, &item);) json_array_append_new(json, json_of(env, item));
    } else if (value_is_text(value)) {
        json = json_stringn(value.bytes.ptr, value.bytes.len);
        if (!json) json = json_pack("{so}", "base64", base64_of(env, value.bytes));
    } else if (value.type == 't') {
        json = json_boolean(value.bytes.ptr[0]);
    } else if (value_integer(value.type == 'T' ? (struct value){'l', value.bytes} : value, &integer)) {
        json = json_integer(integer);
    } else if (value_real(value, &real)) {
        json = json_real(real);
    }
    return json ? json : json_null();
}

struct sink {
    struct env *env;
    struct buf *out;
};

static int on_text(const char *text, size_t len, void *context) {
    const struct sink *sink = context;
    buf_add(sink->env, sink->out, (slice){text, len});
    return 0;
}

void add_value_as_json(struct env *env, struct buf *out, struct value value) {
    json_t *json = json_of(env, value);
    json_dump_callback(json, on_text, &(struct sink){env, out},
                       JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
    json_decref(json);
}
