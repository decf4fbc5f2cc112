/* consumers.c: a consumer's life, and how its thread waits. */
#include "core/steering.h"
#include "embed/intake.h"

struct weir_consumer {
    struct intake *intake;
    uint32_t holder;
    atomic_bool closing;

    /* The turn guards these. */
    size_t users; /* The program, its thread, and fetches under way. */
    bool (*handle)(void *context, const weir_delivery *delivery);
    void *context;
    pthread_t thread;
};

static weir_consumer *new_consumer(struct intake *intake) {
    weir_consumer *consumer = mem_alloc(&intake->w->env, sizeof *consumer);
    *consumer = (weir_consumer){intake, intake_join(intake), .users = 1};
    intake->w->users++;
    return consumer;
}

/* The turn's own hold on the broker outlasts this one's. */
static void release(weir_consumer *consumer) {
    weir *w = consumer->intake->w;
    if (--consumer->users > 0) return;
    intake_leave(consumer->intake, consumer->holder);
    mem_free(&w->env, consumer);
    w->users--;
}

static weir_status subscribe(weir *w, const char *topic_name, const char *name, weir_consumer **consumer) {
    struct topic *topic;
    weir_status status = call_find_topic(w, topic_name, &topic);
    if (status) return status;
    if (topic->queue && topic->queue->owner)
        return call_fails(WEIR_INVALID, "'%s' is another client's exclusive queue", topic_name);
    struct subscription *subscription = subscription_find(topic, slice_of(name));
    if (subscription && !subscription->dispatcher)
        return call_fails(WEIR_INVALID, "'%s' is a Redis consumer group; choose another name", name);
    if (!subscription) subscription = subscription_start(topic, slice_of(name), 0);
    const char *conflict;
    struct intake *intake = intake_of_subscription(w, subscription->dispatcher, &conflict);
    if (!intake) return call_fails(WEIR_INVALID, "the subscription '%s' %s", name, conflict);
    weir_consumer *joined = new_consumer(intake);
    if ((status = turn_commit(w)))
        release(joined);
    else
        *consumer = joined;
    return status;
}

weir_status weir_subscribe(weir *w, const char *topic, const char *subscription, weir_consumer **consumer) {
    if (!consumer) return call_lacks("place for the consumer");
    *consumer = NULL;
    if (call_check_name("topic", topic) || call_check_name("subscription", subscription)) return WEIR_INVALID;
    weir_status status = turn_take(w);
    return turn_give(w, status ? status : subscribe(w, topic, subscription, consumer));
}

weir_status weir_listen(weir *w, const char *pattern, weir_consumer **consumer) {
    if (!consumer) return call_lacks("place for the consumer");
    *consumer = NULL;
    if (call_check_name("pattern", pattern)) return WEIR_INVALID;
    weir_status status = turn_take(w);
    if (!status) *consumer = new_consumer(intake_of_pattern(w, slice_of(pattern)));
    return turn_give(w, status);
}

static weir_status await_message(weir_consumer *consumer, weir_delivery *delivery, uint64_t deadline_us) {
    struct intake *intake = consumer->intake;
    weir *w = intake->w;
    for (weir_status status = WEIR_OK;;) {
        if (status) return status;
        if (consumer->closing) return call_fails(WEIR_CLOSED, "the consumer has been closed");
        if (intake_take(intake, consumer->holder, delivery)) return WEIR_OK;
        intake_ask(intake);
        turn_work(w);
        if (intake_take(intake, consumer->holder, delivery)) return WEIR_OK;
        if (intake_awaits_disk(intake))
            status = sleep_for_disk(w, 0);
        else if (intake->end)
            return intake_refusal(intake);
        else if (is_past(deadline_us))
            return call_fails(WEIR_TIMEOUT, "no message came from '%s'", intake->name);
        else
            status = sleep_in(w, &intake->sleepers, deadline_us);
    }
}

weir_status weir_fetch(weir_consumer *consumer, weir_delivery *delivery, int timeout_ms) {
    if (!consumer || !delivery) return call_lacks(consumer ? "delivery" : "consumer");
    struct intake *intake = consumer->intake;
    if (intake_take(intake, consumer->holder, delivery)) return WEIR_OK;
    weir *w = intake->w;
    *delivery = (weir_delivery){0};
    weir_status status = turn_take(w);
    consumer->users++;
    if (!status) status = await_message(consumer, delivery, deadline_after(timeout_ms));
    intake_rest(intake);
    release(consumer);
    return turn_give(w, status);
}

weir_status weir_ack(weir_consumer *consumer, const weir_delivery *delivery) {
    if (!consumer || !delivery) return call_lacks(consumer ? "delivery" : "consumer");
    return intake_settle(consumer->intake, consumer->holder, delivery, true);
}

weir_status weir_nack(weir_consumer *consumer, const weir_delivery *delivery) {
    if (!consumer || !delivery) return call_lacks(consumer ? "delivery" : "consumer");
    return intake_settle(consumer->intake, consumer->holder, delivery, false);
}

static void *run_handler(void *argument) {
    weir_consumer *consumer = argument;
    weir *w = consumer->intake->w;
    weir_delivery delivery;
    weir_status status = WEIR_OK;
    while (!consumer->closing && !(status = weir_fetch(consumer, &delivery, WEIR_FOREVER)))
        (consumer->handle(consumer->context, &delivery) ? weir_ack : weir_nack)(consumer, &delivery);
    turn_take(w);
    if (status && status != WEIR_CLOSED) env_log(&w->env, LOG_WARNING, "a callback gets no more: %s", weir_error());
    release(consumer);
    turn_give(w, WEIR_OK);
    return NULL;
}

weir_status weir_on_message(weir_consumer *consumer, bool (*handle)(void *, const weir_delivery *), void *context) {
    if (!consumer || !handle) return call_lacks(consumer ? "callback" : "consumer");
    weir *w = consumer->intake->w;
    weir_status status = turn_take(w);
    if (status) return turn_give(w, status);
    if (consumer->handle)
        return turn_give(
            w, call_fails(WEIR_INVALID, "a consumer takes one callback; for another thread, subscribe again"));
    consumer->handle = handle;
    consumer->context = context;
    int error = thread_start(&consumer->thread, "weir-consumer", run_handler, consumer);
    if (error) consumer->handle = NULL;
    consumer->users += !error;
    return turn_give(w, error ? call_fails(WEIR_FAILED, "cannot start a thread: %s", strerror(error)) : WEIR_OK);
}

void weir_consumer_close(weir_consumer *consumer) {
    if (!consumer) return;
    weir *w = consumer->intake->w;
    turn_take(w);
    bool has_thread = consumer->handle;
    pthread_t thread = consumer->thread;
    consumer->closing = true;
    wake_all(&consumer->intake->sleepers);
    release(consumer);
    turn_give(w, WEIR_OK);
    if (has_thread && pthread_equal(thread, pthread_self()))
        pthread_detach(thread);
    else if (has_thread)
        pthread_join(thread, NULL);
}
