/* The library, through weir.h alone. */
#include <ftw.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <weir.h>

#include <cmocka.h>

#define IS(status, call) assert_int_equal(call, status)
#define OK(call) IS(WEIR_OK, call)
#define SAYS(words) assert_non_null(strstr(weir_error(), words))
#define TEXT(text) (&(weir_message){weir_text(text)})

enum { PATIENCE_MS = 30000 };

static weir *open_with(const char *const *settings) {
    weir *w;
    OK(weir_open(&(weir_options){.settings = settings}, &w));
    OK(weir_topic_create(w, "t", 0));
    return w;
}

static weir_consumer *subscribe(weir *w, const char *name) {
    weir_consumer *consumer;
    OK(weir_subscribe(w, "t", name, &consumer));
    return consumer;
}

static weir_delivery expect(weir_consumer *consumer, const char *body) {
    weir_delivery delivery;
    OK(weir_fetch(consumer, &delivery, WEIR_NO_WAIT));
    assert_string_equal(delivery.message.body.data, body);
    assert_int_equal(delivery.message.body.size, strlen(body));
    return delivery;
}

static void consume(weir_consumer *consumer, const char *body) {
    weir_delivery delivery = expect(consumer, body);
    OK(weir_ack(consumer, &delivery));
}

static void expect_nothing(weir_consumer *consumer) {
    IS(WEIR_TIMEOUT, weir_fetch(consumer, &(weir_delivery){0}, WEIR_NO_WAIT));
}

static uint64_t remaining(weir *w, const char *subscription) {
    uint64_t count;
    OK(weir_remaining(w, "t", subscription, &count));
    return count;
}

static void publish_numbers(weir *w, unsigned from, unsigned to) {
    char text[16];
    for (unsigned i = from; i < to; i++) {
        snprintf(text, sizeof text, "%u", i);
        OK(weir_publish(w, "t", TEXT(text), WEIR_FOREVER));
    }
}

static void a_topic_must_exist_unless_the_program_says_otherwise(void **state) {
    (void)state;
    weir *w = open_with(NULL);
    weir_consumer *consumer;
    IS(WEIR_NOT_FOUND, weir_publish(w, "typo", TEXT("x"), WEIR_FOREVER));
    SAYS("no topic 'typo'");
    IS(WEIR_NOT_FOUND, weir_subscribe(w, "typo", "s", &consumer));
    assert_null(consumer);
    OK(weir_close(w));
    OK(weir_open(&(weir_options){.create_topics = true}, &w));
    OK(weir_publish(w, "t", TEXT("x"), WEIR_FOREVER));
    assert_int_equal(remaining(w, NULL), 1);
    OK(weir_close(w));
}

static void bad_arguments_are_named(void **state) {
    (void)state;
    weir *w;
    IS(WEIR_INVALID, weir_open(&(weir_options){.settings = (const char *[]){"store.colour=red", NULL}}, &w));
    SAYS("store.colour");
    IS(WEIR_FAILED, weir_open(&(weir_options){.data = "/dev/null/data"}, &w));
    SAYS("/dev/null/data");
    w = open_with(NULL);
    IS(WEIR_INVALID, weir_publish(w, NULL, TEXT("x"), 0));
    IS(WEIR_INVALID, weir_publish(w, "", TEXT("x"), 0));
    IS(WEIR_INVALID, weir_publish(w, "t", NULL, 0));
    IS(WEIR_INVALID, weir_publish(w, "t", &(weir_message){{NULL, 1}}, 0));
    IS(WEIR_INVALID, weir_publish_batch(w, "t", (weir_message[]){{{"a", 1}}, {.header_count = 1}}, 2, 0));
    SAYS("header");
    assert_int_equal(remaining(w, NULL), 0);
    OK(weir_close(w));
}

