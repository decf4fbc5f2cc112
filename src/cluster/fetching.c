/* fetching.c: a node that is blank, damaged or far behind fetches the leader's files, beside its own, and then takes
 * them into use in steps that a crash cannot leave half done. */
#include <errno.h>
#include <stdio.h>

#include "base/text.h"
#include "cluster/internal.h"

#define STAGED "new-"

enum { ASK_AGAIN_MS = 100, GIVE_UP_MS = 20000, REST_AFTER_TROUBLE_MS = 5000 };

struct fetching {
    struct errand errand;
    uint64_t copy, leader, term;
    uint64_t last; /* Its own last batch, which it must not get beyond meanwhile. */
    uint64_t file, file_count, position, size;
    uint64_t asked_ms, progress_ms, bytes;
    bool is_writing, is_void;

    struct file_name name;
    char *piece;
    size_t piece_size;
    int error;
};

uint64_t fetching_id(const struct node *node) { return node->fetching ? node->fetching->copy : 0; }

static bool is_staged(const char *name) { return has_prefix(slice_of(name), S(STAGED)); }

struct sweep {
    struct node *node;
    bool (*picks)(const char *name);
    struct buf names;
};

static void pick(void *context, const char *name, uint64_t size) {
    struct sweep *sweep = context;
    (void)size;
    if (sweep->picks(name) && strlen(name) < FILE_NAME_MAX)
        BUF_PUSH(sweep->node->env, &sweep->names, struct file_name, file_named(name));
}

/* Removes the files that it picks, or with `keeps` gives staged ones their names. */
static void sweep(struct node *node, bool (*picks)(const char *name), bool keeps) {
    struct disk *disk = node->host->disk;
    struct sweep sweep = {node, picks};
    node_fail(node, "", disk->list(disk, pick, &sweep));
    for (size_t i = 0; i < BUF_COUNT(&sweep.names, struct file_name) && !node->failed; i++) {
        const char *name = BUF_ITEMS(&sweep.names, struct file_name)[i].text;
        node_fail(node, name, keeps ? disk->rename(disk, name, name + strlen(STAGED)) : disk->remove(disk, name));
    }
    if (!node->failed) node_fail(node, "", disk->sync_folder(disk));
    buf_free(node->env, &sweep.names);
}

static bool is_stores(const char *name) { return file_holds_data(name) || strcmp(name, SPARE_JOURNAL_FILE) == 0; }

void folder_settle(struct node *node) {
    struct identity *identity = &node->identity;
    if (identity->stage == FOLDER_CLEARING) {
        sweep(node, is_stores, false);
        identity->stage = FOLDER_RENAMING;
        node_save_identity(node);
    }
    if (!node->failed) sweep(node, is_staged, identity->stage == FOLDER_RENAMING);
    if (identity->stage == FOLDER_IN_USE) return;
    identity->stage = FOLDER_IN_USE;
    node_save_identity(node);
}

void fetching_begin(struct node *node, const struct fellow *leader) {
    if (node->fetching || node->now_ms < node->fetch_after_ms) return;
    env_log(node->env, LOG_INFO, "fetching a copy of the data from node %" PRIu32, leader->id);
    node->fetching = mem_alloc(node->env, sizeof *node->fetching);
    *node->fetching = (struct fetching){.copy = random_u64() | 1,
                                        .leader = leader->status.member,
                                        .last = node_status(node).last,
                                        .progress_ms = node->now_ms};
}

void fetching_end(struct node *node) {
    if (!node->fetching) return;
    errand_await(&node->fetching->errand);
    mem_free(node->env, node->fetching->piece);
    mem_free(node->env, node->fetching);
    node->fetching = NULL;
}

static void write_piece(struct job *job) {
    struct fetching *f = CONTAINER_OF(job, struct fetching, errand.job);
    struct disk *disk = f->errand.node->host->disk;
    int file;
    if ((f->error = disk->open(disk, f->name.text, DISK_WRITE, &file))) return;
    f->error = disk->write(disk, file, f->piece, f->piece_size, f->position);
    if (!f->error && f->position + f->piece_size == f->size) f->error = disk->sync(disk, file);
    disk->close(disk, file);
}

