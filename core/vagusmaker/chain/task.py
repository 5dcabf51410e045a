"""One task on chain: its terms, its current state and its events."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from vagusmaker.chain.connection import Reads, reading
from vagusmaker.chain.contract import Call, Contract, Token
from vagusmaker.chain.deployment import NOBODY, SYSTEM, Deployment
from vagusmaker.chain.errors import ChainUnavailable, Reverted, StateGone
from vagusmaker.chain.events import E, Event, Safety, Status, StepResolved, Terms, VoteCast, WindowSubmitted
from vagusmaker.chain.logs import LogCursor
from vagusmaker.errors import BadInput
from vagusmaker.evidence.store import EvidenceInvalid, Store, from_digest
from vagusmaker.kinds.base import Kind, Question
from vagusmaker.kinds.registry import load_kind
from vagusmaker.protocol.answers import is_hashed, to_word
from vagusmaker.protocol.rule import Rule
from vagusmaker.protocol.window import Ballot, StepVotes, Window, pack_steps

__all__ = ["Safety", "Status", "Task", "TaskView", "Terms"]

DEADLINES_PER_STALL = 5
# A cancelled task's grace period, and the most by which pauses delay its end, in seconds.
CANCEL_GRACE = 600
MAX_GRACE_DELAY = 86_400
PATIENCE_SECONDS = 60

T = TypeVar("T")


@dataclass(frozen=True)
class TaskView:
    """All that can change about a task, as of one block."""

    block: int
    status: Status
    safety: Safety
    step: int
    state: bytes
    epoch: int
    attempt: int
    # None in direct mode, and for an empty seat.
    relay: str | None
    voters: tuple[str | None, ...]
    weights: tuple[int, ...]
    # Whether the terms' `min_seats` are filled. Until they are, the task waits.
    staffed: bool
    unspent: int
    refunded: int
    settlements: int
    moved_at: int
    # When the grace period ends, as things stand: a pause delays it. Zero unless the task is cancelled.
    closes_at: int
    # The brake: a percentage, the most steps in a settlement, and the fewest seconds between two.
    allowance: int
    max_steps: int
    gap: int

    @property
    def takes_votes(self) -> bool:
        return self.status is Status.OPEN and self.safety is Safety.SAFE


class Task:
    def __init__(self, deployment: Deployment, task_id: int) -> None:
        self.deployment = deployment = deployment.task_home(task_id)
        self.chain = deployment.chain
        self.id = task_id
        stored = None
        with suppress(Reverted):
            stored = deployment.manager.read("getTask", task_id) if 0 < task_id < 2**256 else None
        if stored is None:
            raise BadInput(
                f"there is no task {task_id} at {deployment.manager.address}; `vagusmaker task list` shows them"
            )
        progress = stored.progress
        self.terms = Terms.from_chain(stored.terms)
        self.independent: bool = progress.independent
        is_version_1 = deployment.version == 1
        self.rule = Rule(
            progress.lead, progress.k, progress.max_rounds, self.independent and not is_version_1
        )
        self.terms_hash: bytes = b"" if is_version_1 else stored.terms_hash
        self.sponsor: str = stored.sponsor
        self.created_block: int = stored.created_block

    @cached_property
    def token(self) -> Token:
        return Token(self.chain, self.terms.token)

    @cached_property
    def pool(self) -> Contract | None:
        """The pool that drew its seats, whether or not that is still listed."""
        return self.deployment.pool_at(self.sponsor)

    @cached_property
    def payer(self) -> str:
        """Who funded the task. That is its sponsor, unless the pool stands in."""
        return str(self.pool.read("payerOf", self.id)) if self.pool else self.sponsor

    def sponsor_call(self, function: str, *args: object) -> Call:
        """The payer's `resolve`, `reopen`, `cancel` or `resume`. `args` are those after the task's number."""
        own = self.deployment.ans if function == "resume" else self.deployment.manager
        return (self.pool or own).call(function, self.id, *args)

    @cached_property
    def created_hash(self) -> str:
        """Devnets repeat addresses and task numbers. The hash of the block that created it tells tasks apart."""
        return str(self.chain.block(self.created_block)["hash"])

    @property
    def deadline(self) -> int:
        """The seconds that a seat has to take its turns."""
        return self.terms.stall_time // DEADLINES_PER_STALL

    def due_at(self, voted_at: int, waiting_since: int) -> int:
        """When a step of direct votes stops waiting for its outstanding turns, as `IDirectVoting.dueAt` says."""
        for_turns, for_step = voted_at + self.deadline, waiting_since + self.terms.stall_time * 3 // 4
        return for_turns if self.deployment.version == 1 else min(for_turns, for_step)

    def view(self, block: int | None = None) -> TaskView:
        if block is None:
            return self.at_one_block(self.chain.head, self.view)
        with reading(Reads.EXACT):
            return self.chain.as_of(block, lambda: self._view(block))

    def at_one_block(
        self, pick: Callable[[], int], read: Callable[[int], T], *, everything: bool = False
    ) -> T:
        """Call `read` at the block that `pick` returns. It may read the task's view and capabilities, or `everything`.

        If that block's state is pruned, the latest state is read instead, provided that nothing has changed since.
        So every change to what is read must come with a log.
        """
        parts = self.deployment
        contracts = parts.contracts if everything else [parts.manager, parts.capabilities, parts.ans]
        if everything and self.pool:
            contracts.append(self.pool)

        def has_changed(since: int) -> bool:
            scopes = None if everything else [self.id, SYSTEM]
            cursor = LogCursor(self.chain, contracts, since + 1, topic1=scopes)
            return any(cursor.poll(self.chain.newest_state_block()))

        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            with suppress(StateGone), reading(Reads.EXACT):
                return read(pick())
            block = pick()
            try:
                with reading(Reads.NEWEST):
                    answer = read(block)
            except Exception:
                if not has_changed(block):  # after a change, the error may only come from reading two states
                    raise
            else:
                if not has_changed(block):
                    return answer
            if time.monotonic() > deadline:
                raise ChainUnavailable(
                    f"the chain at {self.chain.label} has pruned the state of block {block}, and the contracts "
                    "keep changing; try again later, or pass --rpc with a node that keeps recent state"
                )
            time.sleep(0.02)

    def _view(self, block: int) -> TaskView:
        parts = self.deployment
        stored = parts.manager.read("getTask", self.id, block=block)
        voters = parts.manager.read("votersOf", self.id, block=block)
        limits = parts.brake.read("limitsOf", self.id, block=block)
        safety = Safety.SAFE if limits.allowance else Safety(parts.ans.read("stateOf", self.id, block=block))
        closes_at = stored.closes_at
        if closes_at and parts.version > 1:
            closes_at = parts.manager.read("graceEndsAt", self.id, block=block)
        return TaskView(
            block=block,
            status=Status(stored.progress.status),
            safety=safety,
            step=stored.progress.step,
            state=stored.state,
            epoch=stored.progress.epoch,
            attempt=stored.progress.attempt,
            relay=None if stored.progress.direct else stored.relay,
            voters=tuple(None if voter == NOBODY else voter for voter in voters),
            weights=parts.manager.read("weightsOf", self.id, block=block),
            staffed=stored.progress.staffed,
            unspent=stored.unspent,
            refunded=stored.refunded,
            settlements=stored.settlements,
            moved_at=stored.moved_at,
            closes_at=closes_at,
            allowance=limits.allowance,
            max_steps=limits.max_steps,
            gap=limits.gap,
        )

    def window(
        self, view: TaskView, steps: Sequence[StepVotes], questions: Sequence[bytes] = (), last: bool = False
    ) -> Window:
        """The steps that follow from `view`. Only an open-ended task has `questions`, or a `last` window."""
        position = (self.id, view.epoch, view.attempt, view.step, view.state)
        return Window(*position, *pack_steps(steps), self.terms_hash, b"".join(questions), last)

    def submission(self, window: Window, ballots: Sequence[Ballot], texts: Sequence[bytes]) -> Call:
        fields = window if self.terms_hash else window[: Window._fields.index("terms_hash")]
        return self.deployment.voter.call("submitWindow", fields, ballots, texts)

    def vote(self, view: TaskView, number: int, answer: bytes, next_state: bytes, proof: bytes) -> Call:
        """A direct vote in round `number`. An empty answer abstains."""
        turn = (self.id, view.epoch, view.step, view.state, number, answer, next_state, proof)
        return self.deployment.direct.call("vote", (*turn, self.terms_hash) if self.terms_hash else turn)

    def conclusion(self, view: TaskView) -> Call:
        """Settles a step of direct votes without its outstanding turns."""
        position = (self.id, view.epoch, view.step, view.state)
        if self.terms_hash:
            return self.deployment.direct.call("conclude", *position, self.terms_hash)
        return self.deployment.direct.call("declareSplit", *position)

    def cursor(self) -> LogCursor:
        """Follows the task's events, from its creation.

        Reputation and claims are not among them: they are indexed by account.
        """
        parts = self.deployment
        contracts = [each for each in parts.contracts if each is not parts.reputation]
        return LogCursor(self.chain, contracts, self.created_block, topic1=self.id)

    def events(self, last: int | None = None) -> Iterator[Event]:
        return self.cursor().poll(self.chain.head() if last is None else last)

    def events_of(self, *classes: type[E], first: int | None = None, last: int | None = None) -> Iterator[E]:
        """Like `events`, but only those of these classes."""
        first = self.created_block if first is None else first
        return self.deployment.events_of(*classes, first=first, last=last, topic1=self.id)

    def kind(self, store: Store) -> Kind:
        """Load the task's kind from its spec, and check that it matches the terms and the rules on chain."""
        kind = load_kind(store, from_digest(self.terms.spec))
        # Under any other rules, an answer that the kind finds legal could be red-flagged.
        if self.chain.code(self.terms.rules) != kind.rules().runtime:
            raise BadInput(
                f"the rules contract of task {self.id} is not the code that the installed {kind.name} kind "
                "expects; install the same version of the kind as the sponsor"
            )
        on_chain = (self.terms.params, self.terms.steps, self.independent, self.terms.open_ended)
        if on_chain != (kind.params, kind.steps, kind.independent, kind.open_ended):
            raise EvidenceInvalid(
                f"the terms of task {self.id} do not match its spec; its sponsor must create it again"
            )
        return kind

    def question(self, kind: Kind, step: int, state: bytes) -> Question:
        """The question at `state`, with the last answer's text from the logs if the state holds only its hash."""
        if 0 < step < kind.steps and kind.is_goal(step, state):
            self._require_goal(kind, step, state)
        if not (kind.state_is_answer and is_hashed(state)):
            return Question(step, state)
        last, span = self.chain.head(), 8
        while last >= self.created_block:
            first = max(last - span, self.created_block)
            for event in self.events_of(WindowSubmitted, VoteCast, StepResolved, first=first, last=last):
                for text in _answer_texts(event):
                    if to_word(text) == state:
                        return Question(step, state, text)
            last, span = first - 1, span * 4
        raise BadInput(
            f"the logs of task {self.id} lack the answer to step {step - 1}; pass another endpoint with --rpc"
        )

    def _require_goal(self, kind: Kind, step: int, state: bytes) -> None:
        """Nodes answer nothing past their kind's goal, so the task would stall forever."""
        rules = Contract(self.chain, kind.rules(), self.terms.rules)
        if not rules.read("isGoal", self.terms.params, step, state):
            raise BadInput(
                f"after {step:,} steps of task {self.id}, the {kind.name} kind's `is_goal` says that it is done, "
                "but its rules contract does not; correct the kind and start again, or take the bounty back "
                f"with `vagusmaker task cancel {self.id}` and, 10 minutes later, `vagusmaker claim`"
            )


def _answer_texts(event: Event) -> Sequence[bytes]:
    if isinstance(event, VoteCast | StepResolved):
        return [event.answer]
    return event.texts if isinstance(event, WindowSubmitted) else ()
