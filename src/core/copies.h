/* copies.h: a *copy* is a subscription that only other brokers' demand has made and used. A note on its topic says so,
 * and the links delete it once those brokers have deleted theirs; see network/inquiries.c. */
#pragma once

#include "core/notes.h"

struct note *copy_note(const struct subscription *subscription); /* NULL unless it is a copy. */
struct note *copy_note_write(struct subscription *subscription, slice text);

/* A client of this broker relies on it, so it is no copy from now on. That holds even while there is no link. */
void subscription_adopt(struct subscription *subscription);
