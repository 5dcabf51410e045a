"""`task result`, and evidence as a CAR file."""

from contextlib import closing

import pytest

from tests.support.models import Scripted
from vagusmaker.chain.events import Settled, WindowSubmitted
from vagusmaker.evidence.remote import KuboStore
from vagusmaker.evidence.store import RAW, from_digest
from vagusmaker.history import decided_steps
from vagusmaker_oracle.survey import count_turns

MOVES = "1 0 2\n2 0 1\n1 2 1\n3 0 2\n1 1 0\n2 1 2\n1 0 2\n"
ROWS = "kind: rows\ninput: rows.csv\nprompt: '{word}'\npattern: '(.+)'\nbounty: 3\nmax_undecided: 1\n"


@pytest.fixture
def solved(desk, solvers):
    task = desk.create()
    desk.work(task, solvers)
    return task


def test_result_needs_only_the_contract(solved, new_desk):
    stranger, words = new_desk(), ("task", "result", 1, "--contract", solved.deployment.manager.address)
    assert stranger.run(*words).stdout == MOVES
    assert stranger.json(*words)["answers"] == MOVES.splitlines()

    file = stranger.write("precious", "moves.txt")
    stranger.refuses(*words, "--out", file, cause="--force")
    stranger.refuses(*words, "--out", stranger.folder, "--force", cause="not a regular file")
    stranger.refuses(*words, "--out", stranger.folder / "none" / "x", cause="no folder")
    assert file.read_text() == "precious"
    stranger.json(*words, "--out", file, "--force")
    assert file.read_text() == MOVES
    assert file.with_name("moves.old-1.txt").read_text() == "precious"


def test_an_undecided_row_keeps_its_line(desk, new_desk):
    desk.write("word\na\nb\nc\n", "rows.csv")
    task = desk.create(text=ROWS)
    desk.work(
        task,
        [Scripted(lambda question, own=own: own if question.step == 1 else "caf\u00e9") for own in "xyz"],
    )
    result = new_desk().run("task", "result", 1, "--contract", task.deployment.manager.address)
    assert result.stdout == "caf\u00e9\n\ncaf\u00e9\n"


def test_a_skipped_row_is_no_step_and_keeps_its_line(desk, new_desk):
    desk.write("id,word\n1,\n2,a\n3, \n4,b\n5,\n", "rows.csv")
    task = desk.create(text=ROWS)
    assert task.terms.steps == 2
    assert desk.run("task", "result", 1).stdout == "\n"
    desk.work(task, [Scripted(lambda question: "xy"[question.step]) for _ in range(3)])
    assert desk.run("task", "result", 1).stdout == "\nx\n\ny\n\n"
    assert desk.json("task", "result", 1)["answers"] == [None, "x", None, "y", None]
    without_spec = new_desk().run("task", "result", 1, "--contract", task.deployment.manager.address)
    assert "rows that it skipped have no line" in without_spec.stderr


def test_a_table_is_written_in_full_or_as_far_as_the_spec_has_it(desk, new_desk):
    rows = desk.write("id,word\n1,\n2,a\n3,b\n", "rows.csv")
    task = desk.create(text=ROWS)
    desk.work(task, [Scripted(lambda question: "xy"[question.step]) for _ in range(3)])

    def table(reader, name, *flags):
        reader.json("task", "result", 1, "--out", reader.folder / name, *flags)
        return [line.split(",")[:4] for line in (reader.folder / name).read_text().splitlines()]

    answered = [["2", "a", "x", "confirmed"], ["3", "b", "y", "confirmed"]]
    assert table(desk, "full.csv") == [
        ["id", "word", "answer", "status"],
        ["1", "", "", "skipped"],
        *answered,
    ]
    assert desk.json("audit", 1, "--answers", desk.folder / "full.csv")["audit_ok"]
    desk.refuses("task", "result", 1, "--out", rows, "--force", cause="would overwrite")
    desk.write("id,word\n4,c\n5,d\n", "rows.csv")
    assert table(desk, "stored.csv") == [["row", "word", "answer", "status"], *answered]
    without_spec = table(new_desk(), "steps.csv", "--contract", task.deployment.manager.address)
    assert [row[:3] for row in without_spec[1:]] == [["0", "x", "confirmed"], ["1", "y", "confirmed"]]


@pytest.mark.parametrize("name", ["WindowSubmitted", "Settled"])
def test_missing_logs_are_an_error_and_never_a_short_result(solved, new_desk, proxy, name):
    parts = solved.deployment
    topic = next(
        e.topic for c in (parts.manager, parts.voter) for e in c.abi.events.values() if e.name == name
    )
    proxy.rewrite_result("eth_getLogs", lambda logs: [log for log in logs if log["topics"][0] != topic])
    reader = new_desk(proxy.url)
    file, contract = reader.folder / "out", ("--contract", parts.manager.address)
    reader.refuses("task", "result", 1, "--out", file, *contract, cause="left out", code=1)
    reader.refuses("task", "export-evidence", 1, file, *contract, cause="left out", code=1)
    assert not file.exists()


def test_exported_evidence_is_all_that_another_home_needs(desk, solved, new_desk):
    other, contract = new_desk(), ("--contract", solved.deployment.manager.address)
    other.refuses("task", "export-evidence", 1, other.folder / "part.car", *contract, cause="lacks", code=1)

    file = desk.folder / "task.car"
    exported = desk.json("task", "export-evidence", 1, file)
    assert other.json("task", "import-evidence", file)["roots"] == exported["roots"]
    store = other.session().store
    assert solved.kind(store).disks == 3
    for event in solved.events_of(WindowSubmitted):
        assert all(store.get(from_digest(ballot.proof)) for ballot in event.args.ballots)
    assert other.json("task", "export-evidence", 1, other.folder / "all.car", *contract)["missing"] == []

    file.write_bytes(file.read_bytes()[:-1])
    other.refuses("task", "import-evidence", file, cause="fresh copy", code=1)


def test_evidence_goes_into_kubo_and_out_again(desk, solved, kubo_api):
    file, again = desk.folder / "task.car", desk.folder / "again.car"
    desk.json("task", "export-evidence", 1, file)
    desk.json("task", "import-evidence", file, "--ipfs", kubo_api, "--publish")
    with closing(KuboStore(kubo_api)) as kubo:
        assert kubo.get(from_digest(next(solved.events_of(Settled)).args.checkpoint, RAW))
    desk.json("task", "export-evidence", 1, again, "--ipfs", kubo_api)
    assert again.read_bytes() == file.read_bytes()


def test_a_row_that_is_given_up_pays_its_majority_and_counts_as_undecided(desk):
    desk.write("number\n2\n3\n4\n", "rows.csv")
    text = "kind: rows\ninput: rows.csv\nprompt: Is {number} even?\nchoices: [odd, even]\nbounty: 9\nrelay_share: 0\n"
    task = desk.create(text=text)
    desk.work(task, [Scripted(lambda _, said=said: said) for said in ("even", "even", "odd")])

    steps = [step for settlement, _ in decided_steps(task) for step in settlement.steps]
    assert len(steps) == 3 and all(step.rounds < task.rule.max_rounds for step in steps)
    counted = [count_turns(*each) for each in decided_steps(task)]
    assert sum(each.undecided for each in counted) == 3
    assert not any(turns.missing or turns.dissents for each in counted for turns in each.seats.values())

    shown = desk.json("task", "show", 1)
    assert [seat["paid"] for seat in shown["roster"]] == [3_000_000, 3_000_000, 0]
    assert (shown["paid"], shown["refunded"]) == (6_000_000, 3_000_000)
