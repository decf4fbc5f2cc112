/* checker.h: judges passwords and tokens on a worker, one at a time, and remembers the verdicts.
 *
 * Wrong guesses are rationed for each address, and for each pair of an address and a name. A verdict is remembered for
 * its address alone, so that nobody else can try guesses against it faster than they could be hashed. */
#pragma once

#include "base/workers.h"
#include "core/access/secrets.h"
#include "core/access/users.h"

enum verdict {
    VERDICT_AWAITED,
    VERDICT_RIGHT,
    VERDICT_WRONG,
    VERDICT_WRONG_AGAIN, /* The same guess, which is not counted twice. */
    VERDICT_RATIONED,    /* It was not looked at. */
};

enum { DIGEST_SIZE = 24 };

struct guess {
    slice host, name, secret;
    const struct user *user; /* Of that name, or NULL. */
};

struct attempt {
    struct job job;
    struct checker *checker;
    enum { CHECK_PASSWORD, CHECK_TOKEN, HASH_PASSWORD } task;
    enum verdict verdict;
    void (*done)(void *context); /* NULL once nobody waits for it. */
    void *context;
    uint8_t digest[DIGEST_SIZE];
    struct ration *host, *pair;
    slice secret, kept;
    struct token_keys keys;
    bool passed;
    char hash[PASSWORD_HASH_MAX];
};

/* With VERDICT_AWAITED, *attempt is set: ask again once `done` has been called. */
enum verdict checker_judge(struct users *users, const struct guess *guess, struct attempt **attempt,
                           void (*done)(void *context), void *context);

/* Once it is done, its verdict is right if `hash` has been filled. */
struct attempt *checker_hash(struct users *users, slice password, void (*done)(void *context), void *context);

void attempt_drop(struct attempt **attempt); /* At any time. Accepts a pointer to NULL. */
bool checker_may_log(struct users *users);   /* A refusal. It says itself how many were left out. */
void checker_free(struct checker *checker);
