#include "core/routing/wildcards.h"

#include "base/text.h"

slice wildcards_translate(slice name, char room[PATTERN_ROOM], bool *has_wildcard) {
    char *to = room;
    *has_wildcard = false;
    while (name.ptr) {
        slice word = take_item(&name, '.');
        bool is_rest = slice_equal(word, S(">"));
        *has_wildcard |= is_rest || slice_equal(word, S("*"));
        if (is_rest) return slice_between(room, slice_copy(to, S("#")));
        if (slice_equal(word, S("#")) || (word.len > 0 && word.ptr[0] == '\\')) *to++ = '\\';
        to = slice_copy(to, word);
        if (name.ptr) *to++ = '.';
    }
    return slice_between(room, to);
}

slice virtual_topic_of(slice name) {
    if (!slice_equal(take_item(&name, '.'), S("Consumer")) || take_item(&name, '.').len == 0) return (slice){0};
    slice topic = name;
    return slice_equal(take_item(&name, '.'), S("VirtualTopic")) && name.len > 0 ? topic : (slice){0};
}

bool is_virtual_consumer(slice queue_name) { return virtual_topic_of(queue_name).ptr; }

static void tell_watch(struct word_filing *filing, void *queue) {
    struct queue_watch *watch = CONTAINER_OF(filing, struct queue_watch, filing);
    watch->found(watch, queue);
}

static void tell_watches(struct word_trie *watches, struct queue *queue) {
    if (watches->root && !(queue->flags & (QUEUE_EXCLUSIVE | QUEUE_AUTO_DELETE)))
        word_trie_search(topic_broker(queue->topic)->env, watches, queue_name(queue), tell_watch, queue);
}

static void tell_abroad(struct namespace *space, const struct queue_watch *watch, int change) {
    struct abroad *abroad = space->broker->abroad;
    if (abroad) abroad->watched(abroad, space, watch->pattern, change);
}

void queue_watch_begin(struct namespace *space, struct queue_watch *watch, slice pattern) {
    struct env *env = space->broker->env;
    struct word_trie alone = {.escapes = true};
    word_trie_add(env, &alone, &watch->filing, pattern);
    MAP_EACH (topic, &space->topics, struct topic)
        if (topic->queue) tell_watches(&alone, topic->queue);
    word_trie_remove(env, &alone, &watch->filing);
    space->queue_watches.escapes = true;
    word_trie_add(env, &space->queue_watches, &watch->filing, pattern);
    if (watch->is_proxy) return;
    watch->pattern = mem_copy(env, pattern);
    list_append(&space->watches, &watch->link);
    tell_abroad(space, watch, 1);
}

void queue_watch_end(struct namespace *space, struct queue_watch *watch) {
    word_trie_remove(space->broker->env, &space->queue_watches, &watch->filing);
    if (watch->is_proxy) return;
    tell_abroad(space, watch, -1);
    link_remove(&watch->link);
    mem_free(space->broker->env, watch->pattern.ptr);
}

void wildcards_note_queue(struct queue *queue) {
    if (!(queue->topic->flags & TOPIC_LISTED)) return;
    slice topic = virtual_topic_of(queue_name(queue));
    char room[PATTERN_ROOM];
    slice pattern = topic.ptr && topic.len <= SHORT_TEXT_MAX ? wildcards_translate(topic, room, &(bool){false}) : S("");
    if (pattern.len > 0 && pattern.len <= DURABLE_PATTERN_MAX) durable_bind(queue, pattern);
    tell_watches(&queue->topic->space->queue_watches, queue);
}
