import json
import re
import sqlite3
import threading
from contextlib import closing

import pytest
import yaml

from tests.support.model_server import completion, failure
from vagusmaker.errors import BadInput, Paused
from vagusmaker_runner.calibration.off_chain import off_chain

pytestmark = pytest.mark.slow


def calibrate(desk, models, *words):
    return desk.json("calibrate", models, "--rounds", 2, *words)


def test_the_settings_make_a_task_file_that_the_planner_accepts(desk):
    desk.write(30)
    desk.chance = lambda model, prompt: 0.4 if model == "coin" else 0.95
    result = desk.invoke("calibrate", ["a", "b", "coin"], "--gold", desk.gold, "--rounds", 2, "--json")
    found = json.loads(result.stdout)

    assert result.stderr.startswith("Cost: 180 model calls")
    assert found["calls"] == len(desk.server.requests) == 180
    assert found["team"] == ["a", "b"]
    assert [voter["error_rate"] > 0.3 for voter in found["voters"]] == [False, False, True]
    assert (desk.home / "samples" / "task.png").read_bytes().startswith(b"\x89PNG")
    desk.task.write_text(desk.task.read_text() + yaml.safe_dump(found["settings"]))
    with off_chain(desk.task) as task:
        assert task.plan(2).lead == found["settings"]["lead"]


def test_max_calls_holds_across_runs_and_no_sample_is_paid_for_twice(desk):
    desk.write(30)
    for _ in range(2):
        with pytest.raises(Paused, match="after 5 steps, and a report needs 20"):
            calibrate(desk, ["a"], "--max-calls", 10)
        assert len(desk.server.requests) == 10
    assert not calibrate(desk, ["a"], "--max-calls", 50)["complete"]
    assert len(desk.server.requests) == 50
    assert calibrate(desk, ["a"])["complete"]
    assert len({request.body["seed"] for request in desk.server.requests}) == len(desk.server.requests) == 60


def test_later_rows_do_not_spend_the_calls_that_a_slow_row_still_needs(desk):
    spent = threading.Event()

    def script(request):
        if request.number == 44:
            spent.set()
        if request.number == 0:
            spent.wait(1)
            return "maybe"
        return desk.answer(request)

    desk.write(30)
    desk.server.script = script
    assert not calibrate(desk, ["a"], "--max-calls", 45)["complete"]
    assert len(desk.server.requests) == 45


def test_an_outage_pauses_and_names_the_voter_and_keeps_the_samples(desk):
    desk.write(20)
    desk.server.script = lambda request: failure(401) if request.number >= 15 else desk.answer(request)
    with pytest.raises(Paused, match=r"voter a .* are kept"):
        calibrate(desk, ["a"])
    desk.server.script = desk.answer
    assert calibrate(desk, ["a"])["calls"] == 25


def test_samples_are_asked_for_again_when_what_shapes_them_changes(desk):
    desk.write(3)
    desk.chance = lambda *_: 0
    calls = [calibrate(desk, ["a"], "--gold", desk.gold, *words)["calls"] for words in ([], [], ["--fresh"])]
    assert calls == [6, 0, 6]
    for old, new in [("bounty", "temperature: 1\nbounty"), ("Row", "Now Row")]:
        desk.task.write_text(desk.task.read_text().replace(old, new))
        assert calibrate(desk, ["a"], "--gold", desk.gold)["calls"] == 6


def test_a_newer_store_is_refused(desk):
    desk.write(3)
    (desk.home / "samples").mkdir(parents=True)
    with closing(sqlite3.connect(desk.home / "samples" / "replies.sqlite")) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(BadInput, match="newer VagusMaker"):
        calibrate(desk, ["a"])


def test_red_flags_are_counted_by_reason_and_a_tight_limit_is_raised(desk):
    desk.write(2)
    desk.server.script = lambda request: completion("ye", "length") if request.number % 4 else "maybe"
    (voter,) = calibrate(desk, ["a"])["voters"]
    assert voter["red_flags"] == {"too long": 0.75, "malformed": 0.25}
    assert (voter["error_rate"], voter["abstention_rate"], voter["max_tokens"]) == (None, 1, 1500)


def test_hanoi_needs_no_gold(desk):
    def follow_the_strategy(request):
        pegs = json.loads(request.prompt.rpartition("Current state: ")[2])
        source = next(number for number, peg in enumerate(pegs) if 1 in peg)
        target = (source + 1) % 3
        if "Previous move: [1," in request.prompt:
            others = sorted({0, 1, 2} - {source}, key=lambda number: min(pegs[number], default=99))
            source, target = others
        pegs[target].append(disk := pegs[source].pop())
        return f"move = [{disk}, {source}, {target}]\nnext_state = {pegs}"

    desk.task.write_text("kind: hanoi\ndisks: 20\nbounty: 8000\n")
    desk.server.script = follow_the_strategy
    found = calibrate(desk, ["a"], "--rows", 20)
    assert (found["basis"], found["voters"][0]["error_rate"]) == ("gold", 0)
    assert len({request.prompt for request in desk.server.requests}) == 20
    assert found["settings"]["lead"] > 10


def test_a_chain_without_gold_goes_on_from_the_commonest_answer(desk):
    desk.write(
        5, "kind: rows\ninput: rows.csv\nprompt: '{previous}+{text}'\npattern: (.+)\ninitial: 7\nbounty: 1"
    )
    desk.server.script = lambda request: str(sum(map(int, re.findall(r"\d+", request.prompt))))
    assert calibrate(desk, ["a"])["basis"] == "agreement"
    assert desk.server.requests[-1].prompt == "13+4"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--price", "cheap"], "not a price"),
        (["--price", "aa=1/2"], "did you mean 'a'"),
        (["--plot", "plot.txt"], "end its name"),
        (["--plot", "no-such-folder/plot.png"], "cannot write"),
    ],
)
def test_bad_options_are_refused_before_any_call(desk, words, message):
    desk.write(20)
    with pytest.raises(BadInput, match=message):
        calibrate(desk, ["a"], *words)
    assert not desk.server.requests
