"""Pulsar's admin REST API, and its client with an http:// address."""

import json

import pulsar
import pytest
from harness import until
from http_client import Api
from pulsar import schema

SPACE = "/admin/v2/namespaces/public/default"
TOPIC = "/admin/v2/persistent/public/default/t"
EARLIEST = {"ledgerId": -1, "entryId": -1}


def backlog(api, stats="stats"):
    return api.get(f"{TOPIC}/{stats}")["subscriptions"]["s"]["msgBacklog"]


def test_tenants_and_namespaces(weir, api):
    assert (api.request("GET", "/admin/v2/brokers/health").body, api.get("/admin/v2/clusters")) == (
        b"ok",
        ["standalone"],
    )
    api.refusal(404, "GET", "/admin/v2/tenants/acme")
    api.put("/admin/v2/tenants/acme", {"allowedClusters": ["standalone"]})
    api = Api(weir.crash())
    assert sorted(api.get("/admin/v2/tenants")) == ["acme", "public"]
    assert [api.request("PUT", "/admin/v2/namespaces/acme/a").status for _ in range(2)] == [204, 409]
    assert api.get("/admin/v2/namespaces/acme") == ["acme/a"]
    api.put("/admin/v2/persistent/acme/a/t")
    assert api.get("/admin/v2/persistent/acme/a") == ["persistent://acme/a/t"]
    api.refusal(409, "DELETE", "/admin/v2/tenants/acme")
    api.refusal(409, "DELETE", "/admin/v2/namespaces/acme/a")
    api.delete("/admin/v2/namespaces/acme/a", force=True)
    api.delete("/admin/v2/tenants/acme")
    assert api.get("/admin/v2/tenants") == ["public"]


def test_a_client_finds_partitions_and_the_broker_over_http(weir, api):
    api.put(f"{TOPIC}/partitions", 3)
    api.put(f"{TOPIC}/subscription/s")
    client = pulsar.Client(f"http://127.0.0.1:{weir.port('http')}")
    producer = client.create_producer("t")
    for i in range(6):
        producer.send(b"%d" % i, partition_key=str(i))
    stats = api.get(f"{TOPIC}/partitioned-stats")
    assert (backlog(api, "partitioned-stats"), stats["msgInCounter"], len(stats["partitions"])) == (6, 6, 3)
    assert api.get("/admin/v2/persistent/public/default/partitioned") == ["persistent://public/default/t"]
    consumer = client.subscribe("t", "s")
    assert sorted(consumer.receive().data() for _ in range(6)) == [b"%d" % i for i in range(6)]
    api.refusal(412, "DELETE", f"{TOPIC}/partitions")
    client.create_producer("persistent://new/space/plain").send(b"x")
    client.close()
    api.delete(f"{TOPIC}/partitions")
    assert api.get(f"{SPACE}/topics") == []
    assert b"mode" in api.request("GET", f"{SPACE}/topics", mode="NON_PERSISTENT").body


def test_a_partitioned_topic_is_listed_with_the_backlog_of_its_partitions(api, pc):
    api.put(f"{TOPIC}/partitions", 3)
    api.put(f"{TOPIC}/subscription/s")
    producer = pc.create_producer("t")
    for i in range(6):
        producer.send(b"x", partition_key=str(i))
    until(lambda: api.get("/v1/topics/t")["oldest_age_ms"] > 0)
    whole, *partitions = api.get("/v1/topics?sort=backlog")["items"]
    assert (whole["name"], whole["backlog"], whole["ready"]) == ("t", 6, 6)
    assert sum(partition["backlog"] for partition in partitions) == api.get("/v1/summary")["backlog"] == 6


def test_a_partitioned_topic_cannot_take_a_partitions_name(api):
    for path, body in [
        (f"{TOPIC}-partition-0/partitions", 2),
        ("/v1/topics/t-partition-0", {"kind": "topic", "partitions": 2}),
    ]:
        assert "end like a partition's" in api.refusal(400, "PUT", path, body)
    assert api.get("/v1/topics")["total"] == 0


