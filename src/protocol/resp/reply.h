/* reply.h: encoding replies, in the client's version of RESP. */
#pragma once

#include "protocol/resp/client.h"
#include "protocol/resp/lua/scripts.h"
#include "protocol/resp/wire.h"

/* One command can name a large value many times, so whatever writes a value asks first. If it is false, the client has
 * been dropped or its script stopped, and the reply will never be read. */
static inline bool reply_may_take(struct client *client, size_t size) {
    const struct buf *out = &client->conn.out;
    if (!client->scripting) return conn_may_buffer(&client->conn, size);
    return script_may_take(client->resp->scripts, size < out->capacity - out->tail ? 0 : MAX(size, out->capacity));
}

static inline char *reply_reserve(struct client *client, size_t room) {
    return buf_reserve(client_env(client), conn_out(&client->conn), room);
}

static inline void reply_commit(struct client *client, const char *end) { buf_commit(&client->conn.out, end); }

static inline void reply_raw(struct client *client, slice bytes) {
    reply_commit(client, slice_copy(reply_reserve(client, bytes.len), bytes));
}

static inline void reply_head(struct client *client, char type, uint64_t number) {
    reply_commit(client, wire_head(reply_reserve(client, WIRE_HEAD_MAX), type, number));
}

static inline void reply_ok(struct client *client) { reply_raw(client, S("+OK\r\n")); }
static inline void reply_count(struct client *client, uint64_t count) { reply_head(client, ':', count); }
static inline void reply_array(struct client *client, size_t count) { reply_head(client, '*', count); }
static inline void reply_set(struct client *client, size_t count) {
    reply_head(client, client->resp3 ? '~' : '*', count);
}
static inline void reply_push(struct client *client, size_t count) {
    reply_head(client, client->resp3 ? '>' : '*', count);
}

void reply_map(struct client *client, size_t pairs);
void reply_integer(struct client *client, int64_t value);
void reply_bulk(struct client *client, slice bytes);
void reply_decimal(struct client *client, uint64_t number); /* As a bulk string. */
void reply_text(struct client *client, const char *text);
void reply_double(struct client *client, double value);
void reply_line(struct client *client, char type, const char *text);
void reply_status(struct client *client, const char *text);
void reply_verbatim(struct client *client, slice text);
void reply_formatted(struct client *client, const char *name, slice text); /* Verbatim, in the format `name`. */
void reply_null(struct client *client);
void reply_null_array(struct client *client);
void reply_field(struct client *client, const char *name, int64_t value); /* One pair of a map. */

/* To take back what has been written since reply_length was asked, within one command. */
static inline size_t reply_length(struct client *client) { return buf_len(conn_out(&client->conn)); }

static inline void reply_retract(struct client *client, size_t length) {
    client->conn.out.tail = client->conn.out.head + length;
}

#define REPLY_BYTES_MAX (512 * MIB)

/* For a reply that can be larger than what memory already holds. It is there twice, as blocks and as a reply. */
static inline size_t reply_limit(const struct client *client) {
    return MIN(REPLY_BYTES_MAX, MAX(broker_memory_left(client->resp->broker) / 4, 4 * MIB));
}

/* For an aggregate whose size shows only as it is written. `count_max` is a bound; a close one saves moving bytes. */
struct open_reply {
    size_t at, len;
    char type;
};

struct open_reply reply_open(struct client *client, char type, size_t count_max);
void reply_close(struct client *client, struct open_reply open, size_t count);

/* These return false, so that a function that checks something can end with one.
 * The text starts with its code, such as ERR. Line breaks in it become spaces. */
bool reply_error(struct client *client, const char *format, ...) PRINTF_LIKE(2);
bool reply_syntax_error(struct client *client);
bool reply_arity_error(struct client *client);
bool reply_subcommand_error(struct client *client);
bool reply_wrong_type(struct client *client);
bool check_pattern(struct client *client, slice pattern);
bool reply_too_large(struct client *client); /* For reply_limit. */
