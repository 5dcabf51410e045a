import asyncio
import csv
import json
from contextlib import closing

import pytest

from tests.calibration.conftest import TASK
from vagusmaker.errors import BadInput
from vagusmaker_agents.models.base import Reply, TimedReply
from vagusmaker_agents.models.reply_store import ReplyStore
from vagusmaker_agents.models.voters import parse_voter
from vagusmaker_runner.home import Home
from vagusmaker_runner.run.roster import addresses_for, as_stored

pytestmark = pytest.mark.slow


def run(desk, models):
    desk.invoke("run", models, "--out", desk.folder / "out.csv", "--chain", "anvil")


def test_replies_that_run_paid_for_are_not_paid_for_again(desk):
    desk.write(20)
    desk.chance = lambda *_: 1
    run(desk, "abc")
    result = desk.invoke("calibrate", "cab", "--rounds", 2, "--json")
    found = json.loads(result.stdout)
    assert found["reused"] >= 60 and found["calls"] + found["reused"] == 120
    assert f"less {found['reused']} kept from before" in result.stderr
    assert desk.json("calibrate", "cab", "--rounds", 2)["calls"] == 0
    assert desk.json("calibrate", "cab", "--rounds", 2, "--fresh")["calls"] == 120


def test_replies_are_taken_in_the_order_stored_and_each_only_once(desk):
    desk.write(2)
    (desk.folder / "rows.csv").write_text("id,text\nr0,0\nr1,0\n")
    desk.gold.write_text("id,answer\nr0,yes\nr1,yes\n")
    desk.chance = lambda *_: 1
    voter = parse_voter(f"a@{desk.server.url}")
    [address] = addresses_for(Home(desk.home), [voter])
    (desk.home / "runs").mkdir(exist_ok=True)
    (desk.home / "runs" / "damaged.sqlite").write_text("not a database")
    for job in ("one", "same-seeds"):
        with closing(ReplyStore(desk.home / "runs" / f"{job}.sqlite")) as store:
            for seed, text in zip(range(9, 0, -1), ["no", "eh", "no", "no", "yes", "yes"], strict=False):
                asyncio.run(
                    store.put(as_stored(voter, address), "Row 0?\n", seed, TimedReply(Reply(text, 1), 99))
                )

    found = desk.json("calibrate", "a", "--gold", desk.gold, "--rounds", 2)
    [profile] = found["voters"]
    assert (found["calls"], found["reused"]) == (0, 5)
    assert (profile["error_rate"], profile["red_flags"], profile["latency"]) == (
        0.75,
        {"malformed": 0.2},
        None,
    )
    found = desk.json("calibrate", "a", "--gold", desk.gold, "--rounds", 4)
    assert (found["calls"], found["reused"], found["voters"][0]["error_rate"]) == (3, 6, 3 / 8)


def test_rulings_serve_as_gold_once_there_are_enough(desk):
    def rule(count):
        desk.invoke("review", [], "--out", sheet := desk.folder / f"sheet{count}.csv")
        with sheet.open(encoding="utf-8-sig", newline="") as file:
            rows = list(csv.DictReader(file))
        with sheet.open("w", newline="") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(
                row | {"answer": "no" if int(row["text"]) % 2 else "yes"} for row in rows[:count]
            )
        desk.invoke("review", [], "--apply", sheet)

    desk.write(30, TASK + "max_undecided: 1\n")
    desk.chance = lambda model, prompt: model == "a"
    run(desk, "ab")
    rule(15)
    result = desk.invoke("calibrate", "a", "--rounds", 2, "--json")
    assert json.loads(result.stdout)["basis"] == "agreement" and "takes 5 more" in result.stderr
    rule(7)
    result = desk.invoke("calibrate", "ab", "--rounds", 2, "--json")
    found = json.loads(result.stdout)
    assert (found["basis"], found["from_rulings"], found["rows"], found["reused"]) == ("gold", True, 22, 0)
    assert [voter["error_rate"] for voter in found["voters"]] == [0, 1] and "harder" in result.stderr
    for words in (["--no-rulings"], ["--gold", desk.gold]):
        found = desk.json("calibrate", "a", "--rounds", 2, *words)
        assert (found["from_rulings"], found["rows"]) == (False, 30)
    with pytest.raises(BadInput, match="rule on 28 more"):
        desk.invoke("tune", "a")
