#include "core/namespace.h"

#include "core/mailbox/retained.h"
#include "core/mailbox/will.h"
#include "core/named_policy.h"
#include "core/routing/exchange.h"

enum { BROKER_ADD_NAMESPACE = RECORD_OWN_FIRST }; /* {id, deleted} {name} */

static void save(struct unit *unit, struct store *store) {
    struct namespace *space = CONTAINER_OF(unit, struct namespace, object.unit);
    if (space->object.id != OBJECT_DEFAULT_NAMESPACE)
        store_save(store, OBJECT_BROKER,
                   RECORD(BROKER_ADD_NAMESPACE, {space->object.id, space->deleted}, {node_name(&space->node)}));
}

static bool apply(struct object *object, const struct record *record) {
    struct namespace *space = CONTAINER_OF(object, struct namespace, object);
    space->deleted = record->type == NAMESPACE_SET_DELETED && record->word[0];
    switch (record->type) {
    case NAMESPACE_SET_DELETED: return true;
    case NAMESPACE_ADD_TOPIC: return topic_apply_create(space, record);
    case NAMESPACE_ADD_EXCHANGE: return exchange_apply_create(space, record);
    case NAMESPACE_ADD_MAILBOX: return mailbox_apply_create(space, record);
    case NAMESPACE_ADD_WILL: return will_apply_create(space, record);
    case NAMESPACE_ADD_RETAINED: return retained_apply_create(space, record);
    case NAMESPACE_ADD_POLICY: return policy_apply_create(space, record);
    default: return false;
    }
}

static const struct unit_class namespace_class = {.save = save, .apply = apply};

struct namespace *namespace_find(const struct broker *broker, slice name) {
    return MAP_FIND(&broker->namespaces, hash_name(broker->env, name), struct namespace);
}

struct namespace *namespace_find_listed(const struct broker *broker, slice name) {
    struct namespace *space = namespace_find(broker, name);
    return space && !space->deleted ? space : NULL;
}

struct namespace *namespace_begin(struct broker *broker, slice name, uint64_t id) {
    struct namespace *space = MAP_ADD(broker->env, &broker->namespaces, hash_name(broker->env, name), struct namespace);
    space->broker = broker;
    space->channels = (struct channels){broker->env, .words.escapes = true};
    space->abroad = space->channels;
    space->channels.space = space;
    list_init(&space->watches);
    space->retained_words.escapes = true;
    list_init(&space->all_topics);
    quotas_assign(space);
    object_begin(&broker->store, &space->object, &namespace_class, id);
    return space;
}

bool namespace_apply_create(struct broker *broker, const struct record *record) {
    if (record->type != BROKER_ADD_NAMESPACE || !object_id_is_free(&broker->store, record->word[0]) ||
        namespace_find(broker, record->text[0]))
        return false;
    namespace_begin(broker, record->text[0], record->word[0])->deleted = record->word[1];
    return true;
}

struct namespace *namespace_open(struct broker *broker, slice name) {
    if (!namespace_find(broker, name) && broker->namespaces.count < NAMESPACES_MAX)
        store_change(&broker->store, &broker->object,
                     RECORD(BROKER_ADD_NAMESPACE, {object_new_id(&broker->store)}, {name}));
    struct namespace *space = namespace_find(broker, name);
    if (space && space->deleted) store_change(&broker->store, &space->object, RECORD(NAMESPACE_SET_DELETED));
    return space;
}

void namespace_destroy(struct namespace *space) {
    struct broker *broker = space->broker;
    MAP_DRAIN (mailbox, &space->mailboxes, struct mailbox) mailbox_destroy(mailbox);
    MAP_DRAIN (will, &space->wills, struct will) will_destroy(will);
    MAP_DRAIN (retained, &space->retained, struct retained) retained_destroy(retained);
    MAP_DRAIN (exchange, &space->exchanges, struct exchange) exchange_destroy(exchange);
    LIST_EACH (topic, &space->all_topics, struct topic, link) topic_destroy(topic);
    policies_free(space);
    timer_set(&broker->timers, &space->quotas.rest, NEVER);
    object_end(&broker->store, &space->object);
    map_remove(broker->env, &broker->namespaces, &space->node);
    mem_free(broker->env, space);
}
