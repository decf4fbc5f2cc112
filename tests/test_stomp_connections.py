"""STOMP's frames, versions and heart-beats, and what bad input is told."""

import queue
import resource
import time
from pathlib import Path

import pytest
import stomp as stomp_py
from harness import BUILD, KIB, PATIENCE
from stomp_clients import stomp, texts, unconnected


@pytest.mark.parametrize("version", ["10", "11", "12"])
def test_stomp_py_sends_receives_and_acknowledges(weir, version):
    got = queue.Queue()
    listener = stomp_py.ConnectionListener()
    listener.on_message = listener.on_receipt = listener.on_error = got.put
    connection = getattr(stomp_py, f"Connection{version}")([("127.0.0.1", weir.port("stomp"))])
    connection.set_listener("", listener)
    connection.connect("guest", "guest", wait=True)
    connection.subscribe(destination="/queue/q", id="a:1", ack="client")
    connection.send(destination="/queue/q", body="héllo", headers={"note": "a:b"})
    message = got.get(timeout=PATIENCE)
    assert (message.body, message.headers["note"]) == ("héllo", "a:b")
    names = {"10": ["message-id"], "11": ["message-id", "subscription"], "12": ["ack"]}[version]
    connection.ack(*(message.headers[name] for name in names), receipt="r")
    assert got.get(timeout=PATIENCE).cmd == "RECEIPT"
    connection.disconnect()
    assert stomp(weir.crash()).subscribe("/queue/q").arrived() == []


def test_the_highest_common_version_is_chosen(weir):
    for accepted, chosen in {"1.0,1.1": "1.1", "1.2, 1.0": "1.2", "1.0,2.0": "1.0"}.items():
        assert stomp(weir, accepted).version == chosen
    client = unconnected(weir)
    client.post("STOMP", accept_version="2.0")
    error = client.read()
    assert (error.command, error["version"]) == ("ERROR", "1.0,1.1,1.2")
    assert client.rest().strip() == b""


def test_frames_as_people_type_them_and_cut_anywhere(weir):
    consumer, client = stomp(weir).subscribe("/queue/q"), unconnected(weir)
    typed = b"\r\nconnect\r\n\r\n\0\r\n\nSEND\r\ndestination: /queue/q \r\ndestination:/queue/r\r\nn: 1\r\n\r\nbody\0\0"
    for byte in typed + b"SEND\ndestination:q\ncontent-length:3\n\na\0b\0":
        client.write(bytes([byte]))
        time.sleep(0.0005)
    first, second = consumer.message(), consumer.message()
    assert (first.body, first["n"], second.body) == (b"body", "1", b"a\0b")


def test_a_header_stays_one_header_in_every_version(weir):
    consumers = {version: stomp(weir, version).subscribe("/topic/t") for version in ("1.0", "1.1", "1.2")}
    stomp(weir).do("SEND", headers={"a:b": "c:d\\e\nforged:1"}, destination="/topic/t")
    for version, consumer in consumers.items():
        headers = consumer.message().headers
        assert "forged" not in headers
        assert headers["a\\cb"] == "c:d\\e\\nforged:1" if version == "1.0" else headers["a:b"] == "c:d\\e\nforged:1"


def test_large_bodies_with_and_without_a_length(weir):
    client, body = stomp(weir), b"x" * (3000 * KIB)
    consumer = stomp(weir).subscribe("/queue/q").subscribe("/topic/t", id="t")
    client.write(b"SEND\ndestination:/queue/q\n\n" + body + b"\0")
    client.send("/topic/t", body)
    assert [consumer.message().body == body for _ in range(2)] == [True, True]


def test_bad_frames_get_an_error_and_then_the_close(unstarted):
    weir = unstarted.start("stomp.max_message=1KiB")
    cases = {
        b"FROB\n\n\0": "unknown command 'FROB'",
        b"POST /a/long/path HTTP/1.1": "unknown command 'POST /a/long/pat'",
        b"SEND\nno colon\n\n\0": "'no colon' has no colon",
        b"SEND\ndestination:q\n\0": "before the empty line",
        b"SEND\ncontent-length:-1\n\n": "content-length must be a whole number",
        b"SEND\ncontent-length:1\n\nab\0": "no zero byte follows the 1 bytes",
        b"SEND\ncontent-length:1025\n\n": "1024 bytes (stomp.max_message)",
        b"SEND\n\n" + b"x" * 1025: "1024 bytes (stomp.max_message)",
        b"SEND\n" + b"a:b\n" * 1001: "1000 headers",
        b"SEND\na:" + b"b" * 64 * KIB: "headers may take 65536 bytes",
    }
    for data, cause in cases.items():
        client = stomp(weir)
        client.write(data)
        assert cause in client.read()["message"]
        assert client.rest().strip() == b""
    client = unconnected(weir)
    assert "must be CONNECT" in client.refusal("SEND", destination="q")
    assert client.rest().strip() == b""


