/* destination.c: from the names that STOMP clients use to queues and channels, and back. */
#include <inttypes.h>
#include <stdio.h>

#include "core/naming.h"
#include "protocol/stomp/session.h"

#define TEMPORARY "amq.temp."

enum { TARGETS_MAX = 1000, OWN_PREFIX_LEN = sizeof TEMPORARY + 16 };

static slice own_prefix(const struct stomp_session *session, char room[OWN_PREFIX_LEN + 1]) {
    snprintf(room, OWN_PREFIX_LEN + 1, TEMPORARY "%016" PRIx64 ".", session->token);
    return (slice){room, OWN_PREFIX_LEN};
}

static bool has_any_of(slice text, char one, char other) {
    bool has = false;
    for (size_t i = 0; i < text.len; i++) has |= text.ptr[i] == one || text.ptr[i] == other;
    return has;
}

/* A name with no prefix is a queue's. */
static bool parse_target(struct stomp_session *session, slice text, struct target *target, struct fault *fault) {
    slice name = without_spaces(text);
    char room[PATTERN_ROOM];
    *target = (struct target){TARGET_QUEUE};
    if (take_prefix(&name, S("/queue/")) || take_prefix(&name, S("queue://")) ||
        take_prefix(&name, S("/remote-temp-queue/")))
        target->kind = TARGET_QUEUE;
    else if (take_prefix(&name, S("/topic/")) || take_prefix(&name, S("topic://")))
        target->kind = TARGET_TOPIC;
    else if (take_prefix(&name, S("/temp-queue/")))
        target->kind = TARGET_TEMPORARY_QUEUE;
    else if (take_prefix(&name, S("/temp-topic/")) || take_prefix(&name, S("/remote-temp-topic/")))
        return fail(fault, "weir has no temporary topics: use /temp-queue/%.*s", SHOWN(name));
    size_t len_max = SHORT_TEXT_MAX - (target->kind == TARGET_TEMPORARY_QUEUE ? OWN_PREFIX_LEN : 0);
    if (name.len == 0 || name.len > len_max)
        return fail(fault, "invalid destination '%.*s': its name must have 1 to %zu bytes", SHOWN(text), len_max);
    if (memchr(name.ptr, '?', name.len) && memchr(name.ptr, '=', name.len))
        return fail(fault, "weir does not support options in a destination, as in '%.*s'", SHOWN(text));
    target->name = name;
    if (target->kind == TARGET_TEMPORARY_QUEUE)
        target->name = arena_join(&session->stomp->decoder.arena, (slice[]){own_prefix(session, room), name}, 2);
    else if (has_any_of(name, '*', '>'))
        wildcards_translate(name, room, &target->has_wildcard);
    return true;
}

struct topic *target_find(struct stomp_session *session, const struct target *target) {
    return topic_for_queueing(session->space, target->name);
}

struct queue *target_open(struct stomp_session *session, const struct target *target) {
    struct topic *topic = target_find(session, target);
    if (topic && topic->queue) return topic->queue;
    if (target->kind == TARGET_QUEUE) return queue_declare(session->space, target->name, QUEUE_DURABLE, S(""));
    struct queue *queue = queue_declare(session->space, target->name, QUEUE_EXCLUSIVE, S(""));
    queue_give_to(queue, session, &session->temporary_queues);
    return queue;
}

/* Queues are made by being used, but for those whose names the broker gives out. */
static bool check_exists(struct stomp_session *session, const struct target *target, struct fault *fault) {
    if (target->kind == TARGET_TOPIC || target_find(session, target)) return true;
    if (target->kind == TARGET_QUEUE && name_is_reserved(target->name))
        return fail(fault, "there is no queue '%.*s': a temporary one ends with its connection", SHOWN(target->name));
    return quota_check_topic(session->space, target->name, fault);
}

