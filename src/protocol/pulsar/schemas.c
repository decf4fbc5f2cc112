/* schemas.c: asking for and adding schemas. */
#include "protocol/pulsar/peer.h"

ProtobufCBinaryData schema_version_bytes(struct peer *peer, uint64_t version) {
    char *bytes = arena_alloc(&peer->pulsar->commands, 8);
    return binary_of(slice_between(bytes, version == NO_SCHEMA ? bytes : put_be(bytes, version, 8)));
}

bool schema_admit(struct peer *peer, struct topic *topic, ProtobufCBinaryData schema, bool adds, uint64_t *version) {
    *version = NO_SCHEMA;
    if (!topic || schema.len == 0) return true;
    struct fault fault;
    enum schema_verdict verdict =
        schema_register(topic, &peer->pulsar->commands, slice_of_binary(schema), adds, version, &fault);
    return verdict == SCHEMA_TAKEN ||
           peer_refuse(peer, verdict == SCHEMA_INCOMPATIBLE ? INCOMPATIBLE_SCHEMA : NOT_ALLOWED_ERROR, "%s",
                       fault.text);
}

void on_get_schema(struct peer *peer, const void *command) {
    const Pb__GetSchema *asked = command;
    struct topic_name name;
    if (parse_topic_name(peer, asked->topic, 0, &name)) {
        const struct topic *topic = find_named(peer, &name);
        uint64_t version =
            asked->version.len == 8 ? load_be((const char *)asked->version.data, 8) : schema_count(topic) - 1;
        slice schema = schema_of(topic, version);
        if (schema.ptr) {
            peer_tell(peer, GET_SCHEMA + 1,
                      PB(FoundSchema, found_schema, asked->request, .has_schema = true, binary_of(schema), true,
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
    if (parse_topic_name(peer, asked->topic, CAN_WRITE, &name) &&
        (find_named(peer, &name) || !name.persistent ||
         peer_refuse(peer, TOPIC_NOT_FOUND, "there is no topic '%.*s'", SHOWN(name.local))) &&
        schema_admit(peer, find_named(peer, &name), asked->schema, true, &version))
        peer_tell(peer, ADD_SCHEMA + 1,
                  PB(AddedSchema, added_schema, asked->request, schema_version_bytes(peer, version)));
    else
        peer_report(peer, ADD_SCHEMA + 1, asked->request);
}
