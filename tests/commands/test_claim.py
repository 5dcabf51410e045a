"""`task cancel` and `claim`."""

from eth_account import Account

from tests.commands.desk import HANOI, THREE
from tests.support.command import follow, invoke
from vagusmaker.chain.artifacts import load_artifact
from vagusmaker.chain.contract import Call, Contract
from vagusmaker.keys import dev_account
from vagusmaker_runner.invites import Invite


def test_on_a_devnet_everyone_is_paid_and_the_escrow_empties(desk, solvers):
    task = desk.create()
    desk.work(task, solvers)
    pay = {seat["voter"]: seat["paid"] for seat in desk.json("task", "show", 1)["roster"]}
    assert desk.json("claim")["claimed"] == task.terms.bounty
    assert {voter: task.token.balance(voter) for voter in pay} == pay
    assert task.token.balance(task.deployment.manager.address) == 0
    assert desk.json("claim")["claims"] == []


def test_a_refund_waits_for_the_grace_period(desk):
    task = desk.create()
    printed = desk.run("task", "cancel", 1).stdout.splitlines()[-1]
    desk.refuses("task", "cancel", 1, cause="cancelled already")
    assert "grace period of task 1 ends" in follow(printed).stdout
    assert task.token.balance(task.sponsor) == 0

    desk.chain.skip(600)
    follow(printed)
    assert task.token.balance(task.sponsor) == task.terms.bounty
    desk.refuses("task", "admit", 1, "voter0", cause="has ended (cancelled)")


def test_a_pause_holds_up_a_refund_and_every_command_says_so(desk):
    task = desk.create()
    desk.json("safety", "pause", 1)
    said = desk.run("task", "cancel", 1).stdout
    desk.chain.skip(3_600)
    desk.refuses("task", "cancel", 1, cause="sooner if the task is resumed")
    resume, claim = desk.json("task", "show", 1)["next"]
    for text in (said, desk.run("task", "show", 1).stdout, follow(claim).stdout):
        assert "10 minutes after the task is resumed" in text and resume in text
    assert task.token.balance(task.sponsor) == 0

    follow(resume)
    assert desk.json("task", "show", 1)["next"] == [claim]
    desk.chain.skip(600)
    assert desk.json("claim")["closed"] == [1]


def test_a_shutdown_refunds_at_once_in_every_token(desk):
    first, governor = desk.create(), desk.session().sender("governor")
    second = desk.create(*THREE, "--token", governor.deploy(load_artifact("TestUSDC")).address)
    third = desk.create(*THREE, "--token", governor.deploy(load_artifact("TestUSDC")).address)
    governor.send(first.deployment.ans.call("shutDown", 0))
    desk.refuses("task", "cancel", 1, cause="permanently shut down")
    desk.refuses("claim", "--to", first.token.address, cause="never send the money on")

    to = Account.create().address
    assert desk.json("claim", "--key", "sponsor", "--to", to, "--token", third.token.address)["closed"] == [3]
    assert desk.json("claim", "--key", "sponsor", "--to", to)["closed"] == [1, 2]
    assert [task.token.balance(to) for task in (first, second, third)] == [70_000_000] * 3
    assert {each["status"] for each in desk.json("task", "list")["tasks"]} == {"shutdown"}
    assert "shut down; 0 of 7" in desk.run("task", "show", 1).stdout
    desk.refuses("task", "admit", 1, "voter0", cause="has ended (shut down)")


def test_a_home_that_joined_by_invite_needs_only_its_key(desk, new_desk, solvers):
    task = desk.create()
    voter = new_desk()
    voter.session().remember(Invite.decode(desk.json("task", "invite", 1)["invite"]))
    desk.work(task, solvers)
    (claim,) = invoke("claim", "--key", "voter1", "--home", voter.home, "--json").json()["claims"]
    assert 0 < claim["amount"] == task.token.balance(dev_account(9).address)
    assert not any(voter.session().home.devnet.iterdir())


def test_a_home_that_joined_by_invite_claims_for_its_own_key_alone(desk, new_desk, solvers):
    task = desk.create()
    voter = new_desk()
    address = voter.new_key("default")
    voter.session().remember(Invite.decode(desk.json("task", "invite", 1)["invite"]))
    desk.work(task, solvers)
    assert f"nothing to claim for {address}" in invoke("claim", "--home", voter.home).stdout


def test_the_homes_own_keys_are_pointed_to(desk):
    desk.json("deploy")
    desk.session().give_gas_money([desk.new_key("mine")])
    task = desk.create(*THREE, "--key", "mine")
    desk.session().sender("governor").send(task.deployment.ans.call("shutDown", 1))
    desk.session().sender("governor").send(task.deployment.manager.call("close", 1))
    follow(desk.run("claim").stdout.splitlines()[-1].partition(": ")[2])
    assert task.token.balance(task.sponsor) == task.terms.bounty


def test_a_multisig_sponsors_a_task_and_takes_its_refund_by_printed_calls(desk):
    desk.json("deploy")
    session = desk.session()
    wallet, token = session.sender("voter9"), session.token()
    wallet.send(
        Contract(desk.chain, load_artifact("TestUSDC"), token.address).call("mint", wallet.address, 10**8)
    )
    held = token.balance(wallet.address)

    def execute(*command):
        printed = desk.json(*command, "--calldata")
        for call in printed.get("calls", [printed]):
            wallet.send(Call(call["to"], bytes.fromhex(call["data"][2:]), call["value"]))

    create = ("task", "create", desk.write(HANOI), *THREE)
    session.home.write_json("rules", [])
    desk.refuses(*create, "--calldata", cause="has not deployed the hanoi rules")
    execute(*create, "--key", "guardian")
    task = session.task(1)
    assert (task.sponsor, task.kind(session.store).steps) == (wallet.address, 7)
    assert token.balance(wallet.address) == held - task.terms.bounty

    desk.refuses("claim", "--calldata", cause="go together")
    execute("task", "cancel", 1)
    assert desk.json("claim", "--account", wallet.address, "--calldata")["calls"] == []
    desk.chain.skip(600)
    execute("claim", "--account", wallet.address)
    assert token.balance(wallet.address) == held
