"""Real job frameworks on the Redis port, each through a SIGKILL of the broker.

Celery, RQ and Sidekiq pop a job before they note that they have it, so a kill in between loses it with any server.
Their one worker is therefore held in a job while the broker dies, with everything else still queued.
"""

import contextlib
import os
import signal
import subprocess
import sys
import time
from datetime import timedelta
from pathlib import Path

import celery.result
import pytest
import rq
from frameworks import celery_jobs
from harness import BUILD, PATIENCE, until
from resp import client

FOLDER = Path(__file__).parent / "frameworks"

pytestmark = pytest.mark.skipif(BUILD.name == "sanitize", reason="slow, and other tests run the same commands")


@pytest.fixture
def port(weir):
    weir.keeps_ports = True
    return weir.port("redis")


@pytest.fixture
def start(tmp_path):
    """Starts a process that is killed, with its children, when the test ends."""
    log_path = tmp_path / "worker.log"
    with contextlib.ExitStack() as stack:
        stack.callback(lambda: print(log_path.read_text()))
        log = stack.enter_context(log_path.open("w"))

        def kill(process):
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)

        def run(*command, **options):
            options = {"stdout": log, "stderr": log, "cwd": FOLDER, "text": True, "process_group": 0} | options
            process = stack.enter_context(subprocess.Popen(list(map(str, command)), **options))
            stack.callback(kill, process)
            return process

        yield run


@pytest.mark.parametrize("script", ["bullmq.js", "socketio.js"])
def test_node(weir, port, start, script):
    assert (FOLDER / "node_modules").exists(), "run scripts/install-frameworks first"
    node = start("node", script, port, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert node.stdout.readline() == "crash\n"
    weir.crash()
    print(file=node.stdin, flush=True)
    assert node.stdout.readline() == "done\n"


def test_celery(weir, port, start, tmp_path):
    # Collected during some later test, a result would call this broker, and go on trying for ever.
    celery.result.AsyncResult.__del__ = lambda _: None
    started, gate = tmp_path / "started", tmp_path / "gate"
    start(sys.executable, celery_jobs.__file__, port)
    with celery_jobs.make_app(port) as app:
        tasks = app.tasks
        finished = tasks["double"].delay(21)
        until(finished.ready)
        tasks["wait"].delay(str(started), str(gate))
        until(started.exists)
        sent = time.time()
        plain = [tasks["double"].delay(number) for number in range(50)]
        later = tasks["clock"].apply_async(countdown=2)
        retried = tasks["clock"].delay(retries=2)
        chord = celery.chord([tasks["double"].s(number) for number in range(10)], app=app)(tasks["total"].s())
        assert client(weir).llen("celery") > 50

        weir.crash()
        gate.touch()
        assert app.AsyncResult(finished.id).get(PATIENCE) == 42
        until(lambda: all(result.ready() for result in [*plain, later, retried, chord]))
        assert [result.result for result in plain] == list(range(0, 100, 2))
        assert later.result[0] - sent >= 1.99
        assert retried.result[1] == 2
        assert chord.result == 90


def test_rq(weir, port, start, tmp_path):
    started, gate = tmp_path / "started", tmp_path / "gate"
    queue = rq.Queue(connection=client(weir, decode_responses=False))
    held = queue.enqueue("rq_jobs.wait", started, gate)
    plain = [queue.enqueue("rq_jobs.double", number) for number in range(10)]
    total = queue.enqueue("rq_jobs.total", depends_on=plain)
    retried = queue.enqueue("rq_jobs.fail_while_retries_are_left", retry=rq.Retry(2))
    later = queue.enqueue_in(timedelta(seconds=1), "rq_jobs.double", 21)
    start(Path(sys.executable).with_name("rq"), "worker", "--with-scheduler", "--url", f"redis://127.0.0.1:{port}")
    until(started.exists)

    weir.crash()
    gate.touch()
    until(lambda: all(job.is_finished for job in [held, *plain, total, retried, later]))
    assert [job.return_value() for job in (total, retried, later)] == [90, "at last", 42]
    assert [worker.queue_names() for worker in rq.Worker.all(queue=queue)] == [["default"]]


def test_sidekiq(weir, port, start, tmp_path):
    env = os.environ | {"REDIS_URL": f"redis://127.0.0.1:{port}", "FOLDER": str(tmp_path)}
    jobs, settings = FOLDER / "sidekiq_jobs.rb", tmp_path / "sidekiq.yml"
    settings.write_text(":concurrency: 1\n:poll_interval_average: 0.2\n")
    subprocess.run(["ruby", jobs, "enqueue"], env=env, check=True)
    start("sidekiq", "--require", jobs, "--config", settings, env=env)
    until((tmp_path / "started").exists)

    weir.crash()
    queued, to_retry = map(int, subprocess.check_output(["ruby", jobs, "retry"], env=env).split()[-2:])
    assert (queued >= 100, to_retry) == (True, 1)
    (tmp_path / "gate").touch()
    until(lambda: all((tmp_path / f"ran-{name}").exists() for name in [*range(100), "scheduled", "retried"]))
