"""Counting each seat's turns in a settlement, without unpacking its steps."""

import struct
from collections import Counter

from vagusmaker.history import Settlement
from vagusmaker.protocol.drift import Turns
from vagusmaker.protocol.tone import Settled
from vagusmaker.protocol.window import MAX_RIVALS, pack_steps


def count_turns(settlement: Settlement, decided: int) -> Settled:
    """Only confirmed steps have dissents to count. The fold needs a time only for red flags, so it is 0."""
    window = settlement.window
    if window:
        width, steps, dissents = window.width, window.steps, window.dissents
    else:
        width, steps, _, dissents = pack_steps(settlement.steps)

    records = list(struct.iter_unpack(f">H{width}s", steps))
    no_answer = bytes(width)
    unconfirmed = {index for index, (_, answer) in enumerate(records) if answer == no_answer}
    rounds = sum(count for count, answer in records if answer != no_answer)
    confirmed = len(records) - len(unconfirmed)

    against: Counter[int] = Counter()
    missing: Counter[int] = Counter()
    for (seat, choice), count in _choices(dissents, unconfirmed).items():
        (against if choice <= MAX_RIVALS else missing)[seat] += count

    seats = {}
    for seat, (voter, weight) in enumerate(zip(settlement.voters, settlement.weights, strict=False)):
        if voter:
            absent = missing[seat] if seat in settlement.signers else rounds
            seats[voter] = Turns(weight, rounds - absent, against[seat], absent)
    return Settled(0, seats, confirmed, decided - confirmed, direct=window is None)


def _choices(dissents: bytes, left_out: set[int]) -> Counter[tuple[int, int]]:
    """How often each seat made each choice. A dissent is a step, a round, a seat and a choice."""
    if not left_out:
        return Counter(zip(dissents[4::6], dissents[5::6], strict=True))
    records = struct.iter_unpack(">H2xBB", dissents)
    return Counter((seat, choice) for step, seat, choice in records if step not in left_out)
