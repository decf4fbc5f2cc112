/* notes.h: small durable facts that a protocol keeps about a topic, by name: a schema, a producer's last sequence
 * number. */
#pragma once

#include "core/topic.h"

struct note {
    struct object object;
    struct map_node node;
    struct topic *topic;
    uint64_t number;
    slice text;
    uint64_t expires_ms; /* Or 0. */
    struct timer expiry;
};

struct note *note_find(const struct topic *topic, slice name);
struct note *note_open(struct topic *topic, slice name, slice text); /* Made, with that text and 0, if need be. */
void note_set(struct note *note, uint64_t number, uint64_t expires_ms);
void note_write(struct topic *topic, slice name, slice text); /* Replaces one that has another text. */
void note_delete(struct note *note);

/* For topic.c. */
bool note_apply_create(struct topic *topic, const struct record *record);
void notes_free(struct topic *topic);
