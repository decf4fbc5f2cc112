/* run.c: keeping the window full, and timing it. */
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#include "load.h"

slice print(char *to, const char *format, ...) {
    va_list args;
    va_start(args, format);
    vsnprintf(to, TEXT_MAX, format, args);
    va_end(args);
    return slice_of(to);
}

/* A round trip on loopback is too short to time in whole microseconds. */
uint64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * SECOND_NS + (uint64_t)now.tv_nsec;
}

/* Knuth's MMIX generator, of which only the high bits are good. */
uint64_t draw(struct run *run, uint64_t lowest, uint64_t highest) {
    run->dice = run->dice * 6364136223846793005U + 1442695040888963407U;
    return lowest + (run->dice >> 32) % (highest - lowest + 1);
}

static uint64_t confirmed(const struct run *run) {
    uint64_t sum = 0;
    for (size_t i = 0; i < run->producers.count; i++) sum += run->producers.at[i]->done;
    return run->producers.count ? sum : run->sent;
}

/* By the slowest consumer. Where there is none, the answer to the producer is the receipt. */
static uint64_t received(const struct run *run) {
    uint64_t least = run->consumers.count ? UINT64_MAX : confirmed(run);
    for (size_t i = 0; i < run->consumers.count; i++) least = MIN(least, run->consumers.at[i]->done);
    return least;
}

static bool all_complete(const struct run *run) { return confirmed(run) >= run->sent && received(run) >= run->sent; }

static bool may_send(const struct run *run, uint64_t start_ns) {
    const struct options *options = &run->options;
    if (run->sent == 0) return true;
    if (run->sent >= options->count || (now_ns() - start_ns) / 1000000 >= options->time_ms) return false;
    return !options->until_eof || poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, 0) == 0;
}

/* The window also bounds what consumers lag by, or a fast producer would measure a growing buffer. */
static void fill_window(struct run *run, uint64_t most) {
    const struct options *options = &run->options;
    uint64_t limit = MIN(most, received(run) + options->window * run->producers.count);
    for (size_t i = 0; i < run->producers.count && run->sent < limit; i++) {
        struct conn *producer = run->producers.at[i];
        uint64_t more = MIN(limit - run->sent, producer->done + options->window - producer->asked);
        producer->asked += more;
        run->sent += more;
    }
    for (size_t i = 0; i < run->consumers.count; i++) run->consumers.at[i]->asked = run->sent;
}

static void time_one(struct run *run) {
    uint64_t start_ns = now_ns();
    fill_window(run, run->options.count);
    while (received(run) < run->sent) conns_turn(run);
    BUF_PUSH(&run->env, &run->latencies_ns, uint64_t, now_ns() - start_ns);
    while (!all_complete(run)) conns_turn(run);
    if (run->options.pause_ms) poll(NULL, 0, (int)run->options.pause_ms);
}

/* An open loop: a message that is sent late, because the server held up those before it, has been waiting too. */
static void keep_pace(struct run *run, uint64_t start_ns) {
    const struct options *options = &run->options;
    uint64_t gap_ns = SECOND_NS / options->rate, count = options->count;
    if (count == UINT64_MAX) count = MAX(1, options->time_ms * options->rate / 1000);
    prctl(PR_SET_TIMERSLACK, 1);
    for (uint64_t timed = 0; timed < count;) {
        uint64_t due = (now_ns() - start_ns) / gap_ns + 1;
        fill_window(run, MIN(count, due));
        bool may_go_on = run->sent < count && run->sent - timed < options->window;
        conns_turn_until(run, may_go_on ? start_ns + run->sent * gap_ns : UINT64_MAX);
        for (uint64_t arrived = received(run), at_ns = now_ns(); timed < arrived; timed++)
            BUF_PUSH(&run->env, &run->latencies_ns, uint64_t, at_ns - (start_ns + timed * gap_ns));
    }
    run->options.count = count;
}

void run_measure(struct run *run) {
    clock_t start_cpu = clock();
    uint64_t start_ns = now_ns();
    if (run->options.rate) keep_pace(run, start_ns);
    while (may_send(run, start_ns)) {
        if (run->options.window * run->producers.count == 1) {
            time_one(run);
        } else {
            fill_window(run, run->options.count);
            conns_turn(run);
        }
    }
    run->has_sent_all = true;
    while (!all_complete(run)) conns_turn(run);
    run->elapsed_ns = now_ns() - start_ns;
    run->cpu_s = (double)(clock() - start_cpu) / CLOCKS_PER_SEC;

    uint64_t most = confirmed(run);
    for (size_t i = 0; i < run->consumers.count; i++) most = MAX(most, run->consumers.at[i]->done);
    if (most > run->sent) die("%" PRIu64 " messages were sent, but %" PRIu64 " came back", run->sent, most);
}

static int compare_u64(const void *left, const void *right) {
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

/* A "busy" near 1 says that the generator was the limit, and not the server. */
void run_report(struct run *run) {
    double seconds = (double)run->elapsed_ns / 1e9;
    printf("{\"messages\": %" PRIu64 ", \"seconds\": %.6f, \"rate\": %.1f, \"busy\": %.2f", run->sent, seconds,
           (double)run->sent / seconds, run->cpu_s / seconds);
    uint64_t *ns = BUF_ITEMS(&run->latencies_ns, uint64_t);
    size_t count = BUF_COUNT(&run->latencies_ns, uint64_t);
    if (count) qsort(ns, count, sizeof *ns, compare_u64);
    static const struct {
        const char *name;
        size_t per_mille;
    } ranks[] = {{"p50", 500}, {"p99", 990}, {"p99.9", 999}, {"max", 1000}};
    for (size_t i = 0; count && i < COUNT_OF(ranks); i++)
        printf(", \"%s_us\": %.1f", ranks[i].name, (double)ns[MIN(count * ranks[i].per_mille / 1000, count - 1)] / 1e3);
    puts("}");
}
