"""A limit on model calls that holds across restarts, and the parameters that those calls had to drop."""

import json
from pathlib import Path

from filelock import FileLock

from vagusmaker.errors import VagusError, require_format
from vagusmaker.files import draft_of
from vagusmaker_agents.models.base import OutOfCalls

FORMAT_VERSION = 1


class CallBudget:
    """Calls counted in the file at `path`, which models, threads and processes can share."""

    def __init__(self, path: Path, limit: int | None) -> None:
        self.limit = limit
        self._path = path

    @property
    def used(self) -> int:
        return self._read()[0]

    def rejected(self, model: str) -> list[str]:
        """The parameters that this model's server has rejected."""
        return self._read()[1].get(model, [])

    def _read(self) -> tuple[int, dict[str, list[str]]]:
        try:
            saved = json.loads(self._path.read_bytes())
        except FileNotFoundError:
            return 0, {}
        except (OSError, ValueError):
            saved = None
        match saved:
            case {"version": int(version)}:
                require_format(self._path, version, FORMAT_VERSION)
        match saved:
            case {"version": int(), "used": int(used)}:
                return used, saved.get("rejected", {})
        raise VagusError(f"cannot read the count of model calls in {self._path}; delete it to count from 0")

    def spend(self) -> None:
        """Count a call before it is made, so that a crash can waste one but never exceed the limit."""
        self._add(1)

    def refund(self, model: str = "", rejected: str = "") -> None:
        """Uncount a call that no model worked on, and note the parameter that was `rejected`, if any."""
        self._add(-1, model, rejected)

    def _add(self, calls: int, model: str = "", rejected: str = "") -> None:
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(f"{self._path}.lock"):
                used, parameters = self._read()
                used += calls
                if rejected:
                    parameters[model] = sorted({rejected, *parameters.get(model, [])})
                if calls > 0 and self.limit is not None and used > self.limit:
                    raise OutOfCalls(
                        f"all {self.limit:,} model calls are spent; raise --max-calls to continue"
                    )
                saved = {"version": FORMAT_VERSION, "used": used, "rejected": parameters}
                with draft_of(self._path) as draft:
                    draft.write_text(json.dumps(saved))
        except OSError as error:
            raise VagusError(
                f"cannot count model calls in {self._path}: {error.strerror}; "
                "check that its disk has free space and that you may write there"
            ) from error
