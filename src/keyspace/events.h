/* events.h: keyspace notifications: what happens to a key, published on channels named after it and after the event. */
#pragma once

#include "base/base.h"

struct database;

/* In the order of EVENT_LETTERS, which is how Redis spells a choice of them. */
enum event_class {
    EVENT_GENERIC = 1 << 0,
    EVENT_STRING = 1 << 1,
    EVENT_LIST = 1 << 2,
    EVENT_SET = 1 << 3,
    EVENT_HASH = 1 << 4,
    EVENT_ZSET = 1 << 5,
    EVENT_EXPIRED = 1 << 6,
    EVENT_EVICTED = 1 << 7, /* Never happens; nor does the one for modules. */
    EVENT_STREAM = 1 << 8,
    EVENT_MODULE = 1 << 9,
    EVENT_NEW = 1 << 10,
    EVENTS_BY_KEY = 1 << 11,
    EVENTS_BY_EVENT = 1 << 12,
    EVENT_MISS = 1 << 13,
};

#define EVENT_LETTERS "g$lshzxetdnKEm"

bool events_parse(slice letters, unsigned *events);
slice events_format(unsigned events, char room[sizeof EVENT_LETTERS]);
/* But for a miss, it waits for the batch that is filling. So it may come just before the change, or after. */
void events_publish(const struct database *database, enum event_class class, const char *event, slice key);
