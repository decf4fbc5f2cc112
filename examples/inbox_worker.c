/* inbox_worker.c: credits each payment once, however often it is delivered and whenever the worker is killed.
 *
 *   inbox_worker PORT FILE [ACK_DELAY_MS]
 *   redis-cli xadd payments '*' id pay-1 body 250
 *
 * It reads the stream `payments` from the Redis port of a local broker, and keeps the total in the SQLite file.
 * ACK_DELAY_MS holds each acknowledgement back, to leave time for a kill. */
#include <hiredis/hiredis.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <weir_inbox.h>

static const char schema[] = "CREATE TABLE IF NOT EXISTS account(total INTEGER NOT NULL);"
                             "INSERT OR IGNORE INTO account(rowid, total) VALUES (1, 0)";

static _Noreturn void die(const char *why) {
    fprintf(stderr, "inbox_worker: %s\n", why);
    exit(1);
}

/* The effect. Its result is the new total. */
static int credit(weir_inbox_txn *txn, const weir_inbox_event *event, void *context) {
    (void)context;
    const char *text = event->payload; /* hiredis ends it with a zero byte. */
    char *end;
    long amount = strtol(text, &end, 10);
    if (amount < 1 || amount > 1000000 || end != text + event->payload_size)
        return weir_inbox_fail(txn, "the body is not an amount from 1 to 1000000");

    sqlite3_stmt *update = weir_inbox_statement(txn, "UPDATE account SET total = total + ? RETURNING total");
    if (sqlite3_bind_int64(update, 1, amount) != SQLITE_OK || sqlite3_step(update) != SQLITE_ROW) return 1;
    const unsigned char *total = sqlite3_column_text(update, 0);
    return weir_inbox_set_result(txn, total, (size_t)sqlite3_column_bytes(update, 0));
}

static redisReply *checked(const redisContext *broker, redisReply *reply) {
    if (!reply) die(broker->errstr);
    if (reply->type == REDIS_REPLY_ERROR && !strstr(reply->str, "BUSYGROUP")) die(reply->str);
    return reply;
}

static const redisReply *field(const redisReply *fields, const char *name, const redisReply *otherwise) {
    for (size_t i = 0; i + 1 < fields->elements; i += 2)
        if (strcmp(fields->element[i]->str, name) == 0) return fields->element[i + 1];
    return otherwise;
}

static void handle(redisContext *broker, weir_inbox *inbox, const redisReply *entry, int ack_delay_ms) {
    const redisReply *entry_id = entry->element[0], *fields = entry->element[1], nothing = {.str = ""};
    /* The producer's own id also catches a payment that it sent twice. */
    const redisReply *id = field(fields, "id", entry_id), *body = field(fields, "body", &nothing);
    weir_inbox_event event = {id->str, id->len, body->str, body->len};

    weir_inbox_outcome outcome;
    switch (weir_inbox_apply(inbox, &event, credit, NULL, &outcome)) {
    case WEIR_INBOX_OK:
        printf("COMMIT %s applied=%s total=%s\n", entry_id->str, outcome.applied ? "true" : "false", outcome.result);
        break;
    case WEIR_INBOX_CONFLICT:
    case WEIR_INBOX_FAILED:
    case WEIR_INBOX_MISUSE: /* Another delivery would fare no better. */
        freeReplyObject(checked(broker, redisCommand(broker, "XADD payments-rejected * id %b body %b error %s", id->str,
                                                     id->len, body->str, body->len, weir_inbox_error())));
        printf("REJECT %s %s\n", entry_id->str, weir_inbox_error());
        break;
    default: die(weir_inbox_error()); /* Unacknowledged, it stays with the broker. */
    }
    weir_inbox_release(&outcome, 1);

    poll(NULL, 0, ack_delay_ms);
    freeReplyObject(checked(broker, redisCommand(broker, "XACK payments ledger %s", entry_id->str)));
    printf("ACK %s\n", entry_id->str);
}

int main(int argc, char **argv) {
    if (argc < 3 || argc > 4) die("usage: inbox_worker PORT FILE [ACK_DELAY_MS]");
    int ack_delay_ms = argc == 4 ? abs((int)strtol(argv[3], NULL, 10)) : 0;
    setlinebuf(stdout);

    weir_inbox *inbox;
    if (weir_inbox_open(argv[2], &(weir_inbox_options){.schema = schema}, &inbox)) die(weir_inbox_error());
    redisContext *broker = redisConnect("127.0.0.1", (int)strtol(argv[1], NULL, 10));
    if (!broker || broker->err) die(broker ? broker->errstr : "out of memory");
    freeReplyObject(checked(broker, redisCommand(broker, "XGROUP CREATE payments ledger 0 MKSTREAM")));
    puts("READY");

    /* First what an earlier worker left unacknowledged, then what is new. */
    for (const char *from = "0";;) {
        redisReply *reply = checked(
            broker, redisCommand(broker, "XREADGROUP GROUP ledger worker COUNT 1 BLOCK 0 STREAMS payments %s", from));
        const redisReply *entries = reply->element[0]->element[1];
        if (entries->elements)
            handle(broker, inbox, entries->element[0], ack_delay_ms);
        else
            from = ">";
        freeReplyObject(reply);
    }
}
