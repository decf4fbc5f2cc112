"""libweir beside real clients, its examples, and what is installed. tests/embed has the tests of its calls."""

import contextlib
import os
import re
import select
import subprocess
import time
from pathlib import Path

import amqp_clients
import pulsar
import pulsar_clients
import pytest
from harness import BUILD, PATIENCE, SANITIZERS, Weir, any_offset, until
from resp import client, encode, wire

ROOT = Path(__file__).parent.parent
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "env": os.environ | SANITIZERS}


class Host(Weir):
    """tests/embed/host.c, which the clients' helpers can take for a broker."""

    def start(self, data="-", *settings):
        self.offset = any_offset()
        self.process = subprocess.Popen(
            [BUILD / "tests/embed/host", data, f"server.port_offset={self.offset}", *settings], **PIPES
        )
        return self

    def serve(self, *arguments):
        while self.start(*arguments).do("serve"):
            self.stop()
        return self

    def ask(self, command):
        print(command, file=self.process.stdin, flush=True)

    def answer(self):
        line = self.process.stdout.readline()
        assert line, "the host has ended"
        return line.strip()

    def do(self, command):
        self.ask(command)
        return self.answer()

    def stop(self):
        self.process.stdin.close()
        assert self.wait() == 0


@pytest.fixture
def host(tmp_path):
    host = Host(tmp_path / "host")
    yield host
    host.close()


