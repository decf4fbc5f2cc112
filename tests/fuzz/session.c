#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/binary.h"
#include "base/crc.h"
#include "fuzz.h"

enum { TURNS_MAX = 16 /* For one step. A message may well be redelivered for ever. */ };

struct session {
    struct env env;
    struct config config;
    struct server server;
    int clients[CLIENTS]; /* Or 0. */
};

static const char *const settings[] = {
    "memory.limit=32MiB",     "store.checkpoint_size=1MiB", "store.disk_reserve=1MiB",
    "redis.max_request=1MiB", "redis.script_timeout=20ms",  "network.name=fuzzed",
};

static void require(bool succeeded, const struct fault *fault) {
    if (succeeded) return;
    fprintf(stderr, "%s\n", fault->text);
    abort();
}

static void open_server(struct session *session) {
    struct fault fault;
    require(server_open(&session->server, &session->env, &session->config, &session->config, &fault), &fault);
    surroundings.poisoned = (slice){session->server.net.input};
}

static void hang_up(int *client) {
    if (*client) close(*client);
    *client = 0;
}

static void close_server(struct session *session) {
    struct fault fault;
    surroundings_do_jobs();
    require(server_close(&session->server, &fault) || session->server.instance.broker.store.abandoned, &fault);
    for (size_t i = 0; i < CLIENTS; i++) hang_up(&session->clients[i]);
}

static void restart(struct session *session) {
    close_server(session);
    open_server(session);
}

static void discard_replies(struct session *session) {
    static char discarded[NET_TURN_BYTES];
    for (int *client = session->clients; client < session->clients + CLIENTS; client++)
        if (*client && read(*client, discarded, sizeof discarded) == 0) hang_up(client);
}

static void settle(struct session *session) {
    struct server *server = &session->server;
    for (int turn = 0; turn < TURNS_MAX; turn++) {
        bool is_busy = server_turn(server, false) || store_has_jobs(&server->instance.broker.store);
        surroundings_do_jobs();
        net_retry_stalled(&server->net);
        if (server_has_failed(server)) restart(session);
        if (!is_busy) break;
    }
    discard_replies(session);
}

static void say(struct session *session, int *client, const struct entrance *entrance, slice bytes) {
    if (!*client) {
        int ends[2];
        require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0, &(struct fault){"no sockets"});
        struct conn *conn = conn_new_client(&session->server.net, entrance->protocol);
        conn_attach(conn, ends[0]);
        conn_welcome(conn, entrance->protocol, (char *)&session->server.services + entrance->service);
        *client = ends[1];
        if (entrance->opening.len) {
            send(*client, entrance->opening.ptr, entrance->opening.len, MSG_NOSIGNAL);
            settle(session);
        }
    }
    if (*client) send(*client, bytes.ptr, bytes.len, MSG_NOSIGNAL);
}

static void take_step(struct session *session, struct step step, const struct entrance *entrance) {
    struct store *store = &session->server.instance.broker.store;
    enum action action = (step.control >> ACTION_SHIFT) % ACTIONS;
    int *client = &session->clients[step.control % CLIENTS];
    slice bytes = mem_copy(&session->env, step.bytes);
    if (entrance->mend && action != KEEP_CHECKSUMS) entrance->mend((char *)bytes.ptr, bytes.len);
    say(session, client, entrance, bytes);
    mem_free(&session->env, bytes.ptr);
    if (action != SEND_MORE_FIRST) settle(session);
    switch (action) {
    case HANG_UP: hang_up(client); break;
    case WAIT_BRIEFLY: surroundings.now_ms += 300; break;
    case WAIT_LONG: surroundings.now_ms += 3600000; break;
    case CHECKPOINT:
        if (store->checkpoint.phase == CHECKPOINT_IDLE) checkpoint_begin(store, true);
        break;
    case RESTART: restart(session); break;
    default: return;
    }
    settle(session);
}

void session_run(slice input, const struct entrance *entrances, size_t count) {
    static struct config config;
    static struct env config_env;
    struct fault fault;
    if (!config.env) {
        config_init(&config, &config_env);
        for (size_t i = 0; i < COUNT_OF(settings); i++) require(config_assign(&config, settings[i], &fault), &fault);
        config.broker.store.block_bytes = 4 * KIB; /* So that a short input fills several. */
        config.broker.store.chunk_rows = 16;
    }
    struct session session = {quiet_env(), config};
    open_server(&session);
    for (struct step step; step_take(&input, &step);)
        take_step(&session, step, &entrances[step.control % CLIENTS % count]);
    close_server(&session);
    assert(session.env.memory_used == 0);
}

/* | size: u32 | command: u32 length, bytes | magic: u16 | CRC: u32 | the rest | */
void mend_pulsar(char *bytes, size_t len) {
    for (struct cursor in = {{bytes, len}}; in.rest.len > 0;) {
        struct cursor frame = {take_sized(&in, 4)};
        take_sized(&frame, 4);
        slice head = take_bytes(&frame, 6);
        if (head.ptr) put_be((char *)head.ptr + 2, crc32c(0, frame.rest), 4);
    }
}
