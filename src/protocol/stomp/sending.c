/* sending.c: from SEND to a letter, and on to its queues and channels. */
#include "core/routing/schedule.h"
#include "protocol/stomp/session.h"

/* Its properties point into it, and into the service until the next is prepared. */
struct sending {
    struct targets targets;
    struct posting posting;
    bool has_queue, has_expired;
    char priority, expiration[DECIMAL_MAX];
};

/* PROPERTY_COUNT if it is none. */
static enum property property_for(const struct header_line *line) {
    if (line->value.len > SHORT_TEXT_MAX) return PROPERTY_COUNT;
    switch (line->header) {
    case HEADER_CONTENT_TYPE: return CONTENT_TYPE;
    case HEADER_CONTENT_ENCODING: return CONTENT_ENCODING;
    case HEADER_CORRELATION_ID: return CORRELATION_ID;
    case HEADER_REPLY_TO: return REPLY_TO;
    case HEADER_TYPE: return MESSAGE_TYPE;
    default: return PROPERTY_COUNT;
    }
}

static bool gather_headers(struct stomp_session *session, const struct stomp_frame *frame, struct posting *posting,
                           struct fault *fault) {
    struct buf *headers = &session->stomp->headers;
    buf_clear(headers);
    for (const struct header_line *line = frame->lines; line < frame->lines + frame->line_count; line++) {
        if (line->header < HEADER_ID) continue;
        if (line->name.len > SHORT_TEXT_MAX)
            return fail(fault, "a header's name may have %d bytes: '%.*s...'", SHORT_TEXT_MAX, SHOWN(line->name));
        if (property_for(line) != PROPERTY_COUNT)
            posting->properties.of[property_for(line)] = line->value;
        else
            add_text_field(session->env, headers, line->header == HEADER_GROUP ? KEY_HEADER : line->name, line->value);
    }
    if (buf_len(headers) == 0) return true;
    posting->properties.of[HEADERS] = buf_slice(headers);
    return schedule_check(buf_slice(headers), &posting->is_scheduled, fault);
}

static bool parse_terms(const struct stomp_frame *frame, uint64_t now_ms, struct sending *sending,
                        struct fault *fault) {
    slice *of = sending->posting.properties.of;
    slice persistent = frame->of[HEADER_PERSISTENT], priority = frame->of[HEADER_PRIORITY],
          expires = frame->of[HEADER_EXPIRES];
    uint64_t number = 0, expires_ms = 0;
    if (persistent.ptr && !slice_is(persistent, "true") && !slice_is(persistent, "false"))
        return fail(fault, "persistent must be true or false, not '%.*s'", SHOWN(persistent));
    if (priority.ptr && !(parse_u64(without_spaces(priority), &number) && number <= UINT8_MAX))
        return fail(fault, "priority must be a whole number from 0 to 255, not '%.*s'", SHOWN(priority));
    if (expires.ptr && !parse_u64(without_spaces(expires), &expires_ms))
        return fail(fault, "expires must be a time in milliseconds since 1970, or 0, not '%.*s'", SHOWN(expires));

    of[DELIVERY_MODE] = (persistent.ptr ? slice_is(persistent, "true") : sending->has_queue) ? S("\2") : S("\1");
    sending->priority = (char)number;
    if (priority.ptr) of[PRIORITY] = (slice){&sending->priority, 1};
    sending->has_expired = expires_ms && expires_ms < now_ms;
    if (expires_ms >= now_ms && expires_ms <= DUE_MAX)
        of[EXPIRATION] = slice_between(sending->expiration, format_u64(sending->expiration, expires_ms - now_ms));
    return true;
}

static bool prepare(struct stomp_session *session, const struct stomp_frame *frame, struct sending *sending,
                    struct fault *fault) {
    *sending = (struct sending){.posting.letter.body = frame->body};
    if (!resolve_for_sending(session, frame->of[HEADER_DESTINATION], &sending->targets, fault)) return false;
    for (size_t i = 0; i < sending->targets.count; i++) {
        const struct target *target = &sending->targets.at[i];
        sending->has_queue |= target->kind != TARGET_TOPIC;
    }
    return gather_headers(session, frame, &sending->posting, fault) &&
           parse_terms(frame, session->env->now_ms, sending, fault);
}

static bool fail_for_memory(struct fault *fault, size_t copies) {
    return fail(fault, "the message's copies for %zu destinations would pass memory.limit", copies);
}

static bool fail_full(struct fault *fault, const struct target *target) {
    return fail(fault,
                target->kind == TARGET_TOPIC ? "a queue that is bound to '%.*s' is full, and refused the message"
                                             : "the queue '%.*s' is full, and refused the message",
                SHOWN(target->name));
}

