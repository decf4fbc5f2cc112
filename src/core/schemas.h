/* schemas.h: a topic's schemas, by version, as Pulsar's clients encode them (Schema in parcel.proto). They are kept and
 * handed out; only a change of type is refused. A partition has those of its whole. */
#pragma once

#include "core/topic.h"

#define NO_SCHEMA UINT64_MAX

uint64_t schema_count(const struct topic *topic);             /* These two accept NULL. */
slice schema_of(const struct topic *topic, uint64_t version); /* A NULL pointer if there is none. */

enum schema_verdict { SCHEMA_TAKEN, SCHEMA_INCOMPATIBLE, SCHEMAS_TOO_MANY };

/* Finds its version, or NO_SCHEMA for one that says nothing. A topic's first is always added; a later one only if
 * `adds`. */
enum schema_verdict schema_register(struct topic *topic, struct arena *arena, slice schema, bool adds,
                                    uint64_t *version, struct fault *fault);
