"""Topics, exchanges, namespaces, policies, listings and metrics."""

import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from harness import until
from http_client import Api, segment


def names(items):
    return [item["name"] for item in items]


def test_declaring_twice_is_the_same_or_a_conflict(api, ch):
    queue = {"arguments": {"x-message-ttl": 5000}}
    assert [api.request("PUT", "/v1/topics/q", queue).status for _ in range(2)] == [201, 204]
    ch.queue_declare("q", durable=True, **queue)
    assert "x-message-ttl" in api.refusal(409, "PUT", "/v1/topics/q")
    api.refusal(409, "PUT", "/v1/topics/q", {"kind": "stream"})
    assert "x-overflow" in api.refusal(400, "PUT", "/v1/topics/n", {"arguments": {"x-overflow": "spill"}})
    assert "'durabel'" in api.refusal(400, "PUT", "/v1/topics/n", {"durabel": True})
    assert "line 1" in api.refusal(400, "PUT", "/v1/topics/n", "{")
    assert "amq." in api.refusal(400, "POST", "/v1/topics/amq.x/messages", "x")
    api.put("/v1/exchanges/e", {"type": "fanout"})
    assert "'type'" in api.refusal(409, "PUT", "/v1/exchanges/e", {"type": "topic"})
    api.refusal(403, "DELETE", "/v1/exchanges/amq.topic")
    assert names(api.all("/v1/topics")) == ["q"]


def test_any_protocols_topic_can_be_deleted_under_its_clients(weir, api, r, ch, pc):
    r.xadd("stream", {"a": "b"})
    ch.queue_declare("queue", durable=True)
    ch.queue_bind("queue", "amq.direct")
    ch.basic_consume("queue", lambda *_: None)
    api.put("/v1/topics/parts", {"kind": "topic", "partitions": 2})
    api.publish("queue", "held")
    api.refusal(409, "DELETE", "/v1/topics/parts-partition-0")
    for name in ("stream", "queue", "parts"):
        api.delete(f"/v1/topics/{name}")
    assert not r.exists("stream")
    assert api.all("/v1/exchanges/amq.direct/bindings") == []
    assert Api(weir.crash()).all("/v1/topics") == []


def test_a_namespace_keeps_its_names_apart_and_goes_with_all_it_holds(weir, api):
    api.put("/v1/namespaces/empty")
    for i in range(300):
        api.connection.request("POST", f"/v1/topics/t{i}/messages?namespace=a%2Fb", "x")
        api.connection.getresponse().read()
    api.put("/v1/policies/p", {"pattern": "", "definition": {}}, namespace="a/b")
    assert (api.get("/v1/summary", namespace="a/b")["backlog"], api.get("/v1/summary")["topics"]) == (300, 0)
    api.delete("/v1/namespaces/a%2Fb")
    api.refusal(403, "DELETE", "/v1/namespaces/default")
    for again in (weir.crash, weir.restart):
        api = Api(again())
        assert names(api.all("/v1/namespaces")) == ["default", "empty"]
    assert api.put("/v1/namespaces/a%2Fb")["topics"] == 0
    assert api.all("/v1/policies", namespace="a/b") == []


def test_pages_come_in_order_and_miss_nothing(api):
    dice = random.Random(2)
    all_names = [f"T{dice.getrandbits(40):x}" for _ in range(3000)]
    api.post("/api/definitions", {"queues": [{"name": name} for name in all_names]})
    assert names(api.all("/v1/topics", limit=7, search="tA")) == sorted(n for n in all_names if n.startswith("Ta"))
    for count, name in enumerate(all_names[:3], 1):
        api.publish(name, *range(count))
    page = api.get("/v1/topics", sort="backlog", limit=2)
    api.delete(f"/v1/topics/{all_names[1]}")
    rest = api.get("/v1/topics", sort="backlog", limit=2, cursor=page["next"])
    assert names(page["items"] + rest["items"]) == [*all_names[2::-1], min(all_names[3:])]
    assert (page["total"], rest["total"]) == (3000, 2999)
    assert len({queue["name"] for queue in api.get("/api/queues")}) == 2999
    assert "cursor" in api.refusal(400, "GET", "/v1/topics", cursor="zz")


