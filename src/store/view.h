/* view.h: some words of a table's rows, in another order. A view is built when it is first asked for and is never
 * saved, so an order that nobody uses costs nothing. */
#pragma once

#include "store/table.h"

enum { VIEW_WORDS_MAX = 4 };

struct view_shape {
    struct table_shape rows;
    uint8_t source_word[VIEW_WORDS_MAX];
};

struct view {
    struct table table; /* Empty until it is built. */
};

void view_init(struct view *view, struct store *store, const struct view_shape *shape);
const struct table *view_of(struct view *view, const struct table *source);

/* The owner reports each row that enters or leaves the source; a changed row does both. */
void view_insert(struct view *view, const void *source_row);
void view_remove(struct view *view, const void *source_row);
