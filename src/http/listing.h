/* listing.h: going through more than one turn should: pages in order, and tours of everything. */
#pragma once

#include "http/request.h"

#define PAGED "limit cursor"

enum { PAGE_DEFAULT = 100, PAGE_MAX = 100000 };

static inline uint64_t query_limit(struct request *request) {
    return query_number(request, "limit", PAGE_DEFAULT, 1, PAGE_MAX);
}

/* One page of a map, by falling rank and then by name: {"items": [...], "total": N, "next": CURSOR or null}.
 * The whole map is scanned for each page, in turns. The parameter `search` keeps the names that contain it. */
struct listing {
    const struct map *map;
    void (*show)(struct request *request, struct map_node *node);
    /* Optional. Returns whether it is listed at all. */
    bool (*rank)(struct map_node *node, const void *context, uint64_t *rank);
    const void *context;
    size_t more; /* Listings that follow this one in an array, and are merged with it under its permissions. */
};

void list_page(struct request *request, const struct listing *listing);

/* The same reply for what is not in a map, with a place for a cursor. It takes one turn, and so may give fewer than the
 * limit. Offer it each item. */
struct window {
    uint64_t from, to, seen;
};

bool window_open(struct request *request, struct window *window);
void window_close(struct request *request, const struct window *window);

static inline bool window_takes(struct window *window) {
    return window->seen++ >= window->from && window->seen <= window->to;
}

/* A visit to each item of one map of a namespace, or of each namespace, in no order. All zeroes is a new one, and one
 * that has ended is new again. */
struct tour {
    const uint64_t *spaces; /* Their ids, in the request's arena. */
    size_t count, at;
    uint64_t cursor;
};

typedef void tour_visit(struct request *request, struct map_node *node);

/* Returns whether it has ended; otherwise the request has yielded, after sending what it has if it is `streaming`.
 * `map_at` is such as offsetof(struct namespace, topics). */
bool tour_on(struct request *request, struct tour *tour, const struct namespace *only, size_t map_at,
             tour_visit *visit);

static inline bool tour_topics(struct request *request, struct tour *tour, const struct namespace *only,
                               tour_visit *visit) {
    return tour_on(request, tour, only, offsetof(struct namespace, topics), visit);
}

bool tour_lists(struct request *request, struct tour *tour, tour_visit *visit); /* Redis's, as struct deque. */
