/* channels.h: live fan-out. Nothing is stored, and a channel exists only while someone listens to it. */
#pragma once

#include "base/buf.h"
#include "base/map.h"
#include "core/glob_index.h"
#include "core/routing/word_trie.h"

enum channel_kind { CHANNEL_NAME, CHANNEL_GLOB, CHANNEL_WORDS /* See word_trie.h, with `escapes`. */, CHANNEL_KINDS };

/* A name or a pattern, with its listeners. */
struct channel {
    struct map_node node;
    enum channel_kind kind;
    struct buf seats; /* Of struct seat. */
    union {
        struct glob_filing filing;
        struct word_filing word_filing;
    };
};

/* All zeroes but for `env` is an empty one. */
struct channels {
    struct env *env;
    struct map by_kind[CHANNEL_KINDS];
    struct glob_index globs;
    struct word_trie words;
    struct channel *recent; /* The last name that was published to. */

    /* See abroad.h. */
    struct namespace *space; /* NULL if they are this broker's alone. */
    size_t wanted_abroad;
    enum { ABROAD_UNASKED, ABROAD_DECLINED, ABROAD_CARRIED } next_publication;
};

struct publication {
    slice channel, body;
    const struct letter *letter;   /* All of it, if it has more than a body. */
    const struct appended *parcel; /* What it was taken from, if that, and... */
    uint32_t member;               /* ...its place there. */
    uint64_t after_batch;          /* Nobody may see it before this batch is committed. */
    uint64_t number; /* Differs from the last one's, so that a protocol can encode it once for all its listeners. */
    bool stays_home; /* It is for no other broker. */
};

/* All zeroes but for `hear` is one that listens to nothing. */
struct listener {
    /* Must not make anyone join or leave. */
    void (*hear)(struct listener *listener, const struct channel *via, const struct publication *publication);
    struct map by_kind[CHANNEL_KINDS]; /* Of struct membership. */
};

struct membership {
    struct map_node node;
    struct channel *channel;
    size_t seat;
};

struct seat {
    struct listener *listener;
    struct membership *membership;
};

void channels_join(struct channels *channels, struct listener *listener, enum channel_kind kind, slice name);
void channels_leave(struct channels *channels, struct listener *listener, enum channel_kind kind, slice name);
void channels_leave_all(struct channels *channels, struct listener *listener);
bool channels_publish(struct channels *channels, const struct publication *publication); /* Whether anyone listened. */
