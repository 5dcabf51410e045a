"""A window's encoding, and the EIP-712 digest that a seat signs. `Records.sol` reads the same bytes."""

import struct
from bisect import bisect_left
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from vagusmaker.errors import VagusError
from vagusmaker.protocol.answers import NO_ANSWER, WORD, keccak
from vagusmaker.protocol.rule import MAX_WINDOW

# What a seat did in one round: an answer's word, ABSTAINED or ABSENT.
Turn = bytes | None
ABSTAINED = b""
ABSENT = None

# Round (from 1), seat, and what that seat did in place of voting for the shared answer.
Dissent = tuple[int, int, Turn]
# Each step's rounds and shared answer, or each rival's step and answer.
Records = Sequence[tuple[int, bytes]]

MAX_RIVALS = 253
_ABSTAINED_CHOICE = 254
_ABSENT_CHOICE = 255
_DISSENT = struct.Struct(">HHBB")

_FIELDS = (
    b"uint256 taskId,uint32 epoch,uint16 attempt,uint64 firstStep,"
    b"bytes32 state,uint8 width,bytes steps,bytes rivals,bytes dissents"
)
# By the version of the contracts.
_WINDOW_TYPES = {
    1: b"Window(%b)" % _FIELDS,
    2: b"Window(%b,bytes32 termsHash,bytes questions,bool last)" % _FIELDS,
}
_DOMAIN_TYPEHASH = keccak(
    b"EIP712Domain(string name,string version,uint256 chainId,address verifyingContract)"
)


class InvalidWindow(VagusError):
    """The contracts would refuse this window. `step` counts from its start."""

    def __init__(self, message: str, step: int = 0) -> None:
        super().__init__(message)
        self.step = step


class StepVotes(NamedTuple):
    """Every turn of one step. A signer voted for `answer` in each round, except as `dissents` says.

    A step that confirms nothing has NO_ANSWER, and there a signer abstained except as `dissents` says.
    """

    rounds: int
    answer: bytes
    dissents: Sequence[Dissent] = ()

    @classmethod
    def from_rounds(
        cls, rounds: Sequence[Sequence[Turn]], answer: bytes, signers: Sequence[int]
    ) -> "StepVotes":
        """From a turn per seat for each round. `signers` ascend."""
        usual = ABSTAINED if answer == NO_ANSWER else answer
        dissents = [
            (number, seat, turns[seat])
            for number, turns in enumerate(rounds, 1)
            if turns.count(usual) != len(turns)
            for seat in signers
            if turns[seat] != usual
        ]
        return cls(len(rounds), answer, dissents)

    def to_rounds(self, seats: int, signers: Sequence[int]) -> list[list[Turn]]:
        usual: list[Turn] = [ABSENT] * seats
        for seat in signers:
            usual[seat] = ABSTAINED if self.answer == NO_ANSWER else self.answer
        rounds = [usual.copy() for _ in range(self.rounds)]
        for number, seat, turn in self.dissents:
            rounds[number - 1][seat] = turn
        return rounds


