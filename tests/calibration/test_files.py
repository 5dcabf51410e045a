"""The tables that `calibrate` and `tune` read, and the files that they write."""

from pathlib import Path

import pytest


@pytest.mark.parametrize("command", ["calibrate", "tune"])
@pytest.mark.parametrize("name", ["key", "id"])
def test_gold_goes_by_a_chosen_column_and_empty_rows_are_not_asked(desk, command, name):
    desk.write(70)
    rows = "".join(f"same,r{n},{n if n % 10 else ''}\n" for n in range(70))
    (desk.folder / "rows.csv").write_text("id,key,text\n" + rows)
    desk.gold.write_text(desk.gold.read_text().replace("id,", f"{name},"))
    words = ["--rounds", 2] if command == "calibrate" else ["--lessons", 0]
    found = desk.json(command, ["a"], "--gold", desk.gold, "--id-column", "key", *words)
    if command == "calibrate":
        assert len({request.prompt for request in desk.server.requests}) == 63
    else:
        assert 25 <= found["gate_rows"] < 63


@pytest.mark.parametrize(
    ("command", "name", "words"),
    [("calibrate", "mine.png", ["--rounds", 2, "--plot"]), ("tune", "mine.yaml", ["--lessons", 0, "--out"])],
)
def test_an_old_file_is_kept(desk, command, name, words):
    desk.write(60)
    (file := desk.folder / name).write_text("precious")
    found = desk.json(command, ["a", "b"], "--gold", desk.gold, *words, file)
    assert Path(found["kept"]).read_bytes() == b"precious" != file.read_bytes()
