"""A limit on model calls that holds across restarts, and the parameters that those calls had to drop."""

import fcntl
import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from vagusmaker.errors import VagusError, require_format
from vagusmaker.files import draft_of
from vagusmaker_agents.models.base import OutOfCalls

FORMAT_VERSION = 1
# A count outlives its process as soon as it is written. A power cut can lose the calls of this long.
_SYNC_SECONDS = 1
_SYNCS = ThreadPoolExecutor(1)


class CallBudget:
    """Calls counted in the file at `path`, which models, threads and processes can share.

    The file is locked and overwritten in place, which is quick enough to do in the event loop.
    """

    def __init__(self, path: Path, limit: int | None) -> None:
        self.limit = limit
        self._path = path
        self._sync_at = 0.0

    @property
    def used(self) -> int:
        return self._read()[0]

    def rejected(self, model: str) -> list[str]:
        """The parameters that this model's server has rejected."""
        return self._read()[1].get(model, [])

    def spend(self) -> None:
        """Count a call before it is made, so that a crash can waste one but never exceed the limit."""
        self._add(1)

    def refund(self, model: str = "", rejected: str = "") -> None:
        """Uncount a call that no model worked on, and note the parameter that was `rejected`, if any."""
        self._add(-1, model, rejected)

    def _read(self) -> tuple[int, dict[str, list[str]]]:
        try:
            with self._path.open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH)
                return self._parse(file.read())
        except FileNotFoundError:
            return 0, {}
        except OSError:
            return self._parse(b"")

    def _parse(self, content: bytes) -> tuple[int, dict[str, list[str]]]:
        try:
            saved = json.loads(content.decode())
        except ValueError:
            saved = None
        match saved:
            case {"version": int(version)}:
                require_format(self._path, version, FORMAT_VERSION)
        match saved:
            case {"version": int(), "used": int(used)}:
                return used, saved.get("rejected", {})
        raise VagusError(f"cannot read the count of model calls in {self._path}; delete it to count from 0")

    def _add(self, calls: int, model: str = "", rejected: str = "") -> None:
        try:
            file = self._open()
            try:
                fcntl.flock(file, fcntl.LOCK_EX)
                old = os.read(file, 65_536)
                used, parameters = self._parse(old)
                used += calls
                if rejected:
                    parameters[model] = sorted({rejected, *parameters.get(model, [])})
                if calls > 0 and self.limit is not None and used > self.limit:
                    raise OutOfCalls(
                        f"all {self.limit:,} model calls are spent; raise --max-calls to continue"
                    )
                os.pwrite(file, _content(used, parameters).ljust(len(old)), 0)
            finally:
                os.close(file)
        except OSError as error:
            raise VagusError(
                f"cannot count model calls in {self._path}: {error.strerror}; "
                "check that its disk has free space and that you may write there"
            ) from error
        if time.monotonic() >= self._sync_at:
            self._sync_at = time.monotonic() + _SYNC_SECONDS
            _SYNCS.submit(self._sync)

    def _open(self) -> int:
        with suppress(FileNotFoundError):
            return os.open(self._path, os.O_RDWR)
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{self._path}.lock"):
            if not self._path.exists():
                with draft_of(self._path) as draft:
                    # With room to spare, so that a count can grow without changing the file's size.
                    draft.write_bytes(_content(0, {}).ljust(512))
        return os.open(self._path, os.O_RDWR)

    def _sync(self) -> None:
        with suppress(OSError), self._path.open("rb") as file:
            os.fsync(file.fileno())


def _content(used: int, rejected: dict[str, list[str]]) -> bytes:
    return json.dumps({"version": FORMAT_VERSION, "used": used, "rejected": rejected}).encode()
