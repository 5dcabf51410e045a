"""One step in full. Only the small logs are read whole, and the votes of the two branches that its proof needs."""

import heapq
from bisect import bisect_left
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from vagusmaker.audit.evidence import Sources
from vagusmaker.audit.polls import Ending, Poll, polls, show_answer
from vagusmaker.audit.rules import installed_kind
from vagusmaker.audit.snapshot import at_one_block
from vagusmaker.chain import events
from vagusmaker.chain.connection import Json
from vagusmaker.chain.deployment import Deployment
from vagusmaker.chain.events import Event
from vagusmaker.chain.rulings import read_record
from vagusmaker.chain.task import Task
from vagusmaker.errors import BadInput, VagusError
from vagusmaker.evidence.bundles import get_columns
from vagusmaker.evidence.store import EvidenceInvalid, EvidenceUnavailable, Store, from_digest
from vagusmaker.kinds.base import Kind, Question
from vagusmaker.kinds.shipped import chain_kind
from vagusmaker.outcomes import long_answers
from vagusmaker.protocol.answers import NO_ANSWER, is_hashed, to_word
from vagusmaker.protocol.merkle import BRANCH_SIZE, Decision, prove

_SMALL = (
    events.TaskCreated,
    events.SeatFilled,
    events.SeatVacated,
    events.WeightsSet,
    events.EpochAdvanced,
    events.StepReopened,
    events.Settled,
    events.BranchCompleted,
)
_VOTES = (events.WindowSubmitted, events.VoteCast, events.StepResolved)
_DECIDED = {"confirmed": Decision.VOTED, "resolved": Decision.RESOLVED, "undecided": Decision.UNDECIDED}


@dataclass(frozen=True)
class StepDetail:
    task: int
    step: int
    status: Ending
    why: str
    # These two are None without the task's spec, unless the rules alone tell them.
    kind: str | None
    question: str | None
    state: str
    answer: str | None
    # Each time that the step went on chain, oldest first.
    polls: list[Json]
    # None until the step is decided.
    proof: Json | None
    # A person's answers, oldest first. The last one stands.
    rulings: list[Json]


def explain_step(task: Task, store: Store, step: int, *, deployment: Deployment | None = None) -> StepDetail:
    """A step that is decided, or the task's current step. Evidence may be missing.

    `deployment` is the newest one, as for `audit_task`.
    """
    store = Sources.of(store)
    kind = installed_kind(task, store) or chain_kind(task)
    rulings = [
        {"answer": show_answer(kind, {to_word(each.answer): each.answer}, to_word(each.answer))}
        | {"block": each.block, "transaction": each.tx_hash}
        for each in read_record(task, deployment or task.deployment).rulings
        if each.step == step
    ]
    try:
        return at_one_block(task, lambda block: _explain(task, store, kind, step, block, rulings))
    except (ValueError, LookupError) as error:
        raise VagusError(
            f"the logs of task {task.id} are inconsistent; run `vagusmaker audit {task.id}` to see where"
        ) from error


def _explain(
    task: Task, store: Store, kind: Kind | None, step: int, block: int, rulings: list[Json]
) -> StepDetail:
    manager = task.deployment.manager
    progress, state = manager.read("progressOf", task.id, block=block)
    size, last = progress.step, min(progress.step, task.terms.steps - 1)
    if not 0 <= step <= last:
        raise BadInput(f"task {task.id} has no step {step} so far; choose one from 0 to {last}")

    small = list(task.events_of(*_SMALL, last=block))
    own, tail = step - step % BRANCH_SIZE, size - size % BRANCH_SIZE
    found = _polls_between(task, kind, small, own, own + BRANCH_SIZE, block)
    holding = [poll for poll in found if 0 <= step - poll.first_step < len(poll.steps)]
    texts = {word: text for poll in found for word, text in poll.settlement.texts.items()}
    if holding:
        state = holding[0].state(step - holding[0].first_step)
    question = None
    digest = holding[-1].settlement.question(step - holding[-1].first_step) if holding else b""
    if kind and (digest or not kind.open_ended):
        with suppress(EvidenceInvalid, EvidenceUnavailable):
            known = state in texts and is_hashed(state)
            asked = Question(step, state, texts[state]) if known else task.question(kind, step, state)
            question = kind.describe(asked := asked._replace(digest=digest))
            for poll in holding:
                texts |= long_answers(poll.settlement, asked, kind, store)
    show = partial(show_answer, kind, texts)
    shown = [_show_poll(task, store, poll, step, show) for poll in holding]
    status: Ending = "open"
    reason, answer, proof = "The step waits for votes.", None, None
    if step < size or (holding and holding[-1].settlement.attempt == progress.attempt):
        status, reason = shown[-1]["outcome"], shown[-1]["why"]
    if step < size:
        leaves = _leaves(found, own)
        last_leaves = (
            leaves if own == tail else _leaves(_polls_between(task, kind, small, tail, size, block), tail)
        )
        branches = [event.root for event in small if isinstance(event, events.BranchCompleted)]
        settlement, index = holding[-1].settlement, step - holding[-1].first_step
        word = settlement.steps[index].answer
        answer = None if word == NO_ANSWER else show(word)
        siblings = prove(step, leaves, branches, last_leaves)
        claim = (_DECIDED[status], settlement.question(index) or NO_ANSWER, settlement.text(word))
        proof = _checked_proof(task, step, claim, leaves[step - own], siblings, block)
    name = kind.name if kind and question is not None else None
    return StepDetail(
        task.id, step, status, reason, name, question, f"0x{state.hex()}", answer, shown, proof, rulings
    )


