import pytest

from tests.explorer.world import build, exploring, get
from tests.support.chains import private_chain, take_back
from vagusmaker_runner.session import connect


@pytest.fixture(scope="session")
def world(tmp_path_factory):
    """On a chain of its own, since tests move its clock and take its blocks back."""
    folder = tmp_path_factory.mktemp("explorer")
    home = folder / "home"
    with private_chain("anvil") as rpc, connect(home, rpc) as session:
        world = build(session, folder)
        with exploring(home, rpc) as url:
            world.home, world.rpc, world.url = home, rpc, url
            world.addresses = {job["name"]: job["address"] for job in get(url, "pages/1")["jobs"]}
            yield world


@pytest.fixture
def undo(world):
    """Takes back the blocks that the test mines: when it is called, or else at the end.

    Name it before `page`, so that the page is blank by then and does not ask for what is gone.
    """
    snapshot = world.session.chain.request("evm_snapshot")

    def revert():
        take_back(world.session.chain, snapshot)

    yield revert
    revert()
