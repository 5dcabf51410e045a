"""What the explorer knows of one task, and the part of its pages that says where it stands."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache

from vagusmaker.audit.evidence import Sources
from vagusmaker.audit.rules import installed_kind
from vagusmaker.chain import events
from vagusmaker.chain.task import Safety, Status, Task, TaskView
from vagusmaker.errors import BadInput
from vagusmaker.evidence.bundles import get_columns
from vagusmaker.evidence.store import Block, EvidenceInvalid, EvidenceUnavailable, Store, from_digest
from vagusmaker.kinds.base import Kind, is_simulated_model
from vagusmaker.kinds.shipped import OpenAnswers, chain_kind
from vagusmaker.protocol.rule import ONE
from vagusmaker.tables.answers import RowStatus
from vagusmaker_cli.explorer.index import Index, position
from vagusmaker_cli.explorer.steps import StepMarks, count_statuses
from vagusmaker_runner import Json
from vagusmaker_runner.transactions import status_words

# Evidence that was missing is looked for again after so long.
RETRY_SECONDS = 120


def retry_period() -> int:
    return int(time.monotonic() // RETRY_SECONDS)


class PatientStore:
    """It tries each store in turn, and stops asking one that does not answer until the next period."""

    def __init__(self, *stores: Store) -> None:
        self._sources = lru_cache(1)(lambda _period: Sources(*stores))

    def get(self, cid: str) -> bytes:
        return self._sources(retry_period()).get(cid)

    def put(self, blocks: Iterable[Block]) -> None:
        self._sources(retry_period()).put(blocks)

    def close(self) -> None:
        """The stores last as long as the command."""


class TaskReport:
    """`rulings` are the lists that the indexes keep for it, which grow."""

    def __init__(
        self, task: Task, index: Index, rulings: Sequence[Sequence[events.Ruled]], store: Store
    ) -> None:
        self.task, self.id, self.index, self.scope = task, task.id, index, index.scopes[task.id]
        self._rulings, self._store = rulings, store
        self.marks = StepMarks(task)
        self.view = lru_cache(1)(task.view)
        self._own_kind: Kind | None = None
        self._find_kind = lru_cache(1)(lambda _period: installed_kind(task, store))
        self._models: dict[str, str] = {}
        self._models_in = lru_cache(64)(self._read_models)

    @property
    def kind(self) -> Kind:
        """Its own, or without the spec what the chain tells of it."""
        self._own_kind = self._own_kind or self._find_kind(retry_period())
        return self._own_kind or self._chain_kind

    @cached_property
    def _chain_kind(self) -> Kind:
        return chain_kind(self.task) or OpenAnswers(self.task.terms.steps, self.task.independent)

    @property
    def has_table(self) -> bool:
        return self.task.independent or bool(self.kind.table_origin)

    @property
    def ruled(self) -> list[events.Ruled]:
        return sorted((each for listed in self._rulings for each in listed), key=position)

    @property
    def rulings(self) -> dict[int, bytes]:
        return {each.step: each.answer for each in self.ruled}

    @cached_property
    def amount(self) -> Callable[[int], str]:
        """Anyone can create a task, with a token that has no decimals. That must not break the list."""
        try:
            self.task.token.show(0)
        except BadInput:
            return "{:,} units".format
        return self.task.token.show

    def place(self, step: int) -> str:
        """What people call the step."""
        if not ((origin := self.kind.table_origin) and step < self.kind.steps):
            return f"step {step:,}"
        return ", ".join(filter(None, [f"row {origin.row_number(step):,}", origin.field(step)]))

    def tally(self, view: TaskView, deadline: float) -> Json:
        scope, is_read, terms = self.scope, True, self.task.terms
        # The steps that a task may take are not all to come, if it can end sooner.
        total = view.step if terms.open_ended or view.status is Status.COMPLETED else terms.steps
        if self.task.independent:
            with self.marks.lock:
                is_read = self.marks.read(scope.step, deadline)
                counts = count_statuses(
                    self.kind, self.marks.steps, total, self.marks.unconfirmed(self.rulings)
                )
        else:
            resolved = (each.step for each in scope.notable if isinstance(each, events.StepResolved))
            statuses: dict[int, RowStatus] = dict.fromkeys(resolved, "resolved")
            counts = count_statuses(self.kind, scope.step, total, statuses)
        unit = "row" if self.kind.table_origin else "question" if self.task.terms.open_ended else "step"
        return {"unit": unit, "statuses": counts if is_read else Counter(), "reading": not is_read}

    def next_disputed(self, after: int) -> int | None:
        """The next step that was not confirmed, or had a vote against it, a split or a red flag."""
        noted = (
            each.step
            for each in list(self.scope.notable)
            if isinstance(each, events.StepSplit | events.RedFlagged)
        )
        end = min((step for step in noted if step > after), default=None)
        with self.marks.lock:
            while (found := self.marks.disputed.find(1, after + 1, end)) < 0:
                read = self.marks.steps
                self.marks.read(self.scope.step if end is None else end, deadline=0)
                if self.marks.steps == read:
                    return end
        return found

    def models(self) -> dict[str, str]:
        """By voter, as its evidence says: that of its first settlement, or else of the latest."""
        settled = self.scope.settled
        for seated in self.scope.notable:
            if isinstance(seated, events.SeatFilled) and seated.voter not in self._models:
                first = next((each for each in settled if position(each) > position(seated)), None)
                for each in [first, settled[-1]] if first else []:
                    if seated.voter not in self._models:
                        self._models |= self._models_in(each.block, retry_period())
        return self._models

    def _read_models(self, block: int, _period: int) -> dict[str, str]:
        since = max((each.block for each in self.scope.settled if each.block < block), default=None)
        proofs, models = dict[int, bytes](), {}
        for event in self.task.events_of(events.WindowSubmitted, events.VoteCast, first=since, last=block):
            if isinstance(event, events.WindowSubmitted):
                proofs |= {ballot.seat: ballot.proof for ballot in event.ballots}
            elif isinstance(event, events.VoteCast):
                proofs[event.seat] = event.proof
        for seat, proof in proofs.items():
            with suppress(EvidenceUnavailable, EvidenceInvalid):
                bundle = get_columns(self._store, from_digest(proof))
                # A seat must not name another's model.
                if bundle.voter in self.scope.voters and self.scope.voters[bundle.voter].seat == seat:
                    models[bundle.voter] = bundle.model
        return models

    def overview(self, head: int, deadline: float) -> Json:
        task, view, kind = self.task, self.view(head), self.kind
        models = sorted(self.models().values())
        return {
            "id": task.id,
            "about": kind.explorer_title(),
            "pass": kind.job_pass,
            "models": models,
            "simulated": any(map(is_simulated_model, models)),
            "state": _state(view),
            "ended": view.status.ended,
            "tally": self.tally(view, deadline),
            "payer": task.payer,
            "pooled": bool(task.pool),
            "relay": view.relay,
            "step": view.step,
            "steps": str(task.terms.steps),
            # The last step that has anything to show.
            "last_step": view.step if view.status is Status.SPLIT else view.step - 1,
            "bounty": self.amount(task.terms.bounty),
            "paid": self.amount(self.scope.pay.total()),
            "unspent": self.amount(view.unspent),
            "refunded": self.amount(view.refunded),
            "allowance": view.allowance,
            "max_steps": view.max_steps,
            "lead": task.rule.lead / ONE,
            "k": task.rule.k / ONE,
            "max_rounds": task.rule.max_rounds,
        }


def roster(reports: Sequence[TaskReport]) -> Json:
    """The voters of a job's tasks, oldest task first. A seat and a reputation are as the last of them left it."""
    voters: dict[str, Json] = {}
    pay: Counter[str] = Counter()
    for report in reports:
        scope, models = report.scope, report.models()
        pay += scope.pay
        for address, voter in scope.voters.items():
            earlier = voters.get(address, {})
            voters[address] = {
                "seat": voter.seat,
                "address": address,
                "model": models.get(address, earlier.get("model")),
                "departure": None if voter.departure is None else voter.departure.label,
                "reputation": scope.reputation[address],
                "reputation_now": report.index.reputation[address],
                "penalty": earlier.get("penalty", 0)
                + sum(old - new for (_, who), (old, new) in scope.penalties.items() if who == address),
                **{
                    name: getattr(voter, name) + earlier.get(name, 0)
                    for name in ("right", "wrong", "red_flags")
                },
            }
    amount = reports[-1].amount
    relay_pay = sum(paid for account, paid in pay.items() if account not in voters)
    return {
        "voters": [each | {"pay": amount(pay[address])} for address, each in voters.items()],
        "relay_pay": amount(relay_pay) if relay_pay else None,
    }


def _state(view: TaskView) -> str:
    if (view.status is Status.SPLIT and view.safety is not Safety.SHUTDOWN) or view.status.ended:
        return status_words(view.status)
    if view.safety is not Safety.SAFE:
        return "paused" if view.safety is Safety.DANGER else "shut down"
    return "closing" if view.closes_at else "open" if view.staffed else "short of voters"
