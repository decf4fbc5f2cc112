"""The servers under test and the generator, as children that cannot outlive this script."""

import ctypes
import json
import os
import random
import resource
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

BUILD = Path(__file__).resolve().parent.parent / os.environ.get("WEIR_BUILD", "build")
DATA = BUILD / "bench-data"  # Not the temporary folder, which is often in memory.
REDIS = shutil.which("redis-server", path=Path(sys.executable).parent) or shutil.which("redis-server")
ACTIVEMQ_JAR = Path("/usr/share/activemq/bin/activemq.jar")  # Debian's.
MOSQUITTO_PATH = shutil.which("mosquitto") or shutil.which("mosquitto", path="/usr/sbin")
DEFAULT_PORT = 6379
AMQP_SHIFT = 5672 - DEFAULT_PORT  # From a server's port to its AMQP port.
PULSAR_SHIFT = 6650 - DEFAULT_PORT
STOMP_SHIFT = 61613 - DEFAULT_PORT
MQTT_SHIFT = 1883 - DEFAULT_PORT
HTTP_SHIFT = 8080 - DEFAULT_PORT
NETWORK_SHIFT = 7401 - DEFAULT_PORT
SHIFTS = {"amqp": AMQP_SHIFT, "pulsar": PULSAR_SHIFT, "stomp": STOMP_SHIFT, "mqtt": MQTT_SHIFT, "http": HTTP_SHIFT}
TLS_SHIFTS = {"amqp": -1, "mqtt": 7000, "pulsar": 1, "redis": 1, "stomp": 1}  # From a protocol's port to its TLS port.
PR_SET_PDEATHSIG = 1

libc = ctypes.CDLL(None)
promised_ports: deque[int] = deque(maxlen=100)  # To servers that may not be listening yet.

Report = dict[str, float]


class BenchError(Exception):
    """Why a row has no figure."""


@dataclass(frozen=True)
class Kind:
    name: str
    command: Callable[[int], list[str]]  # From the port. It runs in the server's folder.
    installed: Callable[[], object] = lambda: True
    tls_options: Callable[[int], list[str]] = lambda _: []  # To serve TLS too, with the files of make_certificate.
    runner: "type[Server] | None" = None
    is_slow_to_start: bool = False


def weir_command(port: int) -> list[str]:
    return [str(BUILD / "weir"), "serve", "--data", "data", "--port-offset", str(port - DEFAULT_PORT)]


def activemq_command(port: int) -> list[str]:
    connectors = f"stomp://127.0.0.1:{port + STOMP_SHIFT},tcp://127.0.0.1:{port}"  # The second is for other brokers.
    broker = f"broker:({connectors})?useJmx=false&dataDirectory=data"
    folders = [f"-Dactivemq.home={ACTIVEMQ_JAR.parent.parent}", "-Dactivemq.base=.", "-Dactivemq.data=data"]
    return ["java", "-Xms1G", "-Xmx1G", *folders, "-jar", str(ACTIVEMQ_JAR), "start", broker]


def redis_tls(port: int) -> list[str]:
    files = ["--tls-cert-file", "../tls.pem", "--tls-key-file", "../tls.key"]  # From its data folder.
    return ["--tls-port", str(port + TLS_SHIFTS["redis"]), "--tls-auth-clients", "no", *files]


def make_certificate(folder: Path) -> None:
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout tls.key -out tls.pem"
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)


def redis(name: str, *settings: str) -> Kind:
    common = ["--bind", "127.0.0.1", "--dir", "data", "--save", "", "--maxclients", "11000"]
    return Kind(
        f"Redis, {name}", lambda port: [str(REDIS), "--port", str(port), *common, *settings], lambda: REDIS, redis_tls
    )


WEIR = Kind("weir", weir_command, tls_options=lambda _: ["--set=tls.certificate=tls.pem", "--set=tls.key=tls.key"])
VOLATILE = redis("no persistence")
DURABLE = redis("appendfsync always", "--appendonly", "yes", "--appendfsync", "always")
RABBITMQ = Kind(
    "RabbitMQ", lambda _: ["rabbitmq-server"], lambda: shutil.which("rabbitmq-server"), is_slow_to_start=True
)
ACTIVEMQ = Kind("ActiveMQ", activemq_command, ACTIVEMQ_JAR.exists, is_slow_to_start=True)
MOSQUITTO = Kind("Mosquitto", lambda _: [str(MOSQUITTO_PATH), "-c", "mosquitto.conf"], lambda: MOSQUITTO_PATH)


def die_with_parent() -> None:
    libc.prctl(PR_SET_PDEATHSIG, signal.SIGKILL)


def allow_many_files() -> None:
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def free_port() -> int:
    """Near the default, so that the same offset suits weir's other ports."""
    while True:
        port = DEFAULT_PORT + random.randrange(2000, 3900)
        ports = [port + shift for shift in (0, NETWORK_SHIFT, *SHIFTS.values())]
        with suppress(OSError):
            for each in ports:
                socket.create_server(("127.0.0.1", each)).close()
            if not set(ports).intersection(promised_ports):
                promised_ports.extend(ports)
                return port


