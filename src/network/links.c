/* links.c: which links there are, and when each is called. */
#include "network/links.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#define NOTE_PREFIX "link "

enum { RETRY_FIRST_MS = 50, RETRY_MAX_MS = 5000, NOTE_ROOM = sizeof NOTE_PREFIX + LINK_NAME_MAX };

static struct env *env_of(const struct links *links) { return links->network.env; }

static void call_after(struct connector *connector, uint64_t ms) { event_add_us(connector->retry, ms * 1000); }

static void on_retry(evutil_socket_t fd, short what, void *argument) {
    (void)fd, (void)what;
    struct connector *connector = argument;
    connector->address = link_spec_address(&connector->spec, connector->turn);
    connector->neighbour = neighbour_call(connector);
}

/* After a cut the same broker is tried first, since it alone can settle what is in doubt. */
void connector_note_end(struct connector *connector, bool was_up, const char *why) {
    connector->neighbour = NULL;
    if (was_up || strcmp(why, connector->trouble.text) != 0)
        env_log(env_of(connector->links), LOG_WARNING, "link %.*s to %s is down: %s", SHOWN(connector->spec.name),
                connector->address.text, why);
    fail(&connector->trouble, "%s", why);
    connector->failures = was_up ? 0 : connector->failures + 1;
    connector->turn += !was_up;
    uint64_t wait_ms = MIN((uint64_t)RETRY_FIRST_MS << MIN(connector->failures, 16), RETRY_MAX_MS);
    call_after(connector, wait_ms / 2 + random_u64() % (wait_ms / 2));
}

struct connector *connector_find(const struct links *links, slice name) {
    LIST_EACH (connector, &links->connectors, struct connector, link)
        if (slice_equal(connector->spec.name, name)) return connector;
    return NULL;
}

static bool is_of(const struct bridge *bridge, slice name) {
    return bridge->is_caller && slice_equal(bridge->spec.name, name);
}

struct bridge *connector_bridge(const struct connector *connector) {
    struct bridge *last = NULL;
    LIST_EACH (bridge, &connector->links->network.bridges, struct bridge, link)
        if (is_of(bridge, connector->spec.name) && !bridge->is_retired && !(last && last->wire)) last = bridge;
    return last;
}

static void begin(struct links *links, slice text, bool was_added) {
    struct connector *connector = mem_alloc(env_of(links), sizeof *connector);
    *connector = (struct connector){.links = links, .text = mem_copy(env_of(links), text), .was_added = was_added};
    connector->spec = link_spec_take(&(struct cursor){connector->text});
    connector->address = link_spec_address(&connector->spec, 0);
    connector->retry = evtimer_new(links->net->events, on_retry, connector);
    list_append(&links->connectors, &connector->link);
    links->connector_count++;
    call_after(connector, 0);
}

static void end(struct connector *connector, bool lets_it_finish) {
    struct env *env = env_of(connector->links);
    if (connector->neighbour) neighbour_disown(connector->neighbour, lets_it_finish);
    event_free(connector->retry);
    link_remove(&connector->link);
    connector->links->connector_count--;
    mem_free(env, connector->text.ptr);
    mem_free(env, connector);
}

static void retire_orphans(struct links *links) {
    LIST_EACH (bridge, &links->network.bridges, struct bridge, link)
        if (bridge->is_caller && !connector_find(links, bridge->spec.name)) bridge_retire(bridge);
}

static slice note_name(slice name, char room[NOTE_ROOM]) {
    return slice_between(room, slice_copy(slice_copy(room, S(NOTE_PREFIX)), name));
}

static void forget(struct connector *connector) {
    char room[NOTE_ROOM];
    if (connector->was_added)
        note_delete(note_find(connector->links->network.ledger, note_name(connector->spec.name, room)));
}

/* One that has not changed is not disturbed. The settings win over a link of the same name that was added. */
static void follow(struct links *links, const struct link_spec *spec, bool was_added) {
    char name[NOTE_ROOM];
    struct buf text = {0};
    struct connector *connector = connector_find(links, spec->name);
    link_spec_encode(env_of(links), &text, spec, LINK_KEYS);
    if (connector) forget(connector);
    if (was_added) note_write(links->network.ledger, note_name(spec->name, name), buf_slice(&text));
    if (connector && slice_equal(connector->text, buf_slice(&text))) {
        connector->was_added = was_added;
    } else {
        if (connector) end(connector, false);
        begin(links, buf_slice(&text), was_added);
    }
    buf_free(env_of(links), &text);
}

bool links_add(struct links *links, const struct link_spec *spec, struct fault *fault) {
    if (links->connector_count >= LINKS_MAX && !connector_find(links, spec->name))
        return fail(fault, "a broker may have %d links of its own", LINKS_MAX);
    network_open(&links->network);
    follow(links, spec, true);
    return true;
}

void links_remove(struct connector *connector) {
    struct links *links = connector->links;
    forget(connector);
    end(connector, true);
    retire_orphans(links);
}

bool links_options_check(const struct links_options *options, struct fault *fault) {
    if (options->name && strlen(options->name) > BROKER_NAME_MAX)
        return fail(fault, "network.name may have %d bytes", BROKER_NAME_MAX);
    for (size_t i = 0; i < BUF_COUNT(&options->specs, struct link_spec); i++)
        if (!link_spec_check(&BUF_ITEMS(&options->specs, struct link_spec)[i], fault)) return false;
    return true;
}

static bool is_set(const struct links_options *options, slice name) {
    for (size_t i = 0; i < BUF_COUNT(&options->specs, struct link_spec); i++)
        if (slice_equal(BUF_ITEMS(&options->specs, struct link_spec)[i].name, name)) return true;
    return false;
}

static void set_user(struct network *network, slice user) {
    if (slice_equal(user, network->user)) return;
    bridges_note_rights(&network->abroad, network->user);
    mem_free(network->env, network->user.ptr);
    network->user = mem_copy(network->env, user);
}

void links_configure(struct links *links, const struct links_options *options) {
    set_user(&links->network, slice_of(options->user ? options->user : ""));
    mem_free(env_of(links), links->secret.ptr);
    links->secret = mem_copy(env_of(links), slice_of(options->secret ? options->secret : ""));
    LIST_EACH (connector, &links->connectors, struct connector, link)
        if (!connector->was_added && !is_set(options, connector->spec.name)) end(connector, true);
    for (size_t i = 0; i < BUF_COUNT(&options->specs, struct link_spec); i++)
        follow(links, &BUF_ITEMS(&options->specs, struct link_spec)[i], false);
    retire_orphans(links);
}

void links_init(struct links *links, struct broker *broker, struct net *net, const struct links_options *options,
                uint64_t port) {
    char host[HOST_NAME_MAX + 1] = "";
    *links = (struct links){.net = net};
    gethostname(host, sizeof host - 1);
    if (options->name)
        snprintf(links->name, sizeof links->name, "%s", options->name);
    else
        snprintf(links->name, sizeof links->name, "%s:%" PRIu64, host, port);
    network_init(&links->network, broker, slice_of(links->name));
    list_init(&links->connectors);
    if (links->network.ledger)
        MAP_EACH (note, &links->network.ledger->notes, struct note)
            if (note->text.len > 0) begin(links, note->text, true);
    links_configure(links, options);
}

void links_free(struct links *links) {
    LIST_EACH (connector, &links->connectors, struct connector, link) end(connector, false);
    mem_free(env_of(links), links->secret.ptr);
    network_free(&links->network);
}
