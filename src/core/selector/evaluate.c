/* evaluate.c: SQL's three-valued logic. Most protocols have only text for headers, so text that meets a number or a
 * truth value is read as one. */
#include <math.h>

#include "core/selector/tree.h"
#include "core/topic.h"

enum { ROOM_KEPT = 4096 };

struct subject {
    struct properties properties;
    uint64_t time_ms;
    const struct topic *topic; /* With `entry`, or both NULL. */
    const struct entry *entry;
    char id[MESSAGE_NAME_MAX];
};

static const struct operand unknown = {UNKNOWN};

static struct operand operand_of(struct value value) {
    struct operand operand = {OPAQUE};
    if (value_is_text(value)) return text_operand(value.bytes);
    if (!value.type || value.type == 'V') return unknown;
    if (value.type == 't') return truth(value.bytes.ptr[0]);
    if (value.type == 'T') value.type = 'l';
    if (value_integer(value, &operand.integer))
        operand.type = INTEGER;
    else if (value_real(value, &operand.real))
        operand.type = REAL;
    return operand;
}

static struct operand look_up(const struct node *node, struct subject *subject) {
    const slice *of = subject->properties.of;
    uint64_t ttl_ms;
    switch (node->op) {
    case OP_PRIORITY: return integer_operand(of[PRIORITY].ptr ? (uint8_t)of[PRIORITY].ptr[0] : DEFAULT_PRIORITY);
    case OP_DELIVERY_MODE:
        return text_operand(slice_equal(of[DELIVERY_MODE], S("\1")) ? S("NON_PERSISTENT") : S("PERSISTENT"));
    case OP_TIMESTAMP: return integer_operand((int64_t)subject->time_ms);
    case OP_EXPIRATION:
        return integer_operand(parse_u64(of[EXPIRATION], &ttl_ms) ? (int64_t)(subject->time_ms + ttl_ms) : 0);
    case OP_MESSAGE_ID:
        if (!subject->entry) return unknown;
        return text_operand(slice_between(
            subject->id, format_message_name(subject->id, subject->topic->object.id, subject->entry->id)));
    default: break;
    }
    if (node->property == PROPERTY_COUNT || !of[node->property].ptr)
        return operand_of(fields_find(of[HEADERS], node->value.text));
    slice bytes = of[node->property];
    return property_forms[node->property].length_width ? text_operand(bytes)
                                                       : integer_operand((int64_t)load_be(bytes.ptr, bytes.len));
}

static struct operand as_number(struct operand operand) {
    return operand.type == TEXT                              ? number_in(operand.text)
           : operand.type == INTEGER || operand.type == REAL ? operand
                                                             : unknown;
}

static struct operand as_truth(struct operand operand) {
    if (operand.type == TEXT && (slice_is(operand.text, "true") || slice_is(operand.text, "false")))
        return truth(slice_is(operand.text, "true"));
    return operand.type == BOOLEAN ? operand : unknown;
}

static double real_of(struct operand number) { return number.type == REAL ? number.real : (double)number.integer; }

/* As in ActiveMQ, division is never of integers. What would overflow becomes a real. */
static struct operand calculate(enum operation op, struct operand a, struct operand b) {
    int64_t exact;
    if (!a.type || !b.type) return unknown;
    if (a.type == INTEGER && b.type == INTEGER) {
        if (op == OP_ADD && !__builtin_add_overflow(a.integer, b.integer, &exact)) return integer_operand(exact);
        if (op == OP_SUBTRACT && !__builtin_sub_overflow(a.integer, b.integer, &exact)) return integer_operand(exact);
        if (op == OP_MULTIPLY && !__builtin_mul_overflow(a.integer, b.integer, &exact)) return integer_operand(exact);
        if (op == OP_REMAINDER && b.integer > 0) return integer_operand(a.integer % b.integer);
    }
    double x = real_of(a), y = real_of(b);
    return (struct operand){REAL, .real = op == OP_ADD        ? x + y
                                          : op == OP_SUBTRACT ? x - y
                                          : op == OP_MULTIPLY ? x * y
                                          : op == OP_DIVIDE   ? x / y
                                                              : fmod(x, y)};
}

/* Returns whether they can be compared. */
static bool find_order(struct operand a, struct operand b, int *order) {
    if (a.type == TEXT && b.type == TEXT) {
        *order = slice_compare(a.text, b.text);
        return true;
    }
    bool as_truths = a.type == BOOLEAN || b.type == BOOLEAN;
    a = as_truths ? as_truth(a) : as_number(a);
    b = as_truths ? as_truth(b) : as_number(b);
    if (!a.type || !b.type) return false;
    if (as_truths)
        *order = a.boolean - b.boolean;
    else if (a.type == INTEGER && b.type == INTEGER)
        *order = (a.integer > b.integer) - (a.integer < b.integer);
    else if (isunordered(real_of(a), real_of(b)))
        return false;
    else
        *order = (real_of(a) > real_of(b)) - (real_of(a) < real_of(b));
    return true;
}

