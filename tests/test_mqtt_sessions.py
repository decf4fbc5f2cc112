"""Lasting sessions and wills, through disconnections, crashes and checkpoints, and what waits for the disk."""

import time

import pytest
from harness import KIB, until
from mqtt_clients import (
    CONNACK,
    NO_LOCAL,
    PUBACK,
    PUBCOMP,
    PUBREC,
    PUBREL,
    SUBACK,
    Bare,
    Will,
    device,
    lasting,
    numbered,
)
from resp import client, fill, silent, wire


def crash_after_checkpoint(weir):
    r = client(weir)
    before = r.info()["checkpoints"]
    until(lambda: fill(r, "filler", 32, 32 * KIB, r.xlen("filler") + 1) or r.info()["checkpoints"] > before + 1)
    weir.crash()


@pytest.fixture(params=["drop", "crash", "checkpoint", "restart"])
def interrupt(request, weir):
    """Ends a client's connection, in each of the ways that a session must outlive."""
    if request.param == "checkpoint":
        weir.restart("store.checkpoint_size=1MiB")
    ways = {"drop": lambda: None, "crash": weir.crash, "restart": weir.restart}

    def interrupt(connection):
        connection.ping()
        ways.get(request.param, lambda: crash_after_checkpoint(weir))()
        connection.close()

    return interrupt


def test_a_session_keeps_its_filters_options_and_messages(weir, interrupt):
    first = lasting(weir).subscribe("stored/#", 1 | NO_LOCAL, SubscriptionIdentifier=9).subscribe("live", 0)
    first.subscribe("dropped", 1).unsubscribe("dropped")
    first.subscribe("lowered", 1).subscribe("lowered", 0).leave()
    publisher = device(weir)
    assert [publisher.publish(topic, b"missed") for topic in ("live", "dropped", "lowered")] == [0x10] * 3
    publisher.publish_all(("stored/a", body) for body in numbered(100))
    publisher.publish("kept", b"retained", retain=True)
    interrupt(publisher)

    again = lasting(weir)
    messages = [again.take() for _ in range(100)]
    assert (first.is_resumed, again.is_resumed) == (False, True)
    assert [message.body for message in messages] == numbered(100)
    assert (messages[0].dup, messages[0].properties) == (False, {"SubscriptionIdentifier": [9]})
    again.publish("stored/a", b"own")
    device(weir).publish("live", b"heard")
    assert again.bodies(1) + again.subscribe("kept").bodies(1) == [b"heard", b"retained"]


@pytest.mark.parametrize("version", [4, 5])
def test_unfinished_deliveries_go_on_with_the_same_identifiers(weir, interrupt, version):
    first, publisher = lasting(weir, version=version).subscribe("t", 2), device(weir)
    for body, qos in zip(numbered(5), [1, 1, 2, 2, 1], strict=True):
        publisher.publish("t", body, qos)
    acked, unacked, released, unreceived, last = (first.message() for _ in range(5))
    first.ack(PUBACK, acked.id).ack(PUBREC, released.id).answer(PUBREL, released.id)
    first.unsubscribe("t")
    interrupt(first)

    again = lasting(weir, version=version)
    again.answer(PUBREL, released.id)
    assert [again.message() for _ in range(3)] == [m._replace(dup=True) for m in (unacked, unreceived, last)]
    again.ack(PUBCOMP, released.id).ack(PUBACK, unacked.id).ack(PUBACK, last.id).ack(PUBREC, unreceived.id)
    again.answer(PUBREL, unreceived.id)
    interrupt(again.ack(PUBCOMP, unreceived.id))
    lasting(weir, version=version).ping()


def test_a_qos_2_publish_is_not_repeated_after_an_interruption(weir, interrupt):
    lasting(weir, "subscriber").subscribe("t", 1).leave()
    first = lasting(weir)
    first.write(first.publication("t", b"once", 2, id=7)).answer(PUBREC, 7)
    interrupt(first)
    again = lasting(weir)
    again.write(again.publication("t", b"once", 2, dup=True, id=7)).answer(PUBREC, 7)
    assert [again.ack(PUBREL, 7).answer(PUBCOMP, 7) for _ in range(2)] == [0, 0x92]
    interrupt(again)
    last = lasting(weir)
    last.write(last.publication("t", b"next", 2, id=7)).answer(PUBREC, 7)
    assert lasting(weir, "subscriber").bodies(2) == [b"once", b"next"]


def test_repeats_keep_to_a_smaller_receive_maximum_and_may_be_answered_early(weir):
    first = lasting(weir).subscribe("t", 1)
    device(weir).publish_all(("t", body) for body in numbered(3))
    held = [first.message() for _ in range(3)]
    again = lasting(weir, ReceiveMaximum=1)
    assert again.message().id == held[0].id
    again.ack(PUBACK, held[1].id).ping()
    assert again.ack(PUBACK, held[0].id).take() == held[2]._replace(dup=True)


def test_the_identifier_of_a_qos_2_message_that_expired_in_flight_is_released(weir):
    first = lasting(weir).subscribe("t", 2)
    device(weir).publish("t", b"m", 2, MessageExpiryInterval=1)
    held = first.message()
    first.close()
    time.sleep(1.2)
    device(weir).publish("t", b"next")
    again = lasting(weir)
    again.answer(PUBREL, held.id)
    assert again.bodies(1) == [b"next"]


