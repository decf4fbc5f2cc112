/* checkpoint.h: writes the state as of one batch, in slices, so that the journal before that batch can go. */
#pragma once

#include "store/frame.h"
#include "store/object.h"

/* The state file's first record, addressed to no object: {batch index, next object id, the batch's term}. */
enum { STATE_HEAD = RECORD_OWN_FIRST };

struct checkpoint {
    enum { CHECKPOINT_IDLE, CHECKPOINT_SAVING, CHECKPOINT_SAVED, CHECKPOINT_PUBLISHING } phase;
    uint32_t epoch;           /* Counts the checkpoints begun. */
    uint32_t published_epoch; /* The one that a restart would read. */
    struct link units, owed;  /* Every unit is in one of these. */
    struct extent {
        uint64_t index;    /* Its batch. */
        uint64_t pack_end; /* It needs no pack from this id on. */
    } saving, published;
    uint64_t salt, frame_count, position;
    struct frame_builder builder;
    size_t frames_queued;
    bool tidying; /* It was begun to give disk back, so it keeps no spare journal file. */
    struct state_file {
        int handle;
        bool abandoned; /* It did not fit on the disk. */
    } file;             /* Only the lane's tasks touch this. */
    uint64_t state_bytes, ended_ms;
};

void checkpoint_begin(struct store *store, bool tidying); /* Between commands, and only when idle. */
bool checkpoint_work(struct store *store);                /* Returns whether it could do more at once. */
void checkpoint_tick(struct store *store);
void checkpoint_save(struct store *store, struct unit *unit);
void checkpoint_free(struct store *store);
