/* exchanges.c: the exchange class, and bindings. */
#include "core/access/warrants.h"
#include "core/declaring.h"
#include "core/naming.h"
#include "protocol/amqp/session.h"

enum { PASSIVE = 1, DECLARE_FLAGS_AT = 1, DECLARE_NO_WAIT = 16, IF_UNUSED = 1, DELETE_NO_WAIT = 2 };

static bool check_not_default(struct amqp_channel *channel, slice name) {
    return name.len > 0 || channel_fail(channel, ACCESS_REFUSED, "operation not permitted on the default exchange");
}

struct exchange *find_exchange(struct amqp_channel *channel, slice name) {
    if (!check_not_default(channel, name)) return NULL;
    struct exchange *exchange = exchange_find(channel->session->space, name);
    if (!exchange) channel_fail(channel, NOT_FOUND, "no exchange " IN_VHOST, NAME_IN_VHOST(channel, name));
    return exchange;
}

bool check_not_reserved(struct amqp_channel *channel, const char *kind, slice name) {
    return !name_is_reserved(name) ||
           channel_fail(channel, ACCESS_REFUSED, "%s name '%.*s' contains reserved prefix 'amq.*'", kind, SHOWN(name));
}

bool check_same(struct amqp_channel *channel, const char *kind, slice name, const char *what, bool same) {
    return same || channel_fail(channel, PRECONDITION_FAILED,
                                "inequivalent arg '%s' for %s " IN_VHOST ": it was declared with another value", what,
                                kind, NAME_IN_VHOST(channel, name));
}

static bool check_equivalent(struct amqp_channel *channel, const struct exchange *exchange, enum exchange_type type,
                             unsigned flags, slice arguments) {
    const char *difference = exchange_difference(exchange, type, flags, arguments);
    return check_same(channel, "exchange", node_name(&exchange->node), difference, !difference);
}

static bool vouch_for(struct amqp_channel *channel, struct exchange *exchange, bool is_new) {
    way_vouch(&exchange->as_destination.object, channel_login(channel), is_new);
    return true;
}

static bool declare(struct amqp_channel *channel, slice name, slice type_name, unsigned flags, slice arguments) {
    enum exchange_type type;
    struct fault fault;
    if (!check_not_default(channel, name)) return false;
    if (!check_exchange_right(channel, CAN_CONFIGURE, name) || !check_may_pass_on(channel, name, arguments))
        return false;
    if (!exchange_type_named(type_name, &type))
        return channel_fail(channel, PRECONDITION_FAILED, "unknown exchange type '%.*s'", SHOWN(type_name));
    struct exchange *exchange = exchange_find(channel->session->space, name);
    if (exchange)
        return check_equivalent(channel, exchange, type, flags, arguments) && vouch_for(channel, exchange, false);
    if (!check_not_reserved(channel, "exchange", name)) return false;
    if (!exchange_check(type, arguments, &fault)) return channel_fail(channel, PRECONDITION_FAILED, "%s", fault.text);
    return check_quota(channel, QUOTA_TOPICS, 1) &&
           vouch_for(channel, exchange_create(channel->session->space, name, type, flags, arguments), true);
}

static void on_declare(struct amqp_channel *channel, struct cursor *args) {
    take_be(args, 2);
    slice name = take_sized(args, 1), type = take_sized(args, 1);
    unsigned bits = (unsigned)take_be(args, 1),
             flags = bits >> DECLARE_FLAGS_AT & (EXCHANGE_DURABLE | EXCHANGE_AUTO_DELETE | EXCHANGE_INTERNAL);
    slice arguments = take_table(args);
    if (!arguments_sound(channel->session, args)) return;
    bool declared =
        bits & PASSIVE ? find_exchange(channel, name) != NULL : declare(channel, name, type, flags, arguments);
    if (declared && !(bits & DECLARE_NO_WAIT)) answer(channel);
}

static bool delete (struct amqp_channel *channel, slice name, bool only_unused) {
    if (!check_not_default(channel, name) || !check_exchange_right(channel, CAN_CONFIGURE, name)) return false;
    if (name_is_reserved(name))
        return channel_fail(channel, ACCESS_REFUSED, "deletion of system exchange " IN_VHOST " not allowed",
                            NAME_IN_VHOST(channel, name));
    struct exchange *exchange = exchange_find(channel->session->space, name);
    if (exchange && only_unused && exchange->bindings.count > 0)
        return channel_fail(channel, PRECONDITION_FAILED, "exchange " IN_VHOST " in use", NAME_IN_VHOST(channel, name));
    if (exchange) exchange_delete(exchange);
    return true;
}

static void on_delete(struct amqp_channel *channel, struct cursor *args) {
    take_be(args, 2);
    slice name = take_sized(args, 1);
    uint64_t bits = take_be(args, 1);
    if (arguments_sound(channel->session, args) && delete (channel, name, bits & IF_UNUSED) && !(bits & DELETE_NO_WAIT))
        answer(channel);
}

static bool is_unbinding(const struct amqp_channel *channel) {
    return channel->session->method == QUEUE_UNBIND || channel->session->method == EXCHANGE_UNBIND;
}

/* Unbinding succeeds though either end is missing, as in RabbitMQ. */
void change_binding(struct amqp_channel *channel, slice source_name, struct destination *destination, slice key,
                    slice arguments, bool waits) {
    struct denial denial;
    if (!check_not_default(channel, source_name) ||
        !(login_may_bind(channel_login(channel), channel_login(channel)->space, source_name, key, &denial) ||
          channel_deny(channel, denial)))
        return;
    struct exchange *source = is_unbinding(channel) ? exchange_find(channel->session->space, source_name)
                                                    : find_exchange(channel, source_name);
    struct fault fault;
    if (is_unbinding(channel)) {
        if (source && destination) exchange_unbind(source, destination, key, arguments);
    } else if (source && binding_check(source, key, arguments, &fault) &&
               binding_check_quota(source, destination, key, arguments, &fault)) {
        exchange_bind(source, destination, key, arguments, channel_login(channel));
    } else if (source) {
        channel_fail(channel, PRECONDITION_FAILED, "%s", fault.text);
    }
    if (waits && !channel->closing) answer(channel);
}

static void on_binding(struct amqp_channel *channel, struct cursor *args) {
    take_be(args, 2);
    slice target_name = take_sized(args, 1), source_name = take_sized(args, 1), key = take_sized(args, 1);
    bool waits = !(take_be(args, 1) & 1);
    slice arguments = take_table(args);
    if (!arguments_sound(channel->session, args) || !check_not_default(channel, target_name)) return;
    struct denial denial;
    if (!login_may_lead_to(channel_login(channel), channel_login(channel)->space, target_name, &denial) &&
        !channel_deny(channel, denial))
        return;
    struct exchange *target = is_unbinding(channel) ? exchange_find(channel->session->space, target_name)
                                                    : find_exchange(channel, target_name);
    if (!channel->closing)
        change_binding(channel, source_name, target ? &target->as_destination : NULL, key, arguments, waits);
}

const struct method_handler exchange_methods[] = {
    {EXCHANGE_DECLARE, on_declare},
    {EXCHANGE_REMOVE, on_delete},
    {EXCHANGE_BIND, on_binding},
    {EXCHANGE_UNBIND, on_binding},
    {0},
};
