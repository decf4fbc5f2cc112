/* node.c: a node's lives, and its turn. */
#include <errno.h>
#include <stdio.h>

#include "cluster/internal.h"

enum {
    STEP_MAX_MS = 2 * HEARTBEAT_MS, /* Of a longer stall the rest is not held against the others. */
    HURRY = 6,                      /* How much faster time passes once the leader has hung up. */
    COMPLAINT_MS = 30000,
};

bool node_fail(struct node *node, const char *file, int error) {
    if (error && !node->failed)
        fail(&node->fault, "cannot use %s/%s: %s", node->host->disk->path, file, strerror(error));
    node->failed |= error != 0;
    return error;
}

void node_complain(struct node *node, const char *format, ...) {
    struct fault line;
    va_list args;
    va_start(args, format);
    vsnprintf(line.text, sizeof line.text, format, args);
    va_end(args);
    uint64_t rest_ms = strcmp(line.text, node->complaint.text) == 0 ? COMPLAINT_MS : COMPLAINT_MS / 30;
    if (node->complained_ms && node->now_ms - node->complained_ms < rest_ms) return;
    node->complaint = line;
    node->complained_ms = node->now_ms;
    env_log(node->env, LOG_WARNING, "%s", line.text);
}

void node_save_identity(struct node *node) {
    if (!node->failed) node_fail(node, IDENTITY_FILE, identity_save(node->env, node->host->disk, &node->identity));
}

static void on_errand_done(struct job *job) { CONTAINER_OF(job, struct errand, job)->is_out = false; }

void errand_start(struct errand *errand, struct node *node, enum crew crew, void (*run)(struct job *job)) {
    *errand = (struct errand){{.run = run, .done = on_errand_done}, node, true};
    node->host->workers->submit(node->host->workers, crew, &errand->job);
}

void errand_await(struct errand *errand) {
    while (errand->is_out) errand->node->host->workers->wait(errand->node->host->workers);
}

/* Its files stay as they are until a whole copy has come. */
void node_give_up_data(struct node *node, const char *why) {
    env_log(node->env, LOG_ERROR, "%s; this node now waits for a copy of the data from the leader", why);
    node->standing = STANDING_REPAIRING;
    node->life.is_over = true;
    node->identity.member = member_new(node->options.id);
}

bool life_open_store(struct node *node) {
    struct life *life = &node->life;
    *life = (struct life){.next_end = NEVER,
                          .replica = {life->next_end, .restored = log_restored, log_replayed, consensus_submit}};
    struct fault fault;
    enum opened opened = node->host->open(node->host, &life->replica, &fault);
    life->has_store = opened == OPENED;
    if (opened == OPENED) return true;
    log_free(node);
    if (opened == OPEN_FOUND_DAMAGE && node->standing == STANDING_MEMBER && node->options.peers.count > 1) {
        node_give_up_data(node, fault.text);
    } else {
        node->failed = true;
        node->fault = fault;
    }
    return false;
}

void life_begin(struct node *node) {
    if (node->standing == STANDING_MEMBER && !node->failed && life_open_store(node)) consensus_start(node);
    node->status_ms = 0;
}

void life_end(struct node *node) {
    struct life *life = &node->life;
    EACH_FELLOW (fellow, node) {
        log_forget_reader(node, fellow);
        lending_end(node, fellow);
        fellow->next = fellow->end = fellow->short_statuses = 0;
        fellow->owed_heartbeat = false;
    }
    scrub_end(node);
    if (life->has_raft) raft_close(&life->raft, NULL);
    life->has_raft = false;
    if (life->has_store) node->host->close(node->host);
    if (life->has_store && node_store(node)->failed && !node_store(node)->abandoned && !node->failed) {
        node->failed = true;
        node->fault = node_store(node)->fault;
    }
    log_free(node);
    *life = (struct life){.next_end = life->next_end};
}

static bool read_folder(struct node *node) {
    struct disk *disk = node->host->disk;
    int error = identity_load(node->env, disk, &node->identity);
    if (!error && member_node(node->identity.member) != node->options.id)
        return fail(&node->fault, "%s is the folder of node %" PRIu32 ", but cluster.id is %" PRIu32, disk->path,
                    member_node(node->identity.member), node->options.id);
    if (error == EBADMSG && node->options.peers.count > 1) {
        node_give_up_data(node, "the file " IDENTITY_FILE " is damaged");
    } else if (error == ENOENT) {
        node->standing = files_exist(disk) ? STANDING_SINGLE : STANDING_BLANK;
        node->identity.member = member_new(node->options.id);
    } else {
        node->standing = STANDING_MEMBER;
        node_fail(node, IDENTITY_FILE, error);
    }
    if (!node->failed) folder_settle(node);
    return !node->failed;
}

