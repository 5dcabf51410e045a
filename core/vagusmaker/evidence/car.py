"""Evidence as a CAR file (version 1), which any IPFS implementation can import."""

import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

from vagusmaker.errors import BadInput, VagusError
from vagusmaker.evidence.documents import Link, decode, encode, walk
from vagusmaker.evidence.store import MAX_BLOCK_BYTES, EvidenceInvalid, Store, from_binary, to_binary
from vagusmaker.files import draft_of

MAX_ROOTS = 400_000
_CID_BYTES = 36
_MAX_HEADER_BYTES = 16 * 2**20
_BATCH_BYTES = 2**20


def export_car(store: Store, roots: Iterable[str], path: Path) -> list[str]:
    """Write every available block under `roots`, and return the CIDs of the others.

    The file names as roots only those that are complete, since Kubo fails on a root that it cannot pin.
    """
    complete: list[str] = []
    missing: list[str] = []
    written: set[str] = set()
    wanted = dict.fromkeys(roots)
    if len(wanted) > MAX_ROOTS:
        raise BadInput(f"a CAR file holds at most {MAX_ROOTS:,} roots; export fewer at a time")
    try:
        with draft_of(path) as draft, tempfile.TemporaryFile(dir=draft.parent) as body:
            for root in wanted:
                missing_before = len(missing)
                for cid, data in walk(store, root, missing=missing):
                    if cid not in written:
                        written.add(cid)
                        body.write(block_section(cid, data))
                if len(missing) == missing_before:
                    complete.append(root)
            body.seek(0)
            with draft.open("wb") as file:
                file.write(header_section(complete))
                shutil.copyfileobj(body, file)
    except OSError as error:
        raise VagusError(f"cannot write {path}: {error.strerror}; choose another path") from error
    return list(dict.fromkeys(missing))


def import_car(store: Store, path: Path) -> list[str]:
    """Verify and keep each block in the file, and return its roots. Invalid blocks are never stored."""
    try:
        with path.open("rb") as file:
            roots = _read_roots(file)
            batch, size = [], 0
            while (section := _read_section(file, _CID_BYTES + MAX_BLOCK_BYTES)) is not None:
                batch.append((from_binary(section[:_CID_BYTES]), section[_CID_BYTES:]))
                size += len(section)
                if size >= _BATCH_BYTES:
                    store.put(batch)
                    batch, size = [], 0
            if batch:
                store.put(batch)
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from error
    except EvidenceInvalid as error:
        raise EvidenceInvalid(f"cannot import {path}: {error}; get a fresh copy of the CAR file") from error
    return roots


def header_section(roots: Iterable[str]) -> bytes:
    return _section(encode({"version": 1, "roots": [Link(root) for root in roots]}))


def block_section(cid: str, data: bytes) -> bytes:
    return _section(to_binary(cid) + data)


def _section(content: bytes) -> bytes:
    """`content` after its length, which is written seven bits at a time, lowest first."""
    length, prefix = len(content), bytearray()
    while length > 0x7F:
        prefix.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes((*prefix, length)) + content


def _read_section(file: BinaryIO, max_bytes: int) -> bytes | None:
    """The next section's content, or None at the end of the file."""
    length = 0
    for shift in range(0, max_bytes.bit_length(), 7):
        byte = file.read(1)
        if not byte:
            if shift == 0:
                return None
            break
        length |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            if length <= max_bytes and len(content := file.read(length)) == length:
                return content
            break
    raise EvidenceInvalid("a section is truncated or too large")


def _read_roots(file: BinaryIO) -> list[str]:
    match decode(_read_section(file, _MAX_HEADER_BYTES) or b"", "its header"):
        case {"version": 1, "roots": list(roots)} if all(isinstance(root, Link) for root in roots):
            return [root.cid for root in roots]
    raise EvidenceInvalid("it is not a version 1 CAR file")
