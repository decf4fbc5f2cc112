"""SIGHUP: the settings are read again, and no connection is dropped."""

import contextlib
import signal

import pytest
from amqp_clients import channel
from harness import until
from linking import Relay, demands
from resp import client, encode, fill, wire
from stomp_clients import stomp


@pytest.fixture
def settings(tmp_path):
    path = tmp_path / "weir.ini"
    path.touch()
    return path


@pytest.fixture
def weir(unstarted, settings):
    return unstarted.start(f"--config={settings}", "memory.limit=1GiB")


@pytest.fixture
def reload(weir, settings):
    def reload(text):
        """Returns what was logged."""
        seen = len(weir.log)
        settings.write_text(text)
        weir.process.send_signal(signal.SIGHUP)
        until(lambda: "reloaded" in weir.log[seen:])
        return weir.log[seen:]

    return reload


def test_limits_change_at_once_and_go_back(weir, reload):
    r = client(weir)
    before = r.config_get("maxclients")
    logged = reload("[Server]\nMax_Connections = 1\n[redis]\nmax_request = 1MiB\n[memory]\nlimit = 2GiB\n")
    assert "server.max_connections has changed\n" in logged
    assert b"max number of clients" in wire(weir).rest()
    assert r.config_get("proto-max-bulk-len") == {"proto-max-bulk-len": str(1 << 20)}
    assert "memory.limit" not in logged  # The command line still comes first.
    assert r.config_get("maxmemory") == {"maxmemory": str(1 << 30)}
    assert "server.max_connections has changed\n" in reload("")
    assert r.config_get("maxclients") == before
    assert "has changed" not in reload("")


def test_what_needs_a_restart_is_named_each_time(r, reload):
    for _ in range(2):
        logged = reload("[store]\nsync = off\n[redis]\nport = 7000\n")
        assert "store.sync has changed, which needs a restart" in logged
        assert "redis.port has changed, which needs a restart" in logged
    assert r.config_get("appendfsync") == {"appendfsync": "always"}


def test_a_bad_file_changes_nothing(weir, reload):
    assert "line 3: unknown setting 'server.colour'" in reload("[server]\nmax_connections = 1\ncolour = red\n")
    assert wire(weir).call("PING") == wire(weir).call("PING") == "PONG"


def test_retention_reaches_the_topics_that_exist(r, reload):
    fill(r, "logs", 10, 8)
    reload("[retention.logs]\nmax_count = 3\n")
    until(lambda: r.xlen("logs") == 3)
    reload("")
    fill(r, "logs", 10, 8, first=11)
    assert r.xlen("logs") == 13


def test_policies_reach_the_queues_that_exist(weir, r, reload):
    ch = channel(weir)
    ch.queue_declare("jobs", durable=True)
    for topic in ("first", "second"):
        reload(f"[subscription.jobs/*]\nattempts = 1\ndead_letter_topic = {topic}\n")
        ch.basic_publish("", "jobs", b"poison")
        ch.basic_nack(ch.basic_get("jobs")[0].delivery_tag)
        until(lambda topic=topic: r.xlen(topic) == 1)
    reload("")
    ch.basic_publish("", "jobs", b"retried")
    ch.basic_nack(ch.basic_get("jobs")[0].delivery_tag)
    assert ch.basic_get("jobs")[2] == b"retried"


def test_a_reloaded_link_keeps_its_durable_demand_when_a_script_is_undone(weir, settings, reload, new_weir):
    settings.write_text("[redis]\nscript_timeout = 50ms\n")
    weir.restart()
    other = new_weir().start()
    durable = {"destination": "/topic/t", "activemq__subscriptionName": "d"}
    stomp(other, client_id="x").subscribe(**durable).leave()
    relay = other.own(Relay(other))
    reload(f"[link.l]\nurl = {relay.url}\n")
    until(lambda: any(demand["durable"] for demand in demands(weir)))
    assert client(weir).set("so that the demand is on disk", 1)
    relay.cut()
    wire(weir).write(encode("EVAL", "redis.call('set', 'k', 1) while true do end", "0")).rest()

    def has_reopened():
        with contextlib.suppress(ConnectionError):
            return wire(weir).call("PING")

    until(lambda: "every client was disconnected" in weir.log and has_reopened())
    stomp(weir).send("/topic/t", "meanwhile")
    relay.mend()
    assert stomp(other, client_id="x").subscribe(**durable).bodies(1) == ["meanwhile"]
