/* The file holds two copies, which are overwritten in turn: one is always whole, and saving needs no free space. */
#include "cluster/identity.h"

#include <errno.h>

#include "store/scanner.h"

#define NEW_IDENTITY_FILE IDENTITY_FILE ".new"

enum { COPIES = 2 };

int identity_load(struct env *env, struct disk *disk, struct identity *identity) {
    struct scanner scanner;
    int error = scanner_open(&scanner, env, disk, IDENTITY_FILE, COPIES * DISK_BLOCK);
    *identity = (struct identity){0};
    if (error) return error;
    for (; scanner.position < scanner.size; scanner.position += DISK_BLOCK) {
        struct scanned frame = scanner_peek(&scanner);
        struct record record;
        if (frame.verdict == SCAN_SOUND && frame.head.index > identity->version &&
            record_take(&(struct records){frame.body}, &(uint64_t){0}, &record))
            *identity = (struct identity){
                record.word[0],  record.word[1], record.word[2], record.word[3], (enum folder_stage)record.word[4],
                frame.head.index};
    }
    scanner_close(&scanner);
    return identity->version ? 0 : EBADMSG;
}

static int write_copies(struct disk *disk, const char *name, const struct frame_builder *frame) {
    int file, error = disk->open(disk, name, DISK_WRITE, &file);
    if (error) return error;
    for (size_t copy = 0; copy < COPIES && !error; copy++) {
        error = disk->write(disk, file, frame->data, DISK_BLOCK, copy * DISK_BLOCK);
        if (!error) error = disk->sync(disk, file);
    }
    disk->close(disk, file);
    return error;
}

int identity_save(struct env *env, struct disk *disk, struct identity *identity) {
    struct frame_builder frame = {0};
    bool is_first = identity->version++ == 0;
    builder_add(env, &frame, 0,
                RECORD(RECORD_OWN_FIRST,
                       {identity->cluster, identity->member, identity->term, identity->vote, identity->stage}));
    builder_seal(&frame, (struct frame_head){.kind = FRAME_STATE, .index = identity->version});
    int error = write_copies(disk, is_first ? NEW_IDENTITY_FILE : IDENTITY_FILE, &frame);
    if (!error && is_first) error = disk->rename(disk, NEW_IDENTITY_FILE, IDENTITY_FILE);
    if (!error && is_first) error = disk->sync_folder(disk);
    builder_free(env, &frame);
    return error;
}
