/* lookup.c: what Pulsar's names mean here, and what a client asks before it produces or consumes. */
#include <stdio.h>

#include "base/text.h"
#include "core/naming.h"
#include "core/partitions.h"
#include "net/tls.h"
#include "protocol/pulsar/peer.h"

enum { LOOKUP_CONNECT = 1, LOOKUP_FAILED };
enum { ONLY_PERSISTENT, ONLY_NON_PERSISTENT };

bool check_name(struct peer *peer, const char *what, ProtobufCBinaryData name) {
    return name.len <= PULSAR_NAME_MAX ||
           peer_refuse(peer, NOT_ALLOWED_ERROR, "a %s's name may take %d bytes", what, PULSAR_NAME_MAX);
}

static bool check_rights(struct peer *peer, const struct topic_name *name, unsigned want) {
    const struct login *login = &peer->visitor.pass.login;
    unsigned kind = name->persistent ? 0 : AS_CHANNEL;
    return (!want && login_may_see(login, name->space, kind, name->local)) ||
           login_check(login, name->space, (want ? want : CAN_READ) | kind, name->local, &peer->fault) ||
           peer_refused(peer, AUTHORIZATION_ERROR);
}

/* TOPIC, or [DOMAIN://]TENANT/[CLUSTER/]NAMESPACE/TOPIC. */
bool parse_topic_name(struct peer *peer, ProtobufCBinaryData text, unsigned want, struct topic_name *name) {
    slice rest = slice_of_binary(text);
    *name = (struct topic_name){DEFAULT_NAMESPACE, .persistent = !take_prefix(&rest, S("non-persistent://"))};
    bool is_full = !name->persistent || take_prefix(&rest, S("persistent://"));
    unsigned slashes = 0;
    name->local = rest;
    for (size_t i = 0; i < rest.len && slashes < 3; i++) {
        if (rest.ptr[i] != '/') continue;
        slashes++;
        name->space = namespace_of_pulsar((slice){rest.ptr, i});
        name->local = slice_after(rest, i + 1);
    }
    if (name->local.len == 0 || slashes == 1 || (slashes == 0 && is_full))
        return peer_refuse(peer, INVALID_TOPIC_NAME, "'%.*s' is not of the form persistent://TENANT/NAMESPACE/TOPIC",
                           SHOWN(slice_of_binary(text)));
    if (slice_equal(name->space, S("pulsar/system")) && has_prefix(name->local, S("transaction_")))
        return peer_refuse(peer, NOT_ALLOWED_ERROR, NO_TRANSACTIONS);
    return check_name(peer, "topic", text) && check_rights(peer, name, want);
}

bool open_namespace(struct peer *peer, const struct topic_name *name, struct namespace **space) {
    *space = namespace_open(peer_broker(peer), name->space);
    if (!*space) return peer_refuse(peer, NOT_ALLOWED_ERROR, "there may be %d namespaces", NAMESPACES_MAX);
    return quota_enter(*space, &peer->visitor.home, &peer->fault) || peer_refused(peer, NOT_ALLOWED_ERROR);
}

bool peer_check_quota(struct peer *peer, struct namespace *space, enum quota quota, uint64_t count) {
    return quota_check(space, quota, count, &peer->fault) || peer_refused(peer, NOT_ALLOWED_ERROR);
}

struct topic *find_named(struct peer *peer, const struct topic_name *name) {
    struct namespace *space = namespace_find(peer_broker(peer), name->space);
    return space && name->persistent ? topic_find_recent(space, name->local) : NULL;
}

slice advertised_url(const struct pulsar_options *options, slice listener) {
    const struct advertised *all = BUF_ITEMS(&options->listeners, struct advertised);
    for (size_t i = 0; i < BUF_COUNT(&options->listeners, struct advertised); i++)
        if (slice_equal(all[i].name, listener)) return all[i].url;
    return (slice){0};
}

static bool find_listener(struct peer *peer, slice name, slice *url) {
    const struct buf *listeners = &peer->pulsar->options.listeners;
    struct buf known = {0};
    *url = advertised_url(&peer->pulsar->options, name);
    for (size_t i = 0; i < BUF_COUNT(listeners, struct advertised); i++) {
        const struct advertised *listener = &BUF_ITEMS(listeners, struct advertised)[i];
        buf_printf(peer->env, &known, "%s%.*s", i ? ", " : "", SHOWN(listener->name));
    }
    if (!url->len)
        peer_refuse(peer, NOT_ALLOWED_ERROR, "there is no listener '%.*s'; the known ones are: %s", SHOWN(name),
                    known.data ? known.data : "none");
    buf_free(peer->env, &known);
    return url->len;
}

