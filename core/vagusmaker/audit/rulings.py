"""A task's rulings, and the samples that named it: each is drawn again, and held against the votes of all its tasks."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from vagusmaker.audit.findings import Check, Findings
from vagusmaker.chain.connection import Json
from vagusmaker.chain.deployment import Deployment
from vagusmaker.chain.events import Event, Ruled, SampleAnnounced
from vagusmaker.chain.rulings import (
    LogsDiffer,
    Place,
    Record,
    Sample,
    draw_again,
    measure,
    read_population,
    read_record,
)
from vagusmaker.chain.task import Task
from vagusmaker.evidence.store import EvidenceInvalid, EvidenceUnavailable, Store, from_digest
from vagusmaker.history import decided_steps
from vagusmaker.protocol.answers import NO_ANSWER, to_word
from vagusmaker.protocol.merkle import StepTree, leaf_of


@dataclass
class _Steps:
    """What the audit needs of one task's steps. The votes of each task are read once, whatever the samples."""

    task: Task
    record: Record
    # To be set before `read`: the steps whose answers are needed, and the samples that named the task.
    wanted: set[int] = field(default_factory=set)
    samples: list[SampleAnnounced] = field(default_factory=list)
    words: dict[int, bytes] = field(default_factory=dict)
    # For each step, 1 if the votes confirmed it.
    confirmed: bytearray = field(default_factory=bytearray)
    # How many steps were decided when each sample was announced.
    sizes: dict[SampleAnnounced, int] = field(default_factory=dict)

    def read(self, last: int) -> bytes:
        """Returns the root at block `last`. The announced roots, which the contract read itself, prove the logs."""
        tree, waiting = StepTree(), sorted(self.samples, key=_position)
        marks_resolved = self.task.deployment.version > 1
        for settlement, count in decided_steps(self.task, self.task.events(last=last)):
            while waiting and _position(waiting[0]) < _position(settlement.event):
                self._check_root(waiting.pop(0), tree)
            words = [step.answer for step in settlement.steps[:count]]
            self.words |= {step: word for step, word in enumerate(words, tree.size) if step in self.wanted}
            self.confirmed += bytes(word != NO_ANSWER and not settlement.resolved for word in words)
            resolved = settlement.resolved and marks_resolved
            tree.append(leaf_of(word, settlement.question(at), resolved) for at, word in enumerate(words))
        for announced in waiting:
            self._check_root(announced, tree)
        return tree.root

    def _check_root(self, announced: SampleAnnounced, tree: StepTree) -> None:
        self.sizes[announced] = tree.size
        if tree.root != announced.roots[announced.task_ids.index(self.task.id)]:
            raise LogsDiffer(
                f"the logs of task {self.task.id} do not give the root that it had for sample {announced.number}"
            )


def check_rulings(
    task: Task, deployment: Deployment, store: Store, last: int, root: bytes, findings: Findings
) -> tuple[Json, list[Json]]:
    """The summary's `rulings` and `samples`, as of block `last`, when the task had this `root`. Raises LogsDiffer."""
    record = read_record(task, deployment, last)
    latest = record.latest
    own = _Steps(task, record, set(latest))
    known = {(task.deployment.manager.address, task.id): own}
    drawn = []
    for announced in record.announcements:
        sample, named = draw_again(task.chain, announced, store), {}
        for task_id in sample.tasks:
            home = record.listings[announced.address].task_home(task_id)
            if (key := (home.manager.address, task_id)) not in known:
                other = Task(home, task_id)
                known[key] = _Steps(other, read_record(other, deployment, last))
            named[task_id] = known[key]
            known[key].samples.append(announced)
        for task_id, step in (place for row in sample.rows for place in row):
            named[task_id].wanted.add(step)
        drawn.append((announced, sample, named))
    for steps in known.values() if latest or drawn else ():
        if steps.read(last) != root and steps is own:
            raise LogsDiffer("the task's logs changed during the audit")

    rulings = {
        "steps": len(latest),
        "overruled": sum(
            own.confirmed[step] and to_word(answer) != own.words[step] for step, answer in latest.items()
        ),
        "changed": sum(map(_was_changed, _by_step(record.rulings).values())),
        "unread": record.unread,
    }
    return rulings, [_check_sample(*each, store, findings) for each in drawn]


def _check_sample(
    announced: SampleAnnounced, sample: Sample, named: dict[int, _Steps], store: Store, findings: Findings
) -> Json:
    shown: Json = {
        "number": sample.number,
        "contract": announced.address,
        "block": announced.block,
        "tasks": list(sample.tasks),
        "size": sample.size,
        "population": sample.population,
        "population_cid": from_digest(sample.digest),
        "confirmed_steps": sum(each.confirmed.count(1, 0, each.sizes[announced]) for each in named.values()),
    } | dict.fromkeys(
        (
            *("covered_steps", "unanswered", "ruled_before", "changed"),
            *("right", "accuracy", "accuracy_interval", "first_accuracy", "problem"),
        )
    )
    try:
        shown["covered_steps"] = _check_population(announced, named, store)
    except EvidenceInvalid as error:
        findings.fail(Check.EVIDENCE, f"sample {sample.number}: {error}")
        return shown | {"problem": str(error)}
    except EvidenceUnavailable as error:
        findings.unavailable([Check.EVIDENCE], f"the population of sample {sample.number}: {error}")
        return shown | {"problem": "its population is unavailable"}
    if sample.problem:
        return shown | {"problem": str(sample.problem)}

    by_task = {task_id: _by_step(each.record.rulings) for task_id, each in named.items()}
    rows = [[by_task[task_id][step] for task_id, step in row] for row in sample.rows]
    shown |= {
        "unanswered": sum(not all(row) for row in rows),
        # The draw is known only once the next block is made.
        "ruled_before": sum(
            any(each and each[0].block <= announced.block + 1 for each in row) for row in rows
        ),
        "changed": sum(any(map(_was_changed, row)) for row in rows),
    }

    def voted(place: Place) -> bytes:
        return named[place[0]].words[place[1]]

    def ruled(place: Place, which: int) -> bytes | None:
        rulings = by_task[place[0]][place[1]]
        return rulings[which].answer if rulings else None

    first = measure(sample, voted, lambda place: ruled(place, 0))
    if first and (now := measure(sample, voted, lambda place: ruled(place, -1))):
        shown |= {"right": now.right, "accuracy": now.accuracy, "accuracy_interval": list(now.interval)}
        shown["first_accuracy"] = first.accuracy
    return shown


def _check_population(announced: SampleAnnounced, named: dict[int, _Steps], store: Store) -> int:
    """Returns how many steps it lists."""
    population = read_population(announced, store)
    if population.repeats_a_step():
        raise EvidenceInvalid("its population lists a step twice")
    for task_id, each in named.items():
        steps = population.steps_of(task_id)
        confirmed = np.flatnonzero(np.frombuffer(each.confirmed[: each.sizes[announced]], np.uint8))
        if len(others := steps[~np.isin(steps, confirmed.astype(np.uint64))]):
            raise EvidenceInvalid(
                f"its population lists step {others[0]} of task {task_id}, which the votes had not confirmed"
            )
    return population.codes.size


def _by_step(rulings: Sequence[Ruled]) -> defaultdict[int, list[Ruled]]:
    found = defaultdict(list)
    for ruling in rulings:
        found[ruling.step].append(ruling)
    return found


def _was_changed(rulings: Sequence[Ruled]) -> bool:
    return len({ruling.answer for ruling in rulings}) > 1


def _position(event: Event) -> tuple[int, int]:
    return event.block, event.index
