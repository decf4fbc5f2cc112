#include "core/access/warrants.h"

#include "core/access/login.h"
#include "core/queue/queue.h"

enum { WARRANT_SET_VOID = RECORD_OWN_FIRST /* {whether} */, WARRANT_DELETE };

static struct store *store_of(const struct warrant *warrant) { return warrant->users->store; }

static struct binding *as_binding(struct object *way) {
    return way->unit.class == &binding_class ? CONTAINER_OF(way, struct binding, object) : NULL;
}

static struct queue *as_queue(struct object *way) {
    return way->unit.class == &queue_class ? CONTAINER_OF(way, struct queue, as_destination.object) : NULL;
}

static struct exchange *as_exchange(struct object *way) {
    return way->unit.class == &exchange_class ? CONTAINER_OF(way, struct exchange, as_destination.object) : NULL;
}

static struct warrant **place_in(struct object *way) {
    if (as_binding(way)) return &as_binding(way)->warrant;
    return as_queue(way) || as_exchange(way) ? &CONTAINER_OF(way, struct destination, object)->warrant : NULL;
}

void warrant_destroy(struct warrant *warrant) {
    if (!warrant) return;
    struct store *store = store_of(warrant);
    object_end(store, &warrant->object);
    *place_in(warrant->way) = NULL;
    link_remove(&warrant->link);
    mem_free(store->env, warrant);
}

static bool apply(struct object *object, const struct record *record) {
    struct warrant *warrant = CONTAINER_OF(object, struct warrant, object);
    switch (record->type) {
    case WARRANT_SET_VOID: warrant->is_void = record->word[0]; return true;
    case WARRANT_DELETE: warrant_destroy(warrant); return true;
    default: return false;
    }
}

static void save(struct unit *unit, struct store *store) {
    struct warrant *warrant = CONTAINER_OF(unit, struct warrant, object.unit);
    struct object *owner = warrant->user ? &warrant->user->object : &warrant->users->object;
    unit_touch(store, &owner->unit);
    unit_touch(store, &warrant->way->unit);
    store_save(store, owner->id, RECORD(USER_ADD_WARRANT, {warrant->object.id, warrant->way->id}));
    if (warrant->is_void) store_save(store, warrant->object.id, RECORD(WARRANT_SET_VOID, {true}));
}

static const struct unit_class warrant_class = {.save = save, .apply = apply};

bool warrant_apply_create(struct users *users, struct user *user, const struct record *record) {
    struct store *store = users->store;
    struct object *way = object_find(store, record->word[1], NULL);
    struct warrant **place = way ? place_in(way) : NULL;
    if (!place || *place || !object_id_is_free(store, record->word[0])) return false;
    struct warrant *warrant = *place = mem_alloc(store->env, sizeof *warrant);
    *warrant = (struct warrant){.users = users, .user = user, .way = way};
    list_append(user ? &user->warrants : &users->ownerless_warrants, &warrant->link);
    object_begin(store, &warrant->object, &warrant_class, record->word[0]);
    return true;
}

void warrants_disown(struct user *user) {
    LIST_EACH (warrant, &user->warrants, struct warrant, link) {
        if (!warrant->is_void) {
            warrant_destroy(warrant);
            continue;
        }
        unit_touch(store_of(warrant), &warrant->object.unit);
        warrant->user = NULL;
        list_move_last(&user->users->ownerless_warrants, &warrant->link);
    }
}

/* What a destination has in common, be it a queue or an exchange. */
struct end {
    bool is_queue;
    slice space, name, arguments;
};

static struct end end_of(struct object *destination) {
    const struct queue *queue = as_queue(destination);
    if (queue) return (struct end){true, node_name(&queue->topic->space->node), queue_name(queue), queue->arguments};
    const struct exchange *exchange = as_exchange(destination);
    return (struct end){false, node_name(&exchange->space->node), node_name(&exchange->node), exchange->arguments};
}

/* An exclusive queue goes with its connection, which the loss of any right closes. */
static bool needs_warrant(struct object *way) {
    const struct queue *queue = as_queue(as_binding(way) ? &as_binding(way)->destination->object : way);
    if (queue && queue->flags & QUEUE_EXCLUSIVE) return false;
    return as_binding(way) ||
           fields_find(end_of(way).arguments, queue ? S("x-dead-letter-exchange") : S("alternate-exchange")).type;
}

