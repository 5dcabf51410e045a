"""Documents of any size up to a limit, kept as linked blocks of DAG-CBOR.

libipld is strict but represents a link as bytes, so it would turn any bytes that look like a CID into one.
It therefore only checks, and cbor2 does the converting.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from math import isfinite
from typing import Any

import cbor2
import libipld

from vagusmaker.errors import BadInput
from vagusmaker.evidence.store import (
    DAG_CBOR,
    FORMAT_VERSION,
    MAX_BLOCK_BYTES,
    RAW,
    Block,
    EvidenceInvalid,
    EvidenceUnavailable,
    Store,
    check_version,
    checked,
    cid_of,
    codec_of,
    from_binary,
    to_binary,
)

MAX_NESTING = 64
_LINK_TAG = 42
_BLOCKS_PER_WRITE = 16

MAX_DOCUMENT_BYTES = 16 * 2**20
MAX_LINKS = 20_000
MAX_DEPTH = 64


@dataclass(frozen=True, slots=True)
class Link:
    """An IPLD link. IPFS pins and exports the block that it names along with the one that holds it."""

    cid: str

    def __post_init__(self) -> None:
        checked(self.cid)


def encode(value: object) -> bytes:
    """The one encoding of `value`. A lone surrogate, which UTF-8 cannot hold, becomes `?`."""
    return cbor2.dumps(_canonical(value, MAX_NESTING))


def decode(data: bytes, what: str) -> Any:
    try:
        libipld.decode_dag_cbor(data)
        return cbor2.loads(data, tag_hook=_link, max_depth=2 * MAX_NESTING)
    except (ValueError, RecursionError, cbor2.CBORError) as error:
        raise EvidenceInvalid(f"{what} is not valid DAG-CBOR") from error


def links_in(value: object) -> Iterator[Link]:
    if isinstance(value, Link):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from links_in(item)


def _link(_: object, tag: cbor2.CBORTag) -> Link:
    return Link(from_binary(tag.value[1:]))


def _canonical(value: object, levels: int) -> object:
    if levels < 0:
        raise BadInput(f"evidence cannot be nested more than {MAX_NESTING} levels deep")
    match value:
        case str():
            return value.encode(errors="replace").decode()
        case None | bytes():
            return value
        case int() if -(2**64) <= value < 2**64:
            return value
        case float() if isfinite(value):
            return value + 0.0  # DAG-CBOR has no negative zero.
        case Link():
            return cbor2.CBORTag(_LINK_TAG, b"\0" + to_binary(value.cid))
        case list() | tuple():
            return [_canonical(item, levels - 1) for item in value]
        case Mapping() if all(isinstance(key, str) for key in value):
            items = {key.encode(errors="replace"): item for key, item in value.items()}
            order = sorted(items, key=lambda key: (len(key), key))
            return {key.decode(): _canonical(items[key], levels - 1) for key in order}
    raise BadInput(
        f"evidence cannot hold this {type(value).__name__}; "
        "use text, bytes, 64-bit integers, finite floats, lists, and maps whose keys are text"
    )


def put_document(store: Store, value: Mapping[str, Any]) -> str:
    """Store `value` and return its CID. Only a `Link` becomes a link: text and bytes stay what they are."""
    blocks = document_blocks(value)
    store.put(blocks)
    return blocks[-1][0]


def document_blocks(value: Mapping[str, Any]) -> list[Block]:
    """The blocks of a document, its root last."""
    whole = encode({"version": FORMAT_VERSION, "value": value})
    if len(whole) <= MAX_BLOCK_BYTES:
        return [(cid_of(whole, DAG_CBOR), whole)]
    # IPFS cannot see links inside raw parts, so the root repeats them.
    links = sorted(set(links_in(value)), key=lambda link: link.cid)
    if len(whole) > MAX_DOCUMENT_BYTES or len(links) > MAX_LINKS:
        raise BadInput(
            f"a document holds at most {MAX_DOCUMENT_BYTES >> 20} MiB and {MAX_LINKS:,} links, and this one "
            f"has {len(whole):,} bytes and {len(links):,} links; use less data"
        )
    parts = split(whole)
    root = encode({"version": FORMAT_VERSION, "parts": [Link(cid) for cid, _ in parts], "links": links})
    return [*parts, (cid_of(root, DAG_CBOR), root)]


def get_document(store: Store, cid: str, max_bytes: int = MAX_DOCUMENT_BYTES) -> dict[str, Any]:
    """The document, with each link as a `Link`."""
    what = f"document {cid}"
    root = _envelope(store.get(cid), what) if codec_of(cid) == DAG_CBOR else {}
    if root.keys() == {"version", "parts", "links"}:
        links = root["links"]
        root = _envelope(join(store, root["parts"], max_bytes, what), what)
        if links != sorted(set(links_in(root)), key=lambda link: link.cid):
            raise EvidenceInvalid(f"{what} is damaged: it does not list the blocks that it links to")
    value = root.get("value")
    if root.keys() != {"version", "value"} or not isinstance(value, dict):
        raise EvidenceInvalid(f"block {cid} is not a document")
    return value


def split(data: bytes) -> list[Block]:
    parts = (data[start : start + MAX_BLOCK_BYTES] for start in range(0, len(data), MAX_BLOCK_BYTES))
    return [(cid_of(part, RAW), part) for part in parts]


def join(store: Store, parts: object, max_bytes: int, what: str) -> bytes:
    """Undo `split`, given links to the parts. A list that is too long is refused before any is fetched."""
    if not isinstance(parts, list) or not all(
        isinstance(part, Link) and codec_of(part.cid) == RAW for part in parts
    ):
        raise EvidenceInvalid(f"the parts of {what} are not links to raw blocks")
    if (len(parts) - 1) * MAX_BLOCK_BYTES >= max_bytes:
        raise EvidenceInvalid(f"{what} is larger than {max_bytes:,} bytes")
    return b"".join(store.get(part.cid) for part in parts)


def walk(
    store: Store,
    cid: str,
    *,
    max_blocks: int = 100_000,
    max_bytes: int = 2**30,
    missing: list[str] | None = None,
) -> Iterator[Block]:
    """Every block of the DAG under `cid`, once each, children first.

    An unavailable block raises, unless there is a `missing` list to add its CID to.
    """
    seen: set[str] = set()
    size = 0

    def visit(here: str, depth: int) -> Iterator[Block]:
        nonlocal size
        seen.add(here)
        data = None
        try:
            data = store.get(here)
            size += len(data)
        except EvidenceUnavailable:
            if missing is None:
                raise
            missing.append(here)
        if len(seen) > max_blocks or size > max_bytes or depth > MAX_DEPTH:
            raise EvidenceInvalid(
                f"the evidence under {cid} exceeds the limit of {max_blocks:,} blocks, "
                f"{max_bytes:,} bytes or {MAX_DEPTH} levels"
            )
        if data is None:
            return
        if codec_of(here) == DAG_CBOR:
            for link in list(links_in(decode(data, f"block {here}"))):
                if link.cid not in seen:
                    yield from visit(link.cid, depth + 1)
        yield here, data

    return visit(cid, 1)


def copy_all(source: Store, cid: str, put: Callable[[list[Block]], None]) -> None:
    """Every block under `cid`, a few at a time. The root comes last, so it is there only when the rest is."""
    blocks = walk(source, cid)
    while batch := list(islice(blocks, _BLOCKS_PER_WRITE)):
        put(batch)


def _envelope(data: bytes, what: str) -> dict[str, Any]:
    envelope = decode(data, what)
    if not isinstance(envelope, dict):
        raise EvidenceInvalid(f"{what} is not a map")
    check_version(envelope.get("version"), what)
    return envelope
