#include "core/routing/post.h"

#include "core/queue/dispatcher.h"
#include "core/routing/schedule.h"
#include "core/selector/selector.h"

uint64_t letter_delay_ms(slice headers) {
    struct value value = fields_find(headers, S("x-delay"));
    int64_t integer = 0;
    double real;
    if (value_is_text(value))
        parse_i64(value.bytes, &integer);
    else if (!value_integer(value, &integer) && value_real(value, &real) && real > 0)
        integer = (int64_t)MIN(real, 0x1p62);
    return (uint64_t)MAX(integer, 0);
}

bool posting_prepare(struct posting *posting, struct fault *fault) {
    const slice *of = posting->properties.of;
    if (!properties_parse(posting->letter.properties, &posting->properties))
        return fail(fault, "the message's properties are malformed");
    if (of[EXPIRATION].ptr && !parse_u64(of[EXPIRATION], &(uint64_t){0}))
        return fail(fault, "invalid expiration '%.*s': it must be a whole number of milliseconds",
                    SHOWN(of[EXPIRATION]));
    if (of[HEADERS].len == 0) return true;
    if (!fields_are_sound(of[HEADERS]))
        return fail(fault, "the message's headers are malformed, or nested more than %d deep", FIELDS_DEPTH_MAX);
    struct value copies[] = {fields_find(of[HEADERS], S("CC")), fields_find(of[HEADERS], S("BCC"))};
    for (size_t i = 0; i < COUNT_OF(copies); i++)
        if (copies[i].type && copies[i].type != 'A')
            return fail(fault, "invalid message: the headers CC and BCC must be arrays");
    return schedule_check(of[HEADERS], &posting->is_scheduled, fault);
}

/* Consecutive appends to durable topics share one copy of the payload in the journal. */
struct copies {
    struct appended appended;
    uint64_t ttl_ms;
    bool journaled;
};

static void append_copy(struct topic *topic, struct copies *copies, slice headers) {
    uint64_t wait_ms = topic->delays_for ? letter_delay_ms(headers) : copies->ttl_ms;
    copies->appended.due_ms = wait_ms == NEVER ? 0 : add_saturating(topic_broker(topic)->env->now_ms, wait_ms);
    copies->appended.repeats_payload = copies->journaled;
    topic_append(topic, &copies->appended);
    copies->journaled |= !topic->object.unit.transient;
}

/* BCC moves from the headers to the notes, since a delayed or dead letter is routed again. */
static struct copies prepare_copies(struct broker *broker, struct letter letter, const struct properties *properties) {
    struct buf *head = &broker->routing.head, without_bcc = {0}, notes = {0};
    struct value bcc =
        properties->of[HEADERS].len > 0 ? fields_find(properties->of[HEADERS], S("BCC")) : (struct value){0};
    if (bcc.type == 'A') {
        letter_set_header(broker->env, &letter, S("BCC"), (struct value){0}, &without_bcc);
        add_field(broker->env, &notes, S("BCC"), bcc);
        buf_add(broker->env, &notes, letter.notes);
        letter.notes = buf_slice(&notes);
    }
    buf_clear(head);
    letter_encode_head(broker->env, head, &letter);
    buf_free(broker->env, &without_bcc);
    buf_free(broker->env, &notes);

    struct copies copies = {{.encoding = ENCODING_LETTER, .prefix = buf_slice(head), .rest = letter.body}, NEVER};
    if (properties->of[PRIORITY].ptr) copies.appended.priority = (uint8_t)properties->of[PRIORITY].ptr[0];
    if (properties->of[EXPIRATION].ptr) parse_u64(properties->of[EXPIRATION], &copies.ttl_ms);
    return copies;
}

void post_to_topic(struct topic *topic, const struct letter *letter) {
    struct properties properties;
    properties_parse(letter->properties, &properties);
    struct copies copies = prepare_copies(topic_broker(topic), *letter, &properties);
    if (topic_next_id(topic, &copies.appended.id)) append_copy(topic, &copies, properties.of[HEADERS]);
}

bool topic_selects(const struct topic *topic, const struct letter *letter) {
    return !topic->queue || !topic->queue->selector || selector_matches_letter(topic->queue->selector, letter);
}

