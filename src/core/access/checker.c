#include "core/access/checker.h"

#include <inttypes.h>
#include <sodium.h>

#include "store/store.h"

enum { VERDICTS = 16384, RATIONS = 8192, LINES_PER_SECOND = 10 };

/* So many at once, and then one in so many seconds. */
enum { PAIR_BURST = 10, PAIR_EVERY_S = 5, HOST_BURST = 50, HOST_EVERY_S = 1 };

/* Addresses whose hashes collide share one, so that their number costs no memory. */
struct ration {
    uint32_t paid_up_s; /* When the wrong guesses so far will have been forgotten. */
    uint32_t waiting;
};

struct checker {
    struct store *store;
    uint8_t key[crypto_generichash_KEYBYTES];
    struct link queue;
    bool is_busy;
    uint64_t line_second, lines, lines_left_out;
    struct ration hosts[RATIONS], pairs[RATIONS];
    struct remembered {
        uint8_t digest[DIGEST_SIZE];
        enum verdict verdict;
    } verdicts[VERDICTS];
};

static struct checker *checker_of(struct users *users) {
    if (users->checker) return users->checker;
    struct checker *checker = users->checker = mem_zalloc(users->store->env, sizeof *checker);
    checker->store = users->store;
    randombytes_buf(checker->key, sizeof checker->key);
    list_init(&checker->queue);
    return checker;
}

static uint32_t now_s(void) { return (uint32_t)(monotonic_us() / 1000000); }

static bool is_spent(const struct ration *ration, uint32_t burst, uint32_t every_s) {
    return ration->paid_up_s > now_s() + (burst - 1) * every_s;
}

static void spend(struct ration *ration, uint32_t every_s) {
    ration->paid_up_s = MAX(ration->paid_up_s, now_s()) + every_s;
}

static struct remembered *place_of(const struct attempt *attempt) {
    return &attempt->checker->verdicts[(attempt->digest[0] << 8 | attempt->digest[1]) % VERDICTS];
}

/* One address can spend many pairs, which must not shut out those that share them but have done no wrong. */
static bool is_pair_spent(const struct attempt *attempt) {
    return is_spent(attempt->pair, PAIR_BURST, PAIR_EVERY_S) && attempt->host->paid_up_s + PAIR_EVERY_S > now_s();
}

/* Without the worker, if that can be done. No token can be guessed, so only the cost of looking at one is rationed. */
static enum verdict recall(struct attempt *attempt) {
    const struct remembered *known = place_of(attempt);
    if (attempt->task == HASH_PASSWORD) return VERDICT_AWAITED;
    if (attempt->task == CHECK_PASSWORD && is_pair_spent(attempt)) return VERDICT_RATIONED;
    if (sodium_memcmp(known->digest, attempt->digest, DIGEST_SIZE) == 0) return known->verdict;
    if (!is_spent(attempt->host, HOST_BURST, HOST_EVERY_S)) return VERDICT_AWAITED;
    if (attempt->task == CHECK_PASSWORD) spend(attempt->pair, PAIR_EVERY_S);
    return VERDICT_RATIONED;
}

static void remember(struct attempt *attempt) {
    struct remembered *known = place_of(attempt);
    memcpy(known->digest, attempt->digest, DIGEST_SIZE);
    known->verdict = attempt->passed ? VERDICT_RIGHT : VERDICT_WRONG_AGAIN;
    if (attempt->passed) return;
    spend(attempt->host, HOST_EVERY_S);
    if (attempt->task == CHECK_PASSWORD) spend(attempt->pair, PAIR_EVERY_S);
}

static void run(struct job *job) {
    struct attempt *attempt = CONTAINER_OF(job, struct attempt, job);
    attempt->passed = attempt->task == CHECK_TOKEN      ? token_is_signed(attempt->secret.ptr, &attempt->keys)
                      : attempt->task == CHECK_PASSWORD ? password_matches(attempt->kept, attempt->secret)
                                                        : password_hash(attempt->secret, attempt->hash);
}

static void free_attempt(struct attempt *attempt) {
    sodium_memzero((char *)attempt->secret.ptr, attempt->secret.len);
    mem_free(attempt->checker->store->env, attempt);
}

static void conclude(struct attempt *attempt, enum verdict verdict) {
    if (attempt->pair) attempt->pair->waiting--;
    attempt->verdict = verdict;
    if (attempt->done)
        attempt->done(attempt->context);
    else
        free_attempt(attempt);
}

/* Each is judged in the light of those before it, so a storm of equal logins costs one hash. */
static void go_on(struct checker *checker) {
    for (struct attempt *next; !checker->is_busy && (next = LIST_FRONT(&checker->queue, struct attempt, job.link));) {
        link_remove(&next->job.link);
        enum verdict verdict = next->done ? recall(next) : VERDICT_RATIONED;
        checker->is_busy = verdict == VERDICT_AWAITED;
        if (checker->is_busy)
            checker->store->workers->submit(checker->store->workers, CREW_LOGINS, &next->job);
        else
            conclude(next, verdict);
    }
}

