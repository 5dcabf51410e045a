"""Nothing that a person typed, or that was paid for, is lost."""

import subprocess
import threading

import psutil
import pytest

from tests.run.support import column, parity, row_of, voters, write_task
from tests.support.command import command_line
from tests.support.model_server import ModelServer
from tests.support.waits import PATIENCE
from vagusmaker_cli import api
from vagusmaker_runner.devnet import Devnet
from vagusmaker_runner.run.follower import Follower


def kill(pid):
    process = psutil.Process(pid)
    process.kill()
    while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
        threading.Event().wait(0.01)


def test_an_output_is_kept_when_the_new_one_lacks_any_of_it(run, tmp_path):
    task, out = write_task(tmp_path), tmp_path / "out.csv"
    out.write_text("my own notes\n")
    with ModelServer(parity) as server:
        first = run(task, voters(server), max_calls=6)
        assert first.data["kept"] == str(tmp_path / "out.old-1.csv")
        assert (tmp_path / "out.old-1.csv").read_text() == "my own notes\n"
        assert "out.old-1.csv" in run.said[-1]

        assert run(task, voters(server)).data["kept"] is None
        finished = out.read_bytes()
        run(task, voters(server), limit=2)
        assert (tmp_path / "out.old-2.csv").read_bytes() == finished

        out.write_bytes(typed := finished.replace(b"even", b"typed by hand", 1))
        run(task, voters(server))
    assert (tmp_path / "out.old-3.csv").read_bytes() == typed
    assert out.read_bytes() == finished


def test_an_export_keeps_the_file_that_it_replaces(run, command, tmp_path):
    with ModelServer(parity) as server:
        task = run(write_task(tmp_path, rows=1), voters(server)).task
    for name, words in {
        "votes.csv": ["audit", task, "--export", "votes", "--out"],
        "proofs.car": ["task", "export-evidence", task, "--force"],
    }.items():
        (tmp_path / name).write_text("mine")
        kept = tmp_path / name.replace(".", ".old-1.")
        assert str(kept) in command(*words, tmp_path / name).stdout
        assert kept.read_text() == "mine"


def test_the_output_is_for_the_table_as_it_was_read(run, tmp_path):
    def script(request):
        with (tmp_path / "rows.csv").open("a") as table:
            table.write("99,added\n")
        return parity(request)

    with ModelServer(script) as server:
        result = run(write_task(tmp_path, rows=2), voters(server))
    assert (result.outcome, column(result.out, "answer")) == ("done", ["even", "odd"])


@pytest.mark.slow
def test_a_chain_that_dies_leaves_what_had_settled(tmp_path, small_windows, monkeypatch):
    home, killing = tmp_path / "home", threading.Lock()

    copied, catch_up = threading.Event(), Follower.catch_up

    def note_copy(copy):
        catch_up(copy)
        if copy.steps:
            copied.set()

    def script(request):
        if row_of(request) >= 40:
            copied.wait(PATIENCE)
            with killing:
                if pid := Devnet(home).status().pid:
                    kill(pid)
        return parity(request)

    monkeypatch.setattr(Follower, "catch_up", note_copy)
    with ModelServer(script) as server, pytest.raises(api.VagusError, match="devnet has stopped"):
        api.run(
            write_task(tmp_path, rows=44), voters(server), home=home, chain="anvil", out=tmp_path / "out.csv"
        )
    assert column(tmp_path / "out.csv", "status") == ["confirmed"] * 40 + ["pending"] * 4


def test_paid_replies_outlive_the_chain_even_if_the_server_moves(cli, tmp_path):
    home, waiting, released = tmp_path / "home", threading.Event(), threading.Event()

    def script(request):
        if row_of(request) == 8:
            waiting.set()
            released.wait(120)
        return parity(request)

    task = write_task(tmp_path, rows=10, prompt="{previous} Row {n}", initial="odd", lead=3)
    with ModelServer(script) as server:
        words = ["run", task, *(f"--voter={voter}" for voter in voters(server)), "--chain=anvil", "--json"]
        with subprocess.Popen(command_line(*words, home=home), cwd=tmp_path) as first:
            assert waiting.wait(120)
            first.kill()
        kill(Devnet(home).status().pid)
        released.set()
        # Anvil saves its chain once a minute, so on a slow machine it may have done so by now.
        (home / "devnet/chain/state.json").unlink(missing_ok=True)
        again = cli(*(str(word).replace("/v1", "/moved/v1") for word in words), cwd=tmp_path)

    assert again.returncode == 0, again.stderr
    assert "The replies that were paid for are used again" in again.stderr
    # Row 0 is also the trial's question, and the calls for row 8 were in flight.
    assert [sum(row_of(request) == row for request in server.requests) for row in range(1, 8)] == [3] * 7
    # A call is counted just before it is sent, so the kill may have come between the two.
    assert 0 <= again.json()["calls"] - len(server.requests) <= 2
    assert column(tmp_path / "task-answers.csv", "answer") == ["even", "odd"] * 5


def test_a_task_that_follows_a_cancelled_one_asks_afresh(run, session, tmp_path):
    task = write_task(tmp_path, rows=2, prompt="{previous} Row {n}", initial="odd", lead=3)
    with ModelServer(lambda _: "odd") as server:
        first = run(task, voters(server), max_calls=6)
        session.sender("sponsor").send(session.deployment.manager.call("cancel", first.task))
        server.script = parity
        assert column(run(task, voters(server)).out, "answer") == ["even", "odd"]
