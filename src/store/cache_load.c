/* cache_load.c: reading blocks back. One that the page cache holds is read on the spot; any other by a worker. */
#include <errno.h>
#include <inttypes.h>

#include "store/backlog.h"
#include "store/store.h"

enum {
    ON_THE_SPOT_MAX = 8, /* Blocks for one command. */
    READ_AHEADS_MAX = 256,
    FILES_OPEN_MAX = 128,
};

struct pin {
    struct link link; /* In its block. */
    struct pin *next; /* In its reader. */
    struct block *block;
    struct reader *reader;
};

struct load {
    struct job job;
    struct store *store;
    struct pack *pack;
    struct block *block; /* NULL to read ahead. */
    uint64_t position;
    size_t size;
    int file;
    bool opens_file;
    bool keeps_file; /* For the pack. Otherwise the worker closes what it opens, so waiting loads hold no files. */
    int error;       /* EBADMSG if the bytes were not the block. */
};

static void pin(struct store *store, struct reader *reader, struct block *block) {
    LIST_EACH (held, &block->pins, struct pin, link)
        if (held->reader == reader) return;
    struct pin *pin = mem_alloc(store->env, sizeof *pin);
    *pin = (struct pin){.next = reader->pins, .block = block, .reader = reader};
    list_append(&block->pins, &pin->link);
    reader->pins = pin;
    reader->pin_count++;
    reader->awaited += block->state == BLOCK_LOADING;
}

static void unpin(struct store *store, struct pin **at) {
    struct pin *pin = *at;
    struct block *block = pin->block;
    *at = pin->next;
    pin->reader->pin_count--;
    link_remove(&pin->link);
    mem_free(store->env, pin);
    if (list_empty(&block->pins) && block->state != BLOCK_LOADING && !link_listed(&block->link))
        cache_drop(store, block);
}

void reader_release(struct store *store, struct reader *reader) {
    while (reader->pins) unpin(store, &reader->pins);
    reader->awaited = 0;
}

void reader_narrow(struct store *store, struct reader *reader) {
    for (struct pin **at = &reader->pins; *at;) {
        if ((*at)->block->state == BLOCK_LOADING)
            at = &(*at)->next;
        else
            unpin(store, at);
    }
}

static int read_block(const struct load *load, struct disk *disk) {
    ssize_t got = disk->read(disk, load->file, load->block->data, load->size, load->position);
    return got < 0 ? (int)-got : (size_t)got == load->size && block_adopt(load->block) ? 0 : EBADMSG;
}

static void run_load(struct job *job) {
    struct load *load = CONTAINER_OF(job, struct load, job);
    struct disk *disk = load->store->disk;
    if (load->opens_file)
        load->error = disk->open(disk, file_numbered(PACK_PREFIX, load->pack->id).text, DISK_READ, &load->file);
    if (load->error) return;
    if (load->block)
        load->error = read_block(load, disk);
    else
        disk->read_ahead(disk, load->file, load->size, load->position);
    if (load->opens_file && !load->keeps_file) disk->close(disk, load->file);
}

static void report(struct load *load) {
    struct store *store = load->store;
    bool lasting = load->error != EMFILE && load->error != ENFILE && load->error != ENOMEM;
    store->stats.read_errors++;
    if (store->inspector || !load->pack->damaged)
        store_note_damage(store, file_numbered(PACK_PREFIX, load->pack->id).text, load->position,
                          load->error == EBADMSG ? "a block of messages fails its checksum" : strerror(load->error));
    load->pack->damaged |= lasting;
    store->damaged |= lasting;
}

static void settle_block(struct store *store, struct block *block, bool sound) {
    block->state = sound ? BLOCK_CLEAN : BLOCK_DAMAGED;
    LIST_EACH (pin, &block->pins, struct pin, link)
        if (--pin->reader->awaited == 0 && pin->reader->resume) pin->reader->resume(pin->reader);
    if (sound && block->backlog)
        cache_keep(store, block);
    else if (list_empty(&block->pins))
        cache_drop(store, block);
}

