#include "fake_disk.h"

#include <errno.h>

enum { SECTOR = 512 };

struct fake_file {
    struct buf current, durable;
    struct buf unsynced; /* Each write since the last sync: a struct unsynced_write, then its bytes. */
    struct file_name first_name;
};

struct unsynced_write {
    uint64_t position, len;
};

struct name_change {
    struct file_name from, to; /* Either may be empty. */
    struct fake_file *file;
};

static struct fake_disk *fake_of(struct disk *disk) { return CONTAINER_OF(disk, struct fake_disk, disk); }

static bool starts_with(const char *name, const char *prefix) { return strncmp(name, prefix, strlen(prefix)) == 0; }

/* Returns whether the call goes through. */
static bool begin_call(struct fake_disk *fake) {
    if (fake->on_call) fake->on_call(fake->context);
    if (fake->calls_until_death && --fake->calls_until_death == 0) fake->dead = true;
    return !fake->dead;
}

static struct fake_name *find_name(struct fake_name *names, const char *name) {
    for (size_t i = 0; i < FAKE_FILES; i++)
        if (name ? names[i].file && strcmp(names[i].name.text, name) == 0 : !names[i].file) return &names[i];
    return NULL;
}

static void apply_name_change(struct fake_name *names, const struct name_change *change) {
    struct fake_name *from = find_name(names, change->from.text), *to = find_name(names, change->to.text);
    if (from && from->file == change->file) from->file = NULL;
    if (*change->to.text) *(to ? to : find_name(names, NULL)) = (struct fake_name){change->to, change->file};
}

static void change_name(struct fake_disk *fake, const char *from, const char *to, struct fake_file *file) {
    struct name_change change = {file_named(from), file_named(to), file};
    apply_name_change(fake->names, &change);
    BUF_PUSH(&fake->env, &fake->name_changes, struct name_change, change);
}

static void put_bytes(struct fake_disk *fake, struct buf *content, uint64_t position, const char *from, size_t len) {
    if (position + len > content->tail) {
        size_t more = position + len - content->tail;
        buf_commit(content, (char *)memset(buf_reserve(&fake->env, content, more), 0, more) + more);
    }
    if (from)
        memcpy(content->data + position, from, len);
    else
        memset(content->data + position, 0, len);
}

enum survival { NONE, SOME_WRITES, SOME_SECTORS, ALL };

static void settle_writes(struct fake_disk *fake, struct fake_file *file, enum survival survival) {
    struct unsynced_write write;
    for (slice rest = buf_slice(&file->unsynced); rest.len > 0; rest = slice_after(rest, sizeof write + write.len)) {
        memcpy(&write, rest.ptr, sizeof write);
        bool whole = survival == ALL || (survival == SOME_WRITES && one_in(fake->dice, 2));
        for (size_t at = 0; at < write.len; at += SECTOR)
            if (whole || (survival == SOME_SECTORS && !one_in(fake->dice, 4)))
                put_bytes(fake, &file->durable, write.position + at, rest.ptr + sizeof write + at, SECTOR);
    }
    buf_clear(&file->unsynced);
    if (survival == ALL) return;
    buf_clear(&file->current);
    buf_add(&fake->env, &file->current, buf_slice(&file->durable));
}

static int open_file(struct disk *disk, const char *name, enum disk_access access, int *handle) {
    struct fake_disk *fake = fake_of(disk);
    *handle = NO_FILE;
    if (!begin_call(fake)) return EIO;
    const struct fake_name *found = find_name(fake->names, name);
    if (!found && access != DISK_WRITE) return ENOENT;
    struct fake_file *file = found ? found->file : mem_zalloc(&fake->env, sizeof *file);
    if (!found) {
        file->first_name = file_named(name);
        BUF_PUSH(&fake->env, &fake->files, struct fake_file *, file);
        change_name(fake, "", name, file);
    }
    for (*handle = 0; fake->open[*handle];) ++*handle;
    fake->open[*handle] = file;
    return 0;
}