bool send_check(struct stomp_session *session, const struct stomp_frame *frame, struct fault *fault) {
    struct sending sending;
    if (!prepare(session, frame, &sending, fault)) return false;
    for (const struct target *target = sending.targets.at; target < sending.targets.at + sending.targets.count;
         target++) {
        const struct topic *topic = target->kind == TARGET_TOPIC ? NULL : target_find(session, target);
        if (topic && topic_refuses(topic, frame->body.len)) return fail_full(fault, target);
    }
    return true;
}

static void finish_letter(struct stomp_session *session, struct posting *posting) {
    slice *reply_to = &posting->properties.of[REPLY_TO];
    if (reply_to->len > 0) *reply_to = reply_address_in(session, *reply_to);
    letter_set_properties(session->env, &posting->letter, &posting->properties, &session->stomp->properties);
}

static void address(struct letter *letter, const struct target *target) {
    letter->routing_key = target->name;
    letter->exchange = target->kind == TARGET_TOPIC ? S("amq.topic") : S("");
}

/* A queue that is made for it may come under a policy's limit. */
bool send_forecast(struct stomp_session *session, const struct stomp_frame *frame, struct fault *fault) {
    struct sending sending;
    struct posting *posting = &sending.posting;
    if (!prepare(session, frame, &sending, fault)) return false;
    if (sending.has_expired) return true;
    finish_letter(session, posting);
    for (size_t i = 0; i < sending.targets.count; i++) {
        if (posting->is_scheduled) {
            if (forecast_add_copy(&session->stomp->forecast, session->stomp->broker, &posting->letter)) continue;
            return fail_for_memory(fault, sending.targets.count);
        }
        const struct target *target = &sending.targets.at[i];
        posting->exchange = target->kind == TARGET_TOPIC ? session->space->channel_exchange : NULL;
        if (target->kind == TARGET_TOPIC && !posting->exchange) continue;
        if (target->kind != TARGET_TOPIC && !target_find(session, target)) target_open(session, target);
        address(&posting->letter, target);
        if (forecast_add(&session->stomp->forecast, session->space, posting)) return fail_full(fault, target);
    }
    return true;
}

static struct posted post_to_target(struct stomp_session *session, const struct target *target,
                                    struct posting *posting) {
    address(&posting->letter, target);
    if (target->kind == TARGET_TOPIC && !posting->is_scheduled)
        return post_to_channel(session->space, target->name, &posting->letter, posting->after_batch);
    if (target->kind == TARGET_TOPIC)
        exchanges_provide(session->space);
    else if (!target_find(session, target))
        target_open(session, target);
    return post(session->space, posting);
}

/* Sets *limited as for struct posted. */
static bool post_to_all(struct stomp_session *session, struct sending *sending, bool *limited, struct fault *fault) {
    struct posting *posting = &sending->posting;
    bool accepted = true;
    session->stomp->broker->stats.dropped += sending->has_expired;
    if (sending->has_expired) return true;
    finish_letter(session, posting);
    size_t size = letter_size(&posting->letter), copies = 0;
    for (size_t i = 0; sending->targets.count > 1 && i < sending->targets.count; i++)
        copies += sending->targets.at[i].kind != TARGET_TOPIC || posting->is_scheduled ||
                  route_from_channel(session->space, sending->targets.at[i].name);
    if (copies > 1 && copies_lack_memory(session->stomp->broker, size, size * copies))
        return fail_for_memory(fault, copies);
    session->stomp->sender = session;
    for (size_t i = 0; i < sending->targets.count; i++) {
        struct posted posted = post_to_target(session, &sending->targets.at[i], posting);
        *limited |= posted.limited;
        if (posted.refused) accepted = fail_full(fault, &sending->targets.at[i]);
    }
    session->stomp->sender = NULL;
    return accepted;
}

bool send_carry_out(struct stomp_session *session, const struct stomp_frame *frame, uint64_t after_batch,
                    struct fault *fault) {
    struct sending sending;
    if (!prepare(session, frame, &sending, fault)) return false;
    sending.posting.after_batch = after_batch;
    return post_to_all(session, &sending, &(bool){false}, fault);
}

static bool needs_room(struct stomp_session *session, const struct sending *sending) {
    bool needs = sending->has_queue || sending->posting.is_scheduled || sending->posting.properties.of[REPLY_TO].ptr;
    for (size_t i = 0; !needs && channels_lead_to_queues(session->space) && i < sending->targets.count; i++)
        needs = route_from_channel(session->space, sending->targets.at[i].name);
    return needs;
}

/* A client that asks for no receipts might never look at an ERROR, so for want of room it is made to wait. */
bool stomp_send(struct stomp_session *session, const struct stomp_frame *frame, struct fault *fault) {
    struct sending sending;
    bool limited = false;
    if (!prepare(session, frame, &sending, fault)) return false;
    if (needs_room(session, &sending) && !visitor_admit_or_block(&session->visitor, DEMAND_ROOM)) return false;
    sending.posting.after_batch = session->owed_batch;
    bool accepted = post_to_all(session, &sending, &limited, fault);
    if (limited) broker_dispatch(session->stomp->broker);
    return accepted;
}
