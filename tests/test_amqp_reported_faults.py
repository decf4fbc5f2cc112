"""Faults that users have met in other AMQP brokers."""

from amqp_clients import LAST_RESORT, Consumer, bare, channel, declare, depth, drain, publication, publish
from harness import until
from pika.spec import Basic, Channel, Queue


def test_a_consumer_of_higher_priority_takes_over_from_one_that_requeues(weir, ch):
    """https://github.com/rabbitmq/rabbitmq-server/issues/14141: all delivery stopped."""
    declare(ch, "q", queue_type="quorum", single_active_consumer=True, delivery_limit=-1)
    publish(ch, "q", *range(3))
    first = Consumer(ch, "q", prefetch=1, priority=0)
    for _ in range(25):
        ch.basic_nack(first.take(1)[0].tag)
    (held,) = first.take(1)
    second = Consumer(channel(weir), "q", priority=100)
    assert second.bodies() == []
    ch.basic_nack(held.tag)
    assert (second.bodies(3), first.bodies()) == (["0", "1", "2"], [])


def test_a_queue_goes_on_after_all_its_single_active_consumers_time_out(weir, ch):
    """https://github.com/rabbitmq/rabbitmq-server/issues/17317: it never delivered again."""
    declare(ch, "q", queue_type="quorum", single_active_consumer=True, consumer_timeout=100)
    consumers = [bare(weir).consume("q") for _ in range(2)]
    publish(ch, "q", "m")
    for w in consumers:
        assert w.message().body == b"m"
        assert w.method().reply_code == 406
    w.tell(Channel.CloseOk())
    w.ask(Channel.Open())
    assert w.consume("q").message().body == b"m"


def test_cancelling_at_once_leaves_the_channel_and_the_message(weir, ch):
    """https://github.com/rabbitmq/rabbitmq-server/issues/3729: the client met an error if the queue held messages."""
    declare(ch, "q", queue_type="quorum")
    publish(ch, "q", "m")
    w = bare(weir)
    w.tell(Basic.Consume(0, "q", "tag"), Basic.Cancel("tag"), Queue.Declare(0, "q", passive=True))
    assert w.method().NAME == "Basic.ConsumeOk"
    held = w.message()
    assert w.method().NAME == "Basic.CancelOk"
    assert w.method().consumer_count == 0
    w.tell(Basic.Reject(held.tag))
    assert w.get("q").body == b"m"


def test_dead_letters_do_not_overfill_their_target(weir, ch):
    """https://github.com/rabbitmq/rabbitmq-server/issues/8495: a queue of at most 10 passed 25,000."""
    declare(ch, "dead", queue_type="quorum", max_length=10, overflow="reject-publish")
    declare(ch, "q", queue_type="quorum", dead_letter_exchange="", dead_letter_routing_key="dead")
    w = bare(weir).confirming()
    w.write(b"".join(publication("q", b"%d" % number) for number in range(3000)))
    w.confirms(3000)
    Consumer(ch, "q").take(3000)
    ch.basic_nack(0, multiple=True, requeue=False)
    until(lambda: depth(ch, "dead") and depth(ch, LAST_RESORT) == 2990)
    assert drain(ch, "dead") == [str(number) for number in range(10)]
