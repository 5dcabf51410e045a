import pytest

from vagusmaker.errors import BadInput
from vagusmaker.tables import lines, reader
from vagusmaker.tables.reader import read_table
from vagusmaker.tables.writer import write_records

ROWS = [["1", "Good, cheap; hot"], ["2", 'Un "café"\n好']]
CLEAN = 'id,text\n1,"Good, cheap; hot"\n2,"Un ""café""\n好"\n'
SEMICOLONS = 'id;text\n1;"Good, cheap; hot"\n2;"Un ""café""\n好"\n'
JSON_LINES = '{"id": 1, "text": "Good, cheap; hot"}\n{"text": "Un \\"caf\\u00e9\\"\\n好", "id": 2}\n'

SAVED = {
    "clean.csv": CLEAN,
    "byte-order-mark.csv": "\ufeff" + CLEAN,
    "crlf.csv": CLEAN.replace("\n", "\r\n"),
    "cr.csv": CLEAN.replace("\n", "\r"),
    "semicolons.csv": SEMICOLONS,
    "sep-line.csv": "sep=;\n" + SEMICOLONS,
    "title.csv": '"Reviews" of March; all; final\n\n' + CLEAN,
    "padded-title.csv": "Reviews, March;\n;\n" + SEMICOLONS,
    "blank-rows.csv": "\n" + CLEAN.replace("\n2", "\n,\n \n2") + "\n\n",
    "header-again.csv": CLEAN.replace("\n2", "\nid,text\n2"),
    "header-case.csv": CLEAN.replace("id,text", "ID ,Text"),
    "spaced.csv": CLEAN.replace(',"', ', "').replace(",text", ', "text"'),
    "trailing-delimiter.csv": CLEAN.replace('"\n2', '",\n2').replace("text", "text,"),
    "fenced.csv": f"```csv\n{CLEAN}```\n",
    "tabs.tsv": 'id\ttext\n1\tGood, cheap; hot\n2\t"Un ""café""\n好"',
    "clean.jsonl": JSON_LINES,
    "windows.JSONL": "\ufeff" + JSON_LINES.replace("\n", "\r\n\r\n"),
}


@pytest.mark.parametrize("name", SAVED)
def test_files_as_people_save_them_read_alike(save, name):
    table = read_table(save(name, SAVED[name]), ["id", "text"])
    assert list(table.select(["id", "text"])) == ROWS
    assert (table.size, len(table.columns)) == (2, 2)


@pytest.mark.parametrize(
    ("name", "content", "texts"),
    [
        ("one-column.csv", 'text\nGood, cheap\n"a; b"\ntext\n', ["Good, cheap", "a; b", "text"]),
        ("decimal-commas.csv", "text;cost\nGood, hot, cheap;1,5\n", ["Good, hot, cheap"]),
        ("raw.tsv", 'id\ttext\n1\t"Great" food\n2\t"odd\n3\tend\n', ['"Great" food', '"odd', "end"]),
        ("short-row.csv", "id,text\n1\n2,b\n", ["", "b"]),
        ("odd.jsonl", '{"text": 1.50}\n{"text": [true, null]}\n{"id": 3}\n', ["1.50", "[true, null]", ""]),
    ],
)
def test_cells_stay_as_typed(save, name, content, texts):
    assert [text for (text,) in read_table(save(name, content), ["text"]).select(["text"])] == texts


REFUSED = [
    ("a.csv", "id,text\n1,café\n".encode("cp1252"), "save it as UTF-8"),
    ("a.csv", "id,text\n1,a\n".encode("utf-16"), "save it as UTF-8"),
    ("a.csv", "id,text\n1,a\n".encode("utf-16-le"), "as UTF-8"),
    ("a.xlsx", b"PK", "is damaged"),
    ("a.xlsx", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "has a password"),
    *((name, b"PK", "export it as .xlsx") for name in ("a.xls", "a.ods", "a.numbers")),
    ("a.csv", "", "has no header"),
    ("a.csv", "id,text\n", "has no rows"),
    ("a.jsonl", "{}\n", "has no rows; add"),
    ("a.csv", "1,good\n2,bad\n", "If line 1 is data, the header is missing"),
    ("a.tsv", 'text\n"good\nbad\nbad 5"\ngood\n', "line 2: .* closes on line 4"),
    ("a.tsv", 'id\ttext\r\n1\t"good\r\n2\tbad\r\n3\tbad 5"\r\n', "line 2: .* one row or several"),
    ("a.tsv", 'id\ttext\n1\t"Hi"\n2\t"Great" food\n', "line 2: .* could enclose the cell"),
    ("a.tsv", 'id\ttext\n1\t"Hi"\n2\tbad 5" x\n', "line 2: .* could enclose the cell"),
    ("a.tsv", 'id\ttext\n1\t"two\nlines"\n2\t"Great" food\n', "line 3: .* could enclose the cell"),
    ("a.csv", "Title\nid;txet\n1;a\n", "no column 'text'; did you mean 'txet'"),
    ("a.csv", "text,text\na,b\n", "2 columns called 'text'"),
    ("a.csv", "Text\nid,text\n1,a\n", "lines 1 and 2 could both be the header"),
    ("a.csv", "id,text\n\n1,good, cheap\n", "line 3: the row has 3 cells"),
    ("a.csv", 'id,text\n1,a\n2,"open\n3,b\n', "line 3: a quotation mark"),
    ("a.csv", "id,text\n1," + "x" * 100_001, "line 2: a cell is over"),
    ("a.csv", "id,text\n1," + "x" * 200_000, "line 2: a cell is over"),
    ("a.csv", "id,text\n1," + '"x\n",' * 300_000, "line 2: a row is over"),
    ("a.csv", "text" + ",x" * 2_000 + "\n1\n", "over 2,000 columns"),
    ("a.jsonl", '{"text": "a"}\n\n{"text": \n', "line 3: not valid JSON"),
    ("a.jsonl", '[{"text": "a"}]\n', "line 1: not a JSON object"),
    ("a.jsonl", '{"text": "a", "text": "b"}\n', "'text' appears twice"),
    ("a.jsonl", '{"text": "\\ud83d"}\n', "half of a surrogate pair"),
    ("a.jsonl", "[" * 100_000, "nested too deeply"),
]


