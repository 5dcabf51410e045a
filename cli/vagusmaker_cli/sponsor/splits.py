"""A split step, laid out for the person who must decide it."""

import shlex
import textwrap
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

from vagusmaker.chain.errors import Reverted
from vagusmaker.chain.task import Safety, Status, Task, TaskView
from vagusmaker.errors import BadInput, VagusError
from vagusmaker.history import Settlement
from vagusmaker.kinds.base import Kind, Question
from vagusmaker.kinds.shipped import OpenAnswers
from vagusmaker.protocol.answers import is_hashed, to_word
from vagusmaker.protocol.window import ABSENT, ABSTAINED, Turn
from vagusmaker_cli.output import Output
from vagusmaker_cli.sponsor.answers import answer_text, as_line, best_kind, read_answer
from vagusmaker_runner.contract_errors import explain
from vagusmaker_runner.session import Session

Json = dict[str, Any]


def require_split(session: Session, task: Task, step: int | None) -> TaskView:
    """Refuses as the contract would, which --calldata does not ask."""
    view = task.view()
    if view.status is not Status.SPLIT:
        raise explain(session, Reverted("WrongStatus", (view.status,)))
    if step not in (None, view.step):
        raise explain(session, Reverted("WrongStep", (view.step,)))
    return view


def deciding_kind(session: Session, task: Task, out: Output) -> Kind:
    kind, why = best_kind(task, session.store)
    if kind is None:
        raise BadInput(f"an answer to task {task.id} cannot be read without its kind and spec: {why}")
    if isinstance(kind, OpenAnswers):
        out.say("The task's spec is not at hand, so the answer is taken as typed.")
    return kind


def resume_command(session: Session, task: Task) -> str:
    """For a paused task: it ends the task's own pause, or else the system's."""
    if task.deployment.ans.read("toneOf", task.id).state == Safety.DANGER:
        return session.sponsor_command(task, "safety", "resume", task.id)
    return session.command("safety", "resume")


def print_decision(session: Session, task: Task, out: Output, facts: Mapping[str, object], done: str) -> None:
    view = task.view()
    paused = view.safety is Safety.DANGER and not view.status.ended
    commands = [resume_command(session, task)] if paused else []
    if paused:
        done += f"\nThe task is still paused. Resume it:\n  {commands[0]}"
    elif view.status.ended:
        done += f"\nThat was its last step: the task has {view.status.name.lower()}."
    out.result({"task": task.id, **facts, "status": view.status.name.lower(), "next": commands}, done)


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
        """`share` is of the weight of all the turns."""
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


def split_lines(split: Json) -> list[str]:
    def backing(title: str, group: Json) -> list[str]:
        return [
            "",
            f"{title}  ({group['votes']:,} of the turns, {group['share']:.1%} of the weight)",
            *(
                f"  seat {each['seat']:<2} {each['voter']}  {each['votes']:,} at a weight of "
                f"{each['weight'] / split['roster_weight']:.1%}"
                for each in group["voters"]
            ),
        ]

    question = split["question"] or "(The task's spec is not at hand. To see it, give --gateway or --ipfs.)"
    lines = [f"Step {split['step']:,} is split after {split['rounds']:,} rounds. The question:"]
    # The bar keeps a row's text from passing for a line of ours, such as a command to copy.
    lines.append(textwrap.indent(question.rstrip(), "  | ", lambda _: True))
    for candidate in split["candidates"]:
        lines += backing(f"Answer: {as_line(candidate['answer'])}", candidate)
        lines.append(f"  {candidate['command'] or candidate['problem']}")
    for name in ("abstained", "absent"):
        lines += backing(name.title(), split[name]) if split[name]["votes"] else []
    return [*lines, "", "You may resolve it with any legal answer, or ask again:", f"  {split['reopen']}"]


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
        return {"answer": text, "command": None, "problem": "Only the task's own kind can read this answer."}
    if not _reads_back(kind, question, line, word):
        return {"answer": text, "command": None, "problem": "This is not an answer that the task allows."}
    start = ("task", "resolve", task.id)
    if line.startswith("-"):
        command = f"{session.sponsor_command(task, *start, '--step', question.step)} -- {shlex.quote(line)}"
    else:
        command = session.sponsor_command(task, *start, line, "--step", question.step)
    return {"answer": text, "command": command, "problem": None}


def _reads_back(kind: Kind, question: Question, line: str, word: bytes) -> bool:
    """A seat can sign any bytes, so a command is offered only if it would record these very ones."""
    try:
        return to_word(read_answer(kind, question, line.strip())) == word
    except BadInput:
        return False


def _describe(kind: Kind | None, question: Question) -> str | None:
    try:
        return kind.describe(question) if kind else None
    except VagusError:
        return None
