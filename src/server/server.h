/* server.h: a broker, its listeners and the loop that drives them.
 * The order: server_open; server_listen, if wanted; server_turn, over and over; server_close. */
#pragma once

#include "server/instance.h"
#include "server/services.h"

struct server {
    struct env *env;
    const struct config *config, *live; /* As at the start, and as last reloaded. */
    struct instance instance;
    struct event_base *events;
    struct event *alarm, *jobs_done;
    uint64_t alarm_ms;
    struct tls tls;
    struct net net;
    struct services services;
    struct buf addresses; /* See services_listen. */
    struct poller poller;
};

/* `live` is `config`, or what an earlier server last reloaded. Both are borrowed. If it fails there is nothing to
 * close. */
bool server_open(struct server *server, struct env *env, const struct config *config, const struct config *live,
                 struct fault *fault);
bool server_listen(struct server *server, struct fault *fault);
bool server_close(struct server *server, struct fault *fault); /* False if the store has failed. */

struct net_options server_net_options(const struct server *server); /* The live ones, within what the machine allows. */

static inline bool server_has_failed(const struct server *server) { return server->instance.broker.store.failed; }

/* Returns whether there is more to do at once; if not, the next turn may sleep. */
bool server_turn(struct server *server, bool may_sleep);
void server_wake_by(struct server *server, uint64_t due_ms);

/* Parts of the above, for one who opens the broker and the services itself. */
bool server_begin(struct server *server, struct env *env, const struct config *config, const struct config *live,
                  struct fault *fault);
void server_take_input(struct server *server, bool may_sleep);
bool server_send_output(struct server *server); /* Returns whether there is more to do at once. */
void server_end(struct server *server);
