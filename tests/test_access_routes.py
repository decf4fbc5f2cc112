"""Bindings, dead-letter exchanges and links lead only where their users' rights do, also after those have changed."""

from urllib.parse import quote

import pytest
from access_clients import ROOT_USER, WITH_ROOT, As, amqp_as, redis_as
from cli_client import Command
from harness import until
from linking import link_to
from resp import wire

ALL = "read write configure"
SECRET = "network.secret=a secret that both brokers know"
DEAD_TO_THEIRS = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "theirs"}


@pytest.fixture
def weir(unstarted):
    return unstarted.start(*WITH_ROOT, "store.checkpoint_size=1MiB")


@pytest.fixture
def root(weir):
    return As(weir)


def take_away(root, pattern, leaving=""):
    return root.post("/v1/users/app/grants", {"pattern": pattern, "rights": leaving.split()})["ended"]


def destinations(root, exchange):
    return sorted(each["destination"] for each in root.all(f"/v1/exchanges/{exchange}/bindings"))


def reject_one(weir, queue):
    ch = amqp_as(weir, ROOT_USER)
    ch.basic_publish("", queue, "dead")
    ch.basic_reject(until(lambda: ch.basic_get(queue)[0]).delivery_tag, requeue=False)
    ch.queue_declare(queue, passive=True)


def restarted(weir, how):
    if how == "from a checkpoint":
        As(weir).publish("bulk", *["x" * 1000] * 3000)
        until(lambda: weir.files("state"))
    if how != "not":
        weir.kill()
        weir.start(*WITH_ROOT)
    return As(weir)


@pytest.mark.parametrize("how", ["not", "from the journal", "from a checkpoint"])
def test_a_binding_goes_with_the_right_to_read_its_source(weir, root, how):
    root.put("/v1/exchanges/news", {"type": "fanout"})
    ch = amqp_as(weir, root.add("app", {"news": "read", "a.*": "read", "own.*": ALL}))
    ch.queue_declare("own.q", durable=True)
    ch.queue_bind("own.q", "news")
    ch.queue_bind("own.q", "amq.topic", "a.#")
    ch.exchange_declare("own.x", "fanout", durable=True)
    ch.exchange_bind("own.x", "news")
    ch.queue_bind("own.q", "own.x")
    root = restarted(weir, how)
    assert len(take_away(root, "news")) == 2
    assert "the binding of 'own.q' to 'news'" in weir.log
    assert destinations(root, "news") == []
    assert destinations(root, "amq.topic") == destinations(root, "own.x") == ["own.q"]
    said = Command(weir, WEIR_URL=f"http://root:{quote(ROOT_USER[1])}@127.0.0.1:{weir.port('http')}")
    assert "by the key 'a.#'" in str(said("user", "grant", "app", "none", "a.*"))
    boss = amqp_as(weir, ROOT_USER)
    for exchange in "news", "amq.topic", "own.x":
        boss.basic_publish(exchange, "a.b", exchange)
    assert root.browse("own.q") == ["own.x"]


def test_a_binding_goes_with_the_right_to_write_at_its_end(weir, root):
    app = As(weir, root.add("app", {"own": ALL, "theirs": "write"}))
    root.put("/v1/topics/theirs", {})
    app.put("/v1/exchanges/own", {"type": "fanout"})
    app.post("/v1/exchanges/own/bindings", {"destination": "theirs"})
    assert len(take_away(root, "theirs")) == 1
    assert destinations(root, "own") == []


def test_another_connections_exclusive_queue_cannot_be_bound(weir, root):
    app = As(weir, root.add("app", {"own": ALL, "theirs": "write"}))
    amqp_as(weir, ROOT_USER).queue_declare("theirs", exclusive=True)
    app.put("/v1/exchanges/own", {"type": "fanout"})
    assert "exclusive" in app.refusal(403, "POST", "/v1/exchanges/own/bindings", {"destination": "theirs"})


