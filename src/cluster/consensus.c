/* consensus.c: events go to libraft, and what it asks for is done. Written for libraft 0.22, whose struct is public.
 *
 * It is never told of checkpoints or snapshots. It keeps only a term for each run of batches, so it may believe that
 * this life's are all there; a follower that needs one that has gone is sent to fetch a copy instead. */
#include <stdio.h>

#include "cluster/internal.h"

_Static_assert(RAFT_VERSION_MAJOR == 0 && RAFT_VERSION_MINOR == 22,
               "weir needs libraft 0.22: earlier ones can commit an old term's entry, and later ones own other memory");

enum { MESSAGE_VERSION = 2, BATCHES_IN_FLIGHT = 64 };

static void check(struct node *node, int error) {
    if (error && !node->failed) fail(&node->fault, "libraft cannot go on: %s", raft_strerror(error));
    node->failed |= error != 0;
}

/* libraft wants an address for each member, and only that they differ. */
static struct raft_configuration configuration_of(struct node *node, const struct seating *seating) {
    struct raft_configuration configuration;
    raft_configuration_init(&configuration);
    EACH_CHAIR (chair, seating) {
        char name[DECIMAL_MAX + 1];
        *format_u64(name, chair->member) = '\0';
        check(node,
              raft_configuration_add(&configuration, chair->member, name, chair->votes ? RAFT_VOTER : RAFT_STANDBY));
    }
    return configuration;
}

/* The caller frees buf.base with raft_free. libraft looks inside no other kind of entry. */
static struct raft_entry change_entry(struct node *node, uint64_t term, const struct seating *seating) {
    struct raft_entry entry = {term, RAFT_CHANGE};
    struct raft_configuration configuration = configuration_of(node, seating);
    check(node, raft_configuration_encode(&configuration, &entry.buf));
    raft_configuration_close(&configuration);
    return entry;
}

static bool entry_of(struct node *node, uint64_t term, slice body, struct raft_entry *entry) {
    struct seating seating;
    slice encoded;
    *entry = (struct raft_entry){term, RAFT_COMMAND};
    if (!batch_members(body, &encoded)) return true;
    if (!seating_decode(encoded, &seating)) return false;
    *entry = change_entry(node, term, &seating);
    return true;
}

static void note_seating(struct node *node) {
    const struct members *members = &node_store(node)->members;
    if (members->index == node->life.seating_index) return;
    node->life.seating_index = members->index;
    seating_decode(members->encoded, &node->seating);
    fellows_update(node);
}

static void send_append(struct node *node, const struct fellow *to, uint64_t index, const slice *body) {
    fellow_send(node, to,
                RECORD(MESSAGE_APPEND, {node->identity.term, index - 1, log_term(node, index - 1),
                                        raft_commit_index(&node->life.raft), body ? log_term(node, index) : 0}),
                body ? *body : (slice){0});
}

static void send_behind(struct node *node, const struct fellow *to) {
    uint64_t index = log_first(node) - 1;
    fellow_send(node, to, RECORD(MESSAGE_BEHIND, {node->identity.term, index, log_term(node, index)}), (slice){0});
}

/* One batch to a message. libraft misplaces a change of members that is not the first in its message. */
static void send_owed(struct node *node, struct fellow *to) {
    if (to->next < to->end && to->next < log_first(node)) {
        send_behind(node, to);
        to->end = to->next = log_first(node); /* The heartbeat asks whether it has got that far after all. */
    }
    slice body;
    while (to->next < to->end && !node->host->is_congested(node->host, &to->address) &&
           log_read(node, to, to->next, &body)) {
        send_append(node, to, to->next++, &body);
        to->owed_heartbeat = false;
    }
    if (to->owed_heartbeat && to->next && !node->host->is_congested(node->host, &to->address))
        send_append(node, to, to->next, NULL);
    to->owed_heartbeat = false;
}

static void owe(struct node *node, struct fellow *to, const struct raft_append_entries *append) {
    uint64_t from = append->prev_log_index + 1;
    if (from != to->end) to->next = from;
    to->end = from + append->n_entries;
    to->owed_heartbeat = true;
    send_owed(node, to);
}