bool node_start(struct node *node, struct node_host *host, const struct node_options *options, uint64_t host_ms) {
    uint64_t now_ms = 1000000; /* So that 0 can mean never. */
    *node = (struct node){
        host, host->env, *options, .now_ms = now_ms, .host_ms = host_ms, .started_ms = now_ms, .life.next_end = NEVER};
    node->failed = !read_folder(node);
    fellows_update(node);
    life_begin(node);
    return !node->failed;
}

void node_stop(struct node *node) {
    fetching_end(node);
    life_end(node);
}

static void advance_clock(struct node *node, uint64_t host_ms) {
    uint64_t elapsed_ms = MIN(host_ms - MIN(host_ms, node->host_ms), STEP_MAX_MS);
    node->host_ms = host_ms;
    node->leader_hung_up &= node->life.has_raft && !node->life.leads &&
                            node->now_ms - node->leader_heard_ms < 8 * node->options.election_ms;
    node->now_ms += node->leader_hung_up ? elapsed_ms * HURRY : elapsed_ms;
}

static void start_serving(struct node *node) {
    struct life *life = &node->life;
    if (life->serves || store_committed(node_store(node)) < life->barrier || !membership_allows_serving(node)) return;
    env_log(node->env, LOG_INFO, "node %" PRIu32 " leads the cluster in term %" PRIu64, node->options.id,
            node->identity.term);
    life->serves = true;
    node->founded = false;
    node->status_ms = 0;
    node->host->serve(node->host);
}

static void work_as_member(struct node *node) {
    struct life *life = &node->life;
    node->damaged |= node_store(node)->damaged;
    if (!life->leads) space_is_low(node_store(node)); /* Nothing else makes a follower look. */
    consensus_work(node);
    if (life->is_over) return;
    if (life->leads) {
        membership_work(node);
        start_serving(node);
        EACH_FELLOW (fellow, node) lending_work(node, fellow);
    }
    log_trim(node);
    scrub_work(node);
}

void node_work(struct node *node, uint64_t host_ms) {
    struct life *life = &node->life;
    advance_clock(node, host_ms);
    if (life->has_raft && !life->is_over && !node->failed) work_as_member(node);
    if (life->is_over || (life->has_store && node_store(node)->failed)) {
        life_end(node);
        life_begin(node);
    }
    if (node->failed) return;
    if (node->standing != STANDING_MEMBER) founding_work(node);
    fetching_work(node);
    if (node->now_ms - node->status_ms >= STATUS_MS && !node->failed) fellows_tell_status(node);
}

uint64_t node_rest_ms(const struct node *node) {
    if (node->life.is_over) return 0;
    uint64_t due_ms = node->life.has_raft ? raft_timeout(&node->life.raft) : NEVER;
    uint64_t rest_ms = MIN(due_ms - MIN(due_ms, node->now_ms), HEARTBEAT_MS);
    return MAX(node->leader_hung_up ? rest_ms / HURRY : rest_ms, 1);
}

void node_note_hang_up(struct node *node, uint32_t id) {
    struct fellow *fellow = node_fellow(node, id);
    if (fellow) fellow->heard_ms = 0;
    node->leader_hung_up |= id && member_node(consensus_leader(node)) == id;
}

void node_note_traffic(struct node *node, uint32_t id) {
    if (id && member_node(consensus_leader(node)) == id) node->life.raft.election_timer_start = node->now_ms;
}

struct node_status node_status(const struct node *node) {
    bool has_store = node->life.has_store;
    return (struct node_status){
        .member = node->identity.member,
        .leader = consensus_leader(node),
        .term = node->identity.term,
        .last = has_store ? node_store(node)->journal.cut : 0,
        .committed = has_store ? store_committed(node_store(node)) : 0,
        .copy = fetching_id(node),
        .standing = node->standing,
        .serves = node->life.serves,
        .damaged = node->damaged,
        .disk_is_low = has_store && node_store(node)->space.low,
    };
}

const struct fellow *node_leader(const struct node *node) {
    const struct fellow *leader = NULL;
    EACH_FELLOW (fellow, node)
        if (fellow->status.serves && node_hears(node, fellow) && fellow->status.term >= node->identity.term &&
            (!leader || fellow->status.term > leader->status.term))
            leader = fellow;
    return leader;
}

const char *node_role(const struct node *node) {
    if (!node->life.has_raft) return "follower";
    return node->life.serves ? "leader" : node->life.raft.state == RAFT_FOLLOWER ? "follower" : "candidate";
}

const char *node_trouble(const struct node *node) {
    if (node->life.serves || node_leader(node)) return NULL;
    if (node->standing == STANDING_MEMBER) return "no leader: this node is not in touch with a quorum";
    return node->standing == STANDING_REPAIRING
               ? "no leader: this node's data is damaged, and it waits for a copy"
               : "no leader: this node waits for its peers, to found or join the cluster";
}
