"""Runs the real program for the tests of every protocol."""

import os
import random
import signal
import subprocess
import time
from pathlib import Path

BUILD = (Path(__file__).parent.parent / os.environ.get("WEIR_BUILD", "build")).resolve()
PORTS = {"redis": 6379, "amqp": 5672, "pulsar": 6650, "stomp": 61613, "mqtt": 1883, "http": 8080, "network": 7401}
PORTS |= {
    "redis+tls": 6380,
    "amqp+tls": 5671,
    "pulsar+tls": 6651,
    "stomp+tls": 61614,
    "mqtt+tls": 8883,
    "http+tls": 8443,
    "network+tls": 7411,
}
PATIENCE = 30  # Seconds. Only a failing test waits so long.
KIB, MIB = 1 << 10, 1 << 20

# A sanitizer's own status is 1 by default, which tests of refusals would take for weir's.
SANITIZERS = {"ASAN_OPTIONS": "exitcode=99:verify_asan_link_order=0", "UBSAN_OPTIONS": "exitcode=99"}


def until(condition):
    """Polls `condition`, and returns its first true value."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.005)
    return value


def run(*args):
    """Runs a weir command that ends by itself."""
    command = [BUILD / "weir", *map(str, args)]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, env=os.environ | SANITIZERS)


def refusal(*args):
    """Runs a weir command that must fail with one line, and returns the line."""
    result = run(*args)
    assert result.returncode in (1, 2), result
    assert result.stdout == ""
    (line,) = result.stderr.splitlines()
    assert line.startswith("weir: ")
    return line


def any_offset():
    return random.SystemRandom().randint(100, 65535 - max(PORTS.values()))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


class Weir:
    """A broker on one data folder, through any number of restarts. Each start moves its ports, unless `keeps_ports`."""

    def __init__(self, folder):
        folder.mkdir()
        self.data = folder / "data"
        self.log_path = folder / "log"
        self.log_path.touch()
        self.options = []
        self.env = {}
        self.launcher = []  # A command that becomes the broker.
        self.process = None
        self.keeps_ports = False
        self.connections = []

    def start(self, *options):
        """Takes options, or SECTION.KEY=VALUE for --set. Without any, keeps those of the last start."""
        if options:
            self.options = [word if word.startswith("--") else f"--set={word}" for word in options]
        for _ in range(50):
            if not self.keeps_ports:
                self.offset = any_offset()
            seen = len(self.log)
            command = [BUILD / "weir", "serve", f"--data={self.data}", f"--port-offset={self.offset}"]
            with self.log_path.open("a") as log:
                self.process = subprocess.Popen(
                    [*self.launcher, *command, *self.options],
                    stdout=subprocess.PIPE,
                    stderr=log,
                    text=True,
                    env=os.environ | SANITIZERS | self.env,
                )
            self.ready_line = self.process.stdout.readline()
            if self.ready_line.startswith("weir ready"):
                return self
            self.wait()
            assert "--port-offset" in self.log[seen:], self.log
            time.sleep(0.5 if self.keeps_ports else 0)  # Until the test that took one has ended.
        raise AssertionError("no free ports")

    def port(self, protocol):
        assert self.process, "a stopped broker's port may be someone else's by now"
        return PORTS[protocol] + self.offset

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    def own(self, connection):
        """Closes `connection` when the test ends."""
        self.connections.append(connection)
        return connection

    def wait(self):
        """Returns the exit status."""
        process, self.process = self.process, None
        with process:
            try:
                return process.wait(PATIENCE)
            finally:
                process.kill()

    def kill(self):
        self.process.kill()
        assert self.wait() == -signal.SIGKILL, self.log

    def stop(self):
        self.process.terminate()
        assert self.wait() == 0, self.log

    def crash(self, *options):
        self.kill()
        return self.start(*options)

    def restart(self, *options):
        self.stop()
        return self.start(*options)

    def close(self):
        try:
            if self.process:
                self.stop()  # With its clients still there, so that leak checks cover what they hold.
        finally:
            for connection in self.connections:
                connection.close()

    def files(self, pattern):
        return sorted(self.data.glob(pattern))

    def disk_bytes(self):
        try:
            return sum(path.stat().st_size for path in self.data.iterdir())
        except FileNotFoundError:  # The broker removed one meanwhile.
            return self.disk_bytes()


class Disk:
    """Steers the disk calls of a broker that has yet to start. shim/disk_shim.c lists the switches."""

    def __init__(self, weir, folder):
        library = BUILD / "tests" / "libdisk_shim.so"
        assert library.exists(), "build the target test-programs first"
        folder.mkdir()
        self.folder = folder
        weir.env = {"LD_PRELOAD": str(library), "DISK_SHIM": str(folder)}

    def set(self, switch):
        (self.folder / switch).touch()

    def clear(self, switch):
        (self.folder / switch).unlink(missing_ok=True)

    def count(self, event):
        path = self.folder / event
        return path.stat().st_size if path.exists() else 0

    def hold(self, connection, data):
        """Writes `data`, and returns once the sync that it causes is being held up."""
        self.set("hold-sync")
        connection.write(data)
        until(lambda: self.count("sync-held"))

    def release(self):
        for path in self.folder.iterdir():
            path.unlink()
