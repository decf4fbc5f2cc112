"""`weir work`."""

import contextlib
import json
import sqlite3
import time

import pytest
from amqp_clients import declare, publish
from cli_client import numbered
from harness import until

LEDGER = ["--schema", "CREATE TABLE IF NOT EXISTS paid(id, cents CHECK (cents > 0))"]
LEDGER += ["--sql", "INSERT INTO paid VALUES (:id, json_extract(:body, '$.cents'))"]


@pytest.fixture
def inbox(tmp_path):
    return tmp_path / "inbox.db"


def rows(inbox, query):
    with contextlib.closing(sqlite3.connect(inbox)) as database:
        return database.execute(query).fetchall()


def work(cli, *args):
    """Its output, and its log but for READY."""
    result = cli.run("work", "q", "--json", *args)
    assert result.returncode == 0, result
    ready, *log = map(json.loads, result.stderr.splitlines())
    assert ready == {"event": "READY", "topic": "q"}
    return result.stdout, log


def events(log):
    return [line["event"] for line in log]


def test_the_command_gets_the_body_and_its_words_as_they_are(cli):
    body = bytes(range(256)) * 1000
    cli("pub", "q", "--format", "raw", "--key", "$(k)", stdin=body)
    script = 'echo "$WEIR_TOPIC $WEIR_KEY $WEIR_ATTEMPT $1"; cat'
    output, log = work(cli, "-n", 1, "--", "sh", "-c", script, "-", "--count;*")
    assert output == b"q $(k) 1 --count;*\n" + body
    assert events(log) == ["COMMIT", "ACK"]
    assert cli.census("q")["backlog"] == 0


def test_commands_run_side_by_side_up_to_the_limit(cli, tmp_path):
    cli("pub", "q", stdin=numbered(5))
    script = f"cd {tmp_path}; touch began-$(cat); until [ -e go ]; do sleep 0.01; done"
    worker = cli.start("work", "q", "-c", 3, "-n", 5, "--", "sh", "-c", script)
    until(lambda: len(list(tmp_path.glob("began-*"))) == 3)
    assert cli.census("q")["ready"] == 2
    (tmp_path / "go").touch()
    assert worker.wait() == 0
    assert cli.census("q")["acknowledged"] == 5


def test_a_failure_is_retried_after_a_growing_wait_and_then_dead_lettered(cli):
    cli("pub", "q", stdin=b"bad\ngood\n")
    began = time.monotonic()
    _, log = work(cli, "--idle", 0, "--attempts", 3, "--backoff", "150ms", "--", "grep", "-q", "good")
    assert time.monotonic() - began > 0.45
    assert [(line["event"], line["attempt"]) for line in log if "why" in line] == [
        ("RETRY", 1),
        ("RETRY", 2),
        ("DEAD", 3),
    ]
    assert [letter["body"] for letter in cli.json("dlq", "list")] == ["bad"]


def test_a_timeout_kills_all_that_the_command_started(cli):
    cli("pub", "q", "x")
    _, log = work(cli, "-n", 1, "--attempts", 1, "--timeout", "50ms", "--", "sh", "-c", "sleep 100 & wait")
    assert log[0]["why"] == "it ran for longer than 50ms"


def test_a_long_command_keeps_its_lease_and_may_finish_after_a_signal(cli):
    cli("pub", "q", stdin=numbered(2))
    worker = cli.start("work", "q", "--lease", "1s", "--", "sh", "-c", "echo began >&2; sleep 1.3")
    worker.lines_until("began")
    worker.terminate()
    assert [line.split()[0] for line in worker.lines_until("ACK")] == ["COMMIT", "ACK"]
    assert worker.wait() == 0
    assert cli.drain("q") == b"1\n"


