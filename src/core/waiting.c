#include "core/waiting.h"

#include "core/broker.h"

struct awaited_name {
    struct map_node node;
    struct map *names;
    struct link lines; /* Those with a shared want come first. */
};

struct line {
    struct link link, signalled;
    struct awaited_name *name;
    uint64_t want;
    struct link waits;
};

struct wait {
    struct link link;
    struct wait *next; /* Of the same waiter. */
    struct line *line;
    struct waiter *waiter;
};

static struct line *line_for(struct env *env, struct awaited_name *name, uint64_t want) {
    LIST_EACH (line, &name->lines, struct line, link) {
        if (want == WANT_ALONE || line->want == WANT_ALONE) break;
        if (line->want == want) return line;
    }
    struct line *line = mem_alloc(env, sizeof *line);
    *line = (struct line){.name = name, .want = want};
    list_init(&line->signalled);
    list_init(&line->waits);
    list_append(want == WANT_ALONE ? &name->lines : name->lines.next, &line->link);
    return line;
}

void waiter_add(struct broker *broker, struct waiter *waiter, struct map *names, struct hashed name, uint64_t want) {
    struct awaited_name *awaited = MAP_FIND(names, name, struct awaited_name);
    if (!awaited) {
        awaited = MAP_ADD(broker->env, names, name, struct awaited_name);
        awaited->names = names;
        list_init(&awaited->lines);
    }
    struct wait *wait = mem_alloc(broker->env, sizeof *wait);
    *wait = (struct wait){.next = waiter->waits, .line = line_for(broker->env, awaited, want), .waiter = waiter};
    list_append(&wait->line->waits, &wait->link);
    waiter->waits = wait;
}

static void free_line(struct env *env, struct line *line) {
    struct awaited_name *name = line->name;
    link_remove(&line->link);
    link_remove(&line->signalled);
    mem_free(env, line);
    if (!list_empty(&name->lines)) return;
    map_remove(env, name->names, &name->node);
    mem_free(env, name);
}

void waiter_cancel(struct broker *broker, struct waiter *waiter) {
    for (struct wait *wait; (wait = waiter->waits);) {
        waiter->waits = wait->next;
        link_remove(&wait->link);
        if (list_empty(&wait->line->waits)) free_line(broker->env, wait->line);
        mem_free(broker->env, wait);
    }
}

void waiters_signal(struct broker *broker, const struct map *names, struct hashed name) {
    struct awaited_name *awaited = MAP_FIND(names, name, struct awaited_name);
    if (!awaited) return;
    LIST_EACH (line, &awaited->lines, struct line, link)
        if (!link_listed(&line->signalled)) list_append(&broker->signalled, &line->signalled);
}

void waiters_wake(struct broker *broker) {
    for (struct line *line; (line = LIST_FRONT(&broker->signalled, struct line, signalled));) {
        struct waiter *waiter = CONTAINER_OF(line->waits.next, struct wait, link)->waiter;
        if (!waiter->wake(waiter)) link_remove(&line->signalled);
    }
}
