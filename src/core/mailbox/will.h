/* will.h: a letter that is published when a mailbox's client goes without a goodbye. It is journaled even if the
 * mailbox is not, since a crash of the broker is one way of going. */
#pragma once

#include "core/mailbox/mailbox.h"

struct will {
    struct object object;
    struct map_node node; /* Named as its mailbox. */
    struct namespace *space;
    slice letter; /* Encoded. Its routing key is its channel. */
    bool retains;
    uint64_t delay_ms;
    uint64_t due_ms; /* 0 until it is set off. */
    struct timer timer;
};

struct will *will_find(const struct namespace *space, slice name);
void will_make(struct mailbox *mailbox, const struct letter *letter, bool retains,
               uint64_t delay_ms); /* It must have none. */
void will_cancel(struct will *will);

/* For the core's own files. */
void will_set_off(struct will *will, uint64_t delay_ms_max); /* With no delay it is published, and gone, at once. */
void wills_set_off_unarmed(struct namespace *space);
bool will_apply_create(struct namespace *space, const struct record *record);
void will_destroy(struct will *will);
