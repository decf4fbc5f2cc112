"""TLS on every port, client certificates, and the addresses that weir listens on."""

import contextlib
import http.client
import os
import shutil
import signal
import socket
import ssl
from pathlib import Path

import paho.mqtt.client as paho
import pika
import pulsar
import pytest
import redis
import stomp
from amqp_clients import Connection
from certificates import Authority, openssl
from excesses import start_capped
from harness import MIB, PATIENCE, any_offset, refusal, until
from resp import Wire, client, encode, silent, wire

LARGE = os.urandom(3 * MIB)


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("certificates"), "authority")


@pytest.fixture(scope="module")
def identity(authority):
    return authority.issue("broker")


@pytest.fixture
def weir(unstarted, identity):
    return unstarted.start(*identity.settings)


@pytest.fixture
def serve(tmp_path):
    return lambda *settings: refusal(
        "serve", "--data", tmp_path / "data", "--port-offset", any_offset(), *(f"--set={each}" for each in settings)
    )


def secure_wire(weir, context):
    link = weir.own(Wire(weir.port("redis+tls")))
    link.socket = context.wrap_socket(link.socket, server_hostname="localhost", suppress_ragged_eofs=False)
    return link


def test_redis_beside_a_plain_client(weir, authority):
    secure = weir.own(redis.Redis("localhost", weir.port("redis+tls"), ssl=True, ssl_ca_certs=authority.certificate))
    plain = client(weir, decode_responses=False)
    assert f" redis+tls=127.0.0.1:{weir.port('redis+tls')} " in weir.ready_line
    secure.set("large", LARGE)
    assert plain.get("large") == secure.get("large") == LARGE
    with secure.pubsub() as listener:
        listener.subscribe("news")
        assert listener.get_message(timeout=PATIENCE)["type"] == "subscribe"
        for body in (b"small", LARGE, b""):
            plain.publish("news", body)
            assert listener.get_message(timeout=PATIENCE)["data"] == body


def test_amqp(weir, authority):
    options = pika.SSLOptions(authority.trusted(), "localhost")
    parameters = pika.ConnectionParameters("127.0.0.1", weir.port("amqp+tls"), ssl_options=options)
    ch = weir.own(Connection(parameters)).channel()
    ch.confirm_delivery()
    ch.queue_declare("jobs", durable=True)
    ch.basic_publish("", "jobs", LARGE)
    assert ch.basic_get("jobs")[2] == LARGE


def test_pulsar(unstarted, identity, authority):
    weir = unstarted.start(*identity.settings, "tls.only=true")
    pc = pulsar.Client(
        f"pulsar+ssl://localhost:{weir.port('pulsar+tls')}",
        tls_trust_certs_file_path=authority.certificate,
        tls_validate_hostname=True,
        logger=pulsar.ConsoleLogger(pulsar.LoggerLevel.Error),
    )
    with contextlib.closing(pc):
        consumer = pc.subscribe("orders", "billing")
        pc.create_producer("orders").send(LARGE)
        assert consumer.receive(PATIENCE * 1000).data() == LARGE


def test_stomp_to_mqtt(weir, authority):
    got, subscribed = [], []
    device = paho.Client(paho.CallbackAPIVersion.VERSION2)
    device.tls_set(authority.certificate)
    device.on_message = lambda _, __, message: got.append(message.payload)
    device.on_subscribe = lambda *_: subscribed.append(True)
    device.connect("localhost", weir.port("mqtt+tls"))
    device.subscribe("news")
    until(lambda: device.loop(0.01) or subscribed)

    hosts = [("localhost", weir.port("stomp+tls"))]
    sender = stomp.Connection12(hosts)
    sender.set_ssl(hosts, ca_certs=authority.certificate)
    sender.connect(wait=True)
    sender.send("/topic/news", LARGE[:200_000])
    until(lambda: device.loop(0.01) or got)
    assert got == [LARGE[:200_000]]
    sender.disconnect()
    device.disconnect()


def test_https(weir, authority):
    link = weir.own(http.client.HTTPSConnection("localhost", weir.port("http+tls"), context=authority.trusted()))
    link.request("GET", "/healthz")
    assert link.getresponse().status == 200


def test_a_reply_waits_for_its_sync(unstarted, disk, identity, authority):
    weir = unstarted.start(*identity.settings)
    link = secure_wire(weir, authority.trusted())
    disk.set("hold-sync")
    link.send("SET key value")
    until(lambda: disk.count("sync-held"))
    assert silent(weir, link)
    disk.release()
    assert link.read() == "OK"


