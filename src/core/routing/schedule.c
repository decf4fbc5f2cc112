#include "core/routing/schedule.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"

#define SCHEDULER S("amq.scheduler")
#define PREFIX S("AMQ_SCHEDULED_")
#define JOB_HEADER S("scheduledJobId")

/* A waiting letter's notes start with this one. */
#define PLAN_NOTE S("plan") /* | period: u64 | repeats that are left: u64 | */

#define WAIT_MAX_MS (UINT64_C(100) * 365 * 86400 * 1000)

struct plan {
    uint64_t delay_ms, period_ms, repeats;
};

static bool is_of_schedule(slice name) { return name.len > PREFIX.len && has_prefix(name, PREFIX); }

static bool parse_term(struct field field, struct plan *plan, struct fault *fault) {
    slice what = slice_after(field.name, PREFIX.len);
    uint64_t *term = slice_equal(what, S("DELAY"))    ? &plan->delay_ms
                     : slice_equal(what, S("PERIOD")) ? &plan->period_ms
                     : slice_equal(what, S("REPEAT")) ? &plan->repeats
                                                      : NULL;
    if (!term) return fail(fault, "weir does not support the header %.*s", SHOWN(field.name));
    uint64_t highest = term == &plan->repeats ? SCHEDULE_REPEATS_MAX : WAIT_MAX_MS;
    bool is_number =
        value_is_text(field.value) ? parse_u64(field.value.bytes, term) : value_integer(field.value, (int64_t *)term);
    return (is_number && *term <= highest) ||
           fail(fault, "%.*s must be a whole number from 0 to %" PRIu64, SHOWN(field.name), highest);
}

bool schedule_check(slice headers, bool *is_scheduled, struct fault *fault) {
    for (struct field field; headers.len > 0 && fields_next(&headers, &field);) {
        if (!is_of_schedule(field.name)) continue;
        if (!parse_term(field, &(struct plan){0}, fault)) return false;
        *is_scheduled = true;
    }
    return true;
}

static struct topic *waiting_room(struct namespace *space) {
    struct exchange *scheduler = exchange_find(space, SCHEDULER);
    if (!scheduler)
        scheduler = exchange_create(space, SCHEDULER, EXCHANGE_DELAYED, EXCHANGE_DURABLE | EXCHANGE_INTERNAL,
                                    S("\x0e"
                                      "x-delayed-typeS\0\0\0\6direct"));
    return exchange_delay_topic(scheduler);
}

static void keep_until(struct namespace *space, struct letter letter, struct plan plan, uint64_t due_ms) {
    struct env *env = space->broker->env;
    struct topic *topic = waiting_room(space);
    struct buf notes = {0}, head = {0};
    char terms[2 * sizeof(uint64_t)];
    put_be(put_be(terms, plan.period_ms, 8), plan.repeats, 8);
    add_text_field(env, &notes, PLAN_NOTE, (slice){terms, sizeof terms});
    buf_add(env, &notes, letter.notes);
    letter.notes = buf_slice(&notes);
    letter_encode_head(env, &head, &letter);
    struct appended appended = {
        .encoding = ENCODING_LETTER, .due_ms = due_ms, .prefix = buf_slice(&head), .rest = letter.body};
    if (topic_next_id(topic, &appended.id)) topic_append(topic, &appended);
    buf_free(env, &notes);
    buf_free(env, &head);
}

/* The schedule's headers give way to the job's id, so that a consumer can send on what it gets. */
struct posted schedule_letter(struct namespace *space, const struct letter *letter) {
    struct env *env = space->broker->env;
    struct properties properties;
    struct plan plan = {0};
    struct buf headers = {0}, room = {0};
    properties_parse(letter->properties, &properties);
    for (struct field field; fields_next(&properties.of[HEADERS], &field);) {
        if (is_of_schedule(field.name))
            parse_term(field, &plan, &(struct fault){""});
        else if (!slice_equal(field.name, JOB_HEADER))
            add_field(env, &headers, field.name, field.value);
    }
    const struct topic *topic = waiting_room(space);
    char job[2 * DECIMAL_MAX];
    snprintf(job, sizeof job, "%" PRIu64 "-%" PRIu64, topic->object.id, topic->backlog.end);
    add_text_field(env, &headers, JOB_HEADER, slice_of(job));

    struct letter waiting = *letter;
    properties.of[HEADERS] = buf_slice(&headers);
    letter_set_properties(env, &waiting, &properties, &room);
    keep_until(space, waiting, plan, env->now_ms + plan.delay_ms);
    buf_free(env, &headers);
    buf_free(env, &room);
    return (struct posted){.stored = 1, .durable = true};
}

bool schedule_made(const struct letter *letter) { return fields_find(letter->notes, PLAN_NOTE).type; }

bool schedule_release(struct namespace *space, struct letter *letter, uint64_t due_ms) {
    struct broker *broker = space->broker;
    struct field note;
    fields_next(&letter->notes, &note);
    struct cursor terms = {note.value.bytes};
    struct plan plan = {.period_ms = take_be(&terms, 8)};
    if ((plan.repeats = take_be(&terms, 8)) > 0) {
        plan.repeats--;
        keep_until(space, *letter, plan, MAX(due_ms + plan.period_ms, broker->env->now_ms + 1));
    }
    struct posting posting = {*letter, exchange_find(space, letter->exchange),
                              .after_batch = journal_begin_batch(&broker->store.journal)};
    if (letter->exchange.len > 0 && !posting.exchange) return false;
    properties_parse(letter->properties, &posting.properties);
    struct posted posted = post(space, &posting);
    return posted.refused == posted.dead_lettered && (posting.exchange || posted.stored || posted.refused);
}
