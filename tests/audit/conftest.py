from contextlib import closing
from types import SimpleNamespace

import pytest

from tests.audit import world as scenes
from tests.support.chains import private_chain
from tests.support.proxy import FaultyProxy
from vagusmaker.chain.connection import Chain
from vagusmaker.protocol.reputation import DAY

SCENES = ("eventful", "direct", "rows", "braked", "split", "unknown_rules", "wrecked", "held", "contested")


@pytest.fixture(scope="session")
def world(tmp_path_factory):
    """On a chain of its own, since it moves the clock."""
    with private_chain("anvil") as url:
        # From just after midnight, so that reputation's day changes only when a test says so.
        chain = Chain(url)
        chain.skip(DAY - chain.now() % DAY + 1)
        world = scenes.World(url, tmp_path_factory.mktemp("audit"))
        with closing(world.store):
            yield world


@pytest.fixture(scope="session")
def tasks(world):
    """They share their voters and their token."""
    return SimpleNamespace(**{name: getattr(scenes, name)(world) for name in SCENES})


@pytest.fixture
def proxy(world):
    with FaultyProxy(world.url) as proxy:
        yield proxy
