#include "core/glob_index.h"

#include "base/glob.h"

enum { LITERAL_MAX = 128 }; /* Of a longer run the end is used, where names tend to differ. */

struct literal {
    struct literal *parent;
    struct literal **children; /* Followed in memory by the byte that leads to each. */
    uint32_t child_count;
    uint32_t filed_count;
    struct link filed;
    uint64_t last_search;
};

static unsigned char *bytes_of(const struct literal *node) {
    return (unsigned char *)(node->children + node->child_count);
}

static struct literal *child_of(const struct literal *node, char byte) {
    for (uint32_t i = 0; i < node->child_count; i++)
        if (bytes_of(node)[i] == (unsigned char)byte) return node->children[i];
    return NULL;
}

static struct literal *new_literal(struct env *env, struct literal *parent) {
    struct literal *node = mem_alloc(env, sizeof *node);
    *node = (struct literal){.parent = parent};
    list_init(&node->filed);
    return node;
}

static struct literal *add_child(struct env *env, struct glob_index *index, struct literal *node, char byte) {
    uint32_t count = node->child_count++;
    node->children = mem_resize(env, node->children, node->child_count * (sizeof(void *) + 1));
    memmove(bytes_of(node), node->children + count, count);
    bytes_of(node)[count] = (unsigned char)byte;
    node->children[count] = new_literal(env, node);
    if (node == index->root) index->by_first_byte[(unsigned char)byte] = node->children[count];
    return node->children[count];
}

static void remove_child(struct glob_index *index, struct literal *node, const struct literal *child) {
    unsigned char *bytes = bytes_of(node);
    uint32_t at = 0, last = --node->child_count;
    while (node->children[at] != child) at++;
    if (node == index->root) index->by_first_byte[bytes[at]] = NULL;
    node->children[at] = node->children[last];
    bytes[at] = bytes[last];
    memmove(bytes_of(node), bytes, last);
}

static uint64_t filed_under(const struct glob_index *index, slice literal) {
    const struct literal *node = index->root;
    for (size_t i = 0; node && i < literal.len; i++) node = child_of(node, literal.ptr[i]);
    return node ? node->filed_count : 0;
}

/* The longest run, unless others are filed there already: `app.events.*.user7` goes under `.user7`. A short run is in
 * many names, so it counts as crowded from the start. */
static slice choose_literal(const struct glob_index *index, slice pattern) {
    slice best = {0};
    uint64_t best_crowd = UINT64_MAX;
    for (slice run; (run = glob_next_literal(&pattern)).len > 0;) {
        run = slice_after(run, run.len - MIN(run.len, LITERAL_MAX));
        uint64_t crowd = filed_under(index, run) + (run.len < 3 ? 8 / run.len : 0);
        if (crowd > best_crowd || (crowd == best_crowd && run.len <= best.len)) continue;
        best = run;
        best_crowd = crowd;
    }
    return best;
}

void glob_index_add(struct env *env, struct glob_index *index, struct glob_filing *filing, slice pattern) {
    if (!index->root) {
        index->root = new_literal(env, NULL);
        index->by_first_byte = mem_zalloc(env, 256 * sizeof(void *));
    }
    slice literal = choose_literal(index, pattern);
    struct literal *node = index->root;
    for (size_t i = 0; i < literal.len; i++) {
        struct literal *child = child_of(node, literal.ptr[i]);
        node = child ? child : add_child(env, index, node, literal.ptr[i]);
    }
    node->filed_count++;
    filing->under = node;
    list_append(&node->filed, &filing->link);
}

void glob_index_remove(struct env *env, struct glob_index *index, struct glob_filing *filing) {
    struct literal *node = filing->under;
    link_remove(&filing->link);
    node->filed_count--;
    while (node && node->filed_count == 0 && node->child_count == 0) {
        struct literal *parent = node->parent;
        if (parent) remove_child(index, parent, node);
        mem_free(env, node->children);
        mem_free(env, node);
        node = parent;
    }
    if (node) return;
    mem_free(env, index->by_first_byte);
    *index = (struct glob_index){0};
}

static void visit_filed(struct glob_index *index, struct literal *node, void (*visit)(struct glob_filing *, void *),
                        void *context) {
    if (node->filed_count == 0 || node->last_search == index->search_count) return;
    node->last_search = index->search_count;
    LIST_EACH (filing, &node->filed, struct glob_filing, link) visit(filing, context);
}

void glob_index_search(struct glob_index *index, slice name, void (*visit)(struct glob_filing *, void *),
                       void *context) {
    if (!index->root) return;
    index->search_count++;
    visit_filed(index, index->root, visit, context);
    for (size_t start = 0; start < name.len; start++) {
        struct literal *node = index->by_first_byte[(unsigned char)name.ptr[start]];
        for (size_t i = start + 1; node; node = i < name.len ? child_of(node, name.ptr[i++]) : NULL)
            visit_filed(index, node, visit, context);
    }
}
