/* frame.h: STOMP's frames: a command, lines of name:value, an empty line, a body, and a zero byte. */
#pragma once

#include "base/text.h"
#include "protocol/stomp/stomp.h"

enum { HEAD_MAX = 64 << 10, HEADER_LINES_MAX = 1000 };

enum command { SEND, ACK, NACK, SUBSCRIBE, UNSUBSCRIBE, BEGIN, COMMIT, ABORT, DISCONNECT, CONNECT, COMMANDS };

/* Those that are looked at for each message. */
enum header {
    HEADER_DESTINATION,
    HEADER_CONTENT_LENGTH,
    HEADER_RECEIPT,
    HEADER_PERSISTENT,
    HEADER_TRANSACTION,
    HEADER_SUBSCRIPTION,
    HEADER_MESSAGE_ID,
    HEADER_ACK,
    HEADER_PRIORITY,
    HEADER_EXPIRES,
    HEADER_TIMESTAMP,
    HEADER_REDELIVERED,
    HEADER_ID, /* Those above are the broker's business, and a message cannot carry them as they are. */
    HEADER_CONTENT_TYPE,
    HEADER_CONTENT_ENCODING,
    HEADER_CORRELATION_ID,
    HEADER_REPLY_TO,
    HEADER_TYPE,
    HEADER_GROUP,
    HEADER_OTHER,
};

struct header_line {
    slice name, value;
    enum header header;
};

/* It points into its bytes and the decoder's arena, and `lines` is good until the next frame is decoded. */
struct stomp_frame {
    slice bytes, body;
    enum command command;
    slice of[HEADER_OTHER]; /* The first of each, with a NULL pointer if there is none. */
    const struct header_line *lines;
    size_t line_count;
};

/* What a connection has agreed, and how far it has got with a frame that has not all come. */
struct framing {
    enum stomp_version version;
    size_t body_max;
    size_t searched; /* Of a body that ends at its first zero byte. */
};

enum decoded { FRAME_PARTIAL, FRAME_WHOLE, FRAME_BAD };

/* `input` starts with a command. After FRAME_BAD, the headers that were read are still in the frame. */
enum decoded stomp_decode(struct stomp_decoder *decoder, struct framing *framing, slice input,
                          struct stomp_frame *frame, struct fault *fault);
slice header_find(const struct stomp_frame *frame, slice name); /* A NULL pointer if it has none. */
size_t stomp_frame_size(slice output); /* Of a frame or a heart-beat that weir wrote; 0 if it is cut. */
enum header header_named(slice name);

enum { ESCAPED_MAX = 3 }; /* What one byte can grow to. */

/* STOMP 1.0 has no escapes, but even there a line's end must not pass. Returns the end. */
char *put_escaped(char *to, slice text, enum stomp_version version);
void add_header_line(struct env *env, struct buf *out, enum stomp_version version, slice name, slice value);
