/* turn.c: taking turns with the core, sleeping, and the loop that runs when no caller does. */
#include <poll.h>
#include <sys/eventfd.h>

#include "embed/intake.h"

struct sleeper {
    struct link link;
    sem_t woken;
    uint64_t batch;
    bool is_forsaken; /* Its batch went with an abandoned store, and the number will be used again. */
};

static void ring(weir *w) {
    if (w->loop_due_ms) eventfd_write(w->bell, 1);
    w->loop_due_ms = 0;
}

/* A loop with listeners sleeps in libevent, where it cannot let go of the turn. */
static weir_status lock(weir *w) {
    w->wanting++;
    if (w->listening) eventfd_write(w->bell, 1);
    pthread_mutex_lock(&w->turn);
    w->wanting--;
    w->turns_taken++;
    env_read_clock(&w->env);
    return w->end ? call_fails(w->end, "%s", w->fault.text) : WEIR_OK;
}

static void unlock(weir *w) {
    pthread_cond_signal(&w->turn_given);
    pthread_mutex_unlock(&w->turn);
}

weir_status turn_take(weir *w) {
    if (!w) return call_lacks("broker");
    w->users++;
    return lock(w);
}

weir_status turn_give(weir *w, weir_status status) {
    if (!w) return status;
    if (!w->end) turn_work(w);
    unlock(w);
    handle_release(w);
    return status;
}

static bool is_flooded(const weir *w) { return w->open_outlets > 0 || !list_empty(&w->flooded_intakes); }

static uint64_t next_due(weir *w) {
    uint64_t due_ms = broker_next_due(broker_of(w));
    return is_flooded(w) ? MIN(due_ms, w->looked_ms + 1) : due_ms;
}

void turn_work(weir *w) {
    if (broker_work(broker_of(w)) || w->stopping || server_has_failed(&w->server) || next_due(w) < w->loop_due_ms)
        ring(w);
}

bool turn_is_flooded(weir *w) {
    if (w->calls_ms != w->env.now_ms) w->calls = 0;
    if (!is_flooded(w)) w->looked_ms = w->env.now_ms;
    w->calls_ms = w->env.now_ms;
    return ++w->calls > FLOOD_CALLS_PER_MS;
}

uint64_t deadline_after(int timeout_ms) {
    return timeout_ms < 0 ? NEVER : timeout_ms == 0 ? 0 : monotonic_us() + (uint64_t)timeout_ms * 1000;
}

static weir_status sleep_as(weir *w, struct sleeper *sleeper, struct link *sleepers, uint64_t deadline_us) {
    sem_init(&sleeper->woken, 0, 0);
    list_append(sleepers, &sleeper->link);
    unlock(w);
    if (deadline_us == NEVER)
        sem_wait(&sleeper->woken);
    else
        sem_clockwait(&sleeper->woken, CLOCK_MONOTONIC,
                      &(struct timespec){(time_t)(deadline_us / 1000000), (long)(deadline_us % 1000000 * 1000)});
    weir_status status = lock(w);
    link_remove(&sleeper->link);
    sem_destroy(&sleeper->woken);
    return status;
}

weir_status sleep_in(weir *w, struct link *sleepers, uint64_t deadline_us) {
    return sleep_as(w, &(struct sleeper){0}, sleepers, deadline_us);
}

weir_status sleep_for_disk(weir *w, uint64_t batch) {
    struct sleeper sleeper = {.batch = batch};
    for (;;) {
        weir_status status = sleep_as(w, &sleeper, &w->awaiting_disk, NEVER);
        if (sleeper.is_forsaken)
            return call_fails(WEIR_FAILED, "the broker reopened its folder to undo a client's script; try again");
        if (batch && w->committed >= batch) return WEIR_OK;
        if (status || !batch) return status;
    }
}

weir_status turn_commit(weir *w) {
    uint64_t batch = store_newest(&broker_of(w)->store);
    if (batch <= w->committed) return WEIR_OK;
    turn_work(w);
    return sleep_for_disk(w, batch);
}

static void wake(struct sleeper *sleeper) {
    link_remove(&sleeper->link);
    sem_post(&sleeper->woken);
}

void wake_one(struct link *sleepers) {
    struct sleeper *first = LIST_FRONT(sleepers, struct sleeper, link);
    if (first) wake(first);
}

void wake_all(struct link *sleepers) {
    while (!list_empty(sleepers)) wake_one(sleepers);
}

