"""Publishing, fetching, browsing, following and tracing over HTTP."""

import base64
import itertools
import json
import random

import pulsar
import pytest
from harness import until
from http_client import Api, bodies, events, segment


def test_what_is_published_outlives_a_crash_until_it_is_acknowledged(weir, api):
    assert api.post("/v1/topics/t/messages", "one")["first_offset"] == 0
    api.post("/v1/topics/t/messages", b"two\r\n\nlast", format="lines")
    fetched = api.fetch("t", count=2)
    assert bodies(fetched["messages"]) == ["one", "two"]
    assert api.post(f"/v1/leases/{fetched['lease']}/ack", tags="1") == {"settled": 1, "held": 1}
    api = Api(weir.crash())
    messages = api.fetch("t", count=9)["messages"]
    assert bodies(messages) == ["two", "", "last"]
    assert messages[0]["redelivered"]
    api.refusal(410, "POST", f"/v1/leases/{fetched['lease']}/ack")


def test_any_bytes_come_back_as_they_went(api):
    dice = random.Random(1)
    sent = [b"", b"\0", bytes(range(128)), 'é"\\€😀'.encode() * 2000, b"\xed\xa0\x80"]
    sent += [dice.randbytes(dice.randrange(40)) for _ in range(50)]
    sent += [bytes(dice.choices(b'ab"\\\n\x01 \x7f', k=dice.randrange(40))) for _ in range(50)]
    name = 'a/b é"?%'
    path = f"/v1/topics/{segment(name)}/messages"
    api.post(path, "\n".join(json.dumps({"body_base64": base64.b64encode(b).decode()}) for b in sent), format="json")
    shown = api.all(path, limit=40)
    api.post("/v1/topics/copy/messages", "".join(json.dumps(each, indent=1) for each in shown), format="json")
    copies = api.fetch("copy", count=1000)["messages"]
    assert [m["body"].encode() if "body" in m else base64.b64decode(m["body_base64"]) for m in copies] == sent
    assert api.get("/v1/topics", search="É".lower())["items"][0]["name"] == name


def test_keys_headers_and_properties_cross_protocols(api, ch, r):
    message = {"body": "x", "key": "k", "headers": {"n": 1, "deep": {"a": [True, None]}}, "properties": {"priority": 3}}
    api.post("/v1/topics/t/messages", message, format="json")
    api.request("POST", "/v1/topics/t/messages", "{}", {"Content-Type": "application/json"}, header=["a:b:c"])
    assert api.get("/v1/topics/t/messages")["items"][0].items() >= message.items()
    first, second = (ch.basic_get("t", True)[1] for _ in range(2))
    assert (first.priority, first.headers) == (3, {"x-key": "k"} | message["headers"])
    assert (second.content_type, second.headers) == ("application/json", {"a": "b:c"})
    r.xadd("s", {"body": "from redis", "key": "k", "extra": "1"})
    (fetched,) = api.fetch("s", subscription="mine")["messages"]
    assert (fetched["body"], fetched["key"], fetched["headers"]) == ("from redis", "k", {"extra": "1"})


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ("{", "not JSON"),
        ('{"bdy": "x"}', "'bdy'"),
        ('{"body": 1}', "'body' must be a string"),
        ('{"body_base64": "*"}', "base64"),
        ('{"body": "x", "properties": {"expiration": "soon"}}', "expiration"),
        ('{"body": "x", "headers": ' + '{"a":' * 40 + "1" + "}" * 41, "nested"),
    ],
)
def test_one_wrong_message_publishes_none(api, wrong, cause):
    said = api.refusal(400, "POST", "/v1/topics/t/messages", '{"body": "x"}\n' * 600 + wrong, format="json")
    assert "message 601" in said
    assert cause in said
    assert api.get("/v1/topics")["total"] == 0


def test_a_full_queue_says_how_much_it_took(api):
    api.put("/v1/topics/t", {"arguments": {"x-max-length": 2, "x-overflow": "reject-publish"}})
    reply = api.request("POST", "/v1/topics/t/messages", "a\nb\nc\nd", format="lines")
    assert (reply.status, reply.json["published"], api.drain("t")) == (429, 2, ["a", "b"])


def test_a_long_run_goes_through_in_order_with_one_ack_a_batch(weir, api):
    lines = b"".join(b"%d %s\n" % (i, b"x" * 200) for i in range(60000))
    assert api.post("/v1/topics/t/messages", lines, format="lines")["published"] == 60000
    api = Api(weir.restart())
    got, lease = [], ""
    while len(got) == 0 or lease:
        reply = api.request("POST", "/v1/topics/t/fetch", format="lines", count=10000, ack=lease)
        assert reply.body.count(b"\n") == int(reply.headers["Weir-Count"])
        got.append(reply.body)
        lease = reply.headers.get("Weir-Lease", "")
    assert b"".join(got) == lines
    assert api.get("/v1/topics/t")["messages"] == 0


