/* sub.c: `weir sub`. A message is acknowledged once its line has left our hands: read from the pipe, synced to the
 * file, or else written. Whatever has not, when the reader goes or a signal comes, is given back. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <unistd.h>

#include "base/list.h"
#include "cli/bodies.h"
#include "cli/leases.h"

enum {
    BATCHES_MAX = 1024,
    FIRST_BATCH = 16,
    PROOF_OF_SPEED = 50000,
    BRISK_MS = 100,
    TICK_MS = 100,
    LAST_READ_MS = 1000
};

struct batch {
    struct link link;
    struct lease lease;
    struct buf lines;
    uint64_t at; /* In the output. */
};

struct sub {
    struct taker taker;
    struct stat output;
    bool is_terminal;
    int write_error;
    struct link batches; /* Not yet acknowledged, oldest first. */
    size_t batch_count;
    uint64_t written, acknowledged;
    uint64_t batch_size; /* It follows the reader's pace, so that a slow one leaves the rest to others. */
    struct progress progress;
};

static bool reader_has_gone(void) {
    struct pollfd output = {STDOUT_FILENO};
    return poll(&output, 1, 0) > 0;
}

static uint64_t handed_on(const struct sub *sub) {
    int unread = 0;
    if (S_ISFIFO(sub->output.st_mode)) ioctl(STDOUT_FILENO, FIONREAD, &unread);
    return sub->written - MIN(sub->written, (uint64_t)unread);
}

/* Of the messages in its first `len` bytes. Where bodies hold line ends of their own, a part counts as none. */
static uint64_t count_within(const struct batch *batch, uint64_t len) {
    slice lines = buf_slice(&batch->lines);
    uint64_t within = 0, all = 0;
    if (len >= lines.len) return batch->lease.count;
    for (size_t i = 0; i < lines.len; i++) {
        all += lines.ptr[i] == '\n';
        if (i < len) within = all;
    }
    return all == batch->lease.count ? within : 0;
}

static void forget(struct sub *sub, struct batch *batch) {
    link_remove(&batch->link);
    sub->batch_count--;
    buf_free(sub->taker.cli->env, &batch->lines);
    mem_free(sub->taker.cli->env, batch);
}

/* A lease that ran out, while this process was suspended, only means that its messages come again. */
static bool is_bearable(const struct sub *sub) { return sub->taker.cli->api->status == GONE; }

static bool settle(struct sub *sub, struct batch *batch, uint64_t position) {
    uint64_t count = count_within(batch, position - MIN(position, batch->at));
    char tags[32];
    snprintf(tags, sizeof tags, "1-%" PRIu64, count);
    bool done = (count == 0 || lease_settle(&sub->taker, &batch->lease, "ack", tags)) &&
                (count == batch->lease.count || lease_settle(&sub->taker, &batch->lease, "release", NULL));
    progress_show(&sub->progress, sub->acknowledged += count);
    forget(sub, batch);
    return done || is_bearable(sub);
}

static bool is_out(const struct batch *batch, uint64_t position) {
    return position >= batch->at + buf_len(&batch->lines);
}

/* `spared` may be NULL. */
static bool tend(struct sub *sub, const struct batch *spared) {
    uint64_t position = handed_on(sub);
    LIST_EACH (batch, &sub->batches, struct batch, link) {
        if (batch == spared) continue;
        if (is_out(batch, position) ? !settle(sub, batch, position)
                                    : !lease_keep(&sub->taker, &batch->lease) && !is_bearable(sub))
            return false;
    }
    return true;
}

static void on_tick(int number) { (void)number; }

/* Standard output is shared with others, so it must stay blocking. A timer ends the wait instead. */
static ssize_t write_briefly(slice bytes) {
    struct timeval tick = {.tv_usec = TICK_MS * 1000L};
    setitimer(ITIMER_REAL, &(struct itimerval){tick, tick}, NULL);
    ssize_t written = write(STDOUT_FILENO, bytes.ptr, bytes.len);
    int error = errno;
    if (written < 0 && error == EAGAIN) poll(&(struct pollfd){STDOUT_FILENO, POLLOUT}, 1, TICK_MS);
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    return written >= 0 ? written : error == EINTR || error == EAGAIN ? 0 : -error;
}

/* After a signal it goes on to the end of the line, if the reader is willing. */
static bool write_batch(struct sub *sub, const struct batch *batch) {
    slice lines = buf_slice(&batch->lines), rest = lines;
    uint64_t until_ms = NEVER;
    while (rest.len > 0 && !sub->write_error && monotonic_ms() < until_ms) {
        ssize_t written = write_briefly(rest);
        if (written < 0) sub->write_error = (int)-written;
        if (written > 0) rest = slice_after(rest, (size_t)written);
        if (written > 0 && !S_ISREG(sub->output.st_mode)) sub->written += (size_t)written;
        if (rest.len > 0 && !tend(sub, NULL)) return false;
        if (rest.len == 0 || !stop_is_asked() || until_ms != NEVER) continue;
        until_ms = monotonic_ms() + LAST_READ_MS;
        bool is_between = rest.ptr == lines.ptr || rest.ptr[-1] == '\n';
        rest.len = is_between ? 0 : (size_t)((const char *)memchr(rest.ptr, '\n', rest.len) + 1 - rest.ptr);
    }
    if (!S_ISREG(sub->output.st_mode)) return true;
    if (fdatasync(STDOUT_FILENO) == 0)
        sub->written += (size_t)(rest.ptr - lines.ptr);
    else
        sub->write_error = errno;
    return true;
}