static void close_file(struct disk *disk, int handle) {
    assert(fake_of(disk)->open[handle]);
    fake_of(disk)->open[handle] = NULL;
}

/* Reads go on working on a dead disk, so that a crash does not pass for damage. */
static ssize_t read_file(struct disk *disk, int handle, char *to, size_t len, uint64_t position) {
    slice content = buf_slice(&fake_of(disk)->open[handle]->current);
    content = slice_after(content, MIN(position, content.len));
    content.len = MIN(content.len, len);
    return slice_copy(to, content) - to;
}

static ssize_t read_cached(struct disk *disk, int handle, char *to, size_t len, uint64_t position) {
    return one_in(fake_of(disk)->dice, 2) ? -EAGAIN : read_file(disk, handle, to, len, position);
}

static void read_ahead(struct disk *disk, int handle, size_t len, uint64_t position) {
    (void)len, (void)position;
    assert(fake_of(disk)->open[handle]);
}

uint64_t fake_disk_bytes(const struct fake_disk *fake, const char *prefix) {
    uint64_t total = 0;
    for (size_t i = 0; i < FAKE_FILES; i++)
        if (fake->names[i].file && starts_with(fake->names[i].name.text, prefix))
            total += buf_len(&fake->names[i].file->current);
    return total;
}

static struct disk_space space(struct disk *disk) {
    const struct fake_disk *fake = fake_of(disk);
    return (struct disk_space){fake->capacity - MIN(fake->capacity, fake_disk_bytes(fake, "")), fake->capacity};
}

static int write_file(struct disk *disk, int handle, const char *from, size_t len, uint64_t position) {
    struct fake_disk *fake = fake_of(disk);
    assert((len | position | (uintptr_t)from) % DISK_BLOCK == 0);
    bool was_alive = !fake->dead;
    int error = begin_call(fake) ? 0 : EIO;
    if (error) len = was_alive ? below(fake->dice, len / SECTOR + 1) * SECTOR : 0;
    struct fake_file *file = fake->open[handle];
    uint64_t end_max = (buf_len(&file->current) + space(disk).free) / SECTOR * SECTOR;
    if (!error && position + len > end_max) {
        len = end_max - MIN(end_max, position);
        error = ENOSPC;
        fake->full_writes++;
    }
    if (len == 0) return error;
    put_bytes(fake, &file->current, position, from, len);
    BUF_PUSH(&fake->env, &file->unsynced, struct unsynced_write, {position, len});
    buf_add(&fake->env, &file->unsynced, (slice){file->current.data + position, len});
    return error;
}

static int sync_file(struct disk *disk, int handle) {
    struct fake_disk *fake = fake_of(disk);
    if (!begin_call(fake)) return EIO;
    struct fake_file *file = fake->open[handle];
    if (fake->syncs_until_failure && --fake->syncs_until_failure == 0) {
        settle_writes(fake, file, SOME_SECTORS); /* The rest is gone, and another sync would not say so. */
        fake->failed_syncs++;
        fake->sync_failed = true;
        return EIO;
    }
    if (!fake->ignored_sync || !starts_with(file->first_name.text, fake->ignored_sync)) settle_writes(fake, file, ALL);
    return 0;
}

static int sync_folder(struct disk *disk) {
    struct fake_disk *fake = fake_of(disk);
    if (!begin_call(fake)) return EIO;
    if (fake->ignored_sync && strcmp(fake->ignored_sync, "folder") == 0) return 0;
    memcpy(fake->durable_names, fake->names, sizeof fake->names);
    buf_clear(&fake->name_changes);
    return 0;
}

static int rename_file(struct disk *disk, const char *from, const char *to) {
    struct fake_disk *fake = fake_of(disk);
    if (!begin_call(fake)) return EIO;
    const struct fake_name *found = find_name(fake->names, from);
    if (found) change_name(fake, from, to, found->file);
    return found ? 0 : ENOENT;
}

