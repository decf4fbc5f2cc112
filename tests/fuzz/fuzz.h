/* fuzz.h: what the libFuzzer targets share. An input that has several parts is a run of steps:
 *
 *   | bytes | fe ed, control: u8 | bytes | fe ed, control: u8 | ... |
 *
 * Marks rather than lengths, so that a mutation that inserts or removes bytes spoils one step at most. */
#pragma once

#include "dice.h"
#include "server/server.h"
#include "sim/fake_workers.h"

#define FUZZ(input)                                             \
    static void fuzz(slice input);                              \
    int LLVMFuzzerTestOneInput(const char *bytes, size_t len);  \
    int LLVMFuzzerTestOneInput(const char *bytes, size_t len) { \
        surroundings_reset();                                   \
        fuzz((slice){bytes, len});                              \
        return 0;                                               \
    }                                                           \
    static void fuzz(slice input)

struct step {
    slice bytes;
    unsigned control; /* 0 for the last, if it has no mark. */
};

bool step_take(slice *input, struct step *step);

/* surroundings.c: the same clock, randomness and order of jobs for every input, a folder in memory, and no network. */
extern struct surroundings {
    uint64_t now_ms;
    struct dice dice;
    struct fake_workers workers;
    struct disk *folder;
    slice poisoned;
} surroundings;

void surroundings_reset(void);
void surroundings_do_jobs(void);
struct env quiet_env(void); /* It logs only if WEIR_FUZZ_LOG is set. */

/* session.c: clients of a whole broker, which must never crash, leak, or fail to recover what it has stored. */
enum { CLIENTS = 8, ACTION_SHIFT = 3 }; /* A step's control says who sends its bytes, and what happens next. */

enum action { GO_ON, HANG_UP, WAIT_BRIEFLY, WAIT_LONG, CHECKPOINT, RESTART, SEND_MORE_FIRST, KEEP_CHECKSUMS, ACTIONS };

struct entrance {
    const struct protocol *protocol;
    size_t service;                        /* Where in struct services. */
    void (*mend)(char *bytes, size_t len); /* Optional: puts checksums right, which no mutation would. */
    slice opening;                         /* Optional: what each client sends first. */
};

#define ENTRANCE(protocol, service, ...) \
    { &(protocol), offsetof(struct services, service), __VA_ARGS__ }

void session_run(slice input, const struct entrance *entrances, size_t count); /* Clients take them in rotation. */
void mend_pulsar(char *bytes, size_t len);
