"""A split step, laid out for the person who must decide it."""

import shlex
from collections import Counter, defaultdict

from vagusmaker.chain.task import Task, TaskView
from vagusmaker.errors import BadInput, VagusError
from vagusmaker.history import Settlement
from vagusmaker.kinds.base import Kind, Question
from vagusmaker.protocol.answers import is_hashed, to_word
from vagusmaker.protocol.window import ABSENT, ABSTAINED, Turn
from vagusmaker_runner import Json
from vagusmaker_runner.session import Session
from vagusmaker_runner.sponsor.answers import answer_text, as_line, best_kind, from_line, read_answer


def lay_out(session: Session, task: Task, view: TaskView, settlement: Settlement) -> Json:
    """The last step of `settlement`: its question, and every answer, the heaviest first."""
    kind, _ = best_kind(task, session.store)
    question = task.question(kind, view.step, view.state) if kind else Question(view.step, view.state)
    rounds = settlement.steps[-1].to_rounds(len(settlement.voters), settlement.signers)
    turns: dict[Turn, Counter[int]] = defaultdict(Counter)
    for each_round in rounds:
        for seat, turn in enumerate(each_round):
            if settlement.voters[seat]:
                turns[turn][seat] += 1

    def backing(seats: Counter[int]) -> Json:
        """`share` is these turns' part of the weight of all turns."""
        weights = settlement.weights
        weight = sum(weights[seat] * count for seat, count in seats.items())
        voters = [
            {"seat": seat, "voter": settlement.voters[seat], "votes": count, "weight": weights[seat]}
            for seat, count in sorted(seats.items())
        ]
        share = weight / (sum(weights) * len(rounds))
        return {"votes": seats.total(), "weight": weight, "share": share, "voters": voters}

    candidates = [
        _candidate(session, task, kind, question, word, settlement.text(word)) | backing(seats)
        for word, seats in turns.items()
        if word
    ]
    return {
        "step": view.step,
        "rounds": len(rounds),
        "question": _describe(kind, question),
        "candidates": sorted(candidates, key=lambda candidate: -candidate["weight"]),
        "abstained": backing(turns[ABSTAINED]),
        "absent": backing(turns[ABSENT]),
        "roster_weight": sum(settlement.weights),
        "reopen": session.sponsor_command(task, "task", "reopen", task.id, "--step", view.step),
    }


def _candidate(
    session: Session, task: Task, kind: Kind | None, question: Question, word: bytes, answer: bytes
) -> Json:
    if is_hashed(word) and answer == word:
        audit = session.command("audit", task.id, "--step", question.step)
        problem = f"The chain holds only this long answer's hash. For the replies, run `{audit}`."
        return {"answer": "0x" + word.hex(), "command": None, "problem": problem}
    text = answer_text(kind, answer)
    line = as_line(text)
    if kind is None:
        return {
            "answer": text,
            "command": None,
            "problem": "Only the task's own kind can read this answer.",
        }
    if not _reads_back(kind, question, line, word):
        return {"answer": text, "command": None, "problem": "This is not an answer that the task allows."}
    start = ("task", "resolve", task.id)
    if line.startswith("-"):
        command = f"{session.sponsor_command(task, *start, '--step', question.step)} -- {shlex.quote(line)}"
    else:
        command = session.sponsor_command(task, *start, line, "--step", question.step)
    return {"answer": text, "command": command, "problem": None}


def _reads_back(kind: Kind, question: Question, line: str, word: bytes) -> bool:
    """A seat can sign any bytes, so a command is offered only if it would record exactly those bytes."""
    try:
        return to_word(read_answer(kind, question, from_line(line.strip()))) == word
    except BadInput:
        return False


def _describe(kind: Kind | None, question: Question) -> str | None:
    try:
        return kind.describe(question) if kind else None
    except VagusError:
        return None
