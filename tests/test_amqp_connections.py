"""Handshakes, heartbeats, and the errors that close a channel or a connection."""

import struct

import pika
import pytest
from amqp_clients import (
    HEADER,
    Consumer,
    bare,
    channel,
    closed_with,
    declare,
    depth,
    drain,
    exists,
    frame,
    get,
    header_frame,
    method_frame,
    publication,
    publish,
    sync,
    unopened,
    x,
)
from harness import KIB, until
from pika.spec import Basic, Channel, Connection, Queue

HEARTBEAT = frame(8, 0, b"")
PUBLISH = method_frame(Basic.Publish(0, "", "q"))


@pytest.mark.parametrize("mechanism", ["PLAIN", "AMQPLAIN"])
def test_the_handshake_says_what_clients_may_rely_on(weir, mechanism):
    w = bare(weir, mechanism=mechanism)
    assert w.start.server_properties["product"] == "weir"
    assert {name for name, on in w.start.server_properties["capabilities"].items() if on} == {
        *("publisher_confirms", "exchange_exchange_bindings", "basic.nack", "consumer_cancel_notify"),
        *("connection.blocked", "consumer_priorities", "authentication_failure_close", "per_consumer_qos"),
        "direct_reply_to",
    }
    assert (w.tune.channel_max, w.tune.frame_max, w.tune.heartbeat) == (2047, 131072, 60)
    assert w.ask(Connection.Close(200, "", 0, 0), 0).NAME == "Connection.CloseOk"
    assert w.rest() == b""


@pytest.mark.parametrize("greeting", [b"AMQP\0\1\0\0", b"GET / HTTP/1.1\r\n\r\n"], ids=["amqp 1.0", "http"])
def test_another_protocol_is_told_which_one_this_is(weir, greeting):
    w = unopened(weir)
    w.write(greeting)
    assert w.rest() == HEADER


def test_nothing_can_be_done_before_the_handshake_ends(weir):
    w = unopened(weir)
    w.write(HEADER)
    w.method()
    assert w.ask(Channel.Open()).reply_code == 505


def test_vhosts_share_nothing(weir, ch):
    other = channel(weir, "other")
    ch.exchange_declare("only-here", durable=True)
    for each, name in ((ch, "root"), (other, "other")):
        declare(each, "q")
        each.queue_bind("q", "amq.topic", "#")
        publish(each, "k", name, exchange="amq.topic")
    assert not exists(other, exchange="only-here")
    weir.crash()
    assert [drain(channel(weir, vhost), "q") for vhost in ("/", "other")] == [["root"], ["other"]]


def test_heartbeats_keep_a_client_and_silence_loses_it(weir, ch):
    declare(ch, "q")
    publish(ch, "q", "held")
    beating, mute = bare(weir, heartbeat=1), bare(weir, heartbeat=1)
    mute.get("q")
    while not depth(ch, "q"):
        assert beating.take(len(HEARTBEAT)) == HEARTBEAT
        beating.write(HEARTBEAT)
    assert mute.rest().startswith(HEARTBEAT * 2)
    assert "missed two heartbeats" in weir.log
    assert beating.ask(Basic.Qos()).NAME == "Basic.QosOk"


def test_input_may_stop_at_any_byte(weir, ch):
    declare(ch, "q")
    w = bare(weir).confirming()
    for byte in PUBLISH + header_frame(4) + frame(3, 1, b"ab") + HEARTBEAT + frame(3, 1, b"cd"):
        w.write(bytes([byte]))
        sync(ch)
    assert w.confirms(1) == [True]
    assert drain(ch, "q") == ["abcd"]


def test_bodies_are_cut_to_the_frame_size_of_the_consumer(weir, ch):
    declare(ch, "q")
    w = bare(weir, frame_max=4096).consume("q")
    for size in (0, 4088, 4089, 2 * 4088, 300_000):
        body = bytes(number % 251 for number in range(size))
        publish(ch, "q", body)
        assert (w.method().NAME, w.frame().body_size) == ("Basic.Deliver", size)
        for start in range(0, size, 4088):
            assert w.frame().fragment == body[start : start + 4088]