static bool resolve(struct stomp_session *session, slice destination, struct targets *targets,
                    bool (*check)(struct stomp_session *, struct target *, struct fault *), struct fault *fault) {
    struct buf *list = &session->stomp->targets;
    if (!destination.ptr) return fail(fault, "the frame needs a destination header");
    buf_clear(list);
    for (size_t count = 0; destination.ptr; count++) {
        struct target target;
        if (count == TARGETS_MAX) return fail(fault, "a destination may list %d names", TARGETS_MAX);
        if (!parse_target(session, take_item(&destination, ','), &target, fault) || !check(session, &target, fault))
            return false;
        BUF_PUSH(session->env, list, struct target, target);
    }
    *targets = (struct targets){BUF_ITEMS(list, struct target), BUF_COUNT(list, struct target)};
    return true;
}

static bool deny(struct stomp_session *session, unsigned want, const struct target *target, struct fault *fault) {
    return login_deny(session_login(session), session_login(session)->space,
                      (struct denial){want, target->name, want & AS_CHANNEL ? "channel" : "queue"}, fault);
}

static bool check_sending(struct stomp_session *session, struct target *target, struct fault *fault) {
    if (target->has_wildcard) return fail(fault, "cannot send to '%.*s', which has a wildcard", SHOWN(target->name));
    unsigned want = CAN_WRITE | (target->kind == TARGET_TOPIC ? AS_CHANNEL : AS_ADDRESS);
    return (login_may(session_login(session), want, target->name) || deny(session, want, target, fault)) &&
           check_exists(session, target, fault);
}

bool resolve_for_sending(struct stomp_session *session, slice destination, struct targets *targets,
                         struct fault *fault) {
    return resolve(session, destination, targets, check_sending, fault);
}

/* A virtual topic's consumer with a wildcard is one queue, to which the wildcard leads. */
static bool check_subscribing(struct stomp_session *session, struct target *target, struct fault *fault) {
    char *room = arena_alloc(&session->stomp->decoder.arena, PATTERN_ROOM);
    target->pattern = wildcards_translate(target->name, room, &(bool){false});
    if (target->pattern.len > DURABLE_PATTERN_MAX) return fail(fault, "'%.*s' is too long", SHOWN(target->name));
    if (target->kind == TARGET_QUEUE && is_virtual_consumer(target->name)) target->has_wildcard = false;
    struct login *login = session_login(session);
    if (target->kind == TARGET_TOPIC)
        return login_may_hear(login, login->space, target->pattern) ||
               deny(session, CAN_READ | AS_CHANNEL, target, fault);
    if (target->has_wildcard) return true; /* Each queue is checked as it is found. */
    if (target->kind == TARGET_QUEUE && !login_may(login, CAN_READ, target->name))
        return deny(session, CAN_READ, target, fault);
    const struct topic *topic = target_find(session, target);
    if (topic && topic->queue && topic->queue->owner && topic->queue->owner != session)
        return fail(fault, "the queue '%.*s' is another connection's own", SHOWN(target->name));
    return check_exists(session, target, fault);
}

bool resolve_for_subscribing(struct stomp_session *session, slice destination, struct targets *targets,
                             struct fault *fault) {
    return resolve(session, destination, targets, check_subscribing, fault);
}

slice reply_address_in(struct stomp_session *session, slice destination) {
    struct target target;
    if (memchr(destination.ptr, ',', destination.len) ||
        !parse_target(session, destination, &target, &(struct fault){""}) || target.kind == TARGET_TOPIC ||
        has_prefix(target.name, S("/")))
        return destination;
    if (target.kind == TARGET_TEMPORARY_QUEUE) target_open(session, &target);
    return target.name;
}

slice queue_prefix(const struct stomp_session *session, slice *name) {
    char room[OWN_PREFIX_LEN + 1];
    if (!has_prefix(*name, S(TEMPORARY))) return S("/queue/");
    return session && take_prefix(name, own_prefix(session, room)) ? S("/temp-queue/") : S("/remote-temp-queue/");
}