bool copies_lack_memory(struct broker *broker, size_t largest, size_t total) {
    struct env *env = broker->env;
    if (broker->routing.is_as_forecast || broker_can_spare(broker, total) ||
        env->memory_used + total <= add_saturating(broker->options.memory_limit, 4 * largest))
        return false;
    if (env->now_ms - broker->routing.refusal_logged_ms < 1000) return true;
    broker->routing.refusal_logged_ms = env->now_ms;
    env_log(env, LOG_WARNING, "refused a message of %zu bytes, and perhaps others: its copies would pass memory.limit",
            largest);
    return true;
}

/* Selectors are run only if it depends on them. */
static bool is_too_much_for(struct broker *broker, const struct buf *topics, const struct letter *letter, size_t size) {
    size_t count = BUF_COUNT(topics, struct topic *), selecting = 0;
    if (count < 2 || broker_can_spare(broker, size * count)) return false;
    for (size_t i = 0; i < count; i++) selecting += topic_selects(BUF_ITEMS(topics, struct topic *)[i], letter);
    return selecting > 1 && copies_lack_memory(broker, size, size * selecting);
}

/* Moves the topics that refused it to the front of `topics`. */
static void store_in(struct broker *broker, const struct posting *posting, struct buf *topics, struct posted *posted) {
    struct copies copies = prepare_copies(broker, posting->letter, &posting->properties);
    slice headers = posting->properties.of[HEADERS];
    bool is_too_much =
        is_too_much_for(broker, topics, &posting->letter, copies.appended.prefix.len + copies.appended.rest.len);
    for (size_t i = 0; i < BUF_COUNT(topics, struct topic *); i++) {
        struct topic *topic = BUF_ITEMS(topics, struct topic *)[i];
        if (!topic_selects(topic, &posting->letter)) continue;
        posted->limited |= topic_limits_length(topic);
        if (is_too_much || topic_refuses(topic, posting->letter.body.len) ||
            (posting->has_died && death_would_repeat(&posting->letter, topic)) ||
            !topic_next_id(topic, &copies.appended.id)) {
            BUF_ITEMS(topics, struct topic *)[posted->refused++] = topic;
            continue;
        }
        append_copy(topic, &copies, headers);
        posted->stored++;
        posted->last_stored = topic;
    }
    posted->durable = copies.journaled;
    posted->lacked_memory = is_too_much;
    broker->stats.refused += posted->refused;
}

static void dead_letter_refused(struct broker *broker, const struct letter *letter, struct posted *posted) {
    struct buf topics = broker->routing.topics; /* Dead letters are routed too. */
    broker->routing.topics = (struct buf){0};
    for (size_t i = 0; i < posted->refused; i++) {
        struct queue *queue = BUF_ITEMS(&topics, struct topic *)[i]->queue;
        if (!queue || !queue->dispatcher || queue->dispatcher->policy->overflow != OVERFLOW_REFUSE_AND_DEAD_LETTER)
            continue;
        posted->dead_lettered += keeps_dead(queue->dispatcher, DIED_OF_LENGTH);
        dead_letter(queue->dispatcher, letter, DIED_OF_LENGTH);
    }
    buf_free(broker->env, &topics);
}

static struct posted post_routed(struct broker *broker, const struct posting *posting) {
    struct posted posted = {0};
    if (buf_len(&broker->routing.topics) > 0) store_in(broker, posting, &broker->routing.topics, &posted);
    if (posted.refused && !posting->has_died) dead_letter_refused(broker, &posting->letter, &posted);
    return posted;
}

/* Ahead of channels_publish, so that the publisher can wait for what a link stores. */
static void carry_abroad(struct namespace *space, slice channel, const struct letter *letter, uint64_t after_batch,
                         struct posted *posted) {
    struct abroad *abroad = space->broker->abroad;
    if (!space->channels.wanted_abroad) return;
    enum carriage carriage =
        abroad->carry(abroad, space, &(struct publication){channel, letter->body, letter, .after_batch = after_batch});
    space->channels.next_publication = carriage == NOT_CARRIED ? ABROAD_DECLINED : ABROAD_CARRIED;
    posted->durable |= carriage == CARRIED_STORED;
}

