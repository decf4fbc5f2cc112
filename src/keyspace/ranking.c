#include "keyspace/ranking.h"

enum { FANOUT = 64, HEIGHT_MAX = 12, WALK_AHEAD = 8 };

struct branch {
    struct ranked first; /* Exactly the first entry under it, so it never names a member that has gone. */
    struct rank_node *child;
    size_t size;
};

/* A leaf's items are struct ranked and any other's struct branch, so both start with an entry. */
struct rank_node {
    uint16_t count, capacity, item_size;
    _Alignas(struct branch) char items[];
};

/* From a leaf, at level 0, up to the root. */
struct path {
    struct rank_node *node[HEIGHT_MAX];
    unsigned at[HEIGHT_MAX];
};

static void *item(const struct rank_node *node, size_t at) { return (void *)(node->items + at * node->item_size); }

static struct ranked *entry_at(const struct rank_node *node, size_t at) { return item(node, at); }

static struct branch *branch_at(const struct rank_node *node, size_t at) { return item(node, at); }

static size_t size_under(const struct rank_node *node, size_t count) {
    if (node->item_size == sizeof(struct ranked)) return count;
    size_t size = 0;
    for (size_t i = 0; i < count; i++) size += branch_at(node, i)->size;
    return size;
}

static struct branch branch_to(struct rank_node *node) {
    return (struct branch){*entry_at(node, 0), node, size_under(node, node->count)};
}

static struct rank_node *new_node(struct env *env, size_t item_size, size_t capacity) {
    struct rank_node *node = mem_alloc(env, sizeof *node + capacity * item_size);
    *node = (struct rank_node){.capacity = (uint16_t)capacity, .item_size = (uint16_t)item_size};
    return node;
}

static void put_item(struct rank_node *node, size_t at, const void *new) {
    memmove(item(node, at + 1), item(node, at), (node->count++ - at) * node->item_size);
    memcpy(item(node, at), new, node->item_size);
}

static void drop_item(struct rank_node *node, size_t at) {
    memmove(item(node, at), item(node, at + 1), (--node->count - at) * node->item_size);
}

static void move_items(struct rank_node *from, size_t kept, struct rank_node *to) {
    memcpy(item(to, to->count), item(from, kept), (from->count - kept) * from->item_size);
    to->count = (uint16_t)(to->count + from->count - kept);
    from->count = (uint16_t)kept;
}

int ranked_compare(const struct ranked *a, const struct ranked *b) {
    if (a->score != b->score) return a->score < b->score ? -1 : 1;
    return slice_compare(node_name(a->member), node_name(b->member));
}

static inline bool is_before(const struct ranked *entry, const struct rank_point *point) {
    if (point->by & POINT_SCORE && entry->score != point->score) return entry->score < point->score;
    int order = point->by & POINT_NAME ? slice_compare(node_name(entry->member), point->name) : 0;
    return order ? order < 0 : point->after;
}

