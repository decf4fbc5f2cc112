/* resp.c: workloads for the Redis protocol. */
#include <inttypes.h>

#include "base/text.h"
#include "load.h"
#include "protocol/resp/wire.h"

/* Encoding */

#define GROUP S("g")
#define FIELD S("m")

static void add_head(struct run *run, struct buf *to, char type, uint64_t number) {
    buf_commit(to, wire_head(buf_reserve(&run->env, to, WIRE_HEAD_MAX), type, number));
}

static void add_bulk(struct run *run, struct buf *to, slice bytes) {
    buf_commit(to, wire_bulk(buf_reserve(&run->env, to, wire_bulk_size(bytes)), bytes));
}

/* The caller adds the last `more` words. */
static void add_words(struct run *run, struct buf *to, const slice *words, size_t count, size_t more) {
    add_head(run, to, '*', count + more);
    for (size_t i = 0; i < count; i++) add_bulk(run, to, words[i]);
}

#define BEGIN(run, to, more, ...) add_words(run, to, (slice[]){__VA_ARGS__}, COUNT_OF(((slice[]){__VA_ARGS__})), more)
#define ARRAY(run, to, ...) BEGIN(run, to, 0, __VA_ARGS__)
#define SEND(conn, ...) ARRAY((conn)->run, &(conn)->out, __VA_ARGS__)

/* Decoding. False means that more must arrive, and leaves *in anywhere; so callers work on a copy. */

/* | type | number | \r\n |   A null counts as empty. */
static inline bool take_head(slice *in, char type, uint64_t *number) {
    if (in->len && in->ptr[0] != type) die("unexpected reply: %.*s", SHOWN(*in));
    size_t at = 1;
    for (*number = 0; at < in->len && in->ptr[at] != '\r'; at++) *number = *number * 10 + (in->ptr[at] & 0xf);
    if (at + 2 > in->len) return false;
    if (in->ptr[1] == '-') *number = 0;
    *in = slice_after(*in, at + 2);
    return true;
}

static inline bool take_bulk(slice *in, slice *bytes) {
    uint64_t len;
    return take_head(in, '$', &len) && slice_take(in, len, bytes) && slice_take(in, 2, &(slice){0});
}

static inline bool take_array(slice *in, uint64_t length) {
    uint64_t found;
    if (!take_head(in, '*', &found)) return false;
    if (found != length) die("an array of %" PRIu64 " came instead of %" PRIu64, found, length);
    return true;
}

/* Any reply but an error. Adds the integers in it to *sum. */
static bool take_reply(slice *in, uint64_t *sum) {
    for (uint64_t left = 1, number; left > 0; left--) {
        if (in->len == 0) return false;
        char type = in->ptr[0];
        if (type == '*' || type == ':' || type == '+' || has_prefix(*in, S("$-"))) {
            if (!take_head(in, type, &number)) return false;
            if (type == '*') left += number;
            if (type == ':') *sum += number;
        } else if (!take_bulk(in, &(slice){0})) {
            return false;
        }
    }
    return true;
}

/* Counts replies. If there is a conn->state, it is where their integers are summed. */
static void read_replies(struct conn *conn, slice *in) {
    uint64_t sum = 0;
    for (slice rest = *in; take_reply(&rest, &sum); *in = rest, sum = 0) {
        conn->done++;
        if (conn->state) *(uint64_t *)conn->state += sum;
    }
}

/* What is sent and expected, for one topic */

typedef void encoder(struct run *run, struct buf *to, uint64_t topic);

#define FRAME(name, ...)                                                \
    static void name(struct run *run, struct buf *to, uint64_t topic) { \
        (void)topic;                                                    \
        __VA_ARGS__;                                                    \
    }

