/* stomp.h: the service that ActiveMQ's STOMP clients reach, in versions 1.0 to 1.2. */
#pragma once

#include "core/routing/forecast.h"
#include "protocol/fan_out.h"

enum stomp_version { STOMP_1_0, STOMP_1_1, STOMP_1_2, STOMP_VERSIONS };

struct stomp_decoder {
    struct arena arena; /* Its owner resets it. */
    struct buf lines;
};

struct stomp_options {
    uint64_t message_max;
};

struct stomp {
    struct broker *broker;
    struct stomp_options options;
    struct map clients;       /* Sessions that gave a client-id. */
    size_t uncommitted_bytes; /* Of all open transactions. */

    /* For the frame that is being handled. */
    struct stomp_decoder decoder;
    struct buf targets, headers, properties;
    const struct stomp_session *sender;
    struct forecast forecast; /* Of a COMMIT. */

    /* For the message that is being delivered. */
    struct buf converted, json;
    struct stomp_heard {
        uint64_t number; /* Of the publication whose headers these are. */
        struct buf headers;
    } heard[STOMP_VERSIONS];
    struct fan_out fan_out;
};

extern const struct protocol stomp_protocol;

void stomp_init(struct stomp *stomp, struct broker *broker, const struct stomp_options *options);
void stomp_free(struct stomp *stomp); /* After the connections. */
