/* doors.h: where each service listens: on every address of server.bind, in plain, with TLS, or both. */
#pragma once

#include "server/config.h"

struct door {
    const char *name; /* Of its section of the settings. */
    uint64_t port;    /* Before the offset; 0 for none. */
    const struct protocol *protocol;
    void *service;
    uint64_t tls_port; /* Likewise. It opens if there is a certificate. */
};

/* Adds " NAME=HOST:PORT" or " NAME+tls=HOST:PORT" to `addresses` for each, unless that is NULL. */
bool door_open(struct door door, const struct config *config, struct net *net, struct buf *addresses,
               struct fault *fault);

/* Whether the settings of TLS, links and logins make sense together. */
bool doors_check(const struct config *config, struct fault *fault);
bool doors_are_exposed(const struct config *config); /* To other machines. */
bool doors_check_exposure(const struct config *config, const struct users *users /* or NULL */, struct fault *fault);
