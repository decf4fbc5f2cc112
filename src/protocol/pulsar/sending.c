/* sending.c: messages on their way in. A parcel is stored as it came; only chunks are first put together. */
#include "base/crc.h"
#include "protocol/pulsar/peer.h"

enum { HOUR_MS = 3600000, SEQUENCE_KEPT_HOURS = 7 };

struct sent {
    const Pb__Send *send;
    struct producer *producer;
    struct topic *topic; /* NULL if it is non-persistent. */
    struct parcel parcel;
    struct appended appended;
};

static bool unpack(struct peer *peer, struct sent *sent) {
    struct cursor in = {peer->payload};
    bool has_checksum = take_be(&in, 2) == CHECKSUM_MAGIC;
    sent->appended = (struct appended){.encoding = ENCODING_PARCEL, .rest = in.rest};
    if (!has_checksum) return peer_refuse(peer, NOT_ALLOWED_ERROR, "a message must have a checksum");
    uint64_t checksum = take_be(&in, 4);
    if (in.failed || checksum != crc32c(0, in.rest))
        return peer_refuse(peer, CHECKSUM_ERROR, "the message fails its checksum");
    if (!parcel_decode(&peer->pulsar->commands, sent->appended.rest, &sent->parcel))
        return peer_refuse(peer, NOT_ALLOWED_ERROR, "the message's metadata is malformed");
    const Pb__Metadata *metadata = sent->parcel.metadata;
    if (sent->send->has_transaction || metadata->has_transaction)
        return peer_refuse(peer, NOT_ALLOWED_ERROR, NO_TRANSACTIONS);
    if (metadata->has_marker_type)
        return peer_refuse(peer, NOT_ALLOWED_ERROR, "weir does not support replication markers");
    if (metadata->has_batch_count && (metadata->batch_count < 1 || metadata->batch_count > BATCH_MAX))
        return peer_refuse(peer, NOT_ALLOWED_ERROR, "a batch may have 1 to %d messages", BATCH_MAX);
    /* To show it to another protocol takes three times its size. */
    size_t open_max =
        MIN(PARCEL_OPEN_MAX, MAX(peer->visitor.broker->options.memory_limit / 4, sent->parcel.payload.len));
    if (metadata->uncompressed_size > open_max || (uint32_t)metadata->chunks_size > open_max)
        return peer_refuse(peer, NOT_ALLOWED_ERROR, "a message or batch may take %zu MiB, uncompressed%s",
                           open_max / MIB, open_max < PARCEL_OPEN_MAX ? " (a quarter of memory.limit)" : "");
    return true;
}

static bool add_chunk(struct peer *peer, struct sent *sent) {
    struct producer *producer = sent->producer;
    const Pb__Metadata *metadata = sent->parcel.metadata;
    if (metadata->n_encryption_keys > 0 || metadata->has_batch_count)
        return peer_refuse(peer, NOT_ALLOWED_ERROR, "weir does not support chunks that are encrypted or batched");
    if (producer->chunks.count == 0) buf_add(peer->env, &producer->chunks.uuid, slice_of_binary(metadata->chunk_uuid));
    if (metadata->chunk_number != producer->chunks.count ||
        !slice_equal(buf_slice(&producer->chunks.uuid), slice_of_binary(metadata->chunk_uuid)))
        return peer_refuse(peer, NOT_ALLOWED_ERROR,
                           "a producer must send a message's chunks in order, with none of another between");
    size_t size = buf_len(&producer->chunks.payload) + sent->parcel.payload.len;
    bool is_last = metadata->chunk_number >= metadata->chunk_count - 1;
    if (size > (size_t)metadata->chunks_size || (is_last && size < (size_t)metadata->chunks_size))
        return peer_refuse(peer, NOT_ALLOWED_ERROR, "a message's chunks must add up to the size that they state");
    buf_add(peer->env, &producer->chunks.payload, sent->parcel.payload);
    producer->chunks.count++;
    return true;
}

static void join_chunks(struct peer *peer, struct sent *sent) {
    Pb__Metadata *metadata = sent->parcel.metadata;
    metadata->has_chunk_uuid = metadata->has_chunk_count = metadata->has_chunks_size = metadata->has_chunk_number =
        false;
    sent->appended.rest = sent->parcel.payload = buf_slice(&sent->producer->chunks.payload);
    buf_clear(&peer->pulsar->head);
    parcel_encode_head(peer->env, &peer->pulsar->head, &sent->parcel);
    sent->appended.prefix = buf_slice(&peer->pulsar->head);
}

