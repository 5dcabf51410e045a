"""A task's votes, payments and events as the rows of a table, read as they are written."""

import json
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

from vagusmaker.audit.polls import polls, show_answer
from vagusmaker.audit.rules import installed_kind
from vagusmaker.audit.snapshot import LogDigest
from vagusmaker.chain.events import Event, Paid, TaskEnded
from vagusmaker.chain.task import Task
from vagusmaker.errors import VagusError
from vagusmaker.evidence.store import Store, from_digest
from vagusmaker.kinds.shipped import chain_kind
from vagusmaker.tables.writer import Cell

Row = Sequence[Cell]


class Export(NamedTuple):
    header: Sequence[str]
    rows: Callable[[Task, Store, Iterator[Event]], Iterator[Row]]


def audited_events(task: Task, block: int, logs_digest: str) -> Iterator[Event]:
    """The task's logs, read again. It raises at their end unless they are those that the audit checked."""
    digest = LogDigest()
    yield from map(digest.add, task.events(last=block))
    if str(digest) != logs_digest:
        raise VagusError(
            "the endpoint's logs changed after the audit, so nothing was written; "
            "run the audit again, or pass another endpoint with --rpc"
        )


def _votes(task: Task, store: Store, events: Iterator[Event]) -> Iterator[Row]:
    """A row per turn. `counted` says what it counted as, and is empty where nothing confirmed."""
    kind = installed_kind(task, store) or chain_kind(task)
    for poll in polls(task, kind, events):
        settlement = poll.settlement
        seats = [(seat, voter) for seat, voter in enumerate(settlement.voters) if voter]
        where = (settlement.event.block, settlement.event.tx_hash)
        ballots = {ballot.seat: (from_digest(ballot.proof), *where) for ballot in settlement.ballots}
        sent = {
            (vote.round, vote.seat): (from_digest(vote.proof), vote.block, vote.tx_hash)
            for vote in settlement.votes
        }
        show = cache(partial(show_answer, kind, settlement.texts))
        for index, step in enumerate(poll.steps):
            about = (poll.first_step + index, settlement.attempt, poll.ending(index))
            for number, turns in enumerate(poll.rounds(index), 1):
                for seat, voter in seats:
                    weight, turn, counted = settlement.weights[seat], turns[seat], None
                    what = poll.turn_kind(index, number, seat, turn)
                    if what == "vote" and about[2] == "confirmed":
                        counted = (
                            "late" if number > step.rounds else "right" if turn == step.answer else "wrong"
                        )
                    source = ballots.get(seat) or sent.get((number, seat)) or (None, *where)
                    answer = show(turn) if turn else None
                    yield *about, number, seat, voter, weight, what, answer, counted, *source


def _payments(task: Task, store: Store, events: Iterator[Event]) -> Iterator[Row]:
    for event in events:
        where = (task.terms.token, event.block, event.tx_hash)
        if isinstance(event, Paid):
            yield "pay", event.account, event.amount, *where
        elif isinstance(event, TaskEnded):
            yield "refund", task.sponsor, event.refund, *where


def _events(task: Task, store: Store, events: Iterator[Event]) -> Iterator[Row]:
    for event in events:
        arguments = json.dumps(_plain(event.args))
        yield event.block, event.index, event.tx_hash, event.address, event.name, arguments


def _plain(value: Any) -> Any:
    if isinstance(value, bytes):
        return f"0x{value.hex()}"
    if hasattr(value, "_asdict"):
        return {name: _plain(field) for name, field in value._asdict().items()}
    return list(map(_plain, value)) if isinstance(value, tuple) else value


EXPORTS = {
    "votes": Export(
        (
            *("step", "attempt", "outcome", "round", "seat", "voter", "weight", "turn", "answer", "counted"),
            *("proof", "block", "transaction"),
        ),
        _votes,
    ),
    "payments": Export(("type", "account", "amount", "token", "block", "transaction"), _payments),
    "events": Export(("block", "index", "transaction", "contract", "event", "arguments"), _events),
}
