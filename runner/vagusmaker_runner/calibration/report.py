"""A task's failures under the three headings of the MAST taxonomy, and a gold file of what a person decided."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from vagusmaker.chain import events
from vagusmaker.chain.rulings import read_rulings
from vagusmaker.chain.task import Task
from vagusmaker.errors import BadInput
from vagusmaker.evidence.bundles import get_bundle
from vagusmaker.evidence.store import EvidenceInvalid, EvidenceUnavailable, Store, from_digest
from vagusmaker.history import History, Settlement
from vagusmaker.kinds.base import Discard, Kind, field_of, row_number
from vagusmaker.protocol.answers import NO_ANSWER
from vagusmaker.protocol.window import ABSENT, ABSTAINED
from vagusmaker.tables.columns import column_key
from vagusmaker.tables.writer import check_output, write_records
from vagusmaker_agents.calibration.cases import PREVIOUS, fields_of
from vagusmaker_runner import Json
from vagusmaker_runner.session import Session

DESIGN = "design of the task"
DISAGREEMENT = "disagreement between agents"
VERIFICATION = "verification"
HEADINGS = (DESIGN, DISAGREEMENT, VERIFICATION)
EXAMPLES = 5
# These replies had the right form, and failed a check of their content.
_FAILED_CHECKS = (Discard.ILLEGAL, Discard.WRONG_NEXT_STATE)
# The events that restart the stall clock.
_RESTART_CLOCK = (
    *(events.TaskCreated, events.Settled, events.StepSplit, events.StepResolved, events.StepReopened),
    *(events.StateChanged, events.TaskCancelled, events.TaskEnded),
)


class FailureKind(NamedTuple):
    heading: str
    # discard, abstention, dissent, absence, split, stall, red flag or evidence
    failure: str
    cause: str


@dataclass
class Group:
    count: int = 0
    voters: Counter[str] = field(default_factory=Counter)
    first_steps: list[int] = field(default_factory=list)


class Resolved(NamedTuple):
    step: int
    answer: bytes
    # The answer to the step before, if there is one.
    previous: bytes


class FailureReport:
    def __init__(self, task: Task, store: Store) -> None:
        self.groups: dict[FailureKind, Group] = {}
        self.resolved: list[Resolved] = []
        # The model that each voter's evidence names.
        self.models: dict[str, str] = {}
        self._task = task
        self._store = store
        self._history = History(task)
        self._last_answer = b""
        self._proofs: set[bytes] = set()
        self._moved_at = 0
        # An illegal answer is a red flag and no dissent, and its event comes after its window's.
        self._flagged = {(flag.step, flag.voter) for flag in task.events_of(events.RedFlagged)}
        for event in task.events():
            if isinstance(event, _RESTART_CLOCK):
                now = task.chain.block_time(event.block)
                self._check_stall(now)
                self._moved_at = now
            self._read(event)
        self._check_stall(task.chain.now())
        self.steps = self._history.step

    def _read(self, event: events.Event) -> None:
        history = self._history
        if settlement := history.apply(event):
            self._read_votes(settlement)
            for ballot in settlement.ballots:
                self._read_evidence(ballot.proof, settlement.voters[ballot.seat], settlement.first_step)
        match event:
            case events.VoteCast():
                self._read_evidence(event.proof, history.seats[event.seat], history.step)
            case events.RedFlagged():
                self._note(VERIFICATION, "red flag", "signed an illegal answer", event.step, event.voter)
            case events.StepSplit() if history.latest:
                self._note_split(history.latest, len(history.latest.steps) - 1)
            case events.StepResolved():
                self.resolved.append(Resolved(event.step, event.answer, self._last_answer))
            case events.Settled() if (latest := history.latest) and history.step > latest.first_step:
                decided = history.step - latest.first_step
                self._last_answer = latest.result(decided - 1).answer
                for index, step in enumerate(latest.steps[:decided]):
                    if step.answer == NO_ANSWER:
                        self._note_split(latest, index)

    def _read_votes(self, settlement: Settlement) -> None:
        # A direct step confirms in the middle of a round, which leaves turns out through nobody's fault.
        relayed = settlement.window is not None
        unsigned = [
            voter for seat, voter in enumerate(settlement.voters) if voter and seat not in settlement.signers
        ]
        for number, step in enumerate(settlement.steps, settlement.first_step):
            for absentee in unsigned if relayed else ():
                self._note(DISAGREEMENT, "absence", "gave no vote", number, absentee, step.rounds)
            turns = [(settlement.voters[seat], turn) for _, seat, turn in step.dissents]
            if step.answer == NO_ANSWER:
                rounds = step.to_rounds(len(settlement.voters), settlement.signers)
                turns = [
                    (settlement.voters[seat], each[seat]) for each in rounds for seat in settlement.signers
                ]
            for voter, turn in turns:
                if turn == ABSTAINED:
                    self._note(DESIGN, "abstention", "every try was discarded", number, voter)
                elif turn is ABSENT and relayed:
                    self._note(DISAGREEMENT, "absence", "gave no vote", number, voter)
                elif turn and step.answer != NO_ANSWER and (number, voter) not in self._flagged:
                    self._note(DISAGREEMENT, "dissent", "voted against the confirmed answer", number, voter)

    def _note_split(self, settlement: Settlement, index: int) -> None:
        result = settlement.result(index)
        missing = (
            settlement.steps[index].rounds * len(settlement.signers) - result.votes_for - result.votes_against
        )
        if missing > result.votes_against:
            self._note(DESIGN, "split", "too few usable replies", result.step)
        else:
            self._note(DISAGREEMENT, "split", "rival answers", result.step)

    def _read_evidence(self, proof: bytes, voter: str | None, first_step: int) -> None:
        if proof in self._proofs:
            return
        self._proofs.add(proof)
        try:
            bundle = get_bundle(self._store, from_digest(proof))
        except (EvidenceUnavailable, EvidenceInvalid) as error:
            fault = "invalid" if isinstance(error, EvidenceInvalid) else "unavailable"
            self._note(
                VERIFICATION, "evidence", f"{fault}, so its discards are not counted", first_step, voter
            )
            return
        self.models[voter or ""] = bundle.model
        for step, _, _, reason in bundle.samples:
            if reason:
                self._note(
                    VERIFICATION if reason in _FAILED_CHECKS else DESIGN, "discard", reason, step, voter
                )

    def _check_stall(self, now: int) -> None:
        """A stall is the stall time passing with no settlement, while the task runs and waits for no person."""
        history = self._history
        stopped = history.split_step is not None or history.pause or history.cancelled or history.end_block
        if self._moved_at and not stopped and now - self._moved_at >= self._task.terms.stall_time:
            self._note(DISAGREEMENT, "stall", "nothing settled within the stall time", history.step)

    def _note(
        self, heading: str, failure: str, cause: str, step: int, voter: str | None = None, count: int = 1
    ) -> None:
        key = FailureKind(heading, failure, cause)
        group = self.groups.get(key) or self.groups.setdefault(key, Group())
        group.count += count
        if voter:
            group.voters[voter] += count
        steps = group.first_steps
        if (len(steps) < EXAMPLES or step < steps[-1]) and step not in steps:
            group.first_steps = sorted([*steps, step])[:EXAMPLES]


def report_task(
    session: Session, task: Task, *, gold: Path | None, source: Path | None, id_column: str, force: bool
) -> Json:
    """Return what `task report --json` prints. `source` is the task's input, for the ids in `gold`."""
    if id_column != "id" and not source:
        raise BadInput("--id-column names a column of the task's table; pass that table with --input FILE")
    if gold:
        check_output(gold, [source])
        if gold.exists() and not force:
            raise BadInput(f"{gold} exists, and may hold somebody's labels; name a new file, or pass --force")
    report = FailureReport(task, session.store)
    resolved = {each.step: each for each in report.resolved}
    for step, answer in read_rulings(task, session.deployment).items():
        resolved[step] = Resolved(step, answer, resolved[step].previous if step in resolved else b"")
    kept = (
        _write_gold(sorted(resolved.values()), task.kind(session.store), gold, source, id_column)
        if gold
        else None
    )

    failures: dict[str, list[Json]] = {heading: [] for heading in HEADINGS}
    for (heading, failure, cause), group in sorted(report.groups.items(), key=lambda item: -item[1].count):
        found = {"count": group.count, "voters": dict(group.voters.most_common()), "steps": group.first_steps}
        failures[heading].append({"failure": failure, "cause": cause} | found)
    return {
        "task": task.id,
        "steps": report.steps,
        "failures": failures,
        "models": report.models,
        "resolved": len(resolved),
        "gold": gold and str(gold),
        "kept": kept and str(kept),
    }