void fetching_receive(struct node *node, const struct message *message) {
    struct fetching *f = node->fetching;
    const uint64_t *word = message->record.word;
    slice name = message->record.text[0], piece = message->body;
    if (!f || f->copy != word[0] || f->leader != message->sender || f->is_writing) return;
    f->is_void |= word[4] == 0 || (f->term && f->term != word[5]);
    if (f->is_void || word[1] != f->file || word[2] != f->position) return;
    snprintf(f->name.text, sizeof f->name.text, STAGED "%.*s", SHOWN(name));
    if (!file_holds_data(f->name.text + strlen(STAGED)) || piece.len == 0 || piece.len % DISK_BLOCK) return;
    f->size = word[3];
    f->file_count = word[4];
    f->term = word[5];
    f->piece = mem_aligned(node->env, DISK_BLOCK, f->piece_size = piece.len);
    slice_copy(f->piece, piece);
    f->is_writing = true;
    errand_start(&f->errand, node, CREW_PACKS, write_piece);
}

static void note_written(struct node *node, struct fetching *f) {
    f->is_writing = false;
    f->bytes += f->piece_size;
    f->position += f->piece_size;
    if (f->position >= f->size) {
        f->file++;
        f->position = 0;
    }
    f->asked_ms = 0;
    f->progress_ms = node->now_ms;
    mem_free(node->env, f->piece);
    f->piece = NULL;
    if (!f->error) return;
    node_complain(node, "cannot write %s/%s: %s", node->host->disk->path, f->name.text, strerror(f->error));
    node->fetch_after_ms = node->now_ms + REST_AFTER_TROUBLE_MS;
    f->is_void = true;
}

static void take_into_use(struct node *node) {
    struct identity *identity = &node->identity;
    struct fetching done = *node->fetching;
    fetching_end(node);
    life_end(node);
    node->life.next_end = NEVER;
    if (node->failed || node_fail(node, "", node->host->disk->sync_folder(node->host->disk))) return;
    if (node->standing != STANDING_MEMBER || identity->term < done.term) identity->vote = done.leader;
    identity->term = done.term;
    identity->stage = FOLDER_CLEARING;
    node_save_identity(node);
    if (!node->failed) folder_settle(node);
    env_log(node->env, LOG_INFO, "fetched a copy of %" PRIu64 " MiB", howmany(done.bytes, MIB));
    node->standing = STANDING_MEMBER;
    node->damaged = false;
    node->scrub_due_ms = 0;
    life_begin(node);
}

/* A member goes on voting and following meanwhile. Should it hear of a later term, or confirm more, the copy might
 * lack something that it has promised. */
static bool is_still_wanted(const struct node *node, const struct fetching *f, const struct fellow *leader) {
    if (f->is_void || !leader || leader->status.member != f->leader || leader->status.leader != f->leader ||
        node->now_ms - f->progress_ms > GIVE_UP_MS)
        return false;
    return node->standing != STANDING_MEMBER ||
           (node_status(node).last == f->last && (!f->term || node->identity.term <= f->term));
}

void fetching_work(struct node *node) {
    struct fetching *f = node->fetching;
    if (!f || f->errand.is_out) return;
    const struct fellow *leader = node_fellow(node, member_node(f->leader));
    if (f->is_writing) note_written(node, f);
    if (!is_still_wanted(node, f, leader)) {
        fetching_end(node);
        sweep(node, is_staged, false);
    } else if (f->file_count && f->file == f->file_count) {
        take_into_use(node);
    } else if (!f->asked_ms || node->now_ms - f->asked_ms >= (f->bytes ? 8 : 1) * (uint64_t)ASK_AGAIN_MS) {
        f->asked_ms = node->now_ms;
        fellow_send(node, leader, RECORD(MESSAGE_WANT, {f->copy, f->file, f->position}), (slice){0});
    }
}
