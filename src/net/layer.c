#include "net/layer.h"

void layer_push(struct conn *conn, struct layer *layer, const struct transport *transport) {
    *layer = (struct layer){.transport = transport, .conn = conn, .below = conn->top};
    conn->top = layer;
}

void layers_free(struct conn *conn) {
    for (struct layer *layer; (layer = conn->top);) {
        conn->top = layer->below;
        buf_free(conn->net->env, &layer->out);
        layer->transport->free(layer);
    }
}

size_t layers_decode(struct conn *conn, slice raw, char *to) {
    for (struct layer *done = NULL, *layer; done != conn->top; done = layer) {
        for (layer = conn->top; layer->below != done;) layer = layer->below;
        raw = (slice){to, layer->transport->decode(layer, raw, to)};
        if (buf_len(&layer->out)) list_move_last(&conn->net->unflushed, &conn->output);
    }
    return raw.len;
}

/* Returns the lowest layer's output. */
static struct buf *pass_down(struct layer *layer) {
    for (; layer->below; layer = layer->below) {
        for (struct buf *out = &layer->out; buf_len(out);)
            buf_consume(out, layer->below->transport->encode(layer->below, buf_slice(out)));
    }
    return &layer->out;
}

/* Returns whether all has gone. */
static bool send_held(struct conn *conn) {
    struct buf *wire = pass_down(conn->top);
    buf_consume(wire, conn_send_now(conn, buf_slice(wire)));
    return !conn->awaits_room;
}

size_t layers_send(struct conn *conn, slice plain) {
    size_t used = 0;
    for (size_t step = 1; send_held(conn) && used < plain.len && step > 0; used += step)
        step = conn->top->transport->encode(conn->top, slice_after(plain, used));
    for (struct layer *layer = conn->top; layer; layer = layer->below)
        if (buf_len(&layer->out) == 0) buf_free(conn->net->env, &layer->out);
    return used;
}

void layers_close(struct conn *conn) {
    if (conn->top->closed) return;
    for (struct layer *layer = conn->top; layer; layer = layer->below) {
        layer->closed = true;
        layer->transport->close(layer);
        pass_down(layer);
    }
    send_held(conn);
}
