"""Commands that share a home, are interrupted, or are given no --rpc."""

import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.commands.desk import HANOI, THREE
from tests.support.command import cli, invoke
from tests.support.daemon import Daemon
from tests.support.shortcuts import transfer
from vagusmaker.chain.delivery import next_nonce
from vagusmaker.chain.sender import Sender
from vagusmaker_runner.home import Home


def test_commands_that_start_together_wait_for_each_other(desk):
    create = ("task", "create", desk.write(HANOI), *THREE, "--rpc", desk.url, "--json")
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda _: cli(*create, home=desk.home), range(3)))
    assert [result.returncode for result in results] == [0, 0, 0], [result.stderr for result in results]
    assert sorted(result.json()["task"] for result in results) == [1, 2, 3]
    assert len(desk.session().known_deployments()) == 1


def test_updates_of_one_file_lose_nothing(tmp_path):
    def add(number):
        Home(tmp_path).append_json("list", number)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(add, range(24)))
    assert sorted(Home(tmp_path).read_json("list")) == list(range(24))


def interrupt(monkeypatch, desk, flags, after):
    """Ctrl-C comes as the contract of that name lands."""
    deploy = Sender.deploy

    def deploy_and_stop(sender, artifact, *args):
        contract = deploy(sender, artifact, *args)
        if artifact.name == after:
            raise KeyboardInterrupt
        return contract

    with monkeypatch.context() as patch:
        patch.setattr(Sender, "deploy", deploy_and_stop)
        assert desk.run("deploy", *flags).returncode != 0


@pytest.mark.parametrize("after", ["RedFlagValidator", "AfferentInbox"])
@pytest.mark.parametrize(("place", "transactions"), [("desk", 16), ("public", 11)])
def test_an_interrupted_deployment_goes_on(request, desk, monkeypatch, place, transactions, after):
    place = request.getfixturevalue(place)
    address = place.new_key("mine")
    desk.session().give_gas_money([address])
    flags = ["--key", "mine", "--governor", "mine", "--guardian", "mine", "--oracle", "mine"]
    interrupt(monkeypatch, place, flags, after)
    contract = place.json("deploy", *flags)["contract"]
    assert next_nonce(desk.chain, address) == transactions
    assert place.json("deploy", *flags)["contract"] != contract


@pytest.mark.parametrize("change", ["another role", "another transaction"])
def test_a_deployment_that_cannot_go_on_starts_again(desk, monkeypatch, change):
    interrupt(monkeypatch, desk, [], "ANSState")
    session, guardian = desk.session(), "voter7" if change == "another role" else "guardian"
    if change == "another transaction":
        transfer(session.sender("governor"), session.address("governor"), 0)
    desk.json("deploy", "--guardian", guardian)
    parts = session.deployment
    assert parts.ans.read("hasRole", parts.ans.read("GUARDIAN_ROLE"), session.address(guardian))
    assert desk.chain.code(parts.brake.address) and desk.chain.code(parts.inbox.address)


def test_off_a_devnet_a_deployment_needs_its_gas_money_first(public):
    public.new_key("default")
    roles = ["--governor", "default", "--guardian", "default", "--oracle", "default"]
    public.refuses("deploy", *roles, cause="deploying may cost")


def test_the_homes_of_a_relay_an_oracle_and_a_node_remember_their_chain(desk, solvers, tmp_path):
    task, url = desk.create(), f"{desk.url}/?key=s3cret-api-key"
    where = ["--rpc", url, "--contract", task.deployment.manager.address]
    with Daemon(tmp_path / "oracle", "oracle", *where) as oracle:
        oracle.wait_for("reading the chain")
    desk.work(task, solvers)
    assert cli("relay", 1, *where, home=tmp_path / "relay").returncode == 0
    assert cli("node", 1, "--key", "voter1", "--simulate", 0, *where, home=tmp_path / "node").returncode == 0

    for name in ("oracle", "relay", "node"):
        shown = invoke("task", "show", 1, "--home", tmp_path / name)
        assert shown.returncode == 0 and "s3cret" not in shown.stdout + shown.stderr
        assert not any((tmp_path / name / "devnet").iterdir())
        assert stat.S_IMODE((tmp_path / name / "joined.json").stat().st_mode) == 0o600
    for name, key in (("relay", "relay"), ("node", "voter1")):
        [claim] = invoke("claim", "--home", tmp_path / name, "--json").json()["claims"]
        assert claim["account"] == desk.session().address(key)


def test_a_home_that_only_ever_gave_rpc_goes_there(desk):
    assert "pass --rpc URL" in invoke("claim", "--home", desk.home).stderr
    desk.create()
    assert len(invoke("task", "list", "--home", desk.home, "--json").json()["tasks"]) == 1
    assert not any(desk.session().home.devnet.iterdir())
