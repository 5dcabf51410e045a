"""`deploy` and `task create`."""

import socket

import pytest

from tests.commands.desk import HANOI, THREE
from tests.support.command import invoke
from tests.support.shortcuts import transfer
from vagusmaker.chain.artifacts import load_artifact
from vagusmaker.chain.errors import Reverted
from vagusmaker.chain.pool import Pool
from vagusmaker.keys import dev_account
from vagusmaker_runner.invites import Invite
from vagusmaker_runner.sponsor.deploy import deployment_gas

A, B, C = (f"0x{digit * 40}" for digit in "123")


def test_deploy_gives_the_roles_as_named_and_none_to_the_deployer(desk):
    first = desk.chain.head()
    deployed = desk.json("deploy", "--governor", A, "--guardian", B, "--key", "sponsor")
    ans = desk.session().deployment.ans
    holders = {
        role: [
            each for each in (A, B, dev_account(0).address, dev_account(3).address) if has(ans, role, each)
        ]
        for role in ("GOVERNOR", "GUARDIAN", "ORACLE")
    }
    assert holders == {"GOVERNOR": [A], "GUARDIAN": [B], "ORACLE": [dev_account(3).address]}
    assert desk.json("task", "list") == {"contract": deployed["contract"], "tasks": []}

    # The first of these blocks holds the test USDC.
    used = sum(int(desk.chain.block(n + 1)["gasUsed"], 16) for n in range(first + 1, desk.chain.head()))
    assert used < deployment_gas() < used * 1.25


def test_a_pool_is_added_once_and_listed_by_the_governor(desk):
    assert desk.json("deploy", "--key", "sponsor")["pool"] is None
    desk.refuses("deploy", "--pool", "--governor", A, cause="takes no role")
    unlisted = desk.json("deploy", "--pool", "--key", "sponsor")
    assert unlisted["call"]["to"] == unlisted["contract"] and not Pool.find(desk.session().deployment)

    assert desk.json("deploy", "--pool") == unlisted | {"call": None}
    pool, head = Pool.listed(desk.session().deployment), desk.chain.head()
    assert (pool.address, pool.token.show(pool.min_stake)) == (unlisted["pool"], "100 USDC")
    assert desk.json("deploy", "--pool")["pool"] == pool.address and desk.chain.head() == head
    other = desk.session().sender("sponsor").deploy(load_artifact("TestUSDC"))
    desk.refuses("deploy", "--pool", "--token", other.address, cause="already lists the pool")


def has(ans, role, account):
    return ans.read("hasRole", ans.read(f"{role}_ROLE"), account)


def test_deploy_checks_everything_before_it_sends(desk):
    desk.refuses("deploy", "--token", A, cause="not an ERC-20")
    desk.refuses("deploy", "--governor", "0x" + "0" * 40, cause="zero address")
    desk.refuses("deploy", "--governor", "", cause="not an address")


def test_deploy_refuses_a_chain_that_the_contracts_do_not_fit(public, proxy):
    public.new_key("default")
    words = ("deploy", "--governor", A, "--guardian", B, "--oracle", C)
    proxy.rewrite_result("eth_call", lambda _: "0x" + (10**9).to_bytes(32).hex(), times=1)
    public.refuses(*words, cause="own block number")
    proxy.refuse("invalid opcode: PUSH0", "eth_call")
    public.refuses(*words, cause="Shanghai")


def test_the_seats_may_go_direct_only_if_the_sponsor_says_so(desk):
    closed, allowed = desk.create(), desk.create(*THREE, "--seats-may-go-direct")
    assert "the seats may not switch" in desk.run("task", "show", closed.id).stdout
    assert desk.json("task", "show", allowed.id)["seats_may_go_direct"]

    desk.chain.skip(300)
    seat, manager = desk.session().sender("voter0"), closed.deployment.manager
    with pytest.raises(Reverted, match="DirectNotAllowed"):
        seat.send(manager.call("switchToDirect", closed.id))
    seat.send(manager.call("switchToDirect", allowed.id))
    assert allowed.view().relay is None


