import json
import re
from datetime import date

import openpyxl
import pytest

from vagusmaker.errors import BadInput
from vagusmaker_agents.calibration.cases import read_gold
from vagusmaker_cli.demo.table import SimulatedVoters
from vagusmaker_runner.calibration.off_chain import off_chain

pytestmark = pytest.mark.slow

START = "kind: rows\ninput: rows.csv\nprompt: Row {text}?\nsystem: Be exact.\nbounty: 25\n"
TASK = START + "fields: {half: number, even: boolean}\nexamples: [['Row 1?', {half: 0.5, even: no}]]\n"


def write(desk, rows):
    desk.write(rows, TASK)
    desk.gold.write_text("id,Half,even\n" + "".join(f"r{n},${n / 2:.2f},{n % 2 == 0}\n" for n in range(rows)))


def reply(request, **changes):
    row = int(re.search(r"Row (\d+)\?", request.prompt)[1])
    return json.dumps({"half": row / 2, "even": row % 2 == 0} | changes)


def test_a_row_costs_one_call_a_turn_and_each_field_has_its_figures(desk):
    write(desk, 40)
    desk.server.script = lambda request: reply(request, **{"half": 0} if "7?" in request.prompt else {})
    result = desk.invoke("calibrate", "abc", "--gold", desk.gold, "--rounds", 2, "--json")
    found = json.loads(result.stdout)
    assert "Cost: 240 model calls (rows 40," in result.stderr
    assert (found["rows"], found["steps"], found["calls"], found["expected"]["calls"]) == (40, 80, 240, 120)
    assert [found["fields"][name]["accuracy"] for name in ("half", "even")] == [0.9, 1]
    assert {(each["id"], each["field"]) for each in found["hard_steps"]} == {
        (f"r{n}", "half") for n in (7, 17, 27, 37)
    }
    body = desk.server.requests[0].body
    assert [each["role"] for each in body["messages"]] == ["system", "user", "assistant", "user"]
    assert "response_format" in body

    blind = desk.json("calibrate", "abc", "--rounds", 2, "--rows", 20)
    assert (blind["rows"], blind["steps"], blind["calls"]) == (20, 40, 0)


def test_a_field_that_is_discarded_does_not_sink_the_other(desk):
    write(desk, 20)
    desk.server.script = lambda request: reply(request, half="unclear")
    found = desk.json("calibrate", "a", "--gold", desk.gold, "--rounds", 2)
    assert found["calls"] == 20 * 2 * 4
    assert [found["fields"][name]["undecided"] for name in ("half", "even")] == [1, 0]


def test_an_empty_cell_is_unlabelled_and_a_missing_column_is_named(desk):
    write(desk, 3)
    with off_chain(desk.task) as task:
        desk.gold.write_text("id,even,half\nr0,yes,\nr1,,\nrow 3,null,1.0\n")
        found = [(case.question.step, case.right) for case in read_gold(desk.gold, task.kind, 2)]
        assert found == [(1, b"true"), (4, b"1"), (5, b"null")]
        for gold, message in [
            ("id,even,half\nr0,yes,1\n", "label 1 more rows"),
            ("id,even\nr0,yes\n", "no column 'half'; add a column for each field"),
            ("id,even,half\nr0,yes,some\n", "id 'r0': 'some' is not an answer to 'half'"),
        ]:
            desk.gold.write_text(gold)
            with pytest.raises(BadInput, match=message):
                read_gold(desk.gold, task.kind, 2)


def test_a_workbook_gives_its_dates_and_numbers_whatever_it_shows(desk):
    desk.write(1, START + "fields: {due: date, total: number}\n")
    book = openpyxl.Workbook()
    for row in (["id", "due", "total"], ["r0", date(2026, 3, 4), 12.345]):
        book.active.append(row)
    book.active["B2"].number_format, book.active["C2"].number_format = "dd/mm/yyyy", "0.0"
    book.save(gold := desk.folder / "gold.xlsx")
    with off_chain(desk.task) as task:
        assert [case.right for case in read_gold(gold, task.kind, 1)] == [b"2026-03-04", b"12.345"]


def test_tune_tests_a_lesson_on_whole_rows(desk):
    def script(request):
        if "It failed on these rows" in request.prompt:
            assert "Wrong answer for half: -1" in request.prompt and "for even" not in request.prompt
            return "Divide by two."
        return reply(request, **{} if "Divide" in request.prompt else {"half": -1})

    write(desk, 60)
    desk.server.script = script
    found = desk.json("tune", "a", "--gold", desk.gold, "--lessons", 1)
    assert [lesson["text"] for lesson in found["lessons"]] == ["Divide by two."]
    assert len({request.prompt for request in desk.server.requests}) == found["calls"]
    with off_chain(desk.task.with_name("task.tuned.yaml")) as tuned:
        assert tuned.kind.spec()["examples"] and tuned.kind.steps == 120


def test_simulated_voters_take_a_list_of_choices_with_examples_and_nothing_else(desk):
    desk.write(4, START + "answer: [yes, no]\nerror_rate: 0\nexamples: [['Row 8?', yes]]\n")
    out = desk.folder / "out.csv"
    desk.invoke("run", [], "--simulate", desk.gold, "--out", out, "--chain", "anvil")
    assert [line.split(",")[2] for line in out.read_text().splitlines()[1:]] == ["yes", "no"] * 2
    for task in (TASK, START + "answer: integer\n"):
        desk.write(4, task)
        with pytest.raises(BadInput, match="simulated voters need"):
            SimulatedVoters(desk.task, desk.gold, None)
