/* services.h: what the broker offers on its ports. */
#pragma once

#include "protocol/resp/resp.h"
#include "server/config.h"

struct services {
    bool is_complete;
    struct resp resp;
    struct amqp amqp;
    struct pulsar pulsar;
    struct stomp stomp;
    struct mqtt mqtt;
    struct http http;
    struct links links;
};

/* The config, the keyspace and the net must outlive them. At first there is only HTTP, which writes nothing unasked. */
void services_init(struct services *services, const struct config *config, struct keyspace *keyspace, struct net *net);
/* `live` is the config as last reloaded. `name`, unless NULL, is the broker's to its links if the settings give none.
 */
void services_complete(struct services *services, const struct config *config, const struct config *live,
                       const char *name);
void services_reconfigure(struct services *services, const struct config *fresh);
void services_free(struct services *services); /* After the connections. */

/* Opens every port, and lists them in `addresses` as NAME=HOST:PORT, each after a space. */
bool services_listen(struct services *services, const struct config *config, struct net *net, struct buf *addresses,
                     struct fault *fault);
