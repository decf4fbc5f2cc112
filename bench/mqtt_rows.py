"""The rows for MQTT, beside Mosquitto. It keeps even lasting sessions in memory only, where weir syncs each message."""

from rows import Row, latency, rate
from servers import MOSQUITTO

SPEED = {
    "mqtt-qos0": Row(rate("QoS 0 to 1 subscriber", "mqtt-qos0"), MOSQUITTO),
    "mqtt-qos0-10": Row(rate("QoS 0 to 10 subscribers", "mqtt-qos0", subscribers=10), MOSQUITTO),
    "mqtt-wildcard": Row(rate("QoS 0 over 1,000 topics to a wildcard", "mqtt-qos0", topics=1000), MOSQUITTO),
    "mqtt-qos1": Row(rate("QoS 1 to 1 subscriber", "mqtt-qos1"), MOSQUITTO),
    "mqtt-qos1-10": Row(rate("QoS 1 to 10 subscribers", "mqtt-qos1", subscribers=10), MOSQUITTO),
    "mqtt-lasting": Row(rate("QoS 1 to a lasting session", "mqtt-lasting"), MOSQUITTO),
    "mqtt-latency": Row(latency("QoS 1 to receipt", "mqtt-qos1"), MOSQUITTO),
}
