/* mqtt.h: the service that MQTT 3.1, 3.1.1 and 5 clients reach. It keeps no state that must last: see core/mailbox. */
#pragma once

#include "core/broker.h"
#include "protocol/fan_out.h"

struct mqtt_options {
    uint64_t packet_max;
    uint64_t backlog_max; /* Bytes that may wait for a client whose session does not last. */
};

/* A letter as MQTT sees it. All of it is borrowed. */
struct mqtt_message {
    struct letter letter; /* Its routing key is its channel. */
    uint64_t ttl_ms;      /* What is left of its life, or NEVER. */
    uint64_t sender;      /* The id of its publisher's mailbox, or 0. */
    slice properties;     /* Those that are passed on. See mqtt_passed_properties. */
    uint8_t qos;
    bool retain, has_properties;
};

struct mqtt {
    struct broker *broker;
    struct mqtt_options options;
    struct fan_out fan_out;
    struct {
        uint64_t number;
        bool has_topic;
        struct mqtt_message message;
        struct buf converted;
    } heard;                               /* The publication that listeners are being told of. */
    struct buf properties, notes, headers; /* For the message that is coming in, */
    struct buf converted, identifiers;     /* and the one that is going out. */
};

extern const struct protocol mqtt_protocol;

void mqtt_init(struct mqtt *mqtt, struct broker *broker, const struct mqtt_options *options);
void mqtt_free(struct mqtt *mqtt); /* After the connections. */