void way_vouch(struct object *way, const struct login *login, bool is_new) {
    struct user *user = login && !login_is_admin(login) ? login->user : NULL;
    struct warrant *warrant = *place_in(way);
    if (warrant ? user && warrant->user == user : !is_new) return;
    if (warrant) store_change(store_of(warrant), &warrant->object, RECORD(WARRANT_DELETE));
    if (!user || !needs_warrant(way)) return;
    struct store *store = user->users->store;
    store_create(store, &user->object, way->unit.transient, RECORD(USER_ADD_WARRANT, {object_new_id(store), way->id}));
}

/* amq.topic stands for every channel, so any grant of the right may reach it. */
static bool may_use(const struct login *login, struct end end, unsigned right) {
    return !end.is_queue && slice_equal(end.name, CHANNEL_EXCHANGE) ? login_has_somewhere(login, end.space, right)
                                                                    : login_may_in(login, end.space, right, end.name);
}

/* Others may rely on a binding, so one that does nothing for its user stays. */
static bool gets_round_rights(struct login *login, const struct binding *binding) {
    struct end from = end_of(&binding->source->as_destination.object), to = end_of(&binding->destination->object);
    struct denial denial;
    bool may_take = login_may_bind(login, from.space, from.name, binding->key, &denial);
    bool may_give = to.is_queue ? login_may_in(login, to.space, CAN_WRITE, to.name)
                                : login_may_lead_to(login, to.space, to.name, &denial);
    return (!may_take && may_use(login, to, CAN_READ)) || (!may_give && may_use(login, from, CAN_WRITE));
}

static void note_end(const struct user *user, const struct fault *news, struct buf *ended) {
    struct env *env = user->users->store->env;
    env_log(env, LOG_WARNING, "%s, since '%.*s' may no longer make it", news->text, SHOWN(user_name(user)));
    if (ended) add_sized(env, ended, slice_of(news->text), 2);
}

static void review_binding(struct login *login, struct binding *binding, struct buf *ended) {
    if (!gets_round_rights(login, binding)) return;
    struct end to = end_of(&binding->destination->object);
    struct fault news;
    fail(&news, "the binding of '%.*s' to '%.*s' by the key '%.*s' in '%.*s' is deleted", SHOWN(to.name),
         SHOWN(node_name(&binding->source->node)), SHOWN(binding->key), SHOWN(to.space));
    note_end(login->user, &news, ended);
    binding_delete(binding);
}

static void review_way_on(struct login *login, struct warrant *warrant, struct buf *ended) {
    struct end from = end_of(warrant->way);
    if (!login_may_enter(login, from.space)) return; /* Open or closed, it does nothing for that user. */
    bool is_void = !login_may_pass_on(login, from.space, from.name, from.arguments, &(struct denial){0});
    if (is_void == warrant->is_void) return;
    store_change(store_of(warrant), &warrant->object, RECORD(WARRANT_SET_VOID, {is_void}));
    if (!is_void) return;
    struct fault news;
    fail(&news, "the %s exchange of '%.*s' in '%.*s' is no longer used", from.is_queue ? "dead-letter" : "alternate",
         SHOWN(from.name), SHOWN(from.space));
    note_end(login->user, &news, ended);
}

/* By id, since an exchange that deletes itself takes other ways with it. */
void warrants_review(struct user *user, struct buf *ended) {
    struct store *store = user->users->store;
    struct login login = login_as(user);
    struct buf ids = {0};
    LIST_EACH (warrant, &user->warrants, struct warrant, link) BUF_PUSH(store->env, &ids, uint64_t, warrant->object.id);
    for (size_t i = 0; i < BUF_COUNT(&ids, uint64_t); i++) {
        struct warrant *warrant = OBJECT_FIND(store, BUF_ITEMS(&ids, uint64_t)[i], &warrant_class, struct warrant);
        if (warrant && as_binding(warrant->way))
            review_binding(&login, as_binding(warrant->way), ended);
        else if (warrant)
            review_way_on(&login, warrant, ended);
    }
    buf_free(store->env, &ids);
}
