#include "core/mailbox/mailbox.h"

#include "core/mailbox/will.h"
#include "core/routing/durable.h"

static const struct table_shape flight_shape = {
    .tag = 1, .words = WORDS_IN(struct flight), .key_words = 1, .saved_words = WORD_OF(struct flight, tag)};
static const struct table_shape receipt_shape = {.tag = 2, .words = 1, .key_words = 1, .saved_words = 1};

static struct store *store_of(const struct mailbox *mailbox) { return &mailbox->space->broker->store; }

static void change(struct mailbox *mailbox, const struct record *record) {
    store_change(store_of(mailbox), &mailbox->object, record);
}

static bool remove_row(struct table *table, uint64_t id) {
    struct place at;
    if (!table_find(table, &id, &at)) return false;
    table_remove(table, &at);
    return true;
}

static bool apply(struct object *object, const struct record *record) {
    struct mailbox *mailbox = CONTAINER_OF(object, struct mailbox, object);
    const uint64_t *word = record->word;
    switch (record->type) {
    case MAILBOX_DELETE: mailbox_destroy(mailbox); return true;
    case MAILBOX_TIMES:
        mailbox->lifetime_ms = word[0];
        mailbox->expires_ms = word[1];
        timer_set(&mailbox->space->broker->timers, &mailbox->expiry, word[1] ? word[1] : NEVER);
        return true;
    case MAILBOX_ADD_FILTER: return filter_apply_create(mailbox, record);
    case MAILBOX_SET_FLIGHT: return table_put(&mailbox->flights, &(struct flight){word[0], word[1], word[2] - 1});
    case MAILBOX_END_FLIGHT: return remove_row(&mailbox->flights, word[0]);
    case MAILBOX_ADD_RECEIPT: return table_put(&mailbox->receipts, word);
    case MAILBOX_REMOVE_RECEIPT: return remove_row(&mailbox->receipts, word[0]);
    default: return table_restore(&mailbox->flights, record) || table_restore(&mailbox->receipts, record);
    }
}

/* NAMESPACE_ADD_MAILBOX is {id} {name}. */
static void save(struct unit *unit, struct store *store) {
    struct mailbox *mailbox = CONTAINER_OF(unit, struct mailbox, object.unit);
    unit_touch(store, &mailbox->space->object.unit);
    store_save(store, mailbox->space->object.id,
               RECORD(NAMESPACE_ADD_MAILBOX, {mailbox->object.id}, {node_name(&mailbox->node)}));
    store_save(store, mailbox->object.id, RECORD(MAILBOX_TIMES, {mailbox->lifetime_ms, mailbox->expires_ms}));
}

static void describe(struct object *object, struct buf *out) {
    const struct mailbox *mailbox = CONTAINER_OF(object, struct mailbox, object);
    buf_printf(store_of(mailbox)->env, out, "the session of %.*s", SHOWN(node_name(&mailbox->node)));
}

static const struct unit_class mailbox_class = {.save = save, .apply = apply, .describe = describe};

static struct queue *find_inbox(struct mailbox *mailbox, bool makes) {
    struct env *env = store_of(mailbox)->env;
    struct buf name = {0};
    buf_add(env, &name, S("mailbox:"));
    buf_add(env, &name, node_name(&mailbox->node));
    struct queue *inbox = mailbox_lasts(mailbox) ? durable_find(mailbox->space, buf_slice(&name)) : NULL;
    unsigned transient = TOPIC_MADE_AS_QUEUE | TOPIC_CONSUMED_ONCE | TOPIC_INTERNAL | TOPIC_TRANSIENT;
    if (!inbox && makes)
        inbox = mailbox_lasts(mailbox)
                    ? durable_create(mailbox->space, buf_slice(&name), S(""))
                    : queue_attach(topic_create(mailbox->space, buf_slice(&name), transient), 0, S(""));
    buf_free(env, &name);
    return mailbox->inbox = inbox;
}

struct queue *mailbox_inbox(struct mailbox *mailbox) {
    return mailbox->inbox || !mailbox_lasts(mailbox) ? mailbox->inbox : find_inbox(mailbox, false);
}

struct queue *mailbox_open_inbox(struct mailbox *mailbox) {
    return mailbox->inbox ? mailbox->inbox : find_inbox(mailbox, true);
}

void mailbox_delete(struct mailbox *mailbox) {
    struct queue *inbox = mailbox_inbox(mailbox);
    MAP_DRAIN (filter, &mailbox->filters, struct filter) filter_delete(filter);
    if (inbox) durable_delete(inbox);
    change(mailbox, RECORD(MAILBOX_DELETE));
}

static void on_expiry(struct timer *timer) { mailbox_delete(CONTAINER_OF(timer, struct mailbox, expiry)); }

