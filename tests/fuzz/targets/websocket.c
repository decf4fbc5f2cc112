/* websocket.c: frames, after the upgrade. Even clients speak STOMP, and odd ones MQTT. */
#include "fuzz.h"

#define UPGRADE(path)                                                                             \
    S("GET " path " HTTP/1.1\r\nHost: localhost\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n" \
      "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nSec-WebSocket-Version: 13\r\n\r\n")

FUZZ(input) {
    const struct entrance entrances[] = {ENTRANCE(http_protocol, http, .opening = UPGRADE("/ws")),
                                         ENTRANCE(http_protocol, http, .opening = UPGRADE("/mqtt"))};
    session_run(input, entrances, COUNT_OF(entrances));
}
