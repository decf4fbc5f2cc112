/* list.h: a circular list whose links live inside the items. A link that is in no list points at itself. */
#pragma once

#include "base/base.h"

struct link {
    struct link *next, *prev;
};

static inline void list_init(struct link *list) { list->next = list->prev = list; }

static inline bool list_empty(const struct link *list) { return list->next == list; }

static inline bool link_listed(const struct link *link) { return link->next != link; }

/* Also inserts before any link of a list. */
static inline void list_append(struct link *list, struct link *link) {
    *link = (struct link){.next = list, .prev = list->prev};
    list->prev->next = link;
    list->prev = link;
}

/* Harmless on a link that is in no list. */
static inline void link_remove(struct link *link) {
    link->prev->next = link->next;
    link->next->prev = link->prev;
    list_init(link);
}

static inline void list_move_last(struct link *list, struct link *link) {
    link_remove(link);
    list_append(list, link);
}

/* Moves all of `from` to the end of `list`. */
static inline void list_splice(struct link *list, struct link *from) {
    if (list_empty(from)) return;
    from->next->prev = list->prev;
    from->prev->next = list;
    list->prev->next = from->next;
    list->prev = from->prev;
    list_init(from);
}

#define LIST_FRONT(list, type, member) (list_empty(list) ? NULL : CONTAINER_OF((list)->next, type, member))

/* Declares `item` and visits each in turn. The body may remove `item`, but no other. */
#define LIST_EACH(item, list, type, member)                                         \
    for (type * item, *item##_follower = CONTAINER_OF((list)->next, type, member);  \
         item = item##_follower, link_at(item, offsetof(type, member)) != (list) && \
                                     (item##_follower = CONTAINER_OF(item->member.next, type, member), true);)

/* At the end of a list there is no item around the link, so its member must not be named. */
static inline const struct link *link_at(const void *item, size_t offset) {
    return (const void *)((const char *)item + offset);
}
