"""The rows for TLS: other rows again, with every connection of the generator encrypted, to weir and to the peer."""

from dataclasses import replace

import amqp_rows
import rows

PLAIN = rows.SPEED | amqp_rows.SPEED
NAMES = ("fanout-1", "fanout-10", "xadd", "xadd-50", "queue", "amqp-transient", "amqp-durable")

SPEED = {f"tls-{name}": replace(PLAIN[name], tls=True) for name in NAMES}
