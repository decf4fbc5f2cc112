#include "protocol/resp/reply.h"

#include <ctype.h>
#include <stdio.h>

#include "base/glob.h"
#include "protocol/resp/command.h"
#include "protocol/resp/doubles.h"

void reply_map(struct client *client, size_t pairs) {
    reply_head(client, client->resp3 ? '%' : '*', client->resp3 ? pairs : 2 * pairs);
}

void reply_integer(struct client *client, int64_t value) {
    char *to = reply_reserve(client, WIRE_HEAD_MAX);
    *to++ = ':';
    reply_commit(client, wire_crlf(format_i64(to, value)));
}

void reply_bulk(struct client *client, slice bytes) {
    size_t size = wire_bulk_size(bytes);
    if (reply_may_take(client, size)) reply_commit(client, wire_bulk(reply_reserve(client, size), bytes));
}

void reply_decimal(struct client *client, uint64_t number) {
    char text[DECIMAL_MAX];
    reply_bulk(client, slice_between(text, format_u64(text, number)));
}

void reply_text(struct client *client, const char *text) { reply_bulk(client, slice_of(text)); }

void reply_double(struct client *client, double value) {
    char text[DOUBLE_MAX], *end = format_double(text, value);
    *end = '\0';
    if (client->resp3)
        reply_line(client, ',', text);
    else
        reply_bulk(client, slice_between(text, end));
}

void reply_line(struct client *client, char type, const char *text) {
    char *to = reply_reserve(client, strlen(text) + 3);
    for (*to++ = type; *text; text++) *to++ = (char)(*text == '\r' || *text == '\n' ? ' ' : *text);
    reply_commit(client, wire_crlf(to));
}

void reply_status(struct client *client, const char *text) { reply_line(client, '+', text); }

void reply_verbatim(struct client *client, slice text) { reply_formatted(client, "txt", text); }

void reply_formatted(struct client *client, const char *name, slice text) {
    if (!reply_may_take(client, text.len)) return;
    char padded[] = "   :";
    memcpy(padded, name, strnlen(name, 3));
    slice format = {padded, client->resp3 ? 4 : 0};
    reply_head(client, client->resp3 ? '=' : '$', format.len + text.len);
    reply_raw(client, format);
    reply_raw(client, text);
    reply_raw(client, S("\r\n"));
}

void reply_null(struct client *client) { reply_raw(client, client->resp3 ? S("_\r\n") : S("$-1\r\n")); }

void reply_null_array(struct client *client) { reply_raw(client, client->resp3 ? S("_\r\n") : S("*-1\r\n")); }

void reply_field(struct client *client, const char *name, int64_t value) {
    reply_text(client, name);
    reply_integer(client, value);
}

struct open_reply reply_open(struct client *client, char type, size_t count_max) {
    size_t at = buf_len(conn_out(&client->conn));
    reply_head(client, type, count_max);
    return (struct open_reply){at, buf_len(&client->conn.out) - at, type};
}

void reply_close(struct client *client, struct open_reply open, size_t count) {
    struct buf *out = &client->conn.out;
    char *start = out->data + out->head + open.at;
    size_t len = (size_t)(wire_head(start, open.type, count) - start);
    assert(len <= open.len);
    if (len < open.len) buf_close_gap(out, open.at + len, open.len - len);
}

bool reply_error(struct client *client, const char *format, ...) {
    char text[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    reply_line(client, '-', text);
    return false;
}

bool reply_syntax_error(struct client *client) { return reply_error(client, "ERR syntax error"); }

bool reply_arity_error(struct client *client) {
    return reply_error(client, "ERR wrong number of arguments for '%s%s%s' command", client->command->name,
                       client->subcommand ? "|" : "", client->subcommand ? client->subcommand->name : "");
}

bool reply_subcommand_error(struct client *client) {
    char name[32] = "";
    for (size_t i = 0; client->command->name[i]; i++) name[i] = (char)toupper(client->command->name[i]);
    return reply_error(client, "ERR unknown subcommand%s '%.*s'. Try %s HELP.",
                       client->subcommand ? " or wrong number of arguments for" : "", SHOWN(client->argv[1]), name);
}

bool reply_wrong_type(struct client *client) {
    return reply_error(client, "WRONGTYPE Operation against a key holding the wrong kind of value");
}

bool check_pattern(struct client *client, slice pattern) {
    return pattern.len <= GLOB_MAX || reply_error(client, "ERR a pattern may take %d bytes", GLOB_MAX);
}

bool reply_too_large(struct client *client) {
    return reply_error(client, "ERR the reply would take more than %zu MiB; ask for less at once",
                       reply_limit(client) / MIB);
}
