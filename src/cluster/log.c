/* log.c: the journal as a log of batches that can be sent again. The newest few are in memory; a follower that is
 * further behind has the files read for it. */
#include <errno.h>

#include "base/binary.h"
#include "cluster/internal.h"
#include "store/scanner.h"

enum {
    RECENT_BYTES_MAX = 16 << 20,
    REREAD_BYTES = 2 << 20,
    KEPT_CHECKPOINTS = 8, /* Of journal, for a node that is away. One that needs more fetches a copy. */
};

struct term_run {
    uint64_t first, term;
};

static struct node *node_of(struct replica *replica) { return CONTAINER_OF(replica, struct node, life.replica); }

static void note_term(struct node *node, uint64_t index) {
    struct buf *terms = &node->life.terms;
    size_t count = BUF_COUNT(terms, struct term_run);
    uint64_t term = node_store(node)->journal.term;
    if (count == 0 || BUF_ITEMS(terms, struct term_run)[count - 1].term != term)
        BUF_PUSH(node->env, terms, struct term_run, {index, term});
}

uint64_t log_term(const struct node *node, uint64_t index) {
    const struct term_run *runs = BUF_ITEMS(&node->life.terms, struct term_run);
    size_t count = index > node_store(node)->journal.cut ? 0 : BUF_COUNT(&node->life.terms, struct term_run);
    while (count > 0 && runs[count - 1].first > index) count--;
    return count ? runs[count - 1].term : 0;
}

static void note_recovered_seating(struct node *node) {
    const struct members *members = &node_store(node)->members;
    struct recovered_seating recovered = {members->index};
    if (seating_decode(members->encoded, &recovered.seating))
        BUF_PUSH(node->env, &node->life.recovered_seatings, struct recovered_seating, recovered);
}

void log_restored(struct replica *replica, uint64_t index) {
    struct node *node = node_of(replica);
    node->life.base = index;
    note_term(node, index);
    note_recovered_seating(node);
}

void log_replayed(struct replica *replica, uint64_t index) {
    struct node *node = node_of(replica);
    note_term(node, index);
    if (node_store(node)->members.index == index) note_recovered_seating(node);
}

static size_t recent_count(const struct node *node) { return BUF_COUNT(&node->life.recent, slice); }

static void drop_oldest(struct node *node) {
    struct life *life = &node->life;
    slice oldest = *BUF_ITEMS(&life->recent, slice);
    life->recent_bytes -= oldest.len + DISK_BLOCK;
    life->recent_first++;
    mem_free(node->env, oldest.ptr);
    buf_consume(&life->recent, sizeof oldest);
}

void log_add(struct node *node, uint64_t index, slice body) {
    struct life *life = &node->life;
    note_term(node, index);
    if (life->raft.state != RAFT_LEADER) return;
    if (recent_count(node) == 0) life->recent_first = index;
    BUF_PUSH(node->env, &life->recent, slice, mem_copy(node->env, body));
    life->recent_bytes += body.len + DISK_BLOCK;
}

uint64_t log_first(const struct node *node) {
    return MAX(BUF_ITEMS(&node_store(node)->journal.files, struct journal_file)->first, node->life.base + 1);
}

/* The journal's files have no index, so each reader goes through one from its start, and keeps its place. */
struct rereading {
    struct errand errand;
    struct env env; /* The worker's. */
    uint64_t file, size, position;
    uint64_t at;       /* The batch at `position`. */
    uint64_t from, to; /* Those that are wanted. */
    struct buf bodies; /* From `from` on, each after its length. */
    int error;
};

static void reread(struct job *job) {
    struct rereading *r = CONTAINER_OF(job, struct rereading, errand.job);
    struct scanner scanner;
    r->error = scanner_open(&scanner, &r->env, r->errand.node->host->disk, file_numbered(JOURNAL_PREFIX, r->file).text,
                            r->size);
    if (r->error) return;
    for (scanner.position = r->position; r->at < r->to && buf_len(&r->bodies) < REREAD_BYTES && !r->error;) {
        struct scanned frame = scanner_peek(&scanner);
        bool is_mark = frame.head.kind == FRAME_MARK;
        if (frame.verdict != SCAN_SOUND || frame.head.index + is_mark != r->at) r->error = EBADMSG;
        if (!r->error && !is_mark && r->at++ >= r->from) add_sized(&r->env, &r->bodies, frame.body, 8);
        scanner_pass(&scanner, &frame);
    }
    r->position = scanner.position;
    scanner_close(&scanner);
}

