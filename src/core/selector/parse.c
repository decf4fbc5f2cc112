/* parse.c: from a selector's text to its tree, by recursive descent. After the first fault the input seems to have
 * ended, so each rule returns a node and none has to check. */
#include "core/format/message.h"
#include "core/selector/tree.h"

#define TOO_DEEP "it is nested more than 100 deep"
_Static_assert(SELECTOR_DEPTH_MAX == 100, "TOO_DEEP gives the number");

struct parser {
    struct selector *selector;
    slice rest;
    struct token token;
    unsigned depth;
    struct fault *fault;
    bool failed;
};

struct spelled {
    const char *spelling;
    enum operation op;
};

static void complain(struct parser *parser, const char *why) {
    slice all = parser->selector->text, here = slice_between(parser->token.spelling.ptr, all.ptr + all.len);
    if (parser->failed) return;
    if (here.len == 0)
        fail(parser->fault, "invalid selector: %s, at its end", why);
    else
        fail(parser->fault, "invalid selector: %s, at character %zu (%.*s)", why, all.len - here.len + 1,
             (int)MIN(here.len, 24), here.ptr);
    parser->failed = true;
    parser->token.kind = TOKEN_END;
}

static void advance(struct parser *parser) {
    if (!parser->failed) parser->token = token_take(parser->selector, &parser->rest);
    if (parser->token.kind == TOKEN_BAD) complain(parser, parser->token.value.text.ptr);
}

static bool is_at(const struct parser *parser, const char *spelling) {
    return (parser->token.kind == TOKEN_WORD || parser->token.kind == TOKEN_SYMBOL) &&
           slice_is(parser->token.spelling, spelling);
}

static bool accept(struct parser *parser, const char *spelling) {
    bool found = is_at(parser, spelling);
    if (found) advance(parser);
    return found;
}

static void expect(struct parser *parser, const char *spelling, const char *complaint) {
    if (!accept(parser, spelling)) complain(parser, complaint);
}

/* OP_LITERAL if none of them comes next. */
static enum operation accept_operator(struct parser *parser, const struct spelled *choices) {
    while (choices->spelling && !accept(parser, choices->spelling)) choices++;
    return choices->op;
}

static struct node *leaf(struct parser *parser, enum operation op, struct operand value) {
    struct node *node = selector_alloc(parser->selector, sizeof *node);
    *node = (struct node){op, PROPERTY_COUNT, .value = value};
    return node;
}

/* `last` is the parent's last operand so far, or NULL. Returns the new one. */
static struct node *adopt(struct parser *parser, struct node *parent, struct node *last, struct node *operand) {
    parent->height = MAX(parent->height, operand->height + 1);
    if (parent->height > SELECTOR_DEPTH_MAX) complain(parser, TOO_DEEP);
    return *(last ? &last->next : &parent->first) = operand;
}

static struct node *branch(struct parser *parser, enum operation op, struct node *first, struct node *second) {
    struct node *node = leaf(parser, op, (struct operand){UNKNOWN});
    adopt(parser, node, NULL, first);
    if (second) adopt(parser, node, first, second);
    return node;
}

static struct node *as_condition(struct parser *parser, struct node *node) {
    if (node->op < OP_EQUAL && node->op != OP_HEADER && node->value.type != BOOLEAN)
        complain(parser, "a value stands where a condition should");
    return node;
}

static struct node *name_node(struct parser *parser, slice name) {
    static const struct {
        const char *name;
        enum operation op; /* OP_LITERAL: it is not supported. */
        enum property property;
        const char *header;
    } meanings[] = {
        {"JMSPriority", OP_PRIORITY},
        {"JMSDeliveryMode", OP_DELIVERY_MODE},
        {"JMSMessageID", OP_MESSAGE_ID},
        {"JMSTimestamp", OP_TIMESTAMP},
        {"JMSExpiration", OP_EXPIRATION},
        {"JMSCorrelationID", OP_HEADER, CORRELATION_ID, "correlation-id"},
        {"JMSType", OP_HEADER, MESSAGE_TYPE, "type"},
        {"JMSXGroupID", OP_HEADER, PROPERTY_COUNT, "x-key"},
        {"JMSDestination"},
        {"JMSReplyTo"},
        {"JMSRedelivered"},
        {"JMSXDeliveryCount"},
    };
    struct node *node = leaf(parser, OP_HEADER, text_operand(name));
    for (enum property property = 0; property < PROPERTY_COUNT; property++)
        if (property != HEADERS && slice_equal(name, slice_of(property_forms[property].name)))
            node->property = property;
    for (size_t i = 0; i < COUNT_OF(meanings); i++) {
        if (!slice_equal(name, slice_of(meanings[i].name))) continue;
        if (meanings[i].op == OP_LITERAL) complain(parser, "weir cannot select by this name");
        node->op = meanings[i].op;
        node->property = meanings[i].property;
        if (meanings[i].header) node->value.text = slice_of(meanings[i].header);
    }
    return node;
}

