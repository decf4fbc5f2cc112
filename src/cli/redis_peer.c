#include "cli/redis_peer.h"

#include <stdlib.h>
#include <sys/time.h>

enum { CONNECT_S = 10, PATIENCE_S = 120 };

static bool has_broken(struct redis_peer *peer) {
    return fail(&peer->cli->fault, "%s: %s", peer->name.data, peer->context ? peer->context->errstr : "out of memory");
}

static redisReply *next_reply(struct redis_peer *peer) {
    redisReply *reply = NULL;
    if (redisGetReply(peer->context, (void **)&reply) != REDIS_OK) has_broken(peer);
    if (!reply || reply->type != REDIS_REPLY_ERROR) return reply;
    fail(&peer->cli->fault, "%s answers: %s", peer->name.data, reply->str);
    freeReplyObject(reply);
    return NULL;
}

bool redis_open(struct redis_peer *peer, struct cli *cli, const struct url *url, const char *database) {
    long port = url->port ? url->port : REDIS_PORT;
    char *host = url->host[0] == '[' ? strndup(url->host + 1, strlen(url->host) - 2) : strdup(url->host);
    *peer = (struct redis_peer){cli, redisConnectWithTimeout(host, (int)port, (struct timeval){CONNECT_S})};
    free(host);
    buf_printf(cli->env, &peer->name, "%s:%ld", url->host, port);
    if (!peer->context || peer->context->err) return has_broken(peer);
    redisSetTimeout(peer->context, (struct timeval){PATIENCE_S});
    if (url->password && url->user && *url->user)
        redis_tell(peer, "AUTH %s %s", url->user, url->password);
    else if (url->password || url->user)
        redis_tell(peer, "AUTH %s", url->password ? url->password : url->user);
    if (url->path[1]) database = url->path + 1;
    if (*database) redis_tell(peer, "SELECT %s", database);
    return redis_settle(peer, NULL);
}

void redis_close(struct redis_peer *peer) {
    if (peer->context) redisFree(peer->context);
    if (peer->cli) buf_free(peer->cli->env, &peer->name);
}

redisReply *redis_ask(struct redis_peer *peer, const char *format, ...) {
    assert(peer->unanswered == 0);
    va_list arguments;
    va_start(arguments, format);
    redisvAppendCommand(peer->context, format, arguments);
    va_end(arguments);
    return next_reply(peer);
}

void redis_tell(struct redis_peer *peer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    redisvAppendCommand(peer->context, format, arguments);
    va_end(arguments);
    peer->unanswered++;
}

void redis_tell_words(struct redis_peer *peer, const slice *words, size_t count) {
    struct env *env = peer->cli->env;
    const char **starts = mem_alloc(env, count * sizeof *starts);
    size_t *lengths = mem_alloc(env, count * sizeof *lengths);
    for (size_t i = 0; i < count; i++) {
        starts[i] = words[i].ptr;
        lengths[i] = words[i].len;
    }
    redisAppendCommandArgv(peer->context, (int)count, starts, lengths);
    mem_free(env, starts);
    mem_free(env, lengths);
    peer->unanswered++;
}

bool redis_settle(struct redis_peer *peer, uint64_t *empty) {
    struct fault first = {""};
    for (; peer->unanswered > 0; peer->unanswered--) {
        redisReply *reply = next_reply(peer);
        if (!reply && !first.text[0]) first = peer->cli->fault;
        if (reply && empty) *empty += reply->type == REDIS_REPLY_ARRAY && reply->elements == 0;
        freeReplyObject(reply);
    }
    return !first.text[0] || fail(&peer->cli->fault, "%s", first.text);
}

const redisReply *redis_item(const redisReply *array, size_t index) {
    static const redisReply nil = {REDIS_REPLY_NIL};
    return array && index < array->elements ? array->element[index] : &nil;
}

const redisReply *redis_field(const redisReply *pairs, const char *name) {
    size_t i = 0;
    while (pairs && i < pairs->elements && !slice_is(redis_text(pairs->element[i]), name)) i += 2;
    return redis_item(pairs, i + 1);
}
