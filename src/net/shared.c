/* shared.c: output that many connections send from the same memory.
 * A connection borrows from the current sheet until the next flush. What it has not sent by then is copied, if it is
 * little; otherwise the connection keeps it as a loan, and the sheet lives until its last loan has been sent. */
#include "net/conn.h"

enum { LOAN_MIN = NET_SHARED_SIZE / 8 }; /* So that a few bytes cannot pin a whole sheet. */

struct sheet {
    size_t holders, size;
    char bytes[];
};

struct loan {
    struct sheet *sheet;
    slice unsent;
};

static void sheet_release(struct env *env, struct sheet *sheet) {
    if (sheet && --sheet->holders == 0) mem_free(env, sheet);
}

void shared_empty(struct net *net) {
    if (net->sheet && (net->sheet->holders > 1 || net->sheet->size > NET_SHARED_SIZE)) shared_free(net);
    net->shared_len = 0;
    net->shared_round++;
}

void shared_free(struct net *net) {
    sheet_release(net->env, net->sheet);
    net->sheet = NULL;
}

char *net_share(struct net *net, size_t size) {
    if (net->sheet && size > net->sheet->size - net->shared_len) { /* Within a command nothing may be sent. */
        LIST_EACH (conn, &net->unflushed, struct conn, output) conn_keep_borrowed(conn);
        shared_empty(net);
        if (size > NET_SHARED_SIZE) shared_free(net);
    }
    if (!net->sheet) {
        size_t room = MAX(size, (size_t)NET_SHARED_SIZE);
        net->sheet = mem_alloc(net->env, sizeof *net->sheet + room);
        *net->sheet = (struct sheet){1, room};
    }
    net->shared_len += size;
    return net->sheet->bytes + net->shared_len - size;
}

void conn_borrow(struct conn *conn, slice shared) {
    conn_keep_borrowed(conn);
    conn->borrowed = shared;
    list_move_last(&conn->net->unflushed, &conn->output); /* Every borrower is there. */
}

void conn_take_loan(struct conn *conn) {
    if (conn->borrowed.len < LOAN_MIN || buf_len(&conn->out)) return;
    conn->net->sheet->holders++;
    BUF_PUSH(conn->net->env, &conn->loans, struct loan, {conn->net->sheet, conn->borrowed});
    conn->loaned += conn->borrowed.len;
    conn->borrowed = (slice){0};
}

void conn_keep_borrowed(struct conn *conn) {
    conn_take_loan(conn);
    if (conn->borrowed.len && conn_may_buffer(conn, conn->borrowed.len))
        buf_add(conn->net->env, &conn->out, conn->borrowed);
    conn->borrowed = (slice){0};
}

slice conn_first_loan(const struct conn *conn) { return BUF_ITEMS(&conn->loans, struct loan)->unsent; }

void conn_repay(struct conn *conn, size_t len) {
    struct loan *loan = BUF_ITEMS(&conn->loans, struct loan);
    conn->loaned -= len;
    loan->unsent = slice_after(loan->unsent, len);
    if (loan->unsent.len) return;
    sheet_release(conn->net->env, loan->sheet);
    buf_consume(&conn->loans, sizeof *loan);
    if (!conn->loaned) buf_free(conn->net->env, &conn->loans);
}
