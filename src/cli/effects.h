/* effects.h: the inbox of `weir work`, and the SQL that it runs there. */
#pragma once

#include <weir_inbox.h>

#include "cli/api.h"

struct effects {
    struct cli *cli;
    weir_inbox *inbox;     /* NULL without --inbox. */
    struct buf statements; /* Each ends with a NUL. */
};

/* A message, as an event. */
struct errand {
    json_t *message;
    struct buf id, decoded; /* The id ends with a NUL, which is no part of it. */
    slice body;
    enum { UNDONE, DONE, FAILED, HOPELESS } result;
    bool is_applied; /* Just now, and not before. */
    struct fault why;
};

bool effects_open(struct effects *effects, struct cli *cli); /* Bad SQL fails here, and not for each message. */
void effects_close(struct effects *effects);

void errand_init(struct errand *errand, struct cli *cli, json_t *message);
void errand_free(struct errand *errand, struct env *env);

/* These give errands that are UNDONE their results. They return false if the inbox itself has failed. */
bool effects_recall(struct effects *effects, struct errand *errand); /* A new one stays UNDONE. */
bool effects_commit(struct effects *effects, struct errand *errands, size_t count);
