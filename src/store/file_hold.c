#include "store/file_hold.h"

#include "store/store.h"

#include <errno.h>

void file_hold_begin(struct store *store, struct file_hold *hold) {
    *hold = (struct file_hold){.batch = store->journal.cut};
    store->file_holds++;
}

static void add_file(struct store *store, struct file_hold *hold, struct file_name name, uint64_t size) {
    BUF_PUSH(store->env, &hold->files, struct held_file, {name, roundup(size, DISK_BLOCK)});
}

bool file_hold_is_ready(struct store *store, struct file_hold *hold) {
    const struct checkpoint *checkpoint = &store->checkpoint;
    if (buf_len(&hold->files) > 0) return true;
    if (store->journal.written < hold->batch || checkpoint->phase == CHECKPOINT_PUBLISHING) return false;
    hold->batch = store->journal.written;
    LIST_EACH (pack, &store->packs.all, struct pack, link)
        if (pack->id < checkpoint->published.pack_end && pack->size > 0)
            add_file(store, hold, file_numbered(PACK_PREFIX, pack->id), pack->size);
    if (checkpoint->state_bytes) add_file(store, hold, file_named(STATE_FILE), checkpoint->state_bytes);
    const struct journal_file *files = BUF_ITEMS(&store->journal.files, struct journal_file);
    for (size_t i = 0; i < BUF_COUNT(&store->journal.files, struct journal_file); i++)
        if (files[i].first > checkpoint->published.index)
            add_file(store, hold, file_numbered(JOURNAL_PREFIX, files[i].first), files[i].used);
    return true;
}

void file_hold_end(struct store *store, struct file_hold *hold) {
    buf_free(store->env, &hold->files);
    store->file_holds--;
    store->active_ms = store->env->now_ms;
}

int held_file_read(struct disk *disk, const struct file_name *name, char *to, size_t size, uint64_t position) {
    int file, error = disk->open(disk, name->text, DISK_READ_ONCE, &file);
    if (error) return error;
    ssize_t got = disk->read(disk, file, to, size, position);
    disk->close(disk, file);
    if (got < 0) return (int)-got;
    memset(to + got, 0, size - (size_t)got); /* A crash may have left a journal file short of a whole block. */
    return (size_t)got + DISK_BLOCK > size ? 0 : ENODATA;
}
