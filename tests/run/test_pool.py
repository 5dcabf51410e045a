"""`run --pool`, against three real nodes that each have a process and a home of their own."""

import asyncio
import re
import shlex
import signal
import socket
import subprocess
import threading
from contextlib import ExitStack, suppress
from functools import partial
from types import SimpleNamespace

import pytest
from eth_account import Account

from tests.run.support import column, parity, row_of, write_task
from tests.support.chains import free_port, private_chain
from tests.support.command import command_line, follow, invoke
from tests.support.daemon import Daemon
from tests.support.model_server import ModelServer
from tests.support.proxy import FaultyProxy
from tests.support.shortcuts import transfer
from tests.support.waits import PATIENCE, wait_for
from vagusmaker.chain.artifacts import load_artifact
from vagusmaker.chain.contract import Contract
from vagusmaker.chain.pool import SUMMONS_TIME, Pool
from vagusmaker.chain.sender import Sender
from vagusmaker.errors import Paused
from vagusmaker.protocol.rule import ONE, Rule
from vagusmaker_agents.network import client, transport, wire
from vagusmaker_agents.relay import pool_keeper
from vagusmaker_cli import api
from vagusmaker_oracle.oracle import Oracle
from vagusmaker_runner.daemons import relay as relay_daemon
from vagusmaker_runner.deployments import mint_test_usdc
from vagusmaker_runner.run import pool_work
from vagusmaker_runner.run.pool_job import PoolJob
from vagusmaker_runner.run.roster import can_do_without
from vagusmaker_runner.session import connect

USDC = 10**6


class World:
    def __init__(self, session, server):
        self.session, self.server, self.chain = session, server, session.chain
        self.pool = Pool.listed(session.deploy_if_needed())
        self.manager = session.deployment.manager
        self.where = ("--rpc", self.chain.url, "--contract", self.manager.address)
        self.payer = session.account("sponsor").address

    def stake(self, sender, amount):
        mint_test_usdc(sender, self.pool.token, amount)
        self.pool.join(sender, amount)
        return sender

    def node(self, folder, number):
        self.stake(self.session.sender(f"voter{number}"), self.pool.min_stake)
        model = ("--model", f"{'abc'[number]}@{self.server.url}", "--max-tasks", 50)
        return Daemon(
            folder / f"node{number}", "node", "--pool", "--key", f"voter{number}", *model, *self.where
        )

    def dead_staker(self):
        """It has no node, and so much stake that it is drawn."""
        return self.stake(Sender(self.chain, Account.create()), 10**12 * USDC)

    @property
    def tasks(self):
        return self.manager.read("taskCount")

    def connected_to(self, task):
        return sum(
            any(each["task"] == task for each in node.events("connected to the relay")) for node in self.nodes
        )

    def owed(self, account):
        return self.pool.owed(account) + self.manager.read("claimable", self.pool.token.address, account)


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pool")
    with ExitStack() as stack:
        session = stack.enter_context(
            connect(folder / "governor", stack.enter_context(private_chain("anvil")))
        )
        # A node tries its model with a prompt of its own.
        server = ModelServer(lambda request: world.script(request) if "Row" in request.prompt else "ready")
        world = World(session, stack.enter_context(server))
        world.nodes = [stack.enter_context(world.node(folder, number)) for number in range(3)]
        yield world


@pytest.fixture
def world(network):
    session = network.session
    Oracle(session.deployment, session.sender("oracle"), session.store, only=[]).tick()  # releases the brake
    network.script = parity
    wait_for(lambda: network.pool.in_draws()[0] == 3)
    return network


@pytest.fixture
def run(world, tmp_path):
    """`api.run` from an empty home. What it says is in `run.said`."""
    said, where = [], {"rpc": world.chain.url, "contract": world.manager.address}
    options = {"pool": True, "seats": 3, "publish": True, "home": tmp_path / "home", **where}
    run = partial(api.run, out=tmp_path / "out.csv", say=said.append, **options)
    run.said = said
    return run


