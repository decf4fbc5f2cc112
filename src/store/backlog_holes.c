/* backlog_holes.c: which of a backlog's offsets are live. */
#include "store/backlog.h"

/* Keyed by its end, so that one seek finds the hole around or after an offset. */
struct hole {
    uint64_t to, from;
};

const struct table_shape hole_shape = {.tag = 2, .words = 2, .key_words = 1, .saved_words = 2};

static const struct hole *hole_ending_after(const struct backlog *backlog, uint64_t offset, struct place *at) {
    return backlog->holes.rows ? table_seek(&backlog->holes, &(uint64_t){offset + 1}, at) : NULL;
}

static const struct hole *hole_starting_before(const struct backlog *backlog, uint64_t offset, struct place *at) {
    return backlog->holes.rows && offset ? table_floor(&backlog->holes, 1, 1, &(uint64_t){offset - 1}, at) : NULL;
}

void holes_add(struct backlog *backlog, uint64_t from, uint64_t to) {
    struct place at;
    for (const struct hole *hole = table_seek(&backlog->holes, &from, &at); hole && hole->from <= to;) {
        from = MIN(from, hole->from);
        to = MAX(to, hole->to);
        hole = table_remove(&backlog->holes, &at);
    }
    if (from <= backlog->first)
        backlog->first = to;
    else
        table_put(&backlog->holes, &(struct hole){to, from});
}

uint64_t holes_leave(const struct backlog *backlog) {
    uint64_t left = backlog->end - backlog->first, after = backlog->first;
    struct place at;
    TABLE_EACH (hole, at, &backlog->holes, const struct hole) {
        if (hole->from <= after || hole->to <= hole->from || hole->to > backlog->end) return NEVER;
        left -= hole->to - hole->from;
        after = hole->to;
    }
    return left;
}

uint64_t backlog_next(const struct backlog *backlog, uint64_t offset) {
    if (offset >= backlog->end) return backlog->end;
    if (offset <= backlog->first) return backlog->first;
    struct place at;
    const struct hole *hole = hole_ending_after(backlog, offset, &at);
    return hole && hole->from <= offset ? hole->to : offset;
}

uint64_t backlog_run_end(const struct backlog *backlog, uint64_t offset) {
    const struct hole *hole = hole_ending_after(backlog, offset, &(struct place){0});
    return hole ? hole->from : backlog->end;
}

uint64_t backlog_previous(const struct backlog *backlog, uint64_t offset) {
    struct place at;
    const struct hole *hole = hole_starting_before(backlog, offset, &at);
    return (hole && hole->to >= offset ? hole->from : offset) - 1;
}

static uint64_t count_between(const struct backlog *backlog, uint64_t from, uint64_t to) {
    uint64_t count = to - from;
    struct place at;
    for (const struct hole *hole = hole_ending_after(backlog, from, &at); hole && hole->from < to;
         hole = table_next(&backlog->holes, &at))
        count -= MIN(hole->to, to) - MAX(hole->from, from);
    return count;
}

static bool has_most_holes_below(const struct backlog *backlog, uint64_t offset) {
    struct place at, last;
    return backlog->holes.rows && table_last(&backlog->holes, &last) && hole_starting_before(backlog, offset, &at) &&
           2 * at.chunk > last.chunk;
}

/* A queue with a limit counts up to its cursor at each append, and has a hole beside each message that is retried. */
uint64_t backlog_count(const struct backlog *backlog, uint64_t from, uint64_t to) {
    if (from <= backlog->first && to >= backlog->end) return backlog->length;
    from = MAX(from, backlog->first);
    to = MIN(to, backlog->end);
    if (from >= to) return 0;
    if (from == backlog->first && has_most_holes_below(backlog, to))
        return backlog->length - count_between(backlog, to, backlog->end);
    return count_between(backlog, from, to);
}

uint64_t backlog_skip(const struct backlog *backlog, uint64_t from, uint64_t *count) {
    uint64_t offset = backlog_next(backlog, from), left = *count;
    struct place at;
    for (const struct hole *hole = hole_ending_after(backlog, offset, &at); hole && hole->from - offset < left;
         hole = table_next(&backlog->holes, &at)) {
        left -= hole->from - offset;
        offset = hole->to;
    }
    uint64_t last_run = MIN(left, backlog->end - offset);
    *count -= left - last_run;
    return offset + last_run;
}

uint64_t backlog_skip_back(const struct backlog *backlog, uint64_t to, uint64_t *count) {
    uint64_t offset = MAX(MIN(to, backlog->end), backlog->first), left = *count;
    struct place at;
    for (const struct hole *hole = hole_starting_before(backlog, offset, &at);
         hole && offset - MIN(hole->to, offset) < left; hole = table_previous(&backlog->holes, &at)) {
        left -= offset - MIN(hole->to, offset);
        offset = hole->from;
    }
    uint64_t last_run = MIN(left, offset - backlog->first);
    *count -= left - last_run;
    return offset - last_run;
}