static slice listener_at(const struct pulsar *pulsar, uint64_t port) {
    const struct advertised *listeners = BUF_ITEMS(&pulsar->options.listeners, struct advertised);
    for (size_t i = 0; i < BUF_COUNT(&pulsar->options.listeners, struct advertised); i++)
        if (listeners[i].port == port || listeners[i].tls_port == port) return listeners[i].name;
    return (slice){0};
}

/* With no listener, the client is told to keep the address that it came by, which is known to work. */
void on_lookup(struct peer *peer, const void *command) {
    const Pb__Lookup *lookup = command;
    char own[80];
    struct address local = conn_local(&peer->visitor.conn);
    snprintf(own, sizeof own, "pulsar%s://%s", conn_is_secure(&peer->visitor.conn) ? "+ssl" : "", local.text);
    slice url = slice_of(own);
    slice listener = lookup->listener.len
                         ? slice_of_binary(lookup->listener)
                         : listener_at(peer->pulsar, local.port - peer->visitor.conn.net->options.port_offset);
    bool found = parse_topic_name(peer, lookup->topic, 0, &(struct topic_name){0}) &&
                 (!listener.len || find_listener(peer, listener, &url));
    peer_tell(peer, LOOKUP + 1,
              PB(Found, found, found, binary_of(url), found ? LOOKUP_CONNECT : LOOKUP_FAILED, lookup->request, true,
                 !found, peer->error, !found, peer_error_text(peer), !listener.len, has_prefix(url, S("pulsar+ssl:")),
                 binary_of(url)));
}

/* A partition may be named before its topic is, and must not become a topic apart. */
static bool create_partitions(struct peer *peer, struct topic_name name) {
    struct namespace *space;
    name.local = partition_whole_name(name.local);
    uint64_t count = name.persistent && !find_named(peer, &name)
                         ? partitions_configured(&peer->pulsar->options.partitionings, name.local)
                         : 0;
    return count == 0 ||
           (open_namespace(peer, &name, &space) && peer_check_quota(peer, space, QUOTA_TOPICS, count + 1) &&
            partitions_create(space, name.local, count));
}

static bool count_partitions(struct peer *peer, const Pb__CountPartitions *asked, uint64_t *count) {
    struct topic_name name;
    if (!parse_topic_name(peer, asked->topic, 0, &name)) return false;
    if (!find_named(peer, &name) && asked->may_create && !create_partitions(peer, name)) return false;
    const struct topic *topic = find_named(peer, &name);
    if (!topic && name.persistent && !asked->may_create)
        return peer_refuse(peer, TOPIC_NOT_FOUND, "there is no topic '%.*s'", SHOWN(name.local));
    *count = topic ? partition_count(topic) : 0;
    return true;
}

void on_count_partitions(struct peer *peer, const void *command) {
    const Pb__CountPartitions *asked = command;
    uint64_t count = 0;
    bool failed = !count_partitions(peer, asked, &count);
    peer_tell(peer, COUNT_PARTITIONS + 1,
              PB(Partitions, partitions, (uint32_t)count, asked->request, failed, failed, peer->error, failed,
                 peer_error_text(peer)));
}

static void add_name(struct peer *peer, struct buf *names, slice domain, ProtobufCBinaryData space, slice name) {
    slice parts[] = {domain, slice_of_binary(space), S("/"), name};
    if (suits_pulsar(name))
        BUF_PUSH(peer->env, names, ProtobufCBinaryData,
                 binary_of(arena_join(&peer->pulsar->commands, parts, COUNT_OF(parts))));
}

/* A non-persistent topic exists while it has a producer. */
void on_list_topics(struct peer *peer, const void *command) {
    const Pb__ListTopics *asked = command;
    struct namespace *space = namespace_find(peer_broker(peer), namespace_of_pulsar(slice_of_binary(asked->space)));
    const struct login *login = &peer->visitor.pass.login;
    struct buf names = {0};
    if (space && asked->mode != ONLY_NON_PERSISTENT)
        MAP_EACH (topic, &space->topics, struct topic)
            if (!(topic->flags & (TOPIC_INTERNAL | TOPIC_PARTITIONED)) &&
                login_may_in(login, node_name(&space->node), CAN_READ, node_name(&topic->node)))
                add_name(peer, &names, S("persistent://"), asked->space, node_name(&topic->node));
    if (space && asked->mode != ONLY_PERSISTENT)
        MAP_EACH (roster, &peer->pulsar->rosters, struct roster) {
            const struct producer *producer = CONTAINER_OF(roster->producers.next, struct producer, link);
            if (producer->space == space &&
                login_may_in(login, node_name(&space->node), CAN_READ | AS_CHANNEL, producer->channel))
                add_name(peer, &names, S("non-persistent://"), asked->space, producer->channel);
        }
    peer_tell(peer, LIST_TOPICS + 1,
              PB(Topics, topics, asked->request, BUF_COUNT(&names, ProtobufCBinaryData),
                 BUF_ITEMS(&names, ProtobufCBinaryData)));
    buf_free(peer->env, &names);
}
