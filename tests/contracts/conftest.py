"""These tests move the clock and undo blocks, so they have a chain of their own."""

import pytest

pytest.register_assert_rewrite("tests.contracts.anvil", "tests.contracts.twin")

from tests.contracts.anvil import Anvil  # noqa: E402
from tests.contracts.bench import Bench, deploy_all  # noqa: E402
from tests.contracts.pool import PoolBench, deploy_pool  # noqa: E402
from tests.contracts.twin import Twin  # noqa: E402
from tests.support.chains import private_chain  # noqa: E402


@pytest.fixture(scope="session")
def anvil():
    with private_chain("anvil") as url:
        yield Anvil(url)


@pytest.fixture(scope="session")
def contracts(anvil):
    return deploy_all(anvil)


@pytest.fixture
def bench(anvil, contracts):
    with anvil.undone():
        yield Bench(anvil, contracts)


@pytest.fixture
def twin(anvil, contracts):
    with anvil.undone():
        yield Twin(anvil, contracts)


@pytest.fixture(scope="module")
def with_pool(anvil, contracts):
    with anvil.undone():
        yield contracts | {"pool": ("Pool", deploy_pool(Bench(anvil, contracts)).address)}


@pytest.fixture
def market(anvil, with_pool):
    with anvil.undone():
        yield PoolBench(anvil, with_pool)
