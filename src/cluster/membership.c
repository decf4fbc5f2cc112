/* membership.c: a leader's care for the others: who joins, who votes, who must be repaired, and who leads next.
 * Raft allows one change at a time, of at most one voter. */
#include "cluster/internal.h"

enum {
    CAUGHT_UP_BATCHES = 32, /* Under load a follower is never level. */
    SHORT_STATUSES = 10,    /* A confirmation on a new connection can overtake a few. */
    HUNG_TIMEOUTS = 10,     /* Of elections: a disk that takes longer over one batch has hung. */
};

static bool may_change(const struct node *node) {
    const struct life *life = &node->life;
    return !life->heir && !life->is_over && !life->raft.configuration_uncommitted_index &&
           store_committed(node_store(node)) >= life->barrier;
}

static void change(struct node *node, const struct seating *seating) {
    struct buf encoded = {0};
    seating_encode(node->env, &encoded, seating);
    store_set_members(node_store(node), buf_slice(&encoded));
    buf_free(node->env, &encoded);
}

/* The node that sits there now, if it is in touch and has its data. */
static struct fellow *present(const struct node *node, const struct chair *chair) {
    struct fellow *fellow = node_fellow(node, member_node(chair->member));
    return node_hears(node, fellow) && fellow->status.member == chair->member &&
                   fellow->status.standing == STANDING_MEMBER
               ? fellow
               : NULL;
}

static size_t voters_present(const struct node *node, const struct seating *seating) {
    size_t count = 0;
    EACH_CHAIR (chair, seating)
        count += chair->votes && (chair->member == node->identity.member || present(node, chair));
    return count;
}

static bool would_have_quorum(const struct node *node, const struct seating *seating) {
    return voters_present(node, seating) > seating_voters(seating) / 2;
}

static bool has_caught_up(struct node *node, const struct fellow *fellow) {
    uint64_t match = consensus_match(node, fellow->status.member), committed = store_committed(node_store(node));
    return match > 0 && match + CAUGHT_UP_BATCHES >= committed;
}

/* Edits `seating` by the next step toward that node's present folder being its one, voting member. */
static bool next_step(struct node *node, struct fellow *fellow, struct seating *seating) {
    uint64_t member = fellow->status.member;
    const struct chair *own = chair_of_member(seating, member), *voter = chair_of_node(seating, fellow->id);
    EACH_CHAIR (chair, seating) {
        bool is_stale = member_node(chair->member) == fellow->id && chair != own && !chair->votes;
        if (!is_stale || (!own && chair == voter)) continue;
        seating_remove(seating, chair->member);
        return true;
    }
    if (!own) {
        if (fellow->status.standing == STANDING_MEMBER || fellow->status.standing == STANDING_SINGLE) return false;
        seating->at[seating->count++] = (struct chair){member, false, fellow->address};
        return true;
    }
    if (own->votes || !present(node, own) || !has_caught_up(node, fellow)) return false;
    if (voter->votes)
        seating_remove(seating, voter->member);
    else
        seating->at[own - seating->at].votes = true;
    return would_have_quorum(node, seating);
}

static void seat_newcomers(struct node *node) {
    EACH_FELLOW (fellow, node) {
        const struct chair *own = chair_of_member(&node->seating, fellow->status.member);
        bool is_settled = own && own->votes && node->seating.count == seating_nodes(&node->seating);
        if (is_settled || !node_hears(node, fellow) || !chair_of_node(&node->seating, fellow->id)) continue;
        struct seating seating = node->seating;
        if (!next_step(node, fellow, &seating)) continue;
        if (seating_voters(&seating) > seating_voters(&node->seating))
            env_log(node->env, LOG_INFO, "node %" PRIu32 " has caught up, and votes from now on", fellow->id);
        change(node, &seating);
        return;
    }
}

void membership_note_status(struct node *node, struct fellow *fellow) {
    bool is_short = fellow->status.last < consensus_match(node, fellow->status.member);
    fellow->short_statuses = is_short ? fellow->short_statuses + 1 : 0;
}

/* One at a time, and only while the others are a quorum without it. */
static void order_repairs(struct node *node) {
    const struct seating *seating = &node->seating;
    if (node->damaged || seating->count > seating_nodes(seating)) return;
    EACH_CHAIR (chair, seating) {
        struct fellow *fellow = present(node, chair);
        if (!fellow || !(fellow->status.damaged || fellow->short_statuses >= SHORT_STATUSES)) continue;
        if (!chair->votes || voters_present(node, seating) - 1 > seating_voters(seating) / 2)
            fellow_send(node, fellow, RECORD(MESSAGE_REBUILD, {node->identity.term, chair->member}), (slice){0});
        return;
    }
}

static void hand_over(struct node *node) {
    struct life *life = &node->life;
    const struct journal *journal = &node_store(node)->journal;
    if (!life->heir_told && journal->committed == journal->cut && consensus_match(node, life->heir) == journal->cut) {
        life->heir_told = true;
        consensus_transfer(node, life->heir);
    } else if (life->heir_told ? !raft_transferee(&life->raft) : node->now_ms >= life->heir_until_ms) {
        env_log(node->env, LOG_WARNING, "node %" PRIu32 " did not take over, so this one leads on",
                member_node(life->heir));
        life->heir = life->heir_told = life->replica.frozen = false;
    }
}

