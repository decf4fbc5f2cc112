#include "network/survey.h"

#include <inttypes.h>
#include <stdio.h>

struct buf links_survey(const struct links *links) {
    struct env *env = links->network.env;
    struct buf all = {0};
    LIST_EACH (connector, &links->connectors, struct connector, link) {
        struct sighting sighting = {.connector = connector, .bridge = connector_bridge(connector)};
        snprintf(sighting.id, sizeof sighting.id, "%.*s", SHOWN(connector->spec.name));
        BUF_PUSH(env, &all, struct sighting, sighting);
    }
    LIST_EACH (bridge, &links->network.bridges, struct bridge, link) {
        const struct connector *connector = bridge->is_caller ? connector_find(links, bridge->spec.name) : NULL;
        if (bridge_is_done(bridge) || (connector && connector_bridge(connector) == bridge)) continue;
        struct sighting sighting = {.bridge = bridge};
        snprintf(sighting.id, sizeof sighting.id, "%.*s@%016" PRIx64 "%s", SHOWN(bridge->spec.name), bridge->peer,
                 bridge->is_caller ? ".old" : "");
        BUF_PUSH(env, &all, struct sighting, sighting);
    }
    return all;
}

bool links_find(const struct links *links, slice id, struct sighting *found) {
    struct buf all = links_survey(links);
    size_t at = 0, count = BUF_COUNT(&all, struct sighting);
    while (at < count && !slice_equal(slice_of(BUF_ITEMS(&all, struct sighting)[at].id), id)) at++;
    if (at < count) *found = BUF_ITEMS(&all, struct sighting)[at];
    buf_free(links->network.env, &all);
    return at < count;
}

const char *sighting_state(const struct sighting *sighting) {
    enum bridge_state state = sighting->bridge ? sighting->bridge->state : BRIDGE_DOWN;
    return state == BRIDGE_UP ? "up" : state == BRIDGE_CLOSING ? "closing" : "down";
}