static void send_message(struct node *node, const struct raft_message *message) {
    struct fellow *to = node_fellow(node, member_node(message->server_id));
    const struct raft_append_entries_result *appended = &message->append_entries_result;
    const struct raft_request_vote *vote = &message->request_vote;
    const struct raft_request_vote_result *voted = &message->request_vote_result;
    const struct raft_timeout_now *now = &message->timeout_now;
    struct record record;
    if (!to || !to->heard_ms || to->status.member != message->server_id) return;
    switch (message->type) {
    case RAFT_APPEND_ENTRIES: owe(node, to, &message->append_entries); return;
    case RAFT_APPEND_ENTRIES_RESULT:
        record = *RECORD(MESSAGE_APPENDED, {appended->term, appended->rejected, appended->last_log_index});
        break;
    case RAFT_REQUEST_VOTE:
        record = *RECORD(MESSAGE_VOTE,
                         {vote->term, vote->last_log_index, vote->last_log_term, vote->disrupt_leader, vote->pre_vote});
        break;
    case RAFT_REQUEST_VOTE_RESULT: /* libraft would hide a later term from a trial, and its candidate never catch up. */
        record = *RECORD(MESSAGE_VOTED, {MAX(voted->term, node->identity.term), voted->vote_granted, voted->pre_vote});
        break;
    case RAFT_TIMEOUT_NOW:
        record = *RECORD(MESSAGE_TAKE_OVER, {now->term, now->last_log_index, now->last_log_term});
        break;
    default: send_behind(node, to); return;
    }
    fellow_send(node, to, &record, (slice){0});
}

/* `body` is that of the entry in the event. libraft's own barrier has none. */
static void take_entry(struct node *node, const struct raft_update *update, slice body) {
    struct store *store = node_store(node);
    uint64_t index = update->entries.index;
    raft_free(update->entries.batch->batch);
    if (index <= store->journal.cut) {
        env_log(node->env, LOG_INFO, "dropping the batches from %" PRIu64 " on, which were never committed", index);
        node->life.is_over = true;
        node->life.next_end = index;
        return;
    }
    store->journal.term = update->entries.batch->term;
    store_follow(store, body);
    log_add(node, index, body);
}

static void step(struct node *node, struct raft_event event, slice body) {
    struct life *life = &node->life;
    struct journal *journal = &node_store(node)->journal;
    struct raft_update update;
    if (life->is_over || node->failed) return;
    event.time = node->now_ms;
    check(node, raft_step(&life->raft, &event, &update));
    if (node->failed) return;
    if (raft_current_term(&life->raft) != node->identity.term || raft_voted_for(&life->raft) != node->identity.vote) {
        node->identity.term = raft_current_term(&life->raft);
        node->identity.vote = raft_voted_for(&life->raft);
        node_save_identity(node);
    }
    if (life->leads && life->raft.state != RAFT_LEADER) {
        env_log(node->env, life->heir ? LOG_INFO : LOG_WARNING, "node %" PRIu32 " no longer leads the cluster",
                node->options.id);
        life->is_over = life->replica.frozen = true;
    } else if ((update.flags & (RAFT_UPDATE_ENTRIES)) && event.type != RAFT_SUBMIT) {
        take_entry(node, &update, body);
    }
    for (unsigned i = 0; i < update.messages.n; i++) {
        const struct raft_message *message = &update.messages.batch[i];
        bool claims_batches = message->type == RAFT_APPEND_ENTRIES_RESULT || message->type == RAFT_APPEND_ENTRIES;
        if (!life->is_over || !claims_batches) send_message(node, message);
    }
    if (life->is_over) return;
    note_seating(node);
    /* A follower's commit index can go back. */
    journal->committed = MAX(journal->committed, MIN(raft_commit_index(&life->raft), journal->cut));
}

void consensus_submit(struct replica *replica, uint64_t index, slice body) {
    struct node *node = CONTAINER_OF(replica, struct node, life.replica);
    struct raft_entry entry;
    if (!node->life.has_raft) return; /* It is founding the cluster. */
    log_add(node, index, body);
    entry_of(node, node_store(node)->journal.term, body, &entry);
    step(node, (struct raft_event){.type = RAFT_SUBMIT, .submit = {&entry, 1}}, body);
    raft_free(entry.buf.base);
}