def test_a_slow_reader_gets_everything_and_then_a_proper_end(weir, authority):
    link = secure_wire(weir, authority.trusted())
    link.send(["SET", "large", LARGE], *["GET large"] * 10, "QUIT")
    assert link.reads(12) == ["OK", *[LARGE] * 10, "OK"]
    assert link.socket.recv(1) == b""  # Without close_notify this raises.


def test_records_may_be_cut_anywhere(weir, authority):
    raw = weir.own(Wire(weir.port("redis+tls")))
    incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
    session = authority.trusted().wrap_bio(incoming, outgoing, server_hostname="localhost")

    def drive(step):
        while True:
            with contextlib.suppress(ssl.SSLWantReadError):
                return step()
            for byte in outgoing.read():
                raw.write(bytes([byte]))
            incoming.write(raw.socket.recv(MIB))

    drive(session.do_handshake)
    session.write(encode("ECHO", "hello"))
    assert drive(session.read) == b"$5\r\nhello\r\n"


def test_tls_1_2_is_the_oldest(weir, authority):
    context = authority.trusted()
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    assert secure_wire(weir, context).call("PING") == "PONG"
    context.set_ciphers("ALL:@SECLEVEL=0")
    with pytest.warns(DeprecationWarning, match="TLSv1"):
        context.minimum_version = context.maximum_version = ssl.TLSVersion.TLSv1_1
    with pytest.raises(ssl.SSLError, match="PROTOCOL_VERSION"):
        secure_wire(weir, context)


@pytest.mark.parametrize("setting", ["tls.only=true", "redis.port=0"])
def test_plain_can_be_turned_off(unstarted, identity, authority, setting):
    weir = unstarted.start(*identity.settings, setting)
    assert " redis=" not in weir.ready_line
    assert (" amqp=" in weir.ready_line) == (setting == "redis.port=0")
    assert secure_wire(weir, authority.trusted()).call("PING") == "PONG"


def test_a_plain_client_on_a_tls_port_is_logged(weir):
    link = weir.own(Wire(weir.port("redis+tls")))
    link.send("SET key value")
    assert link.rest() == b""
    until(lambda: "it does not speak TLS" in weir.log)
    assert client(weir).get("key") is None


def test_stalled_handshakes_hold_nobody_up_and_count_as_connections(unstarted, identity, authority):
    weir = unstarted.start(*identity.settings, "server.max_connections=201")
    for number in range(200):
        weir.own(Wire(weir.port("redis+tls"))).write(b"\x16\x03\x01\x02"[: number % 5])
    assert secure_wire(weir, authority.trusted()).call("PING") == "PONG"
    assert b"max number of clients" in wire(weir).rest()


def test_handshakes_that_stall_stay_within_memory(unstarted, identity, authority):
    weir = start_capped(unstarted, *identity.settings)
    hello = ssl.MemoryBIO()
    with contextlib.suppress(ssl.SSLWantReadError):
        authority.trusted().wrap_bio(ssl.MemoryBIO(), hello, server_hostname="localhost").do_handshake()
    data = hello.read()
    for _ in range(200):
        weir.own(Wire(weir.port("redis+tls"))).write(data).receive()
    until(lambda: "the slowest of too many" in weir.log)
    assert secure_wire(weir, authority.trusted()).call("PING") == "PONG"


def test_what_openssl_holds_counts_as_memory(weir, authority):
    r, context = client(weir), authority.trusted()
    before = r.info("memory")["used_memory"]
    crowd = [secure_wire(weir, context) for _ in range(100)]
    for each in crowd:
        os.write(each.socket.fileno(), b"\x17\3\3\x40\0" + bytes(100))
    until(lambda: r.info("memory")["used_memory"] > before + 3 * MIB)
    for each in crowd:
        each.close()
    until(lambda: r.info("memory")["used_memory"] < before + MIB)


