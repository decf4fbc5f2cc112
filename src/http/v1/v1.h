/* v1.h: what the files of weir's own API share. */
#pragma once

#include "core/census.h"
#include "core/named_policy.h"
#include "core/queue/receivers.h"
#include "http/listing.h"
#include "http/operations.h"
#include "http/routes.h"

/* A turn's share of a long run of messages. */
enum { MESSAGES_PER_TURN = 4096, BYTES_PER_TURN = 256 << 10 };

/* messages.c */
void out_id(struct writer *out, const char *name, struct message_id id);
/* The members of a message, into an object that is open. Its body is cut after `body_max` bytes. */
void out_letter(struct writer *out, const struct letter *letter, size_t body_max);
void out_entry(struct request *request, const struct topic *topic, const struct entry *entry, size_t body_max);
struct letter request_letter(struct request *request, const struct topic *topic, const struct entry *entry);

/* What a client says of a message, beside its body. */
struct envelope {
    slice key, headers;
    struct properties properties; /* Without the headers. */
};

void read_properties(const struct form *form, json_t *object, struct properties *properties);
slice envelope_encode(struct arena *arena, struct envelope envelope);

/* topics.c */
void out_census(struct writer *out, struct census census, uint64_t age_ms);

/* subscriptions.c. Reads `from` and `time_ms`; if false, return. */
bool query_offset(struct request *request, const char *name, slice fallback, uint64_t *offset);
bool find_subscription(struct request *request); /* The one in the query, if there is one. */
void out_holder(struct writer *out, const struct holder *holder);

/* exchanges.c. The members of each, which RabbitMQ calls the same. */
void out_exchange(struct writer *out, const struct exchange *exchange);
void out_binding(struct writer *out, const struct binding *binding);

/* policies.c. The handlers serve RabbitMQ's API too. */
void out_named_policy(struct writer *out, const struct named_policy *policy);
void get_policy(struct request *request);
void put_policy(struct request *request);
void delete_policy(struct request *request);
void await_policies(struct request *request); /* Sets `is_done`, and waits while a change is spreading. */

/* absentees.c */
void list_sessions(struct request *request);
void delete_session(struct request *request);
void list_durables(struct request *request);
void delete_durable(struct request *request);

/* status.c */
struct summary {
    struct tour tour;
    struct census census;
    uint64_t topics, subscriptions, messages, bytes, published, dead_letters, age_ms;
};

tour_visit add_to_summary; /* With which the request's state starts. */

/* fetching.c */
void leases_free(struct http *http);