def test_a_table_survives_a_kill_and_its_evidence_outlives_everyone(world, run, kubo_api, tmp_path):
    asked, go_on = threading.Event(), threading.Event()

    def script(request):
        asked.set()
        go_on.wait()
        return parity(request, wrong=row_of(request) == 2 and request.body["model"] != "a")

    world.script, before = script, world.tasks
    task, out = (
        write_task(tmp_path, rows=4, panel=3, second_look=True, max_rounds=2, max_undecided=1),
        tmp_path / "out.csv",
    )
    home = ("--home", tmp_path / "home")
    words = ("run", task, "--pool", "--seats", 3, "--publish", "--ipfs", kubo_api, "--out", out, *world.where)
    with subprocess.Popen(command_line(*words, *home)) as first:
        try:
            wait_for(lambda: asked.is_set() or first.poll() is not None)
        finally:
            first.kill()
            go_on.set()
    assert asked.is_set()

    done = invoke(*words, *home, "--json")
    assert done.returncode == 0, done.stderr
    found = done.json()
    assert found["tasks"] == [before + 1, before + 2, before + 3] and found["audit_ok"]
    assert column(out, "answer") == ["even", "odd", "", "odd"]
    assert found["fees"] == world.pool.fee(9)
    assert found["collected"] >= found["refunded"] + found["relay_pay"] > 0 == world.owed(world.payer)

    table = tmp_path / "result.csv"
    assert invoke("task", "result", before + 3, "--out", table, "--ipfs", kubo_api, *home).returncode == 0
    assert table.read_text() == out.read_text()

    sheet = tmp_path / "sheet.csv"
    assert api.review(task, sheet, home=tmp_path / "home", ipfs=kubo_api)["undecided"] == 1
    sheet.write_text(re.sub(r"(?m)^(3,.*?),,", r"\1,even,", sheet.read_text()))
    assert api.apply_review(task, sheet, home=tmp_path / "home", ipfs=kubo_api)["rulings"] == 1
    again = run(task, ipfs=kubo_api)
    assert (again.rows[2]["status"], again.data["reused"], world.tasks) == ("resolved", 4, before + 3)

    # Stopping them is as good as killing them, and spares three starts.
    for node in world.nodes:
        node.process.send_signal(signal.SIGSTOP)
    try:
        stranger = ("--home", tmp_path / "empty", "--ipfs", kubo_api, *world.where)
        audit = invoke("audit", before + 3, "--answers", out, "--json", *stranger).json()
    finally:
        for node in world.nodes:
            node.process.send_signal(signal.SIGCONT)
    assert audit["audit_ok"] and {check["status"] for check in audit["checks"].values()} == {"passed"}


def test_a_task_that_was_funded_just_before_a_crash_is_found(world, run, tmp_path, monkeypatch):
    def crash(*_):
        raise MemoryError

    task, before = write_task(tmp_path, rows=2), world.tasks
    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(PoolJob, "_note_funded", crash)
        run(task)
    # Its port is taken, so the nodes must learn another.
    with socket.create_server(("127.0.0.1", int(world.pool.state(before + 1).url.rpartition(":")[2]))):
        result = run(task)
    assert (result.outcome, result.task, world.tasks) == ("done", before + 1, before + 1)


