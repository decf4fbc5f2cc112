/* absentees.c: MQTT's sessions and STOMP's durable subscriptions. They gather messages while their client is away, so
 * an operator must be able to find and end those whose client will not come back. */
#include "core/mailbox/mailbox.h"
#include "core/routing/durable.h"
#include "http/v1/v1.h"

static void out_backlog(struct writer *out, const struct queue *queue) {
    out_number(out, "messages", queue ? queue->topic->backlog.length : 0);
    out_number(out, "bytes", queue ? queue->topic->backlog.bytes : 0);
}

static void show_session(struct request *request, struct map_node *node) {
    struct mailbox *mailbox = MAP_ITEM(node, struct mailbox);
    struct writer *out = &request->out;
    slice user = node_name(node), client_id = take_part(&user, '\0');
    out_object(out, NULL);
    out_text(out, "client_id", client_id);
    out_text(out, "user", user);
    out_flag(out, "connected", mailbox->client != NULL);
    out_flag(out, "lasting", mailbox_lasts(mailbox));
    out_optional(out, "expires_ms", mailbox->expires_ms ? mailbox->expires_ms : NEVER);
    out_number(out, "subscriptions", mailbox->filters.count);
    out_backlog(out, mailbox_inbox(mailbox));
    out_end(out);
}

void list_sessions(struct request *request) {
    list_page(request, &(struct listing){&request->space->mailboxes, show_session});
}

void delete_session(struct request *request) {
    slice id = request->names[0], user = query_text(request, "user");
    slice name = user.len ? arena_join(&request->asked.arena, (slice[]){id, S("\0"), user}, 3) : id;
    struct mailbox *mailbox = mailbox_find(request->space, name);
    if (!mailbox)
        request_fail(request, HTTP_STATUS_NOT_FOUND, "there is no session '%.*s' %s", SHOWN(id),
                     user.len ? "of that user" : "without a user");
    else if (mailbox->client)
        request_fail(request, HTTP_STATUS_CONFLICT, "the client '%.*s' is connected", SHOWN(id));
    else
        mailbox_detach(mailbox, 0); /* With no time left it is deleted, and a delayed will goes out. */
}

/* The others belong to sessions, and end with them. */
static bool is_stomps(slice name) { return has_prefix(name, STOMP_DURABLE_PREFIX); }

static bool rank_durable(struct map_node *node, const void *context, uint64_t *rank) {
    (void)context;
    *rank = 0;
    return is_stomps(node_name(node));
}

static void show_durable(struct request *request, struct map_node *node) {
    const struct queue *durable = MAP_ITEM(node, struct topic)->queue;
    struct writer *out = &request->out;
    out_object(out, NULL);
    out_text(out, "name", node_name(node));
    out_text(out, "destination", fields_find(durable->arguments, S("destination")).bytes);
    out_flag(out, "connected", durable->receiver_count > 0);
    out_backlog(out, durable);
    out_end(out);
}

void list_durables(struct request *request) {
    list_page(request, &(struct listing){&request->space->durables, show_durable, rank_durable});
}

void delete_durable(struct request *request) {
    slice name = request->names[0];
    struct queue *durable = is_stomps(name) ? durable_find(request->space, name) : NULL;
    if (!durable)
        request_fail(request, HTTP_STATUS_NOT_FOUND, "there is no durable subscription '%.*s'", SHOWN(name));
    else if (durable->receiver_count > 0)
        request_fail(request, HTTP_STATUS_CONFLICT, "the durable subscription '%.*s' is in use", SHOWN(name));
    else
        durable_delete(durable);
}
