/* recovery.c: from a data folder to a running store: the state file, then the journal after it. No pack is read. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "store/backlog.h"
#include "store/scanner.h"
#include "store/store.h"

struct recovery {
    struct store *store;
    bool has_state;
    uint64_t next; /* The batch to replay next. */
    bool damaged;

    /* The file being read. */
    struct file_name name;
    struct scanner scanner;
    uint64_t salt;
    bool salted;
};

static void on_file(void *context, const char *name, uint64_t size) {
    struct recovery *recovery = context;
    struct store *store = recovery->store;
    uint64_t number;
    if (strcmp(name, STATE_FILE) == 0) {
        recovery->has_state = true;
        store->checkpoint.state_bytes = size;
    } else if (strcmp(name, SPARE_JOURNAL_FILE) == 0) {
        store->journal.spare_size = size;
    } else if (file_number(name, JOURNAL_PREFIX, &number)) {
        BUF_PUSH(store->env, &store->journal.files, struct journal_file, {number, size, size});
    } else if (file_number(name, PACK_PREFIX, &number)) {
        pack_add(store, number, size);
    }
}

/* Returns whether to go on. */
static bool damage(struct recovery *recovery, uint64_t position, const char *what) {
    struct store *store = recovery->store;
    if (recovery->scanner.error) what = strerror(recovery->scanner.error);
    recovery->scanner.error = 0;
    recovery->damaged = store->damaged = true;
    if (!store->inspector)
        return fail(&store->fault,
                    "%s/%s is damaged at offset %" PRIu64 " (%s); nothing was deleted: `weir check %s` lists what is "
                    "affected, and its --salvage saves what it can",
                    store->disk->path, recovery->name.text, position, what, store->disk->path);
    store_note_damage(store, recovery->name.text, position, what);
    return true;
}

static bool open_file(struct recovery *recovery, struct file_name name, uint64_t size) {
    struct store *store = recovery->store;
    recovery->name = name;
    recovery->salted = false;
    int error = scanner_open(&recovery->scanner, store->env, store->disk, name.text, size);
    if (error) return fail(&store->fault, "cannot open %s/%s: %s", store->disk->path, name.text, strerror(error));

    /* If a later frame is ours after all, the version field was merely damaged. */
    struct scanner *scanner = &recovery->scanner;
    struct frame_head first = scanner_peek(scanner).head;
    bool foreign = memcmp(first.magic, "weir", 4) == 0 && first.version != FORMAT_VERSION;
    for (; foreign && store->inspector && scanner->position < size; scanner->position += DISK_BLOCK)
        foreign = scanner_peek(scanner).verdict == SCAN_NO_FRAME;
    scanner->position = 0;
    if (!foreign) return true;
    scanner_close(scanner);
    return fail(&store->fault, "%s/%s has format version %u, and this weir reads only version %d", store->disk->path,
                name.text, first.version, FORMAT_VERSION);
}

static bool apply_record(struct recovery *recovery, uint64_t id, const struct record *record) {
    struct store *store = recovery->store;
    if (id == 0 && record->type == STATE_HEAD) {
        store->checkpoint.published.index = store->checkpoint.saving.index = record->word[0];
        store->journal.term = record->word[2];
        store->next_object_id = MAX(store->next_object_id, record->word[1]);
        return true;
    }
    if (id == 0) return store_apply_members(store, record);
    if (!record_is_in_place(record, store->in_state_file)) return false;
    struct object *object = object_find(store, id, NULL);
    if (!object && recovery->damaged && record->type < RECORD_OWN_FIRST && record->type >= RECORD_BACKLOG_FIRST) {
        store->inspector->adopt(store->inspector, id);
        object = object_find(store, id, NULL);
    }
    if (object && object->unit.class->apply && object->unit.class->apply(object, record)) return true;
    if (object && recovery->damaged) store_note_loss(store, object, 0);
    return recovery->damaged; /* After a loss, later records may well have nothing to apply to. */
}

static bool apply_frame(struct recovery *recovery, slice body) {
    uint64_t id;
    struct record record;
    for (struct records records = {body}; records.rest.len > 0;)
        if (!record_take(&records, &id, &record) || !apply_record(recovery, id, &record))
            return damage(recovery, recovery->scanner.position, "a record makes no sense to this version of weir");
    return true;
}

/* The first frame that can be this file's own gives the salt. A reused file also holds older, lower frames. */
static struct scanned peek_own(struct recovery *recovery, uint64_t index_min) {
    struct scanned frame = scanner_peek(&recovery->scanner);
    if (frame.verdict != SCAN_NO_FRAME && !recovery->salted && frame.head.index >= index_min) {
        recovery->salt = frame.head.salt;
        recovery->salted = true;
    }
    if (!recovery->salted || frame.head.salt != recovery->salt) frame.verdict = SCAN_NO_FRAME;
    return frame;
}