static struct node *parse_atom(struct parser *parser) {
    static const char *const reserved[] = {"and", "or", "not", "between", "like", "in", "is", "escape"};
    struct token token = parser->token;
    bool is_name = token.kind == TOKEN_WORD || token.kind == TOKEN_QUOTED_NAME;
    for (size_t i = 0; i < COUNT_OF(reserved); i++) is_name &= !is_at(parser, reserved[i]);
    if (is_at(parser, "xpath") || is_at(parser, "xquery")) complain(parser, "weir does not support XPATH or XQUERY");
    if (!is_name && token.kind != TOKEN_LITERAL) complain(parser, "expected a name or a value");
    struct node *node = is_at(parser, "true") || is_at(parser, "false")
                            ? leaf(parser, OP_LITERAL, truth(is_at(parser, "true")))
                        : is_at(parser, "null") ? leaf(parser, OP_LITERAL, (struct operand){UNKNOWN})
                        : is_name               ? name_node(parser, token.value.text)
                                                : leaf(parser, OP_LITERAL, token.value);
    advance(parser);
    return node;
}

static struct node *nested(struct parser *parser, struct node *(*rule)(struct parser *)) {
    if (++parser->depth > SELECTOR_DEPTH_MAX) complain(parser, TOO_DEEP);
    struct node *node = rule(parser);
    parser->depth--;
    return node;
}

static struct node *parse_or(struct parser *parser);

static struct node *parse_factor(struct parser *parser) {
    enum operation sign = accept_operator(parser, (const struct spelled[]){{"+", OP_ADD}, {"-", OP_SUBTRACT}, {0}});
    if (sign) return branch(parser, sign, leaf(parser, OP_LITERAL, integer_operand(0)), nested(parser, parse_factor));
    if (!accept(parser, "(")) return parse_atom(parser);
    struct node *node = nested(parser, parse_or);
    expect(parser, ")", "expected )");
    return node;
}

static struct node *parse_chain(struct parser *parser, struct node *(*rule)(struct parser *),
                                const struct spelled *operators) {
    struct node *node = rule(parser);
    for (enum operation op; (op = accept_operator(parser, operators));) node = branch(parser, op, node, rule(parser));
    return node;
}

static struct node *parse_product(struct parser *parser) {
    static const struct spelled operators[] = {{"*", OP_MULTIPLY}, {"/", OP_DIVIDE}, {"%", OP_REMAINDER}, {0}};
    return parse_chain(parser, parse_factor, operators);
}

static struct node *parse_sum(struct parser *parser) {
    static const struct spelled operators[] = {{"+", OP_ADD}, {"-", OP_SUBTRACT}, {0}};
    return parse_chain(parser, parse_product, operators);
}

static slice parse_string(struct parser *parser) {
    struct token token = parser->token;
    if (token.kind != TOKEN_LITERAL || token.value.type != TEXT || !is_utf8(token.value.text))
        complain(parser, "expected a string, of UTF-8 in single quotes");
    advance(parser);
    return parser->failed ? S("") : token.value.text;
}

static struct node *parse_like(struct parser *parser, struct node *subject) {
    slice pattern = parse_string(parser);
    bool has_escape = accept(parser, "escape");
    slice escape = has_escape ? parse_string(parser) : S("");
    if (has_escape && escape.len != 1) complain(parser, "ESCAPE takes one ASCII character");
    char *start = selector_alloc(parser->selector, pattern.len + 1), *to = start;
    for (size_t i = 0; i < pattern.len; i++) {
        char c = pattern.ptr[i];
        bool escapes = escape.len > 0 && c == escape.ptr[0] && i + 1 < pattern.len;
        *to++ = (char)(escapes ? pattern.ptr[++i] : c == '_' ? LIKE_ONE : c == '%' ? LIKE_ANY : c);
    }
    struct node *node = branch(parser, OP_LIKE, subject, NULL);
    node->value = text_operand(slice_between(start, to));
    return node;
}

