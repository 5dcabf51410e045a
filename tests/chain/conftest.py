import pytest
from eth_account import Account

from tests.support.proxy import FaultyProxy
from tests.support.shortcuts import transfer
from tools.build import mock_artifact
from vagusmaker.chain.connection import Chain
from vagusmaker.chain.sender import Sender
from vagusmaker.keys import dev_account


@pytest.fixture
def program():
    """Tests run on anvil, unless they parametrize this."""
    return "anvil"


@pytest.fixture
def chain(request, program):
    return Chain(request.getfixturevalue(f"{program}_url"))


@pytest.fixture
def funder(chain):
    return Sender(chain, dev_account(0))


@pytest.fixture
def sender(chain, funder):
    account = Account.create()
    transfer(funder, account.address, 10**18)
    return Sender(chain, account)


@pytest.fixture
def probe(funder):
    return funder.deploy(mock_artifact("Probe"), 0)


@pytest.fixture
def proxy(chain):
    with FaultyProxy(chain.url) as proxy:
        yield proxy
