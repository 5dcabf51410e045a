import random
import re
from statistics import fmean

import pytest

from vagusmaker.errors import BadInput, Paused
from vagusmaker.kinds.base import Question
from vagusmaker.kinds.rows.settings import Lesson
from vagusmaker.textfiles import load_yaml
from vagusmaker_agents.calibration.cases import read_gold
from vagusmaker_agents.tuning.gate import Gate, LessonVerdict, rows_needed, split_gold
from vagusmaker_agents.tuning.tuner import as_lesson
from vagusmaker_runner.calibration.off_chain import off_chain
from vagusmaker_runner.calibration.tune import tuned_task

USEFUL = "Mind {text} and {previous}: \"even\" # means 'yes'."
USELESS = "This lesson is excellent, so keep it."


def run_gate(base, gain, seed, rows=1000):
    chance, gate = random.Random(seed), Gate(lessons_tried=3)
    for _ in range(rows):
        if verdict := gate.add(chance.random() < base, chance.random() < base + gain):
            return verdict, gate.rows
    return LessonVerdict.UNPROVEN, rows


def test_the_gate_keeps_few_useless_lessons_and_most_useful_ones_and_stops_early():
    useless, useful = ([run_gate(0.7, gain, seed) for seed in range(200)] for gain in (0, 0.1))
    assert fmean(verdict is LessonVerdict.KEPT for verdict, _ in useless) <= 0.05 / 3 + 0.01
    assert fmean(verdict is LessonVerdict.KEPT for verdict, _ in useful) >= 0.8
    assert max(fmean(rows for _, rows in each) for each in (useless, useful)) < rows_needed(0.1, 3)


def test_the_more_lessons_are_tried_the_more_evidence_each_needs():
    def wins_needed(gate):
        while not gate.add(False, True):
            pass
        return gate.rows

    assert wins_needed(Gate(1)) < wins_needed(Gate(5)) < wins_needed(Gate(20))


@pytest.fixture
def school(desk):
    """The model `pupil` gains from one of the two lessons that are proposed."""
    proposals = iter([USELESS, USEFUL])
    desk.write(100)
    desk.chance = lambda model, prompt: 1 if model == "pupil" and USEFUL in prompt else 0.4
    desk.server.script = lambda request: (
        next(proposals) if "failed on" in request.prompt else desk.answer(request)
    )
    desk.tune = lambda model, *words, **options: desk.json(
        "tune", [model], "--gold", desk.gold, *words, **options
    )
    return desk


def test_only_a_real_gain_is_kept_and_it_is_tested_again_for_other_models(school):
    before = school.task.read_bytes()
    found = school.tune("pupil", "--lessons", 2)
    assert [(each["text"], each["verdict"]) for each in found["trials"]] == [
        (USELESS, "no gain"),
        (USEFUL, "kept"),
    ]
    assert school.task.read_bytes() == before

    tuned = school.folder / "task.tuned.yaml"
    (evidence,) = map(Lesson.model_validate, load_yaml(tuned).data["lessons"])
    assert evidence.right_with == evidence.rows < found["gate_rows"]
    assert (evidence.models, evidence.lessons_tried) == (["pupil"], 2)
    with off_chain(tuned) as task:
        assert task.kind.independent
        assert task.kind.prompt(Question(3, task.kind.start())) == f"{USEFUL}\n\nRow 3?\n"

    prompts = [request.prompt for request in school.server.requests]
    shown = set(re.findall(r"text: (\d+)", "".join(each for each in prompts if "failed on" in each)))
    gated = set(
        re.findall(r"Row (\d+)", "".join(each for each in prompts if each.startswith((USEFUL, USELESS))))
    )
    assert shown and gated and not shown & gated

    same = school.tune("pupil", "--lessons", 0, task=tuned)
    assert (same["calls"], same["lessons"]) == (0, found["lessons"])
    other = school.tune("stranger", "--lessons", 0, task=tuned)
    assert (other["trials"][0]["old"], other["lessons"]) == (True, [])
    assert other["out"].endswith("task.tuned-3.yaml")


def test_max_calls_pauses_and_the_next_run_goes_on(school):
    with pytest.raises(Paused, match="raise --max-calls"):
        school.tune("pupil", "--lessons", 2, "--max-calls", 40)
    assert len(school.server.requests) == 40
    assert not (school.folder / "task.tuned.yaml").exists()
    assert len(school.tune("pupil", "--lessons", 2)["lessons"]) == 1
    assert len({(each.prompt, each.body["seed"]) for each in school.server.requests}) == len(
        school.server.requests
    )


def test_bad_requests_are_refused_before_any_call(school):
    (link := school.folder / "link.yaml").symlink_to(school.task)
    for target in (school.task, link, school.gold, school.folder / "rows.csv"):
        with pytest.raises(BadInput, match="would overwrite"):
            school.tune("pupil", "--out", target)
    school.write(12)
    with pytest.raises(BadInput, match="label 38 more rows"):
        school.tune("pupil")
    assert not school.server.requests


def test_more_gold_moves_no_row_to_the_gate_and_a_chain_gives_away_no_answer(desk):
    desk.write(200)
    desk.task.write_text(desk.task.read_text().replace("Row", "{previous}") + "initial: no\n")
    with off_chain(desk.task) as task:
        cases = read_gold(desk.gold, task.kind, 1)
        small, large = split_gold(task.kind, cases[:100]), split_gold(task.kind, cases)
    assert set(map(tuple, small.proposer)) < set(map(tuple, large.proposer))
    seen = {case.question.step - back for [case] in large.proposer for back in (0, 1)}
    assert not seen & {case.question.step for [case] in large.gate}


@pytest.mark.parametrize(
    ("reply", "truncated", "lesson"),
    [
        ("<think>hm</think>\n Be\x1b brief.\nbounty: 9", False, "Be brief. bounty: 9"),
        ("<think>hm. Well", True, ""),
        ("Be brief. And then", True, "Be brief."),
        ("Be brief. " + "word " * 100, False, "Be brief."),
    ],
)
def test_a_lesson_is_one_line_of_whole_sentences(reply, truncated, lesson):
    assert as_lesson(reply, truncated) == lesson


@pytest.mark.parametrize(
    "text", ["- a: b", "'", "*x", "yes", "007", " é\n\n\ttab \n", "a\x85b\u2028", "#", "[{"]
)
def test_any_text_comes_back_from_the_new_file_which_still_finds_its_input(tmp_path, text):
    (out := tmp_path / "elsewhere" / "new.yaml").parent.mkdir()
    keys = {"input": "rows.csv", "prompt": text, "initial": ""}
    out.write_text(tuned_task(keys, tmp_path / "rows.csv", out, [Lesson(text=text)]), encoding="utf-8")
    data = load_yaml(out).data
    assert data.pop("lessons")[0]["text"] == text
    assert data == keys | {"input": "../rows.csv"}