def test_a_route_is_explained_as_it_would_go(api):
    api.put("/v1/exchanges/orders", {"type": "topic", "arguments": {"alternate-exchange": "amq.fanout"}})
    bindings = [
        ("orders", {"destination": "eu", "routing_key": "eu.*"}),
        ("orders", {"destination": "amq.headers", "destination_type": "exchange", "routing_key": "*.new"}),
        ("amq.headers", {"destination": "big", "arguments": {"size": 9}}),
        ("amq.fanout", {"destination": "rest"}),
    ]
    for queue in ("eu", "big", "rest"):
        api.put(f"/v1/topics/{queue}")
    for source, binding in bindings:
        api.post(f"/v1/exchanges/{source}/bindings", binding)
    route = api.get("/v1/route", exchange="orders", routing_key="eu.new", headers_='{"size": 9}')
    assert (sorted(route["topics"]), route["exchanges"]) == (["big", "eu"], ["orders", "amq.headers"])
    assert sorted(binding["destination"] for binding in route["bindings"]) == ["amq.headers", "big", "eu"]
    lost = api.get("/v1/route", exchange="orders", routing_key="us.old")
    assert (lost["topics"], lost["alternates"]) == (["rest"], [{"source": "orders", "destination": "amq.fanout"}])
    api.post(
        "/v1/exchanges/orders/messages", {"body": "x", "headers": {"size": 9}}, format="json", routing_key="eu.new"
    )
    assert [api.drain(queue) for queue in ("eu", "big", "rest")] == [["x"], ["x"], []]
    (binding,) = api.all("/v1/topics/big/bindings")
    api.delete("/v1/exchanges/amq.headers/bindings", binding)
    assert api.post("/v1/exchanges/orders/messages", "x", routing_key="us.new")["unroutable"] == 1


def put_policy(api, name, pattern, definition, **more):
    return api.put(f"/v1/policies/{name}", {"pattern": pattern, "definition": definition} | more)


def test_a_policy_takes_effect_on_what_is_there_and_lasts(weir, api):
    api.put("/v1/topics/dead")
    api.publish("short", *"abcde")
    api.publish("light", "12345", "678", "90")
    api.publish("stale", "old")
    put_policy(api, "bytes", "^light", {"max-length-bytes": 5, "overflow": "reject-publish"}, priority=1)
    put_policy(api, "ttl", "^stale", {"message-ttl": 1}, priority=1)
    put_policy(
        api, "any", "^(?!dead)", {"max-length": 2, "dead-letter-exchange": "", "dead-letter-routing-key": "dead"}
    )
    until(lambda: api.browse("stale") == [])
    assert (api.browse("short"), api.browse("dead")) == (["d", "e"], [*"abc"])
    for again in (weir.crash, weir.restart):
        api = Api(again())
        assert api.get("/v1/topics/light")["policy"] == "bytes"
        api.refusal(429, "POST", "/v1/topics/light/messages", "x")
    api.delete("/v1/policies/any")
    api.publish("short", "f")
    assert api.browse("short") == [*"def"]


def test_policies_and_deleted_namespaces_pass_through_a_checkpoint(unstarted):
    api = Api(unstarted.start("store.checkpoint_size=1MiB"))
    put_policy(api, "p", "^t", {"max-length": 7, "dead-letter-topic": "dead"}, priority=-3)
    api.put("/v1/namespaces/gone")
    api.delete("/v1/namespaces/gone")
    policies = api.all("/v1/policies")
    api.publish("bulk", *["x" * 1000] * 3000)
    until(lambda: unstarted.files("state"))
    api = Api(unstarted.crash())
    assert (api.all("/v1/policies"), names(api.all("/v1/namespaces"))) == (policies, ["default"])


def test_a_policy_reaches_every_queue_before_it_is_answered(api):
    api.post("/api/definitions", {"queues": [{"name": f"q{i}"} for i in range(3000)]})
    put_policy(api, "p", "", {"max-length": 0, "overflow": "reject-publish"})
    for i in range(0, 3000, 150):
        api.refusal(429, "POST", f"/v1/topics/q{i}/messages", "x")


