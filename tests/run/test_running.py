import asyncio
import itertools
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.run.support import column, parity, row_of, voters, write_task
from tests.support.model_server import ModelServer, completion, failure
from vagusmaker.kinds.base import Question
from vagusmaker.kinds.hanoi import Hanoi, show_state
from vagusmaker_agents.grader import best_move
from vagusmaker_cli import api

EXAMPLES = Path(__file__).parents[2] / "examples"
DESIGN_KEYS = {"contract", "task", "steps", "votes", "dissenting_votes", "red_flags", "undecided", "state"}
DESIGN_KEYS |= {"bounty", "paid", "refunded", "gas_used", "audit_ok"}


def test_the_reviews_example_runs_on_a_devnet_that_the_command_starts(cli, tmp_path):
    with ModelServer(lambda _: "Positive.") as server:
        flags = [f"--voter={voter}" for voter in voters(server)]
        result = cli(
            "run", EXAMPLES / "reviews/reviews.yaml", *flags, "--chain=anvil", "--json", cwd=tmp_path
        )

    assert result.returncode == 0, result.stderr
    data = result.json()
    assert data.keys() >= DESIGN_KEYS
    assert data["audit_ok"]
    assert data["paid"] + data["refunded"] == data["bounty"] == 25_000_000
    assert data["calls"] == len(server.requests) == data["votes"] + 3
    assert column(tmp_path / "reviews-answers.csv", "answer") == ["positive"] * 12
    plan = result.stderr.partition("is funded")[0]
    assert all(words in plan for words in ("Model calls", f":{server.server_port}", "independent errors"))


def test_the_ledger_example_keeps_its_balance(run):
    def add(request):
        balance, change = re.findall(r"Balance: (\S+)\. Change: (\S+)\.", request.prompt)[-1]
        return f"New balance: {int(balance) + int(change)}"

    with ModelServer(add) as server:
        result = run(EXAMPLES / "ledger/ledger.yaml", voters(server))

    assert result.outcome == "done"
    balances = itertools.accumulate(map(int, column(result.out, "change")), initial=100)
    assert column(result.out, "answer") == list(map(str, balances))[1:]


@pytest.mark.quick
def test_hanoi_runs_from_a_task_file(run, tmp_path):
    hanoi, replies = Hanoi(2), {}
    state = hanoi.start()
    for step in range(3):
        move, prompt = best_move(state), hanoi.prompt(Question(step, state))
        state = hanoi.next_state(step, state, move)
        replies[prompt] = f"move = {list(move)}\nnext_state = {show_state(state)}"
    (tmp_path / "hanoi.yaml").write_text("kind: hanoi\ndisks: 2\nbounty: 1\n")

    with ModelServer(lambda request: replies[request.prompt]) as server:
        result = run(tmp_path / "hanoi.yaml", voters(server))

    assert result.data["wrong_steps"] == 0
    assert column(result.out, "answer") == ["1 0 1", "2 0 2", "1 1 2"]


@pytest.mark.quick
def test_a_split_row_is_undecided_and_the_rest_go_on(run, tmp_path):
    def script(request):
        return parity(request, wrong=row_of(request) == 2 and request.body["model"] == "c")

    with ModelServer(script) as server:
        result = run(write_task(tmp_path, max_rounds=2), voters(server))

    assert (result.outcome, result.data["undecided"]) == ("done", 1)
    assert column(result.out, "answer") == ["even", "odd", "", "odd", "even", "odd"]
    assert [column(result.out, name)[2] for name in ("status", "votes_for", "votes_against")] == [
        "undecided",
        "4",
        "2",
    ]
    assert "a 0%, b 0%, c 100%" in result.text


@pytest.mark.parametrize(
    ("rows", "split", "allowed", "outcome"),
    [(12, 4, 0.2, "done"), (12, 8, 0.2, "failed"), (2, 2, 0.2, "failed"), (2, 2, 1, "done")],
)
def test_a_finished_task_fails_if_chance_cannot_explain_its_undecided_rows(
    run, tmp_path, rows, split, allowed, outcome
):
    def script(request):
        return parity(request, wrong=row_of(request) < split and request.body["model"] == "b")

    task = write_task(tmp_path, rows=rows, lead=2, max_rounds=1, max_undecided=allowed)
    with ModelServer(script) as server:
        result = run(task, voters(server, "ab"))

    assert result.outcome == outcome
    assert column(result.out, "status") == ["undecided"] * split + ["confirmed"] * (rows - split)
    if outcome == "failed":
        assert "max_undecided is 20.0%" in result.reason
        assert f"task report {result.task}" in result.commands[0]