FRAME(ping, ARRAY(run, to, S("PING")))
FRAME(pong, buf_add(&run->env, to, S("+PONG\r\n")))
FRAME(set, ARRAY(run, to, S("SET"), TOPIC(run, topic), run->body))
FRAME(ok, buf_add(&run->env, to, S("+OK\r\n")))
FRAME(get, ARRAY(run, to, S("GET"), TOPIC(run, topic)))
FRAME(value, add_bulk(run, to, run->body))
FRAME(publish, ARRAY(run, to, S("PUBLISH"), TOPIC(run, topic), run->body))
FRAME(audience, add_head(run, to, ':', run->options.subscribers))
FRAME(message, ARRAY(run, to, S("message"), TOPIC(run, topic), run->body))
FRAME(pmessage, ARRAY(run, to, S("pmessage"), TEXT("%s:*", run->options.name), TOPIC(run, topic), run->body))
FRAME(lpush, ARRAY(run, to, S("LPUSH"), TOPIC(run, topic), run->body))
FRAME(brpop, ARRAY(run, to, S("BRPOP"), TOPIC(run, topic), S("0")))
FRAME(popped, ARRAY(run, to, TOPIC(run, topic), run->body))
FRAME(xadd, ARRAY(run, to, S("XADD"), TOPIC(run, topic), S("*"), FIELD, run->body))
FRAME(xlen, ARRAY(run, to, S("XLEN"), TOPIC(run, topic)))
FRAME(xgroup, ARRAY(run, to, S("XGROUP"), S("CREATE"), TOPIC(run, topic), GROUP, S("0"), S("MKSTREAM")))

static struct conn *log_in(struct run *run, struct conns *role, void (*read)(struct conn *conn, slice *in)) {
    struct conn *conn = conn_open(run, role, read_replies);
    if (run->options.logs_in) SEND(conn, S("AUTH"), S("guest"), S("guest"));
    if (run->options.logs_in) conn_await(conn, 1);
    conn->done = 0;
    conn->read = read;
    return conn;
}

/* Outside the timing. Returns the sum of the integers that came back. */
static uint64_t for_each_topic(struct run *run, encoder *request) {
    uint64_t sum = 0;
    struct conn *conn = log_in(run, NULL, read_replies);
    conn->state = &sum;
    for (uint64_t topic = 0; topic < run->options.topics; topic++) request(run, &conn->out, topic);
    conn_await(conn, run->options.topics);
    conn->state = NULL;
    return sum;
}

/* Without `reply`, any will do that is not an error. */
static void open_producers(struct run *run, encoder *request, encoder *reply) {
    const struct cycle *requests = cycle_new(run, request), *expected = reply ? cycle_new(run, reply) : NULL;
    for (uint64_t i = 0; i < run->options.producers; i++) {
        struct conn *conn = log_in(run, &run->producers, reply ? conn_read_expected : read_replies);
        conn->requests = requests;
        conn->expected = expected;
    }
}

/* Strings, lists and channels */

static void open_ping(struct run *run) { open_producers(run, ping, pong); }

static void open_set(struct run *run) { open_producers(run, set, ok); }

static void open_get(struct run *run) {
    for_each_topic(run, set);
    open_producers(run, get, value);
}

static void open_queue(struct run *run) {
    struct conn *conn = log_in(run, &run->consumers, conn_read_expected);
    conn->requests = cycle_new(run, brpop);
    conn->expected = cycle_new(run, popped);
    open_producers(run, lpush, NULL);
}

/* The fixed text stands first, last or in the middle, so that an index of prefixes alone does not pass for fast. */
static void open_idle_patterns(struct run *run) {
    struct conn *conn = log_in(run, NULL, read_replies);
    for (uint64_t i = 0; i < run->options.patterns; i++)
        SEND(conn, S("PSUBSCRIBE"), TEXT("%sidle-%" PRIu64 "%s", i % 3 == 0 ? "" : "*:", i, i % 3 == 1 ? "" : ":*"));
    conn_await(conn, run->options.patterns);
}

