"""Damaged tables and task files are read, or refused in one line."""

import random
from collections import Counter
from datetime import date
from decimal import Decimal
from zipfile import ZipFile

import pytest

from vagusmaker.errors import BadInput
from vagusmaker.tables.reader import read_table
from vagusmaker.tables.writer import write_records
from vagusmaker.taskfile import load_task

pytestmark = pytest.mark.slow

TABLES = {
    "in.csv": 'Title\nid,text\n1,"Good, cheap; hot"\n2,"Un ""café""\n好"\n',
    "in.tsv": 'id\ttext\r\n1\t5" wide\r\n2\t"a\tb"\r\n',
    "in.jsonl": '{"id": 1.50, "text": "caf\\u00e9"}\n{"text": [null, {"a": 1e3}], "id": 2}\n',
}
TASK_FILES = {
    "choices": "kind: rows\nbounty: 2.5\ninput: in.csv\nprompt: |\n  {{a}} {text}\nchoices: [yes, 'no']\nk: 4\n",
    "pattern": "kind: rows\nbounty: 9\ninput: in.csv\nprompt: '{text}{previous}'\ninitial: 0\npattern: (\\d{1,3})\n",
}
MARKS = [bytes([byte]) for byte in b"\"'\\,;:|\t\r\n {}[]()&*!?#%-.e09\0\x1b\xff"] + [b"", b"\\ud800"]


def damaged(text, rng):
    data = bytearray(text.encode())
    for _ in range(rng.randint(1, 3)):
        place = rng.randrange(len(data) + 1)
        data[place : place + rng.choice([0, 1, 1, 4])] = rng.choice(MARKS)
    return bytes(data)


def fuzz(text, read):
    rng, outcomes = random.Random(1), Counter()
    for _ in range(300):
        try:
            read(damaged(text, rng))
        except BadInput as refusal:
            assert "\n" not in str(refusal)
            outcomes["refused"] += 1
        else:
            outcomes["read"] += 1
    assert outcomes["refused"] > 10 and outcomes["read"] > 10


@pytest.mark.parametrize("name", TABLES)
def test_a_fuzzed_table_is_refused_at_once_or_gives_every_row_whole(save, name):
    def read(content):
        table = read_table(save(name, content), ["text"])
        try:
            rows = list(table)
        except BadInput as late:
            pytest.fail(f"{content!r} was refused only when its rows were read: {late}")
        assert [len(cells) for cells in rows] == [len(table.columns)] * table.size

    fuzz(TABLES[name], read)


@pytest.mark.parametrize("name", TASK_FILES)
def test_a_fuzzed_task_file_is_refused_or_gives_a_task(save, store, name):
    def read(content):
        assert load_task(save("task.yaml", content), store).kind.steps > 0

    save("in.csv", TABLES["in.csv"])
    fuzz(TASK_FILES[name], read)


def test_a_fuzzed_workbook_is_refused_or_read(tmp_path):
    path = tmp_path / "in.xlsx"
    write_records(path, ["text", "n", "day"], [["a", Decimal("1.50"), date(2024, 3, 5)], ["b", True, None]])
    with ZipFile(path) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist() if "theme" not in name}

    def read(content):
        with ZipFile(path, "w") as archive:
            for name, text in zip(parts, content.split(b"\n\n\n\n"), strict=False):
                archive.writestr(name, text)
        assert list(read_table(path, ["text"]))

    fuzz("\n\n\n\n".join(parts.values()), read)
