#include "embed/lot.h"

/* *extra is `extra_size` bytes behind it, aligned for pointers. */
static struct lot *new_lot(weir *w, uint32_t count, size_t extra_size, char **extra) {
    size_t own_size = roundup(sizeof(struct lot) + count * sizeof(uint32_t), sizeof(void *));
    struct lot *lot = memset(mem_alloc(&w->env, own_size + extra_size), 0, own_size);
    lot->count = count;
    lot->size = own_size + extra_size;
    list_init(&lot->settled);
    *extra = (char *)lot + own_size;
    return lot;
}

struct lot *lot_of_run(weir *w, const struct entry *entry, uint32_t count) {
    slice bodies = bodies_run(entry, count);
    char *extra;
    struct lot *lot = new_lot(w, count, (count + 1) * sizeof(uint32_t) + bodies.len, &extra);
    uint32_t *starts = (void *)extra;
    starts[0] = bodies_start(entry->payload.ptr, entry->member);
    extra = mempcpy(starts + 1, entry->payload.ptr + entry->member * sizeof *starts, count * sizeof *starts);
    slice_copy(extra, bodies);
    lot->starts = starts;
    lot->first.message.body.data = extra;
    return lot;
}

struct gathering {
    weir *w;
    size_t count;
};

static void gather_header(void *context, slice name, slice text) {
    struct gathering *gathering = context;
    add_sized(&gathering->w->env, &gathering->w->gathered, name, 4);
    add_sized(&gathering->w->env, &gathering->w->gathered, text, 4);
    gathering->count++;
}

static weir_bytes keep(char **to, slice bytes) {
    weir_bytes kept = {*to, bytes.len};
    *to = slice_copy(*to, bytes);
    *(*to)++ = '\0';
    return kept;
}

struct lot *lot_of_letter(weir *w, const struct letter *letter, slice channel) {
    struct gathering gathering = {w};
    buf_clear(&w->gathered);
    slice key = letter_visit_headers(&w->env, letter, gather_header, &gathering);
    size_t table_size = gathering.count * sizeof(weir_header);
    char *to;
    struct lot *lot =
        new_lot(w, 1, table_size + buf_len(&w->gathered) + key.len + letter->body.len + channel.len + 3, &to);
    weir_header *headers = (void *)to;
    to += table_size;
    struct cursor gathered = {buf_slice(&w->gathered)};
    for (size_t i = 0; i < gathering.count; i++) {
        headers[i].name = keep(&to, take_sized(&gathered, 4));
        headers[i].value = keep(&to, take_sized(&gathered, 4));
    }
    lot->first.message = (weir_message){keep(&to, letter->body), .headers = headers, gathering.count};
    if (key.ptr) lot->first.message.key = keep(&to, key);
    if (channel.ptr) lot->first.source = keep(&to, channel).data;
    return lot;
}