static struct node *parse_in(struct parser *parser, struct node *subject) {
    struct node *node = branch(parser, OP_IN, subject, NULL), *last = subject;
    expect(parser, "(", "expected ( after IN");
    do last = adopt(parser, node, last, parse_sum(parser));
    while (accept(parser, ","));
    expect(parser, ")", "expected a comma or )");
    return node;
}

static struct node *parse_between(struct parser *parser, struct node *subject) {
    struct node *lowest = parse_sum(parser), *node = branch(parser, OP_BETWEEN, subject, lowest);
    expect(parser, "and", "expected the AND of BETWEEN");
    adopt(parser, node, lowest, parse_sum(parser));
    return node;
}

static struct node *parse_comparison(struct parser *parser) {
    static const struct spelled operators[] = {{"=", OP_EQUAL},
                                               {"<>", OP_UNEQUAL},
                                               {"<", OP_LESS},
                                               {"<=", OP_AT_MOST},
                                               {">", OP_MORE},
                                               {">=", OP_AT_LEAST},
                                               {0}};
    struct node *node = parse_sum(parser);
    enum operation op = accept_operator(parser, operators);
    if (op) return branch(parser, op, node, parse_sum(parser));
    bool tests_null = accept(parser, "is"), negated = accept(parser, "not");
    if (tests_null) {
        expect(parser, "null", "expected NULL");
        node = branch(parser, OP_IS_NULL, node, NULL);
    } else if (accept(parser, "like")) {
        node = parse_like(parser, node);
    } else if (accept(parser, "in")) {
        node = parse_in(parser, node);
    } else if (accept(parser, "between")) {
        node = parse_between(parser, node);
    } else if (negated) {
        complain(parser, "expected LIKE, IN or BETWEEN");
    }
    return negated ? branch(parser, OP_NOT, node, NULL) : node;
}

static struct node *parse_not(struct parser *parser) {
    if (!accept(parser, "not")) return parse_comparison(parser);
    return branch(parser, OP_NOT, as_condition(parser, nested(parser, parse_not)), NULL);
}

/* However long the list, it is one node, and so no deeper. */
static struct node *parse_list(struct parser *parser, struct node *(*rule)(struct parser *), struct spelled joint) {
    struct node *last = rule(parser);
    if (!is_at(parser, joint.spelling)) return last;
    struct node *node = branch(parser, joint.op, as_condition(parser, last), NULL);
    while (accept(parser, joint.spelling)) last = adopt(parser, node, last, as_condition(parser, rule(parser)));
    return node;
}

static struct node *parse_and(struct parser *parser) {
    return parse_list(parser, parse_not, (struct spelled){"and", OP_AND});
}

static struct node *parse_or(struct parser *parser) {
    return parse_list(parser, parse_and, (struct spelled){"or", OP_OR});
}

struct selector *selector_parse(struct env *env, slice text, struct fault *fault) {
    if (text.len > SELECTOR_TEXT_MAX) {
        fail(fault, "invalid selector: it has %zu bytes, and may have %d", text.len, SELECTOR_TEXT_MAX);
        return NULL;
    }
    struct selector *selector = mem_alloc(env, sizeof *selector + text.len);
    char *copy = (char *)(selector + 1);
    *selector = (struct selector){env, slice_between(copy, slice_copy(copy, text))};
    struct parser parser = {selector, selector->text, .fault = fault};
    advance(&parser);
    struct node *root = parse_or(&parser);
    if (parser.token.kind != TOKEN_END) complain(&parser, "expected an operator");
    selector->root = as_condition(&parser, root);
    if (!parser.failed) return selector;
    selector_free(selector);
    return NULL;
}

void selector_free(struct selector *selector) {
    if (!selector) return;
    struct env *env = selector->env;
    for (size_t i = 0; i < BUF_COUNT(&selector->pieces, void *); i++)
        mem_free(env, BUF_ITEMS(&selector->pieces, void *)[i]);
    buf_free(env, &selector->pieces);
    buf_free(env, &selector->room);
    mem_free(env, selector);
}

slice selector_text(const struct selector *selector) { return selector ? selector->text : S(""); }
