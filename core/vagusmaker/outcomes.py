"""What the votes on a step came to. For an undecided step that takes the evidence, which has the replies."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from vagusmaker.evidence.bundles import get_columns
from vagusmaker.evidence.store import EvidenceInvalid, EvidenceUnavailable, Store, from_digest
from vagusmaker.history import Settlement, StepStatus
from vagusmaker.kinds.base import Discard, Kind, Question, read_reply
from vagusmaker.protocol.answers import NO_ANSWER, is_hashed, to_word
from vagusmaker.protocol.window import StepVotes

REPLY_CHARACTERS = 1_000
EXAMPLE_CHARACTERS = 200


class Candidate(NamedTuple):
    # A long answer is only its hash if the evidence is missing.
    answer: bytes
    votes: int
    # One of the replies that gave it.
    reply: str


class Unusable(NamedTuple):
    """The commonest reason for discarding a step's replies, and one such reply."""

    reason: str
    voter: str
    example: str


class Outcome(NamedTuple):
    task: int
    step: int
    answer: bytes
    status: StepStatus
    votes_for: int
    votes_against: int
    # Of a confirmed step: the weights that `confirms` takes, from the heaviest seat's to the missing turns'.
    standing: Sequence[int] = ()
    # The replies that were discarded.
    discarded: int = 0
    # The rest is of an undecided step. The candidate with most votes comes first.
    candidates: Sequence[Candidate] = ()
    # Set if more turns had no vote than were against the first candidate.
    unusable: Unusable | None = None
    hit_max_tokens: bool = False
    # Each voter's name, its turns, and how many of them were not for the first candidate.
    apart: Sequence[tuple[str, int, int]] = ()

    @property
    def reason(self) -> str:
        if self.unusable:
            return f"too few usable replies: {self.unusable.reason}"
        return "the voters disagree" if len(self.candidates) > 1 else "too few votes"


def outcomes(
    task: int, settlement: Settlement, indexes: range, kind: Kind, store: Store
) -> Iterator[Outcome]:
    """Those of some of a settlement's steps."""
    undecided = {settlement.first_step + i for i in indexes if settlement.steps[i].answer == NO_ANSWER}
    replies = _Replies(settlement, undecided, store)
    for index in indexes:
        outcome = Outcome(
            task, *settlement.result(index), discarded=replies.discards[settlement.first_step + index]
        )
        if outcome.status == "undecided":
            yield replies.explain(outcome, index, kind)
        else:
            yield outcome._replace(standing=_standing(settlement, settlement.steps[index]))


def long_answers(settlement: Settlement, question: Question, kind: Kind, store: Store) -> dict[bytes, bytes]:
    """The chain has only the hash of a long answer that did not confirm. This reads each from a reply, by its word."""
    return _Replies(settlement, {question.step}, store).texts(question, kind)


def _standing(settlement: Settlement, step: StepVotes) -> tuple[int, ...]:
    weights = settlement.weights
    leader = step.rounds * sum(map(weights.__getitem__, settlement.signers))
    rivals: dict[bytes, int] = {}
    for _, seat, turn in step.dissents:
        leader -= weights[seat]
        if turn:
            rivals[turn] = rivals.get(turn, 0) + weights[seat]
    others = sum(rivals.values())
    missing = step.rounds * sum(weights) - leader - others
    return max(weights, default=0), leader, max(rivals.values(), default=0), others, missing


class _Replies:
    """Each seat's replies on some steps of a settlement."""

    def __init__(self, settlement: Settlement, steps: set[int], store: Store) -> None:
        self._settlement = settlement
        self._names = dict(enumerate(voter or "" for voter in settlement.voters))
        # By step, round and seat.
        self._kept: dict[tuple[int, int, int], str] = {}
        self._discarded: defaultdict[int, list[Unusable]] = defaultdict(list)
        self.discards: Counter[int] = Counter()
        proofs = [(each.seat, each.proof) for each in settlement.ballots]
        for seat, proof in proofs + [(each.seat, each.proof) for each in settlement.votes]:
            with suppress(EvidenceUnavailable, EvidenceInvalid):  # the audit reports these
                bundle = get_columns(store, from_digest(proof))
                self._names[seat] = bundle.model
                is_discarded = np.array([each is not None for each in bundle.reason_table], bool)
                self.discards.update(bundle.steps[is_discarded[bundle.reasons]].tolist())
                for step, number, text, reason in bundle.samples() if steps else ():
                    if step in steps and reason is None:
                        self._kept[step, number, seat] = text
                    elif step in steps and reason:
                        self._discarded[step].append(
                            Unusable(reason, bundle.model, text[:EXAMPLE_CHARACTERS])
                        )

    def texts(self, question: Question, kind: Kind) -> dict[bytes, bytes]:
        found: dict[bytes, bytes] = {}
        for number, seat, word in self._settlement.steps[
            question.step - self._settlement.first_step
        ].dissents:
            if word and word not in found and is_hashed(word):
                with suppress(Discard, EvidenceUnavailable, EvidenceInvalid):
                    text = read_reply(kind, question, self._kept.get((question.step, number, seat), ""))
                    found |= {word: text} if to_word(text) == word else {}
        return found

    def explain(self, outcome: Outcome, index: int, kind: Kind) -> Outcome:
        settlement, step = self._settlement, self._settlement.steps[index]
        votes = Counter(turn for _, _, turn in step.dissents if turn).most_common()
        supporting = {
            turn: self._kept.get((outcome.step, number, seat), "") for number, seat, turn in step.dissents
        }
        question = Question(outcome.step, settlement.state, digest=settlement.question(index))
        texts, candidates = self.texts(question, kind) if kind.independent else {}, []
        for word, count in votes:
            answer, reply = texts.get(word) or settlement.text(word), supporting[word]
            # The end of a long reply is where its answer is.
            candidates.append(
                Candidate(answer, count, reply.rpartition("</think>")[2].strip()[-REPLY_CHARACTERS:])
            )

        discarded = self._discarded[outcome.step]
        reasons = Counter(each.reason for each in discarded)
        outcome = outcome._replace(candidates=candidates, hit_max_tokens=Discard.TOO_LONG in reasons)
        missing = step.rounds * len(settlement.signers) - outcome.votes_for - outcome.votes_against
        if missing > outcome.votes_against or not votes:
            return outcome._replace(
                unusable=max(discarded, key=lambda each: reasons[each.reason], default=None)
            )
        agreeing = Counter(seat for _, seat, turn in step.dissents if turn == votes[0][0])
        return outcome._replace(
            apart=[
                (self._names[seat], step.rounds, step.rounds - agreeing[seat]) for seat in settlement.signers
            ]
        )
