/* backup.c: GET /v1/backup. The store's files are held still, and a worker reads them a piece at a time. */
#include "http/backup.h"

#include <xxhash.h>

#include "http/routes.h"
#include "store/file_hold.h"

enum { PIECE_BYTES = 512 << 10, RETRY_MS = 2, WATCH_MS = 500, STALLED_MS = 120000 };

/* It outlives its request if a read is under way. */
struct backup {
    struct request *request; /* NULL once that has ended. */
    struct store *store;
    struct file_hold hold;
    bool is_held;
    struct timer watch;
    uint64_t sent_ms;
    size_t next_file;

    /* The worker's, while it reads. */
    struct job job;
    enum { STARTING, READING, READ } stage;
    struct backup_entry entry;
    uint64_t position;
    char *piece;
    int error;
    XXH3_state_t *digest;
};

static size_t piece_size(const struct backup *backup) {
    return MIN(backup->entry.size - backup->position, PIECE_BYTES);
}

static void read_piece(struct job *job) {
    struct backup *backup = CONTAINER_OF(job, struct backup, job);
    size_t size = piece_size(backup);
    backup->error = held_file_read(backup->store->disk, &backup->entry.name, backup->piece, size, backup->position);
    if (!backup->error) XXH3_128bits_update(backup->digest, backup->piece, size);
}

static void free_backup(struct backup *backup) {
    struct env *env = backup->store->env;
    XXH3_freeState(backup->digest);
    mem_free(env, backup->piece);
    mem_free(env, backup);
}

static void on_read(struct job *job) {
    struct backup *backup = CONTAINER_OF(job, struct backup, job);
    backup->store->held_reads--;
    backup->stage = READ;
    if (backup->request)
        conn_resume(&backup->request->visitor.conn);
    else
        free_backup(backup);
}

static void let_go(struct backup *backup) {
    if (backup->is_held) file_hold_end(backup->store, &backup->hold);
    backup->is_held = false;
    timer_set(&request_broker(backup->request)->timers, &backup->watch, NEVER);
}

static void clean_up(struct request *request, void *state) {
    (void)request;
    struct backup *backup = *(struct backup **)state;
    let_go(backup);
    backup->request = NULL;
    if (backup->stage != READING) free_backup(backup);
}

/* No disk is given back while the files are held, so a backup gives way before the broker would have to refuse work. */
static void on_watch(struct timer *timer) {
    struct backup *backup = CONTAINER_OF(timer, struct backup, watch);
    uint64_t now_ms = backup->store->env->now_ms;
    backup->sent_ms = MIN(backup->sent_ms, now_ms);
    const char *why = backup->store->space.tight ? "its backup keeps a disk that is nearly full from being freed"
                      : now_ms - backup->sent_ms > STALLED_MS ? "it has stopped reading its backup"
                                                              : NULL;
    timer_set(&request_broker(backup->request)->timers, timer, now_ms + WATCH_MS);
    if (!why) return;
    let_go(backup);
    visitor_disconnect(&backup->request->visitor, why);
}

static struct backup *begin(struct request *request) {
    struct backup *backup = mem_alloc(request->env, sizeof *backup);
    *backup = (struct backup){request,
                              &request_broker(request)->store,
                              .is_held = true,
                              .watch = {on_watch},
                              .sent_ms = request->env->now_ms,
                              .job = {.run = read_piece, .done = on_read},
                              .piece = mem_aligned(request->env, DISK_BLOCK, PIECE_BYTES),
                              .digest = XXH3_createState()};
    XXH3_128bits_reset(backup->digest);
    file_hold_begin(backup->store, &backup->hold);
    timer_set(&request_broker(request)->timers, &backup->watch, request->env->now_ms + WATCH_MS);
    return backup;
}

static void add_digested(struct backup *backup, const void *bytes, size_t size) {
    XXH3_128bits_update(backup->digest, bytes, size);
    out_plain(&backup->request->out, (slice){bytes, size});
}

static void add_head(struct backup *backup) {
    const struct held_file *files = BUF_ITEMS(&backup->hold.files, struct held_file);
    struct backup_head head = {BACKUP_MAGIC, backup->store->env->now_ms,
                               BUF_COUNT(&backup->hold.files, struct held_file),
                               sizeof head + sizeof(XXH128_canonical_t)};
    for (size_t i = 0; i < head.file_count; i++) head.size += sizeof(struct backup_entry) + files[i].size;
    backup->request->asked.content_type = "application/octet-stream";
    add_digested(backup, &head, sizeof head);
}

/* Returns false after the last. */
static bool find_next_piece(struct backup *backup) {
    while (backup->position == backup->entry.size) {
        if (backup->next_file == BUF_COUNT(&backup->hold.files, struct held_file)) return false;
        const struct held_file *file = &BUF_ITEMS(&backup->hold.files, struct held_file)[backup->next_file++];
        backup->entry = (struct backup_entry){.size = file->size};
        slice_copy(backup->entry.name.text, slice_of(file->name.text));
        backup->position = 0;
        add_digested(backup, &backup->entry, sizeof backup->entry);
    }
    return true;
}

static bool add_piece(struct backup *backup) {
    struct request *request = backup->request;
    if (backup->error) {
        env_log(request->env, LOG_ERROR, "a backup has failed: cannot read %s/%s: %s", backup->store->disk->path,
                backup->entry.name.text, strerror(backup->error));
        return request_fail(request, HTTP_STATUS_INTERNAL_SERVER_ERROR, UNREADABLE);
    }
    out_plain(&request->out, (slice){backup->piece, piece_size(backup)});
    backup->position += piece_size(backup);
    backup->sent_ms = request->env->now_ms;
    return true;
}

static void on_backup(struct request *request) {
    struct backup **state = request_state(request, sizeof(struct backup *), clean_up);
    struct backup *backup = *state ? *state : (*state = begin(request));
    if (backup->stage == READING || !file_hold_is_ready(backup->store, &backup->hold)) {
        request_wait(request, backup->stage == READING ? NEVER : request->env->now_ms + RETRY_MS);
        return;
    }
    if (backup->stage == STARTING) add_head(backup);
    if (request->parser.method == HTTP_HEAD) return reply_part_after(request, 0);
    if (backup->stage == READ && !add_piece(backup)) return;
    if (find_next_piece(backup)) {
        backup->stage = READING;
        backup->store->held_reads++;
        backup->store->workers->submit(backup->store->workers, CREW_READ_AHEAD, &backup->job);
        request_wait(request, NEVER);
    } else {
        XXH128_canonical_t digest;
        XXH128_canonicalFromHash(&digest, XXH3_128bits_digest(backup->digest));
        out_plain(&request->out, (slice){(const char *)&digest, sizeof digest});
    }
    reply_part_after(request, backup->hold.batch);
}

const struct route backup_routes[] = {{"GET /v1/backup", RIGHT_ADMIN, on_backup}, {0}};
