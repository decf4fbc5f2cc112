/* pulsar.h: the service that Pulsar's clients reach, over its binary protocol. */
#pragma once

#include "core/partitions.h"
#include "net/net.h"

struct advertised {
    slice name, url;
    uint64_t port, tls_port; /* Or 0. A client that comes by one need not name the listener. */
};

struct pulsar_options {
    uint64_t message_max; /* In one frame; a larger message comes and goes in chunks. */
    uint64_t deduplicates;
    struct buf listeners;     /* Of struct advertised. Borrowed. */
    struct buf partitionings; /* Borrowed. The last that matches a new topic's name counts. */
};

struct pulsar {
    struct broker *broker;
    struct pulsar_options options;
    struct map rosters, feeds;
    struct arena commands, deliveries; /* For the one that is being handled, or made. */
    struct buf converted, head;
};

extern const struct protocol pulsar_protocol;
extern const char *const pulsar_type_names[]; /* Of subscriptions, by enum sharing. */

slice advertised_url(const struct pulsar_options *options, slice listener); /* Empty if there is none. */

void pulsar_init(struct pulsar *pulsar, struct broker *broker, const struct pulsar_options *options);
void pulsar_free(struct pulsar *pulsar); /* After the connections. */
