/* intake.c: taking messages from queues: the client's inbox, and the groups of its shared subscriptions. */
#include "protocol/mqtt/client.h"

/* Its place in one group. */
struct group_seat {
    struct receiver receiver;
    struct map_node node;
    const struct filter *filter;
};

static struct mqtt_message message_in(struct mqtt_client *client, const struct handover *handover) {
    struct letter letter = letter_decode(handover->entry->payload); /* Nothing else is posted to a channel's queues. */
    uint64_t expires_ms = handover->delivery->expires_ms, now_ms = mqtt_env(client)->now_ms;
    conn_hold_next(mqtt_conn(client), handover->after_batch);
    return mqtt_message_of(&letter, expires_ms == NEVER ? NEVER : expires_ms - MIN(expires_ms, now_ms));
}

static bool is_granted(struct mqtt_client *client, const struct filter *only, const struct mqtt_message *message,
                       struct grant *grant) {
    if (mqtt_is_topic(message->letter.routing_key)) return mqtt_match(client, only, message, grant) & MATCH_GRANTED;
    client->mqtt->broker->stats.dropped++;
    return false;
}

/* Returns whether the client is to acknowledge it. */
static bool send_from_inbox(struct mqtt_client *client, const struct handover *handover) {
    struct mqtt_message message = message_in(client, handover);
    struct grant grant = {0};
    struct flight *earlier = mqtt_earlier_flight(client, handover->entry->offset);
    bool is_wanted = mqtt_noted_grant(&message.letter, &grant) || is_granted(client, NULL, &message, &grant);
    if (earlier) grant.qos = earlier->stage == FLIGHT_AWAITS_ACK ? 1 : 2;
    if (!(is_wanted || earlier) || !mqtt_fits(client, &message, grant)) {
        if (earlier) mqtt_abandon_flight(client, earlier);
        return false;
    }
    uint16_t id = 0;
    if (earlier) {
        id = (uint16_t)earlier->id;
        earlier->tag = handover->tag;
        client->in_flight++;
    } else if (grant.qos) {
        id = mqtt_begin_flight(client, grant.qos, handover->entry->offset, handover->tag);
        mqtt_hold_if_lasting(client);
    }
    mqtt_send_publish(client, &message, grant, id, earlier != NULL);
    return grant.qos > 0;
}

static void on_inbox_delivery(struct receiver *receiver, const struct handover *handover) {
    struct intake *intake = CONTAINER_OF(receiver, struct intake, inbox);
    if (!send_from_inbox(intake->client, handover))
        tray_settle(receiver->tray, handover->tag, handover->tag, ACKNOWLEDGED);
    tray_resume(&intake->group_tray);
}

/* At QoS 1 the group keeps a message until it is acknowledged, so another member can take over. At QoS 2 none may:
 * the group gives it up at once, to the member's inbox if that lasts. */
static void on_group_delivery(struct receiver *receiver, const struct handover *handover) {
    struct mqtt_client *client = CONTAINER_OF(receiver->tray, struct intake, group_tray)->client;
    struct mqtt_message message = message_in(client, handover);
    uint64_t position = conn_position(mqtt_conn(client));
    struct grant grant = {0};
    bool sends = is_granted(client, CONTAINER_OF(receiver, struct group_seat, receiver)->filter, &message, &grant) &&
                 mqtt_fits(client, &message, grant);
    if (sends && grant.qos == 2 && mailbox_lasts(client->mailbox)) {
        mqtt_stash(client, &message, grant);
    } else if (sends) {
        uint64_t tag = grant.qos == 1 ? handover->tag : UNTAGGED;
        mqtt_send_publish(client, &message, grant,
                          grant.qos ? mqtt_begin_flight(client, grant.qos, NOT_IN_INBOX, tag) : 0, false);
        if (grant.qos == 1) return;
    }
    tray_settle(receiver->tray, handover->tag, handover->tag, ACKNOWLEDGED);
    if (grant.qos == 2) conn_hold(mqtt_conn(client), position, store_newest(&client->mqtt->broker->store));
}

static bool is_inbox_congested(struct tray *tray) {
    return !mqtt_has_room(CONTAINER_OF(tray, struct intake, inbox_tray)->client);
}

