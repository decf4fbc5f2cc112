/* schemas.c: a topic's schemas, by version. They are kept and handed out; only a change of type is refused. */
#include <inttypes.h>
#include <stdio.h>

#include "core/partitions.h"
#include "protocol/pulsar/peer.h"

#define COUNT_NOTE S("schemas")

enum { SCHEMAS_MAX = 1000, SCHEMA_NONE = 0, SCHEMA_AUTO_CONSUME = 21 };

struct note_name {
    char text[32];
};

static struct note_name name_of_version(uint64_t version) {
    struct note_name name;
    snprintf(name.text, sizeof name.text, "schema/%" PRIu64, version);
    return name;
}

static const struct note *find_version(const struct topic *topic, uint64_t version) {
    struct note_name name = name_of_version(version);
    return topic ? note_find(partition_whole(topic), slice_of(name.text)) : NULL;
}

static uint64_t version_count(const struct topic *topic) {
    const struct note *note = topic ? note_find(partition_whole(topic), COUNT_NOTE) : NULL;
    return note ? note->number : 0;
}

static const Pb__Schema *decode(struct peer *peer, slice schema) {
    return protobuf_decode(&peer->pulsar->commands, &pb__schema__descriptor, schema);
}

ProtobufCBinaryData schema_version_bytes(struct peer *peer, uint64_t version) {
    char *bytes = arena_alloc(&peer->pulsar->commands, 8);
    return binary_of(slice_between(bytes, version == NO_SCHEMA ? bytes : put_be(bytes, version, 8)));
}

/* A topic's first schema is always added; a later one only if `adds`. */
bool schema_admit(struct peer *peer, struct topic *topic, ProtobufCBinaryData schema, bool adds, uint64_t *version) {
    *version = NO_SCHEMA;
    if (!topic || schema.len == 0) return true;
    const Pb__Schema *offered = decode(peer, slice_of_binary(schema));
    if (!offered) return peer_refuse(peer, INCOMPATIBLE_SCHEMA, "the schema is malformed");
    if (offered->type <= SCHEMA_NONE || offered->type == SCHEMA_AUTO_CONSUME) return true;
    uint64_t count = version_count(topic);
    for (*version = 0; *version < count; ++*version) {
        const struct note *note = find_version(topic, *version);
        const Pb__Schema *known = note ? decode(peer, note->text) : NULL;
        if (known && known->type != offered->type)
            return peer_refuse(peer, INCOMPATIBLE_SCHEMA, "the topic's schema is of type %d, not %d", known->type,
                               offered->type);
        if (known && slice_equal(slice_of_binary(known->data), slice_of_binary(offered->data))) return true;
    }
    if (count > 0 && !adds) return true;
    if (count == SCHEMAS_MAX) return peer_refuse(peer, NOT_ALLOWED_ERROR, "a topic may have %d schemas", SCHEMAS_MAX);
    struct note_name name = name_of_version(count);
    note_open(partition_whole(topic), slice_of(name.text), slice_of_binary(schema));
    note_set(note_open(partition_whole(topic), COUNT_NOTE, S("")), count + 1, 0);
    return true;
}

void on_get_schema(struct peer *peer, const void *command) {
    const Pb__GetSchema *asked = command;
    struct topic_name name;
    if (parse_topic_name(peer, asked->topic, &name)) {
        const struct topic *topic = find_named(peer, &name);
        uint64_t version =
            asked->version.len == 8 ? load_be((const char *)asked->version.data, 8) : version_count(topic) - 1;
        const struct note *note = find_version(topic, version);
        if (note) {
            peer_tell(peer, GET_SCHEMA + 1,
                      PB(FoundSchema, found_schema, asked->request, .has_schema = true, binary_of(note->text), true,
                         schema_version_bytes(peer, version)));
            return;
        }
        peer_refuse(peer, TOPIC_NOT_FOUND, "'%.*s' has no such schema", SHOWN(name.local));
    }
    peer_report(peer, GET_SCHEMA + 1, asked->request);
}

void on_add_schema(struct peer *peer, const void *command) {
    const Pb__AddSchema *asked = command;
    struct topic_name name;
    uint64_t version;
    if (parse_topic_name(peer, asked->topic, &name) &&
        (find_named(peer, &name) || !name.persistent ||
         peer_refuse(peer, TOPIC_NOT_FOUND, "there is no topic '%.*s'", SHOWN(name.local))) &&
        schema_admit(peer, find_named(peer, &name), asked->schema, true, &version))
        peer_tell(peer, ADD_SCHEMA + 1,
                  PB(AddedSchema, added_schema, asked->request, schema_version_bytes(peer, version)));
    else
        peer_report(peer, ADD_SCHEMA + 1, asked->request);
}
