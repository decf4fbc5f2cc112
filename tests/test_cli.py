"""The command line itself, and the subcommands that look at a broker."""

import base64
import http.server
import json
import os
import pty
import re
import shutil
import subprocess
import threading

import pytest
from amqp_clients import bind, publish, x
from certificates import Authority
from cli_client import Command, numbered
from harness import refusal, run, until
from http_client import Api
from resp import client


def test_each_command_has_help_with_examples_and_is_in_the_manual():
    names = re.findall(r"^  ([a-z]+(?: [a-z]+)?)  ", run("--help").stdout, re.MULTILINE)
    assert {"serve", "pub", "dlq redrive", "restore"} <= set(names)
    manual = run("help", "--man").stdout
    for name in names:
        text = run(*name.split(), "--help").stdout
        assert text.startswith(f"usage: weir {name} ")
        assert f"weir {name}" in text.partition("examples:")[2]
        assert f'.SS "weir \\&{name} ' in manual


def test_a_wrong_line_is_refused_before_anything_is_done(cli):
    for line, cause in [
        ("pub", "pub needs TOPIC"),
        ("pub t two words", "unexpected argument 'words'"),
        ("pub t x --format xml", "lines, json or raw"),
        ("pub t x --ttl 5", "--ttl must be a duration with its unit"),
        ("pub t x --channel --exchange e", "cannot go with"),
        ("sub t --count 0", "--count must be at least 1"),
        ("sub t --count", "--count needs a value"),
        ("dlq", "one of: list, redrive"),
        ("--json topics", "the command comes first"),
        ("backup f --namespace n", "unknown option --namespace"),
        ("topics --url amqp://localhost", "HTTP address"),
        ("tail c --channel --last 3", "keeps no messages"),
        ("user grant app admin --namespace shop", "for the whole broker"),
    ]:
        assert cause in cli.refusal(*line.split(), status=2)
    assert cli.json("topics") == []


@pytest.fixture
def stranger():
    """A web server that is not weir, and notes how it was logged in to."""
    logins = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            logins.append(self.headers["Authorization"])
            self.send_error(404)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"127.0.0.1:{server.server_port}", logins
        server.shutdown()


def test_logins_are_sent_and_never_shown(weir, stranger):
    address, logins = stranger
    line = Command(weir, WEIR_TOKEN="unused").refusal("topics", "--url", f"http://ann:se%40cret@{address}/")
    assert line == f"weir: http://{address} answered with status 404, and not as weir does; check --url"
    Command(weir, WEIR_URL=address, WEIR_TOKEN="a.b.c\n").refusal("topics")
    assert logins == ["Basic " + base64.b64encode(b"ann:se@cret").decode(), "Bearer a.b.c"]


def test_loopback_is_not_reached_through_a_proxy(weir, stranger):
    assert Command(weir, http_proxy=f"http://{stranger[0]}", no_proxy="", NO_PROXY="").json("topics") == []


def test_the_port_of_another_protocol(weir):
    assert "does not speak HTTP" in refusal("stats", "--url", f"http://127.0.0.1:{weir.port('redis')}")


def test_a_stopped_broker(weir):
    url = f"http://127.0.0.1:{weir.port('http')}"
    weir.stop()
    assert f"no broker answers at {url}" in refusal("stats", "--url", url)


def test_https_needs_the_authority(unstarted, tmp_path):
    authority = Authority(tmp_path, "root")
    identity = authority.issue("broker")
    weir = unstarted.start(f"tls.certificate={identity.certificate}", f"tls.key={identity.key}")
    cli = Command(weir, WEIR_URL=f"https://127.0.0.1:{weir.port('http+tls')}")
    assert "--ca-file" in cli.refusal("topics")
    assert cli.json("topics", "--ca-file", authority.certificate) == []


def test_topics_are_listed_past_one_page(cli, r):
    pipeline = r.pipeline(transaction=False)
    names = [f"s{number:04}" for number in range(2100)]
    for name in names:
        pipeline.xadd(name, {"body": "x"})
    pipeline.execute()
    cli("pub", "q", stdin=numbered(1200))
    assert [row[0] for row in cli.table("topics")] == ["TOPIC", "q", *names]
    assert cli.table("topics", "--sort", "backlog", "-n", 1)[1][:3] == ["q", "queue", "1,200"]
    assert cli.table("topics", "q")[1][:3] == ["default", "shared", "1,200"]
    assert [message["offset"] for message in cli.json("peek", "q", "-n", 1100)] == list(range(1100))


