"""Rulings and samples stand beside the votes, and only a task's sponsor records them."""

import pytest
from eth_abi import encode

from tests.contracts.anvil import reverts
from tests.contracts.bench import GOVERNOR, OUTSIDERS, PROOF, SPONSOR, STRANGER, Bench, deploy_all
from vagusmaker.chain.deployment import NOBODY
from vagusmaker.chain.rulings import LABEL
from vagusmaker.chain.task import Status
from vagusmaker.protocol.answers import MAX_ANSWER_BYTES, WORD, keccak

NOTHING = (0, 0, bytes(WORD))


def listed(bench):
    rulings = bench.deploy("Rulings", bench.manager.address)
    bench.manager.setPeriphery(LABEL, rulings.address, by=GOVERNOR)
    return rulings


def table(bench, answer=b"yes", steps=10, **options):
    """Step 0 is confirmed, and step 1 undecided."""
    task = bench.create(independent=True, steps=steps, **options)
    task.submit([task.step([answer] * 3), task.abstention])
    return task


def chained(*entries):
    digest = bytes(WORD)
    for types, values in entries:
        digest = keccak(digest + keccak(encode(types.split(), values)))
    return digest


@pytest.fixture
def rulings(bench):
    return listed(bench)


def test_a_batch_spans_tasks_and_changes_nothing_in_them(bench, rulings):
    running, ended = table(bench), table(bench, steps=2)
    assert ended.view.status == Status.COMPLETED
    before = [(task.stored, bench.record.rootOf(task.id)) for task in (running, ended)]
    batch = [(1, 0, b"no"), (2, 1, b"x"), (1, 1, b"y"), (1, 0, b"yes")]
    assert rulings.rule(batch, by=SPONSOR).events("Ruled") == batch
    entries = [("uint256 bytes", ruling[1:]) for ruling in batch if ruling[0] == 1]
    assert rulings.loggedOf(1) == (3, 0, chained(*entries))
    assert (rulings.loggedOf(2).rulings, rulings.loggedOf(3)) == (1, NOTHING)
    assert [(task.stored, bench.record.rootOf(task.id)) for task in (running, ended)] == before


def test_only_the_sponsor_of_every_task_rules_or_announces(bench, rulings):
    bench.fund(bench.token, STRANGER)
    table(bench), table(bench, by=STRANGER)
    for caller in OUTSIDERS:
        with reverts("Unauthorized", caller):
            rulings.rule([(1, 0, b"x"), (2, 0, b"x")], by=caller)
        with reverts("Unauthorized", caller):
            rulings.announce([1, 2], PROOF, 1, 1, by=caller)
    assert rulings.loggedOf(1) == NOTHING


def test_a_step_must_be_behind_its_own_task(bench, rulings):
    table(bench), bench.create().split()
    for place in [(1, 2), (1, 2**64), (2, 0)]:
        with reverts("StepNotReached", *place):
            rulings.rule([(1, 1, b"x"), (*place, b"x")], by=SPONSOR)


@pytest.mark.parametrize("task_id", [0, 2])
def test_the_task_must_exist(bench, rulings, task_id):
    table(bench)
    with reverts("UnknownTask", task_id):
        rulings.rule([(task_id, 0, b"x")], by=SPONSOR)
    with reverts("UnknownTask", task_id):
        rulings.announce([task_id], PROOF, 1, 1, by=SPONSOR)


def test_answers_have_the_limits_of_votes(bench, rulings):
    table(bench)
    for answer in (b"", b"\0", b"\xff" * WORD, b"x" * (MAX_ANSWER_BYTES + 1)):
        with reverts("AnswerNotVotable", len(answer)):
            rulings.rule([(1, 0, answer)], by=SPONSOR)
    rulings.rule([(1, 0, b"x" * MAX_ANSWER_BYTES), (1, 0, b"\1\0")], by=SPONSOR)
    assert rulings.loggedOf(1).rulings == 2


def test_it_takes_calls_only_while_it_is_listed(bench):
    table(bench)
    never, replaced, removed = bench.deploy("Rulings", bench.manager.address), listed(bench), listed(bench)
    bench.manager.setPeriphery(LABEL, NOBODY, by=GOVERNOR)
    for rulings in (never, replaced, removed):
        with reverts("NotListed"):
            rulings.rule([(1, 0, b"x")], by=SPONSOR)
        with reverts("NotListed"):
            rulings.announce([1], PROOF, 1, 1, by=SPONSOR)


def test_an_announcement_holds_the_roots_and_is_counted_for_each_task(bench, rulings):
    table(bench), table(bench, b"no")
    roots = (bench.record.rootOf(1), bench.record.rootOf(2))
    receipt, fields = rulings.announce([1, 2], PROOF, 5, 5, by=SPONSOR), (1, (1, 2), roots, PROOF, 5, 5)
    assert (receipt.events("SampleAnnounced"), receipt.events("TaskSampled")) == ([fields], [(1, 1), (2, 1)])
    entry = ("uint256 uint256 uint256[] bytes32[] bytes32 uint256 uint256", (bench.anvil.block, *fields))
    assert rulings.loggedOf(1) == rulings.loggedOf(2) == (0, 1, chained(entry))
    assert rulings.announce([2], PROOF, 5, 1, by=SPONSOR).events("TaskSampled") == [(2, 2)]
    assert (rulings.sampleCount(), rulings.loggedOf(1).samples, rulings.loggedOf(2).samples) == (2, 1, 2)


@pytest.mark.parametrize(("tasks", "size"), [([], 1), ([1, 1], 1), ([2, 1], 1), ([1], 0), ([1], 6)])
def test_a_sample_must_be_well_formed(bench, rulings, tasks, size):
    table(bench), table(bench)
    with reverts("BadSample"):
        rulings.announce(tasks, PROOF, 5, size, by=SPONSOR)


def test_it_reaches_the_tasks_of_every_predecessor(bench):
    benches = [bench]
    for answer in (b"a", b"b"):
        table(benches[-1], answer)
        benches.append(Bench(bench.anvil, deploy_all(bench.anvil, benches[-1].manager.address)))
    table(benches[-1], b"c")
    rulings = listed(benches[-1])
    assert len(rulings.rule([(task_id, 1, b"x") for task_id in (1, 2, 3)], by=SPONSOR).events("Ruled")) == 3
    [announced] = rulings.announce([1, 2, 3], PROOF, 3, 1, by=SPONSOR).events("SampleAnnounced")
    assert [*announced.roots] == [each.record.rootOf(task_id) for task_id, each in enumerate(benches, 1)]