static void end_load(struct load *load) {
    struct store *store = load->store;
    struct pack *pack = load->pack;
    pack->reads--;
    if (load->keeps_file) {
        pack->opening = false;
        pack->file = load->file;
        store->packs.files_open -= load->file == NO_FILE;
    }
    if (load->block && load->error) report(load);
}

static void on_loaded(struct job *job) {
    struct load *load = CONTAINER_OF(job, struct load, job);
    struct store *store = load->store;
    end_load(load);
    *(load->block ? &store->cache.loads : &store->cache.read_aheads) -= 1;
    if (load->block) settle_block(store, load->block, !load->error);
    mem_free(store->env, load);
}

static struct load begin_load(struct store *store, const struct block_row *row, struct block *block) {
    struct pack *pack = pack_find(&store->packs, row->pack);
    pack->reads++;
    pack->read_lately = true;
    store->active_ms = store->env->now_ms;
    bool keeps_file = pack->file == NO_FILE && !pack->opening && store->packs.files_open < FILES_OPEN_MAX;
    pack->opening |= keeps_file;
    store->packs.files_open += keeps_file;
    return (struct load){
        .job = {.run = run_load, .done = on_loaded},
        .store = store,
        .pack = pack,
        .block = block,
        .position = row->position,
        .size = block ? block->size : row->size,
        .file = pack->file,
        .opens_file = pack->file == NO_FILE,
        .keeps_file = keeps_file,
    };
}

static void submit(struct load load, enum crew crew) {
    struct load *copy = mem_alloc(load.store->env, sizeof *copy);
    *copy = load;
    load.store->workers->submit(load.store->workers, crew, &copy->job);
}

void cache_read_ahead(struct store *store, const struct block_row *row) {
    if (store->cache.read_aheads >= READ_AHEADS_MAX) return;
    store->cache.read_aheads++;
    submit(begin_load(store, row, NULL), CREW_READ_AHEAD);
}

static bool load_from_page_cache(struct load *load) {
    struct disk *disk = load->store->disk;
    return !load->opens_file &&
           disk->read_cached(disk, load->file, load->block->data, load->size, load->position) == (ssize_t)load->size &&
           block_adopt(load->block);
}

static void load_block(struct store *store, struct reader *reader, struct backlog *backlog, struct block_row *row) {
    /* One that its pack is too short for is read as far as its head, and fails there. */
    bool fits = row->size <= pack_find(&store->packs, row->pack)->size;
    uint32_t size = fits ? row->size : FRAME_HEAD, count = fits ? row->stored : 0;
    struct block *block =
        block_new(store->env, backlog, backlog->blocks.owner->id, row->first, size + count * sizeof(uint32_t));
    block->size = size;
    block->count = count;
    block->state = BLOCK_LOADING;
    row->resident = block;
    store->stats.blocks_read++;

    struct load load = begin_load(store, row, block);
    block->was_cached = (reader->in_place || reader->pin_count < ON_THE_SPOT_MAX) && load_from_page_cache(&load);
    if (block->was_cached || reader->in_place) {
        if (!block->was_cached) run_load(&load.job);
        store->stats.read_stalls += !block->was_cached;
        end_load(&load);
        block->state = load.error ? BLOCK_DAMAGED : BLOCK_CLEAN;
    } else {
        store->cache.loads++;
        submit(load, CREW_READS);
    }
    pin(store, reader, block);
}

enum read_result cache_fetch(struct store *store, struct reader *reader, struct backlog *backlog,
                             struct block_row *row) {
    /* A worker's result cannot be taken in the middle of a command. Its readers find this copy instead. */
    if (row->resident && row->resident->state == BLOCK_LOADING && reader->in_place) cache_drop(store, row->resident);
    if (!row->resident) load_block(store, reader, backlog, row);
    switch (row->resident->state) {
    case BLOCK_LOADING: pin(store, reader, row->resident); return READ_LATER;
    case BLOCK_DAMAGED: return READ_FAILED;
    case BLOCK_CLEAN: cache_keep(store, row->resident); return READ_OK;
    default: return READ_OK;
    }
}
