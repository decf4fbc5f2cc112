"""The rows for WebSocket, beside the same protocol over plain TCP. The generator masks each frame in a message."""

from collections.abc import Iterator

from rows import RATE, Baseline, Figure, Measure, Row, Settings
from servers import Server

SUBPROTOCOLS = {"stomp": "v12.stomp", "mqtt": "mqtt"}


def rate(label: str, workload: str, **options: int | str) -> Measure:
    def measure(server: Server, settings: Settings) -> Iterator[Figure]:
        server.load(workload, name="warm", size=settings.size, time_ms=settings.time_ms // 5 + 1, **options)
        yield Figure(
            label, server.load(workload, size=settings.size, time_ms=settings.time_ms, **options)["rate"], RATE
        )

    return measure


def beside_tcp(label: str, workload: str, **options: int) -> Row:
    through = rate(label, workload, websocket=SUBPROTOCOLS[workload.partition("-")[0]], **options)
    return Row(through, None, baseline=Baseline("plain TCP", rate(label, workload, **options)))


SPEED = {
    "ws-stomp-stored": beside_tcp("STOMP queue, receipts and cumulative acks", "stomp-stored"),
    "ws-stomp-topic": beside_tcp("STOMP topic to 1 subscriber", "stomp-topic"),
    "ws-stomp-topic-10": beside_tcp("STOMP topic to 10 subscribers", "stomp-topic", subscribers=10),
    "ws-mqtt-qos0": beside_tcp("MQTT QoS 0 to 1 subscriber", "mqtt-qos0"),
    "ws-mqtt-qos0-10": beside_tcp("MQTT QoS 0 to 10 subscribers", "mqtt-qos0", subscribers=10),
    "ws-mqtt-qos1": beside_tcp("MQTT QoS 1 to 1 subscriber", "mqtt-qos1"),
}
