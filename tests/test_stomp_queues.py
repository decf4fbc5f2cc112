"""STOMP's queues: acknowledgements, transactions, and what is on disk when."""

import re
import time

import pytest
from amqp_clients import LAST_RESORT, declare
from harness import until
from stomp_clients import numbers, stomp, texts


def left_in(weir, queue="q"):
    return texts(stomp(weir).subscribe(queue).arrived())


def test_a_message_has_the_headers_of_activemq(weir):
    expires = int(time.time() * 1000) + 600_000
    sent = {"correlation-id": "c" * 300, "reply-to": "/topic/r", "type": "t", "priority": "7", "own": "", "id": "1"}
    sent |= {"content-type": "text/plain", "JMSXGroupID": "g", "expires": str(expires)}
    stomp(weir).do("SEND", "hi", sent, destination="/queue/q", redelivered="true").send("q", "", reply_to="r")
    full, plain = stomp(weir.crash()).subscribe("/queue/q").arrived()
    assert abs(int(full.headers.pop("timestamp")) - time.time() * 1000) < 60_000
    assert full.headers.pop("message-id") != plain["message-id"]
    added = {"destination": "/queue/q", "subscription": "s", "content-length": "2", "persistent": "true"}
    assert full.headers == sent | added
    assert (plain["priority"], plain["expires"], plain["reply-to"]) == ("4", "0", "/queue/r")


@pytest.mark.parametrize("version", ["1.0", "1.1", "1.2"])
@pytest.mark.parametrize(("mode", "left"), [("client", ["2"]), ("client-individual", ["0", "2"])])
def test_what_is_not_acknowledged_comes_again(weir, version, mode, left):
    client = stomp(weir, version).send("q", *numbers(3)).subscribe("q", ack=mode)
    first = client.arrived()
    client.do("ACK", message_id=first[1]["message-id"], subscription="s").leave()
    again = stomp(weir.crash()).subscribe("q").arrived()
    assert texts(again) == left
    assert [(each["message-id"], each["redelivered"]) for each in again] == [
        (first[int(number)]["message-id"], "true") for number in left
    ]


def test_a_cumulative_ack_goes_by_the_order_of_delivery_in_its_own_subscription(weir):
    other = stomp(weir).send("q", "early").subscribe("q", ack="client")
    client = stomp(weir).send("r", "elsewhere").subscribe("r", id="r", ack="client")
    other.do("SUBSCRIBE", id="idle", destination="idle")
    client.subscribe("q", ack="client", activemq__priority=1).send("q", "late")
    other.leave()
    elsewhere, late, early = client.arrived()
    assert texts([elsewhere, late, early]) == ["elsewhere", "late", "early"]
    client.ack(late).leave()
    assert (left_in(weir), left_in(weir, "r")) == (["early"], ["elsewhere"])


def test_a_late_ack_is_not_taken_for_a_new_subscription_s(weir):
    client = stomp(weir).send("q", "a").subscribe("q", ack="client")
    stale = client.message()
    client.do("UNSUBSCRIBE", id="s").send("r", "b").subscribe("r", ack="client").arrived()
    assert "no message" in client.refusal("ACK", id=stale["ack"])


def test_prefetch_limits_a_subscription_over_all_its_queues(weir):
    client = stomp(weir).send("a,b", *numbers(3)).subscribe("a,b", ack="client-individual", activemq__prefetchSize=2)
    first, _ = client.arrived()
    assert len(client.ack(first).arrived()) == 1


def test_consumers_take_turns(weir):
    consumers = [stomp(weir).subscribe("q") for _ in range(2)]
    stomp(weir).send("q", *numbers(6))
    assert [texts(each.arrived()) for each in consumers] == [numbers(0, 6, 2), numbers(1, 6, 2)]


def test_a_nack_follows_the_retry_policy(unstarted):
    weir = unstarted.start("subscription.*.attempts=3", "subscription.*.backoff=20ms")
    for destination in ("q", "/topic/t"):
        client = stomp(weir).subscribe(destination, ack="client-individual").send(destination, "poison")
        for attempt in range(3):
            message = client.message()
            assert ("redelivered" in message.headers) == (attempt > 0)
            client.nack(message)
        assert client.arrived() == []
    dead = stomp(weir).subscribe(LAST_RESORT).arrived()
    assert [(each.body, each["x-last-death-reason"]) for each in dead] == [(b"poison", "delivery_limit")] * 2


def test_a_nack_can_refuse_a_requeue(weir):
    client = stomp(weir).send("q", "a").subscribe("q", ack="client")
    client.nack(client.message(), requeue="false").leave()
    assert left_in(weir) == []


def test_expired_messages_are_not_delivered(weir):
    client, now = stomp(weir).subscribe("waited-for"), int(time.time() * 1000)
    client.send("waited-for", "past", expires=now - 1000).send("q", "soon", expires=now + 30).send("q", "never")
    time.sleep(0.05)
    assert texts(client.subscribe("q", id="q").arrived()) == ["never"]


def test_an_exclusive_consumer_gets_everything_until_it_leaves(weir):
    plain = stomp(weir).subscribe("q")
    first, second = (stomp(weir).subscribe("q", activemq__exclusive="true") for _ in range(2))
    for consumer in (first, second, plain):
        stomp(weir).send("q", "a", "b").send("q", "c", JMSXGroupID="g")
        assert texts(consumer.arrived()) == ["a", "b", "c"]
        consumer.leave()