/* As when a program goes on after a call that failed. */
static void a_null_is_refused(void **state) {
    (void)state;
    weir *w = open_with(NULL);
    weir_consumer *consumer = subscribe(w, "s"), *none;
    weir_delivery delivery = {0};
    IS(WEIR_INVALID, weir_publish(NULL, "t", TEXT("x"), 0));
    SAYS("the broker is NULL");
    IS(WEIR_INVALID, weir_subscribe(NULL, "t", "s", &none));
    IS(WEIR_INVALID, weir_serve(NULL));
    IS(WEIR_INVALID, weir_stop(NULL));
    IS(WEIR_INVALID, weir_fetch(none, &delivery, 0));
    SAYS("the consumer is NULL");
    IS(WEIR_INVALID, weir_ack(none, &delivery));
    IS(WEIR_INVALID, weir_nack(consumer, NULL));
    IS(WEIR_INVALID, weir_fetch(consumer, NULL, 0));
    IS(WEIR_INVALID, weir_on_message(consumer, NULL, NULL));
    IS(WEIR_INVALID, weir_open(NULL, NULL));
    IS(WEIR_INVALID, weir_subscribe(w, "t", "s", NULL));
    IS(WEIR_INVALID, weir_listen(w, "#", NULL));
    IS(WEIR_INVALID, weir_remaining(w, "t", NULL, NULL));
    OK(weir_publish(w, "t", &(weir_message){weir_text("x"), weir_text(NULL)}, 0));
    assert_null(expect(consumer, "x").message.key.data);
    weir_consumer_close(consumer);
    OK(weir_close(w));
}

static void keys_and_headers_arrive_as_they_were_sent(void **state) {
    (void)state;
    weir *w = open_with(NULL);
    weir_consumer *consumer = subscribe(w, "s");
    weir_header headers[] = {{weir_text("body"), {"a\0b", 3}}, {weir_text("empty"), {NULL, 0}}};
    weir_message batch[] = {*TEXT("1"), {weir_text("2"), weir_text("k"), headers, 2}, {{NULL, 0}}, *TEXT("4")};
    OK(weir_publish_batch(w, "t", batch, 4, WEIR_NO_WAIT));
    assert_null(expect(consumer, "1").message.key.data);
    weir_delivery second = expect(consumer, "2");
    assert_string_equal(second.source, "t");
    assert_int_equal(second.offset, 1);
    assert_string_equal(second.message.key.data, "k");
    assert_int_equal(second.message.header_count, 2);
    assert_string_equal(second.message.headers[0].name.data, "body");
    assert_int_equal(second.message.headers[0].value.size, 3);
    assert_memory_equal(second.message.headers[0].value.data, "a\0b", 4);
    assert_string_equal(second.message.headers[1].value.data, "");
    expect(consumer, "");
    assert_int_equal(expect(consumer, "4").offset, 3);
    OK(weir_close(w));
    assert_string_equal(second.message.key.data, "k");
    IS(WEIR_CLOSED, weir_ack(consumer, &second));
    weir_consumer_close(consumer);
}

enum { LONG_VALUE = 3000 };

/* Runs of each kind: bare, with a key, with headers, with both, and with a header too long to be gathered. */
static weir_message varied(unsigned number, const char *text, weir_header headers[2]) {
    static const char filler[LONG_VALUE];
    unsigned kind = number / 700 % 4;
    headers[0] = (weir_header){weir_text("n"), weir_text(text)};
    headers[1] = (weir_header){weir_text("filler"), {filler, number % 501 ? number % 3 : LONG_VALUE}};
    return (weir_message){weir_text(text), weir_text(kind & 1 ? text + 1 : NULL), headers, kind & 2};
}

static void assert_same(weir_bytes got, weir_bytes sent) {
    assert_int_equal(!got.data, !sent.data);
    assert_int_equal(got.size, sent.size);
    if (sent.size) assert_memory_equal(got.data, sent.data, sent.size);
    if (got.data) assert_int_equal(got.data[got.size], 0);
}

static void a_flood_keeps_each_message_s_key_and_headers(void **state) {
    (void)state;
    enum { COUNT = 30000 };
    weir *w = open_with(NULL);
    weir_consumer *consumer = subscribe(w, "s");
    weir_header headers[2];
    char text[16];
    for (unsigned i = 0; i < COUNT; i++) {
        snprintf(text, sizeof text, "%u", i);
        OK(weir_publish(w, "t", (weir_message[]){varied(i, text, headers)}, WEIR_NO_WAIT));
    }
    IS(WEIR_INVALID, weir_publish(w, "t", &(weir_message){weir_text("x"), .header_count = 1}, WEIR_NO_WAIT));
    for (unsigned i = 0; i < COUNT; i++) {
        snprintf(text, sizeof text, "%u", i);
        weir_delivery got = expect(consumer, text);
        weir_message sent = varied(i, text, headers);
        assert_int_equal(got.offset, i);
        assert_same(got.message.key, sent.key);
        assert_int_equal(got.message.header_count, sent.header_count);
        for (size_t j = 0; j < sent.header_count; j++) {
            assert_same(got.message.headers[j].name, sent.headers[j].name);
            assert_same(got.message.headers[j].value, sent.headers[j].value);
        }
        OK(weir_ack(consumer, &got));
    }
    assert_int_equal(remaining(w, "s"), 0);
    weir_consumer_close(consumer);
    OK(weir_close(w));
}

