"""Why steps were left without an answer: replies that could not be used, or voters that disagreed."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from vagusmaker.chain.task import Task
from vagusmaker.evidence.bundles import get_columns
from vagusmaker.evidence.cids import from_digest
from vagusmaker.evidence.store import EvidenceInvalid, EvidenceUnavailable, Store
from vagusmaker.history import History, Settlement, decided_steps
from vagusmaker.kinds.base import Kind, row_number
from vagusmaker.protocol.answers import NO_ANSWER
from vagusmaker.protocol.window import StepVotes
from vagusmaker_agents.sampler import SERVER_ADVICE
from vagusmaker_runner.text import one_line

ROWS_SHOWN = 10
EXAMPLE_CHARACTERS = 200


@dataclass
class Unusable:
    """The rows whose replies were most often discarded for one reason, and one such reply."""

    reason: str
    voter: str
    example: str
    count: int = 0
    first_rows: list[int] = field(default_factory=list)


class UndecidedSteps:
    """Undecided steps move no reputation, so nothing on chain singles out their cause."""

    def __init__(self, task: Task, kind: Kind, store: Store, names: Mapping[str, str]) -> None:
        self._kind = kind
        self._store = store
        self._names = names
        self.unusable: dict[str, Unusable] = {}
        # Each voter's turns in the steps that had rival answers, and those not for the most frequent one.
        self._turns: Counter[str] = Counter()
        self._apart: Counter[str] = Counter()
        history = History(task)
        for settlement, count in decided_steps(task, history=history):
            self._read(settlement, range(count))
        # The split step of a sequential task is the last of its window, and is not decided.
        if (latest := history.latest) and latest.first_step + len(latest.steps) > history.step:
            self._read(latest, range(len(latest.steps) - 1, len(latest.steps)))

    def lines(self) -> list[str]:
        lines = []
        for each in self.unusable.values():
            rows = ", ".join(map(str, each.first_rows))
            more = f" and {each.count - ROWS_SHOWN:,} more" if each.count > ROWS_SHOWN else ""
            lines += [
                f"Too few usable replies for row{'s' * (each.count > 1)} {rows}{more}: {one_line(each.reason)}.",
                f"  For example, from {each.voter}: {each.example!r}",
            ]
            if cure := SERVER_ADVICE.get(each.reason):
                lines.append(f"  To get answers, {cure}. Then run those rows as a new task.")
        if self._turns:
            shares = ", ".join(
                f"{name} {self._apart[name] / turns:.0%}" for name, turns in self._turns.items()
            )
            lines.append(
                f"Where the voters disagreed, each one's turns against the most frequent answer: {shares}."
            )
        return lines

    def _read(self, settlement: Settlement, indexes: range) -> None:
        unanswered = set()
        for index in indexes:
            step = settlement.steps[index]
            if step.answer != NO_ANSWER:
                continue
            result = settlement.result(index)
            missing = step.rounds * len(settlement.signers) - result.votes_for - result.votes_against
            if missing > result.votes_against:
                unanswered.add(result.step)
            else:
                self._count_dissent(settlement, step)
        if unanswered:
            self._read_discards(settlement, unanswered)

    def _count_dissent(self, settlement: Settlement, step: StepVotes) -> None:
        [(most, _)] = Counter(turn for _, _, turn in step.dissents if turn).most_common(1)
        agreeing = Counter(seat for _, seat, turn in step.dissents if turn == most)
        for seat in settlement.signers:
            if name := self._names.get(settlement.voters[seat] or ""):
                self._turns[name] += step.rounds
                self._apart[name] += step.rounds - agreeing[seat]

    def _read_discards(self, settlement: Settlement, steps: set[int]) -> None:
        reasons: dict[int, Counter[str]] = defaultdict(Counter)
        examples: dict[str, Unusable] = {}
        for ballot in settlement.ballots:
            with suppress(EvidenceUnavailable, EvidenceInvalid):  # the audit reports these
                bundle = get_columns(self._store, from_digest(ballot.proof))
                for step, _, text, reason in bundle.samples():
                    if reason and step in steps:
                        reasons[step][reason] += 1
                        examples.setdefault(reason, Unusable(reason, bundle.model, text[:EXAMPLE_CHARACTERS]))
        for step in sorted(reasons):
            [(reason, _)] = reasons[step].most_common(1)
            group = self.unusable.setdefault(reason, examples[reason])
            group.count += 1
            if group.count <= ROWS_SHOWN:
                group.first_rows.append(row_number(self._kind, step))