static bool tell_listeners(struct namespace *space, slice channel, const struct letter *letter, uint64_t after_batch,
                           bool stays_home) {
    return channels_publish(
        &space->channels, &(struct publication){channel, letter->body, letter, .after_batch = after_batch,
                                                .number = ++space->broker->stats.published, .stays_home = stays_home});
}

struct posted post(struct namespace *space,
                   const struct posting *posting) { // NOLINT(misc-no-recursion): has_died ends it
    struct broker *broker = space->broker;
    if (posting->is_scheduled) return schedule_letter(space, &posting->letter);
    bool reaches_channel = route(space, posting, &broker->routing.topics);
    struct posted posted = post_routed(broker, posting);
    if (reaches_channel) {
        carry_abroad(space, posting->letter.routing_key, &posting->letter, posting->after_batch, &posted);
        posted.heard =
            tell_listeners(space, posting->letter.routing_key, &posting->letter, posting->after_batch, false);
    }
    broker->stats.unroutable += !posted.stored && !posted.refused && !posted.heard;
    return posted;
}

static struct posting channel_posting(const struct namespace *space, slice channel, slice properties, slice body) {
    return (struct posting){{CHANNEL_EXCHANGE, channel, properties, body}, space->channel_exchange};
}

static bool route_to_bound(struct namespace *space, slice channel) {
    const struct exchange *exchange = space->channel_exchange;
    buf_clear(&space->broker->routing.topics);
    if (!exchange || exchange->bindings.count == 0) return false;
    if (channel.len > SHORT_TEXT_MAX) return false; /* No routing key is that long. */
    struct posting posting = channel_posting(space, channel, NO_PROPERTIES, S(""));
    route(space, &posting, &space->broker->routing.topics);
    return buf_len(&space->broker->routing.topics) > 0;
}

bool route_from_channel(struct namespace *space, slice channel) {
    struct abroad *abroad = space->broker->abroad;
    enum carriage carriage = space->channels.wanted_abroad ? abroad->foresee(abroad, space, channel) : NOT_CARRIED;
    bool is_declined = space->channels.wanted_abroad && carriage == NOT_CARRIED;
    space->channels.next_publication = is_declined ? ABROAD_DECLINED : ABROAD_UNASKED;
    return route_to_bound(space, channel) || carriage == CARRIED_STORED;
}

static struct posted store_in_bound(struct namespace *space, slice channel, const struct letter *letter) {
    struct posting posting = channel_posting(space, channel, letter->properties, letter->body);
    posting.letter.notes = letter->notes;
    properties_parse(letter->properties, &posting.properties);
    return post_routed(space->broker, &posting);
}

static struct posted store_from_channel(struct namespace *space, slice channel, const struct letter *letter) {
    struct posted posted = store_in_bound(space, channel, letter);
    carry_abroad(space, channel, letter, store_newest(&space->broker->store), &posted);
    return posted;
}

struct posted post_from_channel(struct namespace *space, slice channel, slice properties, slice body) {
    return store_from_channel(space, channel, &(struct letter){.properties = properties, .body = body});
}

struct posted post_to_channel(struct namespace *space, slice channel, const struct letter *letter,
                              uint64_t after_batch) {
    struct posted posted = {0};
    if (channels_lead_to_queues(space) && route_from_channel(space, channel))
        posted = store_from_channel(space, channel, letter);
    posted.heard = tell_listeners(space, channel, letter, after_batch, false);
    return posted;
}

void post_from_abroad(struct namespace *space, slice channel, const struct letter *letter, uint64_t after_batch,
                      bool (*is_fed)(const struct topic *topic, const void *context), const void *context) {
    if (route_to_bound(space, channel)) {
        struct buf *topics = &space->broker->routing.topics;
        struct topic **all = BUF_ITEMS(topics, struct topic *), **kept = all;
        for (size_t i = 0; i < BUF_COUNT(topics, struct topic *); i++)
            if (!is_fed || is_fed(all[i], context)) *kept++ = all[i];
        buf_commit(topics, (char *)kept);
        struct posted posted = store_in_bound(space, channel, letter);
        if (posted.lacked_memory)
            post_to_last_resort(space, &(struct letter){CHANNEL_EXCHANGE, channel, letter->properties, letter->body});
    }
    tell_listeners(space, channel, letter, after_batch, true);
}
