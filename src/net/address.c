#include "net/address.h"

#include <arpa/inet.h>
#include <stdio.h>

#include "base/number.h"

bool host_port_parse(slice text, struct host_port *parsed) {
    const char *colon = text.len ? memrchr(text.ptr, ':', text.len) : NULL;
    uint64_t port;
    if (!colon || !parse_u64(slice_between(colon + 1, text.ptr + text.len), &port)) return false;
    slice host = slice_between(text.ptr, colon);
    if (host.len > 2 && host.ptr[0] == '[' && colon[-1] == ']')
        host = slice_between(host.ptr + 1, colon - 1);
    else if (memchr(host.ptr, ':', host.len))
        return false;
    if (host.len == 0 || host.len > HOST_MAX || port == 0 || port > UINT16_MAX) return false;
    *slice_copy(parsed->host, host) = '\0';
    parsed->port = (uint16_t)port;
    return strlen(parsed->host) == host.len;
}

bool endpoint_parse(const char *host, uint16_t port, union endpoint *endpoint) {
    *endpoint = (union endpoint){.v6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)}};
    if (inet_pton(AF_INET6, host, &endpoint->v6.sin6_addr) == 1) return true;
    endpoint->v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(port)};
    return inet_pton(AF_INET, host, &endpoint->v4.sin_addr) == 1;
}

bool endpoint_is_loopback(const union endpoint *endpoint) {
    if (endpoint->any.sa_family == AF_INET6) return IN6_IS_ADDR_LOOPBACK(&endpoint->v6.sin6_addr);
    return ntohl(endpoint->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

struct address endpoint_address(const union endpoint *endpoint) {
    bool is_v6 = endpoint->any.sa_family == AF_INET6;
    char host[INET6_ADDRSTRLEN];
    inet_ntop(is_v6 ? AF_INET6 : AF_INET, is_v6 ? (const void *)&endpoint->v6.sin6_addr : &endpoint->v4.sin_addr, host,
              sizeof host);
    struct address address = {.port = ntohs(is_v6 ? endpoint->v6.sin6_port : endpoint->v4.sin_port)};
    snprintf(address.text, sizeof address.text, is_v6 ? "[%s]:%u" : "%s:%u", host, address.port);
    return address;
}
