"""Consumers, their credit and their acknowledgements."""

import amqp
import pytest
from amqp_clients import (
    Consumer,
    bare,
    bodies,
    channel,
    closed_with,
    declare,
    depth,
    drain,
    get,
    publish,
    sync,
    x,
)
from harness import KIB, until
from pika.spec import Basic, Channel


@pytest.fixture
def ch(ch):
    declare(ch, "q")
    return ch


def test_consumers_take_turns(ch):
    consumers = [Consumer(ch, "q") for _ in range(3)]
    publish(ch, "q", *range(6))
    assert [consumer.bodies(2) for consumer in consumers] == [["0", "3"], ["1", "4"], ["2", "5"]]


def test_each_consumer_keeps_the_prefetch_that_it_began_with(ch):
    publish(ch, "q", *range(10))
    one, three = Consumer(ch, "q", prefetch=1), Consumer(ch, "q", prefetch=3)
    assert (one.bodies(1), three.bodies(3)) == (["0"], ["1", "2", "3"])
    ch.basic_ack(3)
    assert (one.bodies(), three.bodies(1)) == ([], ["4"])
    assert Consumer(ch, "q", prefetch=1, auto_ack=True).bodies(5) == list("56789")


def test_a_global_prefetch_is_shared_and_can_change_while_consuming(ch):
    declare(ch, "other")
    ch.basic_qos(prefetch_count=3, global_qos=True)
    first, second = Consumer(ch, "q"), Consumer(ch, "other")
    publish(ch, "q", 0, 1)
    publish(ch, "other", *"abcde")
    assert (first.bodies(2), second.bodies(1)) == (["0", "1"], ["a"])
    ch.basic_qos(prefetch_count=4, global_qos=True)
    assert second.bodies(1) == ["b"]
    ch.basic_ack(2, multiple=True)
    assert second.bodies(2) == ["c", "d"]


def test_a_new_prefetch_from_py_amqp_reaches_running_consumers(weir, ch):
    """Celery raises it for each countdown that it holds, and would otherwise stall."""
    publish(ch, "q", *range(5))
    with amqp.Connection(f"127.0.0.1:{weir.port('amqp')}") as connection:
        celery_like = connection.channel()
        celery_like.basic_qos(0, 1, False)
        celery_like.basic_consume("q", callback=lambda _: None)
        assert depth(ch, "q") == 4
        celery_like.basic_qos(0, 3, False)
        assert depth(ch, "q") == 2


@pytest.mark.parametrize("kind", ["classic", "quorum"])
def test_each_way_of_settling(ch, kind):
    declare(ch, kind, queue_type=kind)
    publish(ch, kind, *range(1, 10))
    got = [get(ch, kind).method for _ in range(8)]
    assert [(each.delivery_tag, each.message_count) for each in got] == [(tag, 9 - tag) for tag in range(1, 9)]
    ch.basic_ack(2)
    ch.basic_reject(7, requeue=True)
    ch.basic_reject(6, requeue=False)
    ch.basic_nack(3, multiple=True, requeue=True)
    ch.basic_ack(5, multiple=True)
    ch.basic_nack(8, requeue=False)
    again = Consumer(ch, kind).take(4)
    assert [(int(each.body), each.method.redelivered) for each in again] == [
        (1, True),
        (3, True),
        (7, True),
        (9, False),
    ]


def test_tags_belong_to_a_channel_and_are_good_once(ch):
    publish(ch, "q", "a", "b")
    other = ch.connection.channel()
    assert (get(ch, "q").tag, get(other, "q").tag) == (1, 1)
    other.basic_ack(1)
    other.basic_ack(1)
    with closed_with(406, "unknown delivery tag 1"):
        sync(other)
    ch.basic_nack(1)
    assert drain(ch, "q") == ["a"]


@pytest.mark.parametrize("ending", ["recover", "channel", "socket"])
def test_what_was_held_goes_back_to_its_place(weir, ch, ending):
    publish(ch, "q", *range(4))
    w = bare(weir)
    assert bodies(w.get("q") for _ in range(3)) == ["0", "1", "2"]
    w.tell(Basic.Ack(2))
    match ending:
        case "recover":
            assert w.ask(Basic.Recover(requeue=True)).NAME == "Basic.RecoverOk"
        case "channel":
            assert w.ask(Channel.Close(200, "", 0, 0)).NAME == "Channel.CloseOk"
        case "socket":
            w.close()
    until(lambda: depth(ch, "q") == 3)
    assert drain(ch, "q") == ["0", "2", "3"]


