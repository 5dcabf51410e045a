"""Five voters, of which one is down for a time."""

import threading
import time

import pytest

from tests.run.support import column, parity, row_of, voters, write_task
from tests.support.model_server import ModelServer, failure
from tests.support.waits import PATIENCE, wait_for
from vagusmaker_runner import local_network
from vagusmaker_runner.run import local_work

NAMED = "Going on without e until it answers again: voter e at"


def was_said(run, words):
    return any(line.startswith(words) for line in run.said)


@pytest.mark.parametrize("returns", [True, False])
def test_the_others_go_on_and_a_row_that_needs_it_waits(run, tmp_path, monkeypatch, returns):
    monkeypatch.setattr(local_work, "RETRY_SECONDS", 0)
    monkeypatch.setattr(local_network, "AWAY_SECONDS", PATIENCE if returns else 0)

    def script(request):
        voter, row = request.body["model"], row_of(request)
        if voter == "e" and row and not (returns and was_said(run, NAMED)):
            return failure(404)
        if row == 8:
            wait_for(lambda: was_said(run, NAMED))
        # Three to one never reaches k, and four to one does.
        return parity(request, wrong=(voter, row) == ("d", 8))

    with ModelServer(script) as server:
        result = run(
            write_task(tmp_path, rows=12, k=4, error_rate=0.05, max_rounds=5), voters(server, "abcde")
        )

    assert result.data["undecided"] == 0
    assert column(result.out, "status") == ["confirmed"] * 8 + ["confirmed" if returns else "pending"] * 4
    assert was_said(run, "Voter e is answering again.") == returns
    assert returns or (result.outcome == "paused" and "voter e at" in result.reason)


@pytest.mark.parametrize("keys", [{}, {"prompt": "{previous}|Row {n}", "initial": "odd", "lead": 4}])
def test_a_voter_that_hangs_is_not_waited_for_where_the_others_agree(run, tmp_path, keys):
    ended = threading.Event()

    def script(request):
        if request.body["model"] == "e" and row_of(request):
            ended.wait(PATIENCE)
        # A second voter that once counts as slow must not leave the others waiting for the first.
        if (request.body["model"], row_of(request)) == ("d", 2):
            time.sleep(3)
        return parity(request)

    with ModelServer(script) as server:
        try:
            result = run(write_task(tmp_path, rows=20, **keys), voters(server, "abcde"))
        finally:
            ended.set()
    assert result.outcome == "done" and result.data["audit_ok"]
    assert column(result.out, "answer") == ["even", "odd"] * 10


def test_a_run_goes_on_after_a_stop_although_a_voter_that_it_can_spare_is_down(run, tmp_path):
    down = set()
    with ModelServer(
        lambda request: failure(401) if request.body["model"] in down else parity(request)
    ) as server:
        task, roster = write_task(tmp_path, rows=20), voters(server, "abcde")
        assert run(task, roster, max_calls=20).outcome == "paused"
        down.add("e")
        result = run(task, roster)
    assert (result.outcome, column(result.out, "status")) == ("done", ["confirmed"] * 20)