def test_a_transaction_takes_effect_at_its_commit(weir):
    listener = stomp(weir).subscribe("/topic/t").subscribe("out", id="out")
    client = stomp(weir).send("q", "in").subscribe("q", ack="client")
    message = client.message()
    for name, end in (("first", "ABORT"), ("second", "COMMIT")):
        client.do("BEGIN", transaction=name).send("out,/topic/t", name, note="a:b", transaction=name)
        client.ack(message, transaction=name)
        assert listener.arrived() == []
        client.do(end, transaction=name)
    assert [(each.body, each["note"]) for each in listener.arrived()] == [(b"second", "a:b")] * 2
    client.do("BEGIN", transaction="open").send("q", "never", transaction="open")
    assert left_in(weir.crash()) == []


def test_a_transaction_that_cannot_be_whole_is_aborted(unstarted):
    weir = unstarted.start("memory.limit=16MiB")
    client = stomp(weir).do("BEGIN", transaction="t").send("out", "a", transaction="t")
    assert "transactions may take" in client.refusal("SEND", "x" * 3_000_000, destination="out", transaction="t")
    assert "was aborted" in client.refusal("COMMIT", transaction="t")

    message = client.send("q", "in").subscribe("q", ack="client").message()
    client.do("BEGIN", transaction="t").send("out", "b", transaction="t").ack(message, transaction="t")
    assert "was aborted" in client.do("UNSUBSCRIBE", id="s").refusal("COMMIT", transaction="t")
    assert (left_in(weir, "out"), left_in(weir)) == ([], ["in"])


@pytest.mark.parametrize("limit", [{"max_length": 2}, {"max_length_bytes": 5}])
@pytest.mark.parametrize("destination", ["full", "/topic/t"])
def test_a_commit_that_would_fill_a_queue_midway_sends_nothing(weir, ch, limit, destination):
    declare(ch, "full", overflow="reject-publish", **limit)
    ch.queue_bind("full", "amq.topic", "t")
    client = stomp(weir).subscribe("/topic/t", id="live").send("q", "in").subscribe("q", ack="client")
    client.do("BEGIN", transaction="t").ack(client.message(), transaction="t").send("out", "x", transaction="t")
    client.send(destination, "aa", "bb", "cc", transaction="t")
    assert re.match("the transaction was aborted: .* is full", client.refusal("COMMIT", transaction="t"))
    assert client.arrived() == []
    client.do("BEGIN", transaction="t").send(destination, "dd", "ee", transaction="t").do("COMMIT", transaction="t")
    client.leave()
    assert (left_in(weir, "out"), left_in(weir, "full"), left_in(weir)) == ([], ["dd", "ee"], ["in"])


def test_a_full_queue_refuses_and_a_deleted_one_tells(weir, ch):
    declare(ch, "q", max_length=1, overflow="reject-publish")
    client = stomp(weir).send("q", "a")
    assert "'q' is full" in client.refusal("SEND", "b", destination="q")
    assert texts(client.subscribe("q", ack="client").arrived()) == ["a"]
    ch.queue_delete("q")
    assert "deleted" in client.read()["message"]


def test_temporary_queues_are_private_and_end_with_their_connection(weir):
    asker, other = (stomp(weir).subscribe("/temp-queue/replies") for _ in range(2))
    server = stomp(weir).subscribe("requests")
    asker.send("requests", "ping", reply_to="/temp-queue/replies")
    address = server.message()["reply-to"]
    server.send(address, "pong")
    assert [(each.body, each["destination"]) for each in asker.arrived()] == [(b"pong", "/temp-queue/replies")]
    assert "another connection's own" in other.refusal("SUBSCRIBE", id="spy", destination=address)
    assert other.subscribe("/queue/>", id="all").send(address, "again").arrived() == []
    asker.leave()
    assert "there is no queue" in server.refusal("SEND", destination=address)


def test_a_wildcard_finds_queues_old_and_new(weir, ch):
    client = stomp(weir).send("p.a", "old").send("other", "no").subscribe("/queue/p.>").subscribe("*.x", id="x")
    declare(ch, "p.b.c")
    ch.confirm_delivery()
    ch.basic_publish("", "p.b.c", b"amqp")
    client.send("p", "itself").send("a.x", "one").send("a.b.x", "no")
    assert [(each["destination"], each.body) for each in client.arrived()] == [
        ("/queue/p.a", b"old"),
        ("/queue/p.b.c", b"amqp"),
        ("/queue/p", b"itself"),
        ("/queue/a.x", b"one"),
    ]


def test_receipts_and_deliveries_wait_for_the_disk(unstarted, disk):
    weir = unstarted.start()
    consumer = stomp(weir).subscribe("q")
    durable = stomp(weir, client_id="c").subscribe("/topic/kept", activemq__subscriptionName="d")
    senders, unhurried = [stomp(weir) for _ in range(3)], stomp(weir).send("r", "")
    senders[2].do("BEGIN", transaction="t").send("q", "b", transaction="t")
    for client in (consumer, durable, *senders):
        assert client.take(1) == b"\n"
    disk.set("hold-sync")
    senders[0].post("SEND", "a", destination="q", receipt=1)
    until(lambda: disk.count("sync-held"))
    senders[1].post("SEND", "c", destination="/topic/kept", receipt=1)
    senders[2].post("COMMIT", transaction="t", receipt=1)
    unhurried.send("/topic/live", "").send("r", "", persistent="false").send("/topic/live", "")
    assert not any(client.has_input() for client in (consumer, durable, *senders))
    disk.release()
    assert [sender.read().command for sender in senders] == ["RECEIPT"] * 3
    assert (consumer.bodies(2), durable.bodies(1)) == (["a", "b"], ["c"])
