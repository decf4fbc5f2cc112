/* crowding.c: connections give way before the system runs out of memory.
 * Each one's buffers have limits of their own, but many connections together could still hold more than there is. */
#include "net/conn.h"

enum { SCAN_REST_MS = 20, OVERDRAFT_MAX = 512 << 10 };

void conn_drop_for_memory(struct conn *conn) {
    struct net *net = conn->net;
    if (conn->state == CONN_ABORTED) return;
    if (net->env->now_ms - net->crowding_logged_ms >= 1000) {
        net->crowding_logged_ms = net->env->now_ms;
        env_log(net->env, LOG_WARNING, "disconnected %s, and perhaps others: " NO_MEMORY_FOR_CONN,
                conn_peer(conn).text);
    }
    net->stats.crowded_out++;
    conn_fail(conn, NO_MEMORY_FOR_CONN);
}

/* Its last words are sent only if little output is in their way. */
void conn_turn_away(struct conn *conn) {
    if (conn_unsent(conn) >= 4 * KIB || !conn->protocol->lacks_memory) {
        conn_drop_for_memory(conn);
    } else if (conn_is_open(conn)) {
        conn->net->stats.crowded_out++;
        conn->protocol->lacks_memory(conn);
        conn_finish(conn);
    }
}

static size_t held_by(const struct conn *conn) {
    return conn->protocol->is_vital ? 0 : conn->in.capacity + conn->loaned + conn->out.capacity;
}

void net_make_room(struct net *net) {
    size_t total = 0, most = 0;
    if (net->env->now_ms - net->scanned_in_vain_ms < SCAN_REST_MS && net->env->memory_used <= net->ceiling) return;
    LIST_EACH (conn, &net->conns, struct conn, link) {
        total += held_by(conn);
        most = MAX(most, held_by(conn));
    }
    if (total <= net->options.memory_margin * 2) {
        net->scanned_in_vain_ms = net->env->now_ms;
        return;
    }
    size_t excess = net->env->memory_used - net->options.memory_tight + net->options.memory_margin / 2;
    LIST_EACH (conn, &net->conns, struct conn, link) {
        if (excess == 0 || held_by(conn) <= most / 2) continue;
        excess -= MIN(excess, held_by(conn));
        conn_turn_away(conn);
    }
}

/* Each turn may take something, since it takes clients to free memory. A flush tells the congested to go on. */
void net_raise_ceiling(struct net *net) {
    size_t allowed = net->awaits_reads ? 0 : net->env->memory_used + net->options.memory_margin / 2;
    net->ceiling = MAX(net->options.memory_tight, allowed);
    if (!net->has_held_back) return;
    net->has_held_back = false;
    LIST_EACH (conn, &net->conns, struct conn, link)
        if (conn->congested) list_move_last(&net->unflushed, &conn->output);
}

void conn_note_overdraft(struct conn *conn, size_t used_before) {
    size_t used = conn->net->env->memory_used - conn->out.capacity;
    conn->overdraft = conn->overdraft + used - MIN(conn->overdraft + used, used_before);
    if (conn->overdraft > OVERDRAFT_MAX && !conn->protocol->is_vital) conn_turn_away(conn);
}
