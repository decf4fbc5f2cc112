/* flights.c: packet identifiers of messages at QoS 1 and 2, from PUBLISH until the client's last word on them.
 * A flight's tag is 0 unless it was sent on this connection, and only those count against the window. */
#include <stdlib.h>

#include "protocol/mqtt/client.h"

uint16_t mqtt_begin_flight(struct mqtt_client *client, uint8_t qos, uint64_t offset, uint64_t tag) {
    do client->last_id = (uint16_t)(client->last_id % PACKET_ID_MAX + 1);
    while (flight_find(client->mailbox, client->last_id));
    flight_set(client->mailbox, client->last_id, qos == 1 ? FLIGHT_AWAITS_ACK : FLIGHT_AWAITS_RECEIPT, offset)->tag =
        tag;
    client->in_flight++;
    return client->last_id;
}

static void release(struct mqtt_client *client, struct flight flight) {
    if (flight.stage != FLIGHT_RELEASED) flight_set(client->mailbox, flight.id, FLIGHT_RELEASED, flight.offset);
    flight_find(client->mailbox, flight.id)->tag = UNTAGGED;
    if (flight.tag == 0) client->in_flight++;
    mqtt_hold_if_lasting(client);
    mqtt_send_ack(client, PUBREL, (uint16_t)flight.id, SUCCESS);
}

/* At QoS 2 the client may have it, and would take the next message with that identifier for a repeat. */
void mqtt_abandon_flight(struct mqtt_client *client, const struct flight *flight) {
    if (flight->stage == FLIGHT_AWAITS_ACK)
        flight_end(client->mailbox, flight->id);
    else
        release(client, *flight);
}

static int compare_offsets(const void *a, const void *b) {
    uint64_t first = ((const struct flight *)a)->offset, second = ((const struct flight *)b)->offset;
    return (first > second) - (first < second);
}

void mqtt_resume_flights(struct mqtt_client *client) {
    struct env *env = mqtt_env(client);
    struct buf all = {0};
    struct place at;
    TABLE_EACH (flight, at, &client->mailbox->flights, struct flight) {
        flight->tag = 0;
        BUF_PUSH(env, &all, struct flight, *flight);
    }
    struct flight *flights = BUF_ITEMS(&all, struct flight);
    size_t count = BUF_COUNT(&all, struct flight);
    if (count) qsort(flights, count, sizeof *flights, compare_offsets);
    for (size_t i = 0; i < count; i++) {
        client->last_id = (uint16_t)flights[i].id;
        if (flights[i].stage != FLIGHT_RELEASED && client->intake && client->intake->inbox.dispatcher &&
            backlog_has(dispatcher_backlog(client->intake->inbox.dispatcher), flights[i].offset))
            BUF_PUSH(env, &client->intake->unsent, struct flight, flights[i]);
        else
            mqtt_abandon_flight(client, &flights[i]);
    }
    buf_free(env, &all);
}

/* Those that the inbox has passed over have expired. */
struct flight *mqtt_earlier_flight(struct mqtt_client *client, uint64_t offset) {
    struct buf *unsent = &client->intake->unsent;
    while (buf_len(unsent) > 0 && BUF_ITEMS(unsent, struct flight)->offset <= offset) {
        struct flight was = *BUF_ITEMS(unsent, struct flight), *flight = flight_find(client->mailbox, was.id);
        buf_consume(unsent, sizeof was);
        if (!flight || flight->tag) continue; /* The client answered it before it came again. */
        if (was.offset == offset) return flight;
        mqtt_abandon_flight(client, flight);
    }
    return NULL;
}

void mqtt_flush_acks(struct mqtt_client *client) {
    struct intake *intake = client->intake;
    if (!intake->last_acked) return;
    tray_settle(&intake->inbox_tray, intake->first_acked, intake->last_acked, ACKNOWLEDGED);
    intake->first_acked = intake->last_acked = 0;
}

static void settle(struct mqtt_client *client, const struct flight *flight) {
    struct intake *intake = client->intake;
    if (flight->tag == UNTAGGED) return;
    if (flight->tag == 0) {
        dispatcher_acknowledge(intake->inbox.dispatcher, flight->offset, flight->offset + 1);
    } else if (flight->offset == NOT_IN_INBOX) {
        tray_settle(&intake->group_tray, flight->tag, flight->tag, ACKNOWLEDGED);
    } else {
        if (flight->tag != intake->last_acked + 1) mqtt_flush_acks(client);
        if (!intake->last_acked) intake->first_acked = flight->tag;
        intake->last_acked = flight->tag;
    }
}

static bool is_answered_by(const struct flight *flight, enum packet_type type) {
    return type == PUBACK    ? flight->stage == FLIGHT_AWAITS_ACK
           : type == PUBCOMP ? flight->stage == FLIGHT_RELEASED
                             : flight->stage != FLIGHT_AWAITS_ACK;
}

void mqtt_on_ack(struct mqtt_client *client, struct packet *packet) {
    struct mqtt_properties properties;
    enum reason reason;
    uint16_t id;
    if (!mqtt_read_id(client, packet, &id) || !mqtt_read_reason(client, packet, &reason, &properties)) return;
    const struct flight *found = flight_find(client->mailbox, id);
    bool asks_release = packet->type == PUBREC && reason < FIRST_FAILURE;
    if (!found) {
        if (asks_release) mqtt_send_ack(client, PUBREL, id, PACKET_ID_NOT_FOUND);
        return;
    }
    struct flight flight = *found;
    if (!is_answered_by(&flight, packet->type)) {
        mqtt_fail(client, PROTOCOL_ERROR, "a packet of type %d is no answer to the message %u", packet->type, id);
        return;
    }
    settle(client, &flight);
    if (asks_release) {
        release(client, flight);
    } else {
        if (flight.tag) client->in_flight--;
        flight_end(client->mailbox, id);
    }
}
