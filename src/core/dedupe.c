#include "core/dedupe.h"

#include <xxhash.h>

#include "store/view.h"

static const struct dedupe_window default_window = {.seconds = 100, .count = 100};

/* To a topic: TOPIC_DEDUPE_WINDOW {seconds, count, added} and TOPIC_ADD_PRODUCER {id} {name}. To a producer: */
enum {
    PRODUCER_REMEMBER = RECORD_OWN_FIRST, /* struct sent */
    PRODUCER_EXPIRE,                      /* {time}: forgets what was sent before it. */
};

struct dedupe {
    struct dedupe_summary summary;
    struct map producers;
};

struct sent {
    uint64_t offset;
    struct fingerprint print;
    struct message_id id;
    uint64_t time_ms;
};

struct recalled {
    struct fingerprint print;
    struct message_id id;
};

/* It exists while it has a message to remember. */
struct producer {
    struct object object;
    struct map_node node;
    struct topic *topic;
    struct table sent;
    struct view by_print;
    struct timer expiry;
};

static const struct table_shape sent_shape = {
    .tag = 1, .words = WORDS_IN(struct sent), .key_words = 1, .saved_words = WORDS_IN(struct sent)};
static const struct view_shape by_print_shape = {{.words = WORDS_IN(struct recalled), .key_words = 2}, {1, 2, 3, 4}};

struct fingerprint fingerprint_of(slice bytes) {
    XXH128_hash_t hash = XXH3_128bits(bytes.ptr, bytes.len);
    return (struct fingerprint){hash.low64, hash.high64};
}

struct dedupe_summary dedupe_summary(const struct topic *topic) {
    if (!topic->dedupe) return (struct dedupe_summary){.window = default_window};
    struct dedupe_summary summary = topic->dedupe->summary;
    summary.producers = topic->dedupe->producers.count;
    MAP_EACH (producer, &topic->dedupe->producers, struct producer) summary.remembered += producer->sent.rows;
    return summary;
}

static void destroy_producer(struct producer *producer) {
    struct store *store = topic_store(producer->topic);
    timer_set(&topic_broker(producer->topic)->timers, &producer->expiry, NEVER);
    table_clear(&producer->sent);
    table_clear(&producer->by_print.table);
    object_end(store, &producer->object);
    map_remove(store->env, &producer->topic->dedupe->producers, &producer->node);
    mem_free(store->env, producer);
}

static uint64_t window_ms(const struct producer *producer) {
    return producer->topic->dedupe->summary.window.seconds * 1000;
}

static const struct sent *oldest(const struct producer *producer) {
    return table_first(&producer->sent, &(struct place){0});
}

static void forget_oldest(struct producer *producer) {
    view_remove(&producer->by_print, oldest(producer));
    table_remove(&producer->sent, &(struct place){0});
}

static void on_expiry(struct timer *timer) {
    struct producer *producer = CONTAINER_OF(timer, struct producer, expiry);
    struct store *store = topic_store(producer->topic);
    store_change(store, &producer->object, RECORD(PRODUCER_EXPIRE, {store->env->now_ms + 1 - window_ms(producer)}));
}

static bool apply_to_producer(struct object *object, const struct record *record) {
    struct producer *producer = CONTAINER_OF(object, struct producer, object);
    struct dedupe_summary *summary = &producer->topic->dedupe->summary;
    const uint64_t *word = record->word;
    if (record->type == PRODUCER_REMEMBER) {
        unit_touch(topic_store(producer->topic), &producer->topic->object.unit);
        summary->added++;
        struct sent sent = {word[0], {word[1], word[2]}, {word[3], word[4]}, word[5]};
        view_insert(&producer->by_print, table_put(&producer->sent, &sent));
        if (producer->sent.rows > summary->window.count) forget_oldest(producer);
    } else if (record->type == PRODUCER_EXPIRE) {
        while (oldest(producer) && oldest(producer)->time_ms < word[0]) forget_oldest(producer);
    } else if (!table_restore(&producer->sent, record)) {
        return false;
    }
    if (oldest(producer)) /* Rounded up, so that a busy producer costs few records. */
        timer_set(&topic_broker(producer->topic)->timers, &producer->expiry,
                  roundup(oldest(producer)->time_ms + window_ms(producer), 100));
    else
        destroy_producer(producer);
    return true;
}

