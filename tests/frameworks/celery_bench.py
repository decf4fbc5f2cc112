"""Queues tasks for a running worker of its own, and prints the seconds until the last one's result."""

import subprocess
import sys
import time

from celery import Celery

port, count, size = map(int, sys.argv[1:4])
app = Celery(broker=f"redis://127.0.0.1:{port}/0", backend=f"redis://127.0.0.1:{port}/1")


@app.task(name="length")
def length(text):
    return len(text)


if sys.argv[4:]:
    app.worker_main(["--quiet", "worker", "--pool=solo", "--without-mingle", "--loglevel=ERROR"])
else:
    with subprocess.Popen([sys.executable, *sys.argv, "worker"], stdout=subprocess.DEVNULL) as worker:
        try:
            length.delay("").get(30)
            start = time.monotonic()
            results = [length.delay("x" * size) for _ in range(count)]
            assert results[-1].get(120) == size
            print(time.monotonic() - start)
            assert all(result.result == size for result in results)
        finally:
            worker.kill()