static void subscriptions_are_independent_and_consumers_compete(void **state) {
    (void)state;
    weir *w = open_with(NULL);
    weir_consumer *a1 = subscribe(w, "a"), *a2 = subscribe(w, "a"), *b = subscribe(w, "b");
    OK(weir_publish_batch(w, "t", (weir_message[]){*TEXT("1"), *TEXT("2"), *TEXT("3")}, 3, 0));
    weir_delivery first = expect(a1, "1");
    consume(a2, "2");
    IS(WEIR_INVALID, weir_ack(a2, &first));
    OK(weir_nack(a1, &first));
    IS(WEIR_INVALID, weir_ack(a1, &first));
    assert_int_equal(remaining(w, "a"), 2);
    assert_int_equal(remaining(w, NULL), 3);
    expect(a2, "3");
    weir_delivery again = expect(a1, "1");
    assert_true(again.redelivered && again.attempt == 2);
    OK(weir_ack(a1, &again));
    weir_consumer_close(a2);
    consume(a1, "3");
    expect_nothing(a1);
    OK(weir_drain(w, "t", "a", WEIR_NO_WAIT));
    IS(WEIR_TIMEOUT, weir_drain(w, "t", NULL, 5));
    weir_delivery held = expect(b, "1");
    OK(weir_unsubscribe(w, "t", "b"));
    IS(WEIR_NOT_FOUND, weir_ack(b, &held));
    IS(WEIR_NOT_FOUND, weir_fetch(b, &held, WEIR_FOREVER));
    assert_int_equal(remaining(w, NULL), 0);
    weir_consumer_close(a1);
    weir_consumer_close(b);
    OK(weir_close(w));
}

static void a_policy_delays_and_then_buries_what_keeps_failing(void **state) {
    (void)state;
    weir *w = open_with((const char *[]){"subscription.t/s.attempts=2", "subscription.t/s.backoff=20ms",
                                         "subscription.t/s.dead_letter_topic=dead", NULL});
    weir_consumer *consumer = subscribe(w, "s"), *dead;
    weir_delivery delivery;
    OK(weir_topic_create(w, "dead", 0));
    OK(weir_subscribe(w, "dead", "s", &dead));
    OK(weir_publish_batch(w, "t", (weir_message[]){*TEXT("fine"), *TEXT("poison")}, 2, 0));
    consume(consumer, "fine");
    for (uint64_t attempt = 1; attempt <= 2; attempt++) {
        OK(weir_fetch(consumer, &delivery, PATIENCE_MS));
        assert_int_equal(delivery.attempt, attempt);
        OK(weir_nack(consumer, &delivery));
    }
    OK(weir_fetch(dead, &delivery, PATIENCE_MS));
    assert_string_equal(delivery.message.body.data, "poison");
    assert_int_equal(remaining(w, NULL), 0);
    weir_consumer_close(consumer);
    weir_consumer_close(dead);
    OK(weir_close(w));
}

static void a_flood_never_passes_the_capacity(void **state) {
    (void)state;
    weir *w = open_with(NULL);
    OK(weir_topic_create(w, "t", 50000));
    weir_consumer *consumer = subscribe(w, "s");
    unsigned taken = 0;
    while (weir_publish(w, "t", TEXT("x"), WEIR_NO_WAIT) == WEIR_OK) taken++;
    SAYS("is full");
    assert_int_equal(taken, 50000);
    IS(WEIR_FULL, weir_publish(w, "t", TEXT("x"), 5));
    expect(consumer, "x"); /* One that is stuck takes only its own place. */
    consume(consumer, "x");
    IS(WEIR_FULL, weir_publish_batch(w, "t", (weir_message[]){*TEXT("y"), *TEXT("y")}, 2, WEIR_NO_WAIT));
    OK(weir_publish(w, "t", TEXT("y"), WEIR_NO_WAIT));
    assert_int_equal(remaining(w, "s"), 50000);
    weir_consumer_close(consumer);
    OK(weir_close(w));
}