static bool is_group_congested(struct tray *tray) {
    struct mqtt_client *client = CONTAINER_OF(tray, struct intake, group_tray)->client;
    return !mqtt_has_room(client) || mqtt_has_waiting(client);
}

/* Its queue has no name that a client could delete it by, and its mailbox does so only after it has left. */
static void on_cancelled(struct receiver *receiver) { (void)receiver; }

static void on_seat_released(struct receiver *receiver) {
    mem_free(receiver->tray->broker->env, CONTAINER_OF(receiver, struct group_seat, receiver));
}

static void describe(struct mqtt_client *client, struct holder *holder) {
    visitor_describe(&client->visitor, node_name(&client->mailbox->node), holder);
}

static void describe_for_inbox(struct tray *tray, struct receiver *receiver, struct holder *holder) {
    (void)receiver;
    describe(CONTAINER_OF(tray, struct intake, inbox_tray)->client, holder);
}

static void describe_for_group(struct tray *tray, struct receiver *receiver, struct holder *holder) {
    (void)receiver;
    describe(CONTAINER_OF(tray, struct intake, group_tray)->client, holder);
}

static const struct tray_calls inbox_calls = {
    .is_congested = is_inbox_congested,
    .deliver = on_inbox_delivery,
    .cancelled = on_cancelled,
    .describe = describe_for_inbox,
};
static const struct tray_calls group_calls = {
    .is_congested = is_group_congested,
    .deliver = on_group_delivery,
    .cancelled = on_cancelled,
    .release = on_seat_released,
    .describe = describe_for_group,
};

static struct intake *open_intake(struct mqtt_client *client) {
    if (client->intake) return client->intake;
    struct intake *intake = client->intake = mem_zalloc(mqtt_env(client), sizeof *intake);
    intake->client = client;
    tray_init(&intake->inbox_tray, client->mqtt->broker, &inbox_calls, NEVER);
    tray_init(&intake->group_tray, client->mqtt->broker, &group_calls, NEVER);
    return intake;
}

void mqtt_take_from_inbox(struct mqtt_client *client) {
    struct queue *inbox = mailbox_inbox(client->mailbox);
    if (!inbox || open_intake(client)->inbox.dispatcher) return;
    struct intake *intake = client->intake;
    intake->inbox = (struct receiver){.tray = &intake->inbox_tray, .sharing = NOT_SHARED, .needs_ack = true};
    receiver_join(&intake->inbox, inbox->dispatcher);
}

void mqtt_join_group(struct mqtt_client *client, const struct filter *filter) {
    struct intake *intake = open_intake(client);
    if (map_find(&intake->seats, node_hashed(&filter->node))) return;
    struct group_seat *seat = MAP_ADD(mqtt_env(client), &intake->seats, node_hashed(&filter->node), struct group_seat);
    seat->filter = filter;
    seat->receiver = (struct receiver){.tray = &intake->group_tray, .sharing = SHARED, .needs_ack = true};
    receiver_join(&seat->receiver, filter_group(filter)->dispatcher);
}

static void give_up(struct mqtt_client *client, struct group_seat *seat) {
    map_remove(mqtt_env(client), &client->intake->seats, &seat->node);
    receiver_dismiss(&seat->receiver);
}

void mqtt_leave_group(struct mqtt_client *client, const struct filter *filter) {
    give_up(client, MAP_FIND(&client->intake->seats, node_hashed(&filter->node), struct group_seat));
}

void mqtt_resume_intake(struct mqtt_client *client) {
    if (!client->intake) return;
    mqtt_flush_acks(client);
    tray_resume(&client->intake->inbox_tray);
    tray_resume(&client->intake->group_tray);
}

void mqtt_end_intake(struct mqtt_client *client) {
    struct intake *intake = client->intake;
    if (!intake) return;
    mqtt_flush_acks(client);
    if (intake->inbox.dispatcher) receiver_dismiss(&intake->inbox);
    MAP_DRAIN (seat, &intake->seats, struct group_seat) give_up(client, seat);
    tray_free(&intake->inbox_tray, RETURNED_UNTRIED);
    tray_free(&intake->group_tray, RETURNED_UNTRIED);
    buf_free(mqtt_env(client), &intake->unsent);
    mem_free(mqtt_env(client), intake);
    client->intake = NULL;
}