static void on_done(struct job *job) {
    struct attempt *attempt = CONTAINER_OF(job, struct attempt, job);
    struct checker *checker = attempt->checker;
    checker->is_busy = false;
    if (attempt->task != HASH_PASSWORD) remember(attempt);
    conclude(attempt, attempt->passed ? VERDICT_RIGHT : VERDICT_WRONG);
    go_on(checker);
}

/* The worker gets copies, each with a terminator, since users and keys may change meanwhile. */
static struct attempt *enqueue(const struct attempt *draft) {
    struct checker *checker = draft->checker;
    size_t size =
        draft->secret.len + draft->kept.len + draft->keys.own.len + draft->keys.shared.len + draft->keys.public.len + 5;
    struct attempt *attempt = mem_zalloc(checker->store->env, sizeof *attempt + size);
    *attempt = *draft;
    attempt->job = (struct job){.run = run, .done = on_done};
    slice *texts[] = {&attempt->secret, &attempt->kept, &attempt->keys.own, &attempt->keys.shared,
                      &attempt->keys.public};
    char *to = (char *)(attempt + 1);
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        *texts[i] = slice_between(to, slice_copy(to, *texts[i]));
        to += texts[i]->len + 1;
    }
    if (attempt->pair) attempt->pair->waiting++;
    list_append(attempt->pair ? &checker->queue : checker->queue.next, &attempt->job.link);
    go_on(checker);
    return attempt;
}

/* Of all that its verdict depends on. */
static void take_digest(struct attempt *attempt, const struct guess *guess) {
    const struct checker *checker = attempt->checker;
    slice parts[] = {guess->host,       guess->name,          guess->secret,
                     attempt->keys.own, attempt->keys.shared, attempt->keys.public};
    crypto_generichash_state state;
    crypto_generichash_init(&state, checker->key, sizeof checker->key, DIGEST_SIZE);
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        crypto_generichash_update(&state, (const unsigned char *)&parts[i].len, sizeof parts[i].len);
        if (parts[i].len) crypto_generichash_update(&state, (const unsigned char *)parts[i].ptr, parts[i].len);
    }
    crypto_generichash_final(&state, attempt->digest, DIGEST_SIZE);
}

/* Guesses at one name take turns, or a crowd of them could be tried against a known verdict before one was counted. */
enum verdict checker_judge(struct users *users, const struct guess *guess, struct attempt **attempt,
                           void (*done)(void *context), void *context) {
    struct checker *checker = checker_of(users);
    struct env *env = users->store->env;
    uint32_t host = hash_name(env, guess->host).hash, name = hash_name(env, guess->name).hash;
    struct attempt draft = {
        .checker = checker,
        .task = is_token(guess->secret) ? CHECK_TOKEN : CHECK_PASSWORD,
        .done = done,
        .context = context,
        .host = &checker->hosts[host % RATIONS],
        .pair = &checker->pairs[(host + 3 * name) % RATIONS],
        .secret = guess->secret,
    };
    if (guess->user) draft.kept = guess->user->password;
    if (guess->user) draft.keys.own = (slice){(const char *)guess->user->secret, USER_SECRET_SIZE};
    if (draft.task == CHECK_TOKEN)
        draft.keys = (struct token_keys){draft.keys.own, users->token_key, users->token_public_key};
    take_digest(&draft, guess);

    bool is_same = *attempt && sodium_memcmp((*attempt)->digest, draft.digest, DIGEST_SIZE) == 0;
    enum verdict verdict = is_same ? (*attempt)->verdict : draft.pair->waiting ? VERDICT_AWAITED : recall(&draft);
    if (!is_same || verdict != VERDICT_AWAITED) attempt_drop(attempt);
    if (!is_same && verdict == VERDICT_AWAITED) *attempt = enqueue(&draft);
    return verdict;
}

struct attempt *checker_hash(struct users *users, slice password, void (*done)(void *context), void *context) {
    return enqueue(&(struct attempt){
        .checker = checker_of(users), .task = HASH_PASSWORD, .done = done, .context = context, .secret = password});
}

void attempt_drop(struct attempt **attempt) {
    if (*attempt && (*attempt)->verdict == VERDICT_AWAITED)
        (*attempt)->done = NULL;
    else if (*attempt)
        free_attempt(*attempt);
    *attempt = NULL;
}

bool checker_may_log(struct users *users) {
    struct checker *checker = checker_of(users);
    if (checker->line_second != now_s()) {
        if (checker->lines_left_out)
            env_log(users->store->env, LOG_WARNING, "%" PRIu64 " more refusals were not logged",
                    checker->lines_left_out);
        checker->line_second = now_s();
        checker->lines = checker->lines_left_out = 0;
    }
    checker->lines_left_out += ++checker->lines > LINES_PER_SECOND;
    return checker->lines <= LINES_PER_SECOND;
}

void checker_free(struct checker *checker) {
    while (checker->is_busy) checker->store->workers->wait(checker->store->workers);
    mem_free(checker->store->env, checker);
}