def test_each_way_of_settling(api):
    api.publish("t", *"abcd")
    lease = "/v1/leases/" + api.fetch("t", count=4)["lease"]
    api.refusal(400, "POST", lease + "/ack", tags="1,x")
    api.post(lease + "/extend", lease_ms=60000)
    for tag, way in enumerate(["ack", "nack", "release", "reject"], 1):
        assert api.post(f"{lease}/{way}", tags=tag) == {"settled": 1, "held": 4 - tag}
    again = api.fetch("t", count=9, lease_ms=30)["messages"]
    assert [(m["body"], m["deliveries"]) for m in again] == [("b", 2), ("c", 1)]
    assert api.browse("weir.dead-letters") == ["d"]
    assert api.fetch("t", wait_ms=30000)["messages"][0]["deliveries"] == 3


def test_lines_that_were_stored_together_stay_apart_for_everyone(weir, api, ch, r):
    sent = ["a", "b", "x" * 40000, *map(str, range(5000))]
    api.publish("t", *sent)
    lease = api.fetch("t", count=9)["lease"]
    assert api.post(f"/v1/leases/{lease}/ack", tags="2,5-6,99") == {"settled": 3, "held": 6}
    assert ch.basic_get("t", True)[2] == b"6"
    assert r.xrevrange("t", count=1)[0][1] == {"body": "4999"}
    api.publish("sync", "x")
    assert Api(weir.crash()).drain("t")[:7] == ["a", sent[2], "0", "3", "4", "5", "7"]


def test_waiting_fetches_share_what_comes_and_one_that_left_takes_nothing(weir, api):
    assert api.fetch("t", wait_ms=20) == {"messages": [], "lease": None}
    waiting = [Api(weir) for _ in range(3)]
    for each in waiting:
        each.send("POST", "/v1/topics/t/fetch", wait_ms=30000)
    until(lambda: api.get("/v1/status")["connections"] == 4)
    waiting.pop(0).connection.close()
    until(lambda: api.get("/v1/connections")["total"] == 3)
    api.publish("t", "a", "b")
    assert sorted(e.reply("POST", "/v1/topics/t/fetch").json["messages"][0]["body"] for e in waiting) == ["a", "b"]
    waiting[0].send("POST", "/v1/topics/t/fetch", wait_ms=30000, subscription="s", from_="latest")
    until(lambda: api.get("/v1/topics/t")["subscriptions"] == 2)
    api.delete("/v1/topics/t")
    assert waiting[0].reply("POST", "/v1/topics/t/fetch").status == 404


def test_fetching_leaves_alone_what_others_own(api, ch, r):
    ch.queue_declare("mine", exclusive=True)
    r.xgroup_create("s", "g", mkstream=True)
    assert "exclusive" in api.refusal(409, "POST", "/v1/topics/mine/fetch")
    assert "Redis" in api.refusal(409, "POST", "/v1/topics/s/fetch", subscription="g")


def test_browsing_consumes_nothing(api):
    api.put("/v1/topics/t", {"kind": "stream"})
    api.publish("t", *range(7), "ééé")
    api.post(f"/v1/leases/{api.fetch('t', count=4)['lease']}/ack", tags="1,3-4")
    assert bodies(api.all("/v1/topics/t/messages", limit=3, order="newest")) == ["ééé", *"6543210"]
    assert bodies(api.all("/v1/topics/t/messages", limit=2, subscription="default")) == [*"1456", "ééé"]
    (cut,) = api.get("/v1/topics/t/messages", from_=7, max_body=3)["items"]
    assert (cut["body"], cut["size"], cut["truncated"]) == ("é", 6, True)
    assert api.browse("t", time_ms=cut["time_ms"] + 1) == []
    assert api.get("/v1/topics/t").items() >= {"backlog": 5, "ready": 4, "pending": 1, "acknowledged": 3}.items()


def test_a_follower_sees_what_a_consumer_takes_at_once_and_can_resume(weir, api, ch):
    stream = events(weir, "/v1/topics/t/events")
    ch.queue_declare("t", durable=True)
    tag = ch.basic_consume("t", lambda *_: None, auto_ack=True)
    api.publish("t", "a", "b")
    assert [(e["id"], e["data"]["body"]) for e in itertools.islice(stream, 2)] == [("0", "a"), ("1", "b")]
    ch.basic_cancel(tag)
    api.publish("t", *["x" * 1000] * 3000)
    resumed = events(weir, "/v1/topics/t/events", {"Last-Event-ID": "0"})
    assert next(resumed) == {"event": "gap", "data": {"from": 1, "count": 1}}
    for each in (stream, resumed):
        assert [int(e["id"]) for e in itertools.islice(each, 3000)] == list(range(2, 3002))