def test_a_programs_passes_share_one_port(world, run, kubo_api, tmp_path):
    def script(request):
        return parity(request, wrong=row_of(request) == 1 and request.body["model"] == "c")

    world.script = script
    (tmp_path / "p.py").write_text(
        "async def main(ask, row):\n"
        "    return ' '.join([await ask(f'Row {n}', ['odd', 'even']) for n in range(3)])\n"
    )
    task = tmp_path / "task.yaml"
    task.write_text("kind: program\nprogram: p.py\nmax_questions: 9\nbounty: 9\npanel: 3\nk: 1\nlead: 2\n")
    result = run(task, ipfs=kubo_api)
    stranger = ("--home", tmp_path / "empty", "--ipfs", kubo_api, *world.where)
    audit = invoke("audit", result.task, "--program", task, "--json", *stranger).json()
    assert audit["audit_ok"] and audit["program"]["result"] == "even odd even"
    assert (result.outcome, result.rows[0]["answer"]) == ("done", "even odd even")
    assert (
        len({world.pool.state(number).url for number in result.data["tasks"]})
        == 1
        < len(result.data["tasks"])
    )
    for node in world.nodes:
        wait_for(
            lambda node=node: result.task in [each["task"] for each in node.events("done with the task")]
        )
        troubles = [each["reason"] for each in node.events("trouble") if each.get("task") == result.task]
        assert not any("has stopped" in reason for reason in troubles)


def test_the_payer_resolves_a_split_and_cancels(world, run, tmp_path):
    def script(request):
        return parity(request, wrong=row_of(request) > 0 and request.body["model"] == "c")

    world.script = script
    task = write_task(tmp_path, rows=3, prompt="{previous}|Row {n}", initial="odd", lead=3, max_rounds=2)
    command = partial(invoke, "--home", tmp_path / "home")
    paused = run(task)
    shown = follow(paused.commands[0]).stdout
    assert paused.outcome == "paused" and f"{world.payer}, through the pool" in shown
    assert f"{world.payer} (pool)" in command("task", "list").stdout
    assert "nobody can choose" in command("task", "evict", paused.task, "voter0").stderr

    session = world.session
    Oracle(session.deployment, session.sender("oracle"), session.store, only=[paused.task]).tick()
    [resolve] = (line for line in shown.splitlines() if "task resolve" in line and " odd " in line)
    assert command(*shlex.split(resolve)[1:], "--key", "voter0").returncode == 2
    follow(resolve)
    world.chain.skip(60)
    assert command("safety", "resume", paused.task).returncode == 0
    assert run(task).task == paused.task
    assert column(paused.out, "status") == ["confirmed", "resolved", "pending"]

    assert command("task", "cancel", paused.task).returncode == 0
    balance, unspent = world.pool.token.balance(world.payer), session.task(paused.task).view().unspent
    world.chain.skip(600)
    assert command("claim").returncode == 0
    assert world.pool.token.balance(world.payer) >= balance + unspent > balance
    assert world.owed(world.payer) == 0


def test_a_seat_that_never_connects_is_replaced(world, run, tmp_path, monkeypatch):
    dead, number = world.dead_staker().address, world.tasks + 1

    def let_the_minute_pass():
        wait_for(lambda: world.connected_to(number) == 2)
        monkeypatch.setattr(pool_keeper, "SUMMON_SECONDS", 0)
        wait_for(lambda: dead in world.pool.state(number).summoned)
        world.chain.skip(SUMMONS_TIME)

    monkeypatch.setattr(pool_keeper, "SUMMON_SECONDS", PATIENCE)
    threading.Thread(target=let_the_minute_pass, daemon=True).start()
    result = run(write_task(tmp_path, rows=2))
    assert (result.outcome, world.pool.state(number).replacements) == ("done", 1)
    assert any(note.startswith(f"{dead} has lost its seat") for note in run.said)


async def decline_everything(task, url, account):
    """A seat that stays connected, until the relay stops."""
    while True:
        with suppress(*client.FAILURES):
            async with client.dial(url) as connection:
                channel = await wire.greet_relay(connection, task, account, task.payer)
                with suppress(*client.FAILURES):
                    while True:
                        request = channel.open(await connection.recv(), *wire.FROM_RELAY)
                        channel.send(wire.Declined(request.id, "not today"))
                return
        await asyncio.sleep(0.1)