/* From {"messages":[{...},{...}],...}. */
static void add_json_lines(struct env *env, struct buf *lines, slice reply, uint64_t count) {
    take_part(&reply, '[');
    for (; count > 0; count--) {
        size_t len = json_scan_end(&(struct json_scan){0}, reply);
        buf_add(env, lines, (slice){reply.ptr, len});
        buf_add(env, lines, S("\n"));
        reply = slice_after(reply, MIN(len + 1, reply.len));
    }
}

/* The acknowledgement of the oldest batch goes with it, if that is out. */
static bool fetch(struct sub *sub, const char *format, struct lease *lease) {
    struct batch *oldest = LIST_FRONT(&sub->batches, struct batch, link);
    if (oldest && !is_out(oldest, handed_on(sub))) oldest = NULL;
    if (!tend(sub, oldest)) return false;
    sub->taker.acks = oldest ? oldest->lease.id : NULL;
    bool done = taker_fetch(&sub->taker, format, MIN(sub->batch_size, sub->taker.wanted),
                            sub->batch_count > 0 ? TICK_MS / 4 : FETCH_WAIT_MS, lease);
    if (!oldest) return done;
    progress_show(&sub->progress, sub->acknowledged += oldest->lease.count);
    forget(sub, oldest);
    return done || is_bearable(sub);
}

/* A reader that has proved quick gets a pipe in which a whole batch can wait while the next is fetched. */
static void follow_pace(struct sub *sub, bool is_brisk) {
    sub->batch_size = is_brisk ? MIN(sub->batch_size * 4, FETCH_MAX) : MAX(sub->batch_size / 4, 1);
    if (is_brisk && sub->acknowledged > PROOF_OF_SPEED) fcntl(STDOUT_FILENO, F_SETPIPE_SZ, (int)MIB);
}

static bool take_batch(struct sub *sub) {
    struct cli *cli = sub->taker.cli;
    struct lease lease;
    bool as_json = cli_flag(cli, "json");
    if (!fetch(sub, as_json ? "json" : "lines", &lease)) return false;
    if (lease.count == 0) return true;
    struct batch *batch = mem_alloc(cli->env, sizeof *batch);
    *batch = (struct batch){.lease = lease, .at = sub->written};
    list_append(&sub->batches, &batch->link);
    sub->batch_count++;
    sub->taker.wanted -= lease.count;
    if (as_json)
        add_json_lines(cli->env, &batch->lines, buf_slice(&cli->api->reply), lease.count);
    else
        buf_add(cli->env, &batch->lines, buf_slice(&cli->api->reply));
    if (sub->is_terminal) make_harmless(batch->lines.data, buf_len(&batch->lines), true);
    uint64_t began_ms = monotonic_ms();
    bool done = write_batch(sub, batch);
    follow_pace(sub, monotonic_ms() - began_ms < BRISK_MS);
    return done;
}

/* A reader that is still there after that wait may be one that reads only once we have ended: what was written counts
 * as read then, unless a signal came, which may be about to end the reader too. */
static bool finish(struct sub *sub) {
    bool done = true;
    uint64_t position = handed_on(sub), until_ms = monotonic_ms() + LAST_READ_MS;
    for (useconds_t nap_us = 50; done && position < sub->written && !reader_has_gone() && monotonic_ms() < until_ms;) {
        usleep(nap_us = MIN(nap_us * 2, 10000));
        if (handed_on(sub) > position && !stop_is_asked()) until_ms = monotonic_ms() + LAST_READ_MS;
        position = handed_on(sub);
        done = tend(sub, NULL);
    }
    position = reader_has_gone() || stop_is_asked() ? handed_on(sub) : sub->written;
    LIST_EACH (batch, &sub->batches, struct batch, link) done = done && settle(sub, batch, position);
    return done;
}

static bool goes_on(const struct sub *sub) {
    return sub->taker.wanted > 0 && !sub->taker.is_idle && !sub->write_error && !stop_is_asked() && !reader_has_gone();
}

static bool run_sub(struct cli *cli) {
    struct sub sub = {taker_of(cli, cli->args[0]), .is_terminal = isatty(STDOUT_FILENO), .batch_size = FIRST_BATCH,
                      .progress = {"took", "messages"}};
    if (fstat(STDOUT_FILENO, &sub.output) < 0) return fail(&cli->fault, "standard output is closed");
    sub.progress.is_hidden = sub.is_terminal || S_ISFIFO(sub.output.st_mode);
    list_init(&sub.batches);
    stop_gently();
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_tick}, NULL);
    bool done = true;
    while (done && goes_on(&sub)) {
        if (sub.batch_count == BATCHES_MAX) poll(NULL, 0, TICK_MS / 4);
        done = sub.batch_count == BATCHES_MAX ? tend(&sub, NULL) : take_batch(&sub);
    }
    done = done && finish(&sub);
    LIST_EACH (batch, &sub.batches, struct batch, link) forget(&sub, batch);
    progress_end(&sub.progress);
    if (!done || !sub.write_error || sub.write_error == EPIPE) return done;
    return fail(&cli->fault, "cannot write to standard output: %s; what was not written is still queued",
                strerror(sub.write_error));
}

static const struct cli_option options[] = {TAKER_OPTIONS, {0}};

const struct subcommand sub_commands[] = {
    {"sub", "TOPIC", 1, 1, run_sub, CLIENT, .options = options, .summary = "consume messages, and print their bodies",
     .about =
         "Takes messages and prints each body on a line. With --json it prints them whole, which suits binary bodies. "
         "Several at once share the messages, unless each has a subscription of its own.\n"
         "A message is acknowledged only once it has been written out. If the pipe closes or a signal comes, the rest "
         "stay queued. A reader such as head takes more from the pipe than it shows, and those are gone: use --count "
         "instead.",
     .examples = "weir sub jobs --count 1\n"
                 "weir sub orders --subscription audit --json | jq .key\n"
                 "weir sub logs --idle 0 > backlog.txt"},
    {0},
};
