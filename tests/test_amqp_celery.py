"""A real Celery worker. With classic queues it holds countdowns itself; with quorum queues the broker does."""

import os
import signal
import subprocess
import sys
import time

import celery_app
import pytest
from amqp_clients import LAST_RESORT, channel, depth, exists
from harness import until


@pytest.fixture(params=["classic", "quorum"])
def app(request, weir, tmp_path):
    weir.keeps_ports = True
    log_path = tmp_path / "worker.log"
    command = [sys.executable, celery_app.__file__, str(weir.port("amqp")), request.param]
    with log_path.open("w") as log, subprocess.Popen(command, stdout=log, stderr=log, process_group=0) as worker:
        try:
            until(lambda: " ready." in log_path.read_text())
            assert exists(channel(weir), "celery_delayed_27") == (request.param == "quorum")
            with celery_app.make_app(weir.port("amqp"), request.param) as app:
                yield app
        finally:
            os.killpg(worker.pid, signal.SIGKILL)  # Its pool too.
            print(log_path.read_text())


def test_tasks_countdowns_and_retries_go_on_across_a_crash(weir, app, tmp_path):
    path = tmp_path / "notes"
    path.touch()

    def send(name, countdown=None, **options):
        with app.connection_for_write() as connection:
            app.tasks["note"].apply_async((str(path), name), options, countdown=countdown, connection=connection)

    def ran(name, attempt=0):
        notes = [line.split() for line in path.read_text().splitlines()]
        return next((float(note[2]) for note in notes if note[:2] == [name, str(attempt)]), None)

    for _ in range(5):  # More than the prefetch, which they must not use up.
        send("distant", countdown=3600)
    send("prompt")
    until(lambda: ran("prompt"))
    start = time.time()
    send("countdown", countdown=3)
    send("retried", retries=2)
    until(lambda: ran("retried"))
    weir.crash()
    send("after")
    until(lambda: ran("after") and ran("countdown") and ran("retried", 2))
    assert ran("countdown") - start >= 2.99
    assert ran("retried", 2) - ran("retried") >= 1.99
    assert not ran("distant")
    ch = channel(weir)
    until(lambda: depth(ch, "tasks") == 0)
    assert not exists(ch, LAST_RESORT)
