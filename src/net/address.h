/* address.h: socket addresses, of either family, as people write them. */
#pragma once

#include <netinet/in.h>

#include "base/base.h"

enum { HOST_MAX = 255 };

union endpoint {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

struct address {
    char text[INET6_ADDRSTRLEN + 8]; /* 127.0.0.1:80 or [::1]:80 */
    uint16_t port;
};

struct host_port {
    char host[HOST_MAX + 1];
    uint16_t port;
};

bool host_port_parse(slice text, struct host_port *parsed); /* HOST:PORT, with an IPv6 host in brackets. */

bool endpoint_parse(const char *host, uint16_t port, union endpoint *endpoint); /* False for a name. */
bool endpoint_is_loopback(const union endpoint *endpoint);
struct address endpoint_address(const union endpoint *endpoint);
