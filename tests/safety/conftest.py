from contextlib import closing

import pytest

from tests.support.command import invoke
from tests.support.proxy import FaultyProxy
from tests.support.world import World
from vagusmaker.chain.connection import Chain
from vagusmaker.chain.deployment import Deployment
from vagusmaker.chain.sender import Sender
from vagusmaker_oracle.oracle import Oracle
from vagusmaker_runner.home import Home
from vagusmaker_runner.session import Session, open_store


@pytest.fixture
def program():
    """Tests run on anvil, unless they parametrize this."""
    return "anvil"


@pytest.fixture
def world(request, program, tmp_path):
    url, home = request.getfixturevalue(f"{program}_url"), Home(tmp_path / "home")
    home.create()
    with closing(open_store(home)) as store:
        yield World(Session(home, Chain(url), store, url, None))


@pytest.fixture
def proxy(world):
    with FaultyProxy(world.chain.url) as proxy:
        yield proxy


@pytest.fixture
def distant_oracle(world, proxy):
    """An oracle that reaches the chain through the proxy, and never retries."""
    chain = Chain(proxy.url, attempts=1)
    parts = Deployment.at(chain, world.parts.manager.address)
    return Oracle(parts, Sender(chain, world.session.account("oracle")), world.session.store)


@pytest.fixture
def run(world):
    return lambda *words: invoke(*words, "--home", world.session.home.path, "--rpc", world.chain.url)
