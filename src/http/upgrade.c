/* upgrade.c: from a request to a WebSocket. The guard has checked its origin, as for any other. */
#include "http/routes.h"

/* Whether a header of that name, which may be repeated, has `word` in its list. */
static bool header_lists(const struct request *request, const char *lowercase_name, slice word) {
    slice rest = buf_slice(&request->asked.head);
    for (take_part(&rest, '\0'); rest.len > 0;) {
        slice name = take_part(&rest, '\0'), list = take_part(&rest, '\0');
        while (slice_is(name, lowercase_name) && list.len > 0)
            if (same_letters(take_word(&list, ", \t"), word)) return true;
    }
    return false;
}

static bool check_upgrade(struct request *request, slice key) {
    if (!request->parser.upgrade || request->parser.method != HTTP_GET ||
        !header_lists(request, "upgrade", S("websocket"))) {
        reply_header(request, "Upgrade", "websocket");
        return request_fail(request, HTTP_STATUS_UPGRADE_REQUIRED, "this path is for WebSocket; use a ws:// URL");
    }
    if (!header_lists(request, "sec-websocket-version", S("13"))) {
        reply_header(request, "Sec-WebSocket-Version", "13");
        return request_fail(request, HTTP_STATUS_UPGRADE_REQUIRED, "weir speaks version 13 of WebSocket");
    }
    if (key.len != WEBSOCKET_KEY_SIZE)
        return request_fail(request, HTTP_STATUS_BAD_REQUEST, "Sec-WebSocket-Key must be 16 bytes in base64");
    return conn_unsent(&request->visitor.conn) == 0 ||
           request_fail(request, HTTP_STATUS_BAD_REQUEST, "read the earlier replies before asking to upgrade");
}

/* `subprotocols` are parted by spaces, the best first. */
static void upgrade(struct request *request, const struct websocket_service *to, const char *subprotocols) {
    slice key = request_header(request, "sec-websocket-key"), chosen = {0};
    if (!check_upgrade(request, key)) return;
    for (slice rest = slice_of(subprotocols); rest.len > 0 && !chosen.len;) {
        slice known = take_part(&rest, ' ');
        if (header_lists(request, "sec-websocket-protocol", known)) chosen = known;
    }
    if (!chosen.len && request_header(request, "sec-websocket-protocol").len) {
        request_fail(request, HTTP_STATUS_BAD_REQUEST, "the subprotocols at this path are: %s", subprotocols);
        return;
    }
    request->asked.status = HTTP_STATUS_SWITCHING_PROTOCOLS;
    websocket_accept(&request->visitor.conn, key, chosen, request->unread, to);
}

static void on_stomp(struct request *request) {
    upgrade(request, &request->http->stomp, "v12.stomp v11.stomp v10.stomp stomp");
}

static void on_mqtt(struct request *request) { upgrade(request, &request->http->mqtt, "mqtt mqttv3.1"); }

/* Each protocol has a login of its own. */
const struct route upgrade_routes[] = {
    {"GET /ws", RIGHT_NONE, on_stomp, "*"},
    {"GET /mqtt", RIGHT_NONE, on_mqtt, "*"},
    {0},
};
