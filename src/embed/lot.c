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

static struct lot *lot_of_bodies(weir *w, const struct entry *entry, uint32_t count) {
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

/* A letter that has been taken apart. Its headers wait in w->headers, since some had to be converted to text. */
struct parts {
    slice key, body;
    size_t header_count;
};

struct gathering {
    weir *w;
    size_t header_count, text_size;
};

static struct gathering begin_gathering(weir *w) {
    buf_clear(&w->headers);
    buf_clear(&w->parts);
    return (struct gathering){w};
}

static void gather_header(void *context, slice name, slice text) {
    struct gathering *gathering = context;
    add_sized(&gathering->w->env, &gathering->w->headers, name, 4);
    add_sized(&gathering->w->env, &gathering->w->headers, text, 4);
    gathering->header_count++;
    gathering->text_size += name.len + text.len + 2;
}

static void gather(struct gathering *gathering, const struct letter *letter) {
    weir *w = gathering->w;
    size_t before = gathering->header_count;
    slice key = letter_visit_headers(&w->env, letter, gather_header, gathering);
    BUF_PUSH(&w->env, &w->parts, struct parts, {key, letter->body, gathering->header_count - before});
    gathering->text_size += key.len + letter->body.len + 2;
}

static weir_bytes keep(char **to, slice bytes) {
    weir_bytes kept = {*to, bytes.len};
    *to = slice_copy(*to, bytes);
    *(*to)++ = '\0';
    return kept;
}

static struct lot *lot_of_gathered(const struct gathering *gathering, slice channel) {
    weir *w = gathering->w;
    uint32_t count = (uint32_t)BUF_COUNT(&w->parts, struct parts);
    size_t tables_size = count * sizeof(weir_message) + gathering->header_count * sizeof(weir_header);
    char *to;
    struct lot *lot = new_lot(w, count, tables_size + gathering->text_size + channel.len + 1, &to);
    weir_message *messages = (void *)to;
    weir_header *header = (void *)(messages + count);
    struct cursor headers = {buf_slice(&w->headers)};
    to += tables_size;
    for (uint32_t i = 0; i < count; i++) {
        const struct parts *parts = &BUF_ITEMS(&w->parts, struct parts)[i];
        messages[i] = (weir_message){keep(&to, parts->body), .headers = header, parts->header_count};
        if (parts->key.ptr) messages[i].key = keep(&to, parts->key);
        for (size_t left = parts->header_count; left > 0; left--, header++) {
            header->name = keep(&to, take_sized(&headers, 4));
            header->value = keep(&to, take_sized(&headers, 4));
        }
    }
    lot->messages = messages;
    if (channel.ptr) lot->first.source = keep(&to, channel).data;
    return lot;
}

struct lot *lot_of_letter(weir *w, const struct letter *letter, slice channel) {
    struct gathering gathering = begin_gathering(w);
    gather(&gathering, letter);
    return lot_of_gathered(&gathering, channel);
}

struct lot *lot_of_run(weir *w, const struct entry *entry, uint32_t count) {
    if (entry->encoding == ENCODING_BODIES) return lot_of_bodies(w, entry, count);
    struct gathering gathering = begin_gathering(w);
    for (uint32_t i = 0; i < count; i++) {
        struct letter letter = letter_decode(entry_alone(entry_member(*entry, entry->member + i)).payload);
        gather(&gathering, &letter);
    }
    return lot_of_gathered(&gathering, (slice){0});
}
