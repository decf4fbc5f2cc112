"""The dashboard, in Chromium. Each test sets a broker up with real clients for a script in browser/dashboard/."""

import contextlib
import gzip
import urllib.request

import pika
import pytest
from amqp_clients import x
from chromium import in_chromium
from harness import until
from nodes import Cluster


def address(weir):
    return f"http://127.0.0.1:{weir.port('http')}"


def browse(weir, script, **given):
    in_chromium(f"dashboard/{script}.js", url=address(weir), **given)


def hold(ch, queue, count, consumer="worker-1"):
    """Leaves `count` messages pending with a consumer, and returns their tags."""
    tags = []
    ch.basic_qos(prefetch_count=max(count, 1))
    ch.basic_consume(queue, lambda _, method, *__: tags.append(method.delivery_tag), consumer_tag=consumer)
    until(lambda: ch.connection.process_data_events() or len(tags) == count)
    return tags


@pytest.mark.parametrize("path", ["/", "/app.js", "/app.css", "/icon.svg"])
def test_a_file_is_sent_compressed_only_to_those_who_take_that(weir, path):
    def get(encodings):
        request = urllib.request.Request(address(weir) + path, headers={"Accept-Encoding": encodings})
        with urllib.request.urlopen(request) as reply:
            return reply.headers, reply.read()

    (headers, plain), (zipped_headers, zipped) = get("identity"), get("br, gzip")
    assert (headers["Content-Encoding"], zipped_headers["Content-Encoding"]) == (None, "gzip")
    assert gzip.decompress(zipped) == plain != b""
    policy = headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'none';")
    assert policy.endswith("require-trusted-types-for 'script'")
    assert "unsafe" not in policy


def test_live_rates_and_backlog(weir):
    browse(weir, "overview")


def test_topics_subscriptions_and_consumers_among_100_000(weir, r, ch):
    make = "for i = ARGV[1], ARGV[1] + 9999 do redis.call('XADD', string.format('t%06d', i), '*', 'n', i) end"
    for first in range(0, 100_000, 10_000):
        r.eval(make, 0, first)
    for group in "indexers", "mailers":
        r.xgroup_create("events", group, mkstream=True)
    for number in range(2):
        r.xadd("events", {"n": number})
    r.xreadgroup("indexers", "ann", {"events": ">"}, count=1)
    ch.queue_declare("jobs")
    for _ in range(5):
        ch.basic_publish("", "jobs", "job")
    hold(ch, "jobs", 2)
    browse(weir, "topics")


def test_a_key_lights_up_its_path(weir, ch):
    ch.exchange_declare("unrouted", "fanout")
    ch.exchange_declare("orders", "topic", arguments={"alternate-exchange": "unrouted"})
    ch.exchange_declare("notify", "headers")
    ch.exchange_bind("notify", "orders", "*.*.shipped")
    ch.exchange_bind("orders", "notify", arguments={"again": "yes"})
    for queue, exchange, key, arguments in [
        ("eu", "orders", "order.eu.*", {}),
        ("us", "orders", "order.us.*", {}),
        ("audit", "orders", "order.#", {}),
        ("mail", "notify", "", {}),
        ("pdf", "notify", "", {"format": "pdf"}),
        ("strays", "unrouted", "", {}),
    ]:
        ch.queue_declare(queue)
        ch.queue_bind(queue, exchange, key, arguments)
    hold(ch, "eu", 0)
    browse(weir, "routing")


def test_messages_are_browsed_traced_and_redriven(weir, ch):
    ch.queue_declare("failed")
    ch.queue_declare("jobs", arguments=x(dead_letter_exchange="", dead_letter_routing_key="failed"))
    for n in range(40):
        body = f'{{"n":{n},"id":12345678901234567890, "tags":[],"note":"a, \\"b\\": {{c}}"}}'
        ch.basic_publish("", "jobs", body, pika.BasicProperties(headers={"span": 2**60 + 1}))
    ch.basic_get("jobs", auto_ack=True)
    for _ in range(3):
        ch.basic_reject(ch.basic_get("jobs")[0].delivery_tag, requeue=False)
    until(lambda: ch.queue_declare("failed", passive=True).method.message_count == 3)
    ch.basic_publish("", "failed", "never died")
    hold(ch, "jobs", 1)
    browse(weir, "messages")


def test_publishing_by_keyboard(weir, ch):
    ch.queue_declare("greeted")
    ch.queue_declare("other")
    ch.queue_bind("other", "amq.direct", "old")
    browse(weir, "keyboard")
    _, properties, body = ch.basic_get("greetings")
    assert (properties.headers, body.decode()) == ({"lang": "sv", "at": "12:30", "x-key": "ann"}, "hej\ndå")
    assert ch.basic_get("other")[0].routing_key == "old"


def test_text_stays_text_and_fits_a_phone(weir, ch):
    text = "<u>é</u><img src=icon.svg>&amp;\"'/?#%2F+" + "w" * 80
    ch.exchange_declare(text)
    ch.queue_declare(text, arguments=x(delivery_limit=0, queue_type="quorum"), durable=True)
    ch.queue_bind(text, text, text)
    for _ in range(2):
        ch.basic_publish(text, text, text, pika.BasicProperties(headers={text: text}))
    ch.basic_reject(ch.basic_get(text)[0].delivery_tag)
    hold(ch, text, 1, consumer=text)
    browse(weir, "text", text=text)


def test_a_cluster_is_shown_even_without_a_leader(tmp_path):
    with contextlib.closing(Cluster(tmp_path)) as cluster:
        leader, (follower, other) = cluster.start().leader(), cluster.followers()
        nodes = {"leader": leader, "seen_through": follower, "other": other}
        browse(follower, "cluster", **{name: {"id": node.id, "pid": node.process.pid} for name, node in nodes.items()})