def test_a_clean_start_discards_the_session(weir):
    lasting(weir).subscribe("t", 1).leave()
    device(weir).publish("t", b"m")
    fresh = device(weir, "d")
    assert (fresh.is_resumed, fresh.publish("t")) == (False, 0x10)
    assert not lasting(weir.crash()).is_resumed


def test_sessions_expire_whether_they_left_or_the_broker_did(weir):
    lasting(weir, "left", SessionExpiryInterval=1).subscribe("t", 1).leave()
    lasting(weir, "shortened").subscribe("t", 1).leave(SessionExpiryInterval=0)
    lasting(weir, "lengthened", SessionExpiryInterval=1).leave(SessionExpiryInterval=1000)
    lasting(weir, "connected", SessionExpiryInterval=1).subscribe("t", 1)
    publisher = device(weir.crash())
    until(lambda: publisher.publish("t") == 0x10)
    names = "left", "shortened", "lengthened", "connected"
    assert [name for name in names if lasting(weir, name).is_resumed] == ["lengthened"]


def test_a_second_connection_takes_the_session_over(weir):
    watcher = device(weir).subscribe("will")
    first = lasting(weir, will=Will("will", b"first")).subscribe("t", 1)
    second = lasting(weir)
    assert first.last_words()[0] == 0x8E
    device(weir).publish("t", b"m")
    assert (second.bodies(1), watcher.bodies(1)) == ([b"m"], [b"first"])


def test_a_client_without_a_name_is_told_one_that_it_can_come_back_with(weir):
    name = lasting(weir, "").terms["AssignedClientIdentifier"]
    assert name != lasting(weir, "").terms["AssignedClientIdentifier"]
    assert lasting(weir, name).is_resumed


def test_a_will_goes_out_unless_its_client_says_goodbye(weir):
    watcher = device(weir).subscribe("will", 1)
    for version in 4, 5:
        device(weir, version=version, will=Will("will", b"polite")).leave()
    device(weir, will=Will("will", b"asked")).leave(reason=4)
    device(weir, will=Will("will", b"faulty")).write(b"\0\0").last_words()
    device(weir, version=4, will=Will("will", b"dropped")).close()
    assert watcher.bodies(3) == [b"asked", b"faulty", b"dropped"]
    started = time.monotonic()
    assert device(weir, keep_alive=1, will=Will("will", b"silent")).last_words()[0] == 0x8D
    assert time.monotonic() - started > 1.4
    assert watcher.bodies(1) == [b"silent"]


def test_a_delayed_will_ends_with_a_return_and_goes_out_with_its_session(weir):
    watcher = device(weir).subscribe("will")
    lasting(weir, "back", will=Will("will", b"back", delay=1)).leave(reason=4)
    lasting(weir, "back")
    device(weir, will=Will("will", b"no session", delay=1000)).leave(reason=4)
    lasting(weir, "afresh", will=Will("will", b"afresh", delay=1000)).leave(reason=4)
    device(weir, "afresh")
    lasting(weir, "expires", will=Will("will", b"expires", delay=1000), SessionExpiryInterval=1).close()
    assert watcher.bodies(3) == [b"no session", b"afresh", b"expires"]


@pytest.mark.parametrize("end", [lambda weir: weir.restart(), crash_after_checkpoint], ids=["restart", "crash"])
def test_wills_outlive_the_broker_and_go_out_once(unstarted, end):
    weir = unstarted.start("store.checkpoint_size=1MiB")
    lasting(weir, "watcher").subscribe("will/+", 1).leave()
    lasting(weir, "waiting", will=Will("will/waiting", b"m", delay=1)).leave(reason=4)
    device(weir, will=Will("will/clean", b"offline", retain=True))
    end(weir)
    watcher = lasting(weir, "watcher")
    assert sorted(watcher.take().topic for _ in range(2)) == ["will/clean", "will/waiting"]
    watcher.ping()
    lasting(weir.crash(), "watcher").ping()
    assert device(weir).subscribe("will/+").bodies(1) == [b"offline"]


@pytest.mark.parametrize(
    ("answer", "request_of"),
    [
        (PUBACK, lambda c: c.publication("stored", b"m", 1)),
        (PUBACK, lambda c: c.publication("t", b"m", 1, retain=True)),
        (PUBREC, lambda c: c.publication("t", b"m", 2)),
        (SUBACK, lambda c: c.subscription({"t": 0})),
    ],
    ids=["stored", "retained", "qos2", "subscribe"],
)
def test_an_answer_waits_for_the_sync(unstarted, disk, answer, request_of):
    weir = unstarted.start()
    others = lasting(weir, "other").subscribe("stored", 1), device(weir).subscribe("t")
    asker = lasting(weir)
    disk.hold(asker, request_of(asker))
    assert silent(weir, asker, *others)
    disk.clear("hold-sync")
    asker.expect(answer)


def test_a_new_session_and_a_redis_publish_to_one_wait_for_the_sync_but_live_traffic_does_not(unstarted, disk):
    weir = unstarted.start()
    stored, live, publisher = lasting(weir).subscribe("a/b", 1), device(weir).subscribe("t", 1), device(weir)
    redis, newcomer = wire(weir), Bare(weir, 4)
    disk.hold(redis, b"PUBLISH a.b m\r\n")
    newcomer.write(newcomer.greeting("new", clean=False))
    publisher.publish("t", b"live")
    assert live.bodies(1) == [b"live"]
    assert silent(weir, redis, stored, newcomer)
    disk.clear("hold-sync")
    assert (redis.read(), stored.bodies(1), newcomer.expect(CONNACK)) == (0, [b"m"], b"\0\0")
