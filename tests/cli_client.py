"""Runs the weir command against a broker."""

import json
import os
import subprocess

from harness import BUILD, PATIENCE, SANITIZERS

PIPE = subprocess.PIPE


def numbered(count, first=0):
    return b"".join(b"%d\n" % number for number in range(first, first + count))


class Running(subprocess.Popen):
    def close(self):
        with self:
            self.kill()

    def lines_until(self, start):
        """Of its standard error, up to the first that starts so."""
        lines = [""]
        while not lines[-1].startswith(start):
            line = self.stderr.readline().decode()
            assert line, lines
            lines.append(line.rstrip())
        return lines[1:]


class Command:
    def __init__(self, weir, **env):
        self.weir, self.variables = weir, env

    @property
    def env(self):
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("WEIR_")}
        path = f"{BUILD}:{os.environ['PATH']}"
        url = f"http://127.0.0.1:{self.weir.port('http')}"
        return inherited | SANITIZERS | {"WEIR_URL": url, "PATH": path} | self.variables

    def run(self, *args, stdin=b""):
        command = [BUILD / "weir", *map(str, args)]
        return subprocess.run(command, input=stdin, capture_output=True, timeout=PATIENCE, env=self.env)

    def __call__(self, *args, stdin=b""):
        """What it prints. It must succeed."""
        result = self.run(*args, stdin=stdin)
        assert result.returncode == 0, result
        return result.stdout

    def json(self, *args, stdin=b""):
        return [json.loads(line) for line in self(*args, "--json", stdin=stdin).splitlines()]

    def table(self, *args):
        return [line.split() for line in self(*args).decode().splitlines()]

    def refusal(self, *args, stdin=b"", status=1):
        result = self.run(*args, stdin=stdin)
        assert result.returncode == status, result
        line = result.stderr.decode().splitlines()[-1]
        assert line.startswith("weir: ")
        return line

    def start(self, *args, **streams):
        streams = {"stdin": PIPE, "stdout": PIPE, "stderr": PIPE} | streams
        return self.weir.own(Running([BUILD / "weir", *map(str, args)], env=self.env, bufsize=0, **streams))

    def drain(self, topic, *options):
        return self("sub", topic, "--idle", 0, *options)

    def census(self, topic):
        return next(row for row in self.json("topics", "--search", topic) if row["name"] == topic)
