"""`task show`, `resolve` and `reopen` on a task that waits for a person."""

import shlex

import pytest

from tests.commands.desk import THREE
from tests.support.command import follow
from tests.support.models import Scripted
from vagusmaker.chain.task import Status
from vagusmaker.history import results
from vagusmaker.keys import dev_account
from vagusmaker_agents.models.base import ModelUnavailable
from vagusmaker_runner.sponsor.answers import as_line, from_line

CHAIN = """\
kind: rows
input: rows.csv
prompt: "After {previous} comes {word}"
pattern: '(?s)=(.+)'
initial: nothing
bounty: 3
lead: 2
max_rounds: 2
"""
AWKWARD = ["it's $(a) `long` answer; " * 3 + "\nin two lines \x1b[31m", "--step", '"quoted"']


def split(desk, answers, *flags):
    """A task of three steps, on each of which from the second the seats give these answers."""
    desk.write("word\none\ntwo\nthree\n", "rows.csv")
    roster = [word for seat in range(len(answers)) for word in ("--voter", f"voter{seat}")]
    task = desk.create(*roster, *flags, text=CHAIN)
    models = [Scripted(lambda question, own=own: f"={own if question.step else 'agreed'}") for own in answers]
    assert desk.work(task, models).view.status is Status.SPLIT
    return task


@pytest.mark.parametrize("mode", [(), ("--direct",)], ids=["relayed", "direct"])
def test_show_lays_out_every_answer_and_who_gave_it(desk, mode):
    split(desk, ["major", "minor", "major"], *mode)
    shown = desk.json("task", "show", 1)
    laid_out = shown["split"]
    assert (laid_out["step"], laid_out["question"]) == (1, "After agreed comes two")
    assert [
        (each["answer"], each["votes"], [voter["seat"] for voter in each["voters"]])
        for each in laid_out["candidates"]
    ] == [("major", 4, [0, 2]), ("minor", 2, [1])]
    assert laid_out["candidates"][1]["share"] == pytest.approx(1 / 3)
    assert all(seat["paid"] for seat in shown["roster"])
    # Direct votes are held, and count toward reputation later.
    assert all(seat["reputation"] == 500 if mode else seat["reputation"] > 500 for seat in shown["roster"])
    text = desk.run("task", "show", 1).stdout
    assert all(each["command"] in text for each in laid_out["candidates"])


@pytest.mark.parametrize("answer", AWKWARD, ids=["long", "option", "quoted"])
def test_the_printed_command_records_that_very_answer(desk, answer):
    task = split(desk, AWKWARD)
    assert "\x1b" not in desk.run("task", "show", 1).stdout
    candidates = desk.json("task", "show", 1)["split"]["candidates"]
    command = next(each["command"] for each in candidates if each["answer"] == answer)
    assert "\n" not in command
    follow(command)
    assert list(results(task))[1][:3] == (1, answer.encode(), "resolved")
    lines = desk.run("task", "result", 1).stdout.splitlines()
    assert list(map(from_line, lines)) == ["agreed", answer]


def test_resolve_takes_negative_numbers_but_no_mistyped_option(desk):
    task = split(desk, ["a", "b", "c"])
    desk.refuses("task", "resolve", 1, "a", "--stpe", 1, cause="No such option")
    desk.refuses("task", "resolve", 1, "a", "--step", 0, cause="split now is 1")
    desk.refuses("task", "resolve", 1, " ", cause="not an answer")
    desk.refuses("task", "resolve", 1, "\udcff", cause="not UTF-8")
    desk.refuses("task", "resolve", 1, "a", "--key", "voter0", cause="sponsor or the governor")
    desk.json("task", "resolve", 1, "-5", "degrees")
    assert list(results(task))[1].answer == b"-5 degrees"


def test_a_governor_with_an_empty_home_sees_the_answers_and_decides(desk, new_desk):
    task = split(desk, ["a", "b", "c"])
    governor, contract = new_desk(), ("--contract", task.deployment.manager.address)
    laid_out = governor.json("task", "show", 1, *contract)["split"]
    assert laid_out["question"] is None
    follow(laid_out["candidates"][0]["command"] + " --key governor")
    assert task.view().step == 2


def test_reopen_starts_a_new_attempt(desk):
    task = split(desk, ["a", "b", "c"])
    follow(desk.json("task", "show", 1)["split"]["reopen"])
    assert (task.view().status, task.view().attempt) == (Status.OPEN, 1)
    assert desk.json("task", "show", 1)["split"] is None


def test_a_hanoi_split_is_settled_by_a_legal_move_and_the_printed_commands(desk, solvers):
    task = desk.create()
    moves = ["[1,0,2]\nnext_state=[[3,2],[],[1]]", "[1,0,1]\nnext_state=[[3,2],[1],[]]", "none"]
    desk.work(task, [Scripted(lambda _, move=move: f"move={move}") for move in moves])
    assert desk.json("task", "show", 1)["split"]["abstained"]["voters"][0]["seat"] == 2
    desk.refuses("task", "resolve", 1, 3, 0, 2, "--calldata", cause="do not allow")
    desk.refuses("task", "resolve", 1, "left", cause="three numbers")

    (resume,) = desk.json("task", "resolve", 1, 1, 0, 2)["next"]
    desk.chain.skip(60)
    follow(resume)
    assert desk.work(task, solvers).view.status is Status.COMPLETED


def test_a_stall_names_the_seats_that_have_not_voted(desk, solvers):
    def quiet(_):
        raise ModelUnavailable("down")

    task = desk.create(*THREE, "--direct")
    desk.work(task, [solvers[0], Scripted(quiet), Scripted(quiet)])
    assert desk.json("task", "show", 1)["stall"] is None
    desk.chain.skip(task.terms.stall_time)
    absent = [each["voter"] for each in desk.json("task", "show", 1)["stall"]["absent"]]
    assert absent == [dev_account(9).address, dev_account(10).address]
    assert shlex.join(["task", "evict", "1", absent[0]]) in desk.run("task", "show", 1).stdout


@pytest.mark.parametrize("text", ["a\r\nb", "a\u2028b", "a\x85b", '"a\\nb"', "\\frac{1}{2}", "\u202eab", '"'])
def test_an_answer_is_one_line_and_reads_back(text):
    assert len(as_line(text).splitlines()) == 1
    assert from_line(as_line(text)) == text
