#include "http/listing.h"

#include <sodium/utils.h>

#include "base/number.h"

enum { TURN_US = 500, STEPS_PER_CLOCK = 16, WINDOW_MAX = 1000, PART_BYTES = 1 << 20 };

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
    /* Of struct candidate, up to one more than the limit. The first `unsorted` are a heap with the last in order on
     * top, so that a page of any size can be sorted a step at a time. */
    struct buf best;
    size_t unsorted, shown;
    size_t source; /* That is being scanned. */
    uint64_t cursor, total;
};

static bool turn_is_over(uint64_t began_us, size_t step) {
    return step % STEPS_PER_CLOCK == 0 && monotonic_us() - began_us > TURN_US;
}

static bool comes_before(const struct candidate *a, const struct candidate *b) {
    if (a->rank != b->rank) return a->rank > b->rank;
    int order = slice_compare(a->name, b->name);
    return order ? order < 0 : a->source < b->source;
}

static struct candidate *best_of(const struct page *page) { return BUF_ITEMS(&page->best, struct candidate); }

static bool is_overfull(const struct page *page) { return BUF_COUNT(&page->best, struct candidate) > page->limit; }

static void heap_add(struct page *page, struct candidate it) {
    BUF_PUSH(page->request->env, &page->best, struct candidate, it);
    struct candidate *heap = best_of(page);
    size_t at = page->unsorted++;
    for (; at > 0 && comes_before(&heap[(at - 1) / 2], &it); at = (at - 1) / 2) heap[at] = heap[(at - 1) / 2];
    heap[at] = it;
}

/* Returns the one that was there. */
static struct candidate heap_replace_top(struct page *page, struct candidate it) {
    struct candidate *heap = best_of(page), top = heap[0];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < page->unsorted; at = child) {
        child += child + 1 < page->unsorted && comes_before(&heap[child], &heap[child + 1]);
        if (!comes_before(&it, &heap[child])) break;
        heap[at] = heap[child];
    }
    heap[at] = it;
    return top;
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
    if (page->after.name.ptr && !comes_before(&page->after, &it)) return;
    if (is_overfull(page) && !comes_before(&it, best_of(page))) return;
    it.name = mem_copy(page->request->env, it.name);
    if (is_overfull(page))
        mem_free(page->request->env, heap_replace_top(page, it).name.ptr);
    else
        heap_add(page, it);
}

/* A scan can meet an item twice. The name before is let go here, since all at once would take longer than a turn. */
static void show_next(struct page *page) {
    struct request *request = page->request;
    struct candidate *it = &best_of(page)[page->shown], *before = page->shown++ ? it - 1 : NULL;
    const struct listing *source = &page->listing[it->source];
    struct map_node *node = map_find(source->map, hash_name(request->env, it->name));
    if (node && !(before && before->source == it->source && slice_equal(before->name, it->name)))
        source->show(request, node);
    if (!before) return;
    mem_free(request->env, before->name.ptr);
    before->name = (slice){0};
}

/* Scans, then sorts, then shows. Returns false once nothing is left to do. */
static bool take_step(struct page *page) {
    if (page->source <= page->listing->more) {
        page->cursor = map_scan(page->listing[page->source].map, page->cursor, consider, page);
        page->source += page->cursor == 0;
    } else if (page->unsorted > 1) {
        struct candidate *last = &best_of(page)[--page->unsorted];
        *last = heap_replace_top(page, *last);
    } else if (page->shown < MIN(BUF_COUNT(&page->best, struct candidate), page->limit)) {
        show_next(page);
    } else {
        return false;
    }
    return true;
}

static void free_page(struct request *request, void *state) {
    struct page *page = state;
    for (size_t i = 0; i < BUF_COUNT(&page->best, struct candidate); i++)
        mem_free(request->env, best_of(page)[i].name.ptr);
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
    *page = (struct page){request, .search = query_text(request, "search"), .limit = query_limit(request)};
    if (!request_is_sound(request)) return false;
    out_object(&request->out, NULL);
    out_array(&request->out, "items");
    if (cursor.len == 0) return true;
    char *bytes = arena_alloc(&request->asked.arena, cursor.len);
    size_t len;
    if (sodium_hex2bin((unsigned char *)bytes, cursor.len, cursor.ptr, cursor.len, NULL, &len, NULL) < 0 || len < 9)
        return fail_cursor(request);
    page->after = (struct candidate){load_be(bytes, 8), {bytes + 9, len - 9}, load_be(bytes + 8, 1)};
    return true;
}

void list_page(struct request *request, const struct listing *listing) {
    struct page *page = request_state(request, sizeof *page, free_page);
    struct writer *out = &request->out;
    uint64_t began_us = monotonic_us();
    if (!page->request && !begin_page(request, page)) return;
    page->listing = listing;
    for (size_t step = 1; take_step(page); step++) {
        if (!turn_is_over(began_us, step)) continue;
        if (buf_len(&out->buf) > PART_BYTES) reply_part(request);
        request_yield(request);
        return;
    }
    out_end(out);
    out_number(out, "total", page->total);
    if (is_overfull(page))
        out_cursor(out, best_of(page)[page->limit - 1]);
    else
        out_null(out, "next");
    out_end(out);
}

bool window_open(struct request *request, struct window *window) {
    slice cursor = query_text(request, "cursor");
    uint64_t limit = query_limit(request);
    *window = (struct window){0};
    if (cursor.len && !parse_u64(cursor, &window->from)) return fail_cursor(request);
    window->to = add_saturating(window->from, MIN(limit, (uint64_t)WINDOW_MAX));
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