static void open_publish(struct run *run) {
    bool by_pattern = run->options.topics > 1;
    const struct cycle *deliveries = cycle_new(run, by_pattern ? pmessage : message);
    if (run->options.patterns) open_idle_patterns(run);
    for (uint64_t i = 0; i < run->options.subscribers; i++) {
        struct conn *conn = log_in(run, &run->consumers, read_replies);
        if (by_pattern)
            SEND(conn, S("PSUBSCRIBE"), TEXT("%s:*", run->options.name));
        else
            SEND(conn, S("SUBSCRIBE"), TOPIC(run, 0));
        conn_await(conn, 1);
        conn->done = 0;
        conn->read = conn_read_expected;
        conn->expected = deliveries;
    }
    open_producers(run, publish, audience);
}

/* Any commands, in turn. See --commands. */

enum blank { BLANK_RANK, BLANK_NUMBER, BLANK_SERIAL, BLANK_BODY, BLANK_NONE };

/* A word of a command: some text, and what follows it. */
struct word {
    slice text;
    enum blank blank;
    size_t argc; /* Of a command that starts here, or 0. */
};

struct template {
    struct buf words;
    size_t next;
    uint64_t number, rounds;
    uint64_t rank; /* One for all the commands of a round. */
};

static struct word parse_word(slice text) {
    static const char *const blanks[] = {"rank>", "number>", "serial>", "body>"};
    struct word word = {take_part(&text, '<')};
    while (word.blank < BLANK_NONE && !slice_is(text, blanks[word.blank])) word.blank++;
    if (word.blank == BLANK_NONE && text.len) die("unknown blank <%.*s", SHOWN(text));
    return word;
}

static struct template *parse_template(struct run *run, slice commands) {
    struct template *template = mem_zalloc(&run->env, sizeof *template);
    while (commands.len) {
        size_t first = BUF_COUNT(&template->words, struct word);
        for (slice command = take_part(&commands, ';'); command.len;) {
            slice text = take_part(&command, ' ');
            if (text.len == 0) continue;
            BUF_PUSH(&run->env, &template->words, struct word, parse_word(text));
            BUF_ITEMS(&template->words, struct word)[first].argc++;
        }
    }
    if (buf_len(&template->words) == 0) die("--commands is needed");
    return template;
}

static void add_word(struct run *run, struct buf *to, const struct word *word) {
    const struct template *template = run->state;
    char digits[DECIMAL_MAX];
    uint64_t number = word->blank == BLANK_NUMBER ? template->number : template->rank;
    slice filling = word->blank < BLANK_BODY ? slice_between(digits, format_u64(digits, number)) : S("");
    bool has_body = word->blank == BLANK_BODY || word->blank == BLANK_SERIAL;
    size_t padding = has_body ? run->body.len - MIN(run->body.len, filling.len) : 0;
    size_t len = word->text.len + filling.len + padding;
    char *at = wire_head(buf_reserve(&run->env, to, WIRE_HEAD_MAX + len + 2), '$', len);
    at = slice_copy(slice_copy(at, word->text), filling);
    buf_commit(to, wire_crlf(slice_copy(at, (slice){run->body.ptr, padding})));
}

static void compose(struct conn *conn) {
    struct run *run = conn->run;
    struct template *template = run->state;
    if (template->next == 0) {
        template->number = draw(run, 0, (1 << 28) - 1);
        template->rank = (run->options.in_order ? template->rounds++ : draw(run, 0, UINT32_MAX)) % run->options.topics;
    }
    const struct word *words = BUF_ITEMS(&template->words, struct word) + template->next;
    add_head(run, &conn->out, '*', words->argc);
    for (size_t i = 0; i < words->argc; i++) add_word(run, &conn->out, &words[i]);
    template->next = (template->next + words->argc) % BUF_COUNT(&template->words, struct word);
}

/* An element at a time, so that a large reply is never parsed twice. conn->matched counts those still to come. */
static void read_large_replies(struct conn *conn, slice *in) {
    for (slice rest = *in; rest.len; *in = rest) {
        uint64_t more = 0;
        if (!(rest.ptr[0] == '*' ? take_head(&rest, '*', &more) : take_reply(&rest, &(uint64_t){0}))) return;
        conn->matched = MAX(conn->matched, 1) - 1 + more;
        conn->done += conn->matched == 0;
    }
}

