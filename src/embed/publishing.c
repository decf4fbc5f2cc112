/* publishing.c: messages on their way in. */
#include "core/routing/post.h"
#include "embed/embed.h"

enum { ROOM_CHECK_US = 100000, KEY_AND_HEADERS_MAX = 60 << 10, BUNDLED_HEADERS_MAX = 2048 };
enum { PROPERTIES_FIXED = 7 }; /* The flags, the length of the headers, and the delivery mode. */

#define BODY_MAX (128 * MIB)
#define BATCH_BYTES_MAX GIB

static bool is_bare(const weir_message *message) { return !message->key.data && message->header_count == 0; }

static bool is_sound(weir_bytes bytes, size_t size_max) {
    return (bytes.data || !bytes.size) && bytes.size <= size_max;
}

static weir_status check_message(const weir_message *message, size_t *size) {
    if (!is_sound(message->body, BODY_MAX))
        return call_fails(WEIR_INVALID, "a body may take %zu bytes, and needs data unless it is empty", BODY_MAX);
    bool sound = is_sound(message->key, KEY_AND_HEADERS_MAX) && (message->headers || !message->header_count);
    *size = message->key.size;
    for (size_t i = 0; sound && i < message->header_count && *size <= KEY_AND_HEADERS_MAX; i++) {
        const weir_header *header = &message->headers[i];
        sound = is_sound(header->name, SHORT_TEXT_MAX) && is_sound(header->value, KEY_AND_HEADERS_MAX);
        *size += text_field_size(header->name.size, header->value.size);
    }
    if (!sound || *size > KEY_AND_HEADERS_MAX)
        return call_fails(
            WEIR_INVALID,
            "a header's name may take %d bytes, and a key and headers %d together; each needs data unless it is empty",
            SHORT_TEXT_MAX, KEY_AND_HEADERS_MAX);
    *size += message->body.size;
    return WEIR_OK;
}

static weir_status check_batch(const weir_message *messages, size_t count, size_t *body_bytes) {
    size_t total = 0, size = 0;
    for (size_t i = 0; i < count; i++) {
        if (check_message(&messages[i], &size)) return WEIR_INVALID;
        *body_bytes += messages[i].body.size;
        if ((total += size + 16) > BATCH_BYTES_MAX)
            return call_fails(WEIR_INVALID, "a batch may take %zu bytes", BATCH_BYTES_MAX);
    }
    return WEIR_OK;
}

static size_t headers_size(const weir_message *message) {
    size_t size = message->key.data ? text_field_size(KEY_HEADER.len, message->key.size) : 0;
    for (size_t i = 0; i < message->header_count; i++)
        size += text_field_size(message->headers[i].name.size, message->headers[i].value.size);
    return size;
}

/* It has no routing key, which others would take for its key. `room` has PROPERTIES_FIXED bytes more than its headers.
 */
static struct letter letter_in(char *room, const weir_message *message) {
    char *to = put_be(room, property_flag(DELIVERY_MODE) | (is_bare(message) ? 0 : property_flag(HEADERS)), 2);
    if (!is_bare(message)) to = put_be(to, headers_size(message), 4);
    if (message->key.data) to = put_text_field(to, KEY_HEADER, slice_of_bytes(message->key));
    for (size_t i = 0; i < message->header_count; i++)
        to = put_text_field(to, slice_of_bytes(message->headers[i].name), slice_of_bytes(message->headers[i].value));
    return (struct letter){.properties = slice_between(room, slice_copy(to, S("\2"))),
                           .body = slice_of_bytes(message->body)};
}

static struct letter letter_of(weir *w, const weir_message *message) {
    return letter_in(buf_reserve(&w->env, &w->properties, PROPERTIES_FIXED + headers_size(message)), message);
}

bool bundle_add(struct bodies *bodies, const weir_message *message) {
    char room[PROPERTIES_FIXED + BUNDLED_HEADERS_MAX];
    if (is_bare(message)) return bodies_add(bodies, slice_of_bytes(message->body));
    if (headers_size(message) > BUNDLED_HEADERS_MAX) return false;
    struct letter letter = letter_in(room, message);
    return bodies_add_letter(bodies, &letter);
}

static void append_one(weir *w, struct topic *topic, const weir_message *message) {
    struct appended appended = {.encoding = ENCODING_BODY, .rest = slice_of_bytes(message->body)};
    if (!is_bare(message)) {
        struct letter letter = letter_of(w, message);
        post_to_topic(topic, &letter);
    } else if (topic_next_id(topic, &appended.id)) {
        topic_append(topic, &appended);
    }
}