def test_discards_in_the_trial_are_told_even_if_it_then_runs_out_of_calls(run, tmp_path):
    with ModelServer(lambda _: "It is even.") as server, pytest.raises(api.BadInput, match="--max-calls"):
        run(write_task(tmp_path), voters(server, "a"), max_calls=3)
    assert re.match(r"Discarded 3 .* of a .*'It is even.'.*one of `choices`", run.said[-1])


def test_cells_and_answers_never_become_formulas_and_limit_cuts_the_task(run, tmp_path):
    task = write_task(tmp_path, cells=["=1+1", "@cmd", "unseen"], choices=None, pattern="(.+)")
    with ModelServer(lambda _: "=SUM(A1)") as server:
        result = run(task, voters(server), limit=2)

    assert column(result.out, "note") == ["'=1+1", "'@cmd"]
    assert column(result.out, "answer") == ["'=SUM(A1)"] * 2
    assert set(map(row_of, server.requests)) == {0, 1}


def test_a_voter_that_loses_its_seat_is_left_out_if_the_others_can_decide(run, tmp_path, small_windows):
    task = write_task(tmp_path, rows=48, k=1, lead=1, max_rounds=3)
    with ModelServer(lambda request: parity(request, wrong=request.body["model"] == "c")) as server:
        result = run(task, voters(server))

    assert column(result.out, "answer") == ["even", "odd"] * 24
    assert [voter["model"] for voter in result.data["voters"] if not voter["seated"]] == ["c"]
    assert "Going on without c, which lost its seat." in run.said

    # The next task's third voter does not start with this one's reputation.
    with ModelServer(parity) as server:
        following = run(write_task(tmp_path, rows=1), voters(server))
    [spoilt] = [voter["address"] for voter in result.data["voters"] if not voter["seated"]]
    assert spoilt not in [voter["address"] for voter in following.data["voters"]]


def test_it_is_readmitted_if_the_others_could_never_confirm_a_row(run, session, tmp_path, small_windows):
    def script(request):
        return parity(request, wrong=request.body["model"] == "c" and row_of(request) < 40)

    # Two seats cannot reach this lead in three rounds unless all agree, which the error rate makes unlikely.
    task = write_task(tmp_path, rows=48, k=1, lead=3, max_rounds=3, error_rate=0.2, max_undecided=0.15)
    with ModelServer(script) as server:
        result = run(task, voters(server))

    assert column(result.out, "status") == ["confirmed"] * 48
    assert any(line.startswith("Readmitted c") for line in run.said)


def test_a_step_that_takes_an_hour_does_not_pause_the_task(run, session, tmp_path):
    slowed = set()

    def script(request):
        if row_of(request) == 1 and not slowed:
            slowed.add(True)
            session.chain.skip(3_600)
        return parity(request)

    with ModelServer(script) as server:
        result = run(write_task(tmp_path, rows=3, prompt="{previous} Row {n}", initial="odd"), voters(server))

    assert result.outcome == "done"
    assert session.task(result.task).terms.stall_time > 24 * 3_600