def test_a_connected_seat_that_never_votes_stops_the_job_only_where_the_rules_need_it(
    world, run, tmp_path, monkeypatch
):
    """Two seats of three can confirm a row, and are too few to leave one undecided."""
    silent, number = world.dead_staker(), world.tasks + 1
    world.script = lambda request: (
        "I do not know" if row_of(request) == 1 and world.tasks == number else parity(request)
    )

    def say(note):
        run.said.append(note)
        if note.startswith(f"Drawn for task {number}:"):
            seat = decline_everything(
                world.session.task(number), world.pool.state(number).url, silent.account
            )
            threading.Thread(target=asyncio.run, args=[seat], daemon=True).start()
            world.pool.set_away(silent, True)

    monkeypatch.setattr(relay_daemon, "WRITE_OFF_SECONDS", 0)
    monkeypatch.setattr(pool_work, "PATIENCE_SECONDS", 0)
    task = write_task(tmp_path, rows=2, lead=1, max_rounds=3)
    paused = run(task, say=say)
    assert (paused.outcome, column(paused.out, "status")) == ("paused", ["confirmed", "pending"])
    assert f"{silent.address} (it declined: not today)" in paused.reason
    assert any(note.startswith(f"Task {number} waits for {silent.address}") for note in run.said)

    [cancel] = paused.commands
    follow(cancel)
    done = run(task)
    assert (done.outcome, done.data["reused"], column(done.out, "answer")) == ("done", 1, ["even", "odd"])


def test_a_job_ends_without_a_seat_that_only_answers_its_summons(world, run, tmp_path, monkeypatch):
    """Three seats of four may leave a row undecided, although the fourth could have decided it."""
    silent, number = world.dead_staker(), world.tasks + 1
    world.script = lambda request: parity(request, row_of(request) and request.body["model"] == "c")

    def say(note):
        run.said.append(note)
        if note.startswith(f"{silent.address} is not connected"):
            world.pool.attend(silent, number)
            world.pool.set_away(silent, True)
            monkeypatch.setattr(relay_daemon, "WRITE_OFF_SECONDS", 0)
            monkeypatch.setattr(pool_work, "PATIENCE_SECONDS", 0)

    def stop_waiting():
        wait_for(lambda: world.connected_to(number) == 3)
        for name in ("SUMMON_SECONDS", "SUMMONS_TIME", "GRACE_SECONDS"):
            monkeypatch.setattr(pool_keeper, name, 0)

    monkeypatch.setattr(transport, "GRACE_SECONDS", 0.1)
    monkeypatch.setattr(pool_keeper, "SUMMON_SECONDS", PATIENCE)
    threading.Thread(target=stop_waiting, daemon=True).start()
    result = run(write_task(tmp_path, rows=2, lead=2, k=1, max_rounds=1, max_undecided=1), seats=4, say=say)
    assert (result.outcome, column(result.out, "status")) == ("done", ["confirmed", "undecided"])
    assert result.data["audit_ok"]
    assert any(note.startswith(f"Task {number} goes on without {silent.address},") for note in run.said)


@pytest.mark.parametrize(
    ("silent", "error_rate", "max_undecided", "allowed"),
    [
        (1, 0.01, 0.1, True),
        (3, 0.01, 0.1, True),
        (1, 0.3, 0.01, False),
        (3, 0.3, 0.01, False),
        (4, 0.01, 1, False),
    ],
)
def test_seats_are_written_off_only_if_the_rest_can_decide(silent, error_rate, max_undecided, allowed):
    terms = SimpleNamespace(
        min_seats=8, steps=100, error_rate=error_rate * 10**6, max_undecided=max_undecided * ONE
    )
    task = SimpleNamespace(terms=terms, rule=Rule(3 * ONE, 2 * ONE, 4), independent=True)
    assert can_do_without(task, silent) is allowed


def test_a_task_that_cannot_fill_its_seats_gets_its_bounty_back(world, run, tmp_path):
    unwilling = world.dead_staker()

    def decline(note):
        if note.startswith("Drawn for task"):
            unwilling.send(world.manager.call("leaveSeat", world.tasks))
            world.pool.set_away(unwilling, True)

    result = run(write_task(tmp_path, rows=2), seats=4, say=decline)
    assert result.outcome == "failed" and "no more voters" in result.reason
    assert result.data["collected"] >= result.data["refunded"] == result.data["bounty"]
    assert column(result.out, "status") == ["pending", "pending"] and result.data["audit_ok"]