def test_a_subscription_is_peeked_skipped_reset_and_deleted(api, pc):
    producer = pc.create_producer("t")
    producer.send(b"a")
    producer.send(b"b", properties={"p": "line\r\nbreak"}, partition_key="k\r\nForged: 1")
    assert [api.request("PUT", f"{TOPIC}/subscription/s", EARLIEST).status for _ in range(2)] == [204, 409]
    peeked = api.request("GET", f"{TOPIC}/subscription/s/position/2")
    assert (peeked.body, json.loads(peeked.headers["X-Pulsar-PROPERTY"])["p"]) == (b"b", "line\r\nbreak")
    assert "Forged" not in peeked.headers
    api.refusal(404, "GET", f"{TOPIC}/subscription/s/position/3")
    api.post(f"{TOPIC}/subscription/s/skip_all")
    assert backlog(api) == 0
    api.post(f"{TOPIC}/subscription/s/resetcursor/1")
    consumer = pc.subscribe("t", "s", consumer_name="c")
    consumer.acknowledge(consumer.receive())
    until(lambda: backlog(api) == 1)
    assert api.get(f"{TOPIC}/stats")["subscriptions"]["s"]["consumers"][0]["consumerName"] == "c"
    assert api.get(f"{TOPIC}/stats", excludeConsumers=True)["subscriptions"]["s"]["consumers"] == []
    assert api.get("/v1/topics/t")["acknowledged"] == 1
    api.refusal(412, "DELETE", f"{TOPIC}/subscription/s")
    consumer.close()
    api.delete(f"{TOPIC}/subscription/s")
    assert api.get(f"{TOPIC}/subscriptions") == []


def test_a_namespaces_policies_take_effect(api, pc):
    producer = pc.create_producer("t", producer_name="p", send_timeout_millis=0)
    api.put(f"{TOPIC}/subscription/s")
    api.post(f"{SPACE}/deduplication", "true")
    producer.send(b"x" * 100, sequence_id=5)
    producer.close()
    assert pc.create_producer("t", producer_name="p").last_sequence_id() == 5

    api.post(f"{SPACE}/backlogQuota", {"limitSize": 100, "policy": "producer_exception"})
    api.refusal(429, "POST", "/v1/topics/t/messages", "more")
    assert api.get(f"{SPACE}/backlogQuotaMap")["destination_storage"]["limitSize"] == 100
    api.delete(f"{SPACE}/backlogQuota")
    api.publish("t", "more")

    retention = {"retentionTimeInMinutes": 0, "retentionSizeInMB": -1}
    api.post(f"{SPACE}/retention", retention)
    api.post(f"{SPACE}/messageTTL", 1)
    assert [api.get(f"{SPACE}/{name}") for name in ("retention", "messageTTL", "deduplication")] == [retention, 1, True]
    until(lambda: backlog(api) == 0 and api.get("/v1/topics/t")["messages"] == 0)
    assert "limitTime" in api.refusal(
        400, "POST", f"{SPACE}/backlogQuota", {"limitTime": 9, "policy": "producer_exception"}
    )


def test_schemas_are_shared_with_the_binary_protocol(api, pc):
    class Order(schema.Record):
        number = schema.Integer()

    path = "/admin/v2/schemas/public/default/t/schema"
    pc.create_producer("t", schema=schema.JsonSchema(Order))
    first = api.get(path)
    assert (first["version"], first["type"], json.loads(first["data"])["name"]) == (0, "JSON", "Order")
    assert api.post(path, {"type": "JSON", "schema": "{}", "properties": {"a": "b"}}) == {"version": {"version": 1}}
    assert (api.get(path)["properties"], api.get(f"{path}/0")) == ({"a": "b"}, first)
    api.refusal(409, "POST", path, {"type": "STRING", "schema": ""})
    api.post("/admin/v2/schemas/public/default/text/schema", {"type": "STRING", "schema": ""})
    with pytest.raises(pulsar.IncompatibleSchema):
        pc.create_producer("text", schema=schema.JsonSchema(Order))
