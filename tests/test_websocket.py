"""WebSocket on the HTTP port, frame by frame. test_browser.py has the clients that pages use."""

import os

import paho.mqtt.client as paho
import pytest
from certificates import Authority
from harness import MIB, until
from resp import client, silent
from websocket_client import BINARY, CLOSE, CONNECT, LAST, MORE, PING, PONG, TEXT, Socket, frame, send_frame

MQTT_CONNECT = b"\x10\x0d\0\x04MQTT\x04\x02\0\0\0\x01a"


@pytest.fixture(params=["ws", "wss"])
def either(request, unstarted, tmp_path):
    """A STOMP connection, with and without TLS under it."""
    if request.param == "ws":
        return Socket(unstarted.start()).connect()
    authority = Authority(tmp_path, "authority")
    return Socket(unstarted.start(*authority.issue("broker").settings), context=authority.trusted()).connect()


@pytest.mark.parametrize(
    ("path", "offered", "chosen"),
    [
        ("/ws", "v10.stomp, v12.stomp,v11.stomp", "v12.stomp"),
        ("/ws?t=1", "chat, stomp", "stomp"),
        ("/ws", None, None),
        ("/mqtt", "mqtt", "mqtt"),
        ("/mqtt", "mqttv3.1", "mqttv3.1"),
    ],
)
def test_the_handshake(weir, path, offered, chosen):
    ws = Socket(weir, path, {"Sec-WebSocket-Protocol": offered, "Sec-WebSocket-Extensions": "permessage-deflate"})
    assert ws.status == 101
    assert ws.headers["Sec-WebSocket-Accept"] == "s3pPLMBiTxaQ9kYGzzhZRbK+xOo="  # The example of RFC 6455.
    assert ws.headers.get("Sec-WebSocket-Protocol") == chosen
    assert "Sec-WebSocket-Extensions" not in ws.headers


def test_refused_handshakes_name_their_cause(weir):
    for headers, status, words in [
        ({"Upgrade": None}, 426, "WebSocket"),
        ({"Sec-WebSocket-Version": "8"}, 426, "version 13"),
        ({"Sec-WebSocket-Key": "short"}, 400, "Sec-WebSocket-Key"),
        ({"Sec-WebSocket-Protocol": "mqtt"}, 400, "v12.stomp"),
        ({"Origin": "https://other.example"}, 403, "http.origins"),
        ({"Origin": "null"}, 403, "http.origins"),
        ({"Host": "rebound.example", "Origin": "http://rebound.example"}, 403, "http.hosts"),
    ]:
        ws = Socket(weir, headers=headers)
        assert ws.status == status
        assert words in ws.take(int(ws.headers["Content-Length"])).decode()
    assert Socket(weir, headers={"Origin": "http://localhost"}).status == 101


def test_a_frame_right_behind_the_request(weir):
    assert Socket(weir, early=frame(LAST | TEXT, CONNECT)).read()[1].startswith(b"CONNECTED\n")


def test_each_stomp_frame_is_a_message_and_text_if_it_can_be(either):
    bodies = [b"plain", "é🦫".encode(), b"\xff\xfe", b"a\0\n\nb", b"", b"x" * 65500, os.urandom(3 * MIB)]
    kinds = [TEXT, TEXT, BINARY, TEXT, TEXT, TEXT, BINARY]
    for destination in (b"/queue/q", b"/topic/t"):
        subscribe = b"SUBSCRIBE\nid:%s\ndestination:%s\n\n\0" % (destination, destination)
        either.say(subscribe + b"".join(send_frame(destination, body) for body in bodies), BINARY)
        for body, kind in zip(bodies, kinds, strict=True):
            got_kind, got = either.read()
            assert (got_kind, got[:8], got.partition(b"\n\n")[2]) == (kind, b"MESSAGE\n", body + b"\0\n")


def test_fragments_cut_anywhere_with_pings_between(either, unstarted):
    whole = send_frame(b"/queue/q", "é🦫".encode(), b"receipt:r\n")
    data = frame(TEXT, whole[:-3]) + frame(LAST | PING, b"p") + frame(MORE) + frame(LAST | PONG)
    observer = client(unstarted)
    for byte in data + frame(LAST | MORE, whole[-3:]):
        either.write(bytes([byte]))
        observer.ping()  # So that each byte is read alone.
    assert either.reads(2) == [(PONG, b"p"), (TEXT, b"RECEIPT\nreceipt-id:r\n\n\0\n")]


