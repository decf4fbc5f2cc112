"""RabbitMQ's management API."""

import json

from harness import any_offset, refusal, until
from http_client import Api

DEFINITIONS = {
    "rabbit_version": "4.2.5",
    "topic_permissions": [{"user": "app", "vhost": "shop", "exchange": "orders", "write": ".*", "read": ".*"}],
    "vhosts": [{"name": "/"}, {"name": "shop", "metadata": {"description": "", "tags": []}}],
    "parameters": [{"component": "shovel", "name": "mover", "vhost": "shop", "value": {}}],
    "policies": [
        {
            "vhost": "shop",
            "name": "short",
            "pattern": "^(?!amq\\.).*",
            "apply-to": "queues",
            "definition": {"max-length": 1, "federation-upstream-set": "all"},
            "priority": 0,
        }
    ],
    "queues": [
        {"name": "eu", "vhost": "shop", "durable": True, "auto_delete": False, "arguments": {"x-queue-type": "quorum"}},
        {"name": "odd", "vhost": "shop", "arguments": {"x-message-deduplication": True}},
    ],
    "exchanges": [
        {"name": "orders", "vhost": "shop", "type": "topic", "durable": True, "internal": False, "arguments": []},
        {"name": "lots", "vhost": "shop", "type": "x-random"},
    ],
    "bindings": [
        {"source": "orders", "vhost": "shop", "destination": "eu", "destination_type": "queue", "routing_key": "eu.#"},
        {"source": "lots", "vhost": "shop", "destination": "eu", "destination_type": "queue", "routing_key": ""},
    ],
}


def assert_routes_as_defined(api):
    api.post("/v1/exchanges/orders/messages", "a\nb", format="lines", routing_key="eu.x", namespace="shop")
    assert api.drain("eu", namespace="shop") == ["b"]


def test_an_import_carries_over_what_it_can_and_lists_the_rest(api, new_weir):
    report = api.post("/api/definitions", DEFINITIONS)
    assert (
        report["imported"].items() >= {"vhosts": 2, "policies": 1, "exchanges": 1, "queues": 1, "bindings": 1}.items()
    )
    skipped = {each["name"]: each["reason"] for each in report["skipped"]}
    assert list(skipped) == ["app", "mover", "short", "lots", "odd", "lots -> eu"]
    assert "federation-upstream-set" in skipped["short"]
    assert "x-random" in skipped["lots"]
    assert api.post("/api/definitions", DEFINITIONS) == report
    assert_routes_as_defined(api)

    other = Api(new_weir().start())
    assert other.post("/api/definitions", api.get("/api/definitions"))["skipped"] == []
    assert_routes_as_defined(other)
    other.post("/api/definitions/copy", api.get("/api/definitions/shop"))
    assert other.get("/api/queues/copy/eu")["policy"] == "short"


def test_an_imported_policy_never_touches_a_queue_where_another_outranks_it(api):
    api.publish("kept", "a")
    empty = {"name": "empty", "pattern": "", "definition": {"max-length": 0}}
    api.post(
        "/api/definitions", {"policies": [empty, {"name": "spare", "pattern": "kept", "priority": 1, "definition": {}}]}
    )
    assert api.drain("kept") == ["a"]


def test_definitions_are_loaded_at_the_start(unstarted, tmp_path):
    path = tmp_path / "definitions.json"
    path.write_text("\ufeff" + json.dumps(DEFINITIONS, indent=2), newline="\r\n")
    assert_routes_as_defined(Api(unstarted.start(f"http.definitions={path}")))
    assert "not carried over, of exchanges 'lots'" in unstarted.log
    assert_routes_as_defined(Api(unstarted.restart()))
    unstarted.stop()
    for text, cause in [('{\n"queues": [', "line 2"), ("{}", "not RabbitMQ's"), ('{"queues": 1}', "array")]:
        path.write_text(text)
        options = f"--data={unstarted.data}", f"--port-offset={any_offset()}", f"--set=http.definitions={path}"
        assert cause in refusal("serve", *options)


def test_a_queue_as_autoscalers_and_monitors_read_it(api, ch):
    ch.queue_declare("celery", durable=True)
    api.publish("celery", *"abc")
    ch.basic_get("celery")
    lengths = {"messages": 3, "messages_ready": 2, "messages_unacknowledged": 1}
    queue = api.get("/api/queues/%2F/celery")
    assert queue.items() >= (lengths | {"name": "celery", "vhost": "/", "consumers": 0}).items()
    assert api.get("/api/overview")["queue_totals"] == lengths
    assert [each["name"] for each in api.get("/api/queues/%2F")] == ["celery"]
    api.publish("celery", "d")
    assert 0 < until(lambda: api.get("/api/queues/%2F/celery")["message_stats"]["publish_details"]["rate"]) <= 1
    missing = api.request("GET", "/api/queues/%2F/none")
    assert (missing.status, missing.json["error"], missing.json["reason"]) == (404, "Object Not Found", "Not Found")


def test_pages_and_filters(api):
    api.post("/api/definitions", {"queues": [{"name": f"q{i}"} for i in range(12)]})
    query = {"use_regex": True, "name": r"^q\d$", "page_size": 4, "pagination": False}
    pages = [api.get("/api/queues/%2F", page=page, **query) for page in (1, 2, 3)]
    assert sorted(each["name"] for page in pages for each in page.pop("items")) == [f"q{i}" for i in range(10)]
    assert pages[2] == {
        "page": 3,
        "page_size": 4,
        "page_count": 3,
        "item_count": 2,
        "filtered_count": 10,
        "total_count": 12,
    }
    for path in "/api/queues", "/api/vhosts":
        assert "sort" in api.refusal(400, "GET", path, sort="name")


def test_declaring_and_deleting(api):
    for path, body in [("vhosts/v", None), ("queues/v/q", {}), ("exchanges/v/e", {"type": "fanout"})]:
        assert [api.request("PUT", f"/api/{path}", body).status for _ in range(2)] == [201, 204]
    api.post("/api/bindings/v/e/e/q/q", {})
    api.post("/v1/exchanges/e/messages", "x", namespace="v")
    assert api.get("/api/queues/v/q")["messages"] == 1
    api.delete("/api/queues/v/q/contents")
    assert api.get("/api/queues/v/q")["messages"] == 0
    for path in ("queues/v/q", "exchanges/v/e", "vhosts/v"):
        assert [api.request("DELETE", f"/api/{path}").status for _ in range(2)] == [204, 404]


def test_health_and_a_low_disk(unstarted):
    api = Api(unstarted.start())
    for path in ("health/checks/alarms", "health/checks/ready-to-serve-clients", "aliveness-test/%2F"):
        assert api.get(f"/api/{path}") == {"status": "ok"}
    assert api.request("GET", "/api/whoami", None, {"Authorization": "Basic Ym9iOnB3"}).json["name"] == "bob"
    api.publish("t", "kept")
    api = Api(unstarted.restart("store.disk_reserve=1000TiB"))
    assert api.request("GET", "/api/health/checks/alarms").status == 503
    assert api.get("/api/nodes")[0]["disk_free_alarm"]
    assert "disk" in api.refusal(507, "POST", "/v1/topics/t/messages", "x")
    assert api.drain("t") == ["kept"]