@pytest.mark.parametrize(("name", "content", "message"), REFUSED, ids=[case[2] for case in REFUSED])
def test_a_faulty_file_is_refused_with_its_cause(save, name, content, message):
    with pytest.raises(BadInput, match=message) as caught:
        read_table(save(name, content), ["text"])
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("header", [["text"], ["id", "text"]])
def test_a_tsv_that_was_written_here_reads_back(tmp_path, header):
    texts = ['"Hi"', '"good', 'bad 5"', "good\nbad\nbad 5", 'a\tb\n"c"\td', '"Great" food']
    write_records(tmp_path / "a.tsv", header, [[text] * len(header) for text in texts])
    assert list(read_table(tmp_path / "a.tsv", ["text"])) == [[text] * len(header) for text in texts]


@pytest.mark.parametrize(
    ("name", "top", "blank"),
    [
        ("a.csv", "text\na\n", "\n"),
        ("a.csv", "id,text\n1,a\n", ",\n"),
        ("a.tsv", "id\ttext\n1\ta\n", "\t\r\n"),
        ("a.jsonl", '{"text": "a"}\n', "\n"),
        ("a.jsonl", '{"text": "a"}\n', "{}\n"),
    ],
)
def test_reading_stops_at_a_flood_of_blank_rows(save, monkeypatch, name, top, blank):
    monkeypatch.setattr(lines, "MAX_BLANK_ROWS", 100)
    assert next(iter(read_table(save(name, top + blank * 100), ["text"])))[-1] == "a"
    with pytest.raises(BadInput, match=r"line 10\d: the file has over 100 blank rows"):
        read_table(save(name, top + blank * 1000), ["text"])


def test_a_file_that_changes_while_it_is_read_is_read_again(save, monkeypatch):
    path, snapshot = save("a.csv", "text\na\n"), reader.TableCopy
    versions = ["Title\nid,text\n1,b\n2,c\n"]

    def copy_while_it_changes(rows):
        if versions:
            path.write_text(versions.pop())
        return snapshot(rows)

    monkeypatch.setattr(reader, "TableCopy", copy_while_it_changes)
    assert list(read_table(path, ["text"])) == [["1", "b"], ["2", "c"]]
    versions[:] = ["text\n" + "a\n" * rows for rows in range(1, 5)]
    with pytest.raises(BadInput, match="keeps changing"):
        read_table(path, ["text"])


def test_a_missing_file_and_a_folder_are_refused(tmp_path):
    with pytest.raises(BadInput, match="No such file"):
        read_table(tmp_path / "none.csv", ["text"])
    with pytest.raises(BadInput, match="is not a file"):
        read_table(tmp_path, ["text"])


def test_too_many_rows_are_refused_unless_limited(save, monkeypatch):
    monkeypatch.setattr(reader, "MAX_ROWS", 3)
    path = save("a.csv", "text\na\nb\nc\nd\n")
    for limit in (None, 4):
        with pytest.raises(BadInput, match="over 3 rows"):
            read_table(path, ["text"], limit)
    assert list(read_table(path, ["text"], 3)) == [["a"], ["b"], ["c"]]


def test_unnamed_columns_and_late_keys_are_kept(save):
    table = read_table(save("a.csv", ",text,,\n0,a\n1,b,note,\n"), ["text"])
    assert (table.columns, list(table)) == (("", "text", ""), [["0", "a", ""], ["1", "b", "note"]])
    table = read_table(save("a.jsonl", '{"text": "a"}\n{"late": "x", "text": "b"}\n'), ["text"])
    assert (table.columns, list(table)) == (("text", "late"), [["a", ""], ["b", "x"]])
