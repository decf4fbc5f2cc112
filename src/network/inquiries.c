/* inquiries.c: the end of a copy (core/copies.h). Its note lists its *users*, the brokers that have wanted it.
 *
 * That demand has gone proves nothing: a consumer may be away, or a link cut. So while a copy has no demand, its broker
 * asks whether the users still have the subscription, and deletes it once all say that they have not. Questions and
 * answers are wants, which stand until they are withdrawn, so neither is stored and no cut can lose one.
 *
 * A question's arguments are | random: u64 | users |, and an answer repeats them. Any demand ends the question, so an
 * answer that was held up cannot be taken for news of a subscription that has been made again. */
#include "core/copies.h"
#include "core/steering.h"
#include "network/station.h"

static struct subscription *subscription_named(const struct network *network, const struct wish *wish) {
    struct namespace *space = namespace_find(network->broker, wish->space);
    const struct topic *topic = space ? topic_find_recent(space, wish->name) : NULL;
    return topic ? subscription_find(topic, wish->subscription) : NULL;
}

/* A client that renames its topic, or declares a queue on it, has made it its own. */
static struct note *users_note(const struct subscription *subscription) {
    if (!subscription || (subscription->dispatcher && subscription->dispatcher->queue)) return NULL;
    struct note *note = copy_note(subscription);
    return note && note->number == digest_of(node_name(&subscription->topic->node)) ? note : NULL;
}

static void write_users(struct subscription *subscription, slice users) {
    note_set(copy_note_write(subscription, users), digest_of(node_name(&subscription->topic->node)), 0);
}

static void add_user(struct network *network, struct subscription *subscription, uint64_t user) {
    const struct note *note = copy_note(subscription);
    if (!note || user == network->id || ids_hold(note->text, user) || !users_note(subscription)) return;
    buf_clear(&network->room);
    buf_add(network->env, &network->room, note->text);
    add_be(network->env, &network->room, user, 8);
    write_users(subscription, buf_slice(&network->room));
}

struct subscription *copy_for(struct network *network, const struct wish *wish, const struct bridge *by) {
    if (wish->form & FORM_QUEUE) return subscription_for(network, wish, by);
    bool is_new = !subscription_named(network, wish);
    struct subscription *subscription = subscription_for(network, wish, by);
    if (!subscription) return NULL;
    if (is_new) write_users(subscription, S(""));
    add_user(network, subscription, wish->origin);
    station_stir(network, subscription, false);
    return subscription;
}

static slice users_asked(const struct want *question) { return slice_after(question->wish.arguments, 8); }

static bool is_heard(const struct station *station, uint8_t kind, uint64_t origin, slice arguments) {
    LIST_EACH (want, &station->inquiries, struct want, inquiry.link)
        if (want->best && want->wish.kind == kind && want->wish.origin == origin &&
            slice_equal(want->wish.arguments, arguments))
            return true;
    return false;
}

static bool is_answered(const struct station *station, const struct want *question) {
    slice users = users_asked(question);
    for (size_t at = 0; at < users.len; at += 8)
        if (!is_heard(station, WISH_ANSWER, load_be(users.ptr + at, 8), question->wish.arguments)) return false;
    return true;
}

static struct want *open_question(struct station *station, slice users) {
    struct network *network = station->network;
    const struct topic *topic = station->subscription->topic;
    buf_clear(&network->room);
    add_be(network->env, &network->room, network_draw(network), 8);
    buf_add(network->env, &network->room, users);
    struct want *question =
        want_open(network, &(struct wish){network->id, WISH_QUESTION, .space = node_name(&topic->space->node),
                                          .name = node_name(&topic->node),
                                          .subscription = node_name(&station->subscription->node),
                                          .arguments = buf_slice(&network->room)});
    want_count(question, 1);
    return question;
}

static void ask(struct station *station) {
    const struct note *users = list_empty(&station->foreign) ? users_note(station->subscription) : NULL;
    struct want *question = NULL;
    LIST_EACH (want, &station->inquiries, struct want, inquiry.link) {
        if (want->wish.kind != WISH_QUESTION || want->count == 0) continue;
        if (users && slice_equal(users_asked(want), users->text))
            question = want;
        else
            want_count(want, 0);
    }
    if (!users) return;
    if (!question) question = open_question(station, users->text);
    if (!is_answered(station, question)) return;
    want_count(question, 0);
    subscription_retire(station->subscription);
}

/* A mere copy does not count, or two of them would keep each other. */
static bool has_own(struct network *network, const struct wish *wish) {
    struct subscription *subscription = subscription_named(network, wish);
    if (subscription) station_stir(network, subscription, false); /* So that the station hears of its end. */
    return subscription && !users_note(subscription);
}

static bool is_owed_answer(const struct want *want) {
    return want->wish.kind == WISH_QUESTION && want->best && ids_hold(users_asked(want), want->network->id) &&
           !has_own(want->network, &want->wish);
}

static bool is_still_due(const struct station *station, const struct want *answer) {
    LIST_EACH (want, &station->inquiries, struct want, inquiry.link)
        if (slice_equal(want->wish.arguments, answer->wish.arguments) && is_owed_answer(want)) return true;
    return false;
}

static void answer(struct station *station) {
    LIST_EACH (want, &station->inquiries, struct want, inquiry.link) {
        if (want->wish.kind == WISH_ANSWER && want->count > 0 && !is_still_due(station, want)) want_count(want, 0);
        if (!is_owed_answer(want)) continue;
        struct wish wish = want->wish;
        wish.origin = station->network->id;
        wish.kind = WISH_ANSWER;
        want_count(want_open(station->network, &wish), 1);
    }
}

void station_inquire(struct station *station) {
    if (station->subscription)
        LIST_EACH (wanted, &station->foreign, struct queue_want, link)
            add_user(station->network, station->subscription, wanted->want->wish.origin);
    answer(station);
    ask(station);
}
