/* tree.h: a selector, parsed. For the selector's own files. */
#pragma once

#include "core/selector/selector.h"

struct operand {
    enum { UNKNOWN, BOOLEAN, INTEGER, REAL, TEXT, OPAQUE /* Not null, but comparable with nothing. */ } type;
    union {
        bool boolean;
        int64_t integer;
        double real;
        slice text;
    };
};

enum operation {
    OP_LITERAL,
    OP_HEADER, /* The node's value is its name. */
    OP_PRIORITY,
    OP_DELIVERY_MODE,
    OP_MESSAGE_ID,
    OP_TIMESTAMP,
    OP_EXPIRATION,
    OP_ADD,
    OP_SUBTRACT,
    OP_MULTIPLY,
    OP_DIVIDE,
    OP_REMAINDER,
    OP_EQUAL, /* From here on they are conditions. */
    OP_UNEQUAL,
    OP_LESS,
    OP_AT_MOST,
    OP_MORE,
    OP_AT_LEAST,
    OP_BETWEEN,
    OP_IN,
    OP_LIKE, /* The node's value is the pattern, with the two bytes below for its wildcards. */
    OP_IS_NULL,
    OP_NOT,
    OP_AND,
    OP_OR,
};

/* UTF-8 has no use for these. */
#define LIKE_ONE '\xfe'
#define LIKE_ANY '\xff'

struct node {
    enum operation op;
    enum property property; /* For OP_HEADER: the one to try first, or PROPERTY_COUNT. */
    unsigned height;
    struct operand value;
    struct node *first, *next; /* Its first operand, and the next of its parent's. */
};

struct selector {
    struct env *env;
    slice text;
    const struct node *root;
    struct buf pieces; /* Of void *: its nodes and strings. */
    struct buf room;   /* For a message that must be converted. */
};

struct token {
    enum { TOKEN_END, TOKEN_WORD, TOKEN_QUOTED_NAME, TOKEN_SYMBOL, TOKEN_LITERAL, TOKEN_BAD } kind;
    slice spelling;
    struct operand value; /* Of a literal or a name. For a bad one, text that says what is wrong. */
};

/* tokens.c */
struct token token_take(struct selector *selector, slice *rest);
struct operand number_in(slice text); /* UNKNOWN unless all of it is a decimal number. */

static inline void *selector_alloc(struct selector *selector, size_t size) {
    void *piece = mem_alloc(selector->env, size);
    BUF_PUSH(selector->env, &selector->pieces, void *, piece);
    return piece;
}

static inline struct operand text_operand(slice text) { return (struct operand){TEXT, .text = text}; }

static inline struct operand integer_operand(int64_t integer) { return (struct operand){INTEGER, .integer = integer}; }

static inline struct operand truth(bool boolean) { return (struct operand){BOOLEAN, .boolean = boolean}; }
