"""`vagusmaker demo` on anvil and Hardhat, in this process."""

import pytest

from tests.engine.crew import assert_sound


def demo(run, flags):
    return run("demo", "--json", *flags.split())


def last_line(result):
    return result.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("program", "flags", "steps"),
    [
        ("anvil", "--disks 1", 1),
        ("anvil", "--disks 3 --voters 1", 7),
        ("anvil", "--disks 4 --voters 32", 15),
        ("anvil", "--disks 2 --voters 3 --direct", 3),
        ("hardhat", "--disks 5", 31),
    ],
)
def test_it_reaches_the_goal(world, run, flags, steps):
    result = demo(run, flags)
    report = result.json()
    assert (result.returncode, report["status"], report["audit_ok"]) == (0, "completed", True)
    assert (report["steps"], report["wrong_steps"]) == (steps, 0)
    assert report["paid"] + report["refunded"] == report["bounty"]
    assert (report["relay_pay"] == 0) == ("--direct" in flags)
    assert_sound(world.session.task(report["task"]), steps)


def test_too_small_a_lead_confirms_wrong_steps_and_says_so(run):
    result = demo(run, "--voters 3 --errors colliding --k 1 --lead 1")
    report = result.json()
    assert (result.returncode, report["status"], report["steps"], report["audit_ok"]) == (
        1,
        "failed",
        255,
        True,
    )
    assert 0.05 < report["wrong_steps"] / 255 < 0.16
    assert report["paid"] + report["refunded"] == report["bounty"]
    assert f"{report['wrong_steps']} of 255 steps are wrong; raise --lead" in last_line(result)


def test_voters_that_lose_their_seats_end_it_with_the_cause_and_the_way_out(run):
    result = demo(run, "--disks 11 --voters 3 --errors colliding --k 1 --error-rate 0.45 --lead 8")
    assert result.returncode == 1
    assert "of 3 voters lost their seats" in last_line(result) and "--error-rate" in last_line(result)
    [cancel] = result.json()["next"]
    assert "task cancel" in cancel


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--disks 0", "use 1 to 64"),
        ("--disks 40", "cannot pay"),
        ("--voters 0", "1 to 32"),
        ("--voters 33", "1 to 32"),
        ("--error-rate 0.6 --errors colliding", "error rate"),
        ("--error-rate 20", "such as 0.2"),
        ("--error-rate nan", "such as 0.2"),
        ("--errors colliding", "k"),
        ("--k 0", "k"),
        ("--lead 0", "lead"),
        ("--lead inf", "lead"),
        (f"--seed {2**64}", "seed"),
        ("--chain anvil --rpc http://127.0.0.1:1", "pass one of them"),
    ],
)
def test_bad_input_gets_one_line_before_anything_starts(call, tmp_path, flags, words):
    result = call("demo", "--home", tmp_path / "home", *flags.split())
    [line] = result.stderr.splitlines()
    assert result.returncode == 2 and words in line and ";" in line
    assert not (tmp_path / "home").exists()


def test_a_dead_rpc_url_gets_one_line(call, proxy, tmp_path):
    proxy.hang_up()
    result = call("demo", "--home", tmp_path / "other", "--rpc", proxy.url)
    [line] = result.stderr.splitlines()
    assert result.returncode == 2 and "cannot be reached; check the URL" in line


def test_a_damaged_note_is_named(world, run):
    assert demo(run, "--disks 1 --voters 1").returncode == 0
    [note] = world.session.home.path.glob("runs/*.json")
    note.write_text("[]")
    result = demo(run, "--disks 1 --voters 1")
    assert result.returncode == 2 and f"{note} is damaged" in last_line(result)
