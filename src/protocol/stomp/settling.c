/* settling.c: ACK and NACK. STOMP 1.2 names a delivery by its `ack` header, TAG@SUBSCRIPTION; the older versions, and
 * some clients of 1.2, by its message-id. */
#include "protocol/stomp/session.h"

struct settlement {
    struct stomp_subscription *subscription;
    uint64_t tag;
};

static bool find_by_tag(struct stomp_session *session, slice id, struct settlement *found) {
    return parse_u64(take_item(&id, '@'), &found->tag) && id.ptr &&
           (found->subscription = stomp_subscription_named(session, id)) &&
           tray_holds(&found->subscription->tray, found->tag);
}

static bool find_by_message(struct stomp_session *session, slice name, slice subscription_id,
                            struct settlement *found) {
    uint64_t topic_id;
    struct message_id id;
    if (!parse_u64(take_item(&name, '-'), &topic_id) || !parse_u64(take_item(&name, '-'), &id.ms) ||
        !parse_u64(name, &id.seq))
        return false;
    found->subscription = subscription_id.ptr ? stomp_subscription_named(session, subscription_id) : NULL;
    if (found->subscription) return (found->tag = tray_tag_of(&found->subscription->tray, topic_id, id));
    MAP_EACH (subscription, &session->subscriptions, struct stomp_subscription) {
        *found = (struct settlement){subscription, tray_tag_of(&subscription->tray, topic_id, id)};
        if (found->tag) return true;
    }
    return false;
}

static bool find(struct stomp_session *session, const struct stomp_frame *frame, struct settlement *found,
                 struct fault *fault) {
    slice id = frame->of[HEADER_ID], message = frame->of[HEADER_MESSAGE_ID].ptr ? frame->of[HEADER_MESSAGE_ID] : id;
    if (find_by_tag(session, id, found) || find_by_message(session, message, frame->of[HEADER_SUBSCRIPTION], found))
        return true;
    if (message.ptr)
        fail(fault, "no message '%.*s' is waiting to be acknowledged on this connection", SHOWN(message));
    else
        fail(fault, "ACK and NACK need %s header", session->framing.version == STOMP_1_2 ? "an id" : "a message-id");
    return false;
}

bool settlement_check(struct stomp_session *session, const struct stomp_frame *frame, struct fault *fault) {
    return find(session, frame, &(struct settlement){0}, fault);
}

bool stomp_settle(struct stomp_session *session, const struct stomp_frame *frame, struct fault *fault) {
    struct settlement found;
    if (!find(session, frame, &found, fault)) return false;
    enum outcome outcome = frame->command == ACK                                 ? ACKNOWLEDGED
                           : slice_is(header_find(frame, S("requeue")), "false") ? REJECTED
                                                                                 : RETURNED;
    tray_settle(&found.subscription->tray, found.subscription->ack_mode == ACK_CUMULATIVE ? 0 : found.tag, found.tag,
                outcome);
    return true;
}
