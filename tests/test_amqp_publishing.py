"""Confirms, returns, transactions and direct reply-to."""

import pytest
from amqp_clients import (
    Consumer,
    bare,
    bind,
    channel,
    closed_with,
    declare,
    depth,
    drain,
    get,
    publication,
    publish,
)
from harness import KIB
from pika.exceptions import NackError, UnroutableError
from pika.spec import Tx

REPLY_TO = "amq.rabbitmq.reply-to"


def test_every_publish_is_confirmed_once_and_in_order(weir, ch):
    declare(ch, "q")
    declare(ch, "small", max_length=1, overflow="reject-publish")
    w = bare(weir)
    w.write(publication("q", b"before confirms"))
    w.confirming().write(b"".join(publication(key, b"m") for key in ["q", "small", "none", "small", "small", "q"] * 2))
    assert w.confirms(12) == [True, True, True, False, False, True, True, False, True, False, False, True]
    assert (depth(ch, "q"), depth(ch, "small")) == (5, 1)


def test_a_return_comes_before_its_confirm(weir):
    w = bare(weir).confirming()
    w.write(publication("none", b"back", "amq.direct", mandatory=True, message_id="7"))
    method, properties, body = w.message()
    assert (method.NAME, method.reply_code, method.reply_text) == ("Basic.Return", 312, "NO_ROUTE")
    assert (method.exchange, method.routing_key, properties.message_id, body) == ("amq.direct", "none", "7", b"back")
    assert w.confirms(1) == [True]


def test_one_queue_that_refuses_is_enough_for_a_nack(ch):
    bind(ch, "roomy", "amq.fanout")
    declare(ch, "full", max_length=0, overflow="reject-publish")
    ch.queue_bind("full", "amq.fanout")
    ch.confirm_delivery()
    with pytest.raises(NackError):
        publish(ch, "", "m", exchange="amq.fanout", mandatory=True)
    assert (drain(ch, "roomy"), drain(ch, "full")) == (["m"], [])


def test_a_transaction_takes_effect_when_it_commits(weir, ch):
    declare(ch, "in")
    declare(ch, "out")
    publish(ch, "in", "a", "b")
    tx = channel(weir)
    tx.tx_select()
    first, second = get(tx, "in"), get(tx, "in")
    tx.basic_ack(second.tag)
    publish(tx, "out", "undone")
    tx.tx_rollback()
    tx.basic_ack(first.tag)
    tx.basic_nack(second.tag)
    publish(tx, "out", "A", "")
    assert (depth(ch, "in"), depth(ch, "out")) == (0, 0)
    tx.tx_commit()
    tx.basic_ack(get(tx, "in").tag)
    publish(tx, "out", "never committed")
    ch = channel(weir.crash())
    assert (drain(ch, "in"), drain(ch, "out")) == (["b"], ["A", ""])


@pytest.mark.parametrize("limit", [{"max_length": 2}, {"max_length_bytes": 2}], ids=["length", "bytes"])
def test_a_commit_that_would_overfill_a_queue_has_no_effect(weir, ch, limit):
    declare(ch, "in")
    declare(ch, "roomy")
    declare(ch, "small", overflow="reject-publish", **limit)
    publish(ch, "in", "a")
    ch.tx_select()
    ch.basic_ack(get(ch, "in").tag)
    publish(ch, "roomy", "A")
    publish(ch, "small", "A", "B", "C")
    with closed_with(406, "the transaction was aborted: a queue is full"):
        ch.tx_commit()
    ch = channel(weir)
    assert (drain(ch, "in"), drain(ch, "roomy"), drain(ch, "small")) == (["a"], [], [])
    ch.tx_select()
    publish(ch, "small", "A", "B")
    ch.tx_commit()
    assert depth(ch, "small") == 2


def test_a_transaction_larger_than_memory_is_answered(unstarted):
    """It must not wait for memory that only its own end can free."""
    weir = unstarted.start("memory.limit=16MiB")
    declare(channel(weir), "q")
    w = bare(weir)
    w.ask(Tx.Select())
    w.write(publication("q", bytes(100 * KIB)) * 200)
    close = w.ask(Tx.Commit())
    assert (close.NAME, close.reply_code) == ("Channel.Close", 406)
    assert "memory.limit" in close.reply_text


def test_open_transactions_share_their_limit_and_give_it_back(unstarted):
    weir = unstarted.start("memory.limit=16MiB")
    first, second = channel(weir), channel(weir)
    declare(first, "q")
    for each in (first, second):
        each.tx_select()
    for end in (first.tx_commit, first.tx_rollback):
        publish(first, "q", bytes(3000 * KIB))
        end()
    publish(first, "q", bytes(3000 * KIB))
    with closed_with(406, "a quarter of memory.limit"):
        publish(second, "q", bytes(3000 * KIB))
    first.tx_commit()
    assert depth(first, "q") == 2


def test_direct_reply_to(weir, ch):
    declare(ch, "requests")
    assert ch.queue_declare(REPLY_TO, passive=True).method.consumer_count == 1
    callers = [Consumer(channel(weir), REPLY_TO, auto_ack=True) for _ in range(2)]
    for number, caller in enumerate(callers):
        publish(caller.ch, "requests", number, reply_to=REPLY_TO)
    ch.confirm_delivery()
    for _ in callers:
        request = get(ch, "requests")
        assert request.properties.reply_to.startswith(REPLY_TO + ".")
        publish(ch, request.properties.reply_to, b"to " + request.body, mandatory=True)
    assert [caller.bodies(1) for caller in callers] == [["to 0"], ["to 1"]]
    callers[1].cancel()
    with pytest.raises(UnroutableError):
        publish(ch, request.properties.reply_to, "too late", mandatory=True)
