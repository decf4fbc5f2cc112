/* lending.c: a leader gives out its files, a piece for each request, to a node that its journal cannot bring level. */
#include "cluster/internal.h"

enum { PIECE_BYTES = 2 << 20, ABANDONED_MS = 30000 };

struct lending {
    struct errand errand;
    struct file_hold hold;
    uint64_t copy, asked_ms;
    enum { IDLE, ASKED, READING } stage;
    uint64_t file, position;

    struct held_file held;
    struct pack_check check; /* So that damage does not spread. */
    char *piece;
    int error;
};

static void tell_to_start_afresh(struct node *node, const struct fellow *fellow, uint64_t copy) {
    fellow_send(node, fellow, RECORD(MESSAGE_PIECE, {copy}), (slice){0});
}

void lending_end(struct node *node, struct fellow *fellow) {
    struct lending *lending = fellow->lending;
    if (!lending) return;
    errand_await(&lending->errand);
    file_hold_end(node_store(node), &lending->hold);
    mem_free(node->env, lending->piece);
    mem_free(node->env, lending);
    fellow->lending = NULL;
}

/* A copy must hold the batch that seats its node, and one of this term: that one overrules what the node has. */
void lending_receive(struct node *node, const struct message *message) {
    const uint64_t *word = message->record.word;
    struct fellow *fellow = message->from;
    struct lending *lending = fellow->lending;
    if (!node->life.leads || !fellow_is_member(node, fellow) || (lending && lending->stage == READING)) return;
    if (node->damaged && seating_voters(&node->seating) > 1) {
        node_complain(node, "node %" PRIu32 " needs a copy of the data, but this one's is damaged", fellow->id);
        return;
    }
    if (!lending || lending->copy != word[0]) {
        lending_end(node, fellow);
        if (word[1] || word[2]) {
            tell_to_start_afresh(node, fellow, word[0]);
            return;
        }
        lending = fellow->lending = mem_alloc(node->env, sizeof *lending);
        *lending = (struct lending){.copy = word[0], .piece = mem_aligned(node->env, DISK_BLOCK, PIECE_BYTES)};
        file_hold_begin(node_store(node), &lending->hold);
    }
    fellow->status.copy = lending->copy;
    lending->asked_ms = node->now_ms;
    lending->stage = ASKED;
    lending->file = word[1];
    lending->position = word[2];
}

static size_t piece_size(const struct lending *lending) {
    return MIN(lending->held.size - lending->position, PIECE_BYTES);
}

static void read_piece(struct job *job) {
    struct lending *lending = CONTAINER_OF(job, struct lending, errand.job);
    struct disk *disk = lending->errand.node->host->disk;
    lending->error = held_file_read(disk, &lending->held.name, lending->piece, piece_size(lending), lending->position);
    if (lending->check.pack) pack_check_run(&lending->check, disk, lending->position + PIECE_BYTES);
}

/* Returns whether it can go on. */
static bool answer(struct node *node, struct fellow *fellow, struct lending *lending) {
    const struct buf *files = &lending->hold.files;
    if (lending->stage == ASKED && file_hold_is_ready(node_store(node), &lending->hold)) {
        if (lending->file >= BUF_COUNT(files, struct held_file)) return false;
        lending->held = BUF_ITEMS(files, struct held_file)[lending->file];
        if (lending->position >= lending->held.size || lending->position % DISK_BLOCK) return false;
        if (lending->position == 0) {
            lending->check = (struct pack_check){{.log = node->env->log}, .size = lending->held.size};
            file_number(lending->held.name.text, PACK_PREFIX, &lending->check.pack);
        }
        lending->stage = READING;
        errand_start(&lending->errand, node, CREW_READS, read_piece);
    } else if (lending->stage == READING && lending->error) {
        node_complain(node, "cannot read %s for node %" PRIu32 ": %s", lending->held.name.text, fellow->id,
                      strerror(lending->error));
        return false;
    } else if (lending->stage == READING) {
        if (pack_check_report(&lending->check, node_store(node))) return false;
        lending->stage = IDLE;
        fellow_send(node, fellow,
                    RECORD(MESSAGE_PIECE,
                           {lending->copy, lending->file, lending->position, lending->held.size,
                            BUF_COUNT(files, struct held_file), node->identity.term},
                           {slice_of(lending->held.name.text)}),
                    (slice){lending->piece, piece_size(lending)});
    }
    return true;
}

/* The files are held until the node says that it has them in use, and so what it needs of the journal. */
void lending_work(struct node *node, struct fellow *fellow) {
    struct lending *lending = fellow->lending;
    if (!lending || lending->errand.is_out) return;
    if (fellow->status.copy != lending->copy || node->now_ms - lending->asked_ms > ABANDONED_MS ||
        node_store(node)->space.tight || !answer(node, fellow, lending))
        lending_end(node, fellow);
}
