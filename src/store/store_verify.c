/* store_verify.c: reading every block, to find damage before a consumer does. */
#include "store/backlog.h"
#include "store/store.h"

static uint64_t verify_backlog(struct store *store, struct backlog *backlog) {
    struct reader reader = {.in_place = true};
    uint64_t readable = 0;
    for (uint64_t from = backlog->first; from < backlog->end;) {
        struct place at;
        const struct block_row *row = backlog_row(backlog, from, &at);
        uint64_t to = backlog_row_end(backlog, at), live = row->live, pack = row->pack;
        bool sound = backlog_fetch(backlog, &reader, from, to, READ_HERE) == READ_OK;
        reader_release(store, &reader);
        cache_shrink(store, 0);
        if (sound) readable += live;
        if (!sound) store_note_loss(store, backlog->blocks.owner, live);
        if (!sound && store->inspector->repairs) {
            backlog_remove(backlog, from, to);
            pack_find(&store->packs, pack)->doomed = true;
        }
        from = backlog_next(backlog, to);
    }
    return readable;
}

uint64_t store_verify(struct store *store) {
    uint64_t readable = 0;
    LIST_EACH (backlog, &store->backlogs, struct backlog, link) readable += verify_backlog(store, backlog);
    if (store->inspector->repairs) { /* Leave no damaged file behind. */
        reclaim_begin(store);
        store_settle(store);
        if (!store->failed) checkpoint_begin(store, true);
        store_settle(store);
    }
    return readable;
}
