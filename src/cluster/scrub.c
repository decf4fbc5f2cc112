/* scrub.c: reads a node's packs through, slowly, at each start and then daily. A follower reads them for no other
 * reason, and would otherwise learn of damage only when it had become the last copy. */
#include <errno.h>

#include "cluster/internal.h"

enum { STEP_BYTES = 2 << 20, STEP_MS = 100, ROUND_MS = 24 * 3600 * 1000 };

struct scrub {
    struct errand errand;
    struct pack_check check;
};

/* Frames follow each other, but for zeroes up to the end of a disk block wherever a write ended. */
static bool check_frame(struct pack_check *check, struct disk *disk, int file, struct buf *room) {
    struct frame_head head;
    char *frame = buf_reserve(&check->env, room, FRAME_HEAD);
    ssize_t got = disk->read(disk, file, frame, FRAME_HEAD, check->position);
    if (got > 0 && frame[0] == '\0' && check->position % DISK_BLOCK) {
        check->position = roundup(check->position, DISK_BLOCK);
        return true;
    }
    if (got != FRAME_HEAD || !frame_head_read(frame, &head) || head.length > check->size) return false;
    size_t size = FRAME_HEAD + head.length;
    frame = buf_reserve(&check->env, room, size);
    if (disk->read(disk, file, frame, size, check->position) != (ssize_t)size || !frame_body_sound(frame, &head))
        return false;
    check->position += size;
    return true;
}

void pack_check_run(struct pack_check *check, struct disk *disk, uint64_t until) {
    struct buf room = {0};
    int file, error = disk->open(disk, file_numbered(PACK_PREFIX, check->pack).text, DISK_READ, &file);
    check->is_bad |= error == ENOENT;
    if (error) return;
    while (check->position < MIN(check->size, until) && !check->is_bad)
        check->is_bad = !check_frame(check, disk, file, &room);
    disk->close(disk, file);
    buf_free(&check->env, &room);
}

/* A pack that has died meanwhile may have been removed under the check. */
bool pack_check_report(const struct pack_check *check, struct store *store) {
    const struct pack *pack = pack_find(&store->packs, check->pack);
    if (!check->is_bad || !pack || pack->blocks == 0 || store->damaged) return false;
    store_note_damage(store, file_numbered(PACK_PREFIX, pack->id).text, check->position,
                      "a block of messages fails its checksum");
    return store->damaged = true;
}

static void check_some(struct job *job) {
    struct scrub *scrub = CONTAINER_OF(job, struct scrub, errand.job);
    pack_check_run(&scrub->check, scrub->errand.node->host->disk, scrub->check.position + STEP_BYTES);
}

static const struct pack *next_pack(const struct store *store, uint64_t after) {
    const struct pack *next = NULL;
    LIST_EACH (pack, &store->packs.all, struct pack, link)
        if (pack->id > after && pack->id < store->checkpoint.published.pack_end && pack->blocks > 0 &&
            (!next || pack->id < next->id))
            next = pack;
    return next;
}

void scrub_end(struct node *node) {
    if (!node->scrub) return;
    errand_await(&node->scrub->errand);
    mem_free(node->env, node->scrub);
    node->scrub = NULL;
}

void scrub_work(struct node *node) {
    struct store *store = node_store(node);
    if (node->now_ms < node->scrub_due_ms || node->damaged || (node->scrub && node->scrub->errand.is_out)) return;
    if (!node->scrub) node->scrub = mem_zalloc(node->env, sizeof *node->scrub);
    struct pack_check *check = &node->scrub->check;
    if (pack_check_report(check, store)) return;
    const struct pack *pack = pack_find(&store->packs, check->pack);
    if (!pack || check->is_bad || check->position >= check->size) {
        pack = next_pack(store, check->pack);
        if (pack) *check = (struct pack_check){{.log = node->env->log}, pack->id, pack->size};
    }
    node->scrub_due_ms = node->now_ms + (pack ? STEP_MS : ROUND_MS);
    if (pack)
        errand_start(&node->scrub->errand, node, CREW_READS, check_some);
    else
        scrub_end(node);
}
