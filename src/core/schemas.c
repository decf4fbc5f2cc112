#include "core/schemas.h"

#include <inttypes.h>
#include <stdio.h>

#include "core/notes.h"
#include "core/partitions.h"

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

slice schema_of(const struct topic *topic, uint64_t version) {
    struct note_name name = name_of_version(version);
    const struct note *note = topic ? note_find(partition_whole(topic), slice_of(name.text)) : NULL;
    return note ? note->text : (slice){0};
}

uint64_t schema_count(const struct topic *topic) {
    const struct note *note = topic ? note_find(partition_whole(topic), COUNT_NOTE) : NULL;
    return note ? note->number : 0;
}

enum schema_verdict schema_register(struct topic *topic, struct arena *arena, slice schema, bool adds,
                                    uint64_t *version, struct fault *fault) {
    const Pb__Schema *offered = protobuf_decode(arena, &pb__schema__descriptor, schema);
    uint64_t count = schema_count(topic);
    *version = NO_SCHEMA;
    if (!offered) {
        fail(fault, "the schema is malformed");
        return SCHEMA_INCOMPATIBLE;
    }
    if (offered->type <= SCHEMA_NONE || offered->type == SCHEMA_AUTO_CONSUME) return SCHEMA_TAKEN;
    for (*version = 0; *version < count; ++*version) {
        const Pb__Schema *known = protobuf_decode(arena, &pb__schema__descriptor, schema_of(topic, *version));
        if (known && known->type != offered->type &&
            !fail(fault, "the topic's schema is of type %d, not %d", known->type, offered->type))
            return SCHEMA_INCOMPATIBLE;
        if (known && slice_equal(slice_of_binary(known->data), slice_of_binary(offered->data))) return SCHEMA_TAKEN;
    }
    if (count > 0 && !adds) return SCHEMA_TAKEN;
    if (count == SCHEMAS_MAX && !fail(fault, "a topic may have %d schemas", SCHEMAS_MAX)) return SCHEMAS_TOO_MANY;
    struct note_name name = name_of_version(count);
    note_open(partition_whole(topic), slice_of(name.text), schema);
    note_set(note_open(partition_whole(topic), COUNT_NOTE, S("")), count + 1, 0);
    return SCHEMA_TAKEN;
}
