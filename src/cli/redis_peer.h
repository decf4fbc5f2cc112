/* redis_peer.h: a pipelined connection to a server that speaks Redis's protocol. Failures go to the subcommand's fault.
 */
#pragma once

#include <hiredis/hiredis.h>

#include "cli/api.h"

enum { REDIS_PORT = 6379 };

struct redis_peer {
    struct cli *cli;
    redisContext *context;
    struct buf name; /* HOST:PORT, for messages. */
    size_t unanswered;
};

/* `url` must have a host. Without a database in it, `database` is the one. */
bool redis_open(struct redis_peer *peer, struct cli *cli, const struct url *url, const char *database);
void redis_close(struct redis_peer *peer);

/* Formats are hiredis's: %s is a word, and %b a pointer and a length. */
redisReply *redis_ask(struct redis_peer *peer, const char *format,
                      ...); /* Nothing may be unanswered. The caller frees it. */
void redis_tell(struct redis_peer *peer, const char *format, ...);
void redis_tell_words(struct redis_peer *peer, const slice *words, size_t count);

/* Takes the replies to all that was told, and counts in *empty, unless it is NULL, those that are empty arrays. */
bool redis_settle(struct redis_peer *peer, uint64_t *empty);

/* What is absent, or asked of NULL, is a nil: no text, no elements and 0. */
const redisReply *redis_item(const redisReply *array, size_t index);
const redisReply *redis_field(const redisReply *pairs, const char *name);

static inline slice redis_text(const redisReply *reply) { return (slice){reply->str, reply->str ? reply->len : 0}; }

#define WORD(text) (text).ptr ? (text).ptr : "", (text).len /* For %b. */
