/* weir.h: a message broker inside your program, in memory or on a data folder. docs/library.md is the manual.
 *
 * Threads: any thread may make any call, at any time before the handle that it names is closed.
 * Errors: a call that does not return WEIR_OK has done nothing, unless it says otherwise; weir_error tells why. */
#ifndef WEIR_H
#define WEIR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

#define WEIR_CHECKED __attribute__((warn_unused_result))

typedef enum weir_status {
    WEIR_OK,
    WEIR_TIMEOUT,   /* No message came, or the topic was not drained, in the time given. */
    WEIR_FULL,      /* The topic, memory or the disk had no room in the time given. */
    WEIR_NOT_FOUND, /* There is no such topic or subscription, or no longer. */
    WEIR_CLOSED,    /* The broker has stopped, or the consumer is being closed. */
    WEIR_OVERRUN,   /* A channel's consumer fell too far behind. It has had every message up to here. */
    WEIR_INVALID,   /* An argument or a setting is wrong. */
    WEIR_FAILED     /* The folder, the disk, a port or the system failed. */
} weir_status;

/* One line about this thread's last call that did not return WEIR_OK. */
const char *weir_error(void);

/* Timeouts are in milliseconds. Whatever they are, a call waits for the disk. */
enum { WEIR_NO_WAIT = 0, WEIR_FOREVER = -1 };

/* ---- The broker ---- */

typedef struct weir weir;

/* All zeroes, or no options at all, is a broker in memory. */
typedef struct weir_options {
    const char *data;            /* A folder, made if need be, that `weir serve` can also open. */
    bool create_topics;          /* On first use. Otherwise a topic that was not created is an error. */
    const char *config_file;     /* As for `weir serve`. */
    const char *const *settings; /* "SECTION.KEY=VALUE", up to a NULL. They override the file. */
    void (*log)(void *context, const char *line); /* Instead of standard error. It must not call weir. */
    void *log_context;
} weir_options;

WEIR_CHECKED weir_status weir_open(const weir_options *options, weir **broker);

/* Opens the ports of `weir serve`, so that other programs' clients reach this broker too. */
WEIR_CHECKED weir_status weir_serve(weir *broker);

/* Wakes every waiting thread, writes out what is left, and lets go of the folder and the ports. From then on calls
 * return WEIR_CLOSED. WEIR_FAILED means that the disk failed; what was acknowledged before is safe. */
weir_status weir_stop(weir *broker);

/* Stops it, and frees it once its consumers are closed too. Threads that are waiting in a call are safe, and so is any
 * use of a consumer; but no call that names the broker may start after this one. Accepts NULL. */
weir_status weir_close(weir *broker);

/* ---- Messages ---- */

/* In a message that you receive, a zero byte follows them. */
typedef struct weir_bytes {
    const char *data;
    size_t size;
} weir_bytes;

static inline weir_bytes weir_text(const char *text) {
    weir_bytes bytes = {text, text ? strlen(text) : 0};
    return bytes;
}

typedef struct weir_header {
    weir_bytes name, value;
} weir_header;

typedef struct weir_message {
    weir_bytes body;
    weir_bytes key; /* With NULL data there is none. */
    const weir_header *headers;
    size_t header_count;
} weir_message;

/* ---- Topics: stored until every subscription has acknowledged ---- */

/* `capacity` is how many unacknowledged messages it may hold, or 0 for no limit. One that exists gets that capacity. */
WEIR_CHECKED weir_status weir_topic_create(weir *broker, const char *topic, uint64_t capacity);

/* With its messages and subscriptions. Its consumers, and whoever waits to publish or drain, get WEIR_NOT_FOUND. */
WEIR_CHECKED weir_status weir_topic_delete(weir *broker, const char *topic);

/* These copy the messages, and with a data folder return once they are on disk. A batch is stored whole or not at all;
 * after WEIR_FAILED it is unknown which. `timeout_ms` is how long to wait for room. */
WEIR_CHECKED weir_status weir_publish(weir *broker, const char *topic, const weir_message *message, int timeout_ms);
WEIR_CHECKED weir_status weir_publish_batch(weir *broker, const char *topic, const weir_message *messages, size_t count,
                                            int timeout_ms);

/* The messages that a subscription has not acknowledged; with NULL, those of the one that is furthest behind. */
WEIR_CHECKED weir_status weir_remaining(weir *broker, const char *topic, const char *subscription, uint64_t *count);

/* Waits until none remain, and with a data folder until the acknowledgements are on disk. */
WEIR_CHECKED weir_status weir_drain(weir *broker, const char *topic, const char *subscription, int timeout_ms);

/* Deletes a subscription, so that the topic no longer keeps messages for it. Its consumers get WEIR_NOT_FOUND. */
WEIR_CHECKED weir_status weir_unsubscribe(weir *broker, const char *topic, const char *subscription);

/* ---- Channels: heard by whoever listens now, and not stored ---- */

WEIR_CHECKED weir_status weir_broadcast(weir *broker, const char *channel, const weir_message *message);

/* ---- Consumers ---- */

typedef struct weir_consumer weir_consumer;

/* Each subscription gets every message, and its consumers compete for them. It is made if need be, starts at the
 * oldest message that the topic holds, and outlasts its consumers. */
WEIR_CHECKED weir_status weir_subscribe(weir *broker, const char *topic, const char *subscription,
                                        weir_consumer **consumer);

/* Hears the channels that match: words are separated by dots, `*` stands for one word and `#` for any number. */
WEIR_CHECKED weir_status weir_listen(weir *broker, const char *pattern, weir_consumer **consumer);

/* What it points to is yours to read until you acknowledge it, give it back, or close its consumer. */
typedef struct weir_delivery {
    weir_message message;
    const char *source; /* The topic or the channel. */
    uint64_t offset;    /* Its number in the topic. */
    uint64_t attempt;   /* From 1. */
    bool redelivered;   /* It may have been delivered before, perhaps before a crash. */
    uint64_t ticket;    /* For weir alone. */
} weir_delivery;

WEIR_CHECKED weir_status weir_fetch(weir_consumer *consumer, weir_delivery *delivery, int timeout_ms);

/* One of these ends each delivery, a channel's too; a second is WEIR_INVALID. After weir_nack a topic's message comes
 * again, as its subscription's policy says. Neither waits for the disk. */
weir_status weir_ack(weir_consumer *consumer, const weir_delivery *delivery);
weir_status weir_nack(weir_consumer *consumer, const weir_delivery *delivery);

/* Starts a thread that calls `handle` for each message, and acknowledges it if that returns true. `handle` may call
 * anything. If the consumer ends for another reason than being closed, the log says why. */
WEIR_CHECKED weir_status weir_on_message(weir_consumer *consumer,
                                         bool (*handle)(void *context, const weir_delivery *delivery), void *context);

/* Wakes threads that wait in it, waits for a running `handle`, and gives back what it still holds. No call that names
 * it may start after this one. Accepts NULL. */
void weir_consumer_close(weir_consumer *consumer);

#ifdef __cplusplus
}
#endif

#endif