static void open_commands(struct run *run) {
    run->state = parse_template(run, slice_of(run->options.commands));
    log_in(run, &run->producers, read_large_replies)->compose = compose;
}

/* Streams */

struct streams {
    uint64_t length_before;
    bool drains;
    struct conn *acks; /* Its own connection, or acknowledgements would wait behind a blocked read. */
    uint64_t reads_sent, empty_reads, entries, entries_left;
    uint64_t untrimmed;   /* What the last XACK counted, until the XTRIM behind it answers. */
    char topic[TEXT_MAX]; /* Of the reply being read. */
};

static struct streams *new_streams(struct run *run) {
    return run->state = mem_zalloc(&run->env, sizeof(struct streams));
}

static void open_append(struct run *run) {
    new_streams(run)->length_before = for_each_topic(run, xlen);
    open_producers(run, xadd, NULL);
}

static void check_lengths(struct run *run) {
    const struct streams *streams = run->state;
    uint64_t found = for_each_topic(run, xlen), wanted = streams->drains ? 0 : streams->length_before + run->sent;
    if (found != wanted) die("the streams hold %" PRIu64 " entries instead of %" PRIu64, found, wanted);
}

/* [[topic, [entry...]]], up to the first entry. A null has none. */
static bool take_batch(slice *in, slice *topic, uint64_t *count) {
    if (!take_head(in, '*', count)) return false;
    return *count == 0 || (take_array(in, 2) && take_bulk(in, topic) && take_head(in, '*', count));
}

/* [id, [field, body]] */
static bool take_entry(const struct run *run, slice *in, slice *id) {
    slice field, body;
    if (!take_array(in, 2) || !take_bulk(in, id) || !take_array(in, 2) || !take_bulk(in, &field) ||
        !take_bulk(in, &body))
        return false;
    if (!slice_equal(body, run->body)) die("entry %.*s has the wrong body", SHOWN(*id));
    return true;
}

static void ask_tail(struct conn *conn, slice after) {
    const struct run *run = conn->run;
    SEND(conn, S("XREAD"), S("COUNT"), TEXT("%" PRIu64, run->options.batch), S("BLOCK"), S("0"), S("STREAMS"),
         TOPIC(run, 0), after);
}

static void read_tail(struct conn *conn, slice *in) {
    struct streams *streams = conn->run->state;
    for (slice rest = *in, topic, id;; *in = rest) {
        uint64_t count;
        if (streams->entries_left == 0) {
            if (!take_batch(&rest, &topic, &count)) return;
            streams->entries_left = count;
        } else {
            if (!take_entry(conn->run, &rest, &id)) return;
            conn->done++;
            if (--streams->entries_left == 0) ask_tail(conn, id);
        }
    }
}

static void open_fresh(struct run *run) {
    open_append(run);
    if (((struct streams *)run->state)->length_before) die("the stream is not empty; choose another --name");
}

static void open_tail(struct run *run) {
    open_fresh(run);
    ask_tail(log_in(run, &run->consumers, read_tail), S("0"));
}

static void ask_group(struct conn *conn) {
    struct run *run = conn->run;
    struct streams *streams = run->state;
    slice batch = TEXT("%" PRIu64, run->options.batch), topic = TOPIC(run, streams->reads_sent++ % run->options.topics);
    if (!streams->drains)
        SEND(conn, S("XREADGROUP"), S("GROUP"), GROUP, S("c"), S("COUNT"), batch, S("BLOCK"), S("0"), S("STREAMS"),
             topic, S(">"));
    else if (streams->entries < run->sent)
        SEND(conn, S("XREADGROUP"), S("GROUP"), GROUP, S("c"), S("COUNT"), batch, S("STREAMS"), topic, S(">"));
}

/* MINID keeps the id that it names, so name the next. */
static void trim_through(struct streams *streams, slice id) {
    const char *dash = memchr(id.ptr, '-', id.len);
    uint64_t sequence;
    if (!dash || !parse_u64(slice_between(dash + 1, id.ptr + id.len), &sequence)) die("bad id %.*s", SHOWN(id));
    SEND(streams->acks, S("XTRIM"), slice_of(streams->topic), S("MINID"),
         TEXT("%.*s-%" PRIu64, (int)(dash - id.ptr), id.ptr, sequence + 1));
}

