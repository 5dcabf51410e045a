"""Fetching each seat's evidence, and checking it against the turns that went on chain in its name."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from itertools import count, repeat
from sys import maxsize

import numpy as np
from numpy.typing import NDArray

from vagusmaker.answers.pattern import TOO_SLOW
from vagusmaker.audit.findings import Check, Findings, Totals
from vagusmaker.audit.replay import Cast, SeatEvidence
from vagusmaker.chain.errors import ChainUnavailable, Refused
from vagusmaker.chain.task import Task
from vagusmaker.errors import VagusError
from vagusmaker.evidence.bundles import Columns, get_columns
from vagusmaker.evidence.documents import walk
from vagusmaker.evidence.store import Block, EvidenceInvalid, EvidenceUnavailable, Store, from_digest
from vagusmaker.kinds.base import Discard, Kind, Question, read_reply
from vagusmaker.protocol.answers import NO_ANSWER, is_hashed, to_word
from vagusmaker.protocol.window import ABSENT, ABSTAINED, Turn

# Three time-outs of a gateway, or two of Kubo.
PATIENCE_SECONDS = 25
# Turns are compared as numbers. Each legal answer gets one from 0 up.
_NO_VOTE, _ABSENT, _UNREADABLE = -1, -2, -3

Numbers = NDArray[np.int64]


class Sources:
    """Tries each store in turn, and drops one that has spent `patience` seconds on failures in a row."""

    def __init__(self, *stores: Store, patience: float = PATIENCE_SECONDS) -> None:
        self._stores = stores
        self._patience = patience
        self._wasted = [0.0] * len(stores)

    @classmethod
    def of(cls, store: Store) -> "Sources":
        return store if isinstance(store, cls) else cls(store)

    def put(self, blocks: Iterable[Block]) -> None:
        raise VagusError("an audit only reads evidence")

    def get(self, cid: str) -> bytes:
        changed = None
        missing = EvidenceUnavailable(
            f"block {cid} was not requested, because every evidence source has stopped responding"
        )
        for index, store in enumerate(self._stores):
            if self._wasted[index] >= self._patience:
                continue
            started = time.monotonic()
            try:
                data = store.get(cid)
            except EvidenceInvalid as error:
                changed = error
            except EvidenceUnavailable as error:
                missing = error
                self._wasted[index] += time.monotonic() - started
            else:
                self._wasted[index] = 0
                return data
        raise changed or missing

    def close(self) -> None:
        for store in self._stores:
            store.close()


class EvidenceCheck:
    def __init__(self, task: Task, store: Store, findings: Findings, totals: Totals) -> None:
        self._task = task
        self._store = store
        self._findings = findings
        self._totals = totals
        self.signals = 0
        # None if the spec is unavailable, or its kind is not installed.
        self.kind: Kind | None = None
        with self._reading(Check.EVIDENCE, "the task's spec"):
            self.kind = task.kind(store)
            for _ in walk(store, from_digest(task.terms.spec), max_blocks=maxsize, max_bytes=maxsize):
                pass

    def check_signal(self, digest: bytes) -> None:
        self.signals += 1
        with self._reading(Check.SIGNALS, "a signal's evidence"):
            self._store.get(from_digest(digest))

    def check_cast(self, cast: Cast) -> None:
        turns = None
        for digest in cast.digests:
            with self._reading(Check.EVIDENCE, "a step's question"):
                self._store.get(from_digest(digest))
        for proof in cast.proofs:
            voter = self._totals.voters[proof.voter]
            voter.proof = from_digest(proof.digest)
            with self._reading(Check.EVIDENCE, f"the evidence of seat {proof.seat}"):
                bundle = get_columns(self._store, voter.proof)
                if (bundle.task, bundle.voter, bundle.attempt) != (self._task.id, proof.voter, cast.attempt):
                    raise EvidenceInvalid(f"{voter.proof} is for another task, voter or attempt")
                voter.model = bundle.model
                self._count(bundle, cast)
                if self.kind and cast.steps:
                    turns = turns or _Turns(self.kind, cast)
                    self._compare(turns, bundle, proof, cast)

    def _count(self, bundle: Columns, cast: Cast) -> None:
        totals = self._totals
        totals.bundles += 1
        totals.models.add(bundle.model)
        steps = bundle.steps - cast.first_step
        counts = np.bincount(bundle.reasons[(steps >= 0) & (steps < cast.finished)]).tolist()
        totals.replies += sum(counts)
        for reason, discarded in zip(bundle.reason_table, counts, strict=False):
            if reason is not None and discarded:
                totals.discards[reason] += discarded

    def _compare(self, turns: "_Turns", bundle: Columns, proof: SeatEvidence, cast: Cast) -> None:
        recorded, said = turns.recorded(proof.seat), turns.said(bundle)
        absent = recorded == _ABSENT
        if len(wrong := np.flatnonzero((said != recorded) & ~absent)):
            index, number = turns.place(int(wrong[0]))
            fault = f"the replies of seat {proof.seat} do not match its vote in round {number}"
            self._findings.fail(Check.EVIDENCE, fault, cast.first_step + index)
        if cast.relayed:
            left_out = absent & (said >= 0)
            self._totals.left_out += int(left_out.sum())
            against = (said != turns.shared) & (turns.shared != _NO_VOTE)
            self._totals.left_out_dissents += int((left_out & against).sum())

    @contextmanager
    def _reading(self, check: Check, what: str) -> Iterator[None]:
        try:
            yield
        except EvidenceInvalid as error:
            self._findings.fail(check, f"{what}: {error}")
        except (ChainUnavailable, Refused):
            raise
        # A missing block, a kind that is not installed and a broken store do not show that the evidence is wrong.
        except VagusError as error:
            self._findings.unavailable([check], f"{what}: {error}")


class _Turns:
    """One seat's turns in a cast as a column: every round of the first step, then of the second, and so on."""

    def __init__(self, kind: Kind, cast: Cast) -> None:
        self._first_step = cast.first_step
        self._numbers: dict[Turn, int] = {NO_ANSWER: _NO_VOTE, ABSTAINED: _NO_VOTE, ABSENT: _ABSENT}
        self._read = _reader(kind, cast, self._numbers)
        numbers, steps = self._numbers, cast.steps
        self._rounds = np.array([step.rounds for step in steps], np.int64)
        self._starts = self._rounds.cumsum() - self._rounds
        shared = [numbers.setdefault(step.answer, len(numbers)) for step in steps]
        self.shared = np.repeat(np.array(shared, np.int64), self._rounds)
        dissents = [
            (seat, start + number - 1, numbers.setdefault(turn, len(numbers)))
            for start, step in zip(self._starts.tolist(), steps, strict=True)
            for number, seat, turn in step.dissents
        ]
        self._seats, self._places, self._dissents = np.array(dissents, np.int64).reshape(-1, 3).T
        self._illegal = [numbers[word] for word in cast.played.illegal if word in numbers]

    def recorded(self, seat: int) -> Numbers:
        column, own = self.shared.copy(), self._seats == seat
        column[self._places[own]] = self._dissents[own]
        # The reply behind a red flag is one that an honest node would have discarded.
        last = column[self._starts[-1] :]
        for number in self._illegal:
            last[last == number] = _UNREADABLE
        return column

    def said(self, bundle: Columns) -> Numbers:
        """What the replies that the seat kept parse to. Those of rounds that were not tallied are skipped."""
        steps = bundle.steps - self._first_step
        kept = np.array([reason is None for reason in bundle.reason_table], bool)[bundle.reasons]
        kept &= (steps >= 0) & (steps < len(self._rounds))
        kept[kept] = bundle.rounds[kept] <= self._rounds[steps[kept]]
        steps, replies = steps[kept], bundle.replies[kept]
        places = self._starts[steps] + bundle.rounds[kept] - 1
        if np.bincount(places).max(initial=0) > 1:
            raise EvidenceInvalid("the voter recorded two replies as its vote in the same step and round")

        pairs, which = np.unique(steps << 32 | replies, return_inverse=True)
        texts = map(bundle.reply_table.__getitem__, (pairs & 0xFFFFFFFF).tolist())
        read = map(self._read, (pairs >> 32).tolist(), texts)
        column = np.full(len(self.shared), _NO_VOTE)
        column[places] = np.fromiter(read, np.int64, len(pairs))[which]
        return column

    def place(self, turn: int) -> tuple[int, int]:
        """The step, from the start of the cast, and the round."""
        index = int(np.searchsorted(self._starts, turn, side="right")) - 1
        return index, turn - int(self._starts[index]) + 1


def _reader(kind: Kind, cast: Cast, numbers: dict[Turn, int]) -> Callable[[int, str], int]:
    """Gives the number of the answer in a step's reply. Seats mostly say the same, so each is parsed once."""
    texts = cast.texts if kind.state_is_answer else {}
    questions = [
        Question(step, state, texts.get(state, b"") if is_hashed(state) else b"", digest)
        for step, state, digest in zip(
            count(cast.first_step), cast.played.states, cast.digests or repeat(b"")
        )
    ]

    @cache
    def read(index: int, reply: str) -> int:
        try:
            return numbers.setdefault(to_word(read_reply(kind, questions[index], reply)), len(numbers))
        except Discard as discard:
            # The voter's machine may have been faster, so this shows nothing against it.
            if discard.reason == TOO_SLOW:
                step = questions[index].step
                raise EvidenceUnavailable(
                    f"the pattern took too long on its reply to step {step:,}"
                ) from None
            return _UNREADABLE

    return read