def test_bad_commands_get_an_error_and_have_no_effect(weir):
    client = stomp(weir).subscribe("/queue/q")
    send, subscribe = {"destination": "q"}, {"destination": "q", "id": "new"}
    cases = [
        ("SEND", {}, "needs a destination"),
        ("SEND", {"destination": "q,/queue/"}, "1 to 255 bytes"),
        ("SEND", {"destination": "q," + "x" * 256}, "1 to 255 bytes"),
        ("SEND", {"destination": "q,/queue/a.>"}, "wildcard"),
        ("SEND", {"destination": "q," * 1001}, "1000 names"),
        ("SEND", {"destination": "/temp-topic/t"}, "no temporary topics"),
        ("SEND", send | {"priority": "high"}, "priority must be"),
        ("SEND", send | {"expires": "soon"}, "expires must be"),
        ("SEND", send | {"persistent": "yes"}, "persistent must be"),
        ("SEND", send | {"n" * 256: ""}, "name may have 255 bytes"),
        ("SEND", send | {"AMQ_SCHEDULED_CRON": "* * * * *"}, "AMQ_SCHEDULED_CRON"),
        ("SEND", send | {"AMQ_SCHEDULED_DELAY": "-1"}, "AMQ_SCHEDULED_DELAY must be"),
        ("SEND", send | {"transaction": "t"}, "no transaction 't'"),
        ("SUBSCRIBE", send, "needs an id"),
        ("SUBSCRIBE", subscribe | {"id": "s"}, "already a subscription 's'"),
        ("SUBSCRIBE", subscribe | {"destination": "q?consumer.exclusive=true"}, "options in a destination"),
        ("SUBSCRIBE", subscribe | {"ack": "manual"}, "ack must be"),
        ("SUBSCRIBE", subscribe | {"activemq.prefetchSize": "0"}, "activemq.prefetchSize must be"),
        ("SUBSCRIBE", subscribe | {"browser": "true"}, "browser"),
        ("SUBSCRIBE", subscribe | {"activemq.subscriptionName": "d"}, "needs a client-id"),
        ("SUBSCRIBE", subscribe | {"selector": "a = = 1"}, "invalid selector: expected a name or a value"),
        ("SUBSCRIBE", subscribe | {"selector": "(" * 200}, "nested more than 100 deep"),
        ("SUBSCRIBE", subscribe | {"selector": "a" * 40000}, "may have 32768"),
        ("UNSUBSCRIBE", {"id": "new"}, "no subscription 'new'"),
        ("ACK", {"id": "1@s"}, "no message '1@s'"),
        ("NACK", {}, "need an id"),
        ("BEGIN", {}, "needs a transaction"),
        ("COMMIT", {"transaction": "t"}, "no transaction 't'"),
        ("CONNECT", {}, "has had its CONNECT"),
    ]
    for command, headers, cause in cases:
        assert cause in client.refusal(command, headers=headers)
    assert texts(client.send("q", "usable").arrived()) == ["usable"]


def test_a_client_id_is_used_by_one_connection_at_a_time(weir):
    first, second = stomp(weir, client_id="c"), unconnected(weir)
    assert "'c' is already connected" in second.refusal("CONNECT", client_id="c")
    first.leave()
    stomp(weir, client_id="c")


def test_heart_beats_go_both_ways(weir):
    client = stomp(weir, heart_beat="500,100")
    assert client.connected["heart-beat"] == "100,500"
    for _ in range(13):  # Longer than two of its own beats.
        assert client.take(1) == b"\n"
        client.write(b"\n")
    client.arrived()
    assert client.read()["message"] == "two heart-beats were missed"
    assert client.rest().strip() == b""


def test_a_stopping_broker_says_so(weir):
    client = stomp(weir)
    weir.stop()
    assert "shutting down" in client.read()["message"]


@pytest.mark.skipif("sanitize" in BUILD.name, reason="a sanitizer pads each allocation")
def test_an_idle_subscriber_costs_under_2_kib(weir):
    def rss():
        return int(Path(f"/proc/{weir.process.pid}/statm").read_text().split()[1]) * resource.getpagesize()

    def open_some(count):
        for _ in range(count):
            stomp(weir, heart_beat="60000,60000").subscribe("/topic/t")

    open_some(100)
    before = rss()
    open_some(800)
    assert rss() - before < 800 * 2 * KIB


def test_an_ack_that_copies_the_message_s_content_length_counts(weir):
    """As PHP's client sends it: rabbitmq-stomp, pull request 18."""
    for version in ("1.0", "1.2"):
        client = stomp(weir, version).subscribe("q", ack="client").send("q", "a body")
        client.do("ACK", headers=client.message().headers).leave()
    assert stomp(weir).subscribe("q").arrived() == []