def test_an_error_frame_comes_before_the_close(either):
    either.say(b"NONSENSE\n\n\0" + b"unread" * 200_000)
    kind, error = either.read()
    assert (kind, error[:6]) == (TEXT, b"ERROR\n")
    assert b"NONSENSE" in error
    assert either.close_code() == 1000


def test_what_came_before_a_close_is_answered(either):
    either.write(
        frame(LAST | TEXT, send_frame(b"/queue/q", b"last", b"receipt:r\n")) + frame(LAST | CLOSE, b"\x0f\xa0")
    )
    assert either.read()[1].startswith(b"RECEIPT\n")
    assert either.close_code() == 4000


def test_a_stopping_broker_says_so(either, unstarted):
    unstarted.stop()
    while (last := either.read())[0] != CLOSE:
        assert last[1].startswith(b"ERROR\n")
    assert last[1] == (1001).to_bytes(2)


def test_a_receipt_waits_for_its_sync_and_heartbeats_do_not(unstarted, disk):
    ws = Socket(unstarted.start())
    ws.say(CONNECT.replace(b"\n\n", b"\nheart-beat:0,100\n\n"))
    assert ws.read()[1].startswith(b"CONNECTED\n")
    disk.set("hold-sync")
    ws.say(send_frame(b"/queue/q", b"body", b"receipt:r\n"))
    until(lambda: disk.count("sync-held"))
    assert ws.reads(2) == [(TEXT, b"\n")] * 2
    disk.release()
    until(lambda: ws.read()[1].startswith(b"RECEIPT\n"))


def test_bad_frames_get_their_close_code(weir):
    for data, code in [
        (b"\x81\x01a", 1002),  # Not masked.
        (frame(LAST | 0x40 | TEXT, b"a"), 1002),
        (frame(LAST | 3), 1002),
        (frame(LAST | 11), 1002),
        (frame(LAST | MORE, b"\n"), 1002),
        (frame(TEXT, b"\n") + frame(LAST | TEXT, b"\n"), 1002),
        (frame(PING), 1002),
        (frame(LAST | PING, b"x" * 126), 1002),
        (b"\x82\xff" + b"\xff" * 12, 1002),
        (frame(LAST | CLOSE, b"\x03"), 1002),
        (frame(LAST | CLOSE, (1005).to_bytes(2)), 1002),
        (frame(LAST | CLOSE, (1000).to_bytes(2) + b"\xff"), 1007),
        (frame(LAST | TEXT, b"SEND\xff"), 1007),
        (frame(LAST | TEXT, b"SEND\xc3"), 1007),
        (frame(LAST | CLOSE), 1000),
    ]:
        ws = Socket(weir).connect()
        ws.write(data)
        assert ws.close_code() == code, data


def test_a_huge_frame_meets_the_protocols_own_limit(weir):
    ws = Socket(weir).connect()
    ws.write(b"\x82\xff" + (1 << 60).to_bytes(8) + bytes(4))
    assert silent(weir, ws)
    ws.write(b"SEND\ndestination:/queue/q\ncontent-length:99999999999\n\n")
    assert ws.read()[1].startswith(b"ERROR\n")


def test_pings_whose_answers_are_never_read(weir):
    ws = Socket(weir).connect()
    ws.write(frame(LAST | PING, b"x" * 125) * 200_000)
    while (last := ws.read())[0] == PONG:
        pass
    assert last[1][:2] == (1008).to_bytes(2)


def test_mqtt_is_binary_and_cut_anywhere(weir):
    ws = Socket(weir, "/mqtt")
    ws.write(frame(LAST | BINARY, MQTT_CONNECT[:5]) + frame(LAST | BINARY, MQTT_CONNECT[5:]))
    assert ws.read() == (BINARY, b"\x20\x02\0\0")
    ws.say(b"text")
    assert ws.close_code() == 1003


def test_paho(weir):
    got, body = [], os.urandom(200_000)
    device = paho.Client(paho.CallbackAPIVersion.VERSION2, protocol=paho.MQTTv5, transport="websockets")
    device.on_message = lambda _, __, message: got.append(message.payload)
    device.on_subscribe = lambda *_: client(weir).publish("sensors.door", body)
    device.connect("127.0.0.1", weir.port("http"))
    device.subscribe("sensors/+")
    until(lambda: device.loop(0.01) or got)
    assert got == [body]
    device.disconnect()