def test_create_deploys_plans_and_funds(desk):
    result = desk.run("task", "create", desk.write(HANOI), *THREE, "--json")
    created, task = result.json(), desk.session().task(1)
    assert task.token.balance(created["contract"]) == created["bounty"] == 70_000_000
    assert task.view().voters == tuple(dev_account(8 + seat).address for seat in range(3))
    assert task.view().relay == dev_account(4).address
    assert (task.rule.lead / 10_000, task.rule.max_rounds) == (created["lead"], created["max_rounds"])
    # The right votes share all but the relay's twentieth.
    assert created["pay_per_vote"] * created["votes_per_step"] * 0.9 == pytest.approx(9_500_000, rel=1e-3)
    assert "assumes independent errors" in result.stderr


def test_create_refuses_bad_input_before_anything_moves(desk):
    file = desk.write(HANOI)
    desk.json("deploy")
    for flags, cause in [
        ((), "pass --voter"),
        (("--voters", 0), "from 1 to 32"),
        (("--voters", 33), "from 1 to 32"),
        (("--voters", 2, *THREE), "3 are named"),
        (("--voter", A, "--voter", B, "--voter", A), "list each voter only once"),
        (("--voter", "nobody"), "keys list"),
        (("--voter", A[:-1]), "not an address"),
        ((*THREE, "--relay", A, "--direct"), "only one of them"),
        ((*THREE, "--token", A), "not an ERC-20"),
        ((*THREE, "--contract", A), "no MicroTaskManager"),
        ((*THREE, "--key", "nobody"), "no key named"),
    ]:
        desk.refuses("task", "create", file, *flags, cause=cause)
    desk.refuses("task", "create", desk.folder / "none.yaml", *THREE, cause="does not exist")
    desk.refuses("task", "create", desk.write(HANOI.replace("70", "0.000001")), *THREE, cause="pays nothing")
    desk.refuses("task", "create", desk.write(HANOI + "error_rate: 0.4"), *THREE, cause="never be reached")


def test_a_pasted_private_key_is_never_repeated(desk):
    for key in ("ab" * 32, "0x" + "ab" * 32):
        assert "abab" not in desk.refuses("deploy", "--governor", key, cause="address").stderr


def test_a_dead_rpc_url_is_one_line(tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        result = invoke("claim", "--home", tmp_path, "--rpc", f"http://127.0.0.1:{unused.getsockname()[1]}")
    assert result.returncode == 2
    assert len(result.stderr.splitlines()) == 1 and "cannot be reached" in result.stderr


def test_kubo_gets_nothing_without_publish(desk, proxy):
    desk.refuses("task", "create", desk.write(HANOI), *THREE, "--ipfs", proxy.url, cause="--publish")
    desk.refuses("task", "import-evidence", desk.write(""), "--ipfs", proxy.url, cause="--publish")
    assert not proxy.calls


def test_off_a_devnet_nothing_is_assumed_and_the_api_key_stays_home(public, desk):
    sponsor, funder = public.new_key("default"), desk.session().sender("sponsor")
    transfer(funder, sponsor, 10**18)
    usdc = funder.deploy(load_artifact("TestUSDC"))
    roles = ("--governor", A, "--guardian", B, "--oracle")
    public.refuses("deploy", "--governor", A, cause="pass --guardian, --oracle")
    public.refuses("deploy", *roles, dev_account(3).address, cause="publicly known")
    public.json("deploy", *roles, C)

    create = ("task", "create", public.write(HANOI), "--voters", 3)
    public.refuses(*create, "--direct", cause="--publish")
    public.refuses(*create, "--publish", cause="--relay")
    create = (*create, "--publish", "--relay", A)
    public.refuses(*create, cause="--token")
    public.refuses(*create, "--token", usdc.address, cause="less than the bounty")
    funder.send(usdc.call("mint", sponsor, 70_000_000))
    created = public.run(*create, "--token", usdc.address)

    public.refuses("task", "admit", 1, A, B, C, cause="--public-rpc")
    admitted = public.run("task", "admit", 1, A, B, C, "--public-rpc", "https://rpc.example")
    assert Invite.decode(admitted.stdout).rpc == "https://rpc.example"
    for result in (created, admitted, public.run("task", "show", 1), public.run("claim")):
        assert result.returncode == 0
        assert "s3cret" not in result.stdout + result.stderr
