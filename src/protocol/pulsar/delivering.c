/* delivering.c: messages on their way out. */
#include <inttypes.h>
#include <stdio.h>

#include "protocol/pulsar/peer.h"

static struct pulsar_consumer *consumer_of(struct receiver *receiver) {
    return CONTAINER_OF(receiver, struct pulsar_consumer, receiver);
}

static void send_parcel(struct peer *peer, const Pb__Delivery *command, const struct parcel *parcel) {
    struct buf *head = &peer->pulsar->head;
    buf_clear(head);
    parcel_encode_head(peer->env, head, parcel);
    peer_frame(peer, MESSAGE, command, buf_slice(head), parcel->payload);
}

/* All have the same id. The client spends a permit on each. */
static void send_in_chunks(struct pulsar_consumer *consumer, const Pb__Delivery *command, struct parcel parcel) {
    size_t step = consumer->peer->pulsar->options.message_max / 2;
    slice whole = parcel.payload;
    char uuid[32];
    snprintf(uuid, sizeof uuid, "weir-%016" PRIx64, random_u64());
    Pb__Metadata *metadata = parcel.metadata;
    metadata->has_chunk_uuid = metadata->has_chunk_count = metadata->has_chunks_size = metadata->has_chunk_number =
        true;
    metadata->chunk_uuid = binary_of(slice_of(uuid));
    metadata->chunk_count = (int32_t)howmany(whole.len, step);
    metadata->chunks_size = (int32_t)whole.len;
    for (metadata->chunk_number = 0; slice_take(&whole, MIN(step, whole.len), &parcel.payload) && parcel.payload.len;
         metadata->chunk_number++)
        send_parcel(consumer->peer, command, &parcel);
    consumer->receiver.permits -= metadata->chunk_count - 1;
}

/* A client's limit on a frame counts the metadata too. */
static bool needs_chunks(const struct parcel *parcel, size_t message_max) {
    return parcel->payload.len > message_max / 2 && !parcel->metadata->has_batch_count &&
           !parcel->metadata->n_encryption_keys &&
           parcel->payload.len + protobuf_c_message_get_packed_size(&parcel->metadata->base) > message_max;
}

static void send_converted(struct pulsar_consumer *consumer, const Pb__Delivery *command, const struct entry *entry) {
    struct pulsar *pulsar = consumer->peer->pulsar;
    struct parcel parcel;
    if (entry->encoding == ENCODING_PARCEL) {
        parcel_decode(&pulsar->deliveries, entry->payload, &parcel);
    } else {
        struct letter letter = topic_letter(subscription_of(consumer)->topic, entry, &pulsar->converted);
        parcel = letter_as_parcel(&pulsar->deliveries, &letter, entry);
    }
    if (needs_chunks(&parcel, pulsar->options.message_max))
        send_in_chunks(consumer, command, parcel);
    else
        send_parcel(consumer->peer, command, &parcel);
    arena_reset(&pulsar->deliveries);
    if (pulsar->converted.capacity > MIB) buf_free(pulsar->broker->env, &pulsar->converted);
}

static void on_delivery(struct receiver *receiver, const struct handover *handover) {
    struct pulsar_consumer *consumer = consumer_of(receiver);
    struct peer *peer = consumer->peer;
    const struct entry *entry = handover->entry;
    uint32_t earlier = (uint32_t)MIN(handover->delivery->earlier, INT32_MAX);
    const Pb__Delivery *command =
        PB(Delivery, delivery, consumer->id,
           PB(Id, id, subscription_of(consumer)->topic->object.id, entry->offset - handover->delivery->member),
           earlier > 0, earlier, handover->members ? howmany(entry->span, 64) : 0, (int64_t *)handover->members,
           consumer->has_epoch, consumer->epoch);
    conn_hold_next(&peer->visitor.conn, handover->after_batch);
    if (entry->encoding == ENCODING_PARCEL && entry->payload.len <= peer->pulsar->options.message_max)
        peer_frame(peer, MESSAGE, command, entry->payload, (slice){0});
    else
        send_converted(consumer, command, entry);
}

static bool is_congested(struct tray *tray) {
    return conn_is_congested(&CONTAINER_OF(tray, struct pulsar_consumer, tray)->peer->visitor.conn);
}

static void on_cancelled(struct receiver *receiver) {
    struct pulsar_consumer *consumer = consumer_of(receiver);
    peer_tell(consumer->peer, CLOSE_CONSUMER, PB(About, about, consumer->id, UINT64_MAX));
    consumer_close(consumer, FORGOTTEN);
}

static void on_activated(struct receiver *receiver, bool active) {
    peer_tell(consumer_of(receiver)->peer, ACTIVE_CONSUMER_CHANGE,
              PB(Activity, activity, consumer_of(receiver)->id, active));
}

static void describe(struct tray *tray, struct receiver *receiver, struct holder *holder) {
    (void)receiver;
    const struct pulsar_consumer *consumer = CONTAINER_OF(tray, struct pulsar_consumer, tray);
    visitor_describe(&consumer->peer->visitor, consumer->name, holder);
}

const struct tray_calls pulsar_tray_calls = {
    .is_congested = is_congested,
    .deliver = on_delivery,
    .cancelled = on_cancelled,
    .activated = on_activated,
    .describe = describe,
};
