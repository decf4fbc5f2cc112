"""The configuration file and the command line."""

import re
import signal

import pytest
from harness import MIB, any_offset, refusal, run
from resp import client, fill

PLAIN = """\
[memory]
limit = 64MiB
[store]
sync = interval
[retention.logs.*]
max_count = 3
"""
FILES = {
    "plain": PLAIN,
    "crlf": PLAIN.replace("\n", "\r\n"),
    "bom": "\ufeff" + PLAIN,
    "no last newline": PLAIN.strip(),
    "letter case": PLAIN.upper().replace("LOGS", "logs"),
    "indents": "  " + PLAIN.replace("\n", "\n\t  "),
    "no spaces": PLAIN.replace(" = ", "="),
    "double quotes": re.sub(r"= (.*)", r'= "\1"', PLAIN),
    "single quotes": re.sub(r"= (.*)", r"= '\1' # why", PLAIN),
    "comments": "# one\n; two\n\n" + PLAIN.replace("\n", " ; why\n"),
    "hash comments": PLAIN.replace("\n", " # why\n"),
    "whole names": "memory.limit = 64 mb\nstore.sync = interval\nretention.logs.*.max_count = 3\n",
}


def effects(weir):
    r = client(weir)
    fill(r, "logs.web", 5, 10)
    return r.info()["maxmemory"], r.info()["sync"], r.xlen("logs.web")


@pytest.fixture
def file(tmp_path):
    return tmp_path / "weir.ini"


@pytest.fixture
def serve(tmp_path):
    """Returns the one line with which `weir serve` refuses its arguments."""
    return lambda *args: refusal("serve", "--data", tmp_path / "data", "--port-offset", any_offset(), *args)


def test_set(unstarted):
    weir = unstarted.start("memory.limit=64MiB", "store.sync=interval", "retention.logs.*.max_count=3")
    assert effects(weir) == (64 * MIB, "interval", 3)


@pytest.mark.parametrize("name", FILES)
def test_a_file_does_what_set_does(unstarted, file, name):
    file.write_bytes(FILES[name].encode())
    assert effects(unstarted.start(f"--config={file}")) == (64 * MIB, "interval", 3)


def test_options_override_the_file_wherever_it_stands(unstarted, file):
    file.write_text(PLAIN)
    assert effects(unstarted.start("--sync=off", f"--config={file}", "memory.limit=1g")) == (1024 * MIB, "off", 3)


def test_the_ready_line_and_the_default_sync(weir):
    assert weir.ready_line.startswith(f"weir ready: redis=127.0.0.1:{weir.port('redis')} ")
    assert client(weir).info()["sync"] == "always"


def test_sigint_stops_cleanly(weir):
    weir.process.send_signal(signal.SIGINT)
    assert weir.wait() == 0


@pytest.mark.parametrize(
    ("name", "value", "complaint"),
    [
        ("memory.limt", "1g", "unknown setting 'memory.limt'"),
        ("retention.logs.max_size", "1g", "unknown setting 'retention.logs.max_size'"),
        ("memory.limit", "lots", "memory.limit must be a size"),
        ("memory.limit", "", "memory.limit must be a size"),
        ("memory.limit", "1.5g", "memory.limit must be a size"),
        ("memory.limit", "99999999999t", "memory.limit must be a size"),
        ("memory.limit", "1k", "memory.limit must be at least"),
        ("redis.port", "65536", "redis.port must be at most 65535"),
        ("server.max_connections", "-1", "server.max_connections must be a whole number"),
        ("retention.logs.max_age", "30", "retention.logs.max_age must be a duration"),
        ("listener.outside.url", "localhost:6650", "listener.outside.url must be of the form pulsar://HOST:PORT"),
        ("store.sync", "sometimes", "store.sync must be always, interval or off"),
    ],
)
def test_a_bad_setting(serve, file, tmp_path, name, value, complaint):
    assert complaint in serve("--set", f"{name}={value}")
    section, key = name.rsplit(".", 1)
    file.write_text(f"# A comment\n[{section}]\n{key} = {value}\n")
    assert f"{file}, line 3: {complaint}" in serve("--config", file)
    assert not (tmp_path / "data").exists()


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (b"[store]\nsync\n", "line 2: expected"),
        (b"[store\nsync = off\n", "line 1: expected"),
        (b"[store]\nsync = off\nsync = always\n", "line 3: store.sync is set twice"),
        (b"[store]\nsync = off\nSYNC = always\n", "is set twice"),
        (PLAIN.encode("utf-16"), "UTF-16"),
        (PLAIN.replace("\n", "\r").encode(), "CR alone"),
        pytest.param(b"[store]\ndata = " + b"x" * 5000, "line 2: a line may take", id="long line"),
    ],
)
def test_a_bad_file(serve, file, text, complaint):
    file.write_bytes(text)
    assert complaint in serve("--config", file, "stray")  # Which ends a weir that took the file.


@pytest.mark.parametrize(
    ("args", "complaint"),
    [
        (["--colour"], "unknown option --colour"),
        (["--sync"], "--sync needs a value"),
        (["--set", "store.sync"], "SECTION.KEY=VALUE"),
        (["--set", "two\nlines=1"], "unknown setting"),
        (["--config", "no-such.ini"], "cannot read no-such.ini"),
        (["--port-offset", "65000"], "highest port is 65535"),
        (["stray"], "unexpected argument 'stray'"),
    ],
)
def test_a_bad_command_line(serve, args, complaint):
    assert complaint in serve(*args)


def test_a_port_in_use(weir, serve):
    line = serve("--port-offset", weir.offset)
    assert f"port {weir.port('redis')} is in use" in line
    assert "--port-offset" in line


def test_a_folder_in_use(weir, serve, r):
    for line in serve("--data", weir.data), refusal("check", weir.data):
        assert f"{weir.data} is in use by another weir" in line
    assert r.set("key", 1)


def test_a_file_is_no_folder(serve, file):
    file.touch()
    assert f"cannot open the data folder {file}" in serve("--data", file)


def test_check_needs_a_data_folder(tmp_path):
    assert "one data folder" in refusal("check")
    assert "holds no weir data" in refusal("check", tmp_path)
    assert "cannot open" in refusal("check", tmp_path / "absent")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("command", "text"),
    [("--help", "serve"), ("--version", "data format"), ("serve --help", "--config"), ("check -h", "--salvage")],
)
def test_help(command, text):
    result = run(*command.split())
    assert (result.returncode, result.stderr) == (0, "")
    assert text in result.stdout


def test_an_unknown_command():
    assert "unknown command 'start'" in refusal("start")
