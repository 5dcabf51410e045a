"""A person decides the undecided rows and answers a sample, in a sheet that a spreadsheet has saved."""

import csv
import json
from functools import partial

import openpyxl
import pytest

from tests.run.support import column, parity, row_of, voters, write_task
from tests.support.command import invoke
from tests.support.model_server import ModelServer
from vagusmaker.taskfile import load_task
from vagusmaker_agents.calibration.cases import read_gold
from vagusmaker_cli import api
from vagusmaker_runner.run.index import ruled_answers


@pytest.fixture
def review(session, anvil_url):
    review = partial(api.review, home=session.home.path, rpc=anvil_url)
    review.apply = partial(api.apply_review, home=session.home.path, rpc=anvil_url)
    return review


def read(sheet):
    with sheet.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def save(sheet, lines, **style):
    with sheet.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.DictWriter(file, lines[0], **style)
        writer.writeheader()
        writer.writerows(lines)


def contested(request):
    """Rows 1 and 3 are undecided, and all the voters are wrong on row 4."""
    row = row_of(request)
    return parity(request, wrong=row == 4 or (row in (1, 3) and request.body["model"] == "c"))


def test_rulings_are_checked_as_a_whole_recorded_and_written_with_no_call(run, command, session, tmp_path):
    task, sheet = write_task(tmp_path, lead=2, max_rounds=2, max_undecided=0.5), tmp_path / "sheet.csv"
    assert "run it first" in command("review", task, "--out", sheet).stderr
    with ModelServer(contested) as server:
        first = run(task, voters(server))
    assert "Accuracy is unmeasured" in first.text
    assert command("review", task, "--out", sheet, "--json").json()["undecided"] == 2
    lines = read(sheet)
    assert list(lines[0]) == ["row", "n", "candidates", "answer", "key"]
    assert [(line["row"], line["candidates"].split()[0], line["answer"]) for line in lines] == [
        ("2", "odd", ""),
        ("4", "odd", ""),
    ]
    assert "has no answers" in command("review", task, "--apply", sheet).stderr

    head = session.chain.head()
    save(sheet, [lines[0] | {"answer": "odd"}, lines[1] | {"answer": "od"}, lines[0] | {"answer": "even"}])
    refused = command("review", task, "--apply", sheet)
    assert (refused.returncode, session.chain.head()) == (2, head)
    assert (
        "Row 4: 'od' is not an answer to this task; did you mean 'odd'? Row 2: the sheet also"
        in refused.stderr
    )

    # The table is reordered meanwhile, and the sheet is sorted, annotated and saved with semicolons.
    (tmp_path / "rows.csv").write_text("n,note\n" + "".join(f"{n},-\n" for n in range(5, -1, -1)))
    copied = lines[0]["candidates"].partition(" | ")[0]
    save(sheet, [lines[1] | {"answer": " Even ", "mine": "hm"}, lines[0] | {"answer": copied}], delimiter=";")
    applied = command("review", task, "--apply", sheet, "--json").json()
    assert (applied["rulings"], applied["undecided"], applied["checked"], applied["accuracy"]) == (
        2,
        0,
        0,
        None,
    )

    final = run(task, voters(server))
    assert column(final.out, "answer") == ["odd", "odd", "even", "even", "odd", "even"]
    assert column(final.out, "status")[2:5] == ["resolved", "confirmed", "resolved"]
    assert (final.data["resolved"], final.data["undecided"], final.data["audit_ok"]) == (2, 0, True)
    assert ruled_answers(session.home, load_task(task, session.store).kind) == {2: b"even", 4: b"odd"}
    assert command("review", task, "--out", tmp_path / "none.csv", "--json").json()["out"] is None

    # A person's answer outlasts the voters.
    with ModelServer(parity) as other:
        assert column(run(task, voters(other, "xyz")).out, "answer")[2] == "even"
    assert {row_of(request) for request in other.requests} == {0, 2, 4, 5}


def test_a_sheet_without_keys_must_still_match_its_rows(run, review, tmp_path):
    task, sheet = write_task(tmp_path, lead=2, max_rounds=2, max_undecided=0.5), tmp_path / "sheet.csv"
    with ModelServer(contested) as server:
        run(task, voters(server))
    save(sheet, [{"row": "2", "n": "3", "answer": "odd"}, {"row": "9", "answer": "odd"}])
    with pytest.raises(api.BadInput, match=r"Row 2: the job does not have this question .* Row 9:"):
        review.apply(task, sheet)
    save(sheet, [{"Row": "2.0", "Answer": "odd"}])
    assert review.apply(task, sheet)["undecided"] == 1
    (tmp_path / "rows.csv").write_text("n,note\n" + "".join(f"{n},-\n" for n in range(5, -1, -1)))
    with pytest.raises(api.BadInput, match="the table has changed"):
        review.apply(task, sheet)


