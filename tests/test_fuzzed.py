"""What the fuzzers have found."""

import struct

from harness import refusal
from mqtt_clients import device, lasting
from pulsar_clients import crc32c
from resp import wire

HEAD, KEY_PUT, KEY_STREAM = 56, 17, 2


def test_a_session_with_only_a_shared_subscription_resumes_with_a_message_in_flight(weir):
    first = lasting(weir).subscribe("$share/g/t", 1)
    device(weir).publish("t", b"once more")
    first.read()
    assert lasting(weir).read()[1].endswith(b"once more")


def rewrite_first_batch(weir, change):
    """With checksums that hold, as only a bug or a forger would leave it."""
    (path,) = weir.files("journal-*")
    data = path.read_bytes()
    at = data.index(b"weir\1\0\1\0")
    body = change(data[at + HEAD :][: struct.unpack_from("<Q", data, at + 16)[0]])
    head = bytearray(data[at : at + HEAD])
    struct.pack_into("<IIQ", head, 8, 0, crc32c(body), len(body))
    struct.pack_into("<I", head, 8, crc32c(head))
    path.write_bytes(data[:at] + head + body + data[at + HEAD + len(body) :])


def test_records_that_contradict_the_rest_are_damage(new_weir):
    topic, keyspace = b"\x10", b"\2"
    for record in (
        topic + b"\5\2\0\7",  # An extent of messages, which belongs only in the state file.
        topic + b"\x15\0",  # The deletion of a topic that a key still has.
        keyspace + bytes([KEY_PUT, 0x14, 0, KEY_STREAM, 0]) + topic + b"\1t",  # A second key for the topic.
        b"\1\x10\x12\x40\x81\2\1t",  # A topic that is both listed and a durable subscriber's own.
    ):
        weir = new_weir().start()
        wire(weir).call("XADD s * f v")
        weir.stop()
        rewrite_first_batch(weir, lambda body, record=record: body + record)
        assert "makes no sense" in refusal("serve", f"--data={weir.data}", f"--port-offset={weir.offset}")
