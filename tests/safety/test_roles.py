"""Handing the roles over, as far as to a DAO."""

import pytest

from tests.support.shortcuts import next_address
from tools.build import mock_artifact
from vagusmaker.chain.errors import Reverted
from vagusmaker.chain.task import Safety
from vagusmaker.errors import BadInput
from vagusmaker.protocol.answers import keccak

FOR = 1


def test_after_a_handover_the_deployer_has_no_power(world, run):
    task, oracle = world.task(), world.oracle()
    successors = {"oracle": "voter10", "guardian": "voter11", "governor": "voter12"}
    for role, key in successors.items():
        assert run("safety", "grant", role, world.address(key).lower()).returncode == 0
        assert run("safety", "revoke", role, world.address(role)).returncode == 0
    roles = run("safety", "roles", "--json").json()["roles"]
    assert roles == {role: [world.address(key)] for role, key in successors.items()}

    assert run("safety", "pause", "--key", "voter11").returncode == 0
    world.chain.skip(61)
    deployer = world.address("governor")
    for words in ["pause 1", "resume", "shutdown --yes", f"grant governor {deployer}"]:
        refused = run("safety", *words.split(), "--key", "governor")
        assert refused.returncode == 2 and "only" in refused.stderr
    with pytest.raises(Reverted, match="Unauthorized"):
        world.send("governor", world.parts.manager, "cancel", task.id)
    with pytest.raises(BadInput, match="is not an oracle"):
        oracle.tick()
    assert run("safety", "resume", "--key", "voter12").returncode == 0


def test_no_role_can_take_escrow_or_pay(world):
    task = world.task()
    manager, token = world.parts.manager, task.token.address
    world.settle(task, 10)
    for role in ("governor", "guardian", "oracle"):
        address = world.address(role)
        for function, args in [
            ("admit", [address]),
            ("setRelay", address),
            ("evict", world.address("voter0")),
        ]:
            with pytest.raises(Reverted, match="Unauthorized"):
                world.send(role, manager, function, task.id, args)

    world.send("governor", world.ans, "shutDown", task.id)
    world.send("governor", manager, "close", task.id)
    earners = ["sponsor", "relay", "voter0", "voter1", "voter2"]
    assert sum(manager.read("claimable", token, world.address(each)) for each in earners) == task.terms.bounty


def test_a_dao_resumes_the_system_with_the_printed_calldata(world, run):
    task, member = world.task(), world.sender("voter10")
    timelock = member.deploy(mock_artifact("DaoTimelock"), [next_address(member, 1)])
    dao = member.deploy(mock_artifact("Dao"), timelock.address, member.address)
    run("safety", "grant", "governor", timelock.address)
    run("safety", "revoke", "governor", world.address("governor"))
    assert run("safety", "roles", "--json").json()["roles"]["governor"] == [timelock.address]
    run("safety", "pause")

    head = world.chain.head()
    printed = run("safety", "resume", "--calldata", "--json").json()
    assert world.chain.head() == head
    calls = ([printed["to"]], [printed["value"]], [bytes.fromhex(printed["data"][2:])])
    proposal = (*calls, keccak(b"Resume"))
    member.send(dao.call("propose", *calls, "Resume"))
    world.chain.skip(61)
    member.send(dao.call("castVote", dao.read("hashProposal", *proposal), FOR))
    world.chain.skip(3600)
    member.send(dao.call("queue", *proposal))
    with pytest.raises(Reverted):
        member.send(dao.call("execute", *proposal))
    assert world.state(task) is Safety.DANGER

    world.chain.skip(3600)
    member.send(dao.call("execute", *proposal))
    world.oracle().tick()
    world.renew(task)
    world.settle(task, 200)
