/* exchange.h: exchanges, and the bindings that lead from them to queues and to other exchanges. */
#pragma once

#include "core/routing/word_trie.h"
#include "core/topic.h"

#define CHANNEL_EXCHANGE S("amq.topic")

struct login;

/* These numbers are on disk. */
enum exchange_type {
    EXCHANGE_DIRECT,
    EXCHANGE_FANOUT,
    EXCHANGE_TOPIC,
    EXCHANGE_HEADERS,
    EXCHANGE_HASH,
    EXCHANGE_DELAYED,
    EXCHANGE_TYPES
};
enum exchange_flag { EXCHANGE_DURABLE = 1, EXCHANGE_AUTO_DELETE = 2, EXCHANGE_INTERNAL = 4 };

extern const char *const exchange_type_names[EXCHANGE_TYPES];

/* What a binding can lead to. */
struct destination {
    struct object object;
    struct link bindings;    /* Those that lead here. */
    uint64_t last_route;     /* So that a message arrives once, however many ways lead here. */
    struct warrant *warrant; /* For the way on from here, or NULL. */
};

struct exchange {
    struct destination as_destination;
    struct map_node node;
    struct namespace *space;
    enum exchange_type type, matching; /* They differ for a delayed exchange. */
    unsigned flags;
    slice arguments;
    struct value alternate;
    struct map bindings;
    struct word_trie keys;
    struct topic *delayed; /* Where messages wait, once one has had to. */
};

/* With this argument, a key is read as word_trie.h says of `escapes`. */
#define BINDING_ESCAPES "x-escapes"

struct binding {
    struct object object;
    struct map_node node; /* Named by its destination's id, its key and its arguments. */
    struct link link;     /* At its destination. */
    struct word_filing filing;
    struct exchange *source;
    struct destination *destination;
    slice key, arguments;
    struct warrant *warrant; /* Or NULL. */
};

extern const struct unit_class exchange_class, binding_class;

bool exchange_type_named(slice name, enum exchange_type *type);
struct exchange *exchange_find(const struct namespace *space, slice name);
void exchanges_provide(struct namespace *space); /* amq.direct and the others that clients count on. */

/* Arguments are tables of fields. Check them first; `fault` then names the one that is wrong. */
bool exchange_check(enum exchange_type type, slice arguments, struct fault *fault);
struct exchange *exchange_create(struct namespace *space, slice name, enum exchange_type type, unsigned flags,
                                 slice arguments);
void exchange_delete(struct exchange *exchange);
struct topic *exchange_delay_topic(struct exchange *exchange);

/* Binding twice, or unbinding what is not bound, does nothing. */
bool binding_check(const struct exchange *source, slice key, slice arguments, struct fault *fault);
bool binding_check_quota(struct exchange *source, const struct destination *destination, slice key, slice arguments,
                         struct fault *fault); /* One that exists passes. */
void exchange_bind(struct exchange *source, struct destination *destination, slice key, slice arguments,
                   const struct login *maker); /* NULL for the broker itself. */
void exchange_unbind(struct exchange *source, struct destination *destination, slice key, slice arguments);

/* For the core's own files. */
enum exchange_record {
    EXCHANGE_DELETE = RECORD_OWN_FIRST,
    EXCHANGE_ADD_BINDING,     /* {id, destination's id} {key, arguments} */
    EXCHANGE_SET_DELAY_TOPIC, /* {id} */
};

void destination_begin(struct destination *destination, struct store *store, const struct unit_class *class,
                       uint64_t id);
/* Before a queue is deleted, so that auto-delete takes effect. */
void destination_unbind_all(struct destination *destination, struct store *store);
enum property hashed_property(slice name); /* PROPERTY_COUNT if there is none of that name. */
void destination_end(struct destination *destination, struct store *store);
bool exchange_apply_create(struct namespace *space, const struct record *record);
void exchange_destroy(struct exchange *exchange);
bool binding_apply_create(struct exchange *source, const struct record *record);
void binding_delete(struct binding *binding);
void binding_destroy(struct binding *binding);