static void save_producer(struct unit *unit, struct store *store) {
    struct producer *producer = CONTAINER_OF(unit, struct producer, object.unit);
    unit_touch(store, &producer->topic->object.unit);
    store_save(store, producer->topic->object.id,
               RECORD(TOPIC_ADD_PRODUCER, {producer->object.id}, {node_name(&producer->node)}));
}

static const struct unit_class producer_class = {.save = save_producer, .apply = apply_to_producer};

static struct producer *find_producer(const struct topic *topic, slice name) {
    if (!topic->dedupe) return NULL;
    return MAP_FIND(&topic->dedupe->producers, hash_name(topic_store(topic)->env, name), struct producer);
}

void dedupe_free(struct topic *topic) {
    if (!topic->dedupe) return;
    MAP_DRAIN (producer, &topic->dedupe->producers, struct producer) destroy_producer(producer);
    mem_free(topic_store(topic)->env, topic->dedupe);
    topic->dedupe = NULL;
}

static void reset(struct topic *topic, struct dedupe_window window, uint64_t added) {
    uint64_t duplicates = topic->dedupe ? topic->dedupe->summary.duplicates : 0;
    dedupe_free(topic);
    topic->dedupe = mem_alloc(topic_store(topic)->env, sizeof *topic->dedupe);
    *topic->dedupe = (struct dedupe){.summary = {.window = window, .added = added, .duplicates = duplicates}};
}

bool dedupe_apply(struct topic *topic, const struct record *record) {
    struct store *store = topic_store(topic);
    if (record->type == TOPIC_DEDUPE_WINDOW) {
        reset(topic, (struct dedupe_window){record->word[0], record->word[1]}, record->word[2]);
        return true;
    }
    if (!object_id_is_free(store, record->word[0]) || find_producer(topic, record->text[0])) return false;
    if (!topic->dedupe) reset(topic, default_window, 0);
    struct producer *producer =
        MAP_ADD(store->env, &topic->dedupe->producers, hash_name(store->env, record->text[0]), struct producer);
    producer->topic = topic;
    producer->expiry.fire = on_expiry;
    object_begin(store, &producer->object, &producer_class, record->word[0]);
    table_init(&producer->sent, store, &sent_shape, &producer->object);
    view_init(&producer->by_print, store, &by_print_shape);
    return true;
}

void dedupe_save(struct topic *topic) {
    const struct dedupe_summary *summary = &topic->dedupe->summary;
    store_save(topic_store(topic), topic->object.id,
               RECORD(TOPIC_DEDUPE_WINDOW, {summary->window.seconds, summary->window.count, summary->added}));
}

void dedupe_set_window(struct topic *topic, struct dedupe_window window) {
    struct dedupe_summary summary = dedupe_summary(topic);
    if (window.seconds != summary.window.seconds || window.count != summary.window.count)
        store_change(topic_store(topic), &topic->object,
                     RECORD(TOPIC_DEDUPE_WINDOW, {window.seconds, window.count, summary.added}));
}

bool dedupe_recall(struct topic *topic, slice name, struct fingerprint print, struct message_id *id) {
    struct producer *producer = find_producer(topic, name);
    struct place at;
    const struct recalled *found =
        producer ? table_find(view_of(&producer->by_print, &producer->sent), &print, &at) : NULL;
    if (!found) return false;
    topic->dedupe->summary.duplicates++;
    *id = found->id;
    return true;
}

void dedupe_remember(struct topic *topic, slice name, struct fingerprint print) {
    struct store *store = topic_store(topic);
    const struct backlog *backlog = &topic->backlog;
    if (!find_producer(topic, name))
        store_change(store, &topic->object, RECORD(TOPIC_ADD_PRODUCER, {object_new_id(store)}, {name}));
    store_change(store, &find_producer(topic, name)->object,
                 RECORD(PRODUCER_REMEMBER, {backlog->end - 1, print.low, print.high, backlog->last_id.ms,
                                            backlog->last_id.seq, backlog->last_time_ms}));
}
