"""Rows that nobody is asked about: empty ones, totals and units."""

import json
import random

import pytest

from tests.support.tables import write_answers
from vagusmaker.errors import BadInput
from vagusmaker.evidence.store import EvidenceInvalid
from vagusmaker.kinds.base import Question
from vagusmaker.kinds.registry import load_kind, put_spec
from vagusmaker.kinds.rows import Rows
from vagusmaker.protocol.answers import to_word

ASK = "prompt: 'Label: {text}'\nchoices: [yes, no]\n"
GAPS = "id,text\n1,\n2,good\n3, \t\n4,bad\n5,\n"


def ids(kind, path):
    return [name for step, name in kind.table_origin.with_file(path).row_ids() if step is not None]


def asked(kind):
    return {
        kind.table_origin.row_number(step): kind.table_origin.cells(step)["text"]
        for step in range(kind.steps)
    }


def test_a_row_with_empty_prompt_cells_is_skipped_in_the_output(make_task, tmp_path):
    kind = make_task(data=GAPS).kind
    assert (asked(kind), kind.table_origin.skipped) == ({2: "good", 4: "bad"}, 3)
    write_answers(kind, tmp_path / "out.csv")
    assert [line.rstrip(",") for line in (tmp_path / "out.csv").read_text().splitlines()[1:]] == [
        "1,,,skipped",
        "2,good,yes,confirmed,3,1,7,0",
        "3, \t,,skipped",
        "4,bad,,pending",
        "5,,,skipped",
    ]


def test_one_filled_prompt_cell_is_enough(make_task):
    assert make_task("prompt: '{id} {text}'\nchoices: [a, b]\n", GAPS).kind.table_origin.skipped == 0


def test_a_sequential_task_passes_over_a_skipped_row(make_task):
    kind = make_task("prompt: '{previous}+{text}'\npattern: '(.+)'\ninitial: 0\n", GAPS).kind
    assert [kind.prompt(Question(step, to_word(b"1"))) for step in range(kind.steps)] == ["0+good", "1+bad"]


def test_a_limit_counts_skipped_rows(make_task):
    kind = make_task(data=GAPS, limit=3).kind
    assert (asked(kind), kind.table_origin.skipped) == ({2: "good"}, 2)
    with pytest.raises(BadInput, match="raise --limit"):
        make_task(data=GAPS, limit=1)


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("in.csv", 'text\na\n\n""\nb\n\n\n'),
        ("in.jsonl", '{"text": "a"}\n\n{"text": null}\n{}\n{"text": "b"}\n'),
    ],
)
def test_an_empty_cell_of_a_lone_column_is_a_row(make_task, name, data):
    kind = make_task(data=data, name=name).kind
    assert (asked(kind), kind.table_origin.skipped) == ({1: "a", 4: "b"}, 2)


def test_the_spec_alone_maps_steps_to_rows(make_task, store):
    chance = random.Random(1)
    texts = [""] * 20 + [chance.choice(["", f"t{n}"]) for n in range(3000)] + ["last"] * 20
    data = "".join(json.dumps({"text": text}) + "\n" for text in texts)
    kind = load_kind(store, put_spec(store, make_task(data=data, name="in.jsonl").kind))
    assert asked(kind) == {number: text for number, text in enumerate(texts, 1) if text}


def test_a_table_with_nothing_to_skip_is_the_same_request_as_in_the_first_release(make_task, store):
    assert (
        put_spec(store, make_task().kind, leave_out="unwrap")
        == "bafyreihha47f5j5cvhxaplpr7vxh5wjh3lkc65x4thveqcpuxyevfjyfli"
    )


def test_a_spec_of_the_first_release_keeps_its_empty_steps(make_task, save, store):
    spec = make_task("prompt: '{id}{text}'\nchoices: [a, b]\n", GAPS).kind.spec()
    kind = Rows.from_spec(spec, store)
    assert ids(kind, save("old.csv", GAPS)) == ["1", "2", "3", "4", "5"]
    lone = Rows.from_spec(make_task(data="text\na\nb\n").kind.spec(), store)
    assert ids(lone, save("old.csv", "text\na\n\nb\n")) == ["1", "3"]


def test_a_spec_cannot_skip_rows_past_its_end(make_task, store):
    with pytest.raises(EvidenceInvalid, match="skips a row that the table does not have"):
        Rows.from_spec(make_task().kind.spec() | {"skipped": b"\x08"}, store)


@pytest.mark.parametrize(
    ("data", "number"),
    [
        ("text,cost\nsoup,4\ntea,2\nTotal,6\n", 3),
        ('id,text,cost\n1,soup,4\n,TOTAL:,"$1,204.00"\nSource: the till,,\n', 2),
        ("id,text\n1,soup\nTotal,1 review\n", 2),
        ("text,cost\na,1\nSubtotal,1\nb,2\nc,3\nd,4\n", 2),
        ("text\nsoup\nTotal: 1\n", 2),
        ("text,weight\n(name),(kg)\nsoup,4\n", 1),
        ("text,cost\n-,EUR\nsoup,4.50\n", 1),
    ],
)
def test_a_total_or_row_of_units_is_asked_only_on_request(make_task, data, number):
    with pytest.raises(BadInput, match=rf"row {number} \(.*looks like .*totals_and_units: skip"):
        make_task(data=data)
    kind = make_task(ASK + "totals_and_units: skip\n", data).kind
    assert number not in asked(kind)
    assert [note.split()[:2] for note in kind.table_origin.notes] == [["Row", str(number)]]
    assert number in asked(make_task(ASK + "totals_and_units: ask\n", data).kind)


def test_a_total_with_empty_prompt_cells_is_named_and_stops_nothing(make_task):
    kind = make_task(data="id,text,cost\n1,soup,4\nTotal,,4\n").kind
    assert list(kind.table_origin.notes) == ["Row 2 ('Total, 4') looks like a total, and is skipped."]


@pytest.mark.parametrize(
    "data",
    [
        "text,stars\ngood,5\nTotal rubbish,1\n",
        "id,text,cost\n1,Shell,40\n2,Total,45\n",
        "text,cost\nShell,1\nTotal,45\nBP,2\nEsso,3\nAral,4\n",
        "text\npartial\ntotal\n",
        "text,cost\n(none),4\nsoup,5\n",
        "text\nm\nkg\n",
    ],
)
def test_data_is_not_taken_for_a_total_or_units(make_task, data):
    assert make_task(data=data).kind.table_origin.skipped == 0