static unsigned items_before(const struct rank_node *node, const struct rank_point *point) {
    /* The search would otherwise wait for one cache line after another. */
    for (const char *line = node->items; line < (char *)item(node, node->count); line += 64) __builtin_prefetch(line);
    unsigned low = 0, high = node->count;
    while (low < high) {
        unsigned middle = (low + high) / 2;
        if (is_before(entry_at(node, middle), point))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Ends at the first entry that is not before the point, which may be one past the end of a leaf. */
static void seek_point(const struct ranking *ranking, const struct rank_point *point, struct path *path) {
    struct rank_node *node = ranking->root;
    for (unsigned level = ranking->height; level > 0; level--) {
        unsigned before = items_before(node, point);
        path->node[level] = node;
        path->at[level] = before - (before > 0);
        node = branch_at(node, path->at[level])->child;
    }
    path->node[0] = node;
    path->at[0] = items_before(node, point);
}

static void seek_after(const struct ranking *ranking, struct ranked entry, struct path *path) {
    seek_point(ranking, &(struct rank_point){POINT_BOTH, true, entry.score, node_name(entry.member)}, path);
}

static void seek_rank(const struct ranking *ranking, size_t rank, struct path *path) {
    struct rank_node *node = ranking->root;
    for (unsigned level = ranking->height; level > 0; level--) {
        unsigned at = 0;
        while (rank >= branch_at(node, at)->size) rank -= branch_at(node, at++)->size;
        path->node[level] = node;
        path->at[level] = at;
        node = branch_at(node, at)->child;
    }
    path->node[0] = node;
    path->at[0] = (unsigned)rank;
}

size_t ranking_count_before(const struct ranking *ranking, const struct rank_point *point) {
    if (!ranking->root) return 0;
    struct path path;
    seek_point(ranking, point, &path);
    size_t count = 0;
    for (unsigned level = 0; level <= ranking->height; level++) count += size_under(path.node[level], path.at[level]);
    return count;
}

/* Its name follows it, often in the next line. */
__attribute__((always_inline)) static inline void prefetch_member(const struct ranked *entry) {
    __builtin_prefetch(entry->member);
    __builtin_prefetch((const char *)entry->member + 56);
}

const struct ranked *ranking_next(struct rank_walk *walk) {
    if (walk->left > 0) {
        walk->left--;
        walk->entry += walk->backward ? -1 : 1;
    } else {
        struct path path;
        seek_rank(walk->ranking, walk->rank, &path);
        walk->entry = entry_at(path.node[0], path.at[0]);
        walk->left = walk->backward ? path.at[0] : path.node[0]->count - 1U - path.at[0];
        for (ptrdiff_t ahead = 0; ahead < WALK_AHEAD && (size_t)ahead <= walk->left; ahead++)
            prefetch_member(walk->entry + (walk->backward ? -ahead : ahead));
    }
    walk->rank += walk->backward ? SIZE_MAX : 1;
    if (walk->left >= WALK_AHEAD) prefetch_member(walk->entry + (walk->backward ? -WALK_AHEAD : WALK_AHEAD));
    return walk->entry;
}

/* Returns the node that had to be split off, or NULL. Scores mostly rise, so a split at the end leaves it nearly full.
 */
static struct rank_node *add_item(struct env *env, struct rank_node *node, size_t at, const void *new) {
    if (node->count < FANOUT) {
        put_item(node, at, new);
        return NULL;
    }
    struct rank_node *rest = new_node(env, node->item_size, FANOUT);
    size_t kept = at == FANOUT ? FANOUT - FANOUT / 8 : FANOUT / 2;
    move_items(node, kept, rest);
    put_item(at < kept ? node : rest, at < kept ? at : at - kept, new);
    return rest;
}

/* Most sorted sets are one small leaf. */
static void widen_root(struct env *env, struct ranking *ranking) {
    struct rank_node *root = ranking->root;
    if (root && (root->count < root->capacity || root->capacity == FANOUT)) return;
    ranking->root = new_node(env, sizeof(struct ranked), root ? 4U * root->capacity : 4);
    if (root) move_items(root, 0, ranking->root);
    mem_free(env, root);
}

void ranking_insert(struct env *env, struct ranking *ranking, struct ranked entry) {
    struct path path;
    widen_root(env, ranking);
    seek_after(ranking, entry, &path);
    struct rank_node *rest = add_item(env, path.node[0], path.at[0], &entry);
    for (unsigned level = 1; level <= ranking->height; level++) {
        struct branch *branch = branch_at(path.node[level], path.at[level]);
        branch->first = *entry_at(branch->child, 0);
        branch->size++;
        if (!rest) continue;
        struct branch added = branch_to(rest);
        branch->size -= added.size;
        rest = add_item(env, path.node[level], path.at[level] + 1, &added);
    }
    if (!rest) return;
    struct branch halves[] = {branch_to(ranking->root), branch_to(rest)};
    ranking->root = new_node(env, sizeof *halves, FANOUT);
    for (size_t i = 0; i < COUNT_OF(halves); i++) put_item(ranking->root, i, &halves[i]);
    ranking->height++;
}

static void merge_with_next(struct env *env, struct rank_node *parent, size_t at) {
    struct branch *left = branch_at(parent, at), *right = left + 1;
    if (left->child->count + right->child->count > FANOUT * 3 / 4) return;
    move_items(right->child, 0, left->child);
    left->size += right->size;
    mem_free(env, right->child);
    drop_item(parent, at + 1);
}

static void remove_at(struct env *env, struct ranking *ranking, const struct path *path) {
    drop_item(path->node[0], path->at[0]);
    for (unsigned level = 1; level <= ranking->height; level++) {
        struct rank_node *parent = path->node[level];
        unsigned at = path->at[level];
        struct branch *branch = branch_at(parent, at);
        if (--branch->size == 0) {
            mem_free(env, branch->child);
            drop_item(parent, at);
            continue;
        }
        branch->first = *entry_at(branch->child, 0);
        if (branch->child->count < FANOUT / 4 && parent->count > 1) merge_with_next(env, parent, at - (at > 0));
    }
    for (struct rank_node *root; ranking->height > 0 && (root = ranking->root)->count == 1; ranking->height--) {
        ranking->root = branch_at(root, 0)->child;
        mem_free(env, root);
    }
}

void ranking_remove(struct env *env, struct ranking *ranking, struct ranked entry) {
    struct path path;
    seek_after(ranking, entry, &path);
    path.at[0]--;
    remove_at(env, ranking, &path);
}

struct ranked ranking_remove_at(struct env *env, struct ranking *ranking, size_t rank) {
    struct path path;
    seek_rank(ranking, rank, &path);
    struct ranked entry = *entry_at(path.node[0], path.at[0]);
    remove_at(env, ranking, &path);
    return entry;
}

void ranking_shed(struct env *env, struct ranking *ranking) {
    struct rank_node *above[HEIGHT_MAX], *node = ranking->root;
    unsigned depth = 0;
    for (; depth < ranking->height; node = branch_at(node, node->count - 1U)->child) above[depth++] = node;
    for (;; node = above[--depth]) {
        mem_free(env, node);
        if (depth == 0) *ranking = (struct ranking){0};
        if (depth == 0 || --above[depth - 1]->count > 0) return;
    }
}