static void append_all(weir *w, struct topic *topic, const weir_message *messages, size_t count) {
    bool bundles = count > 1 && topic_takes_bodies(topic);
    for (const weir_message *message = messages; message < messages + count; message++) {
        bool is_small = bundles && message->body.size < BODIES_BYTES_MAX / 8;
        if (is_small && bundle_add(w->spare, message)) continue;
        topic_append_bodies(topic, w->spare);
        if (!is_small || !bundle_add(w->spare, message)) append_one(w, topic, message);
    }
    topic_append_bodies(topic, w->spare);
}

static weir_status refuse_admission(enum admission admission) {
    return call_fails(WEIR_FULL, admission == REFUSED_MEMORY
                                     ? "memory.limit has been reached"
                                     : "the disk is nearly full, or in memory, memory.limit has been reached");
}

/* Waits until the topic can take so many messages. Its outlet is left empty, and with no room. */
static weir_status await_room(weir *w, const char *name, size_t count, size_t bytes, uint64_t deadline_us,
                              struct topic **topic) {
    for (weir_status status = WEIR_OK;;) {
        if (status || (status = call_find_topic(w, name, topic))) return status;
        outlet_flush(w, slice_of(name), false);
        if ((*topic)->capacity && count > (*topic)->capacity)
            return call_fails(WEIR_INVALID, "a batch of %zu is more than the capacity of '%s'", count, name);
        if (!topic_next_id(*topic, &(struct message_id){0}))
            return call_fails(WEIR_FULL, "'%s' has run out of ids", name);
        if (topic_room(*topic) < count) intakes_flush(w, *topic);
        enum admission admission = broker_admit(broker_of(w), DEMAND_ROOM);
        if (admission == ADMITTED && topic_room(*topic) >= count && !topic_refuses(*topic, bytes)) return WEIR_OK;
        if (admission != ADMIT_LATER && is_past(deadline_us))
            return admission ? refuse_admission(admission) : call_fails(WEIR_FULL, "the topic '%s' is full", name);
        turn_work(w);
        uint64_t until_us = admission ? MIN(deadline_us, monotonic_us() + ROOM_CHECK_US) : deadline_us;
        status = admission == ADMIT_LATER ? sleep_for_disk(w, 0) : sleep_in(w, &w->awaiting_room, until_us);
    }
}

weir_status weir_publish_batch(weir *w, const char *name, const weir_message *messages, size_t count, int timeout_ms) {
    size_t bytes = 0;
    struct topic *topic;
    if (!w || !name || (!messages && count)) return call_lacks(!w ? "broker" : !name ? "topic's name" : "message");
    if (call_check_name("topic", name) || check_batch(messages, count, &bytes)) return WEIR_INVALID;
    weir_status status = turn_take(w);
    if (!status) status = await_room(w, name, count, bytes, deadline_after(timeout_ms), &topic);
    if (status) return turn_give(w, status);
    append_all(w, topic, messages, count);
    if (count == 1) outlet_offer(w, topic);
    return turn_give(w, turn_commit(w));
}

weir_status weir_publish(weir *w, const char *name, const weir_message *message, int timeout_ms) {
    bool is_plain = message && is_bare(message) && message->body.data;
    if (w && name && message && (is_plain || !check_message(message, &(size_t){0})) &&
        outlet_take(w, slice_of(name), message))
        return WEIR_OK;
    return weir_publish_batch(w, name, message, 1, timeout_ms);
}

/* Queues may be bound for the channel, and then it is stored like any other message. */
static weir_status broadcast(weir *w, slice channel, const weir_message *message) {
    struct namespace *space = broker_of(w)->default_namespace;
    weir_status status = WEIR_OK;
    enum admission admission = ADMITTED;
    while (channels_lead_to_queues(space) && route_from_channel(space, channel) &&
           (admission = broker_admit(space->broker, DEMAND_ROOM)) != ADMITTED) {
        if (admission != ADMIT_LATER) return refuse_admission(admission);
        turn_work(w);
        if ((status = sleep_for_disk(w, 0))) return status;
    }
    struct letter letter = letter_of(w, message);
    struct posted posted = post_to_channel(space, channel, &letter, 0);
    if (posted.durable) status = turn_commit(w);
    if (status || !posted.refused) return status;
    return call_fails(WEIR_FULL, "a queue that is bound to '%.*s' is full; all others got the message", SHOWN(channel));
}

weir_status weir_broadcast(weir *w, const char *channel, const weir_message *message) {
    if (!w || !message) return call_lacks(w ? "message" : "broker");
    if (call_check_name("channel", channel) || check_batch(message, 1, &(size_t){0})) return WEIR_INVALID;
    weir_status status = turn_take(w);
    return turn_give(w, status ? status : broadcast(w, slice_of(channel), message));
}