static void full_memory_refuses_and_loses_nothing(void **state) {
    (void)state;
    weir *w = open_with((const char *[]){"memory.limit=32MiB", NULL});
    static char body[10000];
    unsigned taken = 0;
    while (memcpy(body, &taken, sizeof taken), weir_publish(w, "t", &(weir_message){{body, sizeof body}}, 0) == WEIR_OK)
        taken++;
    SAYS("memory.limit");
    assert_in_range(taken, 1000, 6000);
    weir_consumer *consumer = subscribe(w, "s");
    for (unsigned i = 0; i < taken; i++) {
        weir_delivery delivery;
        OK(weir_fetch(consumer, &delivery, WEIR_NO_WAIT));
        assert_memory_equal(delivery.message.body.data, &i, sizeof i);
        OK(weir_ack(consumer, &delivery));
    }
    OK(weir_publish(w, "t", TEXT("again"), PATIENCE_MS));
    weir_consumer_close(consumer);
    OK(weir_close(w));
}

static void channels_match_words_and_never_leave_a_gap(void **state) {
    (void)state;
    weir *w = open_with((const char *[]){"server.subscriber_buffer=1MiB", NULL});
    weir_consumer *one, *any;
    weir_delivery delivery;
    weir_status status;
    OK(weir_broadcast(w, "a.b", TEXT("unheard")));
    OK(weir_listen(w, "a.*", &one));
    OK(weir_listen(w, "a.#", &any));
    OK(weir_broadcast(w, "a.b.c", TEXT("deep")));
    OK(weir_broadcast(w, "a.b", &(weir_message){weir_text("near"), weir_text("k")}));
    delivery = expect(one, "near");
    assert_string_equal(delivery.source, "a.b");
    assert_string_equal(delivery.message.key.data, "k");
    expect_nothing(one);
    consume(any, "deep");
    consume(any, "near");
    unsigned heard = 0;
    for (unsigned i = 0; i < 20000; i++) OK(weir_broadcast(w, "a", &(weir_message){{(char *)&i, sizeof i}}));
    for (; (status = weir_fetch(any, &delivery, WEIR_FOREVER)) == WEIR_OK; heard++)
        assert_memory_equal(delivery.message.body.data, &heard, sizeof heard);
    IS(WEIR_OVERRUN, status);
    assert_in_range(heard, 1000, 19999);
    weir_consumer_close(one);
    weir_consumer_close(any);
    OK(weir_close(w));
}

struct errand {
    weir *w;
    weir_consumer *consumer;
    unsigned from, to;
    weir_status status;
    pthread_t thread;
};

static void start(struct errand *errand, void *(*run)(void *)) {
    assert_int_equal(pthread_create(&errand->thread, NULL, run, errand), 0);
}

static weir_status outcome(struct errand *errand) {
    pthread_join(errand->thread, NULL);
    return errand->status;
}

static void *fetch_one(void *argument) {
    struct errand *errand = argument;
    errand->status = weir_fetch(errand->consumer, &(weir_delivery){0}, WEIR_FOREVER);
    return NULL;
}

static void *publish_range(void *argument) {
    struct errand *errand = argument;
    for (unsigned i = errand->from; i < errand->to && !errand->status; i++) {
        weir_message message = {{(char *)&i, sizeof i}, i % 1000 ? (weir_bytes){0} : weir_text("key")};
        errand->status = weir_publish(errand->w, "t", &message, WEIR_FOREVER);
    }
    return NULL;
}

