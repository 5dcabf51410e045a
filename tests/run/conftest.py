from functools import partial

import pytest

from vagusmaker_agents.relay import relay
from vagusmaker_cli import api
from vagusmaker_runner.session import connect


@pytest.fixture(scope="session")
def session(anvil_url, tmp_path_factory):
    """One deployment for all these tests, so each meets the reputations that the others left."""
    with connect(tmp_path_factory.mktemp("run-home"), anvil_url) as session:
        session.deploy_if_needed()
        yield session


@pytest.fixture
def run(session, anvil_url, tmp_path):
    """`api.run` on that deployment. What it says is in `run.said`."""
    said = []
    run = partial(api.run, home=session.home.path, rpc=anvil_url, out=tmp_path / "out.csv", say=said.append)
    run.said = said
    return run


@pytest.fixture
def command(cli, session, anvil_url):
    """The real command on that deployment."""
    return lambda *words, **options: cli(*words, "--rpc", anvil_url, home=session.home.path, **options)


@pytest.fixture
def small_windows(monkeypatch):
    """Windows of 40 steps, so that reputations move before a short task ends."""
    cut_window = relay.cut_window

    async def cut_short(cut, poller, most_steps, seconds):
        await cut_window(cut, poller, min(most_steps, 40), seconds)

    monkeypatch.setattr(relay, "cut_window", cut_short)