def test_channels_both_ways(weir, api, r):
    streams = [events(weir, f"/v1/channels/{segment(n)}/events", match=m) for n, m in [("a.b", "name"), ("#", "words")]]
    r.publish("a.b", "from redis")
    assert api.post("/v1/channels/a.b/messages", "from http") == {"published": 1, "unroutable": 0}
    for stream in streams:
        heard = [(e["data"]["channel"], e["data"]["body"]) for e in itertools.islice(stream, 2)]
        assert heard == [("a.b", "from redis"), ("a.b", "from http")]


def test_a_trace_follows_a_message_through_each_state_to_its_redrive(api):
    definition = {"delivery-limit": 1, "delayed-retry-min": 300, "dead-letter-topic": "dead"}
    api.put("/v1/policies/p", {"pattern": "^t$", "definition": definition})
    message_id = api.publish("t", "a", "b")["last_id"]
    api.put("/v1/topics/t/subscriptions/audit")
    assert api.trace("t", message_id)["default"] == {"name": "default", "state": "waiting", "deliveries": 0, "ahead": 1}
    lease = api.fetch("t", consumer="worker-1")["lease"]
    held = api.trace("t", 0)["default"]
    assert (held["state"], held["holder"]["name"], held["holder"]["protocol"]) == ("pending", "worker-1", "HTTP")
    assert api.drain("t") == ["b"]
    api.post(f"/v1/leases/{lease}/nack")
    assert api.trace("t", 0)["default"]["state"] == "delayed"
    api.post(f"/v1/leases/{api.fetch('t', wait_ms=30000)['lease']}/nack")
    api.post("/v1/topics/t/purge", subscription="audit")
    dead, purged = (api.trace("t", 0)[name] for name in ("default", "audit"))
    assert (dead["state"], dead["reason"]) == ("dead_lettered", "delivery_limit")
    assert dead["dead_letter"] == {"topic": "dead", "offset": 0}
    assert (purged["state"], purged["reason"]) == ("dropped", "purged")
    assert api.trace("t", 1)["default"]["state"] == "acknowledged"
    assert [each["name"] for each in api.all("/v1/topics", dead_letters=True)] == ["dead"]
    assert api.post("/v1/topics/dead/redrive") == {"moved": 1, "left": 0}
    assert (api.drain("t"), api.drain("t", subscription="audit")) == (["a"], [])


def test_a_trace_names_the_holder_in_each_protocol(api, ch, r, pc):
    api.publish("t", "x")
    ch.basic_consume("t", lambda *_: None, consumer_tag="rabbit")
    r.xgroup_create("t", "g", "0")
    r.xreadgroup("g", "red", {"t": ">"})
    pc.subscribe("t", "p", consumer_name="star", initial_position=pulsar.InitialPosition.Earliest).receive()
    holders = {name: each["holder"]["name"] for name, each in api.trace("t", 0).items()}
    assert holders == {"default": "rabbit", "g": "red", "p": "star"}
    assert {c["subscription"]: (c["name"], c["pending"]) for c in api.all("/v1/topics/t/consumers")} == {
        name: (holder, 1) for name, holder in holders.items()
    }


def test_a_trace_never_calls_acknowledged_what_was_not(weir, api, r):
    r.xadd("s", {"body": "a"})
    r.xgroup_create("s", "g", "0")
    r.xtrim("s", 0, approximate=False)
    assert api.trace("s", 0)["g"]["reason"] == "trimmed"
    api.publish("t", "a", ttl_ms=1)
    until(lambda: api.trace("t", 0)["default"].get("reason") == "expired")
    api.put("/v1/topics/t/subscriptions/late", from_="latest")
    assert api.trace("t", 0)["late"]["state"] == "finished"
    api = Api(weir.restart())
    assert {api.trace("t", 0)["default"]["state"], api.trace("s", 0)["g"]["state"]} == {"finished"}
    api.refusal(404, "GET", "/v1/topics/t/messages/1/trace")


def test_a_seek_replays_and_an_older_lease_cannot_take_from_it(api, r):
    api.put("/v1/topics/t", {"kind": "stream"})
    api.publish("t", *"abc")
    lease = api.fetch("t", count=2)["lease"]
    assert api.post("/v1/topics/t/subscriptions/default/seek", to="earliest")["ready"] == 3
    api.post(f"/v1/leases/{lease}/nack")
    assert api.drain("t") == [*"abc"]
    r.xgroup_create("t", "g", "$")
    api.post("/v1/topics/t/subscriptions/g/seek", to=1)
    assert len(r.xreadgroup("g", "c", {"t": ">"})[0][1]) == 2
    api.refusal(400, "POST", "/v1/topics/t/subscriptions/g/seek")


def test_a_stream_can_be_copied_after_a_publish_of_many_lines(api, r):
    r.xadd("s", {"body": "first"})
    api.publish("s", *range(100))
    assert r.copy("s", "copy")
    assert r.xrange("copy") == r.xrange("s")