static void note_progress(weir *w) {
    uint64_t committed = store_committed(&broker_of(w)->store);
    w->committed = committed;
    LIST_EACH (sleeper, &w->awaiting_disk, struct sleeper, link)
        if (sleeper->batch <= committed) wake(sleeper);
    wake_all(&w->awaiting_room);
}

/* A mutex is not fair, so the loop waits for as many turns as were wanted. Returns whether there were any. */
static bool let_callers_in(weir *w) {
    size_t wanting = w->wanting;
    for (uint64_t goal = w->turns_taken + wanting; w->turns_taken < goal;) pthread_cond_wait(&w->turn_given, &w->turn);
    return wanting > 0;
}

static void sleep_without_turn(weir *w) {
    struct pollfd watched[] = {{w->bell, POLLIN}, {threads_fd(w->server.instance.workers), POLLIN}};
    uint64_t due_ms = next_due(w), wait_ms = due_ms - MIN(due_ms, w->env.now_ms);
    w->loop_due_ms = due_ms;
    pthread_mutex_unlock(&w->turn);
    poll(watched, COUNT_OF(watched), due_ms == NEVER ? -1 : (int)MIN(wait_ms, 1000)); /* The clock may jump. */
    pthread_mutex_lock(&w->turn);
    w->loop_due_ms = 0;
}

static void on_bell(evutil_socket_t bell, short what, void *argument) {
    (void)what, (void)argument;
    eventfd_read(bell, &(eventfd_t){0});
}

static void look_at_floods(weir *w) {
    env_read_clock(&w->env);
    if (w->looked_ms == w->env.now_ms) return;
    w->looked_ms = w->env.now_ms;
    outlets_look(w, false);
    intakes_look(w);
}

/* Detaching one may delete a queue, and so end others. */
static void detach_intakes(weir *w) {
    struct link detached;
    list_init(&detached);
    for (struct intake *intake; (intake = LIST_FRONT(&w->intakes, struct intake, link));) {
        list_move_last(&detached, &intake->link);
        intake_detach(intake, RETURNED_UNTRIED);
    }
    list_splice(&w->intakes, &detached);
}

static bool close_server(weir *w) {
    outlets_look(w, true);
    detach_intakes(w);
    fail(&w->fault, "the broker has stopped");
    bool is_sound = server_close(&w->server, &w->fault);
    note_progress(w);
    return is_sound;
}

/* Recovery is what undoes a script that was stopped halfway. The program's consumers carry on. */
static bool reopen_server(weir *w) {
    env_log(&w->env, LOG_WARNING, "every client was disconnected, to go back to what is on disk");
    LIST_EACH (sleeper, &w->awaiting_disk, struct sleeper, link) sleeper->is_forsaken = true;
    wake_all(&w->awaiting_disk);
    if (!server_open(&w->server, &w->env, &w->config, &w->config, &w->fault)) return false;
    if (!server_listen(&w->server, &w->fault)) {
        server_close(&w->server, &w->fault);
        return false;
    }
    LIST_EACH (intake, &w->intakes, struct intake, link) intake_attach_again(intake);
    note_progress(w);
    return true;
}

static void serve(weir *w) {
    struct server *server = &w->server;
    struct event *bell = event_new(server->events, w->bell, EV_READ | EV_PERSIST, on_bell, NULL);
    event_add(bell, NULL);
    for (bool busy = true; !w->stopping && !server_has_failed(server);) {
        if (is_flooded(w)) look_at_floods(w);
        busy = server_turn(server, w->listening && !busy);
        note_progress(w);
        busy |= let_callers_in(w);
        if (w->listening)
            server_wake_by(server, next_due(w));
        else if (!busy)
            sleep_without_turn(w);
    }
    event_free(bell);
}

void *loop_run(void *argument) {
    weir *w = argument;
    bool is_sound, is_abandoned;
    pthread_mutex_lock(&w->turn);
    do {
        serve(w);
        is_abandoned = broker_of(w)->store.abandoned;
        is_sound = close_server(w);
    } while (is_abandoned && !w->stopping && reopen_server(w));
    w->end = is_sound ? WEIR_CLOSED : WEIR_FAILED;
    LIST_EACH (intake, &w->intakes, struct intake, link) intake_end(intake, w->end);
    wake_all(&w->awaiting_disk);
    pthread_mutex_unlock(&w->turn);
    return NULL;
}