def test_arguments_policies_and_the_configuration_combine(unstarted):
    api = Api(unstarted.start("subscription.*.attempts=9", "subscription.*.backoff=1s"))
    api.put("/v1/topics/q", {"arguments": {"x-max-length": 5, "x-message-ttl": 70000, "x-overflow": "drop-head"}})
    api.put("/v1/topics/q/subscriptions/other")
    definition = {"max-length": 7, "message-ttl": 60000, "overflow": "reject-publish", "delivery-limit": 2}
    put_policy(api, "p", "q", definition)
    own, other = (each["settings"] for each in api.all("/v1/topics/q/subscriptions"))
    assert own.items() >= {"max_length": 5, "message_ttl_ms": 60000, "delivery_limit": 2}.items()
    assert (own["overflow"], own["backoff_ms"], other["max_length"], other["delivery_limit"]) == (
        "drop-head",
        1000,
        None,
        8,
    )
    put_policy(api, "p", "q", {"delivery-limit": 3}, **{"apply-to": "topics"})
    assert [each["settings"]["delivery_limit"] for each in api.all("/v1/topics/q/subscriptions")] == [3, 3]


def test_retention_expiry_and_alternates_by_policy(weir, api, r):
    for i in range(5):
        r.xadd("log", {"body": i})
    api.put("/v1/topics/idle")
    api.put("/v1/exchanges/e")
    put_policy(api, "keep", "^log$", {"retention-count": 3}, **{"apply-to": "topics"})
    put_policy(api, "idle", "^idle$", {"expires": 1})
    put_policy(api, "else", "^e$", {"alternate-exchange": "amq.fanout"})
    until(lambda: names(api.all("/v1/topics")) == ["log"])
    assert (api.browse("log"), api.get("/v1/exchanges/e")["alternate"]) == ([*"234"], "amq.fanout")
    api.put("/v1/topics/log2", {"kind": "stream"})
    put_policy(api, "keep", "^log", {"retention-count": 1, "ha-mode": "all"}, **{"apply-to": "topics"})
    api.put("/v1/topics/log3", {"kind": "stream"})
    api.delete("/v1/policies/keep")
    api.publish("log3", *"abc")
    assert Api(weir.crash()).browse("log3") == [*"abc"]


@pytest.mark.parametrize(
    ("policy", "cause"),
    [
        ({"pattern": "(", "definition": {}}, "regular expression"),
        ({"pattern": "", "definition": {"federation-upstream": "x"}}, "federation-upstream"),
        ({"pattern": "", "definition": {"max-length": "ten"}}, "integer"),
        ({"pattern": "", "definition": {}, "apply-to": "some"}, "apply-to"),
        ({"definition": {}}, "pattern"),
    ],
)
def test_a_wrong_policy_leaves_the_old_one(api, policy, cause):
    put_policy(api, "p", "old", {})
    assert cause in api.refusal(400, "PUT", "/v1/policies/p", policy)
    assert api.get("/v1/policies/p")["pattern"] == "old"


def test_metrics_satisfy_promtool_and_tell_the_truth(api, r):
    odd = 'a"b\\c\nd'
    api.publish(odd, *"abc")
    r.xadd(b"\xff", {"a": "b"})
    r.xadd(b"\xfe", {"a": "b"})
    api.post(f"/v1/leases/{api.fetch(odd)['lease']}/nack")
    api.fetch(odd)
    until(lambda: api.get(f"/v1/topics/{segment(odd)}")["oldest_age_ms"] > 10)
    text = api.request("GET", "/metrics").body
    promtool = shutil.which("promtool") or Path(sys.executable).with_name("promtool")
    checked = subprocess.run([promtool, "check", "metrics"], input=text, capture_output=True)
    assert (checked.returncode, checked.stderr) == (0, b"")
    series = [line.rsplit(" ", 1) for line in text.decode().splitlines() if line[0] != "#"]
    values = {name: float(value) for name, value in series}
    assert len(values) == len(series)
    labels = r'{namespace="default",topic="a\"b\\c\nd",subscription="default"}'
    assert [values[f"weir_subscription_{name}{labels}"] for name in ("backlog", "pending", "redelivered_total")] == [
        3,
        1,
        1,
    ]
    assert 0.01 < values[f"weir_subscription_oldest_age_seconds{labels}"] < 30
    assert values["weir_sync_duration_seconds_count"] >= 4
    assert values["weir_published_total"] == 5
    assert b"topic=" not in api.request("GET", "/metrics", topics=False).body
