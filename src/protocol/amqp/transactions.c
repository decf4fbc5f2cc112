/* transactions.c: the tx class. A transaction keeps its publishes and acknowledgements, and a commit runs them as one
 * command, whose records share a batch. */
#include "core/routing/forecast.h"
#include "protocol/amqp/session.h"

#define TRANSACTION_MAX GIB

/* A transaction is a run of these. A publish is followed by its letter, of `size` bytes. */
struct step {
    uint64_t size, first_tag, last_tag;
    enum outcome outcome;
    bool mandatory;
};

/* A commit waits for memory, so open transactions must never be what fills it, even with buffers that double. */
static bool add_step(struct amqp_channel *channel, const struct step *step) {
    struct amqp *amqp = channel->session->amqp;
    size_t shared_max = amqp->broker->options.memory_limit / 4;
    if (buf_len(&channel->uncommitted) + step->size > TRANSACTION_MAX)
        return channel_fail(channel, PRECONDITION_FAILED, "a transaction may take %zu bytes", TRANSACTION_MAX);
    if (step->size && amqp->uncommitted_bytes + step->size > shared_max)
        return channel_fail(channel, PRECONDITION_FAILED,
                            "open transactions may take %zu bytes together (a quarter of memory.limit)", shared_max);
    amqp->uncommitted_bytes += sizeof *step + step->size;
    buf_add(channel->session->env, &channel->uncommitted, (slice){(const char *)step, sizeof *step});
    return true;
}

void transaction_clear(struct amqp_channel *channel) {
    channel->session->amqp->uncommitted_bytes -= buf_len(&channel->uncommitted);
    buf_free(channel->session->env, &channel->uncommitted);
}

static bool next_step(slice *steps, struct step *step, struct letter *letter) {
    slice head, payload;
    if (!slice_take(steps, sizeof *step, &head)) return false;
    memcpy(step, head.ptr, sizeof *step);
    if (slice_take(steps, step->size, &payload) && step->size) *letter = letter_decode(payload);
    return true;
}

void transaction_add_settlement(struct amqp_channel *channel, uint64_t first_tag, uint64_t last_tag,
                                enum outcome outcome) {
    add_step(channel, &(struct step){0, first_tag, last_tag, outcome});
}

void transaction_add_letter(struct amqp_channel *channel, const struct letter *letter, bool mandatory) {
    if (!add_step(channel, &(struct step){letter_size(letter), .mandatory = mandatory})) return;
    letter_encode_head(channel->session->env, &channel->uncommitted, letter);
    buf_add(channel->session->env, &channel->uncommitted, letter->body);
}

static void on_select(struct amqp_channel *channel, struct cursor *args) {
    (void)args;
    if (channel->mode == CONFIRMING) {
        channel_fail(channel, PRECONDITION_FAILED, "cannot switch from confirm to tx mode");
        return;
    }
    channel->mode = TRANSACTIONAL;
    answer(channel);
}

static bool check_transactional(struct amqp_channel *channel) {
    return channel->mode == TRANSACTIONAL || channel_fail(channel, PRECONDITION_FAILED, "channel is not transactional");
}

static bool check_letter(struct amqp_channel *channel, struct letter letter, struct forecast *forecast) {
    struct session *session = channel->session;
    struct posting posting = {letter};
    if (!session_admit(session, DEMAND_ROOM) || !channel_prepare(channel, &posting)) return false;
    if (posting.is_scheduled || !forecast_add(forecast, session->space, &posting)) return true;
    session->amqp->broker->stats.refused++;
    return channel_fail(channel, PRECONDITION_FAILED,
                        "the transaction was aborted: a queue is full, and would refuse a message");
}

/* Nothing happens unless every exchange is still there, and there is room. */
static bool check_steps(struct amqp_channel *channel) {
    struct forecast forecast = {0};
    struct step step;
    struct letter letter = {0};
    bool is_sound = true;
    for (slice steps = buf_slice(&channel->uncommitted); is_sound && next_step(&steps, &step, &letter);)
        is_sound = !step.size || check_letter(channel, letter, &forecast);
    forecast_clear(channel->session->env, &forecast);
    return is_sound;
}

/* The forecast misses a topic that is also reached through a partition, and dead letters that the commit itself causes.
 * Should one fill, the acknowledgements are left undone: what they were for comes again. */
static void on_commit(struct amqp_channel *channel, struct cursor *args) {
    (void)args;
    if (!check_transactional(channel) || !check_steps(channel)) return;
    struct broker *broker = channel->session->amqp->broker;
    uint64_t batch = buf_len(&channel->uncommitted) ? journal_begin_batch(&broker->store.journal) : 0;
    struct step step;
    struct letter letter = {0};
    bool refused = false;
    forecast_honour(broker, true);
    for (slice steps = buf_slice(&channel->uncommitted); next_step(&steps, &step, &letter);) {
        struct posting posting = {letter, .after_batch = batch};
        if (step.size && channel_prepare(channel, &posting))
            refused |= channel_post(channel, &posting, step.mandatory).refused > 0;
    }
    forecast_honour(broker, false);
    if (refused) {
        channel_fail(channel, PRECONDITION_FAILED, "partial tx completion: a queue is full, and refused a message");
        return;
    }
    for (slice steps = buf_slice(&channel->uncommitted); next_step(&steps, &step, &letter);)
        if (!step.size) tray_settle(&channel->tray, step.first_tag, step.last_tag, step.outcome);
    transaction_clear(channel);
    answer(channel);
}

static void on_rollback(struct amqp_channel *channel, struct cursor *args) {
    (void)args;
    if (!check_transactional(channel)) return;
    transaction_clear(channel);
    answer(channel);
}

const struct method_handler transaction_methods[] = {
    {TX_SELECT, on_select},
    {TX_COMMIT, on_commit},
    {TX_ROLLBACK, on_rollback},
    {0},
};
