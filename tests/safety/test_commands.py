"""`vagusmaker safety` and `vagusmaker oracle`."""

import io
import json
import shlex
import subprocess

import pytest

from tests.support.command import command_line
from tests.support.waits import wait_for_text
from tests.support.world import PROOF, STALL, cheat, divide
from vagusmaker.chain.deployment import SYSTEM
from vagusmaker.chain.events import StateChanged
from vagusmaker.chain.task import Safety
from vagusmaker.evidence.documents import put_document
from vagusmaker.evidence.store import to_digest
from vagusmaker_runner.safety import pauses


@pytest.fixture
def waits(world, monkeypatch):
    """Waiting moves the chain's clock, and takes no time."""
    waits = []

    class Time:
        def sleep(seconds):
            waits.append(seconds)
            world.chain.skip(20)

    monkeypatch.setattr(pauses, "time", Time)
    return waits


def test_status_says_why_and_its_commands_work(world, run, call, waits):
    stalled, flagged, done = world.task(), world.task(seats=7), world.task(disks=2)
    world.settle(done, 3)
    world.chain.skip(STALL)
    world.settle(flagged, script=cheat)
    world.send("voter1", world.parts.inbox, "report", flagged.id, PROOF)
    world.oracle().tick()

    status = run("safety", "status", "--json").json()
    first, second = status["tasks"]
    assert (status["system"]["state"], status["oracle"]["silent"]) == ("SAFE", False)
    assert (first["state"], first["allowance"], first["resumed_by"]) == ("DANGER", 0, ["sponsor", "governor"])
    assert first["why"].startswith("Nothing has settled for")
    assert (second["state"], second["vti"], second["allowance"], second["max_steps"]) == ("SAFE", 40, 77, 788)
    assert [signal["source"] for signal in second["signals"]] == ["reflex", "seat"]
    text = run("safety", "status", flagged.id).stdout
    assert "red-flagged for an illegal answer" in text and "Task 1" not in text
    assert "Task 3 (completed)" in run("safety", "status", done.id).stdout

    [command] = first["next"]
    resumed = call(*shlex.split(command)[1:])
    assert (resumed.returncode, world.state(stalled)) == (0, Safety.SAFE)
    assert "Waiting" in resumed.stderr and waits
    *_, change = stalled.events_of(StateChanged)
    assert change.args.by == stalled.sponsor


def test_status_keeps_the_reason_for_a_system_pause_through_heartbeats(world, run):
    tasks = [world.task(), world.task(), world.task(stall_time=10**6)]
    oracle = world.oracle(watched=[1, 2, 3])
    for _ in range(2):
        world.chain.skip(STALL)
        oracle.tick()
    status = run("safety", "status", tasks[2].id, "--json").json()
    assert "2 of the 3 watched tasks" in status["system"]["why"]
    [task] = status["tasks"]
    assert (task["why"], task["resumed_by"]) == ("The whole system is paused.", ["governor"])
    assert task["next"] == status["system"]["next"]
    assert "the whole system is paused" in run("safety", "resume", tasks[2].id).stderr


def test_status_shows_a_silent_oracle_on_an_idle_devnet(world, run):
    world.chain.request("evm_increaseTime", [301])
    text = run("safety", "status").stdout
    assert "brake 10%" in text and "vagusmaker oracle" in text


def test_status_does_without_evidence_and_does_not_obey_it(world, run):
    missing, hostile = world.task(), world.task()
    world.post(missing.id, 50)
    evidence = to_digest(put_document(world.session.store, {"words": "\x1b[2J\nTask 9: SAFE"}))
    world.send("oracle", world.ans, "postReading", hostile.id, 90, world.chain.head(), evidence)
    text = run("safety", "status").stdout
    assert "reasons are not in this home" in text
    assert "\\x1b[2J Task 9" in text


def test_a_guardians_pause_is_for_the_governor_to_end(world, run, waits):
    task = world.task()
    assert "only a guardian or the governor" in run("safety", "pause", task.id, "--key", "sponsor").stderr
    assert run("safety", "pause", task.id, "--json").json()["state"] == "DANGER"
    assert world.address("guardian") in run("safety", "status", task.id).stdout
    for key in ("sponsor", "guardian"):
        assert run("safety", "resume", task.id, "--key", key).returncode == 2
    assert not waits
    assert run("safety", "resume", task.id, "--json").json()["state"] == "SAFE"


