"""A job pays only for what is new, whatever number of tasks that takes."""

import json
from collections import Counter
from datetime import date
from decimal import Decimal

import pytest

from tests.run.support import column, parity, row_of, voters, write_task
from tests.support.model_server import ModelServer, Response, completion, failure
from vagusmaker_cli import api

FIELDS = {
    "choices": None,
    "fields": {"n": "integer", "when": "date", "note": "quote"},
    "prompt": "Row {n} {note}",
}


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def asked(server):
    """The rows that were asked about since the last call."""
    rows = Counter(map(row_of, server.requests))
    server.requests.clear()
    return rows


def is_from(request, name):
    return request.body["model"] == name


def test_fields_are_voted_apart_on_one_call(run, command, tmp_path):
    def script(request):
        row, model = row_of(request), request.body["model"]
        when = {"a": "2026-03-04", "b": "4 March 2026", "c": "2026-04-03" if row == 1 else "March 4, 2026"}[
            model
        ]
        note = "invented" if row == 2 else None if row == 3 else "CAFÉ"
        fields = {"n": f"{row},000.00" if model == "a" and row else row * 1000, "when": when, "note": note}
        return json.dumps(fields, indent=1 if model == "b" else None, sort_keys=model == "c")

    task = write_task(tmp_path, cells=["a café"] * 5, **FIELDS, lead=2, max_rounds=2)
    with ModelServer(script) as server:
        result = run(task, voters(server))
    assert (result.outcome, result.data["audit_ok"]) == ("done", True)
    assert asked(server)[4] == 3
    assert [[row[key] for key in ("n", "when", "note", "status")] for row in result.rows] == [
        [0, date(2026, 3, 4), "café", "confirmed"],
        [1000, None, "café", "undecided"],
        [2000, date(2026, 3, 4), None, "undecided"],
        [3000, date(2026, 3, 4), None, "confirmed"],
        [4000, date(2026, 3, 4), "café", "confirmed"],
    ]
    assert result.rows[1]["candidates"].startswith("when: 2026-03-04 (")
    assert "| 2026-04-03 (" in result.rows[1]["candidates"]
    assert column(result.out, "reason")[1:3] == [
        "when: the voters disagree",
        "note: too few usable replies: quote not in the question",
    ]
    assert (column(result.out, "input_n")[4], column(result.out, "step")[4]) == ("4", "12 13 14")
    assert any("read as n: '0', note: 'café', when: '2026-03-04'" in line for line in run.said)
    assert command("task", "result", result.task).stdout.splitlines()[1] == '{"n": 1000, "note": "café"}'


def test_only_edited_and_added_rows_are_asked(run, command, session, tmp_path):
    task, table = write_task(tmp_path, rows=300, lead=2), tmp_path / "rows.csv"
    with ModelServer(parity) as server:
        first = run(task, voters(server), limit=100)
        assert set(asked(server)) == set(range(100))
        second = run(task, voters(server))
        assert set(asked(server)) == set(range(100, 300))

        numbers = [n + 1000 if n % 60 == 7 else n for n in range(300)] + list(range(2000, 2020))
        table.write_text("n,note\n" + "".join(f"{n},-\n" for n in reversed(numbers)))
        edit(task, "bounty: 1", "bounty: 32\nmax_tokens: 900")
        third = run(task, voters(server, "cab"))
        assert set(asked(server)) == {n for n in numbers if n >= 1000}

    assert (third.data["reused"], third.calls, third.data["steps"]) == (295, 25 * 3 + 3, 320)
    assert third.data["tasks"] == [first.task, second.task, third.task]
    assert [row["answer"] for row in third.rows] == [["even", "odd"][n % 2] for n in reversed(numbers)]
    assert (third.rows[-1]["task"], third.rows[-1]["step"]) == (first.task, 0)
    assert session.task(third.task).terms.bounty == 2_500_000

    audited = command("audit", third.task, "--answers", third.out, "--json").json()
    assert (audited["tasks"], audited["audit_ok"], audited["answers"]["rows"]) == (
        third.data["tasks"],
        True,
        320,
    )
    for old, new, fault in [
        ("\n4,-,even", "\n4,-,odd", "'odd' is not the answer"),
        ("\n4,-,even", "\n6,-,even", "did not decide this row"),
        ("\n4,-,even,confirmed", "\n4,-,even,resolved", "its status is 'resolved'"),
    ]:
        (forged := tmp_path / "forged.csv").write_text(third.out.read_text().replace(old, new))
        refused = command("audit", third.task, "--answers", forged)
        assert (refused.returncode, "row 316: " in refused.stderr, fault in refused.stderr) == (1, True, True)

    # The index is only an index.
    for file in session.home.path.glob("questions.sqlite*"):
        file.unlink()
    assert run(task, voters(server)).rows == third.rows


