"""docs/contracts.md as written, in a user's project with only the wheel's Solidity. Then the rest that it says."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from contextlib import ExitStack
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from types import SimpleNamespace

import pytest
import solcx

from tests.support.chains import free_port, private_chain
from tests.support.command import invoke
from tests.support.daemon import Daemon
from tests.support.model_server import ModelServer
from tests.support.tasks import create_task
from tools.node import ROOT, prepare
from vagusmaker.chain import events
from vagusmaker.chain.artifacts import Artifact
from vagusmaker.chain.errors import Reverted
from vagusmaker.chain.pool import Pool
from vagusmaker.chain.rulings import record_rulings
from vagusmaker.chain.task import CANCEL_GRACE, Status
from vagusmaker.errors import VagusError
from vagusmaker.kinds.contract import ContractQuestion
from vagusmaker.kinds.hanoi import Hanoi
from vagusmaker.kinds.program import Program
from vagusmaker.kinds.registry import put_spec
from vagusmaker.proofs import StepProof, proof_of
from vagusmaker.protocol.answers import NO_ANSWER, to_word
from vagusmaker.protocol.merkle import Decision
from vagusmaker.protocol.rule import ONE, Rule
from vagusmaker.protocol.window import Ballot, StepVotes, ballot_digest
from vagusmaker_oracle.oracle import Oracle
from vagusmaker_runner.deployments import mint_test_usdc
from vagusmaker_runner.rulings import rulings_contract
from vagusmaker_runner.session import connect

PAGE = (ROOT / "docs/contracts.md").read_text("utf-8")
EXAMPLE = ROOT / "examples/contract"
BOUNTY, TIMEOUT = 10**6, 1000
RULE = Rule(ONE, ONE, 1)
SHOWN, SPAM, UNDECIDED = 1, 2, 3


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)


def install_wheel_data(folder):
    """Returns an environment's folder, with what the wheel puts there apart from Python."""
    subprocess.run(["uv", "build", "--quiet", "--wheel", "--out-dir", folder], cwd=ROOT, check=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder, [name for name in wheel.namelist() if ".data/" in name])
    return next(folder.glob("*.data/data"))


class World:
    def __init__(self, session, folder):
        self.session, self.folder, self.chain = session, folder, session.chain
        self.parts = session.deploy_if_needed()
        self.pool, self.project = Pool.listed(self.parts), folder / "project"
        self.where = ("--rpc", self.chain.url, "--contract", self.parts.manager.address)
        self.asker, self.stranger, self.relay = map(session.sender, ("sponsor", "voter9", "relay"))
        self.voters = {each.address: each for each in map(session.sender, ("voter0", "voter1", "voter2"))}
        for voter in self.voters.values():
            mint_test_usdc(voter, self.pool.token, self.pool.min_stake)
            self.pool.join(voter, self.pool.min_stake)

    def release_brake(self):
        Oracle(self.parts, self.session.sender("oracle"), self.session.store, only=[]).tick()

    def run_page(self):
        prepare()
        shutil.copytree(EXAMPLE, self.project)
        (self.project / "node_modules").symlink_to(ROOT / "node_modules")
        environment = os.environ | {
            "HOME": str(self.folder),
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "VIRTUAL_ENV": str(install_wheel_data(self.folder / "wheel")),
            "VAGUSMAKER_HOME": str(self.folder / "relay"),
            "RPC": self.chain.url,
            "MANAGER": self.parts.manager.address,
        }
        script = "".join(blocks("sh")).replace("PORT=8765", f"PORT={free_port()}")
        self.release_brake()
        shell = ["bash", "-e", "-o", "pipefail", "-c", script]
        return subprocess.run(
            shell, cwd=self.project, env=environment, capture_output=True, text=True, timeout=900
        )

    @cached_property
    def _probes(self):
        """They are compiled apart and unoptimised, which is far quicker than Brownie."""
        request = {
            "language": "Solidity",
            "sources": {"Probe.sol": {"content": Path(__file__).with_name("Probe.sol").read_text()}},
            "settings": {
                "evmVersion": "shanghai",
                "remappings": ["vagusmaker=contracts"],
                "outputSelection": {"Probe.sol": {"*": ["abi", "evm.bytecode.object"]}},
            },
        }
        return solcx.compile_standard(request, solc_version="0.8.39")["contracts"]["Probe.sol"]

    def deploy(self, name, *arguments):
        if name in self._probes:
            abi, code = self._probes[name]["abi"], self._probes[name]["evm"]["bytecode"]["object"]
        else:
            built = json.loads((self.project / f"build/contracts/{name}.json").read_text())
            abi, code = built["abi"], built["bytecode"]
        return self.asker.deploy(Artifact(name, abi, bytes.fromhex(code), b"", {}), *arguments)

    @property
    def offer(self):
        return BOUNTY, 1, 3 * self.pool.min_stake, *RULE[:3], TIMEOUT, self.relay.address, "ws://127.0.0.1:1"

    def ask(self, consumer, function, argument):
        token, price = self.pool.token, BOUNTY + self.pool.fee(1)
        mint_test_usdc(self.asker, token, price)
        self.asker.send(token.call("approve", consumer.address, price))
        [posted] = self.asker.send(consumer.call(function, argument)).events_of(
            events.Posted, self.pool.contract
        )
        self.pool.draw(self.stranger, posted.task_id)
        return self.session.task(posted.task_id)

    def create(self, kind):
        """A task with one seat, which its sponsor chose."""
        mint_test_usdc(self.asker, self.pool.token, BOUNTY)
        return create_task(self.session, kind, RULE, BOUNTY, seats=1)

    def settle(self, task, answer, questions=()):
        """The task's one seat decides its next step, or with no answer leaves it split."""
        self.release_brake()
        view = task.view()
        window = task.window(view, [StepVotes(1, to_word(answer), [])], questions)
        digest = ballot_digest(self.parts.domain, window, 0, NO_ANSWER)
        signature = bytes(self.voters[view.voters[0]].account.unsafe_sign_hash(digest).signature)
        texts = [answer] * (len(answer) > 32)
        self.relay.send(task.submission(window, [Ballot(0, NO_ANSWER, signature)], texts))


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    folder = tmp_path_factory.mktemp("consumer")
    with private_chain("anvil") as url, connect(folder / "governor", url) as session:
        world = World(session, folder)
        with ModelServer(lambda request: "No.") as server, ExitStack() as nodes:
            for key in ("voter0", "voter1", "voter2"):
                flags = ("--pool", "--key", key, "--model", f"small@{server.url}", *world.where)
                nodes.enter_context(Daemon(folder / key, "node", *flags))
            done = world.run_page()
        assert done.returncode == 0, done.stdout + done.stderr
        world.page = SimpleNamespace(output=done.stdout, prompts=[each.prompt for each in server.requests])
        yield world


