#include "core/routing/forecast.h"

struct share {
    struct map_node node; /* Named by its topic's id. */
    uint64_t count, bytes;
};

enum { ENTRY_BYTES = 64 }; /* More than a block takes for a message, besides its letter. */

bool forecast_add_copy(struct forecast *forecast, struct broker *broker, const struct letter *letter) {
    forecast->largest = MAX(forecast->largest, letter_size(letter));
    forecast->total += letter_size(letter) + ENTRY_BYTES;
    return !copies_lack_memory(broker, forecast->largest, forecast->total);
}

static bool fits(struct forecast *forecast, const struct topic *topic, const struct letter *letter) {
    struct env *env = topic_broker(topic)->env;
    struct share *share = MAP_FIND(&forecast->shares, hash_id(&topic->object.id), struct share);
    if (!share) share = MAP_ADD(env, &forecast->shares, hash_id(&topic->object.id), struct share);
    share->count++;
    share->bytes += letter->body.len;
    return share->count <= topic_room(topic) && !topic_refuses(topic, share->bytes) &&
           forecast_add_copy(forecast, topic_broker(topic), letter);
}

const struct topic *forecast_add(struct forecast *forecast, struct namespace *space, const struct posting *posting) {
    struct buf *topics = &space->broker->routing.topics;
    route(space, posting, topics);
    for (size_t i = 0; i < BUF_COUNT(topics, struct topic *); i++) {
        const struct topic *topic = BUF_ITEMS(topics, struct topic *)[i];
        if (topic_selects(topic, &posting->letter) && !fits(forecast, topic, &posting->letter)) return topic;
    }
    return NULL;
}

void forecast_clear(struct env *env, struct forecast *forecast) {
    MAP_DRAIN (share, &forecast->shares, struct share) {
        map_remove(env, &forecast->shares, &share->node);
        mem_free(env, share);
    }
    forecast->largest = forecast->total = 0;
}