static int remove_file(struct disk *disk, const char *name) {
    int error = rename_file(disk, name, "");
    return error == ENOENT ? 0 : error;
}

static int list_files(struct disk *disk, void (*visit)(void *, const char *, uint64_t), void *context) {
    for (const struct fake_name *entry = fake_of(disk)->names; entry < fake_of(disk)->names + FAKE_FILES; entry++)
        if (entry->file) visit(context, entry->name.text, buf_len(&entry->file->current));
    return 0;
}

void fake_disk_init(struct fake_disk *fake, struct dice *dice) {
    *fake = (struct fake_disk){
        .disk = {"fake", open_file, close_file, read_file, read_cached, read_ahead, write_file, sync_file, rename_file,
                 remove_file, sync_folder, list_files, space},
        .dice = dice,
        .capacity = GIB,
    };
}

static bool is_named(const struct fake_disk *fake, const struct fake_file *file) {
    for (size_t i = 0; i < FAKE_FILES; i++)
        if (fake->names[i].file == file) return true;
    return false;
}

static void free_unnamed_files(struct fake_disk *fake) {
    struct fake_file **files = BUF_ITEMS(&fake->files, struct fake_file *);
    size_t kept = 0;
    for (size_t i = 0; i < BUF_COUNT(&fake->files, struct fake_file *); i++) {
        if (is_named(fake, files[i])) {
            files[kept++] = files[i];
            continue;
        }
        buf_free(&fake->env, &files[i]->current);
        buf_free(&fake->env, &files[i]->durable);
        buf_free(&fake->env, &files[i]->unsynced);
        mem_free(&fake->env, files[i]);
    }
    fake->files.tail = kept * sizeof(void *);
}

void fake_disk_revive(struct fake_disk *fake, bool lost_power) {
    for (size_t i = 0; i < FAKE_FILES; i++) assert(!fake->open[i]);
    fake->dead = fake->sync_failed = false;
    fake->calls_until_death = fake->syncs_until_failure = 0;
    if (!lost_power) return;
    for (size_t i = 0; i < BUF_COUNT(&fake->name_changes, struct name_change); i++)
        if (one_in(fake->dice, 2))
            apply_name_change(fake->durable_names, BUF_ITEMS(&fake->name_changes, struct name_change) + i);
    buf_clear(&fake->name_changes);
    memcpy(fake->names, fake->durable_names, sizeof fake->names);
    free_unnamed_files(fake);
    for (size_t i = 0; i < BUF_COUNT(&fake->files, struct fake_file *); i++) {
        struct fake_file *file = BUF_ITEMS(&fake->files, struct fake_file *)[i];
        if (buf_len(&file->unsynced)) settle_writes(fake, file, (enum survival)below(fake->dice, ALL + 1));
    }
}

/* Mostly a bit that is set or near one, since padding is most of a small file. */
struct file_name fake_disk_flip_bit(struct fake_disk *fake) {
    for (;;) {
        const struct fake_name *entry = &fake->names[below(fake->dice, FAKE_FILES)];
        if (!entry->file || buf_len(&entry->file->current) == 0) continue;
        size_t at = below(fake->dice, buf_len(&entry->file->current));
        for (int tries = 0; tries < 200 && !entry->file->current.data[at - at % 8]; tries++)
            at = below(fake->dice, buf_len(&entry->file->current));
        char *byte = &entry->file->current.data[at];
        *byte = (char)(*byte ^ 1 << below(fake->dice, 8));
        put_bytes(fake, &entry->file->durable, at, byte, 1);
        return entry->name;
    }
}

void fake_disk_free(struct fake_disk *fake) {
    memset(fake->names, 0, sizeof fake->names);
    free_unnamed_files(fake);
    buf_free(&fake->env, &fake->files);
    buf_free(&fake->env, &fake->name_changes);
}
