"""`demo --fault`, and the commands that it prints, followed to the end."""

import shlex

import pytest

from tests.support.shortcuts import read_logs
from vagusmaker.chain.events import RedFlagged
from vagusmaker_runner.devnet import Devnet
from vagusmaker_runner.session import connect

DEMO = ("demo", "--disks", 4, "--json")


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("a home")
    with Devnet(home).running("anvil"):
        yield home


@pytest.mark.parametrize("fault", ["split", "stall"])
def test_a_fault_pauses_and_the_printed_commands_finish_the_task(cli, call, home, fault):
    paused = cli(*DEMO, "--fault", fault, home=home)
    report = paused.json()
    assert (paused.returncode, report["state"], report["steps"]) == (3, "DANGER", 7)

    for command in report["next"]:
        result = call(*shlex.split(command)[1:], "--json")
        assert result.returncode == 0, (command, result.stderr)
    done = result.json()
    assert (done["task"], done["steps"], done["state"]) == (report["task"], 15, "SAFE")
    assert (done["wrong_steps"], done["red_flags"], done["audit_ok"]) == (0, 0, True)


def test_a_cheat_loses_its_seat_and_the_others_finish(cli, home):
    result = cli(*DEMO, "--fault", "cheat", home=home)
    report = result.json()
    assert (result.returncode, report["steps"], report["wrong_steps"], report["red_flags"]) == (0, 15, 0, 1)

    with connect(home, None) as session:
        task, parts = session.task(report["task"]), session.deployment
        [flag] = task.events_of(RedFlagged)
        cheat = session.account("voter0").address
        assert flag.args.voter == cheat and cheat not in task.view().voters
        assert not parts.capabilities.read("capabilityOf", task.id, cheat).held
        slashes = read_logs(
            session.chain, [parts.reputation], flag.block, flag.block, names=["ReputationSlashed"]
        )
        assert [event.args.voter for event in slashes] == [cheat]
