"""The manager's address leads to everything else."""

from tests.contracts.anvil import reverts
from tests.contracts.bench import GOVERNOR, GUARDIAN, OUTSIDERS, STRANGER, Bench, deploy_all
from vagusmaker.chain.artifacts import VERSION
from vagusmaker.chain.deployment import NOBODY, PARTS
from vagusmaker.protocol.answers import to_word


def test_parts_names_the_whole_deployment(bench):
    manager = bench.manager
    assert manager.parts()._asdict() == {part: getattr(bench, part).address for part in PARTS}
    assert (manager.version(), manager.predecessor(), manager.firstTaskId()) == (VERSION, NOBODY, 1)


def test_only_the_governor_lists_the_periphery(bench):
    label = to_word(b"pool")
    for caller in set(OUTSIDERS) - {GOVERNOR}:
        with reverts("Unauthorized", caller):
            bench.manager.setPeriphery(label, caller, by=caller)
    assert bench.manager.setPeriphery(label, STRANGER, by=GOVERNOR).events("PeripherySet") == [
        (label, STRANGER)
    ]
    assert [bench.manager.peripheryOf(each) for each in (label, to_word(b"rulings"))] == [STRANGER, NOBODY]


def test_a_successor_numbers_its_tasks_on_and_has_no_say_over_the_earlier_ones(bench):
    bench.create(), bench.create()
    successor = Bench(bench.anvil, deploy_all(bench.anvil, bench.manager.address))
    assert (successor.manager.predecessor(), successor.manager.firstTaskId()) == (bench.manager.address, 3)
    assert successor.create().id == 3
    for task_id in (2, 4):
        with reverts("UnknownTask", task_id):
            successor.manager.getTask(task_id)
        with reverts("UnknownTask", task_id):
            successor.ans.pause(task_id, by=GUARDIAN)
