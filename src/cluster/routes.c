/* routes.c: /v1/cluster. */
#include "cluster/routes.h"

#include "http/request.h"

static struct node *node_behind(const struct http_cluster *http) {
    return CONTAINER_OF(http, struct node_routes, http)->node;
}

static struct node *node_of(const struct request *request) { return node_behind(request->http->cluster); }

static const char *role_of(const struct node_status *status, bool votes) {
    if (status->standing == STANDING_REPAIRING) return "repairing";
    if (status->standing != STANDING_MEMBER || !votes) return "joining";
    return status->serves ? "leader" : "follower";
}

static void out_node(struct writer *out, const struct node *node, const struct chair *chair, uint64_t committed) {
    uint32_t id = member_node(chair->member);
    const struct fellow *fellow = node_fellow(node, id);
    struct node_status status = fellow ? fellow->status : node_status(node);
    bool votes = chair->votes && (!status.member || status.member == chair->member);
    uint64_t last = fellow && node->life.leads ? node_confirmed(node, fellow) : status.last;
    out_object(out, NULL);
    out_number(out, "id", id);
    out_word(out, "address", (fellow ? &fellow->address : &chair->address)->text);
    out_word(out, "role", !fellow || node_hears(node, fellow) ? role_of(&status, votes) : "down");
    out_flag(out, "voter", votes);
    out_number(out, "last", last);
    out_number(out, "lag", committed - MIN(committed, last));
    out_flag(out, "damaged", status.damaged);
    out_flag(out, "disk_low", status.disk_is_low);
    out_end(out);
}

static void on_show(struct request *request) {
    const struct node *node = node_of(request);
    const struct seating *seating = node->seating.count ? &node->seating : &node->options.peers;
    struct node_status status = node_status(node);
    struct writer *out = &request->out;
    request->asked.shows_nothing_stored = true;
    out_object(out, NULL);
    out_number(out, "id", node->options.id);
    out_word(out, "role", node_role(node));
    out_optional(out, "leader", status.leader ? member_node(status.leader) : UINT64_MAX);
    out_number(out, "term", status.term);
    out_number(out, "committed", status.committed);
    out_array(out, "nodes");
    for (uint32_t id = 0; (id = seating_next_node(seating, id));)
        out_node(out, node, chair_of_node(seating, id), status.committed);
    out_end(out);
    out_end(out);
}

static bool parse_id(struct request *request, uint32_t *id) {
    uint64_t number = 0;
    bool is_id = parse_u64(request->names[0], &number) && number > 0 && number <= INT32_MAX;
    *id = (uint32_t)number;
    return is_id || request_fail(request, HTTP_STATUS_BAD_REQUEST, "a node's id is a number from 1 to %d", INT32_MAX);
}

static void conclude(struct request *request, bool succeeded, const struct fault *fault) {
    if (!succeeded) request_fail(request, HTTP_STATUS_CONFLICT, "%s", fault->text);
}

static void on_add(struct request *request) {
    struct form form = request_form(request);
    struct chair chair = {0};
    struct fault fault;
    uint32_t id;
    form_allows(&form, "address");
    slice address = form_text(&form, "address");
    if (!node_address_parse(address, &chair.address)) form_fail(&form, "address must be HOST:PORT");
    if (!parse_id(request, &id) || !request_is_sound(request)) return;
    chair.member = id;
    conclude(request, node_add(node_of(request), &chair, &fault), &fault);
}

static void on_remove(struct request *request) {
    struct fault fault;
    uint32_t id;
    if (parse_id(request, &id)) conclude(request, node_remove(node_of(request), id, &fault), &fault);
}

static void on_transfer(struct request *request) {
    struct fault fault;
    uint32_t id = (uint32_t)query_number(request, "to", 0, 1, INT32_MAX);
    if (!request_is_sound(request)) return;
    request->asked.status = HTTP_STATUS_ACCEPTED;
    request->asked.shows_nothing_stored = true;
    conclude(request, node_transfer(node_of(request), id, &fault), &fault);
}

static const struct route routes[] = {
    {"GET /v1/cluster", RIGHT_READ, on_show},
    {"PUT /v1/cluster/nodes/{node}", RIGHT_ADMIN, on_add},
    {"DELETE /v1/cluster/nodes/{node}", RIGHT_ADMIN, on_remove},
    {"POST /v1/cluster/transfer", RIGHT_ADMIN, on_transfer, "to"},
    {0},
};

static const char *tell_role(const struct http_cluster *http) { return node_role(node_behind(http)); }

static const char *tell_trouble(const struct http_cluster *http) { return node_trouble(node_behind(http)); }

struct node_routes node_routes(struct node *node) {
    return (struct node_routes){{routes, tell_role, tell_trouble}, node};
}