def test_bindings_that_give_their_maker_nothing_stay_and_so_do_an_administrators(weir, root):
    root.put("/v1/exchanges/news", {"type": "fanout"})
    app = As(weir, root.add("app", {"news": "read", "lost": ALL, "adopted": ALL, "given": ALL, "shared": ALL}))
    other = As(weir, root.add("other", {"news": "read", "shared": ALL}))
    for name, makers in {"lost": [app], "adopted": [app, root], "given": [root, app], "shared": [app, other]}.items():
        root.put(f"/v1/topics/{name}", {})
        for maker in makers:
            maker.post("/v1/exchanges/news/bindings", {"destination": name})
    assert take_away(root, "lost") == take_away(root, "news") == []
    root.delete("/v1/users/other")
    assert destinations(restarted(weir, "from a checkpoint"), "news") == ["adopted", "given", "lost", "shared"]


@pytest.mark.parametrize("how", ["not", "from the journal", "from a checkpoint"])
def test_dead_letter_and_alternate_exchanges_are_closed_while_the_right_is_gone(weir, root, how):
    root.put("/v1/exchanges/theirs", {"type": "fanout"})
    root.put("/v1/topics/end", {})
    root.post("/v1/exchanges/theirs/bindings", {"destination": "end"})
    login = root.add("app", {"own.*": ALL, "theirs": "write"})
    ch = amqp_as(weir, login)
    ch.queue_declare("own.q", durable=True, arguments={"x-dead-letter-exchange": "theirs"})
    As(weir, login).put("/v1/exchanges/own.x", {"arguments": {"alternate-exchange": "theirs"}})

    def send_both_ways(body):
        ch = amqp_as(weir, login)
        ch.basic_publish("own.x", "", f"unroutable {body}")
        ch.basic_publish("", "own.q", f"dead {body}")
        ch.basic_reject(ch.basic_get("own.q")[0].delivery_tag, requeue=False)
        ch.queue_declare("own.q", passive=True)

    assert len(take_away(root, "theirs")) == 2
    root = restarted(weir, how)
    send_both_ways("without")
    root.grant("app", "write", "theirs")
    send_both_ways("with")
    assert root.browse("end") == ["unroutable with", "dead with"]
    assert root.browse("weir.dead-letters") == ["dead without"]


@pytest.mark.parametrize("how", ["from the journal", "from a checkpoint"])
def test_a_closed_way_outlives_its_user_until_it_is_declared_again(weir, root, how):
    root.put("/v1/topics/theirs", {})
    login = root.add("app", {"own": ALL, "theirs": "write"})
    amqp_as(weir, login).queue_declare("own", durable=True, arguments=DEAD_TO_THEIRS)
    assert len(take_away(root, "theirs")) == 1
    root.delete("/v1/users/app")
    root = restarted(weir, how)
    reject_one(weir, "own")
    assert (root.browse("theirs"), root.browse("weir.dead-letters")) == ([], ["dead"])
    amqp_as(weir, ROOT_USER).queue_declare("own", durable=True, arguments=DEAD_TO_THEIRS)
    reject_one(weir, "own")
    assert root.browse("theirs") == ["dead"]


def test_taking_the_last_right_does_not_open_a_way_that_was_closed(weir, root):
    root.put("/v1/topics/theirs", {})
    login = root.add("app", {"own": ALL, "theirs": "write"})
    amqp_as(weir, login).queue_declare("own", durable=True, arguments=DEAD_TO_THEIRS)
    take_away(root, "theirs")
    take_away(root, "own")
    reject_one(weir, "own")
    assert (root.browse("theirs"), root.browse("weir.dead-letters")) == ([], ["dead"])


def linked(new_weir, guarded_calls, grants):
    """A broker whose end of the link has a user, and one with no users."""
    guarded, free = new_weir(), new_weir()
    settings, _ = link_to(free if guarded_calls else guarded, **({"user": "app"} if guarded_calls else {}))
    guarded.start(*WITH_ROOT, SECRET, *(settings if guarded_calls else ["network.user=app"]))
    free.start(SECRET, *([] if guarded_calls else settings))
    until(lambda: "is to act as the user 'app', and there is none" in guarded.log)
    root = As(guarded)
    root.add("app", grants)
    return guarded, free, root


def wanted(root):
    pages = (root.request("GET", f"/v1/links/{link['id']}/demand").json for link in root.all("/v1/links"))
    return {demand["name"] for page in pages for demand in page.get("items", [])}