static struct operand compare(enum operation op, struct operand a, struct operand b) {
    int order;
    if (!a.type || !b.type) return unknown;
    if (!find_order(a, b, &order)) return truth(op == OP_UNEQUAL);
    return truth(order == 0  ? op == OP_EQUAL || op == OP_AT_MOST || op == OP_AT_LEAST
                 : order < 0 ? op == OP_UNEQUAL || op == OP_AT_MOST || op == OP_LESS
                             : op == OP_UNEQUAL || op == OP_AT_LEAST || op == OP_MORE);
}

static size_t after_character(slice text, size_t at) {
    do at++;
    while (at < text.len && (text.ptr[at] & 0xc0) == 0x80);
    return at;
}

/* Only the last % is ever tried again. */
static bool is_like(slice text, slice pattern) {
    size_t at = 0, next = 0, retry_at = 0, retry_next = 0;
    while (at < text.len) {
        bool has_more = next < pattern.len;
        if (has_more && pattern.ptr[next] == LIKE_ANY) {
            retry_next = ++next;
            retry_at = at;
        } else if (has_more && (pattern.ptr[next] == LIKE_ONE || pattern.ptr[next] == text.ptr[at])) {
            at = pattern.ptr[next++] == LIKE_ONE ? after_character(text, at) : at + 1;
        } else if (retry_next) {
            next = retry_next;
            at = retry_at = after_character(text, retry_at);
        } else {
            return false;
        }
    }
    while (next < pattern.len && pattern.ptr[next] == LIKE_ANY) next++;
    return next == pattern.len;
}

static bool is(struct operand operand, bool boolean) { return operand.type == BOOLEAN && operand.boolean == boolean; }

/* Of two truth values. `decisive` is false for AND, and true for OR. */
static struct operand join(bool decisive, struct operand a, struct operand b) {
    return is(a, decisive) || is(b, !decisive) ? a : b;
}

// NOLINTNEXTLINE(misc-no-recursion): to SELECTOR_DEPTH_MAX
static struct operand evaluate(const struct node *node, struct subject *subject) {
    if (node->op == OP_LITERAL) return node->value;
    if (!node->first) return look_up(node, subject);
    struct operand first = evaluate(node->first, subject), result;
    const struct node *other = node->first->next;
    switch (node->op) {
    case OP_AND:
    case OP_OR:
        for (result = as_truth(first); other && !is(result, node->op == OP_OR); other = other->next)
            result = join(node->op == OP_OR, result, as_truth(evaluate(other, subject)));
        return result;
    case OP_IN:
        for (result = truth(false); other && !is(result, true); other = other->next)
            result = join(true, result, compare(OP_EQUAL, first, evaluate(other, subject)));
        return result;
    case OP_BETWEEN:
        result = compare(OP_AT_LEAST, first, evaluate(other, subject));
        return join(false, result, compare(OP_AT_MOST, first, evaluate(other->next, subject)));
    case OP_NOT: return as_truth(first).type ? truth(!as_truth(first).boolean) : unknown;
    case OP_IS_NULL: return truth(!first.type);
    case OP_LIKE: return first.type ? truth(first.type == TEXT && is_like(first.text, node->value.text)) : unknown;
    default:
        result = evaluate(other, subject);
        return node->op >= OP_EQUAL ? compare(node->op, first, result)
                                    : calculate(node->op, as_number(first), as_number(result));
    }
}

static bool holds(const struct selector *selector, const struct letter *letter, const struct topic *topic,
                  const struct entry *entry) {
    struct subject subject;
    properties_parse(letter->properties, &subject.properties);
    subject.time_ms = entry ? entry->time_ms : selector->env->now_ms;
    subject.topic = topic;
    subject.entry = entry;
    return is(as_truth(evaluate(selector->root, &subject)), true);
}

bool selector_matches_letter(const struct selector *selector, const struct letter *letter) {
    return holds(selector, letter, NULL, NULL);
}

bool selector_matches_entry(struct selector *selector, const struct topic *topic, const struct entry *entry) {
    struct letter letter = topic_letter(topic, entry, &selector->room);
    bool matches = holds(selector, &letter, topic, entry);
    if (selector->room.capacity > ROOM_KEPT) buf_free(selector->env, &selector->room);
    return matches;
}
