/* transactions.c: BEGIN, COMMIT and ABORT. A transaction keeps its frames as they came, and COMMIT runs them as one
 * command, whose records share a batch. */
#include "protocol/stomp/session.h"

enum { TRANSACTIONS_MAX = 10000 };

struct transaction {
    struct map_node node;
    struct buf sends, settlements;
    bool is_spoiled; /* One of its frames was refused, and the rest must not be committed without it. */
};

static struct transaction *find(struct stomp_session *session, const struct stomp_frame *frame, struct fault *fault) {
    slice name = frame->of[HEADER_TRANSACTION];
    struct transaction *transaction =
        MAP_FIND(&session->transactions, hash_name(session->env, name), struct transaction);
    if (!name.ptr) fail(fault, "the frame needs a transaction header");
    if (name.ptr && !transaction) fail(fault, "no transaction '%.*s' is open", SHOWN(name));
    return name.ptr ? transaction : NULL;
}

static void destroy(struct stomp_session *session, struct transaction *transaction) {
    session->stomp->uncommitted_bytes -= buf_len(&transaction->sends) + buf_len(&transaction->settlements);
    buf_free(session->env, &transaction->sends);
    buf_free(session->env, &transaction->settlements);
    map_remove(session->env, &session->transactions, &transaction->node);
    mem_free(session->env, transaction);
}

void stomp_abort_all(struct stomp_session *session) {
    MAP_DRAIN (transaction, &session->transactions, struct transaction) destroy(session, transaction);
}

bool stomp_begin(struct stomp_session *session, const struct stomp_frame *frame, struct fault *fault) {
    slice name = frame->of[HEADER_TRANSACTION];
    if (find(session, frame, fault)) return fail(fault, "the transaction '%.*s' is already open", SHOWN(name));
    if (!name.ptr) return false;
    if (name.len > SHORT_TEXT_MAX) return fail(fault, "a transaction's name may have %d bytes", SHORT_TEXT_MAX);
    if (session->transactions.count >= TRANSACTIONS_MAX)
        return fail(fault, "a connection may have %d transactions open", TRANSACTIONS_MAX);
    return MAP_ADD(session->env, &session->transactions, hash_name(session->env, name), struct transaction);
}

/* A commit waits for memory, so open transactions must never be what fills it. */
static bool check_room(const struct stomp *stomp, size_t size, struct fault *fault) {
    size_t shared_max = MIN(stomp->broker->options.memory_limit / 8, GIB);
    return stomp->uncommitted_bytes + size <= shared_max ||
           fail(fault, "open transactions may take %zu bytes together (an eighth of memory.limit, up to 1 GiB)",
                shared_max);
}

bool stomp_defer(struct stomp_session *session, const struct stomp_frame *frame, struct fault *fault) {
    struct transaction *transaction = find(session, frame, fault);
    if (!transaction) return false;
    if (!(frame->command == SEND ? send_check : settlement_check)(session, frame, fault) ||
        !check_room(session->stomp, frame->bytes.len, fault)) {
        transaction->is_spoiled = true;
        return false;
    }
    buf_add(session->env, frame->command == SEND ? &transaction->sends : &transaction->settlements, frame->bytes);
    session->stomp->uncommitted_bytes += frame->bytes.len;
    return true;
}

/* Stops at the first that fails. */
static bool replay(struct stomp_session *session, const struct buf *frames, handler *handle, struct fault *fault) {
    struct stomp_frame frame;
    for (slice rest = buf_slice(frames); rest.len > 0; rest = slice_after(rest, frame.bytes.len)) {
        stomp_decode(&session->stomp->decoder, &session->framing, rest, &frame, fault);
        if (!handle(session, &frame, fault)) return false;
    }
    return true;
}

static bool send_now(struct stomp_session *session, const struct stomp_frame *frame, struct fault *fault) {
    return send_carry_out(session, frame, journal_begin_batch(&session_store(session)->journal), fault);
}

/* An earlier one of the same transaction may have covered it. */
static bool settle_now(struct stomp_session *session, const struct stomp_frame *frame, struct fault *fault) {
    stomp_settle(session, frame, fault);
    return true;
}

static bool all_fit(struct stomp_session *session, const struct buf *sends, struct fault *fault) {
    bool fit = replay(session, sends, send_forecast, fault);
    forecast_clear(session->env, &session->stomp->forecast);
    return fit;
}

/* The forecast misses a virtual topic's queue that is made after a send to its topic, and a topic that is reached
 * through a partition too. Should one fill, the acknowledgements are left undone: what they were for comes again. */
static bool commit(struct stomp_session *session, const struct transaction *transaction, struct fault *fault) {
    struct fault cause = {"one of its frames was refused"};
    if (transaction->is_spoiled || !replay(session, &transaction->settlements, settlement_check, &cause) ||
        !all_fit(session, &transaction->sends, &cause))
        return fail(fault, "the transaction was aborted: %s", cause.text);
    forecast_honour(session->stomp->broker, true);
    bool are_sent = replay(session, &transaction->sends, send_now, &cause);
    forecast_honour(session->stomp->broker, false);
    if (!are_sent) return fail(fault, "only some of the transaction's messages were sent: %s", cause.text);
    return replay(session, &transaction->settlements, settle_now, &cause);
}

bool stomp_commit(struct stomp_session *session, const struct stomp_frame *frame, struct fault *fault) {
    struct transaction *transaction = find(session, frame, fault);
    if (!transaction) return false;
    if (buf_len(&transaction->sends) > 0 && !visitor_admit_or_block(&session->visitor, DEMAND_ROOM)) return false;
    bool committed = commit(session, transaction, fault);
    destroy(session, transaction);
    return committed;
}

bool stomp_abort(struct stomp_session *session, const struct stomp_frame *frame, struct fault *fault) {
    struct transaction *transaction = find(session, frame, fault);
    if (transaction) destroy(session, transaction);
    return transaction;
}