/* Each frame is there twice, and an empty one is the last. */
static bool read_state_frames(struct recovery *recovery) {
    struct scanner *scanner = &recovery->scanner;
    uint64_t applied = 0;
    bool ended = false, in_damage = false;
    while (scanner->position < scanner->size) {
        struct scanned frame = peek_own(recovery, 1);
        bool sound = frame.verdict == SCAN_SOUND && frame.head.kind == FRAME_STATE;
        if (!sound && !in_damage && !damage(recovery, scanner->position, "a frame fails its checksum")) return false;
        if (sound && frame.head.index > applied) {
            if (frame.head.index > applied + 1) {
                return fail(&recovery->store->fault,
                            "%s/" STATE_FILE " has lost both copies of a frame, at offset %" PRIu64,
                            recovery->store->disk->path, scanner->position);
            }
            if (!apply_frame(recovery, frame.body)) return false;
            applied++;
            ended = frame.body.len == 0;
        }
        in_damage = !sound;
        scanner_pass(scanner, &frame);
    }
    return ended || fail(&recovery->store->fault, "%s/" STATE_FILE " is damaged: it is cut short at offset %" PRIu64,
                         recovery->store->disk->path, scanner->size);
}

static bool read_state(struct recovery *recovery) {
    struct store *store = recovery->store;
    if (!open_file(recovery, file_named(STATE_FILE), store->checkpoint.state_bytes)) return false;
    store->in_state_file = true;
    bool read = read_state_frames(recovery);
    store->in_state_file = false;
    LIST_EACH (backlog, &store->backlogs, struct backlog, link)
        if (!backlog_restored(backlog) && read) read = damage(recovery, 0, "an index of messages contradicts itself");
    store->damaged |= !read;
    if (read && store->replica) store->replica->restored(store->replica, store->checkpoint.published.index);
    scanner_close(&recovery->scanner);
    return read;
}

/* A batch that fails its checksum cannot be applied, but most of it still shows whom it was for. */
static void note_losses(struct store *store, slice body) {
    uint64_t id;
    struct record record;
    for (struct records records = {body}; store->inspector && record_take(&records, &id, &record);) {
        struct object *object = object_find(store, id, NULL);
        if (object) store_note_loss(store, object, 0);
    }
}

/* Looks on from a bad frame. It is damaged if a later frame calls it synced, and otherwise a crash tore it. */
static bool is_vouched_for(struct recovery *recovery) {
    struct scanner *scanner = &recovery->scanner;
    uint64_t bad_at = scanner->position;
    bool vouched = false;
    while (!vouched && scanner->position < scanner->size) {
        struct scanned frame = peek_own(recovery, recovery->next);
        vouched = frame.verdict != SCAN_NO_FRAME && frame.head.synced >= recovery->next;
        scanner_pass(scanner, &frame);
    }
    scanner->position = bad_at;
    return vouched || scanner->error;
}

/* Moves to the next sound frame, and takes up the count of batches from there. */
static void skip_damage(struct recovery *recovery) {
    struct scanner *scanner = &recovery->scanner;
    while (scanner->position < scanner->size) {
        struct scanned frame = peek_own(recovery, recovery->next);
        uint64_t next = frame.head.index + (frame.head.kind == FRAME_MARK);
        if (frame.verdict == SCAN_SOUND && frame.head.kind <= FRAME_MARK && next >= recovery->next) {
            recovery->next = next;
            return;
        }
        if (frame.verdict == SCAN_BAD_BODY) note_losses(recovery->store, frame.body);
        scanner_pass(scanner, &frame);
    }
}

static void spill(struct store *store) {
    cache_work(store);
    while (store_lags(store, true) && !store->packs.lane.stuck) store->workers->wait(store->workers);
}

/* `end` is the first batch of the next file, or NEVER in the last. */
static bool replay_frames(struct recovery *recovery, uint64_t end) {
    struct store *store = recovery->store;
    struct scanner *scanner = &recovery->scanner;
    while (recovery->next < end) {
        struct scanned frame = peek_own(recovery, scanner->position == 0 ? 0 : recovery->next);
        bool is_mark = frame.head.kind == FRAME_MARK;
        if (frame.verdict == SCAN_SOUND && frame.head.kind <= FRAME_MARK &&
            frame.head.index + is_mark == recovery->next) {
            if (!apply_frame(recovery, frame.body)) return false;
            if (!is_mark) store->journal.term = frame.head.term;
            if (!is_mark && store->replica) store->replica->replayed(store->replica, recovery->next);
            recovery->next += !is_mark;
            scanner_pass(scanner, &frame);
            spill(store);
        } else if (end == NEVER && scanner->position > 0 && !is_vouched_for(recovery)) {
            if (frame.verdict != SCAN_NO_FRAME)
                env_log(store->env, LOG_WARNING, "%s/%s ends at offset %" PRIu64 " in a batch that a crash cut short",
                        store->disk->path, recovery->name.text, scanner->position);
            break;
        } else {
            bool at_end = scanner->position >= scanner->size;
            if (!damage(recovery, scanner->position, at_end ? "batches are missing" : "a batch fails its checksum"))
                return false;
            skip_damage(recovery);
            if (scanner->position >= scanner->size) break;
        }
    }
    store->journal.recent_bytes += MIN(scanner->position, scanner->size);
    return true;
}