def test_real_money_needs_a_yes_and_another_when_gas_reaches_the_cap(world, run, tmp_path, monkeypatch):
    monkeypatch.setenv("VAGUSMAKER_CONFIRMATIONS", "0")
    monkeypatch.setenv("VAGUSMAKER_PASSWORD", "secret")
    task, before, port = write_task(tmp_path, rows=2), world.tasks, free_port()
    payer = invoke("keys", "new", "--home", tmp_path / "home", "--json").json()["address"]
    transfer(world.session.sender("sponsor"), payer, 10**18)
    world.session.sender("sponsor").send(
        Contract(world.chain, load_artifact("TestUSDC"), world.pool.token.address).call(
            "mint", payer, 2 * USDC
        )
    )
    with FaultyProxy(world.chain.url) as proxy:
        proxy.rewrite_result("web3_clientVersion", lambda _: "Geth/v1")
        public = partial(run, task, rpc=proxy.url)
        with pytest.raises(api.BadInput, match="--relay-url"):
            public()
        public = partial(public, port=port, relay_url=f"ws://127.0.0.1:{port}")
        with pytest.raises(api.BadInput, match="needs a yes"):
            public()
        assert (world.tasks, world.pool.token.balance(payer)) == (before, 2 * USDC)
        assert re.search(
            r"(?s)at most 1 USDC.*0\.3 USDC, never refunded.*Gas cap.*will not cover", run.said[-1]
        )
        assert "does not lead to a public address" in run.said[0]
        with pytest.raises(Paused, match="--max-gas"):
            public(yes=True, max_gas=0)
        assert world.tasks == before

        def say(note):
            run.said.append(note)
            # A public chain makes blocks by itself, and the draw needs two.
            for _ in range(2):
                world.chain.request("evm_mine")

        def raise_the_price(request):
            tip[0] = 20 * 10**9
            return parity(request)

        world.script, tip = raise_the_price, [10**9]
        proxy.rewrite_result("eth_maxPriorityFeePerGas", lambda _: hex(tip[0]))
        monkeypatch.setattr("vagusmaker.chain.sender.FRESH_SECONDS", 0)
        coins, run.said[:] = world.chain.balance(payer), []
        paused = public(yes=True, say=say)
        cap = re.search(r"Gas cap\W+([\d.]+) ", "\n".join(run.said))[1]
        assert paused.outcome == "paused" and f"the cap is {cap}; run the same command" in paused.reason
        assert coins - world.chain.balance(payer) < float(cap) * 10**18
        with pytest.raises(api.BadInput, match="needs a yes"):
            public()
        result = public(yes=True, say=say)
    assert (result.outcome, result.task) == ("done", paused.task)
    voters_pay = result.data["paid"] - result.data["relay_pay"]
    assert world.pool.token.balance(payer) == 2 * USDC - voters_pay - result.data["fees"]


@pytest.mark.parametrize(
    ("options", "keys", "cause"),
    [
        ({"publish": False}, {}, "--publish"),
        ({"seats": None}, {}, "--seats"),
        ({"pool": False}, {}, "need --pool"),
        ({"max_calls": 5}, {}, "leave out"),
        ({"max_gas": "lots"}, {}, "chain's coin"),
        ({"host": " "}, {}, "--host"),
        ({"relay_url": "https://relay.example"}, {}, "ws://"),
        ({"seats": 4}, {}, "fewer seats"),
        ({}, {"bounty": 0.0001, "panel": 2}, "needs a `bounty` of"),
    ],
)
def test_bad_input_funds_nothing(world, run, tmp_path, options, keys, cause):
    before = world.tasks
    with pytest.raises(api.BadInput, match=cause):
        run(write_task(tmp_path, **keys), **options)
    assert world.tasks == before