CHANNEL_ERRORS = {
    "404 no queue 'none' in vhost '/'": [
        lambda ch: depth(ch, "none"),
        lambda ch: get(ch, "none"),
        lambda ch: Consumer(ch, "none"),
        lambda ch: ch.queue_purge("none"),
        lambda ch: ch.queue_bind("none", "e"),
    ],
    "404 no exchange 'none' in vhost '/'": [
        lambda ch: ch.exchange_declare("none", passive=True),
        lambda ch: publish(ch, "q", 1, exchange="none"),
        lambda ch: ch.queue_bind("q", "none"),
        lambda ch: ch.exchange_bind("none", "e"),
    ],
    "405 cannot obtain exclusive access to locked queue 'private' in vhost '/'": [
        lambda ch: ch.queue_declare("private", exclusive=True),
        lambda ch: depth(ch, "private"),
        lambda ch: Consumer(ch, "private"),
        lambda ch: ch.queue_bind("private", "e"),
        lambda ch: ch.queue_delete("private"),
    ],
    "403 queue name 'amq.q' contains reserved prefix 'amq.*'": [lambda ch: declare(ch, "amq.q")],
    "403 exchange name 'amq.e' contains reserved prefix 'amq.*'": [lambda ch: ch.exchange_declare("amq.e")],
    "403 deletion of system exchange 'amq.topic'": [lambda ch: ch.exchange_delete("amq.topic")],
    "403 operation not permitted on the default exchange": [lambda ch: ch.queue_bind("q", "")],
    "403 cannot publish to internal exchange 'inner'": [lambda ch: publish(ch, "", 1, exchange="inner")],
    "403 queue 'busy' in vhost '/' in exclusive use": [lambda ch: Consumer(ch, "busy", exclusive=True)],
    "406 inequivalent arg 'x-message-ttl' for queue 'q' in vhost '/'": [lambda ch: declare(ch, "q", message_ttl=1)],
    "406 inequivalent arg 'x-queue-type' for queue 'q'": [lambda ch: declare(ch, "q", queue_type="quorum")],
    "406 inequivalent arg 'durable' for queue 'q'": [lambda ch: ch.queue_declare("q")],
    "406 inequivalent arg 'type' for exchange 'e'": [lambda ch: ch.exchange_declare("e", "topic")],
    "406 unknown exchange type 'odd'": [lambda ch: ch.exchange_declare("new", "odd")],
    "406 invalid arg 'x-message-ttl' for queue 'new'": [
        lambda ch: declare(ch, "new", message_ttl=-1),
        lambda ch: declare(ch, "new", message_ttl="1"),
    ],
    "406 invalid property 'auto-delete' for queue 'new'": [
        lambda ch: ch.queue_declare("new", durable=True, auto_delete=True, arguments=x(queue_type="quorum"))
    ],
    "406 invalid expiration 'soon'": [lambda ch: publish(ch, "q", 1, expiration="soon")],
    "406 unknown delivery tag 7": [
        lambda ch: ch.basic_ack(7),
        lambda ch: ch.basic_nack(7, multiple=True),
        lambda ch: ch.basic_reject(7),
    ],
    "406 queue 'busy' in vhost '/' in use": [lambda ch: ch.queue_delete("busy", if_unused=True)],
    "406 queue 'q' in vhost '/' not empty": [lambda ch: ch.queue_delete("q", if_empty=True)],
    "406 exchange 'e' in vhost '/' in use": [lambda ch: ch.exchange_delete("e", if_unused=True)],
    "406 channel is not transactional": [lambda ch: ch.tx_commit(), lambda ch: ch.tx_rollback()],
    "406 cannot switch from tx to confirm mode": [lambda ch: (ch.tx_select(), ch.confirm_delivery())],
    "406 cannot switch from confirm to tx mode": [lambda ch: (ch.confirm_delivery(), ch.tx_select())],
    "406 fast reply consumer does not exist": [lambda ch: publish(ch, "q", 1, reply_to="amq.rabbitmq.reply-to")],
    "406 reply consumer cannot acknowledge": [lambda ch: Consumer(ch, "amq.rabbitmq.reply-to")],
}
CODE_NAMES = {"403": "ACCESS_REFUSED", "404": "NOT_FOUND", "405": "RESOURCE_LOCKED", "406": "PRECONDITION_FAILED"}


@pytest.mark.parametrize("error", CHANNEL_ERRORS)
def test_a_mistake_closes_only_its_channel_whose_messages_go_back(weir, ch, error):
    other = channel(weir)
    other.queue_declare("private", exclusive=True)
    other.exchange_declare("e")
    other.exchange_declare("inner", internal=True)
    declare(other, "q")
    other.queue_bind("q", "e")
    declare(other, "busy")
    Consumer(other, "busy")
    publish(other, "q", "first", "second")
    code, text = error.split(" ", 1)
    for mistake in CHANNEL_ERRORS[error]:
        doomed = ch.connection.channel()
        assert get(doomed, "q").body == b"first"
        with closed_with(int(code), f"{CODE_NAMES[code]} - {text}"):
            mistake(doomed)
            sync(doomed)
        until(lambda: depth(ch, "q") == 2)


def test_an_error_names_the_method(weir, ch):
    """Spring knows an exclusive consumer by 403 on 60/20, and the word."""
    declare(ch, "q")
    Consumer(ch, "q", exclusive=True)
    close = bare(weir).ask(Basic.Consume(0, "q"))
    assert (close.NAME, close.reply_code, close.class_id, close.method_id) == ("Channel.Close", 403, 60, 20)
    assert "exclusive" in close.reply_text