def _checked_proof(
    task: Task,
    step: int,
    claim: tuple[Decision, bytes, bytes],
    leaf: bytes,
    siblings: list[bytes],
    block: int,
) -> Json:
    """`claim` is who decided the step, its question and its answer. Version 1 can verify only the leaf."""
    record, (decision, question, answer) = task.deployment.record, claim
    shown = {
        "decision": decision.name.lower(),
        "question": f"0x{question.hex()}",
        "answer": f"0x{answer.hex()}",
    }
    verified, shown = (claim, shown) if task.deployment.version > 1 else ((leaf,), {})
    return shown | {
        "leaf": f"0x{leaf.hex()}",
        "siblings": [f"0x{node.hex()}" for node in siblings],
        "root": f"0x{record.read('rootOf', task.id, block=block).hex()}",
        "contract": record.address,
        "block": block,
        "accepted": record.read("verifyStep", task.id, step, *verified, siblings, block=block),
    }


def _polls_between(
    task: Task, kind: Kind | None, small: Sequence[Event], first: int, end: int, block: int
) -> list[Poll]:
    """The polls that hold any step from `first` up to `end`, and perhaps some on either side."""
    settled = [event for event in small if isinstance(event, events.Settled)]
    before, after = (bisect_left(settled, step, key=lambda event: event.step) for step in (first, end))
    start = _position(settled[before - 1]) if before else (task.created_block, -1)
    stop = _position(settled[after]) if after < len(settled) else (block + 1, 0)
    concluded = events.SplitDeclared if task.deployment.version == 1 else events.StepConcluded
    votes = task.events_of(*_VOTES, concluded, first=start[0], last=min(stop[0], block))
    merged = heapq.merge(small, (vote for vote in votes if start < _position(vote) < stop), key=_position)
    return list(polls(task, kind, merged))


def _leaves(found: Sequence[Poll], first: int) -> list[bytes]:
    """The leaves of the decided steps in the branch that starts at `first`."""
    return [
        poll.leaf(index)
        for poll in found
        for index in range(len(poll.steps))
        if first <= poll.first_step + index < first + BRANCH_SIZE and poll.ending(index) in _DECIDED
    ]


def _show_poll(task: Task, store: Store, poll: Poll, step: int, show: Callable[[bytes], str]) -> Json:
    settlement, index = poll.settlement, step - poll.first_step
    rounds = [] if settlement.resolved else poll.race(index, show)
    proofs = [(ballot.seat, ballot.proof) for ballot in settlement.ballots]
    proofs += [(vote.seat, vote.proof) for vote in settlement.votes]
    seats: list[Json] = []
    replies: list[Json] = []
    for seat, voter in enumerate(() if settlement.resolved else settlement.voters):
        if voter:
            cids = [from_digest(proof) for owner, proof in proofs if owner == seat]
            model, evidence, said = _read_evidence(store, cids, (task.id, voter, settlement.attempt), step)
            about = {"seat": seat, "voter": voter, "weight": settlement.weights[seat], "model": model}
            seats.append(about | {"proofs": cids, "evidence": evidence})
            replies += [{"seat": seat} | reply for reply in said]
    return {
        "mode": "resolved" if settlement.resolved else "relayed" if settlement.window else "direct",
        "attempt": settlement.attempt,
        "epoch": settlement.epoch,
        "outcome": poll.ending(index),
        "why": poll.why(index, rounds),
        "block": settlement.event.block,
        "transaction": settlement.event.tx_hash,
        "needed": poll.needed_margin(),
        "seats": seats,
        "rounds": rounds,
        "replies": sorted(replies, key=lambda reply: reply["round"]),
    }


def _read_evidence(
    store: Store, cids: Sequence[str], owner: tuple[int, str, int], step: int
) -> tuple[str | None, str, list[Json]]:
    """The seat's model, the worst state of its evidence, and its replies on the step."""
    model, states, replies = None, set(), []
    for cid in cids:
        try:
            bundle = get_columns(store, cid)
            if (bundle.task, bundle.voter, bundle.attempt) != owner:
                raise EvidenceInvalid(f"{cid} is for another task, voter or attempt")
        except (EvidenceInvalid, EvidenceUnavailable) as error:
            states.add("invalid" if isinstance(error, EvidenceInvalid) else "unavailable")
            continue
        model = bundle.model
        states.add("found")
        replies += [
            {"round": number, "text": text, "discarded": reason}
            for _, number, text, reason in bundle.samples(step)
        ]
    worst = next((each for each in ("invalid", "unavailable", "found") if each in states), "none")
    return model, worst, replies


def _position(event: Event) -> tuple[int, int]:
    return event.block, event.index
