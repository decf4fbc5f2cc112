"""Events against commands: every queue that is bound gets its own copy, and the consumers of one queue share it.

Start weir, install pika, and run:  python examples/topic_routing.py [PORT]
"""

import sys

import pika  # type: ignore[import-untyped]

EXCHANGE = "animals"
BINDINGS = {"Q1": ["*.orange.*"], "Q2": ["*.*.rabbit", "lazy.#"], "Q3": ["*.orange.*"]}
CONSUMERS = {"Q1": "Q1", "Q2": "Q2", "Q3 first": "Q3", "Q3 second": "Q3"}
KEYS = [
    "quick.orange.rabbit",
    "lazy.orange.elephant",
    "quick.orange.fox",
    "lazy.brown.fox",
    "lazy.orange.new.rabbit",
    "quick.brown.fox",
    "quick.orange.new.rabbit",
]


def main(port: int) -> None:
    got: dict[str, list[str]] = {name: [] for name in [*CONSUMERS, "nobody"]}
    with pika.BlockingConnection(pika.ConnectionParameters("127.0.0.1", port)) as connection:
        channel = connection.channel()
        channel.exchange_declare(EXCHANGE, "topic", auto_delete=True)
        for queue, patterns in BINDINGS.items():
            channel.queue_declare(queue, exclusive=True)
            for pattern in patterns:
                channel.queue_bind(queue, EXCHANGE, pattern)

        for name, queue in CONSUMERS.items():
            channel.basic_consume(
                queue,
                lambda _channel, method, _properties, body: got[method.consumer_tag].append(body.decode()),
                auto_ack=True,
                consumer_tag=name,
            )
        # A mandatory message that reaches no queue comes back to its publisher.
        channel.add_on_return_callback(lambda _channel, _method, _properties, body: got["nobody"].append(body.decode()))

        for key in KEYS:
            channel.basic_publish(EXCHANGE, key, key.encode(), mandatory=True)
        channel.exchange_declare(EXCHANGE, passive=True)  # weir answers this after the deliveries.
        connection.process_data_events(0)

    for name, keys in got.items():
        print(f"{name}: {' '.join(keys)}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 5672)