static void stopping_wakes_every_waiting_thread(void **state) {
    (void)state;
    weir *w = open_with(NULL);
    OK(weir_topic_create(w, "t", 1));
    struct errand blocked = {w, .to = 2}, hearing = {w}, fetching = {w};
    OK(weir_topic_create(w, "empty", 0));
    OK(weir_subscribe(w, "empty", "s", &fetching.consumer));
    OK(weir_listen(w, "#", &hearing.consumer));
    start(&blocked, publish_range);
    start(&hearing, fetch_one);
    start(&fetching, fetch_one);
    usleep(20000); /* Whether or not they have begun to wait, the outcome is the same. */
    OK(weir_stop(w));
    IS(WEIR_CLOSED, outcome(&blocked));
    IS(WEIR_CLOSED, weir_topic_create(w, "late", 0));
    OK(weir_close(w));
    IS(WEIR_CLOSED, outcome(&hearing));
    IS(WEIR_CLOSED, outcome(&fetching));
    weir_consumer_close(hearing.consumer);
    weir_consumer_close(fetching.consumer);
}

static void a_deleted_topic_wakes_its_users_and_leaves_nothing(void **state) {
    (void)state;
    weir *w = open_with(NULL);
    OK(weir_topic_create(w, "t", 5000));
    weir_consumer *holder = subscribe(w, "held");
    publish_numbers(w, 0, 1);
    weir_delivery held = expect(holder, "0");
    struct errand blocked = {w, .to = 6000};
    start(&blocked, publish_range);
    while (remaining(w, NULL) < 5000) usleep(1000);
    OK(weir_topic_delete(w, "t"));
    IS(WEIR_NOT_FOUND, outcome(&blocked));
    IS(WEIR_NOT_FOUND, weir_topic_delete(w, "t"));
    assert_string_equal(held.message.body.data, "0");
    IS(WEIR_NOT_FOUND, weir_ack(holder, &held));

    OK(weir_topic_create(w, "t", 0));
    assert_int_equal(remaining(w, NULL), 0);
    publish_numbers(w, 0, 5000); /* A flood, whose outlet must close with the topic. */
    IS(WEIR_NOT_FOUND, weir_fetch(holder, &held, WEIR_FOREVER));
    OK(weir_topic_delete(w, "t"));
    IS(WEIR_NOT_FOUND, weir_publish(w, "t", TEXT("late"), WEIR_NO_WAIT));

    OK(weir_topic_create(w, "t", 0));
    struct errand fetching = {w, subscribe(w, "s")};
    start(&fetching, fetch_one);
    usleep(20000);
    OK(weir_topic_delete(w, "t"));
    IS(WEIR_NOT_FOUND, outcome(&fetching));
    weir_consumer_close(fetching.consumer);
    weir_consumer_close(holder);
    OK(weir_close(w));
}

enum { PUBLISHERS = 3, EACH = 40000, TOTAL = PUBLISHERS * EACH };

struct tally {
    atomic_uchar handled[TOTAL];
    atomic_uint out_of_order;
    bool is_alone;
    unsigned next[PUBLISHERS];
};

static bool count_once(void *context, const weir_delivery *delivery) {
    struct tally *tally = context;
    unsigned number;
    memcpy(&number, delivery->message.body.data, sizeof number);
    if (tally->is_alone) tally->out_of_order += tally->next[number / EACH]++ != number % EACH;
    if (!tally->is_alone && number % 997 == 0 && delivery->attempt == 1) return false;
    return ++tally->handled[number];
}

static void flood(weir *w, uint64_t capacity) {
    struct tally *shared = calloc(2, sizeof *shared), *alone = shared + 1;
    weir_consumer *consumers[4];
    struct errand publishers[PUBLISHERS];
    alone->is_alone = true;
    OK(weir_topic_create(w, "t", capacity));
    for (int i = 0; i < 4; i++)
        OK(weir_on_message(consumers[i] = subscribe(w, i ? "shared" : "alone"), count_once, i ? shared : alone));
    for (unsigned i = 0; i < PUBLISHERS; i++) {
        publishers[i] = (struct errand){w, .from = i * EACH, (i + 1) * EACH};
        start(&publishers[i], publish_range);
    }
    for (int i = 0; i < PUBLISHERS; i++) OK(outcome(&publishers[i]));
    OK(weir_drain(w, "t", NULL, PATIENCE_MS));
    for (int i = 0; i < TOTAL; i++) assert_true(shared->handled[i] == 1 && alone->handled[i] == 1);
    assert_int_equal(alone->out_of_order, 0);
    for (int i = 0; i < 4; i++) weir_consumer_close(consumers[i]);
    free(shared);
    OK(weir_close(w));
}

static void many_threads_get_each_message_once_and_in_order(void **state) {
    (void)state;
    flood(open_with(NULL), 0);
    flood(open_with(NULL), 300);
}