def test_duplicates_are_asked_once_and_fresh_asks_again_with_other_seeds(run, tmp_path):
    task = write_task(tmp_path, lead=2)
    (tmp_path / "rows.csv").write_text("n,note\n1,a\n2,b\n1,c\n,d\n2,e\n")
    with ModelServer(parity) as server:
        first = run(task, voters(server))
        seeds = {request.body["seed"] for request in server.requests}
        assert asked(server) == {1: 6, 2: 3}
        assert column(first.out, "step") == ["0", "1", "0", "", "1"]

        server.script = lambda request: parity(request, wrong=True)
        paused = run(task, voters(server), fresh=True, max_calls=4)
        fresh = run(task, voters(server), fresh=True)
        assert (paused.outcome, fresh.data["tasks"], fresh.data["reused"]) == ("paused", [paused.task], 0)
        assert seeds.isdisjoint(request.body["seed"] for request in server.requests)
        asked(server)
        assert column(run(task, voters(server)).out, "answer") == ["even", "odd", "even", "", "odd"]
        assert not asked(server)
        assert run(task, voters(server), fresh=True).task > fresh.task


def test_undecided_is_reused_unless_replies_ran_into_a_limit_that_is_now_higher(run, tmp_path):
    def script(request):
        if row_of(request) == 2 and request.body["max_tokens"] < 50:
            return completion("thinking", "length")
        return parity(request, wrong=row_of(request) == 1 and is_from(request, "c"))

    task = write_task(tmp_path, rows=4, max_tokens=20, max_rounds=2, lead=2, max_undecided=0.5)
    with ModelServer(script) as server:
        assert column(run(task, voters(server)).out, "status") == [
            "confirmed",
            "undecided",
            "undecided",
            "confirmed",
        ]
        asked(server)
        edit(task, "max_rounds: 2", "max_rounds: 3")
        run(task, voters(server))
        assert not asked(server)
        edit(task, "max_tokens: 20", "max_tokens: 60")
        result = run(task, voters(server))
        assert set(asked(server)) == {2}
    assert column(result.out, "status") == ["confirmed", "undecided", "confirmed", "confirmed"]


def test_a_stricter_rule_asks_only_where_the_votes_fall_short(run, tmp_path):
    task = write_task(tmp_path, rows=3, k=1, lead=1)
    with ModelServer(
        lambda request: parity(request, row_of(request) == 1 and is_from(request, "e"))
    ) as server:
        run(task, voters(server, "abcde"))
        asked(server)
        edit(task, "k: 1", "k: 7")
        edit(task, "lead: 1", "lead: 1\nmax_rounds: 2\nmax_undecided: 0.5")
        assert column(run(task, voters(server, "abcde")).out, "status") == [
            "confirmed",
            "undecided",
            "confirmed",
        ]
        assert set(asked(server)) == {1}


def test_a_sequence_goes_on_from_the_first_row_that_changed(run, tmp_path):
    def script(request):
        return str(int(request.prompt.splitlines()[1].partition("|")[0]) + row_of(request))

    task = write_task(
        tmp_path, rows=5, prompt="{previous}|Row {n}", initial="0", choices=None, answer="integer", lead=3
    )
    with ModelServer(script) as server:
        run(task, voters(server))
        asked(server)
        edit(tmp_path / "rows.csv", "3,", "30,")
        result = run(task, voters(server))
        assert set(asked(server)) == {30, 4}
    assert ([row["answer"] for row in result.rows], result.data["audit_ok"]) == ([0, 1, 3, 33, 37], True)


