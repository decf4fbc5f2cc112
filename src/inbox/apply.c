/* apply.c: events in, outcomes out. */
#include <sodium.h>
#include <stdlib.h>

#include "inbox/inbox.h"

struct batch {
    const weir_inbox_event *events;
    weir_inbox_outcome *outcomes;
    weir_inbox_effect *effect;
    void *context;
};

/* An event as the inbox knows it. */
struct identity {
    slice id;
    uint32_t hash;
    unsigned char fingerprint[FINGERPRINT_SIZE];
};

char *copy_of(slice bytes) {
    char *copy = bytes.len ? malloc(bytes.len + 1) : NULL;
    if (copy) *slice_copy(copy, bytes) = '\0';
    return copy;
}

void weir_inbox_release(weir_inbox_outcome *outcomes, size_t count) {
    for (size_t i = 0; outcomes && i < count; i++) {
        free(outcomes[i].result);
        free(outcomes[i].error);
        outcomes[i] = (weir_inbox_outcome){outcomes[i].status, outcomes[i].applied};
    }
}

/* Replaces outcomes with the failure that has just happened. */
static void fail_outcomes(weir_inbox_outcome *outcomes, size_t count, status failure) {
    weir_inbox_release(outcomes, count);
    for (size_t i = 0; i < count; i++) outcomes[i] = (weir_inbox_outcome){failure, .error = strdup(weir_inbox_error())};
}

static status identify(const weir_inbox *inbox, const weir_inbox_event *event, struct identity *identity) {
    if (!event || !event->id || !event->id_size) return FAIL(WEIR_INBOX_MISUSE, "the event has no id");
    if (event->id_size > WEIR_INBOX_ID_MAX)
        return FAIL(WEIR_INBOX_MISUSE, "an id is at most %d bytes, not %zu", WEIR_INBOX_ID_MAX, event->id_size);
    if (event->payload_size && !event->payload) return FAIL(WEIR_INBOX_MISUSE, "the payload is NULL");
    identity->id = (slice){event->id, event->id_size};
    identity->hash = hash_of(inbox, identity->id);
    crypto_generichash_blake2b(identity->fingerprint, FINGERPRINT_SIZE, event->payload, event->payload_size, NULL, 0);
    return WEIR_INBOX_OK;
}

static slice fingerprint_of(const struct identity *identity) {
    return (slice){(const char *)identity->fingerprint, FINGERPRINT_SIZE};
}

/* OK with the stored result in `outcome`, NEW, or a failure. */
static status recall(weir_inbox *inbox, const struct identity *identity, weir_inbox_outcome *outcome) {
    struct record record;
    TRY(index_find(inbox, identity->id, identity->hash, &record));
    if (!slice_equal(record.fingerprint, fingerprint_of(identity)))
        return FAIL(WEIR_INBOX_CONFLICT, "the id '%s' was applied with another payload", show(identity->id).text);
    *outcome = (weir_inbox_outcome){.result = copy_of(record.result), .result_size = record.result.len};
    return record.result.len && !outcome->result ? OUT_OF_MEMORY() : WEIR_INBOX_OK;
}

/* A failure that leaves the transaction open has left no trace in it. */
static status apply_one(weir_inbox *inbox, const struct batch *batch, size_t at) {
    struct identity identity;
    TRY(identify(inbox, &batch->events[at], &identity));
    status known = recall(inbox, &identity, &batch->outcomes[at]);
    if (known != WEIR_INBOX_NEW) return known;

    TRY(effect_run(inbox, batch->effect, &batch->events[at], batch->context));
    weir_inbox_txn *txn = &inbox->txn;
    struct record record = {
        .id = identity.id, .fingerprint = fingerprint_of(&identity), .result = {txn->result, txn->result_size}};
    status failure = record_add(inbox, &record, identity.hash);
    if (failure) return txn_end(inbox, failure);
    batch->outcomes[at] = (weir_inbox_outcome){.applied = true, .result = txn->result, .result_size = txn->result_size};
    txn->result = NULL;
    return WEIR_INBOX_OK;
}

