/* request.h: decoding RESP requests. No I/O: bytes go in and arguments come out. */
#pragma once

#include "base/buf.h"

enum { INLINE_MAX = 64 << 10, ARGUMENTS_MAX = 16 << 20 };

/* Always in the form `*N\r\n$len\r\nbytes\r\n...`, spelt the one shortest way, so a run of arguments can be stored or
 * sent on as it stands. It points into the input or the parser, until the next request is parsed. */
struct request {
    slice wire;
    const slice *argv;
    size_t argc; /* 0 for an empty request, which gets no reply. */
};

/* One for all connections. */
struct parser {
    struct env *env;
    size_t request_max;
    struct buf argv, rewritten;
    char error[128];
};

/* How much of a connection's unfinished request is known to be sound, so that it is not gone over again. */
struct progress {
    size_t checked, arguments_left;
};

enum parse_result { PARSE_OK, PARSE_MORE, PARSE_ERROR };

/* Only PARSE_OK consumes input. After PARSE_ERROR, parser->error says why, and the stream has lost its framing. */
enum parse_result request_parse(struct parser *parser, struct progress *progress, slice *in, struct request *request);
struct request request_reparse(struct parser *parser, slice *wire); /* Takes the next of some saved requests. */
void parser_rest(struct parser *parser);                            /* Gives back what a huge request took. */
void parser_free(struct parser *parser);

/* The arguments from `first` on, as they were on the wire. */
static inline slice request_tail(const struct request *request, size_t first) {
    const slice *before = &request->argv[first - 1];
    return slice_between(before->ptr + before->len + 2, request->wire.ptr + request->wire.len);
}
