#include "http/listing.h"

#include <sodium/utils.h>
#include <stdlib.h>

#include "base/number.h"

enum { TURN_US = 500, STEPS_PER_CLOCK = 16 };

struct candidate {
    uint64_t rank;
    slice name;    /* A copy, since the item may go before the page is done. */
    size_t source; /* Which of the listings it is from. */
};

struct page {
    struct request *request;
    const struct listing *listing;
    slice search;
    size_t limit;
    struct candidate after; /* Its name is a NULL pointer on the first page. */
    struct buf best;        /* Of struct candidate. Once `is_cut`, none after the one at `limit` is wanted. */
    bool is_cut, is_scanned;
    uint64_t cursor, total;
    size_t source; /* That is being scanned. */
    size_t shown;
};

static bool turn_is_over(uint64_t began_us, size_t step) {
    return step % STEPS_PER_CLOCK == 0 && monotonic_us() - began_us > TURN_US;
}

static int in_order(const void *first, const void *second) {
    const struct candidate *a = first, *b = second;
    if (a->rank != b->rank) return a->rank < b->rank ? 1 : -1;
    int order = slice_compare(a->name, b->name);
    return order ? order : (int)a->source - (int)b->source;
}

static void keep_best(struct page *page, size_t kept) {
    struct candidate *best = BUF_ITEMS(&page->best, struct candidate);
    size_t count = BUF_COUNT(&page->best, struct candidate);
    if (count > 1 && kept) qsort(best, count, sizeof *best, in_order);
    for (size_t i = kept; i < count; i++) mem_free(page->request->env, best[i].name.ptr);
    page->best.tail = MIN(count, kept) * sizeof *best;
    page->is_cut = count >= kept;
}

static void consider(struct map_node *node, void *context) {
    struct page *page = context;
    struct candidate it = {0, node_name(node), page->source};
    const struct listing *listing = &page->listing[page->source];
    if (!contains_letters(it.name, page->search) ||
        !request_may_list(page->request, page->request->space, page->listing->map, node))
        return;
    if (listing->rank && !listing->rank(node, listing->context, &it.rank)) return;
    page->total++;
    if (page->after.name.ptr && in_order(&it, &page->after) <= 0) return;
    if (page->is_cut && in_order(&it, &BUF_ITEMS(&page->best, struct candidate)[page->limit]) >= 0) return;
    BUF_PUSH(page->request->env, &page->best, struct candidate,
             {it.rank, mem_copy(page->request->env, it.name), it.source});
    if (BUF_COUNT(&page->best, struct candidate) > 2 * page->limit) keep_best(page, page->limit + 1);
}

static void free_page(struct request *request, void *state) {
    struct page *page = state;
    keep_best(page, 0);
    buf_free(request->env, &page->best);
}

/* A cursor is the last item's rank, source and name, in hexadecimal. */
static void out_cursor(struct writer *out, struct candidate last) {
    struct buf bytes = {0}, hex = {0};
    add_be(out->env, &bytes, last.rank, 8);
    add_be(out->env, &bytes, last.source, 1);
    buf_add(out->env, &bytes, last.name);
    size_t size = 2 * buf_len(&bytes) + 1;
    out_word(out, "next",
             sodium_bin2hex(buf_reserve(out->env, &hex, size), size, (unsigned char *)bytes.data, buf_len(&bytes)));
    buf_free(out->env, &bytes);
    buf_free(out->env, &hex);
}

static bool fail_cursor(struct request *request) {
    return request_fail(request, HTTP_STATUS_BAD_REQUEST, "'cursor' must be the `next` of an earlier page");
}

static bool begin_page(struct request *request, struct page *page) {
    slice cursor = query_text(request, "cursor");
    *page = (struct page){request, .search = query_text(request, "search"),
                          .limit = query_number(request, "limit", PAGE_DEFAULT, 1, PAGE_MAX)};
    if (cursor.len == 0) return request_is_sound(request);
    char *bytes = arena_alloc(&request->asked.arena, cursor.len);
    size_t len;
    if (sodium_hex2bin((unsigned char *)bytes, cursor.len, cursor.ptr, cursor.len, NULL, &len, NULL) < 0 || len < 9)
        return fail_cursor(request);
    page->after = (struct candidate){load_be(bytes, 8), {bytes + 9, len - 9}, load_be(bytes + 8, 1)};
    return request_is_sound(request);
}

