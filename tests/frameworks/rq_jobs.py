"""What RQ's worker runs."""

import os
import time

from rq import get_current_job


def wait(started, gate):
    os.mkdir(started)
    while not os.path.exists(gate):
        time.sleep(0.01)


def double(number):
    return 2 * number


def fail_while_retries_are_left():
    if get_current_job().retries_left:
        raise RuntimeError("not yet")
    return "at last"


def total():
    return sum(job.return_value() for job in get_current_job().fetch_dependencies())