def next_body(ch, queue):
    method, _, body = next(ch.consume(queue, auto_ack=True, inactivity_timeout=10))
    assert method
    return body


@pytest.mark.parametrize("guarded_calls", [False, True])
def test_a_link_takes_only_what_its_user_may_read(new_weir, guarded_calls):
    guarded, free, root = linked(new_weir, guarded_calls, {"open.*": "read"})
    listener, boss = wire(free), redis_as(guarded, ROOT_USER)
    listener.call("PSUBSCRIBE", "*")
    workers = {name: amqp_as(free, ("guest", "guest")) for name in ("hidden", "open.q")}
    for name, ch in workers.items():
        ch.queue_declare(name, durable=True)
        next(ch.consume(name, auto_ack=True, inactivity_timeout=0.01))
        root.publish(name, "job")
    until(lambda: wanted(root) == {"*", "open.q"})
    for channel in "hidden", "open.c":
        boss.publish(channel, "news")
    assert listener.read()[2] == b"open.c"
    until(lambda: root.browse("open.q") == [])
    assert "may not take from 'hidden'" in guarded.log
    assert root.browse("hidden") == ["job"]

    root.grant("app", "read", "hidden")
    until(lambda: root.browse("hidden") == [])
    take_away(root, "open.*")
    until(lambda: wanted(root) == {"*", "hidden"})
    for channel in "open.c", "hidden":
        boss.publish(channel, "news")
    assert listener.read()[2] == b"hidden"


def test_a_link_brings_only_what_its_user_may_write(new_weir):
    guarded, free, root = linked(new_weir, False, {"open.*": "write", "bait": "read"})
    sender, listener, ch = wire(free), wire(guarded), amqp_as(free, ("guest", "guest"))
    listener.call("AUTH", *ROOT_USER)
    listener.call("PSUBSCRIBE", "*")
    ch.queue_declare("bait", durable=True, arguments={"x-dead-letter-exchange": "hidden"})
    ch.basic_consume("bait", print)
    worker = amqp_as(guarded, ROOT_USER)
    for name in "hidden", "open.q":
        ch.queue_declare(name, durable=True)
        ch.basic_publish("", name, name)
        worker.queue_declare(name, durable=True)
    worker.basic_consume("hidden", print)
    assert next_body(worker, "open.q") == b"open.q"
    for channel in "hidden", "open.c":
        sender.call("PUBLISH", channel, "news")
    assert listener.read()[2] == b"open.c"
    assert ch.queue_declare("hidden", passive=True).method.message_count == 1
    root.refusal(404, "GET", "/v1/topics/bait")


def test_the_dead_letter_exchange_of_a_queue_that_a_link_made_follows_its_users_rights(new_weir):
    guarded, free, root = linked(new_weir, False, {"made": "read", "theirs": "write"})
    root.put("/v1/topics/theirs", {})
    ch = amqp_as(free, ("guest", "guest"))
    ch.queue_declare("made", durable=True, arguments=DEAD_TO_THEIRS)
    ch.basic_consume("made", print)
    until(lambda: root.request("GET", "/v1/topics/made").status == 200)
    assert "the dead-letter exchange of 'made'" in take_away(root, "theirs")[0]
    free.stop()
    reject_one(guarded, "made")
    assert (root.browse("theirs"), root.browse("weir.dead-letters")) == ([], ["dead"])


def test_the_secret_of_a_link_that_was_added_is_shown_nowhere(weir, root, new_weir):
    other = new_weir().start("network.secret=hunter2hunter2")
    root.put("/v1/links/out", {"url": f"weir://127.0.0.1:{other.port('network')}", "secret": "hunter2hunter2"})
    until(lambda: root.get("/v1/links/out")["state"] == "up")
    paths = "/v1/links /v1/network /v1/status /v1/topics /v1/namespaces /api/definitions /api/queues /metrics"
    shown = [str(asker.request("GET", path).body) for asker in (root, As(other)) for path in paths.split()]
    shown += [weir.log, other.log, str(redis_as(weir, ROOT_USER).keys())]
    assert not [text for text in shown if "hunter2" in text]
    assert not any(b"hunter2" in path.read_bytes() for path in other.files("*"))
