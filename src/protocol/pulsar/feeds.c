/* feeds.c: non-persistent topics. */
#include "core/routing/post.h"
#include "protocol/pulsar/peer.h"

/* It lasts as long as its subscription has consumers. */
struct feed {
    struct map_node node;
    struct listener listener;
    struct topic *topic;
    size_t consumer_count;
};

static void hear(struct listener *listener, const struct channel *via, const struct publication *publication) {
    (void)via;
    struct topic *topic = CONTAINER_OF(listener, struct feed, listener)->topic;
    if (publication->parcel && publication->member > 0) return;
    if (publication->letter && !publication->parcel) {
        post_to_topic(topic, publication->letter);
        return;
    }
    struct appended appended = publication->parcel
                                   ? *publication->parcel
                                   : (struct appended){.encoding = ENCODING_BODY, .rest = publication->body};
    if (topic_next_id(topic, &appended.id)) topic_append(topic, &appended);
}

struct topic *feed_join(struct pulsar_consumer *consumer, struct namespace *space, slice channel, slice subscription) {
    struct pulsar *pulsar = consumer->peer->pulsar;
    struct env *env = consumer->peer->env;
    uint64_t head[] = {space->object.id, channel.len};
    struct hashed key =
        hash_name(env, arena_join(&pulsar->commands, (slice[]){{(char *)head, sizeof head}, channel, subscription}, 3));
    struct feed *feed = MAP_FIND(&pulsar->feeds, key, struct feed);
    if (!feed) {
        feed = MAP_ADD(env, &pulsar->feeds, key, struct feed);
        feed->listener.hear = hear;
        feed->topic = topic_create(space, channel, TOPIC_TRANSIENT | TOPIC_INTERNAL | TOPIC_CONSUMED_ONCE);
        channels_join(&space->channels, &feed->listener, CHANNEL_NAME, channel);
    }
    feed->consumer_count++;
    consumer->feed = feed;
    return feed->topic;
}

void feed_leave(struct pulsar *pulsar, struct feed *feed) {
    if (--feed->consumer_count > 0) return;
    channels_leave_all(&feed->topic->space->channels, &feed->listener);
    topic_delete(feed->topic);
    map_remove(pulsar->broker->env, &pulsar->feeds, &feed->node);
    mem_free(pulsar->broker->env, feed);
}

void feed_publish(struct pulsar *pulsar, struct namespace *space, slice channel, const struct appended *parcel) {
    struct broker *broker = pulsar->broker;
    struct entry entry = {.offset = broker->stats.published,
                          .span = parcel->span,
                          .encoding = ENCODING_PARCEL,
                          .payload = parcel->prefix.len
                                         ? arena_join(&pulsar->commands, (slice[]){parcel->prefix, parcel->rest}, 2)
                                         : parcel->rest};
    for (uint32_t i = 0; i < entry_span(&entry); i++) {
        struct entry member = entry_member(entry, i);
        struct letter letter = message_as_letter(&broker->converter, 0, channel, &member, &pulsar->converted);
        if (channels_lead_to_queues(space) && route_from_channel(space, channel))
            post_from_channel(space, channel, letter.properties, letter.body);
        channels_publish(&space->channels, &(struct publication){channel, letter.body, &letter, parcel, i,
                                                                 .number = ++broker->stats.published});
    }
}