def test_what_looks_like_a_mistake_and_is_not(ch):
    declare(ch, "q")
    publish(ch, "q", "kept")
    assert ch.queue_delete("none").method.message_count == 0
    ch.exchange_delete("none")
    ch.queue_unbind("q", "amq.direct", "never bound")
    declare(ch, "q", unheard_of=1)
    declare(ch, "q", queue_type="classic")
    declare(ch, "hinted", queue_mode="lazy", queue_version=2, queue_leader_locator="balanced")
    assert drain(ch, "q") == ["kept"]


BAD_FRAMES = {
    "no end mark": (501, method_frame(Basic.Qos())[:-1] + b"\0"),
    "unknown type": (501, frame(9, 1, b"")),
    "too large, by its length alone": (501, struct.pack(">BHI", 3, 1, 1 << 30)),
    "no room for a method": (501, frame(1, 1, b"\0")),
    "heartbeat on a channel": (501, frame(8, 1, b"")),
    "body longer than promised": (501, PUBLISH + header_frame(1) + frame(3, 1, b"ab")),
    "arguments cut short": (502, frame(1, 1, method_frame(Queue.Declare(0, "name"))[7:-4])),
    "unknown type in a table": (502, method_frame(Queue.Declare(0, "n", arguments={"k": "v"})).replace(b"kS", b"k?")),
    "second handshake": (503, method_frame(Connection.Open("/"), 0)),
    "unopened channel": (504, method_frame(Basic.Qos(), 2)),
    "channel opened twice": (504, method_frame(Channel.Open())),
    "body out of the blue": (505, frame(3, 1, b"ab")),
    "body without a header": (505, PUBLISH + frame(3, 1, b"ab")),
    "method within content": (505, PUBLISH + header_frame(4) + frame(3, 1, b"ab") + PUBLISH),
    "channel above the agreed": (530, method_frame(Channel.Open(), 101)),
    "consumer tag used twice": (530, 2 * method_frame(Basic.Consume(0, "q", "tag", nowait=True))),
    "unknown method": (540, frame(1, 1, struct.pack(">HH", 60, 999))),
    "immediate": (540, method_frame(Basic.Publish(0, "", "q", immediate=True))),
    "prefetch size": (540, method_frame(Basic.Qos(prefetch_size=1))),
}


@pytest.mark.parametrize("name", BAD_FRAMES)
def test_a_bad_frame_closes_the_connection_whose_messages_go_back(weir, ch, name):
    code, data = BAD_FRAMES[name]
    declare(ch, "q")
    publish(ch, "q", "held")
    w = bare(weir)
    w.get("q")
    w.write(data)
    close = w.method()
    assert (close.NAME, close.reply_code) == ("Connection.Close", code)
    assert w.rest() == b""
    assert get(ch, "q").method.redelivered
    assert depth(ch, "q") == 0


def test_a_connection_that_is_being_closed_is_given_nothing_more(weir, ch):
    declare(ch, "q")
    w = bare(weir).consume("q", no_ack=True)
    w.write(publication("q", b"kept") + frame(9, 1, b""))
    assert w.method().reply_code == 501
    assert w.rest() == b""
    assert drain(ch, "q") == ["kept"]


def test_too_large_a_message_is_refused_before_its_body_comes(unstarted):
    weir = unstarted.start("amqp.max_message=1KiB")
    declare(channel(weir), "q")
    w = bare(weir).confirming()
    w.write(publication("q", bytes(KIB)) + PUBLISH + header_frame(KIB + 1))
    assert w.confirms(1) == [True]
    close = w.method()
    assert (close.NAME, close.reply_code) == ("Channel.Close", 406)
    assert "amqp.max_message" in close.reply_text
    w.write(frame(3, 1, bytes(KIB + 1)) + method_frame(Channel.CloseOk()))
    assert w.ask(Channel.Open()).NAME == "Channel.OpenOk"
    assert w.ask(Queue.Declare(0, "q", passive=True)).message_count == 1


def test_malformed_headers_never_reach_a_consumer(weir, ch):
    declare(ch, "q")
    w = bare(weir)
    w.write(publication("q", b"x", headers={"k": "v"}).replace(b"kS", b"k?"))
    assert w.method().reply_code == 406
    assert depth(ch, "q") == 0


def test_channels_may_interleave_their_content(weir, ch):
    declare(ch, "q")
    w = bare(weir).confirming()
    w.ask(Channel.Open(), 2)
    second = method_frame(Basic.Publish(0, "", "q"), 2) + pika.frame.Header(2, 2, pika.BasicProperties()).marshal()
    w.write(PUBLISH + header_frame(2) + frame(3, 1, b"a") + second + frame(3, 2, b"cd") + frame(3, 1, b"b"))
    assert w.confirms(1) == [True]
    assert drain(ch, "q") == ["cd", "ab"]


def test_a_broker_that_stops_says_so(weir):
    w = bare(weir)
    weir.stop()
    close = w.method()
    assert (close.NAME, close.reply_code, close.class_id) == ("Connection.Close", 320, 0)