static void begin_batch(struct conn *conn, slice topic, uint64_t count) {
    struct run *run = conn->run;
    struct streams *streams = run->state;
    streams->entries += streams->entries_left = count;
    streams->empty_reads = count ? 0 : streams->empty_reads + 1;
    if (!count && streams->empty_reads >= run->options.topics && streams->entries < run->sent)
        die("the streams gave %" PRIu64 " entries instead of %" PRIu64, streams->entries, run->sent);
    if (count) print(streams->topic, "%.*s", SHOWN(topic));
    if (count && !run->options.shuffle) BEGIN(run, &streams->acks->out, count, S("XACK"), topic, GROUP);
    ask_group(conn);
}

static void acknowledge(struct conn *acks, const char *topic, slice id) {
    size_t start = buf_len(&acks->out);
    if (acks->run->options.shuffle) BEGIN(acks->run, &acks->out, 1, S("XACK"), slice_of(topic), GROUP);
    add_bulk(acks->run, &acks->out, id);
    conn_shuffle(acks, start);
}

/* An entry at a time, so that a large reply is never parsed twice. Each id goes straight into the XACK. */
static void read_group(struct conn *conn, slice *in) {
    struct streams *streams = conn->run->state;
    for (slice rest = *in, topic = {0}, id;; *in = rest) {
        uint64_t count;
        if (streams->entries_left == 0) {
            if (!take_batch(&rest, &topic, &count)) return;
            begin_batch(conn, topic, count);
        } else {
            if (!take_entry(conn->run, &rest, &id)) return;
            acknowledge(streams->acks, streams->topic, id);
            if (--streams->entries_left == 0 && streams->drains) trim_through(streams, id);
        }
    }
}

static void read_acks(struct conn *conn, slice *in) {
    struct streams *streams = conn->run->state;
    uint64_t count;
    for (slice rest = *in; take_head(&rest, ':', &count); *in = rest) {
        if (count == 0) die("nothing was acknowledged or trimmed");
        if (streams->drains && !streams->untrimmed) {
            streams->untrimmed = count;
            continue;
        }
        if (streams->drains && count != streams->untrimmed) die("XACK and XTRIM counted differently");
        streams->untrimmed = 0;
        conn->done += count;
    }
}

static void open_reader(struct run *run) {
    for_each_topic(run, xgroup);
    ((struct streams *)run->state)->acks = log_in(run, &run->consumers, read_acks);
    struct conn *reader = log_in(run, NULL, read_group);
    for (uint64_t i = 0; i < run->options.reads; i++) ask_group(reader);
}

static void open_group(struct run *run) {
    open_fresh(run);
    open_reader(run);
}

static void open_drain(struct run *run) {
    new_streams(run)->drains = true;
    open_reader(run);
}

const struct workload resp_workloads[] = {
    {"publish", open_publish, NULL, ONE_PRODUCER, "PUBLISH to subscribers, who use a pattern if there are many topics"},
    {"append", open_append, check_lengths, 0, "XADD"},
    {"tail", open_tail, check_lengths, ONE_TOPIC, "XADD to a blocked XREAD"},
    {"group", open_group, check_lengths, ONE_TOPIC, "XADD, XREADGROUP and XACK"},
    {"drain", open_drain, check_lengths, DRAINS, "XREADGROUP, XACK and XTRIM of what append left"},
    {"queue", open_queue, NULL, ONE_TOPIC, "LPUSH and BRPOP"},
    {"set", open_set, NULL, 0, "SET"},
    {"get", open_get, NULL, 0, "GET"},
    {"commands", open_commands, NULL, ONE_PRODUCER, "any of Redis's, in turn; each is a message"},
    {"ping", open_ping, NULL, 0, "PING"},
    {0},
};