def test_the_whole_roster_is_asked_only_where_the_panel_disagrees(run, session, tmp_path):
    task = write_task(tmp_path, rows=20, panel=2, lead=2, max_undecided=0.01, bounty=7)
    with ModelServer(
        lambda request: parity(request, row_of(request) % 2 and is_from(request, "e"))
    ) as server:
        result = run(task, voters(server, "edabc"))
    whole = {row_of(request) for request in server.requests if request.body["model"] in "abc"}
    assert whole == {0, *range(1, 20, 2)}  # row 0 is the trial's
    assert (result.outcome, result.data["undecided"], result.data["steps"]) == ("done", 0, 20)
    panel, roster = result.data["tasks"]
    assert [row["task"] for row in result.rows] == [panel, roster] * 10
    assert session.task(roster).kind(session.store).earlier_tasks == [panel]
    assert (result.data["bounty"], result.calls) == (4_500_000, len(server.requests))
    assert any("misses the `confidence`" in line for line in run.said)

    edit(task, "panel: 2", "panel: 6")
    with pytest.raises(api.BadInput, match="only 5 voters"):
        run(task, voters(server, "edabc"))


def test_a_job_goes_on_in_its_second_pass_at_another_url(run, tmp_path):
    def script(request):
        return parity(request, row_of(request) == 1 and is_from(request, "a"))

    task = write_task(tmp_path, rows=4, panel=2, lead=1, k=1)
    with ModelServer(
        lambda request: failure(401) if is_from(request, "c") and row_of(request) else script(request)
    ) as one:
        paused = run(task, voters(one))
    assert column(paused.out, "status") == ["confirmed", "pending", "confirmed", "confirmed"]
    with ModelServer(script) as other:
        done = run(task, voters(other))
    assert (done.outcome, done.data["tasks"], set(asked(other))) == ("done", paused.data["tasks"], {1})


def test_a_second_look_shows_the_rivals_and_is_marked(run, tmp_path):
    long = {
        True: "an answer that is longer than one word of the chain",
        False: "another answer of much the same length",
    }

    def script(request):
        is_split = row_of(request) in (1, 2) and (row_of(request) == 2 or "disagreed" not in request.prompt)
        return f"Since I am {request.body['model']}: <{long[not (is_split and is_from(request, 'c'))]}>"

    task = write_task(tmp_path, rows=3, choices=None, pattern="<(.+)>", lead=2, max_rounds=2, max_undecided=1)
    with ModelServer(script) as server:
        first = run(task, voters(server))
        assert all(text in first.rows[1]["candidates"] for text in long.values())
        asked(server)
        edit(task, "lead: 2", "lead: 2\nsecond_look: true")
        result = run(task, voters(server))
        prompt = next(request.prompt for request in server.requests if row_of(request) == 1)
        assert set(asked(server)) == {1, 2}
        assert run(task, voters(server)).rows == result.rows
        assert not asked(server)
    assert (prompt.count("Since I am"), "Since I am c" in prompt, "(2)" in prompt) == (2, True, False)
    assert column(result.out, "status") == ["confirmed", "second_look", "undecided"]
    assert result.data["audit_ok"]


def test_cost_comes_from_the_servers_counts_and_can_be_capped(run, tmp_path):
    def script(request):
        message = {"content": "mumble" if request.number == 4 else parity(request)}
        return Response(
            {"choices": [{"message": message}], "usage": {"prompt_tokens": 30, "completion_tokens": 2}}
        )

    task = write_task(tmp_path, rows=10, lead=2, max_tokens=5)
    with ModelServer(script) as server:
        priced = [api.VoterSettings(model=name, url=server.url, price="100/1000") for name in "abc"]
        with pytest.raises(api.BadInput, match="needs prices"):
            run(task, voters(server), max_cost=1)
        paused = run(task, priced, max_cost="$0.10")
        assert (paused.outcome, "--max-cost" in paused.reason) == ("paused", True)
        assert 0.05 < paused.data["cost"] <= 0.1
        done = run(task, priced, max_cost=1)
    calls = len(server.requests)
    assert (done.outcome, done.data["tokens"]) == ("done", {"prompt": 30 * calls, "reply": 2 * calls})
    assert done.data["cost"] == pytest.approx(0.005 * calls)
    assert any(
        line.startswith("Cost: about") and "$" in line for said in run.said for line in said.splitlines()
    )


