/* dedupe.h: remembers each producer's latest messages to a topic, so that one that is sent again is stored once. */
#pragma once

#include "core/topic.h"

struct fingerprint {
    uint64_t low, high;
};

/* A message is remembered for so long, unless that many newer ones of its producer push it out. */
struct dedupe_window {
    uint64_t seconds, count;
};

struct dedupe_summary {
    struct dedupe_window window;
    uint64_t producers, remembered;
    uint64_t added, duplicates; /* Duplicates since the last restart. */
};

struct fingerprint fingerprint_of(slice bytes);
struct dedupe_summary dedupe_summary(const struct topic *topic);
void dedupe_set_window(struct topic *topic, struct dedupe_window window); /* A new window forgets everything. */

bool dedupe_recall(struct topic *topic, slice producer, struct fingerprint print, struct message_id *id);
void dedupe_remember(struct topic *topic, slice producer, struct fingerprint print); /* The message just appended. */

/* For topic.c. */
bool dedupe_apply(struct topic *topic, const struct record *record);
void dedupe_save(struct topic *topic);
void dedupe_free(struct topic *topic);
