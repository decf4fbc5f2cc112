/* links.c: the links to other brokers, and the network that they make. */
#include <inttypes.h>
#include <stdio.h>

#include "http/v1/v1.h"
#include "network/depot.h"
#include "network/survey.h"

static struct links *links_of(const struct request *request) { return request->http->links; }

static void out_broker_id(struct writer *out, const char *name, uint64_t id) {
    char digits[17];
    snprintf(digits, sizeof digits, "%016" PRIx64, id);
    out_word(out, name, digits);
}

static void out_traffic(struct writer *out, const char *name, struct traffic traffic) {
    out_object(out, name);
    out_number(out, "messages", traffic.messages);
    out_number(out, "bytes", traffic.bytes);
    out_number(out, "demands", traffic.wants);
    out_end(out);
}

static void out_link(struct writer *out, const struct sighting *sighting) {
    const struct connector *connector = sighting->connector;
    const struct bridge *bridge = sighting->bridge;
    const struct link_spec *spec = connector ? &connector->spec : &bridge->spec;
    struct terms terms;
    link_spec_terms(spec, &terms, &(struct fault){""});
    out_object(out, NULL);
    out_word(out, "id", sighting->id);
    out_text(out, "name", spec->name);
    out_word(out, "direction", connector || bridge->is_caller ? "out" : "in");
    out_word(out, "source",
             connector           ? connector->was_added ? "added" : "settings"
             : bridge->is_caller ? "former"
                                 : "peer");
    out_word(out, "state", sighting_state(sighting));
    out_word(out, "trouble", connector && !(bridge && bridge->wire) ? connector->trouble.text : "");
    out_text(out, "url", spec->of[LINK_URL]);
    out_word(out, "conduit", conduit_names[terms.conduit]);
    out_flag(out, "duplex", terms.duplex);
    out_number(out, "hops", terms.hops);
    out_text(out, "include", terms.include);
    out_text(out, "exclude", terms.exclude);
    if (bridge) {
        out_object(out, "peer");
        out_broker_id(out, "id", bridge->peer);
        out_text(out, "name", bridge->peer_name);
        out_end(out);
    } else {
        out_null(out, "peer");
    }
    out_optional(out, "round_trip_ms", bridge ? bridge->rtt_ms : NEVER);
    out_number(out, "connections", bridge ? bridge->connections : 0);
    out_number(out, "in_doubt", bridge ? bridge_in_doubt(bridge) : 0);
    out_traffic(out, "sent", bridge ? bridge->out : (struct traffic){0});
    out_traffic(out, "received", bridge ? bridge->in : (struct traffic){0});
    out_end(out);
}

static void on_links(struct request *request) {
    struct window window;
    if (!window_open(request, &window)) return;
    struct buf all = links_survey(links_of(request));
    for (size_t i = 0; i < BUF_COUNT(&all, struct sighting); i++)
        if (window_takes(&window)) out_link(&request->out, &BUF_ITEMS(&all, struct sighting)[i]);
    buf_free(request->env, &all);
    window_close(request, &window);
}

static bool find_link(struct request *request, struct sighting *found) {
    return links_find(links_of(request), request->names[0], found) ||
           request_fail(request, HTTP_STATUS_NOT_FOUND, "there is no link '%.*s'", SHOWN(request->names[0]));
}

static void on_link(struct request *request) {
    struct sighting found;
    if (find_link(request, &found)) out_link(&request->out, &found);
}

static bool read_spec(struct request *request, struct link_spec *spec, char hops[DECIMAL_MAX]) {
    struct form form = request_form(request);
    *spec = (struct link_spec){request->names[0]};
    if (!form_allows(&form, "url conduit duplex hops include exclude secret user")) return request_is_sound(request);
    for (size_t key = 0; key < LINK_KEYS; key++) {
        const char *name = link_key_names[key];
        if (!form_member(&form, name)) continue;
        slice text = key == LINK_DUPLEX ? form_flag(&form, name, true) ? S("true") : S("false")
                     : key == LINK_HOPS
                         ? slice_between(hops, format_i64(hops, form_integer(&form, name, 1, 1, HOPS_MAX)))
                         : form_text(&form, name);
        if (form_is_sound(&form) && text.len > 0) link_spec_set(spec, slice_of(name), text, form.fault);
    }
    if (form_is_sound(&form)) link_spec_check(spec, form.fault);
    return request_is_sound(request);
}

static bool refuse_if_set(struct request *request, const struct connector *connector) {
    return !connector || connector->was_added ||
           request_fail(request, HTTP_STATUS_CONFLICT,
                        "the link '%.*s' is in the settings; change it there, and reload", SHOWN(connector->spec.name));
}

