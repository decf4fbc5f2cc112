/* intake.h: messages that the core has handed to the program, for one subscription or one channel pattern. All of the
 * program's consumers of a subscription share one, so that none of them hoards what another could be working on. */
#pragma once

#include "embed/embed.h"

// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): groups that different threads write lie apart.
struct intake {
    weir *w;
    char name[NAME_BYTES_MAX + 1];         /* Of its topic, or its pattern. */
    char subscription[NAME_BYTES_MAX + 1]; /* Empty with a pattern. */

    CACHE_LINE struct latch latch; /* Guards this group. Changing the last two also takes the turn. */
    struct link ready;             /* Lots with a member that nobody has fetched. */
    struct link settled;           /* Lots with a member whose fate the core has yet to learn. */
    size_t ready_bytes, settled_count;
    struct map lots;
    bool is_flooded; /* The loop will look, so an acknowledgement need not take the turn. */

    /* The turn guards the rest. */
    CACHE_LINE struct link link;
    struct link flooded, sleepers;
    weir_status end;
    struct tray tray;
    struct receiver receiver;
    struct listener listener;
    uint64_t attached_at; /* Lots with a ticket up to this came from a server that has gone. */
    size_t consumer_count;
    uint32_t last_holder;
    uint64_t appetite, given,
        given_ms; /* How many to ask for at a time; how many came for the last asking, and when. */
};

/* Without the turn. `holder` tells the intake's consumers apart. */
bool intake_take(struct intake *intake, uint32_t holder, weir_delivery *delivery);
weir_status intake_settle(struct intake *intake, uint32_t holder, const weir_delivery *delivery, bool acknowledges);

/* With the turn. */
struct intake *intake_of_subscription(weir *w, struct dispatcher *dispatcher, const char **conflict); /* Or NULL. */
struct intake *intake_of_pattern(weir *w, slice pattern);
uint32_t intake_join(struct intake *intake);                       /* Returns a holder. */
void intake_leave(struct intake *intake, uint32_t holder);         /* It goes with its last consumer. */
void intake_ask(struct intake *intake);                            /* For more, unless some are ready. */
void intake_rest(struct intake *intake);                           /* A consumer has stopped asking. */
bool intake_awaits_disk(struct intake *intake);                    /* A message is on its way. */
weir_status intake_refusal(const struct intake *intake);           /* Why it has ended. */
void intake_detach(struct intake *intake, enum outcome unfetched); /* The core then knows nothing of it. */
void intake_attach_again(struct intake *intake);                   /* To a server that has been reopened. */
void intake_end(struct intake *intake, weir_status why);           /* For good, after intake_detach. */
void intakes_look(weir *w);
