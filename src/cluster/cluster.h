/* cluster.h: a server that is one node of a cluster. It runs clients while it leads, and otherwise relays them.
 * The order: cluster_open; server_listen and cluster_listen; cluster_turn, over and over; cluster_close. */
#pragma once

#include "cluster/routes.h"
#include "server/server.h"

struct cluster {
    struct server *server;
    struct node_host host;
    struct node node;
    struct node_routes routes;
    bool has_node;
    enum { NO_BROKER, STAND_IN, OWN_BROKER } broker; /* An empty one answers for a node that has no data. */
    struct disk *stand_in_disk;

    struct net peers; /* Apart from the clients', whose limits and gate are not for them. */
    struct link calls;
    struct diversion diversion;
    struct link unplaced;  /* Relays that wait for a leader. */
    uint64_t relayed_term; /* Of the leader that the others go to. */
    uint64_t resign_by_ms;
};

/* These stand in for server_open, server_turn and server_close. */
bool cluster_open(struct cluster *cluster, struct server *server, struct env *env, const struct config *config,
                  struct fault *fault);
bool cluster_listen(struct cluster *cluster, struct fault *fault);
bool cluster_turn(struct cluster *cluster, bool may_sleep);
bool cluster_close(struct cluster *cluster, struct fault *fault);

bool cluster_resign(struct cluster *cluster); /* Before stopping. Returns whether to take more turns first. */

/* peers.c */
bool peers_listen(struct cluster *cluster, struct fault *fault);
void peers_send(struct node_host *host, const struct node_address *to, slice head, slice body);
bool peers_are_congested(struct node_host *host, const struct node_address *to);
void peers_forget(struct cluster *cluster); /* After its net. */

/* relay.c */
extern const struct protocol relay_protocol;
void relay_welcome(struct conn *conn, void *cluster, const struct protocol *meant);
void relays_work(struct cluster *cluster);