def test_a_long_list_comes_whole_and_in_order_in_large_pages(cli, api, r):
    make = "for i = ARGV[1], ARGV[1] + 9999 do redis.call('XADD', string.format('t%05d', i), '*', 'n', i) end"
    for first in range(0, 40_000, 10_000):
        r.eval(make, 0, first)
    names = [f"t{number:05}" for number in range(40_000)]
    assert [row[0] for row in cli.table("topics")[1:]] == names
    api.send("GET", "/v1/topics", limit=39_999)
    page = json.load(api.connection.getresponse())
    assert [each["name"] for each in page["items"]] == names[:-1]
    assert [each["name"] for each in api.all("/v1/topics", cursor=page["next"])] == names[-1:]
    assert "from 1 to 100000" in api.refusal(400, "GET", "/v1/topics", limit=100_001)


@pytest.mark.parametrize("name", ["a/b c?d&e#f%41", "..", "größe"])
def test_any_name_in_any_namespace(cli, name):
    cli("pub", name, "here", "--namespace", name)
    assert cli.json("topics") == []
    assert Command(cli.weir, WEIR_NAMESPACE=name)("sub", name, "-n", 1) == b"here\n"


def test_peek_and_purge(cli):
    cli("pub", "q", "--key", "k", stdin=b"first\n\xff\n" + b"x" * 100)
    assert [row[-1] for row in cli.table("peek", "q")] == ["BODY", "first", "(binary)", "x" * 60 + "..."]
    assert cli.json("peek", "q", "--newest", "-n", 1)[0]["body"] == "x" * 100
    assert cli("purge", "q") == b"purged 3 messages\n"
    assert cli.drain("q") == b""
    assert "there is no topic 'absent'" in cli.refusal("peek", "absent")


def test_a_purge_reaches_partitions(cli):
    Api(cli.weir).put("/v1/topics/p", {"kind": "topic", "partitions": 2})
    cli("pub", "p", stdin=numbered(4))
    assert [row["messages"] for row in cli.json("topics")] == [4, 2, 2]
    assert cli.json("purge", "p") == [{"purged": 4}]
    assert [row["messages"] for row in cli.json("topics")] == [0, 0, 0]


def test_json_lines_are_reported_with_their_offsets(cli):
    (report,) = cli.json("pub", "q", "--format", "json", stdin=b'{"body": "a"}\n{"body": "b"}\n')
    assert (report["first_offset"], report["last_offset"]) == (0, 1)


def test_control_codes_never_reach_a_terminal(cli):
    cli("pub", "q\x1b[2J", "a\x1b[2Jb\u009b")
    assert b"\x1b" not in cli("topics") + cli("peek", "q\x1b[2J")
    ours, theirs = pty.openpty()
    with os.fdopen(ours, "rb", 0) as screen, os.fdopen(theirs) as terminal:
        assert cli.start("sub", "q\x1b[2J", "-n", 1, stdout=terminal).wait() == 0
        assert screen.read(100).startswith(b"a?[2Jb??")


@pytest.mark.parametrize("line", [("peek", "q\u009b", "--json"), ("topics", "--json"), ("export", "--json")])
def test_nor_do_those_that_json_leaves_bare(cli, line):
    cli("pub", "q\u009b", "q\u009b")
    assert "q\u009b".encode() in cli(*line)
    ours, theirs = pty.openpty()
    with os.fdopen(ours, "rb", 0) as screen, os.fdopen(theirs) as terminal:
        assert cli.start(*line, stdout=terminal).wait() == 0
        assert b'"q??"' in screen.read(4096)


def test_progress_is_for_terminals(cli):
    ours, theirs = pty.openpty()
    with os.fdopen(ours, "rb", 0) as screen, os.fdopen(theirs) as terminal:
        pub = cli.start("pub", "q", stderr=terminal)
        os.set_blocking(ours, False)
        shown = until(lambda: pub.stdin.write(b"line\n") and screen.read(100))
        assert re.match(rb"\rpublished [\d,]+ messages, [\d,]+ a second", shown)


def test_tail_follows_without_consuming(cli):
    cli("pub", "q", stdin=numbered(5))
    tail = cli.start("tail", "q", "--last", 2, "--count", 3)
    assert tail.stdout.readline() + tail.stdout.readline() == b"3\n4\n"
    cli("pub", "q", "--format", "raw", stdin=b"\xff\n" * 400_000)
    assert tail.communicate() == (b"\xff\n" * 400_000 + b"\n", b"")
    assert cli.json("tail", "q", "--from", "earliest", "-n", 1)[0]["body"] == "0"
    assert cli.census("q")["backlog"] == 6


def test_tail_of_channels(cli, r):
    tail = cli.start("tail", "news.*", "--match", "glob", "-n", 2)
    until(lambda: b"nobody heard" not in cli.run("pub", "news.a", "from the shell", "--channel").stderr)
    r.publish("news.b", "from Redis")
    assert tail.communicate()[0] == b"news.a\tfrom the shell\nnews.b\tfrom Redis\n"


