import csv
import importlib
import json
import random
import subprocess
import sys
from importlib.metadata import EntryPoint, EntryPoints
from pathlib import Path

import pytest

from tests.support.command import invoke
from tests.support.model_server import ModelServer
from tests.support.needs import need
from vagusmaker.chain.offer import Offer
from vagusmaker.errors import BadInput
from vagusmaker.kinds.checking import RulesMismatch, check_rules
from vagusmaker.kinds.hanoi import MAX_DISKS, Hanoi, peg_sets
from vagusmaker.protocol.rule import ONE, Rule
from vagusmaker.taskfile import load_task
from vagusmaker_agents.grader import best_move

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def sender(session):
    return session.sender("sponsor")


def top_moves(question, rng):
    """Every move of a top disk to another peg, whether it fits there or not."""
    tops = [
        ((disks & -disks).bit_length(), peg) for peg, disks in enumerate(peg_sets(question.state)) if disks
    ]
    return [bytes([disk, peg, to]) for disk, peg in tops for to in range(3) if to != peg]


def scattered(disks, rng):
    """The largest disk alone on its peg, as it is only half-way through a real game."""
    pegs = [1 << disks - 1, 0, 0]
    for disk in range(disks - 1):
        pegs[rng.choice([1, 2])] |= 1 << disk
    return (pegs[0] | pegs[1] << 64 | pegs[2] << 128).to_bytes(32)


def test_hanoi_matches_its_rules_at_every_size(sender):
    for disks in range(1, MAX_DISKS + 1):
        starts = [scattered(disks, random.Random(disks))]
        checked = check_rules(Hanoi(disks), sender, top_moves, starts=starts, walks=1, length=1, seed=disks)
        assert checked.legal and checked.illegal


@pytest.mark.parametrize("disks", [1, 3, 4])
def test_hanoi_matches_its_rules_up_to_the_goal(sender, disks):
    assert (
        check_rules(Hanoi(disks), sender, lambda question, _: [best_move(question.state)], walks=1).goals == 1
    )


@pytest.mark.parametrize("example", ["reviews", "ledger"])
def test_rows_match_the_open_rules(session, sender, example):
    kind = load_task(EXAMPLES / example / f"{example}.yaml", session.store).kind
    checked = check_rules(kind, sender, lambda _, rng: [b"yes", b"long " * rng.randint(7, 99)], walks=1)
    assert (checked.goals, checked.illegal) == (1, 0)


class WrongStart(Hanoi):
    def start(self):
        return (1).to_bytes(32)


class IgnoresTrailingBytes(Hanoi):
    def next_state(self, step, state, answer):
        return super().next_state(step, state, answer[:3])


class NeedsPadding(Hanoi):
    def next_state(self, step, state, answer):
        return super().next_state(step, state, answer) if len(answer) == 32 else None


class CountsSteps(Hanoi):
    def is_goal(self, steps_done, state):
        return steps_done == self.steps


class NoDisks(Hanoi):
    params = bytes(32)


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        (WrongStart, r"start\(\) gives"),
        (IgnoresTrailingBytes, "gives illegal in HanoiRules"),
        (NeedsPadding, "but illegal in NeedsPadding"),
        (CountsSteps, "isGoal"),
        (NoDisks, "reverts with BadDiskCount"),
    ],
)
def test_a_kind_that_differs_from_its_rules_is_caught(sender, kind, message):
    with pytest.raises(RulesMismatch, match=message):
        check_rules(kind(3), sender, top_moves)


def test_a_walk_that_cannot_move_is_no_pass(sender):
    with pytest.raises(RulesMismatch, match="the rules allow none of the answers"):
        check_rules(Hanoi(3), sender, lambda *_: [])


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    target = tmp_path_factory.mktemp("site")
    install = [need("uv"), "pip", "install", "--python", sys.executable, "--no-deps", "--refresh-package"]
    subprocess.run([*install, "vagusmaker-swaps", "--target", target, EXAMPLES / "swaps"], check=True)
    return target


def test_the_example_kind_matches_its_rules(installed, sender, monkeypatch):
    monkeypatch.syspath_prepend(installed)
    swaps = importlib.import_module("vagusmaker_swaps").Swaps

    def answers(question, rng):
        return [bytes([1, 2]), bytes([1, 32]), bytes([rng.randint(0, 33), rng.randint(0, 33)])]

    assert check_rules(swaps([2, 1, 3]), sender, answers, walks=1).goals == 1
    assert check_rules(swaps(list(range(255, 223, -1))), sender, answers, walks=1).illegal