def test_the_api_takes_and_returns_dicts(run, tmp_path):
    task = write_task(tmp_path, choices=None, answer="number", input=None, lead=2)
    with ModelServer(lambda request: f"${row_of(request)}.50") as server:
        result = run(
            task, voters(server), rows=[{"n": 3, "who": "=Ann"}, {"n": float("nan"), "who": None}], out=None
        )
    assert [(row["n"], row["who"], row["answer"], row["status"]) for row in result.rows] == [
        (3, "=Ann", Decimal("3.5"), "confirmed"),
        (None, None, None, "skipped"),
    ]


def test_another_panel_does_not_inherit_the_answers_of_the_first(run, tmp_path):
    def script(request):
        return parity(request, request.body["model"] in {0: "ab", 1: "a"}.get(row_of(request), ""))

    task = write_task(tmp_path, rows=3, panel=2, lead=1, k=1)
    with ModelServer(script) as server:
        assert column(run(task, voters(server, "abcde")).out, "answer")[0] == "odd"
        edit(task, "panel: 2", "panel: 4")
        assert column(run(task, voters(server, "abcde")).out, "answer")[0] == "even"

        # Nor do the answers from before a fresh start come back when its panel goes.
        server.script = lambda request: parity(request, wrong=True)
        run(task, voters(server, "abcde"), fresh=True)
        edit(task, "panel: 4\n", "")
        assert column(run(task, voters(server, "abcde")).out, "answer") == ["odd", "even", "odd"]


def test_an_unfinished_task_is_left_once_another_has_decided_its_rows(run, session, tmp_path):
    task = write_task(tmp_path, rows=12, lead=2)
    with ModelServer(parity) as server:
        run(task, voters(server), max_calls=6)
        run(task, voters(server), limit=11)
        asked(server)
        done = run(task, voters(server))
        assert set(asked(server)) == {11}

    # With its rows in another order the job has no task of its own, and still outlasts its index.
    (tmp_path / "rows.csv").write_text("n,note\n" + "".join(f"{n},-\n" for n in range(11, -1, -1)))
    assert run(task, voters(server)).rows == done.rows[::-1]
    for file in session.home.path.glob("questions.sqlite*"):
        file.unlink()
    assert run(task, voters(server)).rows == done.rows[::-1]


def test_a_field_may_have_the_name_of_a_later_column(run, tmp_path):
    task = write_task(tmp_path, rows=1, choices=None, fields={"task": "text", "step": "integer"}, lead=2)
    with ModelServer(lambda _: '{"task": "Null", "step": 9}') as server:
        result = run(task, voters(server))
    assert result.outcome == "done"
    assert [result.rows[0][key] for key in ("task", "step", "task_2", "step_2")] == [
        "Null",
        9,
        result.task,
        "0 1",
    ]


def test_a_limit_on_calls_that_falls_between_two_passes_is_a_pause(run, tmp_path):
    task = write_task(tmp_path, rows=2, panel=2, lead=1, k=1)
    with ModelServer(
        lambda request: parity(request, row_of(request) == 1 and is_from(request, "a"))
    ) as server:
        assert run(task, voters(server), max_calls=3).outcome == "paused"
        # Enough to try the panel's voters again, and to finish their task.
        between = run(task, voters(server), max_calls=3 + 2 + 4)
        assert (between.outcome, column(between.out, "status")) == ("paused", ["confirmed", "pending"])
        assert run(task, voters(server)).outcome == "done"
