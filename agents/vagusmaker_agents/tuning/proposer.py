"""Asking a model for lessons, from the voters' failures."""

import random
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from vagusmaker.kinds.base import Kind, row_cells
from vagusmaker_agents.calibration.cases import Case
from vagusmaker_agents.calibration.samples import Asker, SampledTurn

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


class Failure(NamedTuple):
    case: Case
    turn: SampledTurn


async def propose(
    proposer: Asker,
    kind: Kind,
    template: str,
    failures: Sequence[Failure],
    count: int,
    known: Collection[str],
) -> list[str]:
    """Up to `count` new lessons, each from a different handful of failures."""
    lessons: list[str] = []
    for number in range(count * TRIES_PER_LESSON if failures else 0):
        shown = random.Random(number).sample(failures, min(FAILURES_SHOWN, len(failures)))
        described = "\n\n".join(_describe(kind, failure) for failure in shown)
        request = _REQUEST.format(prompt="\n\n".join([*known, template.strip()]), failures=described)
        reply, _ = await proposer.reply(shown[0].case.question, request, number + 1)
        lesson = as_lesson(reply.text, reply.truncated)
        if lesson and lesson.casefold() not in map(str.casefold, [*known, *lessons]):
            lessons.append(lesson)
        if len(lessons) == count:
            break
    return lessons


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


def _describe(kind: Kind, failure: Failure) -> str:
    (question, right), (answer, tries) = failure
    lines = list(row_cells(kind, question.step).items())
    if question.step and not kind.independent:
        lines.append(("previous", kind.show(question.previous or question.state)))
    if answer != right and answer:
        lines.append(("Wrong answer", kind.show(answer)))
    else:
        lines.append((f"Discarded reply ({tries[0].reason})", tries[0].reply.text))
    lines.append(("Right answer", kind.show(right or b"")))
    return "\n".join(f"{name}: {text[:_EXCERPT_CHARACTERS]}" for name, text in lines)
