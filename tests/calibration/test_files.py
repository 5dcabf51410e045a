"""The tables that `calibrate` and `tune` read, and the files that they write."""

import signal
from pathlib import Path

import pytest

from vagusmaker.taskfile import load_task

pytestmark = pytest.mark.slow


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


def test_ctrl_c_while_the_task_loads_forgets_no_samples(desk, monkeypatch):
    desk.write(20)
    desk.json("calibrate", ["a"], "--rounds", 2)

    def interrupted(*arguments):
        signal.raise_signal(signal.SIGINT)
        return load_task(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr("vagusmaker_runner.calibration.off_chain.load_task", interrupted)
        assert desk.invoke("calibrate", ["a"], "--rounds", 2, "--fresh").exit_code
    assert desk.json("calibrate", ["a"], "--rounds", 2)["calls"] == 0