def _write_gold(
    resolved: list[Resolved], kind: Kind, gold: Path, source: Path | None, id_column: str
) -> Path | None:
    if kind.open_ended:
        raise BadInput(
            "a gold file names a table's rows, and this task's steps are a program's questions; leave out --gold"
        )
    fields = fields_of(kind)
    free = [name for name in ("id", id_column) if column_key(name) not in map(column_key, fields)]
    if not free:
        raise BadInput(
            "the task has a field called 'id', so another column must name the rows; "
            "pass --input FILE and --id-column NAME"
        )
    rows: dict[int, dict[str, str]] = {}
    for step, answer, previous in resolved:
        row = rows.setdefault(
            row_number(kind, step), {PREVIOUS: kind.show(previous)} if kind.state_is_answer else {}
        )
        row[field_of(kind, step) or "answer"] = kind.show(answer)
    # "row N" names a row by its position, whatever ids the input has.
    ids = {number: f"row {number}" for number in rows}
    if source and kind.table_origin:
        named = enumerate(kind.table_origin.with_file(source).row_ids(id_column), 1)
        ids = {number: name for number, (_, name) in named if number in rows}
    columns = (fields or ["answer"]) + [PREVIOUS] * kind.state_is_answer
    return write_records(
        gold, [free[0], *columns], ([ids[number], *map(row.get, columns)] for number, row in rows.items())
    )