@pytest.mark.parametrize("optional", [False, True])
def test_client_certificates(unstarted, identity, authority, tmp_path, optional):
    clients = Authority(tmp_path, "clients")
    weir = unstarted.start(
        *identity.settings, f"tls.client_ca={clients.certificate}", f"tls.client_certificate_optional={optional}"
    )

    def is_served(shown):
        with contextlib.suppress(ssl.SSLError, ConnectionError):
            return secure_wire(weir, authority.trusted(shown)).call("PING") == "PONG"
        return False

    assert is_served(clients.issue("alice"))
    assert not is_served(authority.issue("stranger"))
    until(lambda: "failed: self-signed certificate in certificate chain" in weir.log)
    assert is_served(None) == optional


def test_sighup_changes_the_certificate_and_drops_nobody(unstarted, identity, authority, tmp_path):
    files = [shutil.copy(path, tmp_path) for path in identity]
    weir = unstarted.start(f"tls.certificate={files[0]}", f"tls.key={files[1]}")
    old = secure_wire(weir, authority.trusted())
    successor = Authority(tmp_path, "successor")
    renewed = successor.issue("renewed")

    shutil.copy(renewed.certificate, files[0])
    weir.process.send_signal(signal.SIGHUP)
    until(lambda: "nothing was reloaded: the key in" in weir.log)
    assert secure_wire(weir, authority.trusted()).call("PING") == "PONG"

    shutil.copy(renewed.key, files[1])
    weir.process.send_signal(signal.SIGHUP)
    until(lambda: "reloaded the settings and certificates" in weir.log)
    assert secure_wire(weir, successor.trusted()).call("PING") == old.call("PING") == "PONG"


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: "Bag Attributes\n\n" + text.rstrip(),
    ],
    ids=["clean", "crlf", "bom", "preamble"],
)
def test_one_file_with_a_chain_and_its_key(unstarted, authority, tmp_path, save):
    middle = Authority(tmp_path, "middle", authority)
    leaf = middle.issue("leaf")
    bundle = tmp_path / "bundle.pem"
    bundle.write_text(save("".join(Path(path).read_text() for path in (*leaf, middle.certificate))))
    weir = unstarted.start(f"tls.certificate={bundle}")
    assert secure_wire(weir, authority.trusted()).call("PING") == "PONG"


def test_bad_settings_are_named(serve, identity, authority, tmp_path):
    certificate, key = identity.settings
    locked, binary = tmp_path / "locked.key", tmp_path / "binary.der"
    openssl("pkey", "-in", identity.key, "-aes128", "-passout", "pass:secret", "-out", locked)
    openssl("x509", "-in", identity.certificate, "-outform", "DER", "-out", binary)
    for settings, words in [
        ([certificate, f"tls.key={tmp_path}/absent"], "absent: No such file"),
        ([certificate], "tls.key is not set"),
        ([certificate, f"tls.key={locked}"], "has a passphrase"),
        ([certificate, f"tls.key={authority.own.key}"], "is not that of the first certificate"),
        ([f"tls.certificate={binary}", key], "must hold a certificate in PEM form"),
        ([certificate, key, f"tls.client_ca={identity.key}"], "tls.client_ca"),
        ([certificate, key, "tls.client_certificate_optional=true"], "needs tls.client_ca"),
        ([f"tls.ca={binary}"], "tls.ca"),
        ([key], "tls.key needs tls.certificate"),
        (["tls.only=true"], "tls.only needs tls.certificate"),
        (["Redis.TLS_port=7000"], "redis.tls_port needs tls.certificate"),
    ]:
        assert words in serve(*settings)
    assert not (tmp_path / "data").exists()


def has_ipv6():
    with contextlib.suppress(OSError), socket.create_server(("::1", 0), family=socket.AF_INET6):
        return True
    return False


@pytest.mark.parametrize(
    "host", ["127.0.0.2", pytest.param("::1", marks=pytest.mark.skipif(not has_ipv6(), reason="no IPv6 here"))]
)
def test_several_addresses(unstarted, host):
    weir = unstarted.start(f"server.bind=localhost, {host}")
    shown = f"[{host}]" if ":" in host else host
    assert f" redis={shown}:{weir.port('redis')} " in weir.ready_line
    assert weir.own(redis.Redis(host, weir.port("redis"))).client_info()["laddr"] == f"{shown}:{weir.port('redis')}"
    assert client(weir).ping()


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ("0.0.0.0", "needs users"),
        ("127.0.0.1 [::]", "needs users"),
        ("127.0.0.1:80", "IP addresses without ports"),
        (",", "must name an address"),
    ],
)
def test_other_addresses_are_refused(serve, value, words):
    assert words in serve(f"server.bind={value}")
