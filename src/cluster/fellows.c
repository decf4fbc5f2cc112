/* fellows.c: the other nodes: what they say of themselves, and whether to listen to them. */
#include "cluster/internal.h"

static void send_to(struct node *node, const struct node_address *to, const struct record *record, slice body) {
    char head[DOORS_MAX + 1024];
    assert(VARINT_MAX + record_size_max(record) <= sizeof head);
    char *end = record_put(varint_put(head, node->identity.cluster), node->identity.member, record);
    if (!node->failed) node->host->send(node->host, to, slice_between(head, end), body);
}

void fellow_send(struct node *node, const struct fellow *to, const struct record *record, slice body) {
    send_to(node, &to->address, record, body);
}

struct fellow *node_fellow(const struct node *node, uint32_t id) {
    EACH_FELLOW (fellow, node)
        if (fellow->id == id) return fellow;
    return NULL;
}

bool node_hears(const struct node *node, const struct fellow *fellow) {
    return fellow && fellow->heard_ms && node->now_ms - fellow->heard_ms < node->options.election_ms;
}

bool fellow_is_member(const struct node *node, const struct fellow *fellow) {
    return chair_of_member(&node->seating, fellow->status.member);
}

static struct fellow *meet(struct node *node, uint32_t id, const struct node_address *address) {
    struct fellow *fellow = node_fellow(node, id);
    for (size_t i = 0; !fellow && i < COUNT_OF(node->fellows) && id != node->options.id; i++)
        if (!node->fellows[i].id) *(fellow = &node->fellows[i]) = (struct fellow){id, *address};
    return fellow;
}

void fellows_update(struct node *node) {
    EACH_FELLOW (fellow, node) {
        if (chair_of_node(&node->seating, fellow->id) || chair_of_node(&node->options.peers, fellow->id) ||
            node_hears(node, fellow) || fellow->rereading || fellow->lending)
            continue;
        fellow->id = 0;
    }
    EACH_CHAIR (chair, &node->options.peers) meet(node, member_node(chair->member), &chair->address);
    EACH_CHAIR (chair, &node->seating) meet(node, member_node(chair->member), &chair->address);
}

void fellows_tell_status(struct node *node) {
    struct node_status own = node_status(node);
    const char *address = chair_of_node(&node->options.peers, node->options.id)->address.text;
    node->status_ms = node->now_ms;
    fellows_update(node);
    EACH_FELLOW (fellow, node) {
        bool has_left = node->life.serves && !chair_of_node(&node->seating, fellow->id);
        if (has_left || node->host->is_congested(node->host, &fellow->address)) continue;
        fellow_send(node, fellow,
                    RECORD(MESSAGE_STATUS,
                           {own.leader, own.term, own.last, own.committed, own.copy, own.standing, own.serves,
                            own.damaged, own.disk_is_low},
                           {slice_of(address), node->options.doors}),
                    (slice){0});
    }
}

/* Only a leader knows for sure who the members are. */
static bool may_take_part(const struct node *node, const struct message *message, const struct node_status *status,
                          const struct node_address *address, struct fault *why) {
    uint32_t id = member_node(message->sender);
    const struct fellow *known = node_fellow(node, id);
    if (message->cluster && node->identity.cluster && message->cluster != node->identity.cluster)
        return fail(why, "node %" PRIu32 " at %s belongs to another cluster than node %" PRIu32 " does", id,
                    address->text, node->options.id);
    if (id == node->options.id || (node_hears(node, known) && strcmp(known->address.text, address->text) != 0))
        return fail(why, "the node at %s has the id %" PRIu32 ", which another one is using", address->text, id);
    if (!node->life.leads) return true;
    if (!chair_of_node(&node->seating, id))
        return fail(why, "node %" PRIu32 " is not a member; to make it one, run `weir cluster add %" PRIu32 "@%s`", id,
                    id, address->text);
    if (status->standing == STANDING_MEMBER && !chair_of_member(&node->seating, message->sender) &&
        status->term <= node->identity.term)
        return fail(why, "the folder of node %" PRIu32 " has since been replaced or removed; start it on an empty one",
                    id);
    return true;
}

static struct fellow *receive_status(struct node *node, const struct message *message) {
    const uint64_t *word = message->record.word;
    struct node_status status = {
        message->sender, word[0], word[1], word[2], word[3], word[4], (enum standing)MIN(word[5], STANDING_MEMBER),
        word[6],         word[7], word[8]};
    struct node_address address;
    struct fault why;
    if (!node_address_parse(message->record.text[0], &address) || message->record.text[1].len >= DOORS_MAX) return NULL;
    if (!may_take_part(node, message, &status, &address, &why)) {
        node_complain(node, "refused: %s", why.text);
        send_to(node, &address, RECORD(MESSAGE_REFUSAL, .text = {slice_of(why.text)}), (slice){0});
        return NULL;
    }
    struct fellow *fellow = meet(node, member_node(message->sender), &address);
    if (!fellow) return NULL;
    if (!node_hears(node, fellow) || fellow->status.member != status.member) node->status_ms = 0;
    if (fellow->status.member != status.member) fellow->next = fellow->end = fellow->short_statuses = 0;
    fellow->address = address;
    fellow->status = status;
    *slice_copy(fellow->doors, message->record.text[1]) = '\0';
    if (node->life.leads) membership_note_status(node, fellow);
    if (node->standing == STANDING_MEMBER || node->standing == STANDING_SINGLE || status.leader != status.member)
        return fellow;
    node->identity.cluster = message->cluster;
    fetching_begin(node, fellow);
    return fellow;
}

static void receive_from_leader(struct node *node, const struct message *message) {
    const uint64_t *word = message->record.word;
    if (word[0] != node->identity.term || message->sender != consensus_leader(node)) return;
    if (message->record.type == MESSAGE_REBUILD && word[1] == node->identity.member)
        node_give_up_data(node, node->damaged ? "stored messages are damaged"
                                              : "batches that this node had confirmed are gone");
    if (message->record.type == MESSAGE_BEHIND && word[1] > node->life.base && log_term(node, word[1]) != word[2])
        fetching_begin(node, message->from);
}

uint32_t node_receive(struct node *node, slice bytes) {
    struct message message = {0};
    struct records records = {bytes};
    if (node->failed || !varint_take(&records.rest, &message.cluster) ||
        !record_take(&records, &message.sender, &message.record) || !member_node(message.sender))
        return 0;
    message.body = records.rest;
    uint8_t type = message.record.type;
    if (type == MESSAGE_REFUSAL) {
        node_complain(node, "node %" PRIu32 " refuses this one: %.*s", member_node(message.sender),
                      (int)MIN(message.record.text[0].len, 400),
                      message.record.text[0].len ? message.record.text[0].ptr : "");
        return 0;
    }
    message.from =
        type == MESSAGE_STATUS ? receive_status(node, &message) : node_fellow(node, member_node(message.sender));
    if (!message.from || message.from->status.member != message.sender) return 0;
    if (type != MESSAGE_STATUS && message.cluster != node->identity.cluster) return 0;
    message.from->heard_ms = node->now_ms;

    if (type == MESSAGE_PIECE) fetching_receive(node, &message);
    if (!node->life.has_raft || node->life.is_over) return message.from->id;
    if (type == MESSAGE_WANT) lending_receive(node, &message);
    if (type == MESSAGE_BEHIND || type == MESSAGE_REBUILD) receive_from_leader(node, &message);
    if (type >= MESSAGE_APPEND && type <= MESSAGE_TAKE_OVER) consensus_receive(node, &message);
    return message.from->id;
}
