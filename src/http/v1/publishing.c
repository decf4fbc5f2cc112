/* publishing.c: messages on their way in, to a topic, an exchange or a channel. A long run is taken in turns. */
#include <inttypes.h>

#include "core/declaring.h"
#include "core/routing/post.h"
#include "http/v1/v1.h"

enum format { RAW, LINES, JSON };
enum target { TO_TOPIC, TO_EXCHANGE, TO_CHANNEL };
enum { PARSED_PER_TURN = 256, HEADERS_MAX = 64 << 10, COPY_COST = 128 /* In bytes of a turn. */ };

struct run {
    bool has_begun, is_exhausted;
    enum format format;
    slice rest;        /* Of the body; with JSON, once that is parsed, of `parsed`. */
    struct buf parsed; /* For each message its routing key, properties and body, each after a 32-bit length. */
    bool is_parsed;
    struct letter usual; /* What the query says. */
    uint64_t count, published, unroutable, first_offset;
};

static void free_run(struct request *request, void *run) { buf_free(request->env, &((struct run *)run)->parsed); }

static slice query_headers(struct request *request) {
    const struct pair *pairs = BUF_ITEMS(&request->asked.query, struct pair);
    struct buf fields = {0};
    for (size_t i = 0; i < BUF_COUNT(&request->asked.query, struct pair); i++) {
        if (!slice_equal(pairs[i].name, S("header"))) continue;
        slice value = pairs[i].value, name = take_part(&value, ':');
        if (name.len == pairs[i].value.len || name.len == 0 || name.len > SHORT_TEXT_MAX)
            request_fail(request, HTTP_STATUS_BAD_REQUEST, "'header' must be NAME:VALUE, not '%.*s'", SHOWN(name));
        add_text_field(request->env, &fields, name, value);
    }
    slice headers = arena_join(&request->asked.arena, (slice[]){buf_slice(&fields)}, 1);
    buf_free(request->env, &fields);
    return headers;
}

/* Tools send a type of their own when their user has given none. */
static slice content_type_of(const struct request *request) {
    slice type = request_header(request, "content-type");
    bool is_idle = slice_is(type, "application/x-www-form-urlencoded") || slice_is(type, "application/octet-stream");
    return is_idle || type.len > SHORT_TEXT_MAX ? (slice){0} : type;
}

static bool check_properties(const struct form *form, slice properties) {
    struct fault fault;
    if (properties.len > HEADERS_MAX) return form_fail(form, "a message's headers may take %d bytes", HEADERS_MAX);
    return posting_prepare(&(struct posting){{.properties = properties}}, &fault) || form_fail(form, "%s", fault.text);
}

static bool begin_run(struct request *request, struct run *run) {
    struct form form = request_form_of(request, NULL);
    struct envelope envelope = {query_text(request, "key"), query_headers(request)};
    char priority = (char)query_number(request, "priority", 0, 0, UINT8_MAX);
    *run = (struct run){true, .format = query_choice(request, "format", "raw lines json"),
                        .rest = buf_slice(&request->asked.body), .first_offset = NEVER};
    if (priority) envelope.properties.of[PRIORITY] = (slice){&priority, 1};
    if (query_number(request, "ttl_ms", NEVER, 0, INT64_MAX) != NEVER)
        envelope.properties.of[EXPIRATION] = query_text(request, "ttl_ms");
    if (run->format == RAW) envelope.properties.of[CONTENT_TYPE] = content_type_of(request);
    run->usual = (struct letter){.routing_key = query_text(request, "routing_key"),
                                 .properties = envelope_encode(&request->asked.arena, envelope)};
    if (run->usual.routing_key.len > SHORT_TEXT_MAX || envelope.properties.of[EXPIRATION].len > SHORT_TEXT_MAX)
        form_fail(&form, "'routing_key' and 'ttl_ms' may take %d bytes", SHORT_TEXT_MAX);
    if (run->format == JSON && !slice_equal(run->usual.properties, NO_PROPERTIES))
        form_fail(&form, "with format=json, each message has its own key, headers and properties");
    if (run->format == JSON) take_byte_order_mark(&run->rest);
    if (form_is_sound(&form)) check_properties(&form, run->usual.properties);
    return request_is_sound(request);
}

