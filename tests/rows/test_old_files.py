"""Writing a table never loses what an old file of that name held."""

import pytest

from vagusmaker.errors import VagusError
from vagusmaker.files import output_file
from vagusmaker.tables.writer import write_records

HEADER = ["text", "answer", "status"]
HALF = [["good", "yes", "confirmed"], ["two\nlines", None, "pending"]]
WHOLE = [["good", "yes", "confirmed"], ["two\nlines", "no\nnever", "confirmed"]]


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".jsonl"])
@pytest.mark.parametrize(
    ("old", "new", "is_kept"),
    [
        (WHOLE, WHOLE, False),
        (HALF, WHOLE, False),
        (WHOLE[:1], WHOLE, False),
        (WHOLE, HALF, True),
        (WHOLE, WHOLE[:1], True),
        ([WHOLE[0], ["two\nlines", "typed by a person", "pending"]], WHOLE, True),
        ([["pending", "yes", "confirmed"]], WHOLE, True),
    ],
)
def test_an_old_table_is_kept_only_if_a_cell_would_be_lost(tmp_path, suffix, old, new, is_kept):
    out = tmp_path / f"out{suffix}"
    assert write_records(out, HEADER, old) is None
    before = out.read_bytes()
    kept = write_records(out, HEADER, new)
    assert kept == (tmp_path / f"out.old-1{suffix}" if is_kept else None)
    assert [path.read_bytes() for path in tmp_path.iterdir() if path != out] == [before] * is_kept


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl"])
@pytest.mark.parametrize(
    "content", [b"my notes", b"\xff\xfe", b'"never closed', b"[1]\n", b"text,mine\r\ngood,x\r\n", b"a\nb,c\n"]
)
def test_an_unrelated_file_is_kept(save, name, content):
    assert write_records(save(name, content), HEADER, WHOLE).read_bytes() == content


def test_a_kept_file_never_replaces_an_earlier_one(save):
    kept = [write_records(save("out.csv", text), HEADER, WHOLE) for text in ("first", "second")]
    assert [path.read_text() for path in kept] == ["first", "second"]


@pytest.mark.parametrize(
    ("old", "is_kept"), [("1\n", False), ("1\n23\n", False), ("1\n2", True), ("9\n", True)]
)
def test_any_other_file_may_only_gain_lines(save, old, is_kept):
    with output_file(save("out.txt", old)) as output:
        output.draft.write_text("1\n23\n")
    assert (output.kept and output.kept.read_text()) == (old if is_kept else None)


def test_a_failed_write_leaves_the_old_file_alone(save, tmp_path):
    with pytest.raises(VagusError, match="No space"), output_file(save("out.txt", "old")):
        raise OSError(28, "No space left on device")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out.txt", "old")]
