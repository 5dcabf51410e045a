"""Towers of Hanoi: its prompt, its parser, and the same rules as `HanoiRules.sol`."""

import re
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, Field

from vagusmaker.chain.artifacts import Artifact, load_artifact
from vagusmaker.errors import BadInput
from vagusmaker.evidence.store import Store
from vagusmaker.kinds.base import Discard, Kind, Question
from vagusmaker.protocol.answers import WORD

MAX_DISKS = 64
PEGS = range(3)
_PADDING = bytes(WORD - 3)
_TWO_EMPTY_PEGS = bytes(16)

_INSTRUCTIONS = """\
You are making one move in a game of Towers of Hanoi with {disks} disks, numbered from 1 (the smallest).
There are three pegs: 0, 1 and 2. The tower starts on peg 0 and must end on peg 2.
A move takes the top disk of one peg to another peg, and never puts a disk on a smaller one.
A state lists the disks of pegs 0, 1 and 2, each from bottom to top.

Strategy:
- If the previous move was not of disk 1, or there was none, move disk 1 one peg along the cycle {cycle}.
- If the previous move was of disk 1, make the only legal move that leaves disk 1 where it is.

End your reply with exactly these two lines:
move = [disk, from peg, to peg]
next_state = [[disks on peg 0], [disks on peg 1], [disks on peg 2]]

"""

# The two lines, with the Markdown and the punctuation that models put around them.
_ENDING = re.compile(
    r"""(?<![A-Za-z]) [Mm]ove [\s*`]* [=:] [\s*`]* \[ \s* ([0-9]{1,2}) \s*,\s* ([0-9]) \s*,\s* ([0-9]) \s* \]
    [-\s*`.,;]* [Nn]ext \\? [_ ] [Ss]tate [\s*`]* [=:] [\s*`]*
    ( \[ \s* \[[0-9,\s]*\] \s*,\s* \[[0-9,\s]*\] \s*,\s* \[[0-9,\s]*\] \s* \] ) [\s*`.;]*""",
    re.VERBOSE,
)
_symbols = re.compile(r"[0-9]+|\S").findall


class _Settings(BaseModel, extra="forbid"):
    disks: int = Field(ge=1, le=MAX_DISKS)


class Hanoi(Kind):
    """An answer is three bytes: disk, from, to. A state is the last move, then a bit set for each peg."""

    name = "hanoi"
    keys = ("disks",)
    has_simulated_model = True

    def __init__(self, disks: int) -> None:
        if not 1 <= disks <= MAX_DISKS:
            raise BadInput(f"a tower cannot have {disks} disks; use 1 to {MAX_DISKS}")
        self.disks = disks
        self.steps = 2**disks - 1
        cycle = "0 -> 2 -> 1 -> 0" if disks % 2 else "0 -> 1 -> 2 -> 0"
        self._instructions = _INSTRUCTIONS.format(disks=disks, cycle=cycle)

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any], folder: Path, store: Store) -> Self:
        return cls.from_spec(settings, store)

    @classmethod
    def from_spec(cls, spec: Mapping[str, Any], store: Store) -> Self:
        return cls(_Settings.model_validate(spec).disks)

    def spec(self) -> dict[str, Any]:
        return {"disks": self.disks}

    def prompt(self, question: Question) -> str:
        return self._instructions + self.describe(question)

    def describe(self, question: Question) -> str:
        return _describe(question.state)

    def parse(self, question: Question, reply: str) -> bytes:
        return _parse(question.state, reply)

    def show(self, answer: bytes) -> str:
        return " ".join(map(str, answer.rstrip(b"\0").ljust(3, b"\0")))

    def read(self, question: Question, text: str) -> bytes:
        match = re.fullmatch(r"\[?\s*([0-9]{1,2})[\s,]+([0-2])[\s,]+([0-2])\s*\]?", text.strip())
        if match is None:
            raise BadInput('a move is three numbers, disk from to, with pegs 0 to 2; for example "1 0 2"')
        return bytes(map(int, match.groups()))

    def explorer_title(self) -> str:
        return f"Towers of Hanoi, {self.disks} disk{'s' * (self.disks > 1)}"

    def explorer_drawing(self, question: Question) -> dict[str, Any]:
        return {"pegs": [disks_on(peg) for peg in peg_sets(question.state)]}

    @classmethod
    def rules(cls) -> Artifact:
        return load_artifact("HanoiRules")

    @property
    def params(self) -> bytes:
        return self.disks.to_bytes(WORD)

    def start(self) -> bytes:
        return self.steps.to_bytes(WORD)

    def next_state(self, step: int, state: bytes, answer: bytes) -> bytes | None:
        return _after_move(state, answer.ljust(WORD, b"\0"))

    def is_goal(self, steps_done: int, state: bytes) -> bool:
        return state[16:] == _TWO_EMPTY_PEGS


# The seats of a step often reply word for word alike.
@lru_cache(maxsize=16)
def _parse(before: bytes, reply: str) -> bytes:
    match = _ENDING.fullmatch(reply, reply.rfind("ove") - 1)
    if match is None:
        raise Discard(Discard.MALFORMED)
    move = bytes((int(match[1]), int(match[2]), int(match[3])))
    state = _after_move(before, move + _PADDING)
    if state is None:
        raise Discard(Discard.ILLEGAL)
    shown = show_state(state)
    if match[4] != shown and _symbols(match[4]) != _symbols(shown):
        raise Discard(Discard.WRONG_NEXT_STATE)
    return move


# A move is checked as it is parsed, as it is polled and as its window is signed.
@lru_cache(maxsize=8192)
def _after_move(state: bytes, word: bytes) -> bytes | None:
    disk, source, target = move = word[:3]
    if not (1 <= disk <= MAX_DISKS and source < 3 and target < 3 and word[3:] == _PADDING):
        return None
    pegs, bit = int.from_bytes(state[8:]), 1 << disk - 1
    up_to_disk = 2 * bit - 1
    if pegs >> 64 * source & up_to_disk != bit or pegs >> 64 * target & up_to_disk:
        return None
    return move + (pegs ^ bit << 64 * source ^ bit << 64 * target).to_bytes(WORD - 3)


def peg_sets(state: bytes) -> tuple[int, int, int]:
    """For each peg, a number in which bit `disk - 1` says that the disk is on it."""
    return int.from_bytes(state[24:]), int.from_bytes(state[16:24]), int.from_bytes(state[8:16])


def disks_on(peg_set: int) -> list[int]:
    """From bottom to top."""
    return [disk for disk in range(peg_set.bit_length(), 0, -1) if peg_set >> disk - 1 & 1]


@lru_cache(maxsize=16)
def _describe(state: bytes) -> str:
    previous = f"[{state[0]}, {state[1]}, {state[2]}]" if state[0] else "none"
    return f"Previous move: {previous}\nCurrent state: {show_state(state)}"


@lru_cache(maxsize=16)
def show_state(state: bytes) -> str:
    return f"[{_show_peg(state[24:])}, {_show_peg(state[16:24])}, {_show_peg(state[8:16])}]"


@lru_cache(maxsize=4096)
def _show_peg(peg_set: bytes) -> str:
    return str(disks_on(int.from_bytes(peg_set)))