static void start_raft(struct node *node, const struct recovered_seating *seatings, size_t seating_count) {
    struct life *life = &node->life;
    size_t count = node_store(node)->journal.cut - life->base;
    struct raft_entry *entries = mem_alloc(node->env, count * sizeof *entries);
    for (size_t i = 0; i < count; i++)
        entries[i] = (struct raft_entry){log_term(node, life->base + 1 + i), RAFT_COMMAND};
    for (size_t i = 1; i < seating_count; i++) {
        struct raft_entry *entry = &entries[seatings[i].index - life->base - 1];
        *entry = change_entry(node, entry->term, &seatings[i].seating);
    }
    struct raft_snapshot_metadata base = {life->base, log_term(node, life->base),
                                          configuration_of(node, &seatings->seating), seatings->index};
    step(node,
         (struct raft_event){
             .type = RAFT_START,
             .start = {node->identity.term, node->identity.vote, &base, life->base + 1, entries, (unsigned)count}},
         (slice){0});
    for (size_t i = 0; i < count; i++) raft_free(entries[i].buf.base);
    mem_free(node->env, entries);
}

void consensus_start(struct node *node) {
    struct life *life = &node->life;
    const struct recovered_seating *seatings = BUF_ITEMS(&life->recovered_seatings, struct recovered_seating);
    if (!seatings || seatings->index > life->base) {
        node_give_up_data(node, "the data folder has lost its files");
        return;
    }
    note_seating(node);
    /* A sole voter takes the lead without a new term, and could then give two batches one name. */
    const struct chair *own = chair_of_member(&node->seating, node->identity.member);
    if (own && own->votes && seating_voters(&node->seating) == 1) {
        node->identity.term++;
        node->identity.vote = node->identity.member;
        node_save_identity(node);
    }
    check(node, node->failed ? 0 : raft_init(&life->raft, NULL, NULL, node->identity.member, "self"));
    if (node->failed) return;
    life->has_raft = true;
    raft_seed(&life->raft, (unsigned)random_u64());
    raft_set_pre_vote(&life->raft, true);
    raft_set_heartbeat_timeout(&life->raft, HEARTBEAT_MS);
    raft_set_election_timeout(&life->raft, (unsigned)node->options.election_ms);
    raft_set_max_inflight_entries(&life->raft, BATCHES_IN_FLIGHT);
    start_raft(node, seatings, BUF_COUNT(&life->recovered_seatings, struct recovered_seating));
    buf_free(node->env, &life->recovered_seatings);
}

static void receive_append(struct node *node, struct raft_message *message, const uint64_t *word, slice body) {
    struct life *life = &node->life;
    struct raft_entry entry = {0};
    struct raft_append_entries *append = &message->append_entries;
    *append = (struct raft_append_entries){0, word[0], word[1], word[2], word[3], &entry, word[4] != 0};
    if (word[4] && !entry_of(node, word[4], body, &entry)) return;
    /* What a copy holds is committed, so the leader has the same. libraft would reject it as unknown. */
    if (append->prev_log_index < life->base)
        *append = (struct raft_append_entries){0, word[0], life->base, log_term(node, life->base), word[3]};
    if (append->term >= node->identity.term) {
        node->leader_heard_ms = node->now_ms;
        node->leader_hung_up = false;
    }
    step(node, (struct raft_event){.type = RAFT_RECEIVE, .receive = {message}}, body);
    raft_free(entry.buf.base);
}

/* A candidate asks only those that vote by its own journal, which may be ahead of this node's. Raft then has this one
 * answer as a voter; libraft would refuse for ever, and its leader would never be replaced. */