def proc_mib(path: str, field: str) -> float:
    lines = Path("/proc", path).read_text().splitlines()
    return next(int(line.split()[1]) / 1024 for line in lines if line.startswith(f"{field}:"))


def wait_until(condition: Callable[[], bool], what: str, limit_s: float = 600, step_s: float = 0.001) -> None:
    deadline = time.monotonic() + limit_s
    while not condition():
        if time.monotonic() > deadline:
            raise BenchError(f"gave up waiting for {what}")
        time.sleep(step_s)


class Server:
    def __init__(self, kind: Kind, folder: Path, *, tls: bool = False) -> None:
        self.kind, self.folder, self.port, self.tls = kind, folder, free_port(), tls
        if tls:
            make_certificate(folder)
        self.data = folder / "data"
        self.data.mkdir()
        self.suffix = ""  # Of topics' names, so that rows which share a server share nothing else.
        self.warmed: set[str] = set()  # Workloads.
        self.spawn()

    def spawn(self) -> None:
        self.process = self.start(self.kind.command(self.port) + (self.kind.tls_options(self.port) if self.tls else []))

    def start(self, command: list[str], environment: dict[str, str] | None = None) -> subprocess.Popen[bytes]:
        with (self.folder / "log").open("a") as log:
            return subprocess.Popen(
                command,
                cwd=self.folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                process_group=0,
                preexec_fn=die_with_parent,
            )

    def kill(self) -> None:
        if self.process.returncode is None:
            os.killpg(self.process.pid, signal.SIGKILL)  # The group, since Redis forks to rewrite its log.
            self.process.wait()

    def is_ready(self) -> bool:
        if self.process.poll() is not None:
            raise BenchError(f"the server ended: {(self.folder / 'log').read_text()[-300:]}")
        return self.is_serving()

    def is_serving(self) -> bool:
        with suppress(ConnectionError):
            if self.info("process_id") != self.process.pid:
                raise BenchError(f"another server took port {self.port}")
            return self.info("loading") == 0
        return False

    def restart(self, *, cold: bool = False) -> None:
        self.kill()
        for path in self.files() if cold else []:
            with path.open("rb") as file:
                os.fsync(file.fileno())
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        (self.folder / "log").write_text("")
        self.warmed.clear()
        self.spawn()
        wait_until(self.is_ready, "the restart")

    def call(self, command: str) -> bytes:
        """The reply, undecoded. The QUIT marks its end, which saves parsing it."""
        with socket.create_connection(("127.0.0.1", self.port), timeout=60) as link, link.makefile("rb") as replies:
            link.sendall(f"{command}\r\nQUIT\r\n".encode())
            reply = replies.read()
        if reply.startswith(b"-"):
            raise BenchError(f"{command}: {reply.splitlines()[0].decode()}")
        return reply.removesuffix(b"+OK\r\n")

    def info(self, field: str) -> int:
        return int(self.call("INFO").split(f"\n{field}:".encode())[1].split()[0])

    def memory_mib(self, field: str) -> float:
        return proc_mib(f"{self.process.pid}/status", field)

    def files(self) -> list[Path]:
        return [path for path in self.data.rglob("*") if path.is_file()]

    def disk_mib(self) -> float:
        blocks = 0
        for path in self.files():
            with suppress(FileNotFoundError):  # The server deletes files as it runs.
                blocks += path.stat().st_blocks
        return blocks * 512 / 2**20

    @contextmanager
    def loading(self, workload: str, *flags: str, **options: int | str) -> Iterator[Report]:
        """Runs the generator beside the block, then ends its input and fills in the report."""
        port = self.port + (HTTP_SHIFT if "websocket" in options else SHIFTS.get(workload.partition("-")[0], 0))
        if self.tls:
            port += TLS_SHIFTS.get(workload.partition("-")[0], TLS_SHIFTS["redis"])
            flags += ("--tls",)
        command = [str(BUILD / "bench/load"), workload, "--port", str(port), *flags]
        options["name"] = f"{options.get('name', 'bench')}{self.suffix}"
        for name, value in options.items():
            command += [f"--{name.replace('_', '-')}", str(value)]
        report: Report = {}
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, preexec_fn=die_with_parent) as child:
            try:
                yield report
                output, complaint = child.communicate()
            finally:
                child.kill()
        if child.returncode:
            raise BenchError(complaint.decode(errors="replace") or f"the generator ended with {child.returncode}")
        report.update(json.loads(output))

    def load(self, workload: str, **options: int | str) -> Report:
        with self.loading(workload, **options) as report:
            return report