def test_a_cancelled_consumer_can_still_settle(ch):
    publish(ch, "q", *range(3))
    consumer = Consumer(ch, "q", prefetch=2)
    first, second = consumer.take(2)
    consumer.cancel()
    assert depth(ch, "q") == 1
    ch.basic_ack(first.tag)
    ch.basic_nack(second.tag)
    assert drain(ch, "q") == ["1", "2"]


def test_consumers_that_asked_are_told_when_their_queue_goes(weir, ch):
    told = bare(weir, capabilities=["consumer_cancel_notify"]).consume("q", consumer_tag="mine")
    untold = bare(weir).consume("q")
    ch.queue_delete("q")
    cancel = told.method()
    assert (cancel.NAME, cancel.consumer_tag) == ("Basic.Cancel", "mine")
    assert untold.ask(Basic.Qos()).NAME == "Basic.QosOk"
    declare(ch, "q")
    told.consume("q", consumer_tag="mine")


def test_a_consumer_that_does_not_read_holds_up_nobody(weir, ch):
    slow = bare(weir).consume("q", no_ack=True)
    publish(ch, "q", *[bytes(100 * KIB)] * 300)
    assert get(ch, "q", auto_ack=True)
    assert [slow.message().tag for _ in range(299)] == list(range(1, 300))
    assert depth(ch, "q") == 0


def test_a_consumer_of_higher_priority_is_served_while_it_has_credit(ch):
    low, high = Consumer(ch, "q", priority=-1), Consumer(ch, "q", prefetch=2, priority=5)
    publish(ch, "q", *range(4))
    assert (high.bodies(2), low.bodies(2)) == (["0", "1"], ["2", "3"])
    ch.basic_ack(0, multiple=True)
    publish(ch, "q", 4)
    assert (high.bodies(1), low.bodies()) == (["4"], [])


def test_a_single_active_consumer_is_followed_by_the_next(weir, ch):
    declare(ch, "single", single_active_consumer=True)
    first = bare(weir)
    first.ask(Basic.Qos(prefetch_count=2))
    first.consume("single")
    second, third = (Consumer(channel(weir), "single", prefetch=2) for _ in range(2))
    publish(ch, "single", *range(3))
    assert (bodies(first.message() for _ in range(2)), second.bodies()) == (["0", "1"], [])
    first.close()
    assert (second.bodies(2), third.bodies()) == (["0", "1"], [])


@pytest.mark.parametrize("where", ["setting", "queue", "consumer"])
def test_holding_a_message_too_long_closes_the_channel(unstarted, where):
    weir = unstarted.start(f"amqp.consumer_timeout={'100ms' if where == 'setting' else '1h'}")
    ch, timeout = channel(weir), {"consumer_timeout": 100}
    declare(ch, "q", **(timeout if where == "queue" else {}))
    publish(ch, "q", "m")
    w = bare(weir).consume("q", arguments=x(**timeout) if where == "consumer" else None)
    w.message()
    close = w.method()
    assert (close.NAME, close.reply_code) == ("Channel.Close", 406)
    assert "timed out" in close.reply_text
    assert drain(ch, "q") == ["m"]


def test_a_message_that_was_settled_in_time_sets_off_no_timeout(weir, ch):
    declare(ch, "timed", consumer_timeout=500)
    publish(ch, "timed", "prompt", "late")
    ch.basic_ack(get(ch, "timed").tag)
    late = bare(weir)
    late.get("timed")
    assert late.method().reply_code == 406
    assert drain(ch, "timed") == ["late"]


@pytest.mark.parametrize("way", ["get", "consume"])
def test_a_returned_message_can_be_taken_without_an_acknowledgement(ch, way):
    """Handing it over is the end of it, and its block must last until it has been sent."""
    body = "m" * (200 * KIB)
    publish(ch, "q", body)
    ch.basic_nack(get(ch, "q").tag)
    assert (drain(ch, "q") if way == "get" else Consumer(ch, "q", auto_ack=True).bodies(1)) == [body]


def test_consumers_of_one_priority_take_turns_above_many_lower_ones(ch):
    declare(ch, "q")
    consumers = [Consumer(ch, "q", auto_ack=True, priority=each) for each in (1, 5, 0, 3, 5, 1, 0, 2)]
    publish(ch, "q", *"abcd")
    assert [consumers[1].bodies(2), consumers[4].bodies(2)] == [["a", "c"], ["b", "d"]]
