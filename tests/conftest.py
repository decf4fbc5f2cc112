import contextlib
import itertools
import shutil

import pytest

pytest.register_assert_rewrite("amqp_clients", "harness", "pulsar_clients", "resp")

from access_clients import As  # noqa: E402
from amqp_clients import channel  # noqa: E402
from cli_client import Command  # noqa: E402
from harness import Disk, Weir  # noqa: E402
from http_client import Api  # noqa: E402
from pulsar_clients import connect  # noqa: E402
from resp import client  # noqa: E402


def pytest_configure(config):
    config.addinivalue_line("filterwarnings", "ignore::DeprecationWarning:pika")


@pytest.fixture
def new_weir(tmp_path):
    """Makes brokers that have yet to start. Any that runs when the test ends must stop cleanly."""
    numbers = itertools.count()
    with contextlib.ExitStack() as stack:

        def make():
            weir = Weir(tmp_path / f"weir-{next(numbers)}")
            stack.callback(shutil.rmtree, weir.data, ignore_errors=True)
            stack.callback(lambda: print(weir.log))
            return stack.enter_context(contextlib.closing(weir))

        yield make


@pytest.fixture
def unstarted(new_weir):
    return new_weir()


@pytest.fixture
def weir(unstarted):
    return unstarted.start()


@pytest.fixture
def r(weir):
    return client(weir)


@pytest.fixture
def ch(weir):
    return channel(weir)


@pytest.fixture
def pc(weir):
    return connect(weir)


@pytest.fixture
def api(weir):
    return Api(weir)


@pytest.fixture
def root(weir):
    """For a file whose `weir` starts WITH_ROOT."""
    return As(weir)


@pytest.fixture
def cli(weir):
    return Command(weir)


@pytest.fixture
def disk(unstarted, tmp_path):
    """Steers the disk of `unstarted`."""
    disk = Disk(unstarted, tmp_path / "shim")
    yield disk
    disk.release()


@pytest.fixture(params=[2, 3], ids=["resp2", "resp3"])
def protocol(request):
    return request.param