void producer_forget_chunks(struct producer *producer) {
    buf_free(producer->peer->env, &producer->chunks.uuid);
    buf_free(producer->peer->env, &producer->chunks.payload);
    producer->chunks.count = 0;
}

static void describe(struct peer *peer, struct sent *sent) {
    const Pb__Metadata *metadata = sent->parcel.metadata;
    slice key = parcel_key(&peer->pulsar->commands, metadata);
    if (key.ptr) sent->appended.slot = key_hash(key) % KEY_SLOTS + 1;
    if (metadata->batch_count > 1) sent->appended.span = (uint32_t)metadata->batch_count;
    sent->appended.delayed = metadata->deliver_at > (int64_t)peer->env->now_ms;
    if (sent->appended.delayed) sent->appended.due_ms = MIN((uint64_t)metadata->deliver_at, DUE_MAX);
}

/* A duplicate gets a receipt too, but no id. */
static bool store_parcel(struct peer *peer, struct sent *sent, Pb__Id *id) {
    struct topic *topic = sent->topic;
    describe(peer, sent);
    if (!topic) {
        feed_publish(peer->pulsar, sent->producer->space, sent->producer->channel, &sent->appended);
        id->ledger = id->entry = 0;
        return true;
    }
    struct note *next = sequence_note(sent->producer, topic, true);
    if (next && sent->send->sequence < next->number) return true;
    if (!topic_next_id(topic, &sent->appended.id) || sent->appended.id.seq > UINT64_MAX - BATCH_MAX)
        return peer_refuse(peer, NOT_ALLOWED_ERROR, "the topic has run out of stream ids");
    id->ledger = topic->object.id;
    id->entry = topic->backlog.end;
    topic_append(topic, &sent->appended);
    if (next)
        note_set(next, MAX(sent->send->sequence, sent->send->highest_sequence) + 1,
                 (peer->env->now_ms / HOUR_MS + SEQUENCE_KEPT_HOURS) * HOUR_MS);
    return true;
}

/* No chunk has a receipt until the whole is on disk, so a producer that reconnects sends them all again. */
static bool take(struct peer *peer, struct sent *sent) {
    const Pb__Send *send = sent->send;
    if (!unpack(peer, sent)) return false;
    int32_t count = MAX(sent->parcel.metadata->chunk_count, 1);
    if (count > 1 && !add_chunk(peer, sent)) return false;
    if (count > 1 && sent->producer->chunks.count < count) return true;
    if (count > 1) join_chunks(peer, sent);
    Pb__Id *id = PB(Id, id, NO_ENTRY, NO_ENTRY);
    if (!store_parcel(peer, sent, id)) return false;
    for (int32_t i = 0; i < count; i++)
        peer_tell(peer, SEND_RECEIPT, PB(Receipt, receipt, send->id, send->sequence, id, send->highest_sequence));
    if (count > 1) producer_forget_chunks(sent->producer);
    return true;
}

/* A producer that cannot be taken is closed rather than kept waiting, since consumers share its connection.
 * What it sends until it learns of that is passed over, without a receipt. */
void on_send(struct peer *peer, const void *command) {
    struct sent sent = {command};
    sent.producer = MAP_FIND(&peer->producers, hash_id(&sent.send->id), struct producer);
    if (!sent.producer || !sent.producer->ready) return;
    sent.topic = producer_topic(sent.producer);
    if ((sent.producer->topic && !sent.topic) || !check_room(peer, sent.topic, peer->payload.len)) {
        if (!peer->visitor.repeat) producer_evict(sent.producer);
        return;
    }
    if (!take(peer, &sent)) {
        producer_forget_chunks(sent.producer);
        peer_tell(
            peer, SEND_ERROR,
            PB(SendFailure, send_failure, sent.send->id, sent.send->sequence, peer->error, peer_error_text(peer)));
    }
    if (sent.topic && sent.topic->queue) broker_dispatch(peer_broker(peer)); /* For its limits. */
}
