"""What clients say before they get to work."""

import pytest
from harness import until
from resp import NULL, Error, client, wire


def test_redis_py_connects_with_a_login_a_name_and_a_database(weir, protocol):
    r = client(weir, protocol=protocol, username="anyone", password="anything", client_name="worker", db=3)
    assert r.set("key", "value")
    seen = r.client_info()
    assert (seen["name"], seen["db"], seen["resp"], seen["lib-name"]) == ("worker", 3, str(protocol), "redis-py")
    assert client(weir).get("key") is None


def test_hello_switches_protocol_both_ways(weir):
    w = wire(weir)
    hello = w.call("HELLO 3 AUTH someone secret SETNAME ann")
    assert (hello[b"server"], hello[b"proto"], hello[b"mode"]) == (b"redis", 3, b"standalone")
    assert w.calls("CLIENT ID", "CLIENT GETNAME", "GET absent") == [hello[b"id"], b"ann", None]
    assert w.call("HELLO 2")[4:6] == [b"proto", 2]
    assert w.call("GET absent") == NULL


@pytest.mark.parametrize(
    ("command", "error"),
    [
        ("HELLO 4", "NOPROTO"),
        ("HELLO three", "ERR Protocol version"),
        ("HELLO 3 AUTH alone", "ERR Syntax error in HELLO"),
        (["HELLO", 3, "SETNAME", "two words"], "ERR Client names cannot"),
        ("AUTH a b c", "ERR syntax error"),
        ("SELECT 16", "ERR DB index is out of range"),
        ("CLIENT MAINT_NOTIFICATIONS ON", "ERR unknown subcommand"),
        ("CLIENT SETINFO colour red", "ERR Unrecognized option"),
        ("FROBNICATE now", "ERR unknown command 'FROBNICATE'"),
        ([b"TWO\r\n+LINES"], "ERR unknown command"),
        ([b""], "ERR unknown command"),
        ("GET", "ERR wrong number of arguments for 'get'"),
        ("CONFIG SET maxmemory 1", "ERR CONFIG SET"),
    ],
)
def test_a_refused_command_leaves_the_connection_as_it_was(weir, command, error):
    refused, after = wire(weir).calls(command, "GET absent")
    assert isinstance(refused, Error)
    assert refused.startswith(error)
    assert after == NULL


def test_reset_undoes_all_that_a_connection_has_set(weir):
    w = wire(weir, 3)
    w.calls("SET key zero", "SELECT 1", "CLIENT SETNAME ann", "SUBSCRIBE news", "MULTI")
    assert w.calls("RESET", "GET key", "CLIENT GETNAME", "PUBLISH news x") == ["RESET", b"zero", NULL, 0]


def test_nothing_runs_after_quit(weir, r):
    w = wire(weir)
    w.send("AUTH secret", "SET before 1", "QUIT", "SET after 1")
    assert w.rest() == b"+OK\r\n" * 3
    assert r.keys() == ["before"]


def test_client_list_and_kill(weir, r):
    victim = wire(weir)
    number, _ = victim.calls("CLIENT ID", "CLIENT SETNAME victim")
    assert [each["id"] for each in r.client_list() if each["name"] == "victim"] == [str(number)]
    assert r.client_kill_filter(_id=number) == 1
    assert victim.rest() == b""
    until(lambda: r.info()["connected_clients"] == 1)


def test_info_has_what_frameworks_check(weir, r):
    r.set("key", 1, ex=1000)
    info = r.info()
    assert int(info["redis_version"].split(".")[0]) >= 7
    assert (info["maxmemory_policy"], info["loading"], info["role"]) == ("noeviction", 0, "master")
    assert (info["tcp_port"], info["process_id"]) == (weir.port("redis"), weir.process.pid)
    assert info["db0"] == {"keys": 1, "expires": 1}
    assert r.info("cluster") == {"cluster_enabled": 0}


def test_command_describes_every_command(weir, r, protocol):
    commands = client(weir, protocol=protocol).command()
    assert len(commands) == r.command_count()
    assert [commands["blpop"][part] for part in ("arity", "first_key_pos", "last_key_pos")] == [-3, 1, -2]
    assert b"xadd" in wire(weir, protocol).call("COMMAND DOCS xadd")


@pytest.mark.parametrize(
    ("line", "reply"),
    [
        (b"PING\r\n", "PONG"),
        (b"\r\n\n  ping\n", "PONG"),
        (b'ECHO "two words\\x21\\n"\r\n', b"two words!\n"),
        (b"ECHO\t'it\\'s \\n'\r\n", b"it's \\n"),
        (b'ECHO ""\r\n', b""),
    ],
)
def test_inline_commands(weir, line, reply):
    w = wire(weir)
    w.write(line)
    assert w.read() == reply