/* Settles the events from `from` to `to` in one transaction, and returns `to`. If an effect's SQL rolls that back,
 * settles only its event, and returns where that is. */
static size_t attempt(weir_inbox *inbox, const struct batch *batch, size_t from, size_t to) {
    status so_far = txn_begin(inbox, BEGIN_WRITE);
    for (size_t at = from; !so_far && at < to; at++) {
        if (batch->outcomes[at].status) continue; /* It rolled back an earlier attempt. */
        status failure = apply_one(inbox, batch, at);
        if (failure) fail_outcomes(&batch->outcomes[at], 1, failure);
        if (!sqlite3_get_autocommit(inbox->db)) continue;
        so_far = failure;
        if (failure == WEIR_INBOX_FAILED || failure == WEIR_INBOX_MISUSE) {
            txn_end(inbox, failure);
            return at;
        }
    }
    so_far = txn_end(inbox, so_far);
    if (so_far) fail_outcomes(batch->outcomes + from, to - from, so_far);
    return to;
}

/* The events that a rollback took with it are run again and committed at once, so that a second cannot reach them. */
static void apply_all(weir_inbox *inbox, const struct batch *batch, size_t count) {
    for (size_t from = 0, to = count; from < count;) {
        size_t reached = attempt(inbox, batch, from, to);
        if (reached == to) {
            from = to;
            to = count;
            continue;
        }
        for (size_t at = from; at < reached; at++) {
            weir_inbox_release(&batch->outcomes[at], 1);
            batch->outcomes[at] = (weir_inbox_outcome){0};
        }
        to = reached + 1;
    }
}

status weir_inbox_apply_batch(weir_inbox *inbox, const weir_inbox_event *events, size_t count,
                              weir_inbox_effect *effect, void *context, weir_inbox_outcome *outcomes) {
    if (count && !outcomes) return FAIL(WEIR_INBOX_MISUSE, "a batch needs room for its outcomes");
    for (size_t i = 0; i < count; i++) outcomes[i] = (weir_inbox_outcome){0};
    status refusal = count && !events ? FAIL(WEIR_INBOX_MISUSE, "the events are NULL") : enter(inbox);
    if (refusal) {
        fail_outcomes(outcomes, count, refusal);
        return refusal;
    }
    apply_all(inbox, &(struct batch){events, outcomes, effect, context}, count);
    leave(inbox);
    for (size_t i = 0; i < count; i++)
        if (outcomes[i].status)
            return FAIL(outcomes[i].status, "%s", outcomes[i].error ? outcomes[i].error : "out of memory");
    return WEIR_INBOX_OK;
}

static status hand_over(weir_inbox_outcome got, weir_inbox_outcome *wanted) {
    if (wanted)
        *wanted = got;
    else
        weir_inbox_release(&got, 1);
    return got.status;
}

status weir_inbox_apply(weir_inbox *inbox, const weir_inbox_event *event, weir_inbox_effect *effect, void *context,
                        weir_inbox_outcome *outcome) {
    weir_inbox_outcome got;
    got.status = weir_inbox_apply_batch(inbox, event, 1, effect, context, &got);
    return hand_over(got, outcome);
}

static status find(weir_inbox *inbox, const weir_inbox_event *event, weir_inbox_outcome *outcome) {
    TRY(enter(inbox));
    struct identity identity;
    status so_far = txn_begin(inbox, BEGIN_READ);
    if (!so_far) so_far = identify(inbox, event, &identity);
    if (!so_far) so_far = recall(inbox, &identity, outcome);
    so_far = txn_end(inbox, so_far);
    leave(inbox);
    return so_far;
}

status weir_inbox_find(weir_inbox *inbox, const weir_inbox_event *event, weir_inbox_outcome *outcome) {
    weir_inbox_outcome got = {0};
    got.status = find(inbox, event, &got);
    if (got.status && got.status != WEIR_INBOX_NEW) fail_outcomes(&got, 1, got.status);
    return hand_over(got, outcome);
}
