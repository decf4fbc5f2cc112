/* amqp.h: the service that RabbitMQ's clients reach, over AMQP 0-9-1. */
#pragma once

#include "core/broker.h"
#include "net/net.h"

struct amqp_options {
    uint64_t message_max;
    uint64_t consumer_timeout_ms; /* 0: none. */
};

struct amqp {
    struct broker *broker;
    struct amqp_options options;
    struct buf converted, annotated; /* For the message that is being delivered. */
    size_t uncommitted_bytes;        /* Of all open transactions. */
};

extern const struct protocol amqp_protocol;

void amqp_init(struct amqp *amqp, struct broker *broker, const struct amqp_options *options);
void amqp_free(struct amqp *amqp); /* After the connections. */
