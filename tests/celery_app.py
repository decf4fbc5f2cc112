"""The Celery application of test_amqp_celery.py, which also runs it as a worker.

Tasks report to a file, so that what a test sees does not depend on the broker."""

import sys
import time

from celery import Celery
from kombu import Exchange, Queue


def make_app(port, queue_type):
    app = Celery(broker=f"amqp://127.0.0.1:{port}", set_as_current=False)
    queue = Queue("tasks", Exchange("tasks", "topic"), "tasks", queue_arguments={"x-queue-type": queue_type})
    app.conf.update(
        task_queues=[queue],
        task_default_queue="tasks",
        task_acks_late=True,
        worker_prefetch_multiplier=1,
        broker_transport_options={"confirm_publish": True},
    )

    @app.task(name="note", bind=True, shared=False)
    def note(task, path, name, retries=0, retry_after=1):
        with open(path, "a") as file:
            print(name, task.request.retries, time.time(), file=file)
        if task.request.retries < retries:
            raise task.retry(countdown=retry_after)

    return app


if __name__ == "__main__":
    # Not the pool of threads: after a reconnection two of them read one socket, and the worker hangs.
    options = ["--pool=prefork", "--concurrency=2", "--without-mingle", "--loglevel=INFO"]
    make_app(*sys.argv[1:]).worker_main(["worker", *options])
