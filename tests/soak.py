"""soak.py [MINUTES]: a mixed load with restarts must lose nothing, and leave nothing behind. `make soak` runs it."""

import contextlib
import csv
import shutil
import statistics
import sys
import threading
import time
import traceback
from collections import Counter
from pathlib import Path

from certificates import Authority
from harness import BUILD, MIB, PATIENCE, PORTS, Weir
from soak_loads import ACCOUNTED, PASSING, Ledger, web

# The broker's lives, in thirtieths of the run, and how each ends. A restart hides a leak, so two are long.
LONG = 12
LIVES = [(1, Weir.kill), (1, Weir.stop), (LONG, Weir.kill), (1, Weir.kill), (1, Weir.stop), (LONG, Weir.stop)]
LIVES += [(1, Weir.kill), (1, Weir.kill)]

# By how much the mean of each figure may rise. The load itself moves them by about half of that.
SLACK = {"resident MiB": 4, "allocated MiB": 2, "descriptors": 3, "disk MiB": 24, "topics": 4}


class Clients(contextlib.ExitStack):
    """Stands for the broker toward the tests' clients, and closes those of one run of a load."""

    def __init__(self, soak):
        super().__init__()
        self.offset, self.tls = soak.weir.offset, soak.tls

    def port(self, protocol):
        return PORTS[protocol] + self.offset

    def own(self, connection):
        return self.enter_context(contextlib.closing(connection))


class Soak:
    def __init__(self, folder):
        self.weir = Weir(folder)
        authority = Authority(folder, "authority")
        self.tls = authority.trusted()
        self.weir.start(*authority.issue("weir").settings).keeps_ports = True
        self.life, self.restarting, self.over = 0, threading.Lock(), threading.Event()
        self.ledgers = {load: Ledger() for load in ACCOUNTED}
        self.samples, self.faults, self.totals = [], [], Counter()

    def drive(self, load, *ledger):
        while not self.over.is_set():
            with self.restarting:
                life = self.life
            try:
                with Clients(self) as clients:
                    for seconds in load(clients, *ledger):
                        if self.over.wait(seconds):
                            break
            except Exception:
                if life == self.life:  # No restart excuses it.
                    self.faults.append(f"{load.__name__}: {traceback.format_exc()}")
                    return

    def metrics(self):
        with Clients(self) as clients:
            lines = web(clients)("GET", "/metrics?topics=false").decode().splitlines()
        return {name: float(value) for name, value in (line.rsplit(" ", 1) for line in lines if line[0] != "#")}

    def sample(self):
        process, metrics = Path(f"/proc/{self.weir.process.pid}"), self.metrics()
        status = dict(line.split(":", 1) for line in (process / "status").read_text().splitlines())
        return {
            "life": self.life,
            "resident MiB": int(status["VmRSS"].split()[0]) / 1024,
            "allocated MiB": metrics["weir_memory_used_bytes"] / MIB,
            "descriptors": len(list((process / "fd").iterdir())),
            "disk MiB": self.weir.disk_bytes() / MIB,
            "topics": metrics["weir_topics"],
        }

    def live(self, seconds, end):
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0 and not self.faults:
            time.sleep(min(left, 0.97))  # Out of step with the loads.
            self.samples.append(self.sample())
        self.totals.update(self.metrics())
        with self.restarting:
            self.life += 1
            end(self.weir)
            self.weir.start()
        print(f"{seconds:4.0f} s, then {end.__name__}: {shown(self.samples[-1:])}", flush=True)

    def settle(self):
        for ledger in self.ledgers.values():
            ledger.is_closing = True
        deadline = time.monotonic() + PATIENCE
        while any(ledger.owed for ledger in self.ledgers.values()) and time.monotonic() < deadline:
            time.sleep(0.1)
        for load, ledger in self.ledgers.items():
            for what, numbers in (("lost", ledger.owed), ("garbled", ledger.garbled)):
                if numbers:
                    self.faults.append(f"{load.__name__}: {len(numbers)} {what}, from number {min(numbers)}")
            if not ledger.acknowledged:
                self.faults.append(f"{load.__name__}: nothing was acknowledged")

    def run(self, lives):
        jobs = [*self.ledgers.items(), *((load,) for load in PASSING)]
        threads = [threading.Thread(target=self.drive, args=job, daemon=True) for job in jobs]
        with contextlib.closing(self.weir):
            for thread in threads:
                thread.start()
            for seconds, end in lives:
                if not self.faults:
                    self.live(seconds, end)
            self.settle()
            self.over.set()
            deadline = time.monotonic() + PATIENCE
            for thread in threads:
                thread.join(deadline - time.monotonic())


def mean(samples, figure):
    return statistics.fmean(sample[figure] for sample in samples)


def shown(samples):
    return ", ".join(f"{figure} {mean(samples, figure):.1f}" for figure in SLACK)


def windows(samples):
    """The second and last thirds of each long life. In the first, the caches fill."""
    for life in (life for life, (length, _) in enumerate(LIVES) if length == LONG):
        own = [sample for sample in samples if sample["life"] == life]
        third = len(own) // 3
        yield from (own[third : 2 * third], own[2 * third :])


def growth(samples):
    """Compares within each long life, and between the two, for what a restart does not give back."""
    a, b, c, d = windows(samples)
    pairs = {"in the first long life": (a, b), "in the second": (c, d), "from one to the other": (a + b, c + d)}
    return [
        f"{figure} rose by {rise:.1f} {where}"
        for where, (before, after) in pairs.items()
        for figure, slack in SLACK.items()
        if (rise := mean(after, figure) - mean(before, figure)) > slack
    ]


def main():
    minutes = float(sys.argv[1]) if sys.argv[1:] else 30
    folder = BUILD / "soak" / time.strftime("%Y-%m-%dT%H-%M-%S")
    folder.parent.mkdir(exist_ok=True)
    print(f"For {minutes:g} minutes. The log and the samples go to {folder}", flush=True)
    soak = Soak(folder)
    soak.run([(2 * minutes * length, end) for length, end in LIVES])
    with (folder / "samples.csv").open("w") as file:
        table = csv.DictWriter(file, ["life", *SLACK])
        table.writeheader()
        table.writerows(soak.samples)
    for name in ("published", "channel_published", "dead_lettered", "connections_accepted", "checkpoints"):
        print(f"{name}: {soak.totals[f'weir_{name}_total']:,.0f}")
    print(f"accounted for one by one: {sum(ledger.acknowledged for ledger in soak.ledgers.values()):,}")
    if not soak.faults:
        print("Means of the second and last thirds of each long life:", *map(shown, windows(soak.samples)), sep="\n  ")
    if faults := soak.faults or growth(soak.samples):
        sys.exit("\n".join(f"FAIL {fault}" for fault in faults))
    shutil.rmtree(soak.weir.data)
    print("PASS: nothing was lost, and every figure is flat")


if __name__ == "__main__":
    main()