class Window(NamedTuple):
    task_id: int
    epoch: int
    attempt: int
    first_step: int
    state: bytes
    width: int
    steps: bytes
    rivals: bytes
    dissents: bytes
    # Empty on version 1 of the contracts, which has none of these last three fields.
    terms_hash: bytes = b""
    # On an open-ended task: each step's question, as the digest of its CID, and whether the task ends here.
    questions: bytes = b""
    last: bool = False

    @property
    def version(self) -> int:
        return 2 if self.terms_hash else 1

    @property
    def digests(self) -> list[bytes]:
        """Each step's question. There are none unless the task is open-ended."""
        return [self.question(index) for index in range(len(self.questions) // WORD)]

    def question(self, index: int) -> bytes:
        """Empty unless the task is open-ended."""
        return self.questions[index * WORD : (index + 1) * WORD]


class Ballot(NamedTuple):
    seat: int
    proof: bytes
    signature: bytes


def pack_steps(steps: Sequence[StepVotes]) -> tuple[int, bytes, bytes, bytes]:
    """A window's `width`, `steps`, `rivals` and `dissents`."""
    rivals: list[tuple[int, bytes]] = []
    dissents = bytearray()
    for index, step in enumerate(steps):
        if not step.dissents:
            continue
        choices: dict[Turn, int] = {ABSTAINED: _ABSTAINED_CHOICE, ABSENT: _ABSENT_CHOICE}
        for choice, rival in enumerate(sorted({turn for _, _, turn in step.dissents if turn}), 1):
            choices[rival] = choice
            rivals.append((index, rival))
        for number, seat, turn in step.dissents:
            dissents += _DISSENT.pack(index, number, seat, choices[turn])

    words = {step.answer for step in steps} | {rival for _, rival in rivals}
    width = max((len(word.rstrip(b"\0")) for word in words), default=0)
    pack = _record(width).pack
    return (
        width,
        b"".join([pack(step.rounds, step.answer) for step in steps]),
        b"".join([pack(index, rival) for index, rival in rivals]),
        bytes(dissents),
    )


def unpack_steps(window: Window) -> list[StepVotes]:
    """Undo `pack_steps`, and reject any encoding that the contracts would reject."""
    shared = shared_answers(window)
    for index, (rounds, _) in enumerate(shared):
        if not rounds:
            raise InvalidWindow("the step has no rounds", index)
    rivals: dict[int, list[bytes]] = {}
    previous = (0, NO_ANSWER)
    for record in _unpack_records(window.rivals, window.width):
        index, rival = record
        if record <= previous or index >= len(shared) or rival == NO_ANSWER or rival == shared[index][1]:
            raise InvalidWindow("the rivals are out of order, or repeat an answer", index)
        rivals.setdefault(index, []).append(rival)
        previous = record

    dissents: dict[int, list[Dissent]] = {}
    previous_turn = (-1, 0, 0)
    for index, number, dissenter, choice in _DISSENT.iter_unpack(window.dissents):
        if (index, number, dissenter) <= previous_turn:
            raise InvalidWindow("the dissents are out of order", index)
        previous_turn = (index, number, dissenter)
        if index >= len(shared) or not 1 <= number <= shared[index][0]:
            raise InvalidWindow("a dissent's step or round is out of range", index)
        if choice >= _ABSTAINED_CHOICE:
            turn = ABSTAINED if choice == _ABSTAINED_CHOICE else ABSENT
        elif 1 <= choice <= len(rivals.get(index, ())):
            turn = rivals[index][choice - 1]
        else:
            raise InvalidWindow("a dissent refers to an answer that is not listed", index)
        dissents.setdefault(index, []).append((number, dissenter, turn))
    for index, listed in rivals.items():
        if len(listed) > MAX_RIVALS:
            raise InvalidWindow(f"the step has more than {MAX_RIVALS} rivals", index)
        if not {turn for _, _, turn in dissents.get(index, ())}.issuperset(listed):
            raise InvalidWindow("a listed rival answer has no vote", index)
    return [StepVotes(rounds, word, dissents.get(index, ())) for index, (rounds, word) in enumerate(shared)]


def seat_turns(window: Window, seat: int) -> tuple[Records, dict[int, dict[int, Turn]]]:
    """Each step's rounds and shared answer, and one seat's dissents by step and round.

    It reads no other seat's dissents, so it is quick. It agrees with `unpack_steps` wherever that accepts.
    """
    shared = shared_answers(window)
    rivals = _unpack_records(window.rivals, window.width)
    dissents: dict[int, dict[int, Turn]] = {}
    seats, found = window.dissents[4 :: _DISSENT.size], -1
    while (found := seats.find(seat, found + 1)) >= 0:
        index, number, _, choice = _DISSENT.unpack_from(window.dissents, found * _DISSENT.size)
        if index >= len(shared) or not 1 <= number <= shared[index][0]:
            raise InvalidWindow("a dissent's step or round is out of range", index)
        if choice >= _ABSTAINED_CHOICE:
            turn = ABSTAINED if choice == _ABSTAINED_CHOICE else ABSENT
        elif (place := bisect_left(rivals, (index, b"")) + choice - 1) < len(rivals) and choice:
            turn = rivals[place][1]
        else:
            raise InvalidWindow("a dissent refers to an answer that is not listed", index)
        dissents.setdefault(index, {})[number] = turn
    return shared, dissents


def domain_separator(chain_id: int, voter_contract: str, version: int) -> bytes:
    names = keccak(b"VagusMaker") + keccak(b"%d" % version)
    return keccak(_DOMAIN_TYPEHASH + names + _words(chain_id, int(voter_contract, 16)))


def ballot_digest(domain: bytes, window: Window, seat: int, proof: bytes) -> bytes:
    window_type = _WINDOW_TYPES[window.version]
    fields = (
        _words(window.task_id, window.epoch, window.attempt, window.first_step)
        + window.state
        + _words(window.width)
        + b"".join(map(keccak, (window.steps, window.rivals, window.dissents)))
    )
    if window.terms_hash:
        fields += window.terms_hash + keccak(window.questions) + _words(window.last)
    ballot_type = b"Ballot(Window window,uint8 seat,bytes32 proof)" + window_type
    ballot = keccak(ballot_type) + keccak(keccak(window_type) + fields) + _words(seat) + proof
    return keccak(b"\x19\x01" + domain + keccak(ballot))


def _words(*numbers: int) -> bytes:
    return b"".join(number.to_bytes(WORD) for number in numbers)


def _record(width: int) -> struct.Struct:
    return struct.Struct(f">H{width}s")


# Every node in a process reads a window as it checks it, as it signs it, and once it has settled.
@lru_cache(maxsize=32)
def _unpack_records(packed: bytes, width: int) -> Records:
    if not 0 <= width <= WORD or len(packed) % (width + 2):
        raise InvalidWindow("the list of steps or rivals has an invalid width or length")
    padding = bytes(WORD - width)
    return tuple([(number, answer + padding) for number, answer in _record(width).iter_unpack(packed)])


def shared_answers(window: Window) -> Records:
    shared = _unpack_records(window.steps, window.width)
    if len(shared) > MAX_WINDOW or not (shared or window.last):
        raise InvalidWindow(f"a window must have 1 to {MAX_WINDOW} steps")
    if len(window.dissents) % _DISSENT.size:
        raise InvalidWindow("the list of dissents ends in a partial record")
    return shared
