/* operations.h: changes that more than one API offers. Those that take a form return the status to answer with; from
 * 400 on, the form's fault says why. */
#pragma once

#include "http/request.h"

enum http_status declare_queue(struct namespace *space, slice name, const struct form *form);
enum http_status declare_exchange(struct namespace *space, slice name, const struct form *form);
enum http_status declare_policy(struct namespace *space, slice name, const struct form *form);

/* Reads destination, destination_type, routing_key and arguments. */
enum http_status change_binding_of(struct exchange *source, const struct form *form, bool binds);

void await_a_commit(struct request *request);                       /* So that the reply shows that the disk works. */
void answer_with(struct request *request, enum http_status status); /* One that the above returned. */

/* These fail the request if they return false or NULL. */
bool check_new_name(struct request *request, const char *kind, slice name); /* And the quota for one more. */
bool check_request_quota(struct request *request, enum quota quota, uint64_t count);
bool check_unlocked(struct request *request, const struct topic *topic);
bool create_partitioned(struct request *request, slice name, uint64_t count); /* The name must be free. */
bool delete_topic(struct request *request, struct topic *topic);
bool delete_exchange(struct request *request, struct exchange *exchange);

void delete_namespace(struct request *request); /* In turns. */