/* What weir itself adds when it shows a message is passed over, so that one that was fetched can be sent again. */
static void add_message(struct run *run, const struct form *form) {
    if (!form_allows(form, "body body_base64 key headers properties routing_key "
                           "exchange offset id time_ms size tag deliveries redelivered"))
        return;
    struct envelope envelope = {form_text(form, "key"), form_table(form, "headers")};
    slice body = form_text(form, "body"), binary = form_base64(form, "body_base64"),
          routing_key = form_short_text(form, "routing_key"), properties = NO_PROPERTIES;
    if (!body.ptr == !binary.ptr) form_fail(form, "it must have one of 'body' and 'body_base64'");
    read_properties(form, form_member(form, "properties"), &envelope.properties);
    if (json_object_size(form->json) > 1) properties = envelope_encode(form->arena, envelope);
    if (!form_is_sound(form) || !check_properties(form, properties)) return;
    add_sized(form->arena->env, &run->parsed, routing_key.ptr ? routing_key : run->usual.routing_key, 4);
    add_sized(form->arena->env, &run->parsed, properties, 4);
    add_sized(form->arena->env, &run->parsed, body.ptr ? body : binary, 4);
}

static bool has_more_json(struct run *run) {
    while (run->rest.len > 0 && is_white_space(run->rest.ptr[0])) run->rest = slice_after(run->rest, 1);
    return run->rest.len > 0;
}

/* Parsed, an empty object takes a hundred times its text. This looks at the first value in `text`, sound or not. */
static bool has_too_many_parts(slice text) {
    size_t parts = 0, depth = 0;
    bool is_quoted = false;
    for (size_t i = 0; text.len > HEADERS_MAX && i < text.len && parts <= HEADERS_MAX; i++) {
        char c = text.ptr[i];
        if (c == '"') is_quoted = !is_quoted;
        if (is_quoted) {
            i += c == '\\';
            continue;
        }
        depth += c == '{' || c == '[';
        parts += c == '{' || c == '[' || c == ',';
        if ((c == '}' || c == ']') && depth-- <= 1) break;
    }
    return parts > HEADERS_MAX;
}

/* All of it is read before any is published, so that a mistake in it changes nothing. */
static bool parse_some(struct request *request, struct run *run) {
    struct arena arena = {request->env};
    struct fault fault = {""};
    for (size_t i = 0, left = run->rest.len;
         i < PARSED_PER_TURN && left - run->rest.len < BYTES_PER_TURN / 4 && !fault.text[0] && has_more_json(run);
         i++) {
        run->count++;
        if (has_too_many_parts(run->rest)) {
            fail(&fault, "it has more than %d values", HEADERS_MAX);
            break;
        }
        json_error_t error;
        json_t *json = json_loadb(run->rest.ptr, run->rest.len, JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL, &error);
        if (json)
            add_message(run, &(struct form){json, &arena, &fault});
        else
            fail(&fault, "it is not JSON: %s", error.text);
        run->rest = slice_after(run->rest, (size_t)error.position);
        json_decref(json);
        arena_reset(&arena);
    }
    arena_free(&arena);
    if (fault.text[0])
        return request_fail(request, HTTP_STATUS_BAD_REQUEST, "message %" PRIu64 ": %s; nothing was published",
                            run->count, fault.text);
    run->is_parsed = !has_more_json(run);
    if (run->is_parsed) run->rest = buf_slice(&run->parsed);
    if (!run->is_parsed) request_yield(request);
    return run->is_parsed;
}

static bool next_letter(struct run *run, struct letter *letter) {
    if (run->is_exhausted || (run->format != RAW && run->rest.len == 0)) return false;
    *letter = run->usual;
    if (run->format == RAW) {
        letter->body = run->rest;
        run->is_exhausted = true;
    } else if (run->format == LINES) {
        size_t left = run->rest.len;
        letter->body = take_part(&run->rest, '\n');
        if (letter->body.len > 0 && letter->body.len < left && letter->body.ptr[letter->body.len - 1] == '\r')
            letter->body.len--;
    } else {
        struct cursor in = {run->rest};
        letter->routing_key = take_sized(&in, 4);
        letter->properties = take_sized(&in, 4);
        letter->body = take_sized(&in, 4);
        run->rest = in.rest;
    }
    return true;
}

static struct posted send_to_topic(struct topic *topic, const struct letter *letter) {
    struct appended bare = {.encoding = ENCODING_BODY, .rest = letter->body};
    if (slice_equal(letter->properties, NO_PROPERTIES) && !topic_refuses(topic, letter->body.len) &&
        topic_next_id(topic, &bare.id)) {
        topic_append(topic, &bare);
        return (struct posted){.stored = 1, .limited = topic_limits_length(topic)};
    }
    struct posting posting = {{S(""), node_name(&topic->node), letter->properties, letter->body}, .topic = topic};
    posting.letter.routing_key.len = MIN(posting.letter.routing_key.len, SHORT_TEXT_MAX);
    posting_prepare(&posting, &(struct fault){""});
    return post(topic->space, &posting);
}

static struct posted send_letter(struct request *request, enum target target, const struct letter *letter) {
    uint64_t after_batch = conn_awaited_batch(&request->visitor.conn);
    if (target == TO_TOPIC) return send_to_topic(request->topic, letter);
    if (target == TO_CHANNEL) return post_to_channel(request->space, request->names[0], letter, after_batch);
    struct posting posting = {*letter, request->exchange, .after_batch = after_batch};
    posting.letter.exchange = request->names[0];
    posting_prepare(&posting, &(struct fault){""});
    return post(request->space, &posting);
}