def output(*command, given=None, **options):
    options = {"env": os.environ | SANITIZERS} | options
    result = subprocess.run(command, input=given, capture_output=True, text=True, timeout=4 * PATIENCE, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_clients_and_the_program_share_topics_and_channels(host):
    r = client(host.serve())
    host.do("publish t")
    assert [fields for _, fields in r.xrange("t")] == [{"body": "hello", "key": "k", "colour": "red"}]
    host.do("subscribe u")
    host.ask("fetch")
    r.xadd("u", {"body": "from redis", "key": "r", "size": "9"})
    assert host.answer() == "u from redis key=r size=9"

    host.do("listen news.*")
    r.publish("news.local", "rain")
    assert host.do("fetch") == "news.local rain key="
    listener = wire(host)
    listener.call("SUBSCRIBE out")
    host.do("broadcast out")
    assert listener.read() == [b"message", b"out", b"hello"]


def test_a_capacity_holds_for_clients_too(host):
    connection = wire(host.serve())
    host.do("create t 1")
    replies = connection.calls("XADD t * body 1", "XADD t * body 2")
    assert "full" in replies[1]
    assert connection.call("XLEN t") == 1


def test_a_flood_reaches_a_client_with_no_further_call(host):
    r = client(host.serve())
    host.do("count t 50000 1")
    until(lambda: r.xlen("t") == 50000)
    assert [int(fields["body"]) for _, fields in r.xrevrange("t", count=3000)] == list(range(49999, 46999, -1))


def test_weir_serve_opens_what_a_killed_program_published(host, unstarted):
    host.start(unstarted.data)
    for topic in ("redis", "amqp", "pulsar"):
        host.do(f"count {topic} 300 100")
    host.kill()
    weir, expected = unstarted.start(), list(range(300))
    assert [int(fields["body"]) for _, fields in client(weir).xrange("redis")] == expected
    assert [int(body) for body in amqp_clients.drain(amqp_clients.channel(weir), "amqp")] == expected
    consumer = pulsar_clients.subscribe(pulsar_clients.connect(weir), "pulsar")
    messages = pulsar_clients.take(consumer, 300)
    assert pulsar_clients.numbers(messages) == expected
    for message in messages[:150:2]:
        consumer.acknowledge(message)
    consumer.close()
    again = pulsar_clients.take(pulsar_clients.subscribe(pulsar_clients.connect(weir), "pulsar"), 225)
    assert pulsar_clients.numbers(again) == expected[1:150:2] + expected[150:]

    client(weir).xadd("back", {"body": "from the server"})
    weir.stop()
    host.start(weir.data).do("subscribe back")
    assert host.do("fetch") == "back from the server key="


def test_each_message_of_a_batch_has_its_own_key_for_every_client(host, unstarted):
    host.start(unstarted.data)
    for topic in ("redis", "amqp", "pulsar"):
        host.do(f"keyed {topic} 300 100")
    host.kill()
    weir, expected = unstarted.start(), [(str(number % 10), number) for number in range(300)]
    assert [(fields["key"], int(fields["body"])) for _, fields in client(weir).xrange("redis")] == expected
    ch = amqp_clients.channel(weir)
    amqp_clients.declare_with_dead(ch, "amqp", message_ttl=0)
    assert [(m.headers["x-key"], int(m.body)) for m in amqp_clients.Consumer(ch, "dead").take(300)] == expected
    low, high = (pulsar_clients.bare(weir) for _ in range(2))
    for consumer in (low, high):
        consumer.subscribe("pulsar", kind=pulsar.ConsumerType.KeyShared, permits=0)
    shares = [set(), set()]
    for consumer in (low, high):
        consumer.tell(pulsar_clients.FLOW, {1: 1, 2: 300})

    def all_have_come():
        for consumer, share in zip((low, high), shares, strict=True):
            share.update(int(message.body) for message in consumer.arrived())
        return len(shares[0] | shares[1]) == 300

    until(all_have_come)
    low_keys, high_keys = ({number % 10 for number in share} for share in shares)
    assert low_keys
    assert high_keys
    assert not low_keys & high_keys


@pytest.mark.parametrize("verb", ["count", "keyed"])
def test_a_limit_on_bytes_counts_only_the_bodies_of_a_batch(host, unstarted, verb):
    host.start(unstarted.data)
    host.do(f"{verb} q 100 100")
    host.kill()
    ch = amqp_clients.channel(unstarted.start())
    amqp_clients.declare(ch, "q", max_length_bytes=len("99") * 50)
    assert amqp_clients.get(ch, "q").body == b"50"


def test_a_deleted_topic_is_gone_for_clients_and_after_a_kill(host):
    r = client(host.serve(host.data))
    r.xadd("stream", {"body": "1"})
    host.do("publish own")
    host.do("delete stream")
    host.do("delete own")
    assert (r.keys(), r.xlen("own")) == ([], 0)
    host.kill()
    r = client(host.serve(host.data))
    assert (r.keys(), r.xlen("stream"), r.xlen("own")) == ([], 0, 0)


def test_closing_survives_a_queue_that_goes_with_its_consumer(host):
    amqp_clients.channel(host.serve()).queue_declare("q", auto_delete=True)
    host.do("occupy q")
    host.do("subscribe q")
    host.stop()


HASTY = "redis.script_timeout=100ms"
RUNAWAY = "redis.call('XADD', 't', '*', 'body', 'half'); redis.call('PUBLISH', 'news', 'half'); while true do end"


def run_away(host):
    connection = wire(host)
    connection.write(encode("EVAL", RUNAWAY, "0"))
    connection.rest()
    host.do("serve")  # It gets its turn once the ports are open again.


def test_a_stopped_script_is_undone_and_the_consumers_carry_on(host, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    host.serve("relative", HASTY).do(f"chdir {tmp_path / 'host'}")
    host.do("count t 2 1")
    host.do("subscribe t")
    assert host.do("hold") == "t 0 key="
    run_away(host)
    host.do("ack")
    assert [host.do("fetch") for _ in range(2)] == ["t 0 key=", "t 1 key="]
    client(host).xadd("t", {"body": "after"})
    assert host.do("fetch") == "t after key="
    host.stop()


def test_a_stopped_script_is_not_heard(host):
    host.serve(host.data, HASTY).do("listen news")
    client(host).publish("news", "before")
    run_away(host)
    client(host).publish("news", "after")
    assert [host.do("fetch") for _ in range(2)] == ["news before key=", "news after key="]
    host.stop()


def test_a_publish_that_a_stopped_script_takes_with_it_fails(host):
    r = client(host.serve(host.data, HASTY))
    host.ask("insist u")
    until(lambda: r.xlen("u"))
    while not select.select([host.process.stdout], [], [], 0.05)[0]:
        connection = wire(host)
        connection.write(encode("EVAL", RUNAWAY, "0"))
        connection.rest()
        until(lambda: answers(host))
    count, why = host.answer().split(" ", 1)
    assert "try again" in why
    assert client(host).xlen("u") - int(count) in (0, 1)


def answers(host):
    with contextlib.suppress(OSError):
        return wire(host).call("PING")


def test_in_memory_a_stopped_script_keeps_what_it_did(host):
    connection = wire(host.serve("-", HASTY))
    host.do("publish t")
    connection.write(encode("EVAL", RUNAWAY, "0"))
    assert "was stopped" in connection.read()
    assert connection.call("XLEN t") == 2


def numbers(given, *options):
    return output(BUILD / "examples/numbers", *options, given=given)


def test_numbers_sends_each_to_the_topic_of_its_remainder():
    text = numbers("1\n1003\n2\n-7\n0\n")
    receipts = re.findall(r"^subscriber-(\d) received Number-(-?\d+) from topic-mod-(\d)$", text, re.MULTILINE)
    assert sorted(int(number) for _, number, _ in receipts) == [-7, *range(1, 1004)]
    assert all(int(who) % 5 == int(number) % 5 == int(topic) for who, number, topic in receipts)
    assert len(re.findall(r"^published Number-", text, re.MULTILINE)) == 1004


def test_numbers_reports_once_all_is_consumed():
    text = numbers("1\n300002\n", "--quiet")
    counts = re.findall(r"^subscriber-(\d) topic-mod-(\d) processed (\d+)$", text, re.MULTILINE)
    assert [(int(who), int(topic)) for who, topic, _ in counts] == [(i, i % 5) for i in range(10)]
    assert [int(counts[i][2]) + int(counts[i + 5][2]) for i in range(5)] == [60000, 60001, 60001, 60000, 60000]
    assert re.findall(r"^topic-mod-(\d) remaining 0$", text, re.MULTILINE) == list("01234")
    assert "Number-" not in text


@pytest.mark.parametrize("given", ["3", "-1", "one", "1 2", "1.5", "1\0x", "\0", "1\nmany", "1\n-4", "2\n" + "9" * 30])
def test_numbers_says_what_is_invalid_and_asks_again(given):
    text = numbers(f"{given}\n2\n6\n")
    assert (text.count("Invalid"), text.count("0. Exit")) == (1, 3)
    assert re.findall(r"^published (.*)", text, re.MULTILINE) == ["Number-6 to topic-mod-1"]


def test_numbers_reads_a_file_from_any_editor():
    assert "received Number-8" in numbers("\ufeff2\r\n\r\n 8 \r\n0")


def test_idle_threads_sleep():
    with subprocess.Popen([BUILD / "examples/numbers"], **PIPES) as process:
        process.stdout.readline()

        def wakings():
            statuses = [path.read_text() for path in Path(f"/proc/{process.pid}/task").glob("*/status")]
            return [re.findall(r"ctxt_switches:\s*(\d+)", status) for status in statuses]

        def is_still():
            before = wakings()
            time.sleep(1.1)
            return wakings() == before

        until(is_still)
    assert process.returncode == 0


def test_each_service_handles_each_order():
    lines = output(BUILD / "examples/orders").splitlines()
    handled = [f"{who} handled order-{n}" for who in ("inventory", "notification", "shipping") for n in (1, 2, 3)]
    assert sorted(lines) == sorted([*handled, "shipping failed on order-2"])


@pytest.fixture
def installed(tmp_path):
    if "WEIR_SANITIZERS:STRING=\n" not in (BUILD / "CMakeCache.txt").read_text():
        pytest.skip("a sanitized library needs a sanitized program")
    output("cmake", "--install", BUILD, "--prefix", tmp_path / "prefix")
    return next((tmp_path / "prefix").rglob("libweir.so")).parent


def test_only_its_own_names_are_exported(installed):
    for library in installed.glob("libweir*.*"):
        listing = output("nm", "--defined-only", "-gj" if library.suffix == ".a" else "-Dj", library)
        names = [name for name in listing.split() if not name.endswith(":")]
        header = (ROOT / "include" / library.name.removeprefix("lib").partition(".")[0]).with_suffix(".h").read_text()
        assert set(names) == set(re.findall(r"\b(weir_\w+)\(", header)) - {"weir_text", "weir_inbox_effect"}


@pytest.mark.parametrize("static", [False, True])
def test_a_program_builds_with_pkg_config_alone(installed, tmp_path, static):
    env = os.environ | {"PKG_CONFIG_PATH": str(installed / "pkgconfig"), "LD_LIBRARY_PATH": str(installed)}
    flags = output("pkg-config", "--cflags", "--libs", *["--static"] * static, "weir", env=env).split()
    if static:
        for shared in installed.glob("*.so*"):
            shared.unlink()
    (source,) = re.findall(r"```c\n(#include.*?)```", (ROOT / "docs/library.md").read_text(), re.DOTALL)
    (tmp_path / "hello.c").write_text(source)
    output("cc", "-Wall", "-Werror", "hello.c", *flags, cwd=tmp_path)
    assert output(tmp_path / "a.out", env=env, cwd=tmp_path) == "two coffees\n"


def test_a_cpp_program_builds_with_the_cmake_package(installed, tmp_path):
    (tmp_path / "main.cpp").write_text(
        "#include <weir.h>\nint main() { weir *w; return weir_open(nullptr, &w) || weir_close(w); }"
    )
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.20)\nproject(user CXX)\nfind_package(weir 0.1 REQUIRED)\n"
        + "".join(
            f"add_executable({name} main.cpp)\ntarget_link_libraries({name} weir::{name})\n"
            for name in ("weir", "weir_static")
        )
    )
    output("cmake", "-GNinja", "-Bbuild", f"-DCMAKE_PREFIX_PATH={tmp_path / 'prefix'}", cwd=tmp_path)
    output("cmake", "--build", "build", cwd=tmp_path)
    for name in ("weir", "weir_static"):
        assert output(tmp_path / "build" / name) == ""
