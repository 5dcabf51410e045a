"""The folder that holds one user's keys, deployment, evidence and devnet."""

import json
import os
from pathlib import Path
from typing import Any

from filelock import FileLock

from vagusmaker.errors import BadInput, require_format
from vagusmaker.files import draft_of

FORMAT = 1
MARKER = "home"
OWNER_ONLY = 0o700
DEFAULT_HOME = "~/.vagusmaker"

PathLike = str | os.PathLike[str]


def home_path(given: PathLike | None) -> Path:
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
            raise BadInput(f"{self.path} is a file; pass a folder as --home")
        match self.read_json(MARKER):
            case None | {"format": int()}:
                return
        raise BadInput(f"{self._file(MARKER)} was not written by VagusMaker; pass another folder as --home")

    def create(self) -> None:
        """Make the home and its folders, if they are not there."""
        self.path.mkdir(OWNER_ONLY, parents=True, exist_ok=True)
        if not any(self.path.iterdir()):  # leave the permissions of a folder that holds other files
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

    def append_json(self, name: str, entry: object) -> None:
        """Put the entry at the end of a stored list, in place of any earlier copy. No other command's is lost."""
        with self.lock(name):
            self.write_json(name, [*(each for each in self.read_json(name) or [] if each != entry), entry])

    def lock(self, name: str) -> FileLock:
        """A lock between the commands in this home. It is reentrant, and released if its process dies."""
        self.create()
        return FileLock(self.path / "locks" / f"{name}.lock", is_singleton=True, poll_interval=0.01)

    def _file(self, name: str) -> Path:
        return self.path / f"{name.removesuffix('.json')}.json"


def _replace(file: Path, value: object) -> None:
    file.parent.mkdir(OWNER_ONLY, parents=True, exist_ok=True)
    with draft_of(file) as draft:
        draft.touch(0o600)
        draft.write_text(json.dumps(value, indent=2) + "\n")
