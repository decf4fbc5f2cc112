#include "cli/unpacker.h"

#include <stdio.h>

struct draft_name {
    char text[FILE_NAME_MAX + 16];
};

static struct draft_name draft_of(const struct backup_entry *entry) {
    struct draft_name name;
    snprintf(name.text, sizeof name.text, "restoring-%s", entry->name.text);
    return name;
}

static size_t entry_count(const struct unpacker *unpacker) {
    return BUF_COUNT(&unpacker->entries, struct backup_entry);
}

static const struct backup_entry *entry_at(const struct unpacker *unpacker, size_t index) {
    return &BUF_ITEMS(&unpacker->entries, struct backup_entry)[index];
}

static const struct backup_entry *last_entry(const struct unpacker *unpacker) {
    return entry_at(unpacker, entry_count(unpacker) - 1);
}

void unpacker_begin(struct unpacker *unpacker, struct cli *cli, const char *name, struct disk *disk) {
    *unpacker = (struct unpacker){cli,
                                  name,
                                  disk,
                                  .progress = {disk ? "restored" : "read"},
                                  .part = mem_aligned(cli->env, DISK_BLOCK, MIB),
                                  .file = NO_FILE,
                                  .digest = XXH3_createState()};
    XXH3_128bits_reset(unpacker->digest);
}

static bool is_damaged(const struct unpacker *unpacker, const char *how) {
    return fail(&unpacker->cli->fault, "%s is damaged: %s", unpacker->name, how);
}

static bool is_foreign(const struct unpacker *unpacker) {
    return fail(&unpacker->cli->fault, "%s is not a weir backup; if it is compressed, pipe it in unpacked",
                unpacker->name);
}

static bool check_disk(const struct unpacker *unpacker, int error) {
    return !error || fail(&unpacker->cli->fault, "cannot write to %s: %s", unpacker->disk->path, strerror(error));
}

static size_t part_size(const struct unpacker *unpacker) {
    switch (unpacker->stage) {
    case AT_HEAD: return sizeof(struct backup_head);
    case AT_ENTRY: return sizeof(struct backup_entry);
    case IN_FILE: return MIN(last_entry(unpacker)->size - unpacker->position, MIB);
    default: return sizeof(XXH128_canonical_t);
    }
}

static bool end_file(struct unpacker *unpacker) {
    struct disk *disk = unpacker->disk;
    unpacker->stage = entry_count(unpacker) < unpacker->head.file_count ? AT_ENTRY : AT_DIGEST;
    if (!disk || unpacker->file == NO_FILE) return true;
    int error = disk->sync(disk, unpacker->file);
    disk->close(disk, unpacker->file);
    unpacker->file = NO_FILE;
    return check_disk(unpacker, error);
}

static bool take_head(struct unpacker *unpacker) {
    static const struct backup_head known = {BACKUP_MAGIC};
    memcpy(&unpacker->head, unpacker->part, sizeof unpacker->head);
    unpacker->progress.total = unpacker->head.size;
    return memcmp(unpacker->head.magic, known.magic, sizeof known.magic) == 0 ? end_file(unpacker)
                                                                              : is_foreign(unpacker);
}

static bool take_entry(struct unpacker *unpacker) {
    struct disk *disk = unpacker->disk;
    struct backup_entry entry;
    memcpy(&entry, unpacker->part, sizeof entry);
    if (entry.name.text[FILE_NAME_MAX - 1] || !file_holds_data(entry.name.text) || entry.size % DISK_BLOCK ||
        entry.size > unpacker->head.size - MIN(unpacker->head.size, unpacker->taken))
        return is_damaged(unpacker, "it lists a file that no broker writes");
    BUF_PUSH(unpacker->cli->env, &unpacker->entries, struct backup_entry, entry);
    unpacker->position = 0;
    unpacker->stage = IN_FILE;
    if (disk && !(check_disk(unpacker, disk->remove(disk, draft_of(&entry).text)) &&
                  check_disk(unpacker, disk->open(disk, draft_of(&entry).text, DISK_WRITE, &unpacker->file))))
        return false;
    return entry.size > 0 || end_file(unpacker);
}

static bool take_contents(struct unpacker *unpacker, size_t len) {
    struct disk *disk = unpacker->disk;
    if (disk && !check_disk(unpacker, disk->write(disk, unpacker->file, unpacker->part, len, unpacker->position)))
        return false;
    unpacker->position += len;
    return unpacker->position < last_entry(unpacker)->size || end_file(unpacker);
}

static bool take_digest(struct unpacker *unpacker) {
    XXH128_canonical_t digest;
    XXH128_canonicalFromHash(&digest, XXH3_128bits_digest(unpacker->digest));
    unpacker->stage = AT_END;
    return memcmp(&digest, unpacker->part, sizeof digest) == 0 || is_damaged(unpacker, "it fails its checksum");
}

static bool take_part_of(struct unpacker *unpacker, size_t len) {
    if (unpacker->stage == AT_DIGEST) return take_digest(unpacker);
    XXH3_128bits_update(unpacker->digest, unpacker->part, len);
    if (unpacker->stage == IN_FILE) return take_contents(unpacker, len);
    return unpacker->stage == AT_HEAD ? take_head(unpacker) : take_entry(unpacker);
}

bool unpacker_take(struct unpacker *unpacker, slice bytes) {
    while (bytes.len > 0) {
        if (unpacker->stage == AT_END) return is_damaged(unpacker, "something follows its end");
        size_t size = part_size(unpacker), len = MIN(bytes.len, size - unpacker->part_len);
        memcpy(unpacker->part + unpacker->part_len, bytes.ptr, len);
        bytes = slice_after(bytes, len);
        unpacker->taken += len;
        unpacker->part_len = (unpacker->part_len + len) % size;
        if (unpacker->part_len == 0 && !take_part_of(unpacker, size)) return false;
    }
    progress_show(&unpacker->progress, unpacker->taken);
    return true;
}

static bool is_whole(const struct unpacker *unpacker) {
    if (unpacker->stage == AT_HEAD) return is_foreign(unpacker);
    return unpacker->stage == AT_END ||
           fail(&unpacker->cli->fault, "%s is cut off, after %s of its %s bytes", unpacker->name,
                phrase_count(unpacker->taken).text, phrase_count(unpacker->head.size).text);
}

/* Last first: a broker refuses a folder that lacks an early file, but could not tell that a late one is missing. */
static bool give_names(const struct unpacker *unpacker) {
    struct disk *disk = unpacker->disk;
    for (size_t i = entry_count(unpacker); i-- > 0;)
        if (!check_disk(unpacker,
                        disk->rename(disk, draft_of(entry_at(unpacker, i)).text, entry_at(unpacker, i)->name.text)))
            return false;
    return check_disk(unpacker, disk->sync_folder(disk));
}

bool unpacker_end(struct unpacker *unpacker, bool went_well) {
    struct disk *disk = unpacker->disk;
    bool done = went_well && is_whole(unpacker) && (!disk || give_names(unpacker));
    progress_end(&unpacker->progress);
    if (disk && unpacker->file != NO_FILE) disk->close(disk, unpacker->file);
    for (size_t i = 0; disk && !done && i < entry_count(unpacker); i++) {
        disk->remove(disk, entry_at(unpacker, i)->name.text);
        disk->remove(disk, draft_of(entry_at(unpacker, i)).text);
    }
    XXH3_freeState(unpacker->digest);
    buf_free(unpacker->cli->env, &unpacker->entries);
    mem_free(unpacker->cli->env, unpacker->part);
    return done;
}
