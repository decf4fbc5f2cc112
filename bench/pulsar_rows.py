"""The rows for Pulsar's protocol. With no Pulsar server for a peer, they are compared with weir's own rows."""

import amqp_rows
from rows import Baseline, Row, rate

KEYED = {"subscribers": 10, "keys": 100_000}
SHARED = rate("Shared, 10 consumers, 100,000 keys", "pulsar-durable", **KEYED)
AMQP_DURABLE = Baseline("amqp-durable", amqp_rows.SPEED["amqp-durable"].measure)

SPEED = {
    "pulsar-durable": Row(rate("Shared, unbatched, individual acks", "pulsar-durable"), None, baseline=AMQP_DURABLE),
    "pulsar-batches": Row(rate("Shared, batches of 100", "pulsar-batches", batch=100), None, baseline=AMQP_DURABLE),
    "pulsar-shared": Row(SHARED, None),
    "pulsar-key-shared": Row(
        rate("Key_Shared, 10 consumers, 100,000 keys", "pulsar-key-shared", **KEYED),
        None,
        baseline=Baseline("pulsar-shared", SHARED),
    ),
}
