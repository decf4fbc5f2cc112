/* founding.c: a cluster begins as one node, which the others join as they would later.
 *
 * The founder is the node that holds a single broker's data, or else the one with the lowest id. It waits for a
 * majority of its peers to say that they are blank, so a node that has only lost its folder founds nothing. */
#include <errno.h>

#include "cluster/internal.h"

enum { PATIENCE_MS = 3000 /* For the peers that a majority can do without. */ };

static void found(struct node *node) {
    struct seating seating = node->options.peers;
    struct chair *own = (struct chair *)chair_of_node(&seating, node->options.id);
    own->member = node->identity.member;
    own->votes = true;
    if (!life_open_store(node)) return;

    struct store *store = node_store(node);
    struct buf encoded = {0};
    seating_encode(node->env, &encoded, &seating);
    node->identity.term = ++store->journal.term;
    store_set_members(store, buf_slice(&encoded));
    buf_free(node->env, &encoded);
    store->journal.committed = store->journal.cut;
    checkpoint_begin(store, false); /* libraft starts from this, and need not know the batches before it. */
    store_settle(store);
    bool is_saved = store->checkpoint.published.index == store->members.index;
    life_end(node);
    if (node_fail(node, STATE_FILE, is_saved ? 0 : ENOSPC)) return;

    env_log(node->env, LOG_INFO, "founded the cluster%s",
            node->standing == STANDING_SINGLE ? ", with this folder's data" : "");
    node->identity.cluster = random_u64() | 1;
    node->standing = STANDING_MEMBER;
    node->founded = true;
    node_save_identity(node);
    life_begin(node);
}

void founding_work(struct node *node) {
    const struct seating *peers = &node->options.peers;
    size_t blank = 1;
    uint32_t lowest = node->options.id;
    if (node->standing == STANDING_REPAIRING || node->identity.cluster) return;
    EACH_FELLOW (fellow, node) {
        bool has_data = fellow->status.standing != STANDING_BLANK;
        if (has_data && node->standing == STANDING_SINGLE) {
            node->failed = !fail(
                &node->fault,
                "%s holds a single broker's data, and node %" PRIu32
                " has data too; only one folder can become the cluster's, and the other nodes start on empty ones",
                node->host->disk->path, fellow->id);
        }
        if (has_data) return;
        if (!chair_of_node(peers, fellow->id)) continue;
        blank += node_hears(node, fellow);
        lowest = MIN(lowest, fellow->id);
    }
    bool is_founder = node->standing == STANDING_SINGLE || lowest == node->options.id;
    bool has_waited = node->now_ms - node->started_ms >= PATIENCE_MS;
    if (is_founder && (blank == peers->count || (has_waited && blank > peers->count / 2)))
        found(node);
    else if (has_waited && is_founder)
        node_complain(node, "waiting for a majority of cluster.peers, to found the cluster with");
    else if (has_waited)
        node_complain(node, "waiting for a leader to join, or for node %" PRIu32 " to found the cluster", lowest);
}
