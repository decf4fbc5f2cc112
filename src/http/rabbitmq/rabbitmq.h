/* rabbitmq.h: RabbitMQ's management API, under /api. A vhost is a namespace. */
#pragma once

#include "core/naming.h"
#include "http/v1/v1.h"

#define RABBITMQ_VERSION "4.2.0" /* Whose API this follows. */

/* Parameters that ask for fewer or more figures, and change none. */
#define HINTS "columns disable_stats enable_queue_totals lengths_age lengths_incr msg_rates_age msg_rates_incr"

static inline void out_vhost(struct writer *out, const char *name, const struct namespace *space) {
    out_text(out, name, vhost_of_namespace(node_name(&space->node)));
}

/* The namespace in the path, or NULL for all. */
static inline const struct namespace *named_vhost(const struct request *request) {
    return request->asked.captures[0].name.ptr ? request->space : NULL;
}

/* monitoring.c */
void out_queue(struct writer *out, struct queue *queue);

/* exporting.c. The members that declare it, and visitors that add one item to an open array. */
void out_queue_declaration(struct writer *out, const struct queue *queue);
void out_vhost_exchange(struct writer *out, const struct exchange *exchange); /* A whole object. */
tour_visit export_policy;
void export_vhosts(struct request *request);
void on_export(struct request *request);

/* users.c. What is wrong goes to the form. */
void import_rabbitmq_user(struct users *users, const struct form *form);
void import_rabbitmq_permission(struct users *users, slice space, const struct form *form);

/* importing.c */
void on_import(struct request *request);