def test_a_mistake_in_the_worker_costs_no_message_an_attempt(cli, inbox):
    cli("pub", "q", "x")
    assert "cannot run ./absent" in cli.refusal("work", "q", "--", "./absent")
    for options, cause in [
        ([], "needs a command"),
        (["--sql", "SELECT 1"], "--sql needs --inbox"),
        (["--inbox", inbox, "--sql", "DELETE FROM absent"], "no such table"),
        (["--inbox", inbox, "--sql", "SELECT :bdy"], "the parameter :bdy"),
        (["--inbox", inbox, "--sql", "SELECT 1; COMMIT"], "--sql"),
    ]:
        assert cause in cli.refusal("work", "q", *options, status=2)
    assert cli.json("sub", "q", "-n", 1)[0]["deliveries"] == 1


def test_a_crash_between_commit_and_ack_applies_once(cli, inbox):
    cli("pub", "q", '{"id": "pay 1", "cents": 5}')
    options = ["work", "q", "--inbox", inbox, "--id-field", "id", "--lease", "1s", *LEDGER]
    first = cli.start(*options, "--ack-delay", "1h")
    assert first.lines_until("COMMIT") == ["READY topic=q", 'COMMIT id="pay 1" applied=true']
    first.kill()
    log = cli.run(*options, "-n", 1).stderr.decode().splitlines()
    assert log == ["READY topic=q", 'COMMIT id="pay 1" applied=false', 'ACK id="pay 1"']
    assert rows(inbox, "SELECT * FROM paid") == [("pay 1", 5)]
    assert cli.census("q")["backlog"] == 0


def test_in_a_batch_each_event_has_its_own_fate(cli, inbox):
    payments = [{"id": number, "cents": 1} for number in range(2500)]
    odd = [{"id": 0, "cents": 1}, {"id": 1, "cents": 99}, {"id": "free", "cents": 0}, {"cents": 1}]
    cli("pub", "q", stdin="\n".join(map(json.dumps, payments[:10] + odd + payments[10:])).encode())
    _, log = work(cli, "--inbox", inbox, "--id-field", "id", "--backoff", "1ms", "-n", 2504, *LEDGER)
    assert rows(inbox, "SELECT count(*), sum(cents) FROM paid") == [(2500, 2500)]
    assert [line["id"] for line in log if line.get("applied") is False] == ["0"]
    assert [line["id"] for line in log if "CHECK" in line.get("why", "")] == ["free"] * 5
    assert sorted(letter["body"] for letter in cli.json("dlq", "list")) == sorted(map(json.dumps, odd[1:]))


def test_each_parameter_of_several_statements(cli, inbox):
    cli("pub", "q", "--key", "k", "-H", "event:7", stdin=b"\xff")
    sql = "INSERT INTO a VALUES (:id, :body, :key); INSERT INTO a VALUES (:headers, :topic, :offset); -- the end"
    work(cli, "-n", 1, "--inbox", inbox, "--id-header", "event", "--schema", "CREATE TABLE a(x, y, z)", "--sql", sql)
    assert rows(inbox, "SELECT * FROM a") == [("7", b"\xff", "k"), ('{"event":"7"}', "q", 0)]


def test_the_inbox_skips_a_command_even_for_twins_that_come_together(cli, ch, inbox):
    declare(ch, "q")
    publish(ch, "q", "once", "once", "once", message_id="m")
    output, log = work(cli, "-n", 3, "-c", 3, "--inbox", inbox, "--", "sh", "-c", "sleep 0.1; cat")
    assert output == b"once"
    assert [line["applied"] for line in log if line["event"] == "COMMIT"] == [True, False, False]


def test_it_outlasts_a_restart_of_the_broker(cli):
    worker = cli.start("work", "q", "-n", 1, "--", "cat")
    worker.lines_until("READY")
    cli.weir.keeps_ports = True
    cli.weir.crash()
    cli("pub", "q", "after")
    output, log = worker.communicate()
    assert output == b"after"
    assert [line.split()[0] for line in log.splitlines()] == [b"WAITING", b"READY", b"COMMIT", b"ACK"]
