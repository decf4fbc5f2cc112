"""`weir import` and `weir export`."""

import json

import pytest
import redis
from access_clients import WITH_ROOT, As
from amqp_clients import channel, drain, publish
from cli_client import Command
from resp import client
from test_differential import REDIS, redis_port  # noqa: F401

DEFINITIONS = {
    "vhosts": [{"name": "/"}],
    "parameters": [{"vhost": "/", "component": "shovel", "name": "mover", "value": {}}],
    "policies": [
        {"vhost": "/", "name": "short", "pattern": "^eu$", "apply-to": "queues", "definition": {"max-length": 2}}
    ],
    "queues": [{"vhost": "/", "name": "eu", "durable": True, "auto_delete": False, "arguments": {}}],
    "exchanges": [{"vhost": "/", "name": "orders", "type": "topic", "durable": True, "arguments": {}}],
    "bindings": [
        {"vhost": "/", "source": "orders", "destination": "eu", "destination_type": "queue", "routing_key": "eu.#"}
    ],
}


def test_definitions_route_after_an_import_and_after_an_export(cli, new_weir, tmp_path):
    shown = cli("import", "-", stdin=json.dumps(DEFINITIONS).encode("utf-8-sig")).decode()
    assert "mover" in shown.partition("not carried over:")[2]
    other = new_weir().start()
    cli("export", tmp_path / "definitions.json")
    assert Command(other).json("import", tmp_path / "definitions.json")[0]["skipped"] == []
    for ch in channel(cli.weir), channel(other):
        publish(ch, "eu.paid", 1, 2, 3, exchange="orders")
        publish(ch, "us.paid", 4, exchange="orders")
        assert drain(ch, "eu") == ["2", "3"]


def test_the_file_of_one_vhost_goes_where_it_is_told(cli):
    cli("pub", "other", "x")
    cli("import", "-", "--vhost", "shop", stdin=b'{"queues": [{"name": "eu", "durable": true}]}')
    assert [row["name"] for row in cli.json("topics")] == ["other"]
    assert [row["name"] for row in cli.json("topics", "--namespace", "shop")] == ["eu"]
    assert [queue["name"] for queue in cli.json("export", "--vhost", "shop")[0]["queues"]] == ["eu"]


def test_what_cannot_be_imported(cli):
    assert "UTF-16" in cli.refusal("import", "-", stdin=json.dumps(DEFINITIONS).encode("utf-16"))
    assert "cannot read absent.json" in cli.refusal("import", "absent.json")
    assert "JSON" in cli.refusal("import", "-", stdin=b'{"queues": [')
    assert "is empty" in cli.refusal("import", "-")
    assert "rediss:// is not supported" in cli.refusal("import", "rediss://localhost", status=2)


@pytest.fixture
def source(request):
    if not REDIS.exists():
        pytest.skip("no redis-server beside the Python interpreter")
    port = request.getfixturevalue("redis_port")
    with redis.Redis("127.0.0.1", port) as connection:
        connection.url = f"redis://127.0.0.1:{port}"
        yield connection


def state(r, key):
    stream = r.xinfo_stream(key)
    counters = [stream[name] for name in ("length", "last-generated-id", "entries-added", "max-deleted-entry-id")]
    groups = r.xinfo_groups(key)
    for group in groups:
        group["consumers"] = [(each["name"], each["pending"]) for each in r.xinfo_consumers(key, group["name"])]
        group["pending"] = [
            (each["message_id"], each["consumer"], each["times_delivered"], each["time_since_delivered"] // 3_600_000)
            for each in r.xpending_range(key, group["name"], "-", "+", 10_000)
        ]
    return counters, groups, r.xrange(key), r.ttl(key) > 0


def test_streams_come_with_their_groups_and_pending_entries(cli, source):
    pipeline = source.pipeline()
    for number in range(1, 6001):
        pipeline.xadd("orders", {"n": number, b"\xff": b"\0%s"}, id=f"5-{number}")
    pipeline.xgroup_create("orders", "billing", 0).xgroup_create("orders", "late", "$")
    pipeline.xreadgroup("billing", "ann", {"orders": ">"}, 4500).xreadgroup("billing", "bob", {"orders": ">"}, 10)
    pipeline.xack("orders", "billing", "5-1", "5-70").xgroup_createconsumer("orders", "billing", "idle one")
    pipeline.xclaim("orders", "billing", "bob", 0, ["5-2"], idle=7_200_000, retrycount=9)
    pipeline.execute_command("XNACK", "orders", "billing", "FAIL", "IDS", 1, "5-3")
    pipeline.xdel("orders", "5-70", "5-6000").xgroup_create(b"em\xffpty", "g", 0, mkstream=True)
    pipeline.xadd("brief", {"a": "b"}).expire("brief", 1000).set("string", 1).execute()
    (report,) = cli.json("import", source.url)
    assert report["imported"] == {"streams": 3, "entries": 5999, "groups": 3, "pending": 4508}
    assert [(each["section"], each["name"]) for each in report["skipped"]] == [("keys", "1")]
    r = client(cli.weir.crash(), decode_responses=False)
    for key in "orders", b"em\xffpty", "brief":
        assert state(r, key) == state(source, key)
    assert r.xreadgroup("billing", "cy", {"orders": ">"}, 1) == source.xreadgroup("billing", "cy", {"orders": ">"}, 1)


def test_a_pending_entry_without_a_message_is_listed(cli, source):
    source.xadd("s", {"a": "b"}, id="1-1")
    source.xgroup_create("s", "g", 0)
    source.xreadgroup("g", "ann", {"s": ">"})
    source.xtrim("s", 0, approximate=False)
    assert b"pending: s: 1 whose messages had been deleted" in cli("import", source.url)


def test_names_in_use_are_left_alone(cli, source):
    for key in "a:taken", "a:free", "b":
        source.xadd(key, {"body": "from Redis"})
    cli("pub", "a:taken", "weir's")
    assert "already has 1 of the streams" in cli.refusal("import", source.url, "--match", "a:*")
    assert [topic["name"] for topic in cli.json("topics")] == ["a:free", "a:taken"]
    assert cli.drain("a:taken") == b"weir's\n"


def test_a_login_a_database_and_a_target_that_is_not_weir(cli, source):
    source.xadd("s", {"a": "b"})
    source.move("s", 3)
    assert "is not weir" in cli.refusal("import", f"{source.url}/3", "--to", f"{source.url}/4")
    source.config_set("requirepass", "p@ss")
    assert "NOAUTH" in cli.refusal("import", f"{source.url}/3")
    cli("import", source.url.replace("//", "//:p%40ss@") + "/3")
    assert client(cli.weir, db=3).xlen("s") == 1


def test_a_token_logs_in_at_the_redis_port_too(unstarted, source):
    root = As(unstarted.start(*WITH_ROOT))
    root.add("mover", admin=True)
    source.xadd("s", {"body": "b"})
    Command(unstarted, WEIR_TOKEN=root.token("mover")[1])("import", source.url)
    assert root.browse("s") == ["b"]
