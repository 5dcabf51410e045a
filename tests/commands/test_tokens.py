"""Tokens that are not standard, as `task create` and `claim` meet them."""

import pytest
from eth_account import Account

from tests.commands.desk import HANOI, THREE
from tests.support.proxy import result
from tools.build import mock_artifact

DECIMALS = "0x313ce567"


@pytest.fixture
def desk(new_desk, proxy):
    """The mocks have no decimals(), so the proxy answers for them."""

    def six_decimals(request, forward):
        asked = request["params"][0]["data"] == DECIMALS
        return result(request, f"0x{6:064x}") if asked else forward(request)

    proxy.intercept(six_decimals, "eth_call")
    return new_desk(proxy.url)


def funded(desk, name):
    sponsor = desk.session().sender("sponsor")
    token = sponsor.deploy(mock_artifact(name))
    sponsor.send(token.call("mint", sponsor.address, 10**24))
    return sponsor, token


def test_a_token_without_decimals_is_refused(new_desk):
    desk = new_desk()
    _, token = funded(desk, "NoReturnToken")
    desk.refuses("task", "create", desk.write(HANOI), *THREE, "--token", token.address, cause="decimals()")


@pytest.mark.parametrize(
    ("name", "cause"),
    [("FeeToken", "charges a fee"), ("FalseToken", "refused the transfer"), ("BlocklistToken", "blocked")],
)
def test_a_token_that_cannot_be_held_is_refused_by_cause(desk, name, cause):
    sponsor, token = funded(desk, name)
    if name == "FalseToken":
        sponsor.send(token.call("setFailing", True))
    if name == "BlocklistToken":
        sponsor.send(token.call("setBlocked", sponsor.address))
    outcome = desk.run("task", "create", desk.write(HANOI), *THREE, "--token", token.address)
    assert outcome.returncode == 2 and cause in outcome.stderr.splitlines()[-1]
    assert token.read("balanceOf", sponsor.address) == 10**24
    assert desk.json("task", "list")["tasks"] == []


def test_a_blocked_claim_holds_up_no_other_and_can_go_elsewhere(desk):
    sponsor, token = funded(desk, "BlocklistToken")
    blocked, plain = desk.create(*THREE, "--token", token.address), desk.create()
    desk.session().sender("governor").send(plain.deployment.ans.call("shutDown", 0))
    sponsor.send(token.call("setBlocked", sponsor.address))

    outcome = desk.run("claim", "--key", "sponsor")
    assert outcome.returncode == 1 and "--to" in outcome.stderr
    assert plain.token.balance(sponsor.address) == plain.terms.bounty
    to = Account.create().address
    desk.json("claim", "--key", "sponsor", "--to", to)
    assert token.read("balanceOf", to) == blocked.terms.bounty
