/* seating.h: who the members of a cluster are, and which of them vote. In the journal each chair is
 *
 *   | member: u64 | votes: u8 | address: u16 length, bytes | */
#pragma once

#include "base/buf.h"
#include "cluster/identity.h"
#include "net/address.h"

enum { NODES_MAX = 7, CHAIRS_MAX = 2 * NODES_MAX /* A node has two while it replaces its folder. */ };

struct node_address {
    char text[HOST_MAX + 9];
};

struct chair {
    uint64_t member; /* Just the node's id, until that node has been heard from. */
    bool votes;
    struct node_address address;
};

struct seating {
    size_t count;
    struct chair at[CHAIRS_MAX];
};

#define EACH_CHAIR(item, seating) \
    for (const struct chair *item = (seating)->at; item < (seating)->at + (seating)->count; item++)

bool node_address_parse(slice text, struct node_address *address);
bool seating_parse(slice text, struct seating *seating, struct fault *fault); /* ID@HOST:PORT, with commas between. */

void seating_encode(struct env *env, struct buf *out, const struct seating *seating);
bool seating_decode(slice encoded, struct seating *seating);

const struct chair *chair_of_member(const struct seating *seating, uint64_t member);
const struct chair *chair_of_node(const struct seating *seating, uint32_t id); /* The voting one, if it has two. */
void seating_remove(struct seating *seating, uint64_t member);
size_t seating_voters(const struct seating *seating);
uint32_t seating_next_node(const struct seating *seating, uint32_t after); /* By id; 0 after the last. */
size_t seating_nodes(const struct seating *seating);