@pytest.fixture(scope="module")
def board(world):
    return world.deploy("NoticeBoard", world.pool.address, world.offer)


@pytest.fixture(scope="module")
def probe(world):
    return world.deploy("Probe")


@pytest.fixture
def voted(world, probe):
    """What `requireVoted` returns, or the name of its error."""

    def run(task, step, question, proof):
        try:
            return probe.read("voted", world.parts.manager.address, task.id, step, question, proof)
        except Reverted as error:
            return error.name

    return run


def refusal(world, contract, function, *arguments):
    with pytest.raises(Reverted) as raised:
        world.stranger.estimate(contract.call(function, *arguments))
    return raised.value.name


def test_the_page_shows_the_examples_own_text():
    source = (EXAMPLE / "contracts/NoticeBoard.sol").read_text() + (
        EXAMPLE / "brownie-config.yaml"
    ).read_text()
    shown = blocks("solidity") + blocks("yaml")
    assert len(shown) == 3 and all(block in source for block in shown)


def test_the_pages_contract_is_called_back_with_the_pools_answer(world):
    assert "'Lost: a grey cat.' is shown\n" in world.page.output
    assert "Is this notice spam?\nLost: a grey cat.\n\nReply with only true or false." in world.page.prompts
    assert world.page.output.endswith(f"(1,0x{b'false'.hex()},[0x{'00' * 32}])\n")
    audit = invoke("audit", 1, *world.where, "--home", world.folder / "relay", "--json").json()
    assert {check["status"] for name, check in audit["checks"].items() if name != "signals"} == {"passed"}
    assert world.chain.code(audit["payer"]) and audit["pool"]["seats"] == 3