void list_page(struct request *request, const struct listing *listing) {
    struct page *page = request_state(request, sizeof *page, free_page);
    struct writer *out = &request->out;
    uint64_t began_us = monotonic_us();
    size_t step = 0;
    if (!page->request && !begin_page(request, page)) return;
    page->listing = listing;
    while (!page->is_scanned && !turn_is_over(began_us, ++step)) {
        page->cursor = map_scan(listing[page->source].map, page->cursor, consider, page);
        page->is_scanned = page->cursor == 0 && page->source++ == listing->more;
        if (!page->is_scanned) continue;
        keep_best(page, page->limit + 1);
        out_object(out, NULL);
        out_array(out, "items");
    }
    const struct candidate *best = BUF_ITEMS(&page->best, struct candidate);
    size_t count = MIN(BUF_COUNT(&page->best, struct candidate), page->limit);
    for (; page->is_scanned && page->shown < count && !turn_is_over(began_us, ++step); page->shown++) {
        const struct listing *source = &listing[best[page->shown].source];
        struct map_node *node = map_find(source->map, hash_name(request->env, best[page->shown].name));
        bool is_again = page->shown > 0 && best[page->shown].source == best[page->shown - 1].source &&
                        slice_equal(best[page->shown].name, best[page->shown - 1].name);
        if (node && !is_again) source->show(request, node);
    }
    if (!page->is_scanned || page->shown < count) {
        request_yield(request);
        return;
    }
    out_end(out);
    out_number(out, "total", page->total);
    if (page->is_cut)
        out_cursor(out, best[count - 1]);
    else
        out_null(out, "next");
    out_end(out);
}

bool window_open(struct request *request, struct window *window) {
    slice cursor = query_text(request, "cursor");
    *window = (struct window){0};
    if (cursor.len && !parse_u64(cursor, &window->from)) return fail_cursor(request);
    window->to = add_saturating(window->from, query_number(request, "limit", PAGE_DEFAULT, 1, PAGE_MAX));
    if (!request_is_sound(request)) return false;
    out_object(&request->out, NULL);
    out_array(&request->out, "items");
    return true;
}

void window_close(struct request *request, const struct window *window) {
    struct writer *out = &request->out;
    char digits[DECIMAL_MAX];
    out_end(out);
    out_number(out, "total", window->seen);
    if (window->seen > window->to)
        out_text(out, "next", slice_between(digits, format_u64(digits, window->to)));
    else
        out_null(out, "next");
    out_end(out);
}

struct stop {
    struct request *request;
    tour_visit *visit;
    const struct namespace *space;
    const struct map *map;
};

static void on_stop(struct map_node *node, void *context) {
    const struct stop *stop = context;
    if (request_may_list(stop->request, stop->space, stop->map, node)) stop->visit(stop->request, node);
}

static void plan_tour(struct request *request, struct tour *tour, const struct namespace *only) {
    const struct map *all = &request_broker(request)->namespaces;
    uint64_t *ids = arena_alloc(&request->asked.arena, (only ? 1 : all->count) * sizeof *ids);
    tour->spaces = ids;
    if (only) ids[tour->count++] = only->object.id;
    if (only) return;
    MAP_EACH (space, all, struct namespace) ids[tour->count++] = space->object.id;
}

static bool pause_tour(struct request *request) {
    if (request->asked.streaming) reply_part(request);
    request_yield(request);
    return false;
}

bool tour_lists(struct request *request, struct tour *tour, tour_visit *visit) {
    uint64_t began_us = monotonic_us();
    for (size_t step = 1; tour->at < DATABASE_COUNT; step++) {
        if (turn_is_over(began_us, step)) return pause_tour(request);
        const struct keyspace *keyspace = request->http->keyspace;
        struct stop stop = {request, visit, keyspace->space, &keyspace->space->topics}; /* Seen as topics would be. */
        tour->cursor = map_scan(&keyspace->databases[tour->at].lists, tour->cursor, on_stop, &stop);
        tour->at += tour->cursor == 0;
    }
    *tour = (struct tour){0};
    return true;
}

bool tour_on(struct request *request, struct tour *tour, const struct namespace *only, size_t map_at,
             tour_visit *visit) {
    uint64_t began_us = monotonic_us();
    if (!tour->spaces) plan_tour(request, tour, only);
    for (size_t step = 1; tour->at < tour->count; step++) {
        if (turn_is_over(began_us, step)) return pause_tour(request);
        const struct namespace *space =
            OBJECT_FIND(&request_broker(request)->store, tour->spaces[tour->at], NULL, struct namespace);
        const struct map *map = space ? (const void *)((const char *)space + map_at) : NULL;
        tour->cursor = map ? map_scan(map, tour->cursor, on_stop, &(struct stop){request, visit, space, map}) : 0;
        tour->at += tour->cursor == 0;
    }
    *tour = (struct tour){0};
    return true;
}
