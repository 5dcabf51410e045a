from types import SimpleNamespace

import pytest

from tests.explorer.world import create_reviews, exploring, hanoi, label
from tests.support.chains import private_chain, take_back
from vagusmaker_runner.session import connect


@pytest.fixture(scope="session")
def world(tmp_path_factory):
    """On a chain of its own, since tests move its clock and take its blocks back."""
    folder = tmp_path_factory.mktemp("explorer")
    home = folder / "home"
    with private_chain("anvil") as rpc, connect(home, rpc) as session:
        contract = session.deploy_if_needed().manager.address
        solved = hanoi(session, disks=5)
        split = hanoi(session, "split", disks=3)
        reviews = label(session, create_reviews(session, folder))
        with exploring(home, rpc) as url:
            yield SimpleNamespace(
                home=home,
                rpc=rpc,
                contract=contract,
                session=session,
                url=url,
                solved=solved,
                split=split,
                reviews=reviews,
            )


@pytest.fixture
def undo(world):
    """Takes back the blocks that the test mines: when it is called, or else at the end.

    Name it before `page`, so that the page has closed by then and does not ask for what is gone.
    """
    snapshot = world.session.chain.request("evm_snapshot")

    def revert():
        take_back(world.session.chain, snapshot)

    yield revert
    revert()