@pytest.mark.parametrize("length", [1, 23, 24, 255, 256, 65_535])
def test_solidity_writes_the_spec_that_python_does(world, probe, length):
    prompt, store = "é" * (length // 2) + "{" * (length % 2), world.session.store
    for function, answer in [("typed", "quote"), ("oneOf", [f"{n}" for n in range(min(length + 1, 24))])]:
        kind = ContractQuestion.from_spec({"prompt": prompt, "answer": answer}, store)
        assert probe.read(function, prompt, answer) == store.get(put_spec(store, kind))


def test_a_prompt_that_is_too_long_is_refused(probe):
    with pytest.raises(Reverted, match="SafeCast"):
        probe.read("typed", "a" * 65_536, "text")


def test_only_a_voted_answer_passes_and_only_against_the_current_root(world, voted):
    task, first, second = world.create(Hanoi(2)), bytes((1, 0, 1)), bytes((2, 0, 2))
    spec = task.terms.spec
    with pytest.raises(VagusError, match="not decided"):
        proof_of(task, 0)
    world.settle(task, first)
    early = proof_of(task, 0)
    assert voted(task, 0, spec, early) == first
    assert voted(task, 0, sha256(b"another").digest(), early) == "WrongQuestion"
    assert voted(task, 0, spec, early._replace(answer=second)) == "InvalidProof"

    world.settle(task, b"")
    world.asker.send(task.sponsor_call("resolve", 1, second))
    assert (voted(task, 0, spec, early), voted(task, 0, spec, proof_of(task, 0))) == ("InvalidProof", first)
    resolved = proof_of(task, 1)
    assert voted(task, 1, spec, resolved) == "NotVoted"
    assert voted(task, 1, spec, resolved._replace(decision=Decision.VOTED)) == "InvalidProof"
    assert voted(task, 1, spec, proof_of(task, 0)) == "InvalidProof"


def test_a_programs_step_is_bound_to_its_question_and_a_ruling_changes_no_proof(world, voted):
    task = world.create(Program.from_spec({"program": "any.py", "steps": 9}, world.session.store))
    long, questions = (
        b"an answer that is longer than one word",
        [sha256(each).digest() for each in (b"a", b"b")],
    )
    world.settle(task, long, questions[:1])
    world.settle(task, b"", questions[1:])
    record_rulings(
        rulings_contract(world.session), world.asker, {(task.id, 0): b"ruled", (task.id, 1): b"ruled"}
    )

    confirmed, undecided = proof_of(task, 0), proof_of(task, 1)
    assert voted(task, 0, questions[0], confirmed) == long
    for other in (questions[1], task.terms.spec, NO_ANSWER):
        assert voted(task, 0, other, confirmed) == "InvalidProof"
    assert voted(task, 1, questions[1], undecided) == "NotVoted"
    for step, proof in enumerate((confirmed, undecided)):
        for decision in Decision:
            ruled = StepProof(decision, b"ruled", proof.siblings)
            assert voted(task, step, questions[step], ruled) == "InvalidProof"


def test_a_consumer_is_called_back_once_and_only_for_its_own_task(world, board):
    task = world.ask(board, "submit", "Cheap pills")
    twin = world.create(
        ContractQuestion.from_spec(
            {"prompt": "Is this notice spam?\nCheap pills", "answer": "boolean"}, world.session.store
        )
    )
    assert twin.terms.spec == task.terms.spec
    world.settle(twin, b"false")
    assert refusal(world, board, "deliver", twin.id, proof_of(twin, 0)) == "NotPending"
    assert refusal(world, board, "abandon", task.id) == "CannotAbandon"

    world.settle(task, b"true")
    assert refusal(world, board, "deliver", task.id, proof_of(twin, 0)) == "InvalidProof"
    assert refusal(world, board, "abandon", task.id) == "CannotAbandon"
    world.stranger.send(board.call("deliver", task.id, proof_of(task, 0)))
    assert board.read("verdictOf", task.id) == SPAM
    assert refusal(world, board, "deliver", task.id, proof_of(task, 0)) == "NotPending"


def test_without_an_answer_the_consumer_is_told_and_the_asker_refunded(world, board):
    token, asker = world.pool.token, world.asker.address
    split, stalled = (world.ask(board, "submit", text) for text in ("Disputed", "Ignored"))
    world.settle(split, b"")
    world.stranger.send(board.call("deliver", split.id, proof_of(split, 0)))

    assert refusal(world, board, "cancel", stalled.id) == "NotLate"
    assert refusal(world, board, "refund", stalled.id) == "NothingToRefund"
    world.chain.skip(TIMEOUT)
    assert stalled.terms.stall_time > TIMEOUT
    world.stranger.send(board.call("cancel", stalled.id))
    world.chain.skip(CANCEL_GRACE)
    world.pool.tend(world.stranger, stalled.id)
    world.stranger.send(board.call("abandon", stalled.id))

    for task in (split, stalled):
        before = token.balance(asker)
        world.stranger.send(board.call("refund", task.id))
        assert (board.read("verdictOf", task.id), token.balance(asker) - before) == (UNDECIDED, BOUNTY)
        assert refusal(world, board, "refund", task.id) == "NothingToRefund"
        assert refusal(world, board, "abandon", task.id) == "NotPending"
    assert token.balance(board.address) == world.pool.owed(board.address) == 0


def test_nothing_is_asked_while_too_much_stake_is_away(world, board):
    voter = next(iter(world.voters.values()))
    world.pool.set_away(voter, True)
    try:
        with pytest.raises(Reverted, match="TooLittleStake"):
            world.ask(board, "submit", "Now is my moment")
    finally:
        world.pool.set_away(voter, False)


def test_a_consumer_that_reverts_holds_up_nobody(world):
    broken = world.deploy("Broken", world.pool.address)
    answered, split = (world.ask(broken, "ask", world.offer) for _ in range(2))
    world.settle(answered, b"true")
    world.settle(split, b"")
    for task in (answered, split):
        assert refusal(world, broken, "deliver", task.id, proof_of(task, 0)) == "Error"
        assert task.view().status is Status.COMPLETED
    assert sum(paid.amount for paid in answered.events_of(events.Paid)) == BOUNTY
    assert world.pool.tend(world.stranger, answered.id) and not world.pool.state(answered.id).held
    before = world.pool.token.balance(world.asker.address)
    world.stranger.send(broken.call("refund", split.id))
    assert world.pool.token.balance(world.asker.address) == before + BOUNTY
