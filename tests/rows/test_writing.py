import csv
import json

import pytest

from tests.support.tables import write_answers
from vagusmaker.errors import BadInput
from vagusmaker.tables.writer import check_output, write_records

YES = {"answer": "yes", "status": "confirmed", "votes_for": 3, "votes_against": 1, "task": 7, "step": 0}


def read_csv(path, delimiter=","):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file, delimiter=delimiter))


@pytest.mark.parametrize(("name", "delimiter"), [("out.csv", ","), ("out.TSV", "\t")])
def test_every_row_and_column_is_written_in_order(make_task, tmp_path, name, delimiter):
    kind = make_task(data='Title\nid;text;note\n007;" a\nb ";x\n2;c\n').kind
    write_answers(kind, tmp_path / name)
    assert read_csv(tmp_path / name, delimiter) == [
        [
            "id",
            "text",
            "note",
            "answer",
            "status",
            "votes_for",
            "votes_against",
            "task",
            "step",
            "candidates",
            "reason",
        ],
        ["007", " a\nb ", "x", "yes", "confirmed", "3", "1", "7", "0", "", ""],
        ["2", "c", "", "", "pending", *[""] * 6],
    ]


def test_json_values_keep_their_types_and_digits(make_task, tmp_path):
    line = '{"text": "=a", "n": 0.10000000000000000001, "tags": [1, {"é": null}], "no": null, "s": "7"'
    kind = make_task(data=line + "}\n", name="in.jsonl").kind
    write_answers(kind, tmp_path / "out.jsonl")
    ours = f', {json.dumps(YES)[1:-1]}, "candidates": null, "reason": null}}\n'
    assert (tmp_path / "out.jsonl").read_text(encoding="utf-8") == line + ours


def test_clashing_names_lose_nothing(make_task, tmp_path):
    kind = make_task(data="text,answer,input_answer,Status,x,x,x_2,Reason\na,b,c,d,e,f,g,h\n").kind
    write_answers(kind, tmp_path / "out.jsonl")
    assert json.loads((tmp_path / "out.jsonl").read_text()) == {
        **{"text": "a", "input_input_answer": "b", "input_answer": "c", "input_Status": "d"},
        **{"x": "e", "x_3": "f", "x_2": "g", "Reason": "h"},
        **YES,
        **{"candidates": None, "reason_2": None},
    }


def test_no_formulas_but_numbers_stay(tmp_path):
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\tx", "\r=1", "\n=1", "\uff1d1", "-1\n=2", "-e1"]
    plain = ["-12.5", "+3", "-1,5", "-1e-9", "-5%", "-", "a=b", ""]
    write_records(tmp_path / "out.csv", formulas + plain, [formulas + plain])
    assert read_csv(tmp_path / "out.csv") == [["'" + cell for cell in formulas] + plain] * 2


def test_a_limited_task_writes_only_its_rows(make_task, tmp_path):
    kind = make_task(limit=1).kind
    write_answers(kind, tmp_path / "out.csv")
    assert [row[0] for row in read_csv(tmp_path / "out.csv")] == ["id", "a"]


@pytest.mark.parametrize(
    "data",
    ["id,text\na,good\nb,bad\nc,more\n", "id,text\nb,bad\na,good\n", "id,text\nx,good\ny,bad\n", "", None],
)
def test_the_output_is_of_the_table_as_it_was_read(make_task, tmp_path, data):
    kind = make_task().kind
    if data is None:
        kind.table_origin.path.unlink()
    else:
        kind.table_origin.path.write_text(data)
    write_answers(kind, tmp_path / "out.csv")
    assert [row[:3] for row in read_csv(tmp_path / "out.csv")[1:]] == [["a", "good", "yes"], ["b", "bad", ""]]


@pytest.mark.parametrize("data", ["id,text\na,good\nb,BAD\n", "text\ngood\n", "text\ngood\nbad\nmore\n"])
def test_another_table_is_refused(make_task, save, data):
    with pytest.raises(BadInput, match="has changed since the task was made"):
        make_task().kind.table_origin.with_file(save("other.csv", data))


def test_the_path_of_a_kept_output_is_returned(make_task, save):
    kind = make_task().kind
    assert write_answers(kind, save("out.csv", "earlier")).read_text() == "earlier"


def test_the_input_and_task_file_are_never_overwritten(make_task, tmp_path):
    task = make_task()
    source = task.kind.table_origin.path
    (tmp_path / "soft.csv").symlink_to(source)
    (tmp_path / "hard.csv").hardlink_to(source)
    (tmp_path / "task.csv").symlink_to(task.path)
    for name in ("in.csv", "evidence/../in.csv", "none/../in.csv", "soft.csv", "hard.csv", "task.csv"):
        with pytest.raises(BadInput, match="would overwrite"):
            write_answers(task.kind, tmp_path / name, task.inputs)


def test_an_unwritable_output_is_refused_beforehand(tmp_path):
    (tmp_path / "folder.csv").mkdir()
    for name, message in [
        ("a.xls", "end its name"),
        ("none/a.csv", "No such"),
        ("folder.csv", "not a file"),
    ]:
        with pytest.raises(BadInput, match=message):
            check_output(tmp_path / name)


def test_replacing_keeps_permissions_and_links(save, tmp_path):
    private = save("private.csv", "old")
    private.chmod(0o600)
    (tmp_path / "link.csv").symlink_to(private)
    write_records(tmp_path / "link.csv", ["a"], [[1]])
    assert (read_csv(private), private.stat().st_mode & 0o777) == ([["a"], ["1"]], 0o600)