/* After a mere kill, what was read may still be only in a cache. */
static bool sync_file(struct store *store, const char *name) {
    int file, error = store->disk->open(store->disk, name, DISK_WRITE, &file);
    if (!error) {
        error = store->disk->sync(store->disk, file);
        store->disk->close(store->disk, file);
    }
    if (!error) error = store->disk->sync_folder(store->disk);
    if (error) store_fail(store, name, error);
    return !error;
}

static int by_first_batch(const void *a, const void *b) {
    uint64_t first = ((const struct journal_file *)a)->first, other = ((const struct journal_file *)b)->first;
    return (first > other) - (first < other);
}

/* Newest first, so that a crash meanwhile leaves the start of a journal that once was. */
static bool remove_files_after(struct store *store, uint64_t first) {
    struct buf *files = &store->journal.files;
    for (size_t count; (count = BUF_COUNT(files, struct journal_file)) > 0;
         files->tail -= sizeof(struct journal_file)) {
        uint64_t newest = BUF_ITEMS(files, struct journal_file)[count - 1].first;
        if (newest <= first) break;
        struct file_name name = file_numbered(JOURNAL_PREFIX, newest);
        int error = store->disk->remove(store->disk, name.text);
        if (!error) error = store->disk->sync_folder(store->disk);
        if (error) store_fail(store, name.text, error);
        if (error) return false;
    }
    return true;
}

static bool replay_journal(struct recovery *recovery) {
    struct store *store = recovery->store;
    struct journal_file *files = BUF_ITEMS(&store->journal.files, struct journal_file);
    size_t count = BUF_COUNT(&store->journal.files, struct journal_file), at = 0;
    if (count > 0) qsort(files, count, sizeof *files, by_first_batch);
    uint64_t end = store->replica ? store->replica->end : NEVER;
    if (!remove_files_after(store, end)) return false;
    count = BUF_COUNT(&store->journal.files, struct journal_file);
    recovery->next = store->checkpoint.published.index + 1;
    while (at < count && files[at].first < recovery->next) at++;

    bool is_new = count == 0 && !recovery->has_state && list_empty(&store->packs.all);
    if (!is_new && (at == count || files[at].first > recovery->next)) {
        recovery->name = recovery->has_state ? file_numbered(JOURNAL_PREFIX, recovery->next) : file_named(STATE_FILE);
        if (!damage(recovery, 0, "the file is missing")) return false;
        LIST_EACH (pack, &store->packs.all, struct pack, link)
            if (!recovery->has_state)
                store_note_damage(store, file_numbered(PACK_PREFIX, pack->id).text, 0,
                                  "only the state file says whose messages these are, so they cannot be salvaged");
    }
    for (; at < count; at++) {
        recovery->next = files[at].first;
        if (!open_file(recovery, file_numbered(JOURNAL_PREFIX, files[at].first), files[at].size)) return false;
        bool replayed = replay_frames(recovery, at + 1 < count ? files[at + 1].first : end);
        scanner_close(&recovery->scanner);
        if (!replayed) return false;
        if (at + 1 == count && store->phase != STORE_INSPECTING) return sync_file(store, recovery->name.text);
    }
    return true;
}

static bool start(struct recovery *recovery) {
    struct store *store = recovery->store;
    struct journal *journal = &store->journal;
    journal->newest = journal->cut = journal->written = recovery->next - 1;
    journal->committed = store->replica ? store->checkpoint.published.index : journal->written;
    store->phase = STORE_RUNNING;
    packs_remove_dead(store);
    lane_remove_file(&journal->lane, file_named(NEW_STATE_FILE), NO_FILE);
    journal_roll(store, true);
    while (!lane_idle(&journal->lane) && store_has_jobs(store)) store->workers->wait(store->workers);
    if (journal->lane.stuck) { /* The files that are being removed may be all that is in the way. */
        while (store_has_jobs(store)) store->workers->wait(store->workers);
        lane_retry(&journal->lane);
        while (store_has_jobs(store)) store->workers->wait(store->workers);
    }
    if (journal->lane.stuck) store_fail(store, journal->name.text, ENOSPC);
    if (!store->failed) journal_retire(store, false);
    return !store->failed;
}

bool store_recover(struct store *store, struct inspector *inspector) {
    struct recovery recovery = {.store = store};
    store->inspector = inspector;
    if (inspector && !inspector->repairs) store->phase = STORE_INSPECTING;
    int error = store->disk->list(store->disk, on_file, &recovery);
    if (error) return fail(&store->fault, "cannot list %s: %s", store->disk->path, strerror(error));
    store->checkpoint.published.pack_end = store->packs.next_id;
    if (recovery.has_state && !read_state(&recovery)) return false;
    return replay_journal(&recovery) && (store->phase == STORE_INSPECTING || start(&recovery));
}
