/* wildcards.h: what ActiveMQ does by a destination's name. In its patterns the word `*` stands for one word, and `>`
 * for all the rest, if any. */
#pragma once

#include "core/routing/durable.h"

enum { PATTERN_ROOM = 2 * SHORT_TEXT_MAX };

/* Spells a name, of up to SHORT_TEXT_MAX bytes, as a pattern for CHANNEL_WORDS. */
slice wildcards_translate(slice name, char room[PATTERN_ROOM], bool *has_wildcard);

/* The queue Consumer.NAME.VirtualTopic.X is bound to the channel VirtualTopic.X when it is made, by whatever protocol.
 * X may have wildcards. */
bool is_virtual_consumer(slice queue_name);
slice virtual_topic_of(slice name); /* VirtualTopic.X, or a NULL pointer. */

/* Finds the queues whose names match a pattern, now and as they are made; but none that is one client's own. */
struct queue_watch {
    void (*found)(struct queue_watch *watch, struct queue *queue); /* Must not make a queue, or start or end a watch. */
    bool is_proxy;                                                 /* For another broker. */
    struct word_filing filing;
    struct link link;
    slice pattern;
};

void queue_watch_begin(struct namespace *space, struct queue_watch *watch, slice pattern);
void queue_watch_end(struct namespace *space, struct queue_watch *watch);

void wildcards_note_queue(struct queue *queue); /* For queue.c: it is new. */
