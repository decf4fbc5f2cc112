/* wire.h: AMQP's frames and numbers.
 *
 *   | type: u8 | channel: u16 | size: u32 | payload | 0xCE |   A method's payload starts with its class and number. */
#pragma once

#include "base/binary.h"

#define PROTOCOL_HEADER S("AMQP\0\0\x09\x01")

enum frame_type { FRAME_METHOD = 1, FRAME_HEADER = 2, FRAME_BODY = 3, FRAME_HEARTBEAT = 8 };

enum {
    WIRE_HEAD = 7,
    WIRE_OVERHEAD = 8,
    WIRE_END = 0xCE,
    WIRE_FRAME_MIN = 4096,
    WIRE_FRAME_MAX = 131072,
    CHANNELS_MAX = 2047,
    CONSUMERS_MAX = 100000, /* On a channel. */
    HEARTBEAT_S = 60,
    CLASS_CONNECTION = 10,
    CLASS_BASIC = 60,
};

#define METHOD(class, number) ((class) << 16 | (number))

/* The answer to a request is the next number, but for those that have a name here. */
enum method {
    CONNECTION_START = METHOD(10, 10),
    CONNECTION_START_OK = METHOD(10, 11),
    CONNECTION_TUNE = METHOD(10, 30),
    CONNECTION_TUNE_OK = METHOD(10, 31),
    CONNECTION_OPEN = METHOD(10, 40),
    CONNECTION_CLOSE = METHOD(10, 50),
    CONNECTION_BLOCKED = METHOD(10, 60),
    CONNECTION_UNBLOCKED = METHOD(10, 61),
    CONNECTION_UPDATE_SECRET = METHOD(10, 70),
    CHANNEL_OPEN = METHOD(20, 10),
    CHANNEL_FLOW = METHOD(20, 20),
    CHANNEL_CLOSE = METHOD(20, 40),
    CHANNEL_CLOSE_OK = METHOD(20, 41),
    ACCESS_REQUEST = METHOD(30, 10),
    EXCHANGE_DECLARE = METHOD(40, 10),
    EXCHANGE_REMOVE = METHOD(40, 20),
    EXCHANGE_BIND = METHOD(40, 30),
    EXCHANGE_UNBIND = METHOD(40, 40),
    EXCHANGE_UNBIND_OK = METHOD(40, 51),
    QUEUE_DECLARE = METHOD(50, 10),
    QUEUE_BIND = METHOD(50, 20),
    QUEUE_PURGE = METHOD(50, 30),
    QUEUE_REMOVE = METHOD(50, 40),
    QUEUE_UNBIND = METHOD(50, 50),
    BASIC_QOS = METHOD(60, 10),
    BASIC_CONSUME = METHOD(60, 20),
    BASIC_CANCEL = METHOD(60, 30),
    BASIC_CANCEL_OK = METHOD(60, 31),
    BASIC_PUBLISH = METHOD(60, 40),
    BASIC_RETURN = METHOD(60, 50),
    BASIC_DELIVER = METHOD(60, 60),
    BASIC_GET = METHOD(60, 70),
    BASIC_GET_EMPTY = METHOD(60, 72),
    BASIC_ACK = METHOD(60, 80),
    BASIC_REJECT = METHOD(60, 90),
    BASIC_RECOVER_ASYNC = METHOD(60, 100),
    BASIC_RECOVER = METHOD(60, 110),
    BASIC_NACK = METHOD(60, 120),
    CONFIRM_SELECT = METHOD(85, 10),
    TX_SELECT = METHOD(90, 10),
    TX_COMMIT = METHOD(90, 20),
    TX_ROLLBACK = METHOD(90, 30),
};

/* Below 500 they close a channel, and from there on the connection. */
enum reply_code {
    NO_ROUTE = 312,
    CONNECTION_FORCED = 320, /* Only for session_fail. */
    ACCESS_REFUSED = 403,
    NOT_FOUND = 404,
    RESOURCE_LOCKED = 405,
    PRECONDITION_FAILED = 406,
    FRAME_ERROR = 501,
    SYNTAX_ERROR = 502,
    COMMAND_INVALID = 503,
    CHANNEL_ERROR = 504,
    UNEXPECTED_FRAME = 505,
    RESOURCE_ERROR = 506,
    NOT_ALLOWED = 530,
    NOT_IMPLEMENTED = 540,
};

/* These return the end of what they wrote. */
static inline char *put_frame_head(char *to, enum frame_type type, uint64_t channel, size_t size) {
    return put_be(put_be(put_be(to, type, 1), channel, 2), size, 4);
}

static inline char *put_frame_end(char *to) { return put_be(to, WIRE_END, 1); }