static void on_put(struct request *request) {
    struct link_spec spec;
    struct fault fault;
    char hops[DECIMAL_MAX];
    struct connector *connector = connector_find(links_of(request), request->names[0]);
    if (!read_spec(request, &spec, hops) || !refuse_if_set(request, connector)) return;
    if (!links_add(links_of(request), &spec, &fault))
        request_fail(request, HTTP_STATUS_CONFLICT, "%s", fault.text);
    else if (!connector)
        request->asked.status = HTTP_STATUS_CREATED;
}

static void on_delete(struct request *request) {
    struct sighting found;
    if (!find_link(request, &found) || !refuse_if_set(request, found.connector)) return;
    if (found.connector)
        links_remove(found.connector);
    else if (found.bridge->wire && !found.bridge->is_retired)
        request_fail(request, HTTP_STATUS_CONFLICT, "'%.*s' made this link, and would call again; remove it there",
                     SHOWN(found.bridge->peer_name));
    else
        bridge_retire(found.bridge);
}

static void on_reassign(struct request *request) {
    struct sighting found;
    if (!find_link(request, &found)) return;
    if (found.bridge && found.bridge->wire) {
        request_fail(request, HTTP_STATUS_CONFLICT, "the link is connected, and will settle its messages itself");
        return;
    }
    out_object(&request->out, NULL);
    out_number(&request->out, "reassigned", found.bridge ? bridge_reassign(found.bridge) : 0);
    out_end(&request->out);
}

static void out_demand(struct writer *out, const struct leg *leg) {
    static const char *const kinds[WISH_KINDS] = {"channel", "glob", "pattern", "queue", "queues"};
    const struct wish *wish = &leg->want->wish;
    out_object(out, NULL);
    out_word(out, "kind", kinds[wish->kind]);
    out_text(out, "namespace", wish->space);
    out_text(out, "name", wish->name);
    out_text(out, "subscription", wish->subscription);
    out_text(out, "selector", wish->selector);
    out_broker_id(out, "origin", wish->origin);
    out_number(out, "hops", leg->path.len / 8);
    out_number(out, "consumers", leg->count);
    out_flag(out, "durable", wish->is_lasting || leg_find(leg->bridge, leg->want->tag | 1) != NULL);
    out_optional(out, "credit", wish->kind == WISH_QUEUE ? leg->allowance : UINT64_MAX);
    out_end(out);
}

/* A lasting want is shown by its twin, while it has one. */
static bool is_shown(const struct leg *leg) {
    const struct leg *twin = leg->want->wish.is_lasting ? leg_find(leg->bridge, leg->want->tag - 1) : NULL;
    return leg->path.len > 0 && wish_is_demand(&leg->want->wish) && !(twin && twin->path.len > 0);
}

static void on_demand(struct request *request) {
    struct sighting found;
    struct window window;
    if (!find_link(request, &found) || !window_open(request, &window)) return;
    if (found.bridge)
        MAP_EACH (leg, &found.bridge->legs, struct leg)
            if (is_shown(leg) && window_takes(&window)) out_demand(&request->out, leg);
    window_close(request, &window);
}

static void on_network(struct request *request) {
    const struct network *network = &links_of(request)->network;
    struct writer *out = &request->out;
    out_object(out, NULL);
    out_broker_id(out, "id", network->id);
    out_text(out, "name", network->name);
    out_number(out, "now_ms", request->env->now_ms);
    out_number(out, "waiting", depots_length(network));
    out_number(out, "given_up", network->given_up);
    out_array(out, "brokers");
    LIST_EACH (want, &network->brokers, struct want, broker) {
        if (!want->best) continue;
        slice path = want->best->path;
        out_object(out, NULL);
        out_broker_id(out, "id", want->wish.origin);
        out_text(out, "name", want->wish.name);
        out_number(out, "hops", path.len / 8);
        out_broker_id(out, "via", path.len > 8 ? load_be(path.ptr + 8, 8) : network->id);
        out_end(out);
    }
    out_end(out);
    out_end(out);
}

static void on_discard(struct request *request) {
    out_object(&request->out, NULL);
    out_number(&request->out, "discarded", depots_discard_parked(&links_of(request)->network));
    out_end(&request->out);
}

const struct route link_routes[] = {
    {"GET /v1/links", RIGHT_ADMIN, on_links, PAGED},
    {"GET /v1/links/{link}", RIGHT_ADMIN, on_link},
    {"PUT /v1/links/{link}", RIGHT_ADMIN, on_put},
    {"DELETE /v1/links/{link}", RIGHT_ADMIN, on_delete},
    {"GET /v1/links/{link}/demand", RIGHT_ADMIN, on_demand, PAGED},
    {"POST /v1/links/{link}/reassign", RIGHT_ADMIN, on_reassign},
    {"GET /v1/network", RIGHT_ADMIN, on_network},
    {"POST /v1/network/discard", RIGHT_ADMIN, on_discard},
    {0},
};