static void so_they_do_while_it_serves_clients(void **state) {
    (void)state;
    for (unsigned offset = 1000 + (unsigned)getpid() % 2000;; offset += 7) {
        char setting[64];
        snprintf(setting, sizeof setting, "server.port_offset=%u", offset);
        weir *w = open_with((const char *[]){setting, NULL});
        if (weir_serve(w) == WEIR_OK) {
            flood(w, 0);
            return;
        }
        SAYS("is in use");
        OK(weir_close(w));
    }
}

static bool close_everything(void *context, const weir_delivery *delivery) {
    (void)delivery;
    struct errand *errand = context;
    weir_consumer_close(errand->consumer);
    return weir_publish(errand->w, "done", TEXT("closed"), WEIR_FOREVER) == WEIR_OK;
}

static void a_callback_may_close_its_own_consumer(void **state) {
    (void)state;
    weir *w = open_with(NULL);
    struct errand errand = {w, subscribe(w, "s")};
    weir_consumer *done;
    OK(weir_topic_create(w, "done", 0));
    OK(weir_subscribe(w, "done", "s", &done));
    OK(weir_on_message(errand.consumer, close_everything, &errand));
    IS(WEIR_INVALID, weir_on_message(errand.consumer, close_everything, &errand));
    publish_numbers(w, 0, 2);
    OK(weir_fetch(done, &(weir_delivery){0}, PATIENCE_MS));
    weir_consumer *next = subscribe(w, "s");
    weir_delivery delivery;
    OK(weir_fetch(next, &delivery, PATIENCE_MS));
    assert_string_equal(delivery.message.body.data, "1");
    weir_consumer_close(next);
    weir_consumer_close(done);
    OK(weir_close(w));
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static void a_folder_keeps_messages_subscriptions_and_capacity(void **state) {
    (void)state;
    char folder[] = "embed-data-XXXXXX";
    weir_options options = {mkdtemp(folder)};
    weir *w, *second;
    OK(weir_open(&options, &w));
    IS(WEIR_FAILED, weir_open(&options, &second));
    SAYS("in use");
    OK(weir_topic_create(w, "t", 3));
    weir_consumer *consumer = subscribe(w, "s");
    OK(weir_publish_batch(w, "t", (weir_message[]){*TEXT("1"), *TEXT("2"), *TEXT("3")}, 3, 0));
    expect(consumer, "1");
    consume(consumer, "2");
    OK(weir_close(w));
    weir_consumer_close(consumer);

    OK(weir_open(&options, &w));
    consumer = subscribe(w, "s");
    assert_int_equal(expect(consumer, "1").attempt, 2);
    assert_int_equal(expect(consumer, "3").attempt, 1);
    expect_nothing(consumer);
    publish_numbers(w, 4, 5);
    IS(WEIR_FULL, weir_publish(w, "t", TEXT("5"), WEIR_NO_WAIT));
    weir_consumer_close(consumer);
    OK(weir_close(w));
    assert_int_equal(nftw(folder, remove_entry, 4, FTW_DEPTH), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_topic_must_exist_unless_the_program_says_otherwise),
        cmocka_unit_test(bad_arguments_are_named),
        cmocka_unit_test(a_null_is_refused),
        cmocka_unit_test(keys_and_headers_arrive_as_they_were_sent),
        cmocka_unit_test(a_flood_keeps_each_message_s_key_and_headers),
        cmocka_unit_test(subscriptions_are_independent_and_consumers_compete),
        cmocka_unit_test(a_policy_delays_and_then_buries_what_keeps_failing),
        cmocka_unit_test(a_flood_never_passes_the_capacity),
        cmocka_unit_test(full_memory_refuses_and_loses_nothing),
        cmocka_unit_test(channels_match_words_and_never_leave_a_gap),
        cmocka_unit_test(stopping_wakes_every_waiting_thread),
        cmocka_unit_test(a_deleted_topic_wakes_its_users_and_leaves_nothing),
        cmocka_unit_test(many_threads_get_each_message_once_and_in_order),
        cmocka_unit_test(so_they_do_while_it_serves_clients),
        cmocka_unit_test(a_callback_may_close_its_own_consumer),
        cmocka_unit_test(a_folder_keeps_messages_subscriptions_and_capacity),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
