/* acks.c: acknowledgements, and messages that are given back. */
#include "protocol/pulsar/peer.h"

/* What the consumer does not hold may be from before it reconnected. */
void acks_flush(struct peer *peer) {
    struct pulsar_consumer *consumer = peer->acks.consumer;
    uint64_t from = peer->acks.from, to = peer->acks.to;
    peer->acks.consumer = NULL;
    if (consumer && tray_settle(&consumer->tray, from, to - 1, ACKNOWLEDGED) < to - from)
        dispatcher_acknowledge(consumer->receiver.dispatcher, from, to);
}

static void acknowledge(struct pulsar_consumer *consumer, uint64_t from, uint64_t to) {
    struct peer *peer = consumer->peer;
    if (from >= to) return;
    if (peer->acks.consumer != consumer || peer->acks.to != from) {
        acks_flush(peer);
        peer->acks.consumer = consumer;
        peer->acks.from = from;
    }
    peer->acks.to = to;
}

static bool is_in_topic(const Pb__Id *id, const struct topic *topic) {
    return id->ledger == topic->object.id && id->entry < topic->backlog.end;
}

/* How many messages the id stands for, if the consumer holds any of them; or 0. */
static uint32_t held_span(const struct pulsar_consumer *consumer, const Pb__Id *id) {
    const struct delivery *held = tray_find(&consumer->tray, id->entry);
    return held && held->offset - held->member == id->entry ? MAX(held->span, 1U) : 0;
}

static bool find_span(struct pulsar_consumer *consumer, const Pb__Id *id, uint32_t *span) {
    struct topic *topic = subscription_of(consumer)->topic;
    struct entry entry;
    if ((*span = held_span(consumer, id))) return true;
    uint64_t live = backlog_next(&topic->backlog, id->entry);
    if (live == topic->backlog.end || live - id->entry > BATCH_MAX) return true;
    if (!fetch_entry(consumer->peer, topic, live, &entry)) return false;
    if (live - entry.member == id->entry) *span = entry_span(&entry);
    return true;
}

/* Doing it twice does no harm, should it have to wait for the disk halfway. */
static bool take_ack(struct peer *peer, const Pb__Ack *ack) {
    struct pulsar_consumer *consumer = find_consumer(peer, ack->id);
    if (!consumer) return false;
    if (ack->has_transaction) return peer_refuse(peer, NOT_ALLOWED_ERROR, NO_TRANSACTIONS);
    if (ack->cumulative && (consumer->receiver.sharing == SHARED || consumer->receiver.sharing == SHARED_BY_KEY))
        return peer_refuse(peer, NOT_ALLOWED_ERROR, "a shared subscription takes no cumulative acknowledgement");
    for (size_t i = 0; i < ack->n_messages; i++) {
        const Pb__Id *id = ack->messages[i];
        uint32_t span;
        if (!is_in_topic(id, subscription_of(consumer)->topic)) continue;
        if (!find_span(consumer, id, &span)) return false;
        if (ack->has_unreadable) { /* The client has thrown it away unseen. */
            if (span) tray_settle(&consumer->tray, id->entry, id->entry + span - 1, REJECTED);
            continue;
        }
        /* An id within a batch is a client's way of saying: all before the next batch. */
        if (ack->cumulative) acknowledge(consumer, 0, id->entry + (span == 0));
        if (id->n_unacknowledged == 0) acknowledge(consumer, id->entry, id->entry + span);
        for (uint32_t member = 0; id->n_unacknowledged > 0 && member < span; member++)
            if (!is_unacknowledged(id, member)) acknowledge(consumer, id->entry + member, id->entry + member + 1);
    }
    return true;
}

void on_ack(struct peer *peer, const void *command) {
    const Pb__Ack *ack = command;
    bool failed = !take_ack(peer, ack);
    if (!ack->has_request || peer->visitor.repeat) return;
    acks_flush(peer);
    peer_tell(peer, ACK_RESPONSE,
              PB(Acked, acked, ack->id, failed, peer->error, failed, peer_error_text(peer), ack->request));
}

void on_redeliver(struct peer *peer, const void *command) {
    const Pb__Redeliver *asked = command;
    struct pulsar_consumer *consumer = find_consumer(peer, asked->id);
    if (!consumer) return;
    if (asked->has_epoch) consumer->epoch = asked->epoch;
    consumer->has_epoch |= asked->has_epoch;
    if (asked->n_messages == 0) tray_settle(&consumer->tray, 0, UINT64_MAX, RETURNED);
    for (size_t i = 0; i < asked->n_messages; i++) {
        const Pb__Id *id = asked->messages[i];
        uint32_t span = is_in_topic(id, subscription_of(consumer)->topic) ? held_span(consumer, id) : 0;
        if (span) tray_settle(&consumer->tray, id->entry, id->entry + span - 1, RETURNED);
    }
}
