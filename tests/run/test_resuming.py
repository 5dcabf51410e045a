import shlex
import signal
import subprocess
import threading
from functools import partial

import pytest

from tests.run.support import column, parity, row_of, voters, write_task
from tests.support.command import command_line, follow
from tests.support.model_server import ModelServer, failure
from vagusmaker_agents.models.voters import VoterSettings
from vagusmaker_runner.run import voter_checks

SEQUENTIAL = {"prompt": "{previous}|Row {n}", "initial": "odd"}


def test_an_outage_names_the_voter_burns_no_rows_and_resumes_at_another_url(run, command, tmp_path):
    def script(request):
        return failure(402) if request.body["model"] == "b" and row_of(request) >= 3 else parity(request)

    task, out = write_task(tmp_path), tmp_path / "first.csv"
    with ModelServer(script) as server:
        paused = command(
            "run", task, *(f"--voter={voter}" for voter in voters(server)), "--out", out, "--json"
        )
    assert paused.returncode == 3
    assert "voter b at" in paused.stderr.splitlines()[-1]
    assert set(column(out, "status")[3:]) == {"pending"}
    assert paused.json()["undecided"] == 0

    with ModelServer(parity) as server:
        result = run(task, voters(server, "cba"))
    assert result.task == paused.json()["task"]
    assert column(result.out, "answer") == ["even", "odd"] * 3


def test_max_calls_counts_across_restarts_and_a_finished_task_costs_nothing(run, tmp_path):
    task = write_task(tmp_path, **SEQUENTIAL, lead=3)
    with ModelServer(parity) as server:
        first = run(task, voters(server), max_calls=10)
        assert (first.outcome, first.calls) == ("paused", 10)
        assert "--max-calls" in first.reason
        assert column(first.out, "status") == ["confirmed"] * 2 + ["pending"] * 4

        assert run(task, voters(server), max_calls=10).outcome == "paused"
        assert len(server.requests) == 10

        patient = [VoterSettings(model=name, url=server.url, timeout=999) for name in "abc"]
        done = run(task, patient, max_calls=100)
        # Three calls a row, and each voter tried at two starts: no turn was asked twice.
        assert (done.outcome, done.task, done.calls) == ("done", first.task, 6 * 3 + 2 * 3)

    again = run(task, voters(server), out=tmp_path / "again.csv")
    assert (again.task, again.calls) == (first.task, done.calls)
    assert again.out.read_bytes() == done.out.read_bytes()


def test_another_input_prompt_stricter_rule_or_model_is_a_new_task(run, tmp_path):
    task = write_task(tmp_path, rows=1)
    changes = [
        ("rows.csv", "0,", "4,"),
        ("task.yaml", "Row {n}", "Row {n}?"),
        ("task.yaml", "kind:", "lead: 5\nkind:"),
    ]
    with ModelServer(parity) as server, ModelServer(parity) as other:
        tasks = [run(task, voters(server, "a")).task]
        for name, old, new in changes:
            (tmp_path / name).write_text((tmp_path / name).read_text().replace(old, new))
            tasks.append(run(task, voters(server, "a")).task)
        tasks += [run(task, voters(server, "b")).task, run(task, voters(other, "b")).task]
    assert len(set(tasks)) == 6


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_long_answers_carry_over_ctrl_c(run, session, anvil_url, tmp_path, stop):
    reached, released = threading.Event(), threading.Event()

    def script(request):
        if row_of(request) == 3:
            reached.set()
            released.wait(120)
        return request.prompt.splitlines()[-1].partition("|")[0] + f" and row {row_of(request)}"

    start = "An answer that is too long for one word"
    task = write_task(
        tmp_path, rows=5, **SEQUENTIAL | {"initial": start}, choices=None, pattern="(.+)", lead=3
    )
    with ModelServer(script) as server:
        run(task, voters(server), max_calls=9)
        words = ["run", task, *(f"--voter={voter}" for voter in voters(server)), "--rpc", anvil_url]
        # A shell's background job inherits an ignored SIGINT.
        heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
        line = command_line(*words, home=session.home.path)
        with subprocess.Popen(line, cwd=tmp_path, preexec_fn=heed) as process:
            reached.wait(120)
            process.send_signal(stop)
        released.set()
        assert process.returncode == 1
        assert column(tmp_path / "task-answers.csv", "status") == ["confirmed"] * 3 + ["pending"] * 2
        result = run(task, voters(server))

    assert column(result.out, "answer")[-1] == start + "".join(f" and row {row}" for row in range(5))
    assert result.data["audit_ok"]


def test_a_sequential_split_pauses_with_commands_that_work(run, cli, session, tmp_path):
    def script(request):
        return parity(request, wrong=row_of(request) == 1 and request.body["model"] == "c")

    task = write_task(tmp_path, rows=3, **SEQUENTIAL, lead=3, max_rounds=2)
    with ModelServer(script) as server:
        paused = run(task, voters(server))
        assert paused.outcome == "paused"
        assert column(paused.out, "status") == ["confirmed", "pending", "pending"]

        session.chain.skip(60)
        show, *others = paused.commands
        [resolve] = (
            line for line in follow(show).stdout.splitlines() if "task resolve" in line and " odd " in line
        )
        for line in (resolve, *others):
            done = cli(*shlex.split(line)[1:], home=None)
            assert done.returncode == 0, done.stderr
        result = run(task, voters(server))

    assert result.task == paused.task
    assert column(result.out, "status") == ["confirmed", "resolved", "confirmed"]


def test_a_roster_under_the_tasks_least_seats_waits_for_the_voter_that_left(run, session, tmp_path):
    task = write_task(tmp_path, rows=2)
    with ModelServer(parity) as server:
        first = run(task, voters(server, "ab"), max_calls=2)
        gone = session.task(first.task).view().voters[1]
        session.sender("sponsor").send(session.deployment.manager.call("evict", first.task, gone))
        paused = run(task, voters(server, "ab"))

    assert paused.outcome == "paused"
    assert "too few seats are left after the loss of b" in paused.reason
    assert f"task admit {first.task} {gone}" in paused.commands[0]


@pytest.mark.parametrize(("seconds", "timeout"), [([0.1, 0.2, 0.1], 120), ([30, 60, 1], 960)])
def test_a_slow_server_gets_time_for_its_whole_queue(seconds, timeout):
    url = "http://127.0.0.1:1/v1"
    roster = [VoterSettings(model="a", url=url)] * 2 + [VoterSettings(model="c", url=url, timeout=5)]
    assert [voter.timeout for voter in voter_checks._with_timeouts(roster, seconds)] == [timeout, timeout, 5]
