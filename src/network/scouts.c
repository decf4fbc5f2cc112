/* scouts.c: a consumer of all the queues that match a pattern cannot want one that only another broker has. So that
 * broker reports it; the consumer's then makes it too, and the consumer finds it there. */
#include "core/routing/wildcards.h"
#include "network/station.h"

struct scout {
    struct queue_watch watch;
    struct namespace *space;
    struct want *want;
};

void scout_report(struct want *want, const struct wish *queue, unsigned hops) {
    struct bridge *bridge = want->best ? want->best->bridge : NULL;
    if (!bridge || hops >= CARGO_HOPS_MAX || !terms_pass_queue(&bridge->terms, CHANNEL_NAME, queue->name)) return;
    if (!bridge_may(bridge, want->wish.space, CAN_READ, queue->name)) return;
    char *to = bridge_add_item(bridge, ITEM_FOUND, 12 + queue->name.len + queue->arguments.len);
    to = put_be(put_be(put_be(to, want->tag, 8), hops, 1), queue->form, 1);
    slice_copy(put_sized(to, queue->name, 2), queue->arguments);
}

static void on_found(struct queue_watch *watch, struct queue *queue) {
    if (!queue_is_shared_abroad(queue)) return;
    struct wish found = {.form = queue_form(queue), .name = queue_name(queue), .arguments = queue->arguments};
    scout_report(CONTAINER_OF(watch, struct scout, watch)->want, &found, 0);
}

void scout_recall(struct want *want) {
    if (!want->scout) return;
    queue_watch_end(want->scout->space, &want->scout->watch);
    mem_free(want->network->env, want->scout);
    want->scout = NULL;
}

/* A report may have been lost with the old way, so each new one gets them all. */
void scout_send(struct want *want) {
    struct namespace *space = want->best ? namespace_open(want->network->broker, want->wish.space) : NULL;
    scout_recall(want);
    if (!space) return;
    want->scout = mem_alloc(want->network->env, sizeof *want->scout);
    *want->scout = (struct scout){{on_found, .is_proxy = true}, space, want};
    queue_watch_begin(space, &want->scout->watch, want->wish.name);
}
