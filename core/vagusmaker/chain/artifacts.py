"""The compiled contracts that ship in the package."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from vagusmaker.errors import BadInput, require_format

FOLDER = Path(__file__).parent.parent / "artifacts"
FORMAT = 1
# The version of the contracts that this release deploys.
VERSION = 2


@dataclass(frozen=True)
class Artifact:
    """One compiled contract. An interface has an ABI and no code."""

    name: str
    abi: list[dict[str, Any]]
    bytecode: bytes
    runtime: bytes
    immutables: dict[str, list[int]]
    """Each immutable variable's byte offsets in `runtime`, where deployment fills in 32 bytes."""

    @classmethod
    def from_file(cls, path: Path) -> "Artifact":
        try:
            fields = json.loads(path.read_bytes())
            require_format(path, fields["format"], FORMAT)
            bytecode, runtime = bytes.fromhex(fields["bytecode"]), bytes.fromhex(fields["runtime"])
            return cls(fields["name"], fields["abi"], bytecode, runtime, fields["immutables"])
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise BadInput(f"{path} is not a compiled contract ({error}); rebuild or reinstall it") from error

    def to_json(self) -> str:
        """The text that `from_file` reads."""
        code = {"bytecode": self.bytecode.hex(), "runtime": self.runtime.hex()}
        return json.dumps({"format": FORMAT} | vars(self) | code, indent=1) + "\n"


@cache
def load_artifact(name: str, version: int = VERSION) -> Artifact:
    """Earlier versions are kept so that their deployments can still be read, audited and wound up."""
    return Artifact.from_file((FOLDER if version == VERSION else FOLDER / f"v{version}") / f"{name}.json")


def all_artifacts() -> list[Artifact]:
    return [load_artifact(path.stem) for path in sorted(FOLDER.glob("*.json"))]


def earlier_artifacts() -> list[Artifact]:
    return [load_artifact(path.stem, int(path.parent.name[1:])) for path in sorted(FOLDER.glob("v*/*.json"))]
