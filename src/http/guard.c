/* guard.c: keeps web pages out. A browser lets any page send requests to loopback, and lets it read the replies once
 * the page's own host name has been made to resolve there (DNS rebinding). It does not let a page forge Host, Origin
 * or Sec-Fetch-Site. Once a login is needed, a rebound page has none, and any host name will do. */
#include <arpa/inet.h>

#include "http/request.h"

static bool is_listed(const char *items, slice wanted) {
    for (slice list = slice_of(items); list.len > 0;) {
        slice item = without_spaces(take_part(&list, ','));
        while (has_suffix(item, S("/"))) item.len--;
        if (item.len > 0 && same_letters(item, wanted)) return true;
    }
    return false;
}

/* An address cannot be rebound, and nor can localhost. */
static bool is_known_host(const struct http *http, slice host) {
    char text[INET_ADDRSTRLEN] = "";
    if (host.len > 0 && host.ptr[0] == '[') return true;
    slice name = take_part(&host, ':');
    if (name.len < sizeof text) slice_copy(text, name);
    return inet_pton(AF_INET, text, &(struct in_addr){0}) == 1 || slice_is(name, "localhost") ||
           is_listed(http->options.hosts, name);
}

static bool is_own_origin(slice origin, slice host) {
    slice scheme = take_part(&origin, ':'), slashes;
    return (slice_is(scheme, "http") || slice_is(scheme, "https")) && slice_take(&origin, 2, &slashes) && host.ptr &&
           same_letters(origin, host);
}

bool guard_request(struct request *request) {
    slice host = request_header(request, "host"), origin = request_header(request, "origin"),
          site = request_header(request, "sec-fetch-site");
    if (host.ptr && users_admit_anyone(&request_broker(request)->users) && !is_known_host(request->http, host))
        return request_fail(request, HTTP_STATUS_FORBIDDEN,
                            "the host '%.*s' is not known to be this broker's; if it is, add its name to http.hosts",
                            SHOWN(host));
    if (origin.ptr && is_listed(request->http->options.origins, origin)) {
        reply_header(request, "Access-Control-Allow-Origin", "%.*s", (int)origin.len, origin.ptr);
        reply_header(request, "Access-Control-Expose-Headers", "*");
        return true;
    }
    if (origin.ptr && !is_own_origin(origin, host))
        return request_fail(request, HTTP_STATUS_FORBIDDEN,
                            "pages of '%.*s' may not use this broker; to let them, add that to http.origins",
                            SHOWN(origin));
    /* A link from elsewhere may lead to what needs no right, such as the dashboard. */
    bool follows_link = slice_is(request_header(request, "sec-fetch-dest"), "document") && request->asked.route &&
                        request->asked.route->right == RIGHT_NONE;
    return !site.ptr || slice_is(site, "same-origin") || slice_is(site, "none") || origin.ptr || follows_link ||
           request_fail(request, HTTP_STATUS_FORBIDDEN, "pages of other sites may not use this broker");
}
