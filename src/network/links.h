/* links.h: the network on sockets: the port that other brokers call, and this broker's own links, which it keeps
 * calling. Those come from the settings, or were added while it ran and are stored. */
#pragma once

#include "net/net.h"
#include "network/bridge.h"

/* Its texts are borrowed. */
struct links_options {
    const char *name, *secret, *user; /* Each may be NULL. */
    struct buf specs;                 /* Of struct link_spec. */
};

/* One of this broker's own links. */
struct connector {
    struct link link;
    struct links *links;
    slice text; /* That `spec` points into. */
    struct link_spec spec;
    bool was_added; /* Not in the settings. */
    struct neighbour *neighbour;
    struct event *retry;
    size_t turn;
    unsigned failures;
    struct link_address address; /* That was last called. */
    struct fault trouble;        /* Why it is down. */
};

struct links {
    struct network network;
    struct net *net;
    char name[BROKER_NAME_MAX + 1];
    slice secret;
    bool needs_secret; /* Of those who call. */
    struct link connectors;
    size_t connector_count;
    struct fault refusal; /* The last that was logged, and when. */
    uint64_t refusal_ms;
};

extern const struct protocol link_protocol;

/* `port` goes into the name, if the options have none. */
void links_init(struct links *links, struct broker *broker, struct net *net, const struct links_options *options,
                uint64_t port);
void links_free(struct links *links); /* After the connections. */
bool links_options_check(const struct links_options *options, struct fault *fault);
void links_configure(struct links *links, const struct links_options *options); /* All but the name. */

struct connector *connector_find(const struct links *links, slice name);
struct bridge *connector_bridge(const struct connector *connector); /* The one that it has or last had, or NULL. */
bool links_add(struct links *links, const struct link_spec *spec, struct fault *fault); /* It has been checked. */
void links_remove(struct connector *connector);

/* neighbour.c */
struct neighbour *neighbour_call(struct connector *connector);
void neighbour_disown(struct neighbour *neighbour, bool lets_it_finish);
void connector_note_end(struct connector *connector, bool was_up, const char *why); /* For neighbour.c. */
