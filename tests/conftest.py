"""Fixtures for every test. The chains last a whole session, so tests deploy contracts of their own."""

import signal
from functools import partial

import pytest
import structlog
from xdist.scheduler import LoadFileScheduling

from tests.support import command
from tests.support.chains import private_chain

# These need Brownie's pytest plugin; tools/test_brownie.py runs them through `brownie test`.
collect_ignore = ["brownie"]
pytest_plugins = [
    "tests.support.browser",
    "tests.support.hardhat",
    "tests.support.kubo",
    "tests.support.ollama",
    "tests.support.quick",
]


def pytest_xdist_auto_num_workers(config):
    """Four workers for the whole suite, since many tests wait for a chain, and none for chosen paths."""
    return 0 if config.option.file_or_dir else 4


class ByFileOrSharedWorld(LoadFileScheduling):
    """The audit's tests stay on one worker, since each worker would have to build their tasks again."""

    def _split_scope(self, nodeid):
        return "tests/audit" if nodeid.startswith("tests/audit/") else super()._split_scope(nodeid)


def pytest_xdist_make_scheduler(config, log):
    return ByFileOrSharedWorld(config, log)


@pytest.fixture(scope="session", autouse=True)
def away_from_the_users_home(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VAGUSMAKER_HOME", str(tmp_path_factory.mktemp("default-home")))
        yield


@pytest.fixture(scope="session", autouse=True)
def signals_as_on_a_terminal():
    """`nohup` and background jobs start with these ignored, which the commands under test would inherit."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


@pytest.fixture(autouse=True)
def signal_handlers_restored():
    """A daemon that runs in this process leaves handlers behind that swallow the signals of later tests."""
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    yield
    for number, handler in handlers.items():
        signal.signal(number, handler)


@pytest.fixture(autouse=True)
def default_logs():
    """A command that runs in this process sets up the logs of every test after it."""
    structlog.reset_defaults()


@pytest.fixture(scope="session")
def anvil_url():
    with private_chain("anvil") as url:
        yield url


@pytest.fixture(scope="session")
def ganache_url():
    with private_chain("ganache") as url:
        yield url


@pytest.fixture(scope="session")
def hardhat_url():
    with private_chain("hardhat") as url:
        yield url


@pytest.fixture
def call():
    """Runs the real command in this process."""
    return command.invoke


@pytest.fixture
def cli(tmp_path):
    """Runs the real command, by default with the home `tmp_path / "home"`."""
    return partial(command.cli, home=tmp_path / "home")
