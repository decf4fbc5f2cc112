/* wire.h: MQTT's bytes. A packet is | type << 4 | flags: u8 | size: varint of up to 4 bytes | the rest |. */
#pragma once

#include "base/binary.h"
#include "base/number.h"

enum packet_type {
    CONNECT = 1,
    CONNACK,
    PUBLISH,
    PUBACK,
    PUBREC,
    PUBREL,
    PUBCOMP,
    SUBSCRIBE,
    SUBACK,
    UNSUBSCRIBE,
    UNSUBACK,
    PINGREQ,
    PINGRESP,
    DISCONNECT,
    AUTH,
    WILL /* No packet, but it has properties of its own. */
};

enum {
    PUBLISH_RETAIN = 1,
    PUBLISH_DUP = 8,
    PACKET_HEAD_MAX = 5,
    PACKET_REST_MAX = (1 << 28) - 1,
    PACKET_ID_MAX = 65535
};

enum reason {
    SUCCESS,
    NO_SUBSCRIBERS = 0x10,
    NO_SUBSCRIPTION,
    MALFORMED_PACKET = 0x81,
    PROTOCOL_ERROR,
    UNSUPPORTED_VERSION = 0x84,
    INVALID_CLIENT_ID,
    BAD_LOGIN = 0x86,
    NOT_AUTHORIZED,
    SHUTTING_DOWN = 0x8B,
    BAD_AUTHENTICATION_METHOD,
    KEEP_ALIVE_TIMEOUT,
    SESSION_TAKEN_OVER,
    INVALID_FILTER,
    INVALID_TOPIC,
    PACKET_ID_NOT_FOUND = 0x92,
    INVALID_ALIAS = 0x94,
    PACKET_TOO_LARGE,
    QUOTA_EXCEEDED = 0x97,
    FIRST_FAILURE = 0x80,
};

enum mqtt_property {
    PAYLOAD_FORMAT = 1,
    MESSAGE_EXPIRY,
    PAYLOAD_TYPE,
    RESPONSE_TOPIC = 8,
    CORRELATION_DATA,
    SUBSCRIPTION_ID = 11,
    SESSION_EXPIRY = 17,
    ASSIGNED_CLIENT_ID,
    AUTHENTICATION_METHOD = 21,
    AUTHENTICATION_DATA,
    REQUEST_PROBLEM_INFORMATION,
    WILL_DELAY,
    REQUEST_RESPONSE_INFORMATION,
    SERVER_REFERENCE = 28,
    REASON_STRING = 31,
    RECEIVE_MAXIMUM = 33,
    TOPIC_ALIAS_MAXIMUM,
    TOPIC_ALIAS,
    USER_PROPERTY = 38,
    MAXIMUM_PACKET_SIZE,
    MQTT_PROPERTY_COUNT
};

struct mqtt_field {
    enum mqtt_property id;
    uint32_t number;
    slice name, text; /* Only a user property has a name. */
    slice whole;
};

struct mqtt_properties {
    slice all;
    uint64_t present; /* A bit for each; the others' numbers are not set. */
    uint32_t numbers[MQTT_PROPERTY_COUNT];
};

static inline bool mqtt_has(const struct mqtt_properties *properties, enum mqtt_property id) {
    return properties->present >> id & 1;
}

static inline uint32_t mqtt_number(const struct mqtt_properties *properties, enum mqtt_property id,
                                   uint32_t otherwise) {
    return mqtt_has(properties, id) ? properties->numbers[id] : otherwise;
}

static inline size_t varint_size(size_t value) {
    return 1U + (value >= 1 << 7) + (value >= 1 << 14) + (value >= 1 << 21);
}

static inline char *put_packet_head(char *to, enum packet_type type, unsigned flags, size_t size) {
    *to++ = (char)(type << 4 | flags);
    return varint_put(to, size);
}

bool mqtt_is_text(slice bytes);          /* UTF-8 without U+0000, and not too long for its length. */
slice mqtt_take_text(struct cursor *in); /* Fails the cursor unless it is. */

/* Returns why they are not what a client may send in that packet; `fault` then says more. */
enum reason mqtt_take_properties(struct cursor *in, enum packet_type type, struct mqtt_properties *properties,
                                 struct fault *fault);
bool mqtt_next_field(slice *properties, struct mqtt_field *field); /* Of properties that have been taken. */

/* Names. A topic is its channel with `/` and `.` swapped, and so is a channel its topic. */
enum { MQTT_NAME_MAX = 255 };

struct mqtt_name {
    char text[2 * MQTT_NAME_MAX];
};

char *mqtt_put_swapped(char *to, slice name);
bool mqtt_is_topic(slice name); /* Or channel: one that can be published to. */
static inline slice mqtt_swapped(slice name, struct mqtt_name *room) {
    return slice_between(room->text, mqtt_put_swapped(room->text, name));
}

/* As for CHANNEL_WORDS, without any `$share/GROUP/`. False if the filter is invalid or too long. */
bool mqtt_filter_pattern(slice filter, struct mqtt_name *room, slice *pattern, bool *is_shared);
