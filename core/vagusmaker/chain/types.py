"""The contracts' enums and structs."""

from enum import IntEnum
from typing import NamedTuple


class Status(IntEnum):
    OPEN = 1
    SPLIT = 2
    COMPLETED = 3
    FAILED = 4
    CANCELLED = 5

    @property
    def ended(self) -> bool:
        return self > Status.SPLIT


class Safety(IntEnum):
    SAFE = 0
    DANGER = 1
    SHUTDOWN = 2


class Departure(IntEnum):
    """Why a voter lost its seat."""

    LEFT = 0
    EVICTED = 1
    LOW_REPUTATION = 2
    RED_FLAG = 3

    @property
    def label(self) -> str:
        """The wording that users see, in text and in JSON."""
        return ("left", "evicted", "low reputation", "red-flagged")[self]


class SignalSource(IntEnum):
    """Who sent a signal to the inbox."""

    ORACLE = 0
    REFLEX = 1
    SEAT = 2


class Terms(NamedTuple):
    """As in `Types.sol`. Shares are in ten-thousandths, and the error rate in millionths."""

    token: str
    steps: int
    relay_share: int
    bounty: int
    stall_time: int
    error_rate: int
    max_undecided: int
    rules: str
    params: bytes
    spec: bytes
    min_seats: int = 1
