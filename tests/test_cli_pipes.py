"""`weir pub` and `weir sub`."""

import fcntl
import os
import signal
import subprocess

import pytest
from amqp_clients import bind, declare, drain, get
from cli_client import numbered
from harness import until


def test_a_message_with_no_set_up(cli):
    assert cli("pub", "greetings", "hello") == b"published 1 message, at offset 0\n"
    cli("pub", "greetings", "--", "-1")
    assert cli("sub", "greetings", "--count", 1) == b"hello\n"
    assert cli.drain("greetings") == b"-1\n"
    assert cli.census("greetings")["backlog"] == 0


def test_many_lines_keep_their_order_through_a_crash(cli, tmp_path):
    lines = numbered(300_000) + b"x" * 3_000_000 + b"\n" + numbered(5)
    (summary,) = cli.json("pub", "q", stdin=lines)
    assert (summary["published"], summary["first_offset"], summary["last_offset"]) == (300_006, 0, 300_005)
    cli.weir.crash()
    with (tmp_path / "out").open("wb") as file:
        assert cli.start("sub", "q", "-n", 100_000, stdout=file).wait() == 0
    cli.weir.crash()
    assert (tmp_path / "out").read_bytes() + cli.drain("q") == lines


def test_text_as_editors_save_it(cli):
    cli("pub", "q", stdin=b"\xef\xbb\xbfone\r\n\r\ntwo")
    assert cli.drain("q") == b"one\n\ntwo\n"
    assert "UTF-16" in cli.refusal("pub", "q", stdin="one\n".encode("utf-16"))
    assert cli("pub", "q") == b"published 0 messages\n"


def test_a_trickle_goes_straight_through(cli):
    pub, sub = cli.start("pub", "q"), cli.start("sub", "q")
    for line in b"one\n", b"two\n":
        pub.stdin.write(line)
        assert sub.stdout.readline() == line
    until(lambda: cli.census("q")["backlog"] == 0)


def test_json_carries_whole_messages_from_topic_to_topic(cli, ch):
    body = b'\x00\xff"}]\n'
    cli("pub", "a", "--format", "raw", "--key", "k", "-H", 'odd:"}\\', "--priority", 3, "--ttl", "1h", stdin=body)
    cli("pub", "a", "--format", "json", stdin=b'{\n "body": "}\\\\"\n}\n' * 2)
    cli("pub", "b", "--format", "json", stdin=cli.drain("a", "--json"))
    message = get(ch, "b")
    assert message.body == body
    assert message.properties.headers == {"x-key": "k", "odd": '"}\\'}
    assert (message.properties.priority, message.properties.expiration) == (3, "3600000")
    assert drain(ch, "b") == ["}\\"] * 2


def test_what_was_not_stored_is_a_failure(cli, ch):
    bind(ch, "q", "amq.direct", "key")
    cli("pub", "key", "routed", "--exchange", "amq.direct")
    assert drain(ch, "q") == ["routed"]
    assert "reached no queue" in cli.refusal("pub", "other", "lost", "--exchange", "amq.direct")
    declare(ch, "small", max_length=3, overflow="reject-publish")
    assert "the first 3 were published" in cli.refusal("pub", "small", stdin=numbered(10))


def test_each_subscription_gets_all(cli):
    cli.drain("t", "-s", "one")
    cli("pub", "t", stdin=numbered(3))
    assert cli.drain("t", "-s", "late", "--from", "latest") == b""
    assert cli.drain("t", "-s", "two") == cli.drain("t", "-s", "one") == numbered(3)


def read_exactly(stream, size):
    data = b""
    while len(data) < size:
        data += stream.read(size - len(data))
    return data


@pytest.mark.parametrize(("queued", "read"), [(5, 2), (30_000, 2), (300_000, 150_000)])
def test_what_is_unread_when_the_pipe_closes_stays_queued(cli, queued, read):
    cli("pub", "q", stdin=numbered(queued))
    sub = cli.start("sub", "q")
    start = numbered(read) + str(read)[:1].encode()
    assert read_exactly(sub.stdout, len(start)) == start
    sub.stdout.close()
    assert sub.wait() == 0
    (first,) = cli.json("sub", "q", "-n", 1)
    assert (first["body"], first["deliveries"]) == (str(read), 1)
    assert cli.drain("q") == numbered(queued - read - 1, read + 1)


def test_a_body_of_several_lines_is_not_taken_for_several_messages(cli):
    cli("pub", "q", "a\nb\nc")
    cli("pub", "q", "d")
    sub = cli.start("sub", "q")
    assert read_exactly(sub.stdout, 4) == b"a\nb\n"
    sub.stdout.close()
    assert sub.wait() == 0
    assert cli.drain("q") == b"a\nb\nc\nd\n"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_it_between_lines_and_loses_nothing(cli, number):
    cli("pub", "q", stdin=numbered(200_000))
    sub = cli.start("sub", "q")
    start = read_exactly(sub.stdout, 100_000)
    sub.send_signal(number)
    assert start + sub.communicate()[0] + cli.drain("q") == numbered(200_000)
    assert sub.returncode == 0


def test_a_stalled_reader_keeps_its_lease_and_a_kill_loses_nothing(cli):
    lines = b"".join(b"%04d%s\n" % (number, b"x" * 1000) for number in range(16))
    cli("pub", "q", stdin=lines)
    ours, theirs = os.pipe()
    with os.fdopen(ours), os.fdopen(theirs, "w") as pipe:
        fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 4096)
        sub = cli.start("sub", "q", "--lease", "1s", stdout=pipe)
        until(lambda: cli.census("q")["pending"] == 16)
        assert cli("sub", "q", "--idle", "1200ms") == b""
        sub.kill()
        assert cli("sub", "q", "-n", 16) == lines


def test_a_reader_may_wait_for_the_end(cli):
    cli("pub", "q", stdin=numbered(100))
    sub = cli.start("sub", "q", "-n", 100)
    assert sub.wait() == 0
    assert sub.stdout.read() == numbered(100)
    assert cli.census("q")["backlog"] == 0


def test_a_full_disk_loses_nothing(cli):
    cli("pub", "q", stdin=numbered(10))
    result = subprocess.run("weir sub q >/dev/full", shell=True, env=cli.env, capture_output=True)
    assert result.returncode == 1
    assert b"No space left on device" in result.stderr
    assert cli.drain("q") == numbered(10)
