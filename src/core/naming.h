/* naming.h: what RabbitMQ's and Pulsar's clients call a namespace, over their own protocols and over HTTP alike. */
#pragma once

#include "base/text.h"
#include "base/utf8.h"

#define DEFAULT_NAMESPACE S("default")
#define DEFAULT_VHOST S("/")
#define DEFAULT_PULSAR_NAMESPACE S("public/default")

static inline slice namespace_of_vhost(slice vhost) {
    return vhost.len == 0 || slice_equal(vhost, DEFAULT_VHOST) ? DEFAULT_NAMESPACE : vhost;
}

static inline slice vhost_of_namespace(slice name) {
    return slice_equal(name, DEFAULT_NAMESPACE) ? DEFAULT_VHOST : name;
}

/* Pulsar's is TENANT/NAMESPACE. */
static inline slice namespace_of_pulsar(slice name) {
    return slice_equal(name, DEFAULT_PULSAR_NAMESPACE) ? DEFAULT_NAMESPACE : name;
}

static inline slice pulsar_of_namespace(slice name) {
    return slice_equal(name, DEFAULT_NAMESPACE) ? DEFAULT_PULSAR_NAMESPACE : name;
}

/* A topic's name with a slash in it would be read as another namespace's. */
static inline bool suits_pulsar(slice name) { return name.len && is_utf8(name) && !memchr(name.ptr, '/', name.len); }

/* Only the broker makes queues and exchanges of such names. */
static inline bool name_is_reserved(slice name) { return has_prefix(name, S("amq.")); }
