"""One run of `tune`: test old lessons again if need be, then propose new ones and test those."""

import random
import re
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from vagusmaker.kinds.base import Kind, field_of, row_cells
from vagusmaker.kinds.rows.settings import Lesson
from vagusmaker_agents.calibration.cases import Case
from vagusmaker_agents.calibration.samples import Asker, SampledTurn, finish_all
from vagusmaker_agents.tuning.gate import Gate, LessonVerdict, Split

MAX_LESSON_CHARACTERS = 300
FAILURES_SHOWN = 5
TRIES_PER_LESSON = 3
_EXCERPT_CHARACTERS = 1_000

_REQUEST = """\
A model was given this prompt for each row of a table:

{prompt}

It failed on these rows:

{failures}

Write one short, general instruction that would help the model avoid such failures on other rows. \
Do not mention these rows. Reply with the instruction alone, in one sentence."""
MOST_PROPOSER_ROWS = 100
# Rows that are asked at once. At most one fewer are wasted when a test stops.
BATCH = 8


def as_lesson(reply: str, truncated: bool = False) -> str:
    """One line of printable text: the whole sentences that fit, of what follows any thinking."""
    final = reply.rpartition("</think>")[2]
    if "<think>" in final:
        return ""
    line = "".join(filter(str.isprintable, " ".join(final.split()))).strip()
    if len(line) <= MAX_LESSON_CHARACTERS and not truncated:
        return line
    sentences = re.match(r".*(?:[.!?](?= |$)|\u3002)", line[:MAX_LESSON_CHARACTERS])
    return sentences[0] if sentences else ""


def _has_failed(case: Case, turn: SampledTurn) -> bool:
    return (turn.answer != case.right or len(turn.tries) > 1) and not turn.tries[-1].reply.refused


def _describe(kind: Kind, failed: Sequence[tuple[Case, SampledTurn]]) -> str:
    """A row, and each of its fields that failed."""
    question = failed[0][0].question
    lines = list(row_cells(kind, question.step).items())
    if question.step and not kind.independent:
        lines.append(("previous", kind.show(question.previous or question.state)))
    for case, (answer, tries) in failed:
        where = f" for {field}" if (field := field_of(kind, case.question.step)) else ""
        if answer != case.right and answer:
            lines.append((f"Wrong answer{where}", kind.show(answer)))
        else:
            lines.append((f"Discarded reply{where} ({tries[0].reason})", tries[0].reply.text))
        lines.append((f"Right answer{where}", kind.show(case.right or b"")))
    return "\n".join(f"{name}: {text[:_EXCERPT_CHARACTERS]}" for name, text in lines)


class LessonTrial(NamedTuple):
    lesson: Lesson
    verdict: LessonVerdict
    # Whether the task file had this lesson already.
    old: bool


@dataclass
class Tuner:
    kind: Kind
    template: str
    old: Sequence[Lesson]
    askers: Sequence[Asker]
    split: Split
    new_lessons: int
    gain: float
    retest: bool

    def __post_init__(self) -> None:
        self._models = sorted({asker.voter.model for asker in self.askers})
        self.proposer_rows = self.split.proposer[: MOST_PROPOSER_ROWS if self.new_lessons else 0]
        self.kept = [each for each in self.old if sorted(each.models) == self._models and not self.retest]
        self.stale = [each for each in self.old if each not in self.kept]
        self.lessons_tried = len(self.stale) + self.new_lessons
        self.failures: list[list[tuple[Case, SampledTurn]]] = []
        self.trials: list[LessonTrial] = []

    @property
    def most_turns(self) -> int:
        """If every test goes through all the gate's rows. A turn is one call, unless a reply is discarded."""
        baselines = min(self.lessons_tried, 1)
        tests = (self.lessons_tried + baselines) * len(self.split.gate)
        return len(self.proposer_rows) + TRIES_PER_LESSON * self.new_lessons + tests

    async def run(self, proposer: Asker) -> AsyncIterator[LessonTrial]:
        for lesson in self.stale:
            yield await self._test(lesson.text, old=True)
        kind = self._with_lessons()
        found = await finish_all(self._ask(kind, row) for row in self.proposer_rows)
        self.failures = list(filter(None, ([each for each in row if _has_failed(*each)] for row in found)))
        for text in await self._propose(proposer, kind):
            yield await self._test(text, old=False)

    async def _propose(self, proposer: Asker, kind: Kind) -> list[str]:
        """New lessons, each from a different handful of failures."""
        known = [lesson.text for lesson in self.kept]
        lessons: list[str] = []
        for number in range(self.new_lessons * TRIES_PER_LESSON if self.failures else 0):
            shown = random.Random(number).sample(self.failures, min(FAILURES_SHOWN, len(self.failures)))
            described = "\n\n".join(_describe(kind, failed) for failed in shown)
            request = _REQUEST.format(prompt="\n\n".join([*known, self.template.strip()]), failures=described)
            first_case, _ = shown[0][0]
            reply = await proposer.reply(first_case.question, request, number + 1)
            lesson = as_lesson(reply.text, reply.truncated)
            if lesson and lesson.casefold() not in map(str.casefold, [*known, *lessons]):
                lessons.append(lesson)
            if len(lessons) == self.new_lessons:
                break
        return lessons

    async def _test(self, text: str, old: bool) -> LessonTrial:
        gate = Gate(self.lessons_tried, self.gain)
        verdict = await self._run_gate(gate, self._with_lessons(), self._with_lessons(text))
        lesson = Lesson(
            text=text,
            models=self._models,
            rows=gate.rows,
            right_without=gate.right_without,
            right_with=gate.right_with,
            p_value=float(f"{gate.p_value:.2g}"),
            lessons_tried=self.lessons_tried,
        )
        if verdict is LessonVerdict.KEPT:
            self.kept.append(lesson)
        self.trials.append(LessonTrial(lesson, verdict, old))
        return self.trials[-1]

    async def _run_gate(self, gate: Gate, without: Kind, having: Kind) -> LessonVerdict:
        for start in range(0, len(self.split.gate), BATCH):
            batch = self.split.gate[start : start + BATCH]
            right = await finish_all(self._is_right(kind, row) for kind in (without, having) for row in batch)
            for before, after in zip(right[: len(batch)], right[len(batch) :], strict=True):
                if verdict := gate.add(before, after):
                    return verdict
        return LessonVerdict.UNPROVEN

    async def _is_right(self, kind: Kind, row: list[Case]) -> bool:
        """A row's fields err together, so they count as one outcome."""
        return all(turn.answer == case.right for case, turn in await self._ask(kind, row))

    async def _ask(self, kind: Kind, row: list[Case]) -> list[tuple[Case, SampledTurn]]:
        """Each row goes to one voter at random, so the gain is measured over the whole roster."""
        asker = random.Random(kind.first_step_of_reply(row[0].question.step)).choice(self.askers)
        return list(zip(row, await asker.turns(kind, row, 1), strict=True))

    def _with_lessons(self, *more: str) -> Kind:
        return self.kind.with_prompt_lessons([*(lesson.text for lesson in self.kept), *more])
