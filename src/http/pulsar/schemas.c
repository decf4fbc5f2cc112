/* schemas.c: a topic's schemas. */
#include "core/schemas.h"

#include "base/number.h"
#include "http/pulsar/admin.h"

/* By their numbers in the binary protocol. */
static const char *const type_names[] = {
    "NONE",    "STRING",     "JSON",       "PROTOBUF",        "AVRO",           "BOOLEAN", "INT8",      "INT16",
    "INT32",   "INT64",      "FLOAT",      "DOUBLE",          "DATE",           "TIME",    "TIMESTAMP", "KEY_VALUE",
    "INSTANT", "LOCAL_DATE", "LOCAL_TIME", "LOCAL_DATE_TIME", "PROTOBUF_NATIVE"};

enum { KEY_VALUE = 15 };

/* In the binary protocol the two definitions each follow a 32-bit length, and here they are members of one object. */
static void out_key_value(struct writer *out, slice data) {
    struct writer both = {out->env};
    struct cursor in = {data};
    out_object(&both, NULL);
    for (size_t i = 0; i < 2; i++) {
        uint64_t size = take_be(&in, 4);
        slice half = take_bytes(&in, size == UINT32_MAX ? 0 : size);
        out_json(&both, i ? "value" : "key", half.len ? half : S("\"\""));
    }
    out_end(&both);
    out_text(out, "data", buf_slice(&both.buf));
    buf_free(out->env, &both.buf);
}

static void on_schema(struct request *request) {
    struct writer *out = &request->out;
    uint64_t version = schema_count(request->topic) - 1;
    slice stored = !request->names[1].ptr || parse_u64(request->names[1], &version) ? schema_of(request->topic, version)
                                                                                    : (slice){0};
    const Pb__Schema *schema =
        stored.ptr ? protobuf_decode(&request->asked.arena, &pb__schema__descriptor, stored) : NULL;
    if (!schema || (size_t)schema->type >= COUNT_OF(type_names)) {
        request_fail(request, HTTP_STATUS_NOT_FOUND, "Schema not found");
        return;
    }
    out_object(out, NULL);
    out_number(out, "version", version);
    out_word(out, "type", type_names[schema->type]);
    out_number(out, "timestamp", 0);
    if (schema->type == KEY_VALUE)
        out_key_value(out, slice_of_binary(schema->data));
    else
        out_text(out, "data", slice_of_binary(schema->data));
    out_object(out, "properties");
    for (size_t i = 0; i < schema->n_properties; i++) {
        out_name(out, slice_of_binary(schema->properties[i]->key));
        out_text(out, NULL, slice_of_binary(schema->properties[i]->value));
    }
    out_end(out);
    out_end(out);
}

static void read_schema(const struct form *form, Pb__Schema *schema) {
    form_allows(form, "type schema properties");
    slice type = form_name(form, "type"), properties = form_table(form, "properties");
    for (size_t i = 1; i < COUNT_OF(type_names); i++)
        if (slice_equal(type, slice_of(type_names[i])) && i != KEY_VALUE) schema->type = (int32_t)i;
    if (!schema->type) form_fail(form, "a schema of the type '%.*s' cannot be added here", SHOWN(type));
    schema->data = binary_of(form_text(form, "schema"));
    schema->properties =
        arena_alloc(form->arena, (json_object_size(form_member(form, "properties")) + 1) * sizeof(void *));
    for (struct field field; fields_next(&properties, &field);) {
        Pb__Property *pair = schema->properties[schema->n_properties++] = arena_alloc(form->arena, sizeof *pair);
        pb__property__init(pair);
        pair->key = binary_of(field.name);
        pair->value = binary_of(field.value.bytes);
        if (!value_is_text(field.value)) form_fail(form, "the property '%.*s' must be a string", SHOWN(field.name));
    }
}

static void on_add_schema(struct request *request) {
    struct form form = request_form(request);
    Pb__Schema schema = PB__SCHEMA__INIT;
    struct buf encoded = {0};
    struct fault fault;
    uint64_t version;
    schema.name = binary_of(request->names[0]);
    read_schema(&form, &schema);
    if (!request_is_sound(request) || (!request->topic && !check_new_name(request, "topic", request->names[0]))) return;
    protobuf_add(request->env, &encoded, &schema);
    if (schema_register(topic_open(request->space, request->names[0], TOPIC_KEEPS_CONSUMED), form.arena,
                        buf_slice(&encoded), true, &version, &fault) == SCHEMA_TAKEN) {
        out_object(&request->out, NULL);
        out_object(&request->out, "version");
        out_number(&request->out, "version", version);
        out_end(&request->out);
        out_end(&request->out);
    } else {
        request_fail(request, HTTP_STATUS_CONFLICT, "%s", fault.text);
    }
    buf_free(request->env, &encoded);
}

#define SCHEMA "/admin/v2/schemas" IN_SPACE "/{topic}/schema"

const struct route pulsar_schema_routes[] = {
    {"GET " SCHEMA, RIGHT_READ, on_schema, "authoritative", ANY_RIGHT},
    {"GET " SCHEMA "/{version}", RIGHT_READ, on_schema, "authoritative", ANY_RIGHT},
    {"POST " SCHEMA, RIGHT_CONFIGURE, on_add_schema, "authoritative", ADDS | MAY_BE_NEW | OPENS_SPACE},
    {0},
};
