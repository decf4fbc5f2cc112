"""A Celery application with its queue and its results on the Redis port. Run with the port, it is a worker."""

import os
import sys
import time

from celery import Celery


def make_app(port):
    url = f"redis://127.0.0.1:{port}"
    app = Celery(broker=f"{url}/0", backend=f"{url}/1", set_as_current=False)
    app.conf.update(task_acks_late=True, worker_prefetch_multiplier=1, result_backend_always_retry=True)

    @app.task(name="wait", shared=False)
    def wait(started, gate):
        os.mkdir(started)
        while not os.path.exists(gate):
            time.sleep(0.01)

    @app.task(name="double", shared=False)
    def double(number):
        return 2 * number

    @app.task(name="total", shared=False)
    def total(numbers):
        return sum(numbers)

    @app.task(name="clock", bind=True, shared=False)
    def clock(task, retries=0):
        if task.request.retries < retries:
            raise task.retry(countdown=0.2)
        return time.time(), task.request.retries

    return app


if __name__ == "__main__":
    options = ["--pool=prefork", "--concurrency=1", "--without-mingle", "--loglevel=INFO"]
    make_app(sys.argv[1]).worker_main(["worker", *options])