/* Takes as many bare bodies from the front of the run as one entry holds. Returns their bytes, or 0 unless there are
 * several. */
static size_t send_bundle(struct topic *topic, struct run *run, struct bodies *bodies) {
    uint64_t room = topic_room(topic);
    slice start = run->rest, rest = start;
    struct letter letter;
    bodies->count = bodies->size = 0;
    while (bodies->count < room && next_letter(run, &letter) && slice_equal(letter.properties, NO_PROPERTIES) &&
           bodies_add(bodies, letter.body))
        rest = run->rest;
    size_t size = bodies->count > 1 && topic_next_id(topic, &(struct message_id){0}) ? bodies->size : 0;
    run->rest = size ? rest : start;
    if (size == 0) return 0;
    run->published += bodies->count;
    topic_append_bodies(topic, bodies);
    return size;
}

/* Returns whether the run has ended. It ends at a refusal, so that what was taken is the front of it. */
static bool send_some(struct request *request, struct run *run, enum target target) {
    struct letter letter;
    struct bodies bodies;
    bool bundles = target == TO_TOPIC && run->format != RAW && topic_takes_bodies(request->topic);
    for (size_t i = 0, bytes = 0; i < MESSAGES_PER_TURN && bytes < BYTES_PER_TURN; i++) {
        size_t bundled = bundles ? send_bundle(request->topic, run, &bodies) : 0;
        request->asked.published = run->published;
        bytes += bundled;
        if (bundled) continue;
        if (!next_letter(run, &letter)) return true;
        struct posted posted = send_letter(request, target, &letter);
        if (posted.refused)
            return !request_fail(request, HTTP_STATUS_TOO_MANY_REQUESTS,
                                 "a queue is full and refused message %" PRIu64 "; those before it were published",
                                 run->published + 1);
        request->asked.published = ++run->published;
        run->unroutable += !posted.stored && !posted.heard;
        bytes += letter.body.len + posted.stored * (size_t)COPY_COST;
        if (posted.limited) broker_dispatch(request_broker(request));
    }
    request_yield(request);
    return false;
}

static bool open_topic(struct request *request) {
    if (request->topic && !queue_was_deleted(request->topic)) return true;
    if (!check_new_name(request, "topic", request->names[0])) return false;
    request->topic = queue_declare(request->space, request->names[0], QUEUE_DURABLE, S(""))->topic;
    return true;
}

static void publish(struct request *request, enum target target) {
    struct run *run = request_state(request, sizeof *run, free_run);
    struct writer *out = &request->out;
    if (!run->has_begun && !begin_run(request, run)) return;
    if (run->format == JSON && !run->is_parsed && !parse_some(request, run)) return;
    if (target == TO_TOPIC && !open_topic(request)) return;
    if (target == TO_TOPIC && run->published == 0) run->first_offset = request->topic->backlog.end;
    bool has_ended = send_some(request, run, target);
    if (!has_ended || request->asked.failed) return;
    out_object(out, NULL);
    out_number(out, "published", run->published);
    if (target != TO_TOPIC) out_number(out, "unroutable", run->unroutable);
    if (target == TO_TOPIC && run->published > 0) {
        out_number(out, "first_offset", run->first_offset);
        out_number(out, "last_offset", request->topic->backlog.end - 1);
        out_id(out, "last_id", request->topic->backlog.last_id);
    }
    out_end(out);
}

static void on_to_topic(struct request *request) { publish(request, TO_TOPIC); }

static void on_to_channel(struct request *request) { publish(request, TO_CHANNEL); }

static void on_to_exchange(struct request *request) {
    if (request->exchange->flags & EXCHANGE_INTERNAL)
        request_fail(request, HTTP_STATUS_FORBIDDEN, "the exchange '%.*s' is internal", SHOWN(request->names[0]));
    else
        publish(request, TO_EXCHANGE);
}

#define PUBLISHING "namespace format key header priority ttl_ms"

const struct route publishing_routes[] = {
    {"POST /v1/topics/{topic}/messages", RIGHT_WRITE, on_to_topic, PUBLISHING,
     ADDS | TAKES_MESSAGES | MAY_BE_NEW | OPENS_SPACE},
    {"POST /v1/exchanges/{exchange}/messages", RIGHT_WRITE, on_to_exchange, PUBLISHING " routing_key",
     ADDS | TAKES_MESSAGES},
    {"POST /v1/channels/{channel}/messages", RIGHT_WRITE, on_to_channel, PUBLISHING, ADDS | TAKES_MESSAGES},
    {0},
};
