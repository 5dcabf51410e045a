"""The folder that holds one user's keys, deployment, evidence and devnet."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from filelock import FileLock

from vagusmaker.errors import BadInput, require_format
from vagusmaker.files import draft_of

FORMAT = 1
MARKER = "home"
OWNER_ONLY = 0o700
DEFAULT_HOME = "~/.vagusmaker"


def home_path(given: str | os.PathLike[str] | None) -> Path:
    return Path(given or os.environ.get("VAGUSMAKER_HOME") or DEFAULT_HOME).expanduser()


class Home:
    """Nothing is made on disk until something is written or locked."""

    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self.keys = self.path / "keys"
        self.evidence = self.path / "evidence"
        self.journals = self.path / "journals"
        self.devnet = self.path / "devnet"

        if self.path.exists() and not self.path.is_dir():
            raise BadInput(f"{self.path} is a file; give --home a folder")
        match self.read_json(MARKER):
            case None | {"format": int()}:
                pass
            case _:
                raise BadInput(f"{self._file(MARKER)} is not VagusMaker's; use another --home")

    def create(self) -> None:
        """Make the home and its folders, if they are not there."""
        self.path.mkdir(OWNER_ONLY, parents=True, exist_ok=True)
        if not any(self.path.iterdir()):  # a folder with other things in it is not ours to close
            self.path.chmod(OWNER_ONLY)
        for folder in (self.keys, self.evidence, self.journals, self.devnet):
            folder.mkdir(OWNER_ONLY, exist_ok=True)
        if not self._file(MARKER).exists():
            _replace(self._file(MARKER), {"format": FORMAT})

    def read_json(self, name: str) -> Any:
        """What `write_json` stored under this name, or None."""
        file = self._file(name)
        try:
            value = json.loads(file.read_bytes())
        except FileNotFoundError:
            return None
        except ValueError as error:
            raise BadInput(f"{file} is damaged ({error}); restore it, or use another --home") from error
        match value:
            case {"format": int(version)}:
                require_format(self.path if name == MARKER else file, version, FORMAT)
        return value

    def write_json(self, name: str, value: object) -> None:
        """Store the value in NAME.json. A crash or a full disk leaves the old value in place."""
        self.create()
        _replace(self._file(name), value)

    def update_json(self, name: str, change: Callable[[Any], object]) -> None:
        """Store `change` of what is there, or of None. No other command's update is lost."""
        with self.lock(name):
            self.write_json(name, change(self.read_json(name)))

    def lock(self, name: str) -> FileLock:
        """Commands in this home wait for each other here. Its holder may take it again, and a kill frees it."""
        self.create()
        return FileLock(self.path / "locks" / f"{name}.lock", is_singleton=True, poll_interval=0.01)

    def _file(self, name: str) -> Path:
        return self.path / f"{name.removesuffix('.json')}.json"


def _replace(file: Path, value: object) -> None:
    file.parent.mkdir(OWNER_ONLY, parents=True, exist_ok=True)
    with draft_of(file) as draft:
        draft.touch(0o600)
        draft.write_text(json.dumps(value, indent=2) + "\n")