def test_route(cli, ch):
    bind(ch, "eu", "amq.topic", "orders.eu.*")
    bind(ch, "us", "amq.topic", "orders.us.*")
    bind(ch, "red", "amq.headers", arguments={"colour": "red"})
    shown = cli("route", "amq.topic", "orders.eu.paid").decode()
    assert shown.startswith("amq.topic -> queue eu, by 'orders.eu.*'\n")
    assert shown.endswith("1 queue would get it:\n  eu\n")
    assert cli.json("route", "amq.headers", "-H", "colour:red")[0]["topics"] == ["red"]
    assert cli("route", "amq.headers", "-H", "colour:blue") == b"no queue would get it\n"


def test_a_dead_letter_is_traced_listed_and_redriven(cli, ch):
    cli("pub", "q", "bad")
    assert cli.table("trace", "q", 0)[2][:2] == ["default", "waiting"]
    worker = cli.start("work", "q", "--ack-delay", "1h", "--", "true")
    worker.lines_until("COMMIT")
    assert f"with 'weir work, process {worker.pid}' (HTTP, 127.0.0.1" in cli("trace", "q", 0).decode()
    publish(ch, "q", "worse")
    cli("work", "q", "-n", 1, "--attempts", 1, "--", "false")
    assert re.search(rb"dead_lettered .* rejected at .*, to weir.dead-letters at offset 0", cli("trace", "q", 1))
    assert cli.table("dlq", "list")[1][3:] == ["q", "rejected", "worse"]
    assert "no dead letters have been sent to 'q'" in cli.refusal("dlq", "list", "q")
    assert cli.json("dlq", "redrive") == [{"moved": 1, "left": 0}]
    assert cli.json("dlq", "list", "weir.dead-letters") == []
    assert cli.drain("q") == b"worse\n"


def test_dead_letters_in_a_stream_are_listed(cli, ch):
    ch.queue_declare("failed", durable=True, arguments=x(queue_type="stream"))
    ch.queue_declare("q", arguments=x(dead_letter_exchange="", dead_letter_routing_key="failed"))
    publish(ch, "q", "bad")
    cli("work", "q", "-n", 1, "--attempts", 1, "--", "false")
    assert [(each["topic"], each["body"]) for each in cli.json("dlq", "list")] == [("failed", "bad")]


def test_top_keeps_lists_of_one_name_apart(cli):
    client(cli.weir).rpush("jobs", "a", "b")
    client(cli.weir, db=1).rpush("jobs", "c")
    rows = cli.table("top", "-n", 1, "--interval", "10ms")[5:7]
    assert [(" ".join(row[:3]), row[6]) for row in rows] == [("jobs (db 0)", "2"), ("jobs (db 1)", "1")]


def test_stats_and_top(cli):
    cli("pub", "q", stdin=numbered(1500))
    assert re.search(rb"backlog +1,500: 1,500 ready", cli("stats"))
    assert cli.json("stats")[0]["totals"]["published"] == 1500
    assert cli.table("top", "-n", 1, "--interval", "10ms")[5][:5] == ["q", "0", "0", "0", "1,500"]
    top = cli.start("top", "--json", "--interval", "20ms")
    top.stdout.readline()
    cli("pub", "q", stdin=numbered(1500))
    until(lambda: re.search(rb'"name":"q".*"rates":{"published":[1-9]', top.stdout.readline()))


def test_bench_moves_its_messages_and_leaves_nothing(cli):
    (figures,) = cli.json("bench", "-n", 30, "--size", "2KiB", "--batch", 7)
    assert min(figures.values()) > 0
    totals = cli.json("stats")[0]["totals"]
    assert totals["published"] == totals["acknowledged"] > 30
    assert cli.json("topics") == []


BASH = """source <(weir completion bash); COMP_LINE=$1 COMP_POINT=${#1}
_weir weir "${1##*[ =]}"; printf '%s\\n' "${COMPREPLY[@]}" """
ZSH = """compdef() {}; _describe() { print -l -- ${${(P)2}%%:*} }; source <(weir completion zsh)
words=("${(@s: :)1}") CURRENT=$#words; _weir"""
FISH = "weir completion fish | source; complete -C $argv[1] | cut -f1"


@pytest.mark.parametrize(
    "shell", [["bash", "-c", BASH, "-"], ["zsh", "-fc", ZSH, "-"], ["fish", "-Nc", FISH]], ids=lambda shell: shell[0]
)
def test_completion(cli, shell, tmp_path):
    if not shutil.which(shell[0]):
        pytest.skip("the shell is not installed")
    cli("pub", "orders", "x")
    for line, words in {
        "weir pu": {"pub", "purge"},
        "weir dlq ": {"list", "redrive"},
        "weir links re": {"remove", "reassign"},
        "weir sub --su": {"--subscription"},
        "weir sub --from ": {"earliest", "latest"},
        "weir sub --count 1 or": {"orders"},
    }.items():
        env = cli.env | {"HOME": str(tmp_path)}
        assert set(subprocess.check_output([*shell, line], env=env, text=True).split()) == words
