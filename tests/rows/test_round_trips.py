"""What is written comes back as it was, in every format and style."""

from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pytest

from vagusmaker.errors import BadInput
from vagusmaker.tables.dicts import write_dicts
from vagusmaker.tables.lines import NotUtf8
from vagusmaker.tables.reader import read_table
from vagusmaker.tables.writer import VOTE_COLUMNS, Style, write_records
from vagusmaker.tables.written import read_written

OUTPUTS = [
    ("out.csv", Style()),
    ("out.csv", Style(";", True)),
    ("out.csv", Style("|")),
    ("out.tsv", Style(";", True)),
    ("out.jsonl", Style(";", True)),
    ("out.xlsx", Style()),
]
TEXTS = [
    "=1",
    "'=1",
    "'-5",
    "'",
    "",
    " ",
    " é ",
    "007",
    'a,b;c|"d"',
    "a\r\nb\rc",
    "\a\uffff",
    "_x0041_",
    "_x0041\a",
    "```",
]
TYPED = [
    (None, ""),
    (True, "true"),
    (-7, "-7"),
    (10**30, "1" + "0" * 30),
    (Decimal("12.50"), "12.50"),
    (Decimal("1E-7"), "0.0000001"),
    (Decimal("1.00000000000001"), "1.00000000000001"),
    (Decimal("0.10000000000000000001"), "0.10000000000000000001"),
    (date(1900, 1, 1), "1900-01-01"),
    (date(9999, 12, 31), "9999-12-31"),
]


@pytest.mark.parametrize(("name", "style"), OUTPUTS)
@pytest.mark.parametrize("header", [["a"], ["a", "=b"], ["a,b,c;d|e"], ["a,b,c", "d;e;f"]])
def test_every_cell_comes_back_and_writing_again_keeps_no_copy(tmp_path, name, style, header):
    cells = [*((text, text) for text in TEXTS), *TYPED]
    rows = [[cell] * len(header) for cell, _ in cells]
    write_records(tmp_path / name, header, rows, style=style)
    assert list(read_written(tmp_path / name)) == [header, *([text] * len(header) for _, text in cells)]
    assert write_records(tmp_path / name, ["new", *header], ([1, *row] for row in rows)) is None


def test_json_lines_keep_types(tmp_path):
    write_records(
        tmp_path / "a.jsonl", "abc", [[Decimal("1.10"), date(2024, 3, 5), True]], style=Style(";", True)
    )
    assert (tmp_path / "a.jsonl").read_bytes() == b'{"a": 1.10, "b": "2024-03-05", "c": true}\n'


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl", "out.xlsx"])
@pytest.mark.parametrize(
    ("before", "text", "after", "is_kept"),
    [
        ("undecided", "a", "confirmed", False),
        ("undecided", "a", "resolved", False),
        ("undecided", "edited", "resolved", True),
        ("undecided", "a", "pending", True),
        ("confirmed", "a", "resolved", True),
    ],
)
def test_deciding_a_row_keeps_no_copy(tmp_path, name, before, text, after, is_kept):
    header = ["text", "answer", *VOTE_COLUMNS]
    write_records(tmp_path / name, header, [[text, None, before, 3, 3, 1, 0, "x, y", "split"]])
    kept = write_records(tmp_path / name, header, [["a", "x", after, 5, 0, 2, 4, None, None]])
    assert bool(kept) == is_kept


@pytest.mark.parametrize(
    ("name", "saved_as", "encoding", "delimiter", "written"),
    [
        ("a.csv", "utf-8", None, ",", "id,text\r\n1,é\r\n"),
        ("a.csv", "utf-8", "UTF8", ";", "id;text\r\n1;é\r\n"),
        ("a.csv", "utf-8-sig", "utf-8", ";", "\ufeffid;text\r\n1;é\r\n"),
        ("a.csv", "cp1252", "Windows-1252", ";", "\ufeffid;text\r\n1;é\r\n"),
        ("a.txt", "utf-16", "utf-16", "\t", "\ufeffid,text\r\n1,é\r\n"),
    ],
)
def test_an_output_opens_as_its_input_did(save, tmp_path, name, saved_as, encoding, delimiter, written):
    path = save(name, "id,text\n1,é\n".replace(",", delimiter).encode(saved_as))
    table = read_table(path, ["text"], encoding=encoding)
    write_records(tmp_path / "out.csv", table.columns, table, style=table.style)
    assert (tmp_path / "out.csv").read_bytes() == written.encode()


@pytest.mark.parametrize(
    ("saved_as", "encoding", "message"),
    [
        ("cp1252", "ansii", "no encoding called 'ansii'"),
        ("cp1252", "hex", "no encoding called"),
        ("cp1252", "utf-16", "not utf-16 text; correct `encoding`"),
        ("utf-16", "cp1252", "correct `encoding`"),
        ("utf-8-sig", "cp1252", "marked as UTF-8"),
    ],
)
def test_a_wrong_encoding_is_refused(save, saved_as, encoding, message):
    with pytest.raises(BadInput, match=message):
        read_table(save("a.csv", "text\né\n".encode(saved_as)), ["text"], encoding=encoding)


def test_only_the_refusal_for_a_task_names_the_encoding_key(save):
    with pytest.raises(NotUtf8) as caught:
        read_table(save("a.csv", "text\né\n".encode("cp1252")), ["text"])
    assert "`encoding: cp1252`" in caught.value.with_key and "`encoding" not in str(caught.value)


def test_a_data_frames_records_read_as_expected(tmp_path):
    values = [
        *((missing, "") for missing in (None, float("nan"), np.datetime64("NaT", "ns"), Decimal("NaN"))),
        (12.0, "12"),
        (1e16, "10000000000000000"),
        (np.float32(0.1), "0.1"),
        (np.int64(2**62), str(2**62)),
        (np.bool_(True), "true"),
        (Decimal("1.50"), "1.50"),
        (datetime(2024, 3, 5), "2024-03-05"),
        (np.datetime64("2024-03-05T14:07:09", "ns"), "2024-03-05T14:07:09"),
        (np.array([1.5, np.nan]), "[1.5, null]"),
        (float("inf"), "Infinity"),
    ]
    write_dicts(tmp_path / "a.jsonl", ({2024: value} for value, _ in values))
    assert list(read_table(tmp_path / "a.jsonl", ["2024"])) == [[text] for _, text in values]


@pytest.mark.parametrize(
    ("records", "message"),
    [
        (None, "pass a list of dicts"),
        ({"text": ["a"]}, "pass a list of dicts"),
        ([], "no rows"),
        ([{"a": 1}, "text"], "row 2 is 'text', not a dict"),
        ([{1: "a", "1": "b"}], "row 1: two keys"),
        ([{"a": b"x"}], "of type bytes"),
        ([{"a": object()}], "of type object"),
        ([{"a": "\ud800"}], "surrogate"),
    ],
)
def test_records_that_are_no_table_are_refused(tmp_path, records, message):
    with pytest.raises(BadInput, match=message):
        write_dicts(tmp_path / "a.jsonl", records)
    assert not list(tmp_path.iterdir())