struct mailbox *mailbox_find(const struct namespace *space, slice name) {
    return MAP_FIND(&space->mailboxes, hash_name(space->broker->env, name), struct mailbox);
}

bool mailbox_apply_create(struct namespace *space, const struct record *record) {
    struct store *store = &space->broker->store;
    if (!object_id_is_free(store, record->word[0]) || mailbox_find(space, record->text[0])) return false;
    struct mailbox *mailbox =
        MAP_ADD(store->env, &space->mailboxes, hash_name(store->env, record->text[0]), struct mailbox);
    mailbox->space = space;
    mailbox->expiry.fire = on_expiry;
    table_init(&mailbox->flights, store, &flight_shape, &mailbox->object);
    table_init(&mailbox->receipts, store, &receipt_shape, &mailbox->object);
    object_begin(store, &mailbox->object, &mailbox_class, record->word[0]);
    return true;
}

void mailbox_destroy(struct mailbox *mailbox) {
    struct store *store = store_of(mailbox);
    MAP_DRAIN (filter, &mailbox->filters, struct filter) filter_destroy(filter);
    table_clear(&mailbox->flights);
    table_clear(&mailbox->receipts);
    object_end(store, &mailbox->object);
    timer_set(&mailbox->space->broker->timers, &mailbox->expiry, NEVER);
    map_remove(store->env, &mailbox->space->mailboxes, &mailbox->node);
    mem_free(store->env, mailbox->index);
    mem_free(store->env, mailbox);
}

struct mailbox *mailbox_attach(struct namespace *space, slice name, bool afresh, uint64_t lifetime_ms, void *client) {
    struct store *store = &space->broker->store;
    struct mailbox *mailbox = mailbox_find(space, name);
    struct will *will = will_find(space, name);
    if (mailbox && afresh) mailbox_delete(mailbox);
    if (mailbox && !afresh) {
        if (will) will_cancel(will);
    } else {
        if (will) will_set_off(will, 0);
        store_create(store, &space->object, lifetime_ms == 0,
                     RECORD(NAMESPACE_ADD_MAILBOX, {object_new_id(store)}, {name}));
        mailbox = mailbox_find(space, name);
    }
    change(mailbox, RECORD(MAILBOX_TIMES, {lifetime_ms}));
    mailbox->client = client;
    return mailbox;
}

void mailbox_detach(struct mailbox *mailbox, uint64_t lifetime_ms) {
    struct will *will = will_find(mailbox->space, node_name(&mailbox->node));
    uint64_t expires_ms = add_saturating(store_of(mailbox)->env->now_ms, lifetime_ms);
    mailbox->client = NULL;
    if (lifetime_ms)
        change(mailbox, RECORD(MAILBOX_TIMES, {lifetime_ms, expires_ms}));
    else
        mailbox_delete(mailbox);
    if (will) will_set_off(will, lifetime_ms);
}

static void orphan_in(struct namespace *space) {
    struct env *env = space->broker->env;
    struct buf attached = {0};
    groups_delete_deserted(space);
    MAP_EACH (mailbox, &space->mailboxes, struct mailbox)
        if (!mailbox->expires_ms) BUF_PUSH(env, &attached, struct mailbox *, mailbox);
    for (size_t i = 0; i < BUF_COUNT(&attached, struct mailbox *); i++) {
        struct mailbox *mailbox = BUF_ITEMS(&attached, struct mailbox *)[i];
        mailbox_detach(mailbox, mailbox->lifetime_ms);
    }
    buf_free(env, &attached);
    wills_set_off_unarmed(space);
}

void mailboxes_orphan(struct broker *broker) {
    MAP_EACH (space, &broker->namespaces, struct namespace) orphan_in(space);
}

struct flight *flight_find(const struct mailbox *mailbox, uint64_t id) {
    return table_find(&mailbox->flights, &id, &(struct place){0});
}

struct flight *flight_set(struct mailbox *mailbox, uint64_t id, enum flight_stage stage, uint64_t offset) {
    change(mailbox, RECORD(MAILBOX_SET_FLIGHT, {id, stage, offset + 1}));
    return flight_find(mailbox, id);
}

void flight_end(struct mailbox *mailbox, uint64_t id) { change(mailbox, RECORD(MAILBOX_END_FLIGHT, {id})); }

bool receipt_exists(const struct mailbox *mailbox, uint64_t id) {
    return table_find(&mailbox->receipts, &id, &(struct place){0});
}

void receipt_add(struct mailbox *mailbox, uint64_t id) { change(mailbox, RECORD(MAILBOX_ADD_RECEIPT, {id})); }

void receipt_remove(struct mailbox *mailbox, uint64_t id) { change(mailbox, RECORD(MAILBOX_REMOVE_RECEIPT, {id})); }