class RabbitServer(Server):
    """Has a port mapper of its own: the one that Erlang would start is a daemon, and listens on every interface."""

    node, plugins, more_settings = "bench", "", ""
    mapper_port = 0
    home: Path | None = None

    def spawn(self) -> None:
        node_port = free_port()
        while node_port in (self.port, self.port + AMQP_SHIFT):
            node_port = free_port()
        (self.folder / "plugins").write_text(f"[{self.plugins}].")
        secure = (
            f"listeners.ssl.default = 127.0.0.1:{self.port + AMQP_SHIFT + TLS_SHIFTS['amqp']}\n"
            f"ssl_options.certfile = {self.folder}/tls.pem\nssl_options.keyfile = {self.folder}/tls.key\n"
            "ssl_options.verify = verify_none\nssl_options.fail_if_no_peer_cert = false\n"
        )
        (self.folder / "rabbitmq.conf").write_text(
            f"listeners.tcp.default = 127.0.0.1:{self.port + AMQP_SHIFT}\n"
            "distribution.listener.interface = 127.0.0.1\n"
            "deprecated_features.permit.transient_nonexcl_queues = true\n"
            + self.more_settings
            + (secure if self.tls else "")
        )
        paths = {
            "CONFIG_FILE": "rabbitmq.conf",
            "CONF_ENV_FILE": "absent",
            "ENABLED_PLUGINS_FILE": "plugins",
            "MNESIA_BASE": "data",
            "LOG_BASE": "logs",
        }
        environment = {f"RABBITMQ_{name}": str(self.folder / path) for name, path in paths.items()} | {
            "RABBITMQ_NODENAME": f"{self.node}@localhost",
            "RABBITMQ_DIST_PORT": str(node_port),
            "RABBITMQ_LOGS": "-",
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "ERL_EPMD_PORT": str(self.mapper_port or self.port),  # Free, since this server has no Redis port.
            "ERL_AFLAGS": "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
            "RUNNING_UNDER_SYSTEMD": "true",  # The script then becomes the server, which so dies with its parent.
            "HOME": str(self.home or self.folder),
            "LANG": "C.UTF-8",
            "PATH": os.environ["PATH"],
        }
        self.mapper = self.start(["epmd"], environment)
        self.process = self.start(self.kind.command(self.port), environment)

    def kill(self) -> None:
        super().kill()
        self.mapper.kill()
        self.mapper.wait()

    def is_serving(self) -> bool:
        time.sleep(0.05)  # It takes seconds to start, and needs the processor for that.
        return b"Server startup complete" in (self.folder / "log").read_bytes()


class ManagedRabbitServer(RabbitServer):
    plugins = "rabbitmq_management"

    def spawn(self) -> None:
        self.more_settings = f"management.tcp.ip = 127.0.0.1\nmanagement.tcp.port = {self.port + HTTP_SHIFT}\n"
        super().spawn()


MANAGED_RABBITMQ = replace(RABBITMQ, name="RabbitMQ's HTTP API", runner=ManagedRabbitServer)


class ActiveMqServer(Server):
    def is_serving(self) -> bool:
        time.sleep(0.05)
        with suppress(ConnectionError), socket.create_connection(("127.0.0.1", self.port + STOMP_SHIFT)) as link:
            link.sendall(b"CONNECT\n\n\0")
            return link.recv(1024).startswith(b"CONNECTED")
        return False


class MosquittoServer(Server):
    """Without the limits at which it would drop messages or hold them back. Changing user would let it outlive us."""

    more_settings = ""

    def spawn(self) -> None:
        secure = (
            f"listener {self.port + MQTT_SHIFT + TLS_SHIFTS['mqtt']} 127.0.0.1\ncertfile tls.pem\nkeyfile tls.key\n"
        )
        (self.folder / "mosquitto.conf").write_text(
            f"listener {self.port + MQTT_SHIFT} 127.0.0.1\nallow_anonymous true\nuser root\n"
            "max_queued_messages 0\nmax_inflight_messages 0\n" + self.more_settings + (secure if self.tls else "")
        )
        super().spawn()

    def is_serving(self) -> bool:
        return b" running" in (self.folder / "log").read_bytes()


class PromptMosquittoServer(MosquittoServer):
    """For latency. It costs Mosquitto half of its throughput."""

    more_settings = "set_tcp_nodelay true\n"


PROMPT_MOSQUITTO = replace(MOSQUITTO, runner=PromptMosquittoServer)


@contextmanager
def fresh_server(kind: Kind, *, tls: bool = False) -> Iterator[Server]:
    DATA.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=DATA) as folder:
        special = {RABBITMQ: RabbitServer, ACTIVEMQ: ActiveMqServer, MOSQUITTO: MosquittoServer}
        server = (kind.runner or special.get(kind, Server))(kind, Path(folder), tls=tls)
        try:
            wait_until(server.is_ready, "the start", limit_s=120)
            yield server
        finally:
            server.kill()
    os.sync()  # Or the next server's first syncs would pay for freeing these files.


class Keeper(ExitStack):
    """Keeps a server that is slow to start for the next row, unless that wants another."""

    held: tuple[Kind, bool] | None = None
    uses = 0

    @contextmanager
    def server(self, kind: Kind, *, tls: bool) -> Iterator[Server]:
        if self.held != (kind, tls):
            self.close()
            self.kept = self.enter_context(fresh_server(kind, tls=tls))
        self.held, self.uses = None, self.uses + 1  # One that has failed a row is not used again.
        self.kept.suffix = f"-{self.uses}"
        yield self.kept
        self.held = kind, tls
