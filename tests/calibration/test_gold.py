from contextlib import closing

import pytest

from vagusmaker.errors import BadInput
from vagusmaker.evidence.embedded import EmbeddedStore
from vagusmaker.kinds.hanoi import Hanoi
from vagusmaker.kinds.rows import Rows
from vagusmaker.tables.writer import write_records
from vagusmaker_agents.calibration.cases import read_gold
from vagusmaker_agents.grader import best_move, true_state

ROWS = "id,text\na,one\nb,two\nc,three\nd,four\n"


@pytest.fixture
def read(tmp_path):
    def read(gold, rows=ROWS, least=1, **settings):
        (tmp_path / "rows.csv").write_text(rows)
        if gold:
            (tmp_path / "gold.csv").write_text(gold)
        settings = settings or {"prompt": "{text}", "choices": ["yes", "no"]}
        kind = Rows.from_settings({"input": "rows.csv"} | settings, tmp_path, store)
        return [
            (kind.prompt(each.question), each.right) for each in read_gold(tmp_path / "gold.csv", kind, least)
        ]

    with closing(EmbeddedStore(tmp_path)) as store:
        yield read


def test_answers_match_choices_as_replies_do(read):
    gold = "\ufeffMy labels\r\n\r\nAnswer;ID\r\nYES.;c\r\n;b\r\n no ; a\r\n"
    assert read(gold) == [("one", b"no"), ("three", b"yes")]


def test_rows_are_named_by_number_without_an_id_column_or_on_request(read):
    assert read("id,answer\n2,yes\n", rows="text\none\ntwo\n") == [("two", b"yes")]
    assert read("id,answer\n2.0,yes\n", rows="id,text\n2,two\n") == [("two", b"yes")]
    assert read("id,answer\nrow 2,yes\n") == [("two", b"yes")]


@pytest.mark.parametrize(
    ("gold", "rows", "message"),
    [
        ("a,yes\nx,no\n2,no\n", ROWS, "the ids 'x', '2', which no row"),
        ("a,yes\nb,no\na,no\n", ROWS, "more than one answer for the id 'a'"),
        ("a,yes\nrow 1,no\n", ROWS, "names one row twice"),
        ("a,yes\n", ROWS + "a,five\n", "more than one row with the id 'a'"),
        ("a,yes\nb,yess\n", ROWS, "id 'b': 'yess' is not an answer to this task; did you mean 'yes'"),
        ("a,yes\nb,\n", ROWS, "1 usable answers, and at least 3 are needed; label 2 more"),
    ],
)
def test_faults_say_which_or_how_much(read, gold, rows, message):
    with pytest.raises(BadInput, match=message):
        read("id,answer\n" + gold, rows, least=3)


def test_gold_gives_the_previous_answer(read):
    chain = {"prompt": "{previous}+{text}", "pattern": "(.+)", "initial": "0"}
    long = "9" * 40
    assert read(f"id,answer\na,{long}\nb,3\nd,10\n", **chain) == [
        ("0+one", long.encode()),
        (f"{long}+two", b"3"),
    ]
    assert read("id,answer,previous\nd,10,6\n", **chain) == [("6+four", b"10")]


def test_skipped_rows_keep_their_numbers_and_their_labels_are_left_out(read):
    rows = "n,text\n1,\n2,two\n3, \n4,four\n5,\n"
    assert read("id,answer\n1,no\n2,yes\nrow 4,no\n5,no\n", rows) == [("two", b"yes"), ("four", b"no")]
    chain = {"prompt": "{previous}+{text}", "pattern": "(.+)", "initial": "0"}
    assert read("id,answer\n2,2\n4,6\n", rows, **chain) == [("0+two", b"2"), ("2+four", b"6")]


def test_gold_that_does_not_count_blank_rows_is_refused(read):
    assert read("id,answer\n3,yes\n", "text\none\n\nthree\n") == [("three", b"yes")]
    with pytest.raises(BadInput, match=r"row 2 of .* is blank"):
        read("id,answer\n1,no\n2,yes\n", "text\none\n\nthree\n")


@pytest.mark.parametrize(
    ("gold", "message"),
    [
        ("key,answer\na,yes\n", "no column 'id'.*--id-column NAME$"),
        ("id,label\na,yes\n", "no column 'answer'; use that name for"),
        ("a,yes\nb,no\n", "the header is missing"),
    ],
)
def test_a_missing_column_has_a_cure_that_exists(read, gold, message):
    with pytest.raises(BadInput, match=message):
        read(gold)


def test_an_exported_answer_that_looks_like_a_formula_reads_back(read, tmp_path):
    write_records(tmp_path / "gold.csv", ["id", "answer"], [["a", "-x+1"], ["b", "'quoted'"]])
    assert read(None, prompt="{text}", pattern="(.+)") == [("one", b"-x+1"), ("two", b"'quoted'")]


@pytest.mark.parametrize("disks", [1, 4, 5])
def test_hanois_sampled_states_lie_on_the_true_path(disks):
    hanoi = Hanoi(disks)
    state = hanoi.start()
    for step in range(hanoi.steps):
        assert true_state(hanoi, step) == state
        state = hanoi.next_state(step, state, best_move(state))
