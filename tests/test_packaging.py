"""Starts what the systemd unit, the Dockerfile and the Compose file would, with neither systemd nor Docker."""

import configparser
import contextlib
import json
import re
import shlex
from pathlib import Path

import redis
import yaml
from harness import until
from nodes import free_port

ROOT = Path(__file__).parent.parent


def test_the_unit_serves_with_the_example_settings(unstarted):
    unit = configparser.ConfigParser(interpolation=None)
    unit.read(ROOT / "packaging/weir.service")
    settings = ROOT / "packaging/weir.ini"
    assert shlex.split(unit["Service"]["ExecStart"]) == ["weir", "serve", "--config", f"/etc/weir/{settings.name}"]
    assert f"data = /var/lib/{unit['Service']['StateDirectory']}\n" in settings.read_text()
    assert unstarted.start(f"--config={settings}").ready_line.startswith("weir ready")


def test_the_compose_file_makes_a_cluster(new_weir):
    """Each container's host is an address on loopback."""
    entry = re.search(r"ENTRYPOINT (\[.*\])", (ROOT / "Dockerfile").read_text().replace("\\\n", ""))[1]
    program, command, _data, *common = json.loads(entry)
    assert (program, command) == ("weir", "serve")
    services = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]
    hosts = {name: f"127.0.7.{number}" for number, name in enumerate(services, 1)}
    nodes, peer_port = {}, free_port()
    for name, service in services.items():
        node = new_weir()
        if nodes:
            node.offset, node.keeps_ports = next(iter(nodes.values())).offset, True
        node.env = {variable: f"the {variable}" for variable in service["environment"]}
        options = " ".join([*common, *service["command"]]).replace("0.0.0.0", hosts[name])
        nodes[name] = node.start(*re.sub(r"@([\w-]+):7400", lambda at: f"@{hosts[at[1]]}:{peer_port}", options).split())

    def ask(name, *words):
        login = {"username": "admin", "password": "the WEIR_PASSWORD"}
        with contextlib.suppress(redis.ConnectionError), redis.Redis(hosts[name], node.port("redis"), **login) as r:
            return r.execute_command(*words)

    until(lambda: ask("node-1", "SET", "key", "value"))
    assert [until(lambda: ask(name, "GET", "key")) for name in services] == [b"value"] * 3  # noqa: B023
