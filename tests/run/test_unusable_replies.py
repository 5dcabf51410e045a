"""Rows that no model answers are named with the reason, and cost few calls."""

import threading

from tests.run.support import column, parity, row_of, voters, write_task
from tests.support.model_server import ModelServer, failure


def test_a_run_stops_early_when_nearly_every_reply_is_discarded(run, tmp_path):
    task = write_task(tmp_path, rows=60)
    with ModelServer(lambda request: "Let me think." if row_of(request) else "even") as server:
        stopped = run(task, voters(server))
        assert stopped.outcome == "paused"
        assert all(words in stopped.reason for words in ("'Let me think.'", "malformed", "`choices`"))
        # Three rows would have taken this many.
        assert len(server.requests) < 360

        server.script = parity
        assert run(task, voters(server)).outcome == "done"
    assert column(stopped.out, "answer") == ["even", "odd"] * 30


def test_a_few_hard_rows_stop_nothing_and_blame_nobody(run, tmp_path):
    with ModelServer(lambda request: "Hmm." if row_of(request) in (3, 4, 5) else parity(request)) as server:
        result = run(write_task(tmp_path, rows=20, max_rounds=3), voters(server))

    assert (result.outcome, result.data["undecided"]) == ("done", 3)
    assert "Too few usable replies for rows 4, 5, 6: malformed." in result.text
    assert "'Hmm.'" in result.text
    assert "disagreed" not in result.text


def test_a_sequential_step_with_no_usable_reply_shows_one(run, tmp_path):
    task = write_task(tmp_path, rows=3, prompt="{previous} Row {n}", initial="odd", lead=3, max_rounds=1)
    with ModelServer(lambda request: "Hmm." if row_of(request) else "even") as server:
        result = run(task, voters(server))

    assert result.outcome == "paused"
    assert "Too few usable replies for row 2: malformed." in result.text


def test_empty_rows_are_skipped_and_counted(run, tmp_path):
    task = write_task(tmp_path, cells=["Row 0", "", "Row 1", " "], prompt="{note}")
    with ModelServer(parity) as server:
        result = run(task, voters(server))

    assert column(result.out, "status") == ["confirmed", "skipped"] * 2
    assert all("Row" in request.prompt for request in server.requests)
    assert result.data["skipped"] == 2
    assert "are empty: 2" in result.text


def test_a_provider_that_refuses_a_setting_a_rate_and_some_rows(command, tmp_path):
    refused, lock, limited = {0, 17, 64, 128, 199}, threading.Lock(), []

    def script(request):
        if "temperature" in request.body:
            return failure(400, "Unsupported parameter: 'temperature' is not supported with this model.")
        with lock:
            if request.number % 40 == 39:
                limited.append(request.number)
                return failure(429, "Rate limit reached. Please try again in 50ms.", "rate_limit_exceeded")
        if row_of(request) in refused:
            return failure(400, "The prompt was filtered by the content management policy.", "content_filter")
        return parity(request)

    with ModelServer(script) as server:
        flags = [f"--voter={voter}" for voter in voters(server)]
        result = command("run", write_task(tmp_path, rows=200), *flags, "--out", tmp_path / "out.csv")

    assert result.returncode == 0, result.stderr
    assert limited
    expected = ["" if row in refused else ["even", "odd"][row % 2] for row in range(200)]
    assert column(tmp_path / "out.csv", "answer") == expected
    assert column(tmp_path / "out.csv", "status").count("undecided") == 5
    assert "rows 1, 18, 65, 129, 200" in result.stdout
    assert "content management policy" in result.stdout
