/* outlets.c: where a flood of messages gathers on its way to a topic. Only a broker in memory has any: with a data
 * folder, a publish waits for the disk anyway. */
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "embed/embed.h"

enum { PROBES = 4 };

static uint32_t key_for(slice name) { return (uint32_t)XXH3_64bits(name.ptr, name.len) | 1U << 31; }

/* One of the places where an outlet with that key may be, and whose key is `wanted`. It may be another name's. */
static struct outlet *probe(weir *w, uint32_t key, uint32_t wanted) {
    for (uint32_t i = key; i != key + PROBES; i++)
        if (atomic_load_explicit(&w->outlet_keys[i % OUTLETS], memory_order_relaxed) == wanted)
            return &w->outlets[i % OUTLETS];
    return NULL;
}

static bool is_for(const struct outlet *outlet, slice name) {
    return slice_equal((slice){outlet->name, outlet->name_len}, name);
}

bool outlet_take(weir *w, slice name, const weir_message *message) {
    uint32_t key = key_for(name);
    struct outlet *outlet = probe(w, key, key);
    if (!outlet) return false;
    latch_shut(&outlet->latch);
    bool taken = outlet->room > 0 && is_for(outlet, name) && bundle_add(outlet->bodies, message);
    outlet->room -= taken;
    latch_open(&outlet->latch);
    return taken;
}

/* What an outlet takes has been promised, so it gets only room that nobody else can use up meanwhile. */
static uint32_t room_to_promise(weir *w, const struct topic *topic) {
    struct store *store = &broker_of(w)->store;
    if (!topic_takes_bodies(topic) || (topic->capacity && w->listening) || space_is_low(store) ||
        store_lags(store, true) || broker_memory_full(broker_of(w)))
        return 0;
    return (uint32_t)MIN(topic_room(topic), BODIES_COUNT_MAX);
}

static void flush(weir *w, struct outlet *outlet, bool stays_open) {
    struct topic *topic = OBJECT_FIND(&broker_of(w)->store, outlet->topic_id, &topic_class, struct topic);
    uint32_t room = topic && stays_open ? room_to_promise(w, topic) : 0;
    latch_shut(&outlet->latch);
    struct bodies *gathered = outlet->bodies;
    outlet->bodies = w->spare;
    outlet->room = room - (topic && topic->capacity ? MIN(room, gathered->count) : 0);
    latch_open(&outlet->latch);
    w->spare = gathered;
    outlet->flushed += gathered->count;
    if (topic) topic_append_bodies(topic, gathered); /* Otherwise they went with it. */
    gathered->count = gathered->size = 0;
}

static struct outlet *find(weir *w, slice name) {
    uint32_t key = w->open_outlets ? key_for(name) : 0;
    struct outlet *outlet = key ? probe(w, key, key) : NULL;
    return outlet && is_for(outlet, name) ? outlet : NULL;
}

void outlet_flush(weir *w, slice name, bool stays_open) {
    struct outlet *outlet = find(w, name);
    if (outlet) flush(w, outlet, stays_open);
}

static struct outlet *open_outlet(weir *w, slice name) {
    uint32_t key = key_for(name);
    struct outlet *outlet = probe(w, key, key) ? NULL : probe(w, key, 0);
    if (!outlet) return NULL;
    latch_shut(&outlet->latch);
    outlet->bodies = mem_alloc(&w->env, sizeof *outlet->bodies);
    outlet->bodies->count = outlet->bodies->size = 0;
    outlet->name_len = (uint32_t)(slice_copy(outlet->name, name) - outlet->name);
    latch_open(&outlet->latch);
    outlet->flushed = EBB_MESSAGES;
    w->outlet_keys[outlet - w->outlets] = key;
    w->open_outlets++;
    return outlet;
}

void outlet_offer(weir *w, struct topic *topic) {
    if (!broker_of(w)->store.options.in_memory) return;
    struct outlet *outlet = find(w, node_name(&topic->node));
    if (!outlet && turn_is_flooded(w)) outlet = open_outlet(w, node_name(&topic->node));
    if (!outlet) return;
    outlet->topic_id = topic->object.id;
    flush(w, outlet, true);
}

void outlets_look(weir *w, bool close_all) {
    for (size_t i = 0; i < OUTLETS; i++) {
        struct outlet *outlet = &w->outlets[i];
        if (!w->outlet_keys[i]) continue;
        flush(w, outlet, true);
        bool has_ebbed = outlet->flushed < EBB_MESSAGES;
        outlet->flushed = 0;
        if (!has_ebbed && !close_all) continue;
        flush(w, outlet, false);
        mem_free(&w->env, outlet->bodies);
        w->outlet_keys[i] = 0;
        w->open_outlets--;
    }
}
