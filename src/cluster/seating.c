#include "cluster/seating.h"

#include "base/binary.h"
#include "base/number.h"
#include "base/text.h"

bool node_address_parse(slice text, struct node_address *address) {
    *address = (struct node_address){""};
    if (text.len >= sizeof address->text || !host_port_parse(text, &(struct host_port){""})) return false;
    slice_copy(address->text, text);
    return true;
}

static bool chair_parse(slice text, struct chair *chair, struct fault *fault) {
    slice address = text;
    *chair = (struct chair){0};
    if (parse_u64(take_part(&address, '@'), &chair->member) && chair->member > 0 && chair->member <= INT32_MAX &&
        node_address_parse(address, &chair->address))
        return true;
    return fail(fault, "a node is given as ID@HOST:PORT, with an id from 1 to %d, not as '%.*s'", INT32_MAX,
                SHOWN(text));
}

bool seating_parse(slice text, struct seating *seating, struct fault *fault) {
    seating->count = 0;
    for (slice word; (word = take_word(&text, ", \t")).len > 0;) {
        struct chair chair;
        if (seating->count == NODES_MAX) return fail(fault, "a cluster may have %d nodes", NODES_MAX);
        if (!chair_parse(word, &chair, fault)) return false;
        EACH_CHAIR (other, seating)
            if (other->member == chair.member || strcmp(other->address.text, chair.address.text) == 0)
                return fail(fault, "'%.*s' repeats the id or the address of another node", SHOWN(word));
        seating->at[seating->count++] = chair;
    }
    return true;
}

void seating_encode(struct env *env, struct buf *out, const struct seating *seating) {
    EACH_CHAIR (chair, seating) {
        add_be(env, out, chair->member, 8);
        add_be(env, out, chair->votes, 1);
        add_sized(env, out, slice_of(chair->address.text), 2);
    }
}

bool seating_decode(slice encoded, struct seating *seating) {
    struct cursor in = {encoded};
    for (seating->count = 0; in.rest.len > 0; seating->count++) {
        struct chair chair = {take_be(&in, 8)};
        chair.votes = take_be(&in, 1);
        if (!node_address_parse(take_sized(&in, 2), &chair.address) || seating->count == CHAIRS_MAX ||
            !member_node(chair.member) || chair_of_member(seating, chair.member))
            return false;
        seating->at[seating->count] = chair;
    }
    return seating_voters(seating) > 0;
}

const struct chair *chair_of_member(const struct seating *seating, uint64_t member) {
    EACH_CHAIR (chair, seating)
        if (chair->member == member) return chair;
    return NULL;
}

const struct chair *chair_of_node(const struct seating *seating, uint32_t id) {
    const struct chair *found = NULL;
    EACH_CHAIR (chair, seating)
        if (member_node(chair->member) == id && (!found || chair->votes)) found = chair;
    return found;
}

void seating_remove(struct seating *seating, uint64_t member) {
    size_t kept = 0;
    EACH_CHAIR (chair, seating)
        if (chair->member != member) seating->at[kept++] = *chair;
    seating->count = kept;
}

size_t seating_voters(const struct seating *seating) {
    size_t count = 0;
    EACH_CHAIR (chair, seating) count += chair->votes;
    return count;
}

size_t seating_nodes(const struct seating *seating) {
    size_t count = 0;
    EACH_CHAIR (chair, seating) count += chair_of_node(seating, member_node(chair->member)) == chair;
    return count;
}

uint32_t seating_next_node(const struct seating *seating, uint32_t after) {
    uint32_t next = 0;
    EACH_CHAIR (chair, seating)
        if (member_node(chair->member) > after && (!next || member_node(chair->member) < next))
            next = member_node(chair->member);
    return next;
}