def test_the_example_kind_runs_once_installed(installed, command, tmp_path):
    def sorter(request):
        numbers = json.loads(request.prompt.rpartition("List:")[2])
        low = next(at for at, number in enumerate(numbers) if number > min(numbers[at:]))
        return f"swap {low + 1} {numbers.index(min(numbers[low:]), low) + 1}"

    with ModelServer(sorter) as server:
        voters = [f"--voter={name}@{server.url}" for name in "abc"]
        words = ["run", EXAMPLES / "swaps/swaps.yaml", *voters, "--json"]
        result = command(*words, cwd=tmp_path, env={"PYTHONPATH": str(installed)})

    assert result.returncode == 0, result.stderr
    assert result.json()["audit_ok"]
    numbers = [31, 7, 88, 2, 54, 19, 63, 40]
    for row in csv.DictReader((tmp_path / "swaps-answers.csv").read_text().splitlines()):
        low, high = (int(position) - 1 for position in row["answer"].split())
        numbers[low], numbers[high] = numbers[high], numbers[low]
    assert numbers == [2, 7, 19, 31, 40, 54, 63, 88]


@pytest.fixture
def swaps(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES / "swaps")
    return importlib.import_module("vagusmaker_swaps").Swaps


def fund(session, kind):
    offer = Offer(kind, Rule(ONE, ONE, 3), session.token(), 10**7, None, [], 0.1)
    return session.create_task(session.sender("sponsor"), offer)


@pytest.mark.parametrize(
    ("member", "fault", "message"),
    [
        ("start", lambda self: bytes(sorted(self.numbers, reverse=True)).ljust(32, b"\0"), r"start\(\)"),
        ("is_goal", lambda self, done, state: done == 3, "isGoal.*False in SwapRules, but True"),
        ("is_goal", lambda self, done, state: state[0] == 2, "isGoal.*False in SwapRules, but True"),
        ("is_goal", lambda self, done, state: False, "isGoal.*True in SwapRules, but False"),
        ("next_state", lambda self, step, state, answer: state, r"next\(.* in SwapRules"),
        ("next_state", lambda self, step, state, answer: {}[step], "raised KeyError.*test_kinds.py"),
        ("spec", lambda self: {"numbers": self.numbers[1:]}, "from_spec"),
    ],
)
def test_a_faulty_kind_is_not_funded(session, swaps, member, fault, message):
    params = property(lambda self: swaps.start(self))
    kind = type("Faulty", (swaps,), {member: fault, "params": params})([31, 7, 88, 2, 54, 19, 63, 40])
    tasks = session.deployment.manager.read("taskCount")
    with pytest.raises(BadInput, match=f"nothing was funded: .*{message}"):
        fund(session, kind)
    assert session.deployment.manager.read("taskCount") == tasks


def test_a_goal_beyond_the_walks_is_compared_too(session):
    with pytest.raises(BadInput, match=r"isGoal\(1023, "):
        fund(session, CountsSteps(10))
    assert fund(session, type("Faithful", (Hanoi,), {})(10)).terms.steps == 1023


def test_no_command_funds_a_kind_that_stops_short_of_its_goal(session, swaps, monkeypatch, tmp_path):
    entry = EntryPoint("swaps", "vagusmaker_swaps:Swaps", "vagusmaker.kinds")
    monkeypatch.setattr("vagusmaker.kinds.registry.entry_points", lambda group: EntryPoints([entry]))
    monkeypatch.setattr(swaps, "is_goal", lambda self, done, state: done == 2)
    file, tasks = EXAMPLES / "swaps/swaps.yaml", session.deployment.manager.read("taskCount")
    with ModelServer(lambda _: "swap 1 2") as server:
        for words in (
            ["task", "create", file, "--voters", 3],
            ["task", "create", file, "--voters", 3, "--calldata", "--key", "sponsor"],
            ["run", file, "--out", tmp_path / "out.csv", *(f"--voter={name}@{server.url}" for name in "abc")],
        ):
            result = invoke(*words, "--home", session.home.path, "--rpc", session.chain.url)
            assert (result.returncode, result.stdout) == (2, ""), result.stderr
            assert "nothing was funded: isGoal(2, " in result.stderr
    assert session.deployment.manager.read("taskCount") == tasks


def test_a_false_goal_that_funding_missed_ends_the_run_with_the_way_out(
    session, swaps, monkeypatch, tmp_path
):
    entry = EntryPoint("swaps", "vagusmaker_swaps:Swaps", "vagusmaker.kinds")
    monkeypatch.setattr("vagusmaker.kinds.registry.entry_points", lambda group: EntryPoints([entry]))
    monkeypatch.setattr("vagusmaker.chain.offer.spot_check_rules", lambda *_: None)
    monkeypatch.setattr(swaps, "is_goal", lambda self, done, state: done == 2)
    with ModelServer(lambda _: "swap 1 2") as server:
        voters = [f"--voter={name}@{server.url}" for name in "xyz"]
        words = ["run", EXAMPLES / "swaps/swaps.yaml", "--out", tmp_path / "out.csv", *voters]
        result = invoke(*words, "--home", session.home.path, "--rpc", session.chain.url)
    assert result.returncode == 2 and "vagusmaker task cancel" in result.stderr, result.stderr
