/* rights.c: what a link may do on this broker. One that is given a user reads and writes as that user's client would.
 */
#include "core/access/login.h"
#include "core/access/warrants.h"
#include "core/naming.h"
#include "network/station.h"

static bool is_trusted(const struct bridge *bridge) { return bridge->user.len == 0; }

static struct login login_of(const struct bridge *bridge) {
    return login_as(user_find(&bridge->network->broker->users, bridge->user));
}

bool bridge_may(const struct bridge *bridge, slice space, unsigned want, slice name) {
    if (is_trusted(bridge)) return true;
    struct login login = login_of(bridge);
    return login_may_enter(&login, space) && login_may_in(&login, space, want, name);
}

void bridge_vouch_for(const struct bridge *bridge, struct queue *queue) {
    if (is_trusted(bridge)) return;
    struct login login = login_of(bridge);
    way_vouch(&queue->as_destination.object, &login, true);
}

bool bridge_may_declare(const struct bridge *bridge, const struct wish *queue) {
    if (is_trusted(bridge)) return true;
    struct login login = login_of(bridge);
    return login_may_pass_on(&login, queue->space, queue->name, queue->arguments, &(struct denial){0});
}

/* A pattern passes, since each message or queue that it leads to is judged by its own name. */
bool bridge_may_serve(const struct bridge *bridge, const struct wish *wish, unsigned right) {
    if (is_trusted(bridge) || wish->kind == WISH_BROKER) return true;
    struct login login = login_of(bridge);
    if (wish->kind == CHANNEL_NAME) return login_may_in(&login, wish->space, right | AS_CHANNEL, wish->name);
    if (wish_is_inquiry(wish)) return login_may_see(&login, wish->space, 0, wish->name);
    if (wish->kind != WISH_QUEUE) return login_has_somewhere(&login, wish->space, right);
    if (wish->form & FORM_EXCLUSIVE && name_is_reserved(wish->name)) return login_may_enter(&login, wish->space);
    return login_may_in(&login, wish->space, right, wish->name) &&
           (right == CAN_WRITE || bridge_may_declare(bridge, wish));
}

bool bridge_check_user(const struct network *network, slice name, struct fault *fault) {
    return name.len == 0 || user_find(&network->broker->users, name) ||
           fail(fault, "the link is to act as the user '%.*s', and there is none", SHOWN(name));
}

/* Connecting again settles all demand anew, in both directions. */
void bridges_note_rights(struct abroad *abroad, slice user) {
    struct network *network = CONTAINER_OF(abroad, struct network, abroad);
    network->broadcast.plan.is_good = false;
    LIST_EACH (bridge, &network->wired, struct bridge, wired)
        if (slice_equal(bridge->user, user)) wire_hang_up(bridge->wire, "its user or that user's rights have changed");
}
