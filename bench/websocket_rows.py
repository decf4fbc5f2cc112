"""The rows for WebSocket, beside the same protocol over plain TCP. The generator masks each frame in a message."""

from rows import Baseline, Row, rate

SUBPROTOCOLS = {"stomp": "v12.stomp", "mqtt": "mqtt"}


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