static bool disk_hangs(struct node *node) {
    struct life *life = &node->life;
    const struct journal *journal = &node_store(node)->journal;
    if (journal->written != life->written || journal->written == journal->cut) life->written_ms = node->now_ms;
    life->written = journal->written;
    return node->now_ms - life->written_ms > HUNG_TIMEOUTS * node->options.election_ms;
}

/* Followers take whatever comes. Were a quorum's disks to fill, not even the acks that free them could be committed. */
static void mind_disks(struct node *node) {
    bool is_low = node_store(node)->space.low, any_is_low = is_low;
    size_t roomy = !is_low;
    uint32_t heir = 0;
    EACH_CHAIR (chair, &node->seating) {
        const struct fellow *fellow = chair->votes ? present(node, chair) : NULL;
        if (!fellow) continue;
        any_is_low |= fellow->status.disk_is_low;
        roomy += !fellow->status.disk_is_low;
        if (!fellow->status.disk_is_low && !fellow->status.damaged && has_caught_up(node, fellow)) heir = fellow->id;
    }
    bool lacks_room = any_is_low && roomy <= seating_voters(&node->seating) / 2;
    if (lacks_room != node->life.replica.lacks_room)
        env_log(node->env, lacks_room ? LOG_WARNING : LOG_INFO, "%s",
                lacks_room ? "too few nodes have room on their disks: new messages are refused until there is more"
                           : "enough nodes have room on their disks again");
    node->life.replica.lacks_room = lacks_room;
    bool hangs = disk_hangs(node);
    if (!heir || !(hangs || (is_low && !lacks_room))) return;
    node_complain(node, "handing over the lead, since this node's disk %s", hangs ? "does not answer" : "is low");
    node_transfer(node, heir, &(struct fault){""});
}

void membership_work(struct node *node) {
    if (node->life.heir) hand_over(node);
    if (may_change(node)) seat_newcomers(node);
    if (!may_change(node) || node->now_ms - node->life.looked_ms < STATUS_MS) return;
    node->life.looked_ms = node->now_ms;
    order_repairs(node);
    mind_disks(node);
    if (node->damaged) node_transfer(node, 0, &(struct fault){""});
}

/* A new cluster waits for all that are on their way, so that it can stand a loss from the start. */
bool membership_allows_serving(const struct node *node) {
    EACH_FELLOW (fellow, node) {
        const struct chair *chair = chair_of_node(&node->seating, fellow->id);
        if (node->founded && node_hears(node, fellow) && chair &&
            !(chair->votes && fellow->status.last >= node->life.seating_index))
            return false;
    }
    return 2 * seating_voters(&node->seating) >= seating_nodes(&node->seating);
}

static bool check_may_change(const struct node *node, struct fault *fault) {
    return (node->life.serves && may_change(node)) ||
           fail(fault, "the cluster is in the middle of another change; try again");
}

bool node_add(struct node *node, const struct chair *chair, struct fault *fault) {
    struct seating seating = node->seating;
    if (!check_may_change(node, fault)) return false;
    EACH_CHAIR (other, &seating)
        if (member_node(other->member) == chair->member || strcmp(other->address.text, chair->address.text) == 0)
            return fail(fault, "node %" PRIu32 " at %s is a member already", member_node(other->member),
                        other->address.text);
    if (seating_nodes(&seating) == NODES_MAX) return fail(fault, "a cluster may have %d nodes", NODES_MAX);
    seating.at[seating.count++] = (struct chair){chair->member, false, chair->address};
    change(node, &seating);
    return true;
}

bool node_remove(struct node *node, uint32_t id, struct fault *fault) {
    struct seating seating = node->seating;
    if (!check_may_change(node, fault)) return false;
    if (!chair_of_node(&seating, id)) return fail(fault, "node %" PRIu32 " is not a member", id);
    if (id == node->options.id) return fail(fault, "node %" PRIu32 " leads; transfer the lead first", id);
    for (const struct chair *chair; (chair = chair_of_node(&seating, id));) seating_remove(&seating, chair->member);
    if (!would_have_quorum(node, &seating))
        return fail(fault, "without node %" PRIu32 ", the nodes that are up would be no quorum", id);
    change(node, &seating);
    return true;
}

/* The open batch is its last, so that what it has taken so far is still acknowledged. */
bool node_transfer(struct node *node, uint32_t id, struct fault *fault) {
    struct life *life = &node->life;
    uint64_t heir = 0;
    if (!life->leads || !may_change(node)) return check_may_change(node, fault);
    if (id == node->options.id) return true;
    EACH_CHAIR (chair, &node->seating) {
        const struct fellow *fellow = chair->votes ? present(node, chair) : NULL;
        if (fellow && !fellow->status.damaged && !fellow->status.copy && (!id || fellow->id == id) &&
            (!heir || consensus_match(node, chair->member) > consensus_match(node, heir)))
            heir = chair->member;
    }
    if (!heir && id) return fail(fault, "node %" PRIu32 " is not a voter that is up and sound", id);
    if (!heir) return fail(fault, "no other voter is up and sound");
    journal_cut(node_store(node));
    life->heir = heir;
    life->heir_until_ms = node->now_ms + node->options.election_ms;
    life->replica.frozen = true;
    return true;
}

uint64_t node_confirmed(const struct node *node, const struct fellow *fellow) {
    return consensus_match(node, fellow->status.member);
}

/* Its vote may be needed, so it stays until the heir serves. */
bool node_resign(struct node *node) {
    if (!node->life.leads) return node->resigned && !node_leader(node);
    node->resigned = true;
    return !may_change(node) || node_transfer(node, 0, &(struct fault){""});
}
