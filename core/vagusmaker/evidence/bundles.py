"""A ballot's proof: everything that one seat's model said in one window.

The header is a readable document. The samples are columns of numbers and a table of the distinct replies,
compressed, so that no Python code runs per sample and a repeated reply is stored once.
"""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, ValidationError

from vagusmaker.errors import VagusError
from vagusmaker.evidence.documents import Link, document_blocks, get_document, join, split
from vagusmaker.evidence.store import EvidenceInvalid, Store

# Step, round (from 1), reply, and why it was discarded: None for the reply that became the vote.
# A turn with only discarded replies is an abstention.
Sample = tuple[int, int, str, str | None]

MAX_SAMPLES = 500_000
MAX_BUNDLE_BYTES = 64 * 2**20

_COLUMNS = 4
_WORD = np.dtype("<u4")
_T = TypeVar("_T")


@dataclass(frozen=True, slots=True)
class Bundle:
    task: int
    voter: str
    attempt: int
    model: str
    settings: Mapping[str, str | int | float]
    samples: list[Sample]


@dataclass(frozen=True, slots=True)
class Columns:
    """A bundle with its samples left as columns. `replies` and `reasons` index into their tables."""

    task: int
    voter: str
    attempt: int
    model: str
    settings: Mapping[str, str | int | float]
    steps: NDArray[np.int64]
    rounds: NDArray[np.int64]
    replies: NDArray[np.int64]
    reasons: NDArray[np.int64]
    reply_table: list[str]
    reason_table: list[str | None]

    def samples(self, step: int | None = None) -> list[Sample]:
        """All of them, or those of one step."""
        chosen = slice(None) if step is None else self.steps == step
        replies = map(self.reply_table.__getitem__, self.replies[chosen].tolist())
        reasons = map(self.reason_table.__getitem__, self.reasons[chosen].tolist())
        steps, rounds = self.steps[chosen].tolist(), self.rounds[chosen].tolist()
        return list(zip(steps, rounds, replies, reasons, strict=True))


class _Header(BaseModel, strict=True, extra="forbid"):
    task: Annotated[int, Field(ge=0)]
    voter: str
    attempt: Annotated[int, Field(ge=0)]
    model: str
    settings: dict[str, str | bool | int | float]
    first_step: Annotated[int, Field(ge=0, lt=2**63)]
    samples: Annotated[int, Field(ge=0, le=MAX_SAMPLES)]
    replies: Annotated[int, Field(ge=0, le=MAX_SAMPLES)]
    reasons: list[str | None]
    parts: list[Any]


def put_bundle(store: Store, bundle: Bundle) -> str:
    """Store the bundle and return its CID. A lone surrogate in a reply becomes `?`."""
    steps, rounds, replies, reasons = zip(*bundle.samples, strict=True) if bundle.samples else [()] * _COLUMNS
    first_step = min(steps, default=0)
    reply_table, reply_column = _tabulate(replies)
    reason_table, reason_column = _tabulate(reasons)
    offsets = np.array(steps, np.uint64) - np.uint64(first_step)
    if offsets.max(initial=0) >= 2**32 or 0 in rounds:
        raise ValueError("a bundle's steps must lie within one window, and its rounds must count from 1")
    columns = np.array([offsets, np.array(rounds, _WORD), reply_column, reason_column], _WORD)
    payload = (
        _pack(np.diff(columns, prepend=np.uint32(0)))
        + _pack(np.fromiter(map(len, reply_table), _WORD))
        + "".join(reply_table).encode(errors="replace")
    )
    if len(steps) > MAX_SAMPLES or len(payload) > MAX_BUNDLE_BYTES:
        raise VagusError(
            f"a window's evidence holds at most {MAX_SAMPLES:,} replies and {MAX_BUNDLE_BYTES >> 20} MiB; "
            "use smaller windows or a lower token limit"
        )
    parts = split(zlib.compress(payload, level=1))
    header = _Header(
        task=bundle.task,
        voter=bundle.voter,
        attempt=bundle.attempt,
        model=bundle.model,
        settings=dict(bundle.settings),
        first_step=first_step,
        samples=len(steps),
        replies=len(reply_table),
        reasons=reason_table,
        parts=[Link(cid) for cid, _ in parts],
    )
    blocks = parts + document_blocks(dict(header))
    store.put(blocks)
    return blocks[-1][0]


def get_bundle(store: Store, cid: str) -> Bundle:
    """Read an untrusted bundle. A malformed one raises `EvidenceInvalid`."""
    read = get_columns(store, cid)
    return Bundle(read.task, read.voter, read.attempt, read.model, read.settings, read.samples())


def get_columns(store: Store, cid: str) -> Columns:
    """As `get_bundle`, with no Python object made per sample."""
    try:
        header = _Header.model_validate(get_document(store, cid, max_bytes=0))
    except ValidationError as error:
        raise EvidenceInvalid(f"document {cid} is not the header of a bundle") from error
    compressed = join(store, header.parts, MAX_BUNDLE_BYTES, f"bundle {cid}")
    try:
        return _read_columns(header, compressed)
    except (ValueError, zlib.error) as error:
        raise EvidenceInvalid(f"the samples of bundle {cid} are malformed or too large") from error


def _read_columns(header: _Header, compressed: bytes) -> Columns:
    stream = zlib.decompressobj()
    payload = memoryview(stream.decompress(compressed, MAX_BUNDLE_BYTES + 1))
    if not stream.eof or stream.unused_data or len(payload) > MAX_BUNDLE_BYTES:
        raise ValueError("the data is not a single zlib stream within the size limit")
    differences, payload = _unpack(payload, _COLUMNS * header.samples)
    lengths, payload = _unpack(payload, header.replies)
    columns = differences.reshape(_COLUMNS, -1).cumsum(axis=1, dtype=_WORD)
    offsets, rounds, replies, reasons = columns.astype(np.int64)
    text = str(payload, "utf-8")
    bounds = [0, *lengths.cumsum(dtype=np.uint64).tolist()]
    if bounds[-1] != len(text) or not rounds.all():
        raise ValueError("the replies' lengths do not add up to the stored text, or a round is 0")
    if (replies >= header.replies).any() or (reasons >= len(header.reasons)).any():
        raise ValueError("a sample's reply or reason index is out of range")
    if header.first_step + int(offsets.max(initial=0)) >= 2**63:
        raise ValueError("a step is out of range")
    about = (header.task, header.voter, header.attempt, header.model, header.settings)
    reply_table = [text[start:end] for start, end in pairwise(bounds)]
    return Columns(*about, offsets + header.first_step, rounds, replies, reasons, reply_table, header.reasons)


def _tabulate(values: Sequence[_T]) -> tuple[list[_T], NDArray[np.uint32]]:
    """The distinct values in order of appearance, and each value's index among them."""
    table = list(dict.fromkeys(values))
    places = dict(zip(table, range(len(table)), strict=True))
    return table, np.fromiter(map(places.__getitem__, values), _WORD, len(values))


def _pack(words: NDArray[np.uint32]) -> bytes:
    """All the lowest bytes, then all the second bytes, and so on: the high ones compress to nothing."""
    return words.astype(_WORD).view(np.uint8).reshape(-1, _WORD.itemsize).T.tobytes()


def _unpack(payload: memoryview, count: int) -> tuple[NDArray[np.uint32], memoryview]:
    """`count` words, and the rest of the payload."""
    size = count * _WORD.itemsize
    planes = np.frombuffer(payload[:size], np.uint8).reshape(_WORD.itemsize, count)
    return np.frombuffer(planes.T.tobytes(), _WORD), payload[size:]