def test_the_api_prints_nothing_and_audits(session, anvil_url, tmp_path):
    program = """if True:
        import sys
        from vagusmaker_cli import api
        task, home, rpc, *voters = sys.argv[1:]
        result = api.run(task, voters, home=home, rpc=rpc)
        sys.exit(0 if api.audit(result.task, home=home, rpc=rpc).ok else "the audit failed")
    """
    with ModelServer(parity) as server:
        words = [write_task(tmp_path), session.home.path, anvil_url, *voters(server)]
        done = subprocess.run([sys.executable, "-c", program, *words], cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


@pytest.mark.parametrize(
    ("script", "options", "message"),
    [
        (parity, {"out": "rows.csv"}, "would overwrite"),
        (parity, {"out": "no/such.csv"}, "cannot write"),
        (parity, {"out": "answers.xls"}, "end its name in"),
        (parity, {"voters": []}, "no voter is named"),
        (parity, {"ipfs": "http://127.0.0.1:{port}"}, "--publish"),
        (parity, {"max_calls": 2}, "--max-calls"),
        (lambda r: failure(404) if r.body["model"] == "b" else "odd", {}, "voter b .* not found"),
        (lambda r: "Hmm." if r.body["model"] == "c" else "odd", {}, "voter c gave no answer.*'Hmm.'"),
        (lambda _: completion("", "length"), {}, "raise max_tokens above 750"),
    ],
)
def test_what_cannot_work_is_refused_before_money_moves(run, session, tmp_path, script, options, message):
    task, count = write_task(tmp_path), session.deployment.manager.read("taskCount")
    with ModelServer(script) as server, pytest.raises(api.BadInput, match=message):
        given = {"voters": voters(server)} | options
        given["out"] = tmp_path / options.get("out", "out.csv")
        given["ipfs"] = options.get("ipfs", "").format(port=server.server_port) or None
        run(task, **given)

    assert session.deployment.manager.read("taskCount") == count
    assert sorted(path.name for path in tmp_path.iterdir()) == ["rows.csv", "task.yaml"]
    if script is parity and "max_calls" not in options:
        assert not server.requests


def test_one_opinion_is_refused_as_a_roster(run, tmp_path):
    with ModelServer(parity) as server, pytest.raises(api.BadInput, match="one opinion"):
        run(write_task(tmp_path, temperature=0), voters(server, "aa"))


def test_with_publish_the_task_and_its_evidence_go_to_kubo(run, anvil_url, session, kubo_api, tmp_path):
    with ModelServer(parity) as server:
        result = run(write_task(tmp_path, rows=2), voters(server), ipfs=kubo_api, publish=True)

    contract = session.deployment.manager.address
    report = api.audit(result.task, home=tmp_path / "empty", rpc=anvil_url, contract=contract, ipfs=kubo_api)
    assert report.ok
    assert report.totals.models == {"a", "b", "c"}


def test_too_many_undecided_rows_pause_the_task_and_say_why(run, tmp_path, small_windows):
    task = write_task(tmp_path, rows=41, lead=2, max_rounds=1)
    with ModelServer(lambda request: parity(request, wrong=request.body["model"] == "b")) as server:
        result = run(task, voters(server, "ab"))

    assert result.outcome == "paused"
    assert column(result.out, "status")[-1] == "pending"
    assert "100.0% of the rows are undecided" in result.text
    assert "Too many rows are undecided" in result.reason
    assert f"safety resume {result.task}" in result.commands[-1]


def test_arun_runs_two_jobs_in_the_callers_event_loop(session, anvil_url, tmp_path):
    async def both(server):
        for name in "xy":
            (tmp_path / name).mkdir()
        home = {"home": session.home.path, "rpc": anvil_url}
        jobs = (
            api.arun(write_task(tmp_path / n), voters(server), out=tmp_path / f"{n}.csv", **home)
            for n in "xy"
        )
        return await asyncio.gather(*jobs)

    with ModelServer(parity) as server:
        results = asyncio.run(both(server))
    assert [column(result.out, "answer") for result in results] == [["even", "odd"] * 3] * 2


def test_a_table_can_be_tried_with_simulated_voters(command, tmp_path):
    task = write_task(tmp_path, rows=4, error_rate=0)
    (tmp_path / "gold.csv").write_text("id,answer\n1,odd\n2,odd\n3,even\n4,odd\n")
    words = ["run", task, "--simulate", tmp_path / "gold.csv", "--out", tmp_path / "out.csv"]
    result = command(*words)
    assert result.returncode == 0, result.stderr
    assert "by simulated voters" in result.stdout
    assert column(tmp_path / "out.csv", "answer") == ["odd", "odd", "even", "odd"]

    assert "decided already" in command(*words).stderr

    (tmp_path / "gold.csv").write_text("id,answer\n1,odd\n")
    assert command(*words, "--limit", 1).returncode == 0
    assert "label 3 more rows" in command(*words).stderr
