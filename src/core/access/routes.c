/* routes.c: a message that follows a binding is checked by nobody, so whoever lays the way must be able to read at its
 * start and to write at its end. Two exchanges are no names of their own: the default one stands for the queues, and
 * amq.topic for the channels. */
#include "core/access/login.h"
#include "core/routing/exchange.h"

static bool ask(struct login *login, slice space, struct denial question, struct denial *denial) {
    *denial = question;
    return space.ptr == login->space.ptr ? login_may(login, question.want, question.name)
                                         : login_may_in(login, space, question.want, question.name);
}

/* `key` is a NULL pointer for any. */
static struct denial writing_to(slice exchange, slice key) {
    unsigned want = key.ptr ? CAN_WRITE : CAN_WRITE | AS_PATTERN;
    if (!key.ptr) key = EVERY_NAME;
    if (exchange.len == 0) return (struct denial){want | AS_ADDRESS, key, "queue"};
    if (slice_equal(exchange, CHANNEL_EXCHANGE)) return (struct denial){want | AS_CHANNEL, key, "channel"};
    return (struct denial){CAN_WRITE, exchange, "exchange"};
}

static slice or_empty(slice text) { return text.ptr ? text : S(""); }

/* The headers CC and BCC hold more keys. */
bool login_may_post(struct login *login, slice space, slice exchange, slice key, slice headers, struct denial *denial) {
    if (!ask(login, space, writing_to(exchange, or_empty(key)), denial)) return false;
    if (!(denial->want & (AS_ADDRESS | AS_CHANNEL))) return true;
    for (struct field field; headers.len > 0 && fields_next(&headers, &field);) {
        if (field.value.type != 'A' || !(slice_equal(field.name, S("CC")) || slice_equal(field.name, S("BCC"))))
            continue;
        for (struct value copy; values_next(&field.value.bytes, &copy);)
            if (value_is_text(copy) && !ask(login, space, writing_to(exchange, or_empty(copy.bytes)), denial))
                return false;
    }
    return true;
}

bool login_may_bind(struct login *login, slice space, slice source, slice key, struct denial *denial) {
    if (!slice_equal(source, CHANNEL_EXCHANGE))
        return ask(login, space, (struct denial){CAN_READ, source, "exchange"}, denial);
    *denial = (struct denial){CAN_READ | AS_CHANNEL, key, "channel"};
    return login_may_hear(login, space, key);
}

bool login_may_lead_to(struct login *login, slice space, slice exchange, struct denial *denial) {
    return ask(login, space, writing_to(exchange, (slice){0}), denial);
}

/* A name may come twice in a table, so every one is looked at. */
static bool may_dead_letter(struct login *login, slice space, slice exchange, slice arguments, struct denial *denial) {
    bool has_key = false;
    for (struct field field; fields_next(&arguments, &field);) {
        if (!slice_equal(field.name, S("x-dead-letter-routing-key"))) continue;
        has_key = value_is_text(field.value);
        if (!ask(login, space, writing_to(exchange, has_key ? or_empty(field.value.bytes) : (slice){0}), denial))
            return false;
    }
    return has_key || login_may_lead_to(login, space, exchange, denial);
}

bool login_may_pass_on(struct login *login, slice space, slice name, slice arguments, struct denial *denial) {
    slice rest = arguments;
    for (struct field field; fields_next(&rest, &field);) {
        bool is_dead = slice_equal(field.name, S("x-dead-letter-exchange"));
        if (!is_dead && !slice_equal(field.name, S("alternate-exchange"))) continue;
        if (name.ptr && !ask(login, space, (struct denial){CAN_READ, name, is_dead ? "queue" : "exchange"}, denial))
            return false;
        if (!(is_dead ? may_dead_letter(login, space, field.value.bytes, arguments, denial)
                      : login_may_lead_to(login, space, field.value.bytes, denial)))
            return false;
    }
    return true;
}
