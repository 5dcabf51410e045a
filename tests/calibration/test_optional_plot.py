"""`calibrate` where matplotlib is not installed."""

import json
import sys

import pytest

from vagusmaker.errors import BadInput


@pytest.fixture(autouse=True)
def no_matplotlib(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)


def test_everything_but_the_plot_is_done(desk):
    desk.write(20)
    result = desk.invoke("calibrate", ["a"], "--gold", desk.gold, "--rounds", 2, "--json")
    found = json.loads(result.stdout)
    assert found["settings"]
    assert found["plot"] is None
    assert sum("pip install '.[plot]'" in line for line in result.stderr.splitlines()) == 1


def test_a_plot_that_is_asked_for_is_refused_before_any_call(desk):
    desk.write(20)
    with pytest.raises(BadInput, match=r"matplotlib is not installed.*\[plot\]"):
        desk.invoke("calibrate", ["a"], "--plot", desk.folder / "plot.png")
    assert not desk.server.requests
