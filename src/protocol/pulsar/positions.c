/* positions.c: message ids as places in a topic. */
#include "protocol/pulsar/peer.h"

bool fetch_entry(struct peer *peer, struct topic *topic, uint64_t offset, struct entry *entry) {
    if (!peer_read(peer, backlog_fetch(&topic->backlog, &peer->visitor.reader, offset, offset + 1, READ_HERE)))
        return false;
    *entry = entry_alone(backlog_entry(&topic->backlog, offset));
    return true;
}

/* Clients make up the id before a message by subtracting 1, which here may be within the batch before it.
 * An id with bits stands for the first member whose bit is set. */
bool offset_of_id(struct peer *peer, struct topic *topic, const Pb__Id *id, uint64_t *offset) {
    struct entry entry;
    if (id->ledger != topic->object.id) {
        *offset = (int64_t)id->ledger < (int64_t)topic->object.id ? 0 : topic->backlog.end;
        return true;
    }
    *offset = (int64_t)id->entry < 0 ? 0 : MIN(id->entry, topic->backlog.end);
    if (!backlog_has(&topic->backlog, *offset)) return true;
    if (!fetch_entry(peer, topic, *offset, &entry)) return false;
    uint32_t member = entry.member > 0 ? entry.span : 0;
    while (id->n_unacknowledged > 0 && member < entry_span(&entry) && !is_unacknowledged(id, member)) member++;
    *offset += member - entry.member;
    return true;
}

static bool seek(struct peer *peer, struct pulsar_consumer *consumer, const Pb__Seek *asked) {
    struct topic *topic = subscription_of(consumer)->topic;
    uint64_t offset;
    if (consumer->feed || consumer->receiver.dispatcher->queue)
        return peer_refuse(peer, NOT_ALLOWED_ERROR, "a non-persistent topic or an AMQP queue keeps nothing to seek in");
    if (asked->message
            ? !offset_of_id(peer, topic, asked->message, &offset)
            : !peer_read(peer, backlog_seek_time(&topic->backlog, &peer->visitor.reader, asked->time, &offset)))
        return false;
    dispatcher_seek(consumer->receiver.dispatcher, offset);
    return true;
}

void on_seek(struct peer *peer, const void *command) {
    const Pb__Seek *asked = command;
    struct pulsar_consumer *consumer = find_consumer(peer, asked->id);
    if (consumer && seek(peer, consumer, asked))
        peer_succeed(peer, asked->request);
    else
        peer_report(peer, ERROR, asked->request);
}

static bool find_last(struct peer *peer, struct topic *topic, Pb__Id *id) {
    struct entry entry;
    struct parcel parcel;
    id->ledger = topic->object.id;
    if (topic->backlog.length == 0) return true;
    if (!fetch_entry(peer, topic, backlog_previous(&topic->backlog, topic->backlog.end), &entry)) return false;
    id->entry = entry.offset - entry.member;
    id->batch_index = (int32_t)entry.member;
    id->has_batch_index = entry.encoding == ENCODING_PARCEL &&
                          parcel_decode(&peer->pulsar->commands, entry.payload, &parcel) &&
                          parcel.metadata->has_batch_count;
    return true;
}

void on_get_last_id(struct peer *peer, const void *command) {
    const Pb__About *asked = command;
    const struct pulsar_consumer *consumer = find_consumer(peer, asked->id);
    Pb__Id *last = PB(Id, id, NO_ENTRY, NO_ENTRY);
    if (consumer && find_last(peer, subscription_of(consumer)->topic, last))
        peer_tell(peer, GET_LAST_ID + 1,
                  PB(Last, last, last, asked->request, PB(Id, id, last->ledger, subscription_of(consumer)->next - 1)));
    else
        peer_report(peer, ERROR, asked->request);
}
