"""The indirect ways to a message or a name, tried by users who have few rights."""

import pika
import pytest
import redis
from access_clients import ROOT_USER, WITH_ROOT, As, Device, RefusedError, amqp_as, redis_as, stomp_as
from chromium import in_chromium
from harness import until
from resp import wire

ALL = "read write configure"


@pytest.fixture
def weir(unstarted):
    return unstarted.start(*WITH_ROOT)


def test_a_lease_takes_the_read_right_for_as_long_as_it_is_used(weir, root):
    login = root.add("app", {"jobs": "read", "other": "read"})
    root.publish("jobs", "job")
    lease = As(weir, login).fetch("jobs")["lease"]
    root.grant("app", "", "jobs")
    app = As(weir, login)
    for verb in ("extend", "ack", "reject", "nack", "release"):
        assert "no read right" in app.refusal(403, "POST", f"/v1/leases/{lease}/{verb}")
    app.refusal(403, "POST", "/v1/topics/other/fetch", ack=lease)
    assert root.post(f"/v1/leases/{lease}/ack")["settled"] == 1


def test_an_exchanges_bindings_do_not_give_away_other_users_queues(weir, root):
    root.put("/v1/exchanges/news", {"type": "fanout"})
    login = root.add("app", {"news": "read", "own": ALL})
    other = amqp_as(weir, root.add("other", {"news": "read"}))
    other.queue_bind(other.queue_declare("", exclusive=True).method.queue, "news")
    root.put("/v1/exchanges/hidden", {})
    root.post("/v1/exchanges/news/bindings", {"destination": "hidden", "destination_type": "exchange"})
    app = As(weir, login)
    app.put("/v1/topics/own", {})
    app.post("/v1/exchanges/news/bindings", {"destination": "own"})
    assert [each["destination"] for each in app.all("/v1/exchanges/news/bindings")] == ["own"]
    assert len(root.all("/v1/exchanges/news/bindings")) == 3


def test_copies_lead_nowhere_that_may_not_be_written(weir, root):
    login = root.add("app", {"own.*": ALL})
    root.put("/v1/topics/hidden", {})
    root.post("/v1/exchanges/amq.topic/bindings", {"destination": "hidden", "routing_key": "hidden"})
    copies = {"CC": ["hidden"], "BCC": ["hidden"]}
    ch, app = amqp_as(weir, login), As(weir, login)
    ch.queue_declare("own.dead")
    ch.exchange_declare("own.x", "fanout")
    for name, exchange in ("own.a", ""), ("own.b", "amq.topic"):
        arguments = {"x-dead-letter-exchange": exchange, "x-dead-letter-routing-key": "own.dead"}
        ch.queue_declare(name, arguments=arguments)
        ch.queue_bind(name, "own.x")
    ch.basic_publish("own.x", "hidden", b"x", pika.BasicProperties(headers=copies))
    for name in "own.b", "own.a":
        ch.basic_reject(ch.basic_get(name)[0].delivery_tag, requeue=False)
    until(lambda: app.browse("own.dead"))
    for path in "/v1/topics/own.a/messages", "/v1/channels/own.c/messages":
        app.request("POST", path, {"body": path, "headers": copies}, format="json")
    assert root.browse("hidden") == []


def test_lists_and_their_notifications_are_hidden_too(weir, root):
    login = root.add("app", {"own.*": ALL, "__keyspace@0__:own.*": "read"})
    boss, app, listener = redis_as(weir, ROOT_USER), As(weir, login), wire(weir)
    boss.config_set("notify-keyspace-events", "KEA")
    listener.call("AUTH", *login)
    for pattern in "__keyspace@0__:*", "__keyevent@0__:*", "*":
        assert listener.call("PSUBSCRIBE", pattern).startswith("NOPERM")
    listener.call("PSUBSCRIBE", "__keyspace@0__:own.*")
    for name in "hidden", "own.list":
        boss.rpush(name, "x")
    assert listener.read()[2] == b"__keyspace@0__:own.list"
    for path in "/v1/topics", "/metrics":
        assert b"own.list" in (shown := app.request("GET", path).body)
        assert b"hidden" not in shown
    with pytest.raises(redis.exceptions.ResponseError, match="no read right"):
        redis_as(weir, login).eval("return redis.call('LMOVE', 'hidden', 'own.list', 'LEFT', 'LEFT')", 0)


def test_what_a_removed_user_left_reaches_nobody_without_the_right(weir, root):
    login = root.add("app", {"a.*": ALL})
    durable = {"id": "s", "activemq__subscriptionName": "n"}
    Device(weir, login, "d", 4, lasts=True).listen("a/#").close()
    stomp_as(weir, login, client_id="c").subscribe("/topic/a.x", **durable).leave()
    root.delete("/v1/users/app")
    Device(weir, ROOT_USER).send("a/x")
    with pytest.raises(RefusedError):
        Device(weir, login, "d", 4, lasts=True)
    namesake = root.add("app", {"b.*": ALL})
    device = Device(weir, namesake, "d", 4, lasts=True).listen("b/#")
    Device(weir, ROOT_USER).send("b/last")
    assert device.take() == "b/last"
    answer = stomp_as(weir, namesake, client_id="c").answer("SUBSCRIBE", destination="/topic/b.x", **durable)
    assert "no read right" in answer["message"]


def test_the_brokers_own_affairs_are_for_administrators(weir, root):
    root.put("/v1/links/x", {"url": f"weir://127.0.0.1:{weir.offset + 7401}", "secret": "hunter2"})
    app = As(weir, root.add("app", {"*": ALL}))
    paths = "/v1/sessions /v1/durables /v1/links /v1/links/x /v1/network /v1/connections /v1/users /api/definitions"
    for path in paths.split():
        app.refusal(403, "GET", path)
        assert b"hunter2" not in root.request("GET", path).body
    app.refusal(403, "GET", "/v1/backup")
    assert "hunter2" not in weir.log + root.request("GET", "/metrics").body.decode()


def test_the_dashboard_takes_a_login(weir, root):
    name, password = root.add("app", {"own": "read"})
    for topic in "own", "hidden":
        root.publish(topic, "x")
    in_chromium("dashboard/login.js", url=f"http://127.0.0.1:{weir.port('http')}", name=name, password=password)
