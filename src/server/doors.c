#include "server/doors.h"

#include <errno.h>
#include <inttypes.h>

#include "base/glob.h"
#include "server/secrets.h"

bool doors_are_exposed(const struct config *config) {
    for (size_t i = 0; i < config->bind.count; i++)
        if (!endpoint_is_loopback(&config->bind.at[i])) return true;
    return false;
}

/* A node of a cluster has yet to learn whether there are users. Until it does, it admits nobody. */
bool doors_check_exposure(const struct config *config, const struct users *users, struct fault *fault) {
    return !doors_are_exposed(config) || !users || users_exist(users) ||
           fail(fault, "server.bind names an address that is not loopback, which needs users, or whoever reached it "
                       "could read and delete everything; "
                       "set auth.user and auth.password_file, or start on loopback and run `weir user add NAME`");
}

static bool needs_certificate(slice name) {
    return glob_match(S("*.tls_port"), name) || (glob_match(S("tls.*"), name) && !slice_is(name, "tls.ca"));
}

bool doors_check(const struct config *config, struct fault *fault) {
    for (size_t i = 0; !config->tls.certificate && i < BUF_COUNT(&config->given, struct given); i++) {
        const struct given *given = &BUF_ITEMS(&config->given, struct given)[i];
        if (needs_certificate(given->name) && !slice_is(given->value, "false") && !slice_is(given->value, "0"))
            return fail(fault, "%.*s needs tls.certificate", SHOWN(given->name));
    }
    if (config->tls.client_certificate_optional && !config->tls.client_ca)
        return fail(fault, "tls.client_certificate_optional needs tls.client_ca, to verify certificates with");
    return links_options_check(&config->links, fault) && auth_check(config, fault);
}

static bool open_port(struct door door, bool use_tls, const struct config *config, struct net *net,
                      struct buf *addresses, struct fault *fault) {
    const char *key = use_tls ? "tls_port" : "port";
    uint64_t port = (use_tls ? door.tls_port : door.port) + net->options.port_offset;
    if (port > UINT16_MAX)
        return fail(fault, "with the offset, %s.%s would be %" PRIu64 ", and the highest port is 65535", door.name, key,
                    port);
    for (size_t i = 0; i < config->bind.count; i++) {
        union endpoint at = config->bind.at[i];
        at.v4.sin_port = htons((uint16_t)port); /* Both families keep it in the same place. */
        int error = net_listen(net, &at, use_tls, door.protocol, door.service);
        if (error == EADDRINUSE)
            return fail(fault,
                        "port %" PRIu64
                        " is in use; move all ports with --port-offset N, or this one with --set %s.%s=PORT",
                        port, door.name, key);
        if (error) return fail(fault, "cannot listen on %s: %s", endpoint_address(&at).text, strerror(error));
        if (addresses)
            buf_printf(net->env, addresses, " %s%s=%s", door.name, use_tls ? "+tls" : "", endpoint_address(&at).text);
    }
    return true;
}

bool door_open(struct door door, const struct config *config, struct net *net, struct buf *addresses,
               struct fault *fault) {
    return (!door.port || config->tls_only || open_port(door, false, config, net, addresses, fault)) &&
           (!door.tls_port || !config->tls.certificate || open_port(door, true, config, net, addresses, fault));
}