static void receive_vote(struct node *node, struct raft_message *message) {
    struct raft *raft = &node->life.raft;
    struct raft_server *standby = NULL;
    for (unsigned i = 0; i < raft->configuration.n; i++)
        if (raft->configuration.servers[i].id == raft->id && raft->configuration.servers[i].role != RAFT_VOTER)
            standby = &raft->configuration.servers[i];
    if (standby) standby->role = RAFT_VOTER;
    if (standby && raft->state == RAFT_FOLLOWER && node->now_ms - node->leader_heard_ms >= node->options.election_ms)
        raft->follower_state.current_leader.id = 0;
    step(node, (struct raft_event){.type = RAFT_RECEIVE, .receive = {message}}, (slice){0});
    if (standby) standby->role = RAFT_STANDBY;
}

void consensus_receive(struct node *node, const struct message *from) {
    const uint64_t *word = from->record.word;
    struct raft_message message = {.server_id = from->sender, .server_address = "other"};
    switch (from->record.type) {
    case MESSAGE_APPEND:
        message.type = RAFT_APPEND_ENTRIES;
        if (node->life.raft.state != RAFT_LEADER || word[0] != node->identity.term)
            receive_append(node, &message, word, from->body);
        return;
    case MESSAGE_VOTE:
        message.type = RAFT_REQUEST_VOTE;
        message.request_vote =
            (struct raft_request_vote){MESSAGE_VERSION, word[0], from->sender, word[1], word[2], word[3], word[4]};
        receive_vote(node, &message);
        return;
    case MESSAGE_APPENDED:
        message.type = RAFT_APPEND_ENTRIES_RESULT;
        message.append_entries_result = (struct raft_append_entries_result){MESSAGE_VERSION, word[0], word[1], word[2]};
        break;
    case MESSAGE_VOTED:
        if (node->life.raft.state != RAFT_CANDIDATE) return; /* libraft would read a candidate's state regardless. */
        message.type = RAFT_REQUEST_VOTE_RESULT;
        message.request_vote_result = (struct raft_request_vote_result){MESSAGE_VERSION, word[0], word[1], word[2]};
        break;
    default:
        message.type = RAFT_TIMEOUT_NOW;
        message.timeout_now = (struct raft_timeout_now){0, word[0], word[1], word[2]};
    }
    step(node, (struct raft_event){.type = RAFT_RECEIVE, .receive = {&message}}, (slice){0});
}

/* Once a batch of its own term is committed, so is all that it has applied. */
static void take_the_lead(struct node *node) {
    struct store *store = node_store(node);
    node->life.leads = true;
    node->status_ms = 0;
    store->journal.term = node->identity.term;
    node->life.barrier = journal_begin_batch(&store->journal);
    journal_cut(store);
}

void consensus_work(struct node *node) {
    struct life *life = &node->life;
    struct raft *raft = &life->raft;
    struct store *store = node_store(node);
    /* A follower whose packs lag confirms nothing, which holds the leader's batches back. */
    if (store->journal.written > raft->last_stored && (life->leads || !store_lags(store, true)))
        step(node, (struct raft_event){.type = RAFT_PERSISTED_ENTRIES, .persisted_entries = {store->journal.written}},
             (slice){0});
    uint64_t change = raft->configuration_uncommitted_index;
    if (change && change <= store_committed(store) && !life->is_over && !node->failed)
        step(node,
             (struct raft_event){.type = RAFT_CONFIGURATION,
                                 .configuration = {change, configuration_of(node, &node->seating)}},
             (slice){0});
    if (node->now_ms >= raft_timeout(raft)) step(node, (struct raft_event){.type = RAFT_TIMEOUT}, (slice){0});
    if (raft->state != RAFT_LEADER || life->is_over || node->failed) return;
    if (!life->leads) take_the_lead(node);
    EACH_FELLOW (fellow, node) send_owed(node, fellow);
}

void consensus_transfer(struct node *node, uint64_t member) {
    step(node, (struct raft_event){.type = RAFT_TRANSFER, .transfer = {member}}, (slice){0});
}

uint64_t consensus_leader(const struct node *node) {
    const struct raft *raft = &node->life.raft;
    if (!node->life.has_raft || node->life.is_over || raft->state == RAFT_CANDIDATE) return 0;
    return raft->state == RAFT_LEADER ? raft->id : raft->follower_state.current_leader.id;
}

uint64_t consensus_match(const struct node *node, uint64_t member) {
    raft_index index = 0;
    raft_match_index(&node->life.raft, member, &index);
    return index;
}
