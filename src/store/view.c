#include "store/view.h"

struct projected {
    uint64_t word[VIEW_WORDS_MAX];
};

static struct projected project(const struct view *view, const uint64_t *source_row) {
    const struct view_shape *shape = CONTAINER_OF(view->table.shape, const struct view_shape, rows);
    struct projected row = {0};
    for (size_t i = 0; i < shape->rows.words; i++) row.word[i] = source_row[shape->source_word[i]];
    return row;
}

void view_init(struct view *view, struct store *store, const struct view_shape *shape) {
    table_init(&view->table, store, &shape->rows, NULL);
}

const struct table *view_of(struct view *view, const struct table *source) {
    struct place at;
    if (view->table.rows == 0)
        TABLE_EACH (row, at, source, const uint64_t) table_put(&view->table, project(view, row).word);
    return &view->table;
}

void view_insert(struct view *view, const void *source_row) {
    if (view->table.rows) table_put(&view->table, project(view, source_row).word);
}

void view_remove(struct view *view, const void *source_row) {
    struct place at;
    if (view->table.rows && table_find(&view->table, project(view, source_row).word, &at))
        table_remove(&view->table, &at);
}