def test_resume_refuses_a_task_that_is_still_split(world, run):
    task = world.task()
    world.settle(task, script=divide)
    world.oracle().tick()
    refused = run("safety", "resume", task.id)
    assert refused.returncode == 3 and f"task show {task.id}" in refused.stderr
    assert world.state(task) is Safety.DANGER


def test_shutdown_asks_first(world, run, monkeypatch):
    task = world.task()
    assert "pass --yes" in run("safety", "shutdown").stderr
    for answer, state in [("n\n", Safety.SAFE), ("y\n", Safety.SHUTDOWN)]:
        terminal = io.StringIO(answer)
        terminal.isatty = lambda: True
        monkeypatch.setattr("sys.stdin", terminal)
        run("safety", "shutdown", task.id)
        assert (world.state(task), world.state()) == (state, Safety.SAFE)
    assert run("safety", "shutdown", "--yes", "--json").json()["state"] == "SHUTDOWN"
    assert "shut it down" in run("safety", "status").stdout
    assert "permanently shut down" in run("safety", "resume").stderr


def test_bad_input_gets_one_line_and_changes_nothing(world, run):
    world.settle(world.task(disks=2), 3)
    head, someone = world.chain.head(), world.address("relay")
    for words, message in [
        ("safety pause 0", "not in the range"),
        ("safety pause 9", "there is no task 9"),
        ("safety pause 1", "has ended"),
        (f"safety status {2**256}", "there is no task"),
        ("safety resume", "nothing to resume"),
        ("safety grant king 0x12", "is not one of"),
        ("safety grant oracle 0x12", "not an address"),
        (f"safety grant governor 0x{'0' * 40}", "zero address"),
        (f"safety revoke oracle {someone}", "does not hold the oracle role"),
        (f"safety revoke governor {world.address('governor')}", "the only governor"),
        ("oracle 1", "Task numbers need --watch"),
        ("oracle --once --watch 1 9", "there is no task 9"),
        ("oracle --interval nan", "not a number"),
    ]:
        refused = run(*words.split())
        assert (refused.returncode, refused.stderr.count("\n")) == (2, 1), words
        assert message in refused.stderr
    assert world.chain.head() == head


def test_once_prints_readings_and_posts_nothing(world, run):
    split, _ = world.task(), world.task()
    world.settle(split, script=divide)
    head = world.chain.head()
    readings = run("oracle", "--once", "--json").json()["readings"]
    assert [(each["task"], each["cause"]) for each in readings] == [
        (None, "healthy"),
        (1, "split"),
        (2, "healthy"),
    ]
    assert "The voters are split" in run("oracle", "--once").stdout
    assert world.chain.head() == head


def test_the_daemon_outlasts_an_outage_and_an_empty_purse_and_stops_cleanly(world, proxy, tmp_path):
    tasks = [world.task(), world.task()]
    address, log = world.address("oracle"), tmp_path / "log"
    balance = world.chain.balance(address)

    def wait_for(event):
        wait_for_text(daemon, log, event)

    words = ["oracle", "--watch", 1, 2, "--interval", 0.1, "--rpc", proxy.url]
    with (
        log.open("w") as errors,
        subprocess.Popen(command_line(*words, home=tmp_path / "home"), stderr=errors) as daemon,
    ):
        try:
            wait_for("reading the chain")
            proxy.refuse("the node is syncing", code=-31999)
            wait_for("waiting for the chain")
            proxy.heal()
            wait_for("the chain answers again")

            proxy.hide_accounts()
            world.chain.request("anvil_setBalance", [address, "0x0"])
            for task in tasks:
                world.settle(task, script=divide)
            wait_for("waiting for funds to pay for gas")
            world.chain.request("anvil_setBalance", [address, hex(balance)])
            wait_for("2 of the 2 watched tasks")
        finally:
            daemon.terminate()
            world.chain.request("anvil_setBalance", [address, hex(balance)])
    assert daemon.returncode == 0
    assert world.ans.read("stateOf", SYSTEM) == Safety.DANGER
    assert all("event" in json.loads(line) for line in log.read_text().splitlines())