static void start_rereading(struct node *node, struct rereading *r, uint64_t index) {
    const struct journal *journal = &node_store(node)->journal;
    const struct journal_file *files = BUF_ITEMS(&journal->files, struct journal_file);
    size_t count = BUF_COUNT(&journal->files, struct journal_file), at = count - 1;
    while (files[at].first > index) at--;
    if (r->error == EBADMSG && r->file == files[at].first && !node_store(node)->damaged) {
        store_note_damage(node_store(node), file_numbered(JOURNAL_PREFIX, r->file).text, r->position,
                          "a batch fails its checksum");
        node_store(node)->damaged = true;
    }
    if (r->error || r->file != files[at].first || r->at > index) {
        r->file = r->at = files[at].first;
        r->position = 0;
    }
    r->size = files[at].used;
    r->from = index;
    r->to = at + 1 < count ? files[at + 1].first : journal->written + 1;
    buf_clear(&r->bodies);
    errand_start(&r->errand, node, CREW_READS, reread);
}

bool log_read(struct node *node, struct fellow *reader, uint64_t index, slice *body) {
    struct rereading *r = reader->rereading;
    if (recent_count(node) > 0 && index >= node->life.recent_first) {
        if (r && !r->errand.is_out) log_forget_reader(node, reader);
        *body = BUF_ITEMS(&node->life.recent, slice)[index - node->life.recent_first];
        return true;
    }
    if (!r) r = reader->rereading = mem_zalloc(node->env, sizeof *r);
    r->env.log = node->env->log;
    if (r->errand.is_out) return false;
    while (r->from <= index && buf_len(&r->bodies) > 0) {
        *body = take_sized(&(struct cursor){buf_slice(&r->bodies)}, 8);
        buf_consume(&r->bodies, 8 + body->len);
        if (r->from++ == index) return true;
    }
    if (!(r->error && node_store(node)->damaged && r->from == index)) start_rereading(node, r, index);
    return false;
}

void log_forget_reader(struct node *node, struct fellow *reader) {
    if (!reader->rereading) return;
    errand_await(&reader->rereading->errand);
    buf_free(&reader->rereading->env, &reader->rereading->bodies);
    mem_free(node->env, reader->rereading);
    reader->rereading = NULL;
}

/* Followers keep it too, since any of them may have to lead. */
static uint64_t oldest_needed(const struct node *node) {
    const struct store *store = node_store(node);
    bool keeps_too_much = journal_kept_bytes(store) > KEPT_CHECKPOINTS * store->options.checkpoint_bytes;
    uint64_t oldest = NEVER;
    EACH_FELLOW (fellow, node) {
        uint64_t needed = fellow->status.committed + 1;
        bool is_given_up =
            store->space.low || (keeps_too_much && !node_hears(node, fellow)) || needed < log_first(node);
        if (fellow_is_member(node, fellow) && !is_given_up) oldest = MIN(oldest, needed);
    }
    return oldest;
}

void log_trim(struct node *node) {
    struct life *life = &node->life;
    uint64_t written = node_store(node)->journal.written, confirmed = written;
    EACH_FELLOW (fellow, node)
        if (life->leads && node_hears(node, fellow) && fellow_is_member(node, fellow))
            confirmed = MIN(confirmed, consensus_match(node, fellow->status.member));
    while (recent_count(node) > 0 &&
           life->recent_first <= (life->recent_bytes > RECENT_BYTES_MAX ? written : confirmed))
        drop_oldest(node);
    life->replica.keep_from = oldest_needed(node);
}

void log_free(struct node *node) {
    while (recent_count(node) > 0) drop_oldest(node);
    buf_free(node->env, &node->life.recent);
    buf_free(node->env, &node->life.terms);
    buf_free(node->env, &node->life.recovered_seatings);
}
