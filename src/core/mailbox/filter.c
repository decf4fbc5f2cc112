/* filter.c: what a mailbox subscribes to, and the groups that shared filters form. */
#include "base/text.h"
#include "core/mailbox/mailbox.h"
#include "core/routing/durable.h"

#define GROUP_PREFIX S("group:")

enum { FILTER_DELETE = RECORD_OWN_FIRST, FILTER_OPTIONS /* {0, flags, quality, identifier} */ };

/* Counted from the filters, and so not saved. */
struct group {
    struct map_node node;
    size_t members;
};

static struct store *store_of(const struct mailbox *mailbox) { return &mailbox->space->broker->store; }

static bool is_shared(const struct filter *filter) { return filter->options.flags & FILTER_SHARED; }

static struct group *group_named(const struct namespace *space, slice name) {
    return MAP_FIND(&space->groups, hash_name(space->broker->env, name), struct group);
}

static struct filter_options options_in(const struct record *record) {
    return (struct filter_options){(uint32_t)record->word[3], (uint8_t)record->word[2], (uint8_t)record->word[1]};
}

static bool apply(struct object *object, const struct record *record) {
    struct filter *filter = CONTAINER_OF(object, struct filter, object);
    bool changes_kind = (options_in(record).flags ^ filter->options.flags) & FILTER_SHARED;
    if (record->type == FILTER_OPTIONS && changes_kind) return false; /* Its group's count would be wrong. */
    if (record->type == FILTER_OPTIONS) filter->options = options_in(record);
    if (record->type == FILTER_DELETE) filter_destroy(filter);
    return record->type == FILTER_OPTIONS || record->type == FILTER_DELETE;
}

static void save(struct unit *unit, struct store *store) {
    struct filter *filter = CONTAINER_OF(unit, struct filter, object.unit);
    struct filter_options options = filter->options;
    unit_touch(store, &filter->mailbox->object.unit);
    store_save(store, filter->mailbox->object.id,
               RECORD(MAILBOX_ADD_FILTER, {filter->object.id, options.flags, options.quality, options.identifier},
                      {node_name(&filter->node), filter->pattern}));
}

static const struct unit_class filter_class = {.save = save, .apply = apply};

struct filter *filter_find(const struct mailbox *mailbox, slice name) {
    return MAP_FIND(&mailbox->filters, hash_name(store_of(mailbox)->env, name), struct filter);
}

bool filter_apply_create(struct mailbox *mailbox, const struct record *record) {
    struct store *store = store_of(mailbox);
    struct hashed name = hash_name(store->env, record->text[0]);
    if (!object_id_is_free(store, record->word[0]) || map_find(&mailbox->filters, name)) return false;
    struct filter *filter = MAP_ADD(store->env, &mailbox->filters, name, struct filter);
    filter->mailbox = mailbox;
    filter->pattern = mem_copy(store->env, record->text[1]);
    filter->options = options_in(record);
    object_begin(store, &filter->object, &filter_class, record->word[0]);
    if (is_shared(filter)) {
        struct group *group = group_named(mailbox->space, name.name);
        (group ? group : MAP_ADD(store->env, &mailbox->space->groups, name, struct group))->members++;
    } else if (mailbox->index) {
        word_trie_add(store->env, mailbox->index, &filter->filing, filter->pattern);
    }
    return true;
}

void filter_destroy(struct filter *filter) {
    struct mailbox *mailbox = filter->mailbox;
    struct store *store = store_of(mailbox);
    struct group *group = is_shared(filter) ? group_named(mailbox->space, node_name(&filter->node)) : NULL;
    object_end(store, &filter->object);
    if (group && --group->members == 0) {
        map_remove(store->env, &mailbox->space->groups, &group->node);
        mem_free(store->env, group);
    }
    if (filter->filing.under) word_trie_remove(store->env, mailbox->index, &filter->filing);
    map_remove(store->env, &mailbox->filters, &filter->node);
    mem_free(store->env, filter->pattern.ptr);
    mem_free(store->env, filter);
}

struct queue *filter_group(const struct filter *filter) {
    struct namespace *space = filter->mailbox->space;
    struct buf name = {0};
    buf_add(space->broker->env, &name, GROUP_PREFIX);
    buf_add(space->broker->env, &name, node_name(&filter->node));
    struct queue *queue = durable_find(space, buf_slice(&name));
    if (!queue) durable_bind(queue = durable_create(space, buf_slice(&name), S("")), filter->pattern);
    buf_free(space->broker->env, &name);
    return queue;
}

static void delete_if_deserted(struct queue *queue) {
    slice name = queue_name(queue);
    if (take_prefix(&name, GROUP_PREFIX) && !group_named(queue->topic->space, name)) durable_delete(queue);
}

void groups_delete_deserted(struct namespace *space) {
    LIST_EACH (topic, &space->all_topics, struct topic, link)
        if (topic->flags & TOPIC_OF_DURABLE && topic->queue) delete_if_deserted(topic->queue);
}

struct filter *filter_set(struct mailbox *mailbox, slice name, slice pattern, struct filter_options options) {
    struct store *store = store_of(mailbox);
    struct filter *filter = filter_find(mailbox, name);
    bool was_stored = filter && filter_is_stored(filter);
    if (filter) {
        store_change(store, &filter->object,
                     RECORD(FILTER_OPTIONS, {0, options.flags, options.quality, options.identifier}));
    } else {
        store_change(store, &mailbox->object,
                     RECORD(MAILBOX_ADD_FILTER,
                            {object_new_id(store), options.flags, options.quality, options.identifier},
                            {name, pattern}));
        filter = filter_find(mailbox, name);
    }
    if (filter_is_stored(filter) != was_stored)
        (was_stored ? durable_unbind : durable_bind)(mailbox_open_inbox(mailbox), pattern);
    return filter;
}

void filter_delete(struct filter *filter) {
    struct queue *group = is_shared(filter) ? filter_group(filter) : NULL;
    if (filter_is_stored(filter)) durable_unbind(mailbox_open_inbox(filter->mailbox), filter->pattern);
    store_change(store_of(filter->mailbox), &filter->object, RECORD(FILTER_DELETE));
    if (group) delete_if_deserted(group);
}

void filters_search(struct mailbox *mailbox, slice channel, void (*visit)(struct word_filing *, void *),
                    void *context) {
    struct env *env = store_of(mailbox)->env;
    if (!mailbox->index) {
        mailbox->index = mem_zalloc(env, sizeof *mailbox->index);
        mailbox->index->escapes = true;
        MAP_EACH (filter, &mailbox->filters, struct filter)
            if (!is_shared(filter)) word_trie_add(env, mailbox->index, &filter->filing, filter->pattern);
    }
    if (mailbox->index->root) word_trie_search(env, mailbox->index, channel, visit, context);
}
