/* resp.h: the service that Redis clients reach. */
#pragma once

#include "keyspace/keyspace.h"
#include "protocol/fan_out.h"
#include "protocol/resp/request.h"

#define REDIS_VERSION "8.8.0" /* Whose behaviour weir follows. Clients choose features by it. */
#define REDIS_VERSION_NUM 0x080800

enum { COMMAND_SLOTS = 1024 };

struct resp_options {
    uint64_t script_timeout_ms;
    unsigned events; /* See keyspace/events.h. */
};

struct resp {
    struct env *env;
    struct broker *broker;
    struct keyspace *keyspace;
    struct net *net;
    struct resp_options options;
    uint16_t port;
    uint64_t started_ms;

    struct parser parser;
    struct buf scratch; /* For the command that is running. */
    const struct command *commands[COMMAND_SLOTS];
    struct scripts *scripts; /* NULL until one is loaded. */
    uint64_t dice;
    struct link clients;
    uint64_t last_client_id, command_count;
    size_t blocked_count;
    struct {
        uint64_t ms;
        size_t len;
        char digits[DECIMAL_MAX + 3];
    } id_text; /* The first half of the last stream id that was written. */
    struct fan_out fan_out;
    uint64_t push_count;    /* PUBLISH counts Redis subscribers only: some clients wait for that many answers. */
    struct buf converted;   /* For a message of another protocol. */
    struct channels shards; /* Sharded channels have names of their own. */
};

extern const struct protocol resp_protocol;

void resp_init(struct resp *resp, struct keyspace *keyspace, struct net *net, uint16_t port, size_t request_max,
               const struct resp_options *options);
void resp_free(struct resp *resp); /* After the connections. */