def test_a_sample_measures_accuracy_and_corrects_what_it_finds(run, review, command, tmp_path):
    task, sheet = (
        write_task(tmp_path, rows=10, lead=2, max_rounds=2, max_undecided=0.5),
        tmp_path / "sheet.csv",
    )
    with ModelServer(contested) as server:
        run(task, voters(server))
    drawn = review(task, sheet, sample=50)
    assert (drawn["undecided"], drawn["sampled"]) == (2, 8)
    assert review(task, sheet, sample=50) == drawn
    lines = read(sheet)
    assert [line["n"] for line in lines if line["candidates"] or line["answer"]] == ["1", "3"]

    answered = [line | {"answer": ["even", "odd"][int(line["n"]) % 2]} for line in lines]
    save(sheet, answered[:-1])
    part = review.apply(task, sheet)
    assert (part["accuracy"], part["unanswered"], part["corrected"]) == (None, 1, [5])
    assert review(task, tmp_path / "rest.csv")["sampled"] == 1
    save(sheet, answered)
    whole = review.apply(task, sheet)
    assert (whole["checked"], whole["accuracy"]) == (8, 7 / 8)
    assert whole["accuracy_interval"] == pytest.approx([0.4735, 0.9968], abs=1e-4)

    final = run(task, voters(server))
    assert column(final.out, "answer") == ["even", "odd"] * 5
    assert [number for number, row in enumerate(final.rows) if row["status"] == "resolved"] == [1, 3, 4]
    assert (final.data["accuracy"], "Accuracy, measured on a sample of 8: 87.5%" in final.text) == (
        7 / 8,
        True,
    )
    [sample] = command("audit", final.task, "--answers", final.out, "--json").json()["samples"]
    assert sample["accuracy"] == 7 / 8

    again = run(task, voters(server), fresh=True)
    assert (again.outcome, column(again.out, "answer")) == ("done", ["even", "odd"] * 5)


def test_a_workbook_goes_out_and_comes_back(run, review, session, anvil_url, tmp_path):
    def script(request):
        return json.dumps({"day": f"2026-03-0{1 + (request.body['model'] == 'c')}", "sum": row_of(request)})

    fields = {"day": "date", "sum": "number"}
    keys = {
        "choices": None,
        "fields": fields,
        "prompt": "Row {n} {note}",
        "input": "rows.xlsx",
        "sheet": "March",
    }
    task = write_task(tmp_path, **keys, lead=2, max_rounds=2, max_undecided=1)
    book = openpyxl.Workbook()
    table = book.create_sheet("March")
    for cells in (["n", "note"], [7, "é"], [8, "x"]):
        table.append(cells)
    table["A2"].number_format = "000"
    book.save(tmp_path / "rows.xlsx")
    sheet, out = tmp_path / "sheet.xlsx", tmp_path / "out.xlsx"
    with ModelServer(script) as server:
        run(task, voters(server), out=out)

    review(task, sheet)
    book = openpyxl.load_workbook(sheet)
    assert [cell.value for cell in book.active[1]] == ["row", "n", "note", "candidates", "day", "sum", "key"]
    book.active["E2"], book.active["E3"] = "3/4/2026", "null"
    book.active["F2"], book.active["F3"] = "146,5", "12,125"
    book.save(sheet)
    faults = r"Row 1: '3/4/2026' is not an answer to 'day'.* Row 2: '12,125' could be thousands or decimals"
    with pytest.raises(api.BadInput, match=faults):
        review.apply(task, sheet)
    book.active["F2"] = book.active["F3"] = None
    book.active["E2"] = openpyxl.utils.datetime.from_ISO8601("2026-03-04")
    book.active["E2"].number_format = "m/d/yy"
    book.save(sheet)
    assert review.apply(task, sheet)["undecided"] == 0

    final = run(task, voters(server), out=out)
    assert (final.data["audit_ok"], final.data["kept"]) == (True, None)
    _, first, second = openpyxl.load_workbook(out).active.iter_rows(max_col=5, values_only=True)
    assert (first[0], str(first[2])[:10], *first[3:]) == ("007", "2026-03-04", 7, "resolved")
    assert (second[2] or None, *second[3:]) == (None, 8, "resolved")

    gold, where = tmp_path / "gold.csv", ["--home", session.home.path, "--rpc", anvil_url]
    assert invoke("task", "report", final.task, "--gold", gold, "--json", *where).json()["resolved"] == 2
    assert read(gold) == [
        {"id": "row 1", "day": "2026-03-04", "sum": ""},
        {"id": "row 2", "day": "null", "sum": ""},
    ]
    cases = read_gold(gold, load_task(task, session.store).kind, 2)
    assert [(case.question.step, case.right) for case in cases] == [(0, b"2026-03-04"), (2, b"null")]
