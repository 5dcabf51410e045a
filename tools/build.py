"""Compile the contracts into the artifacts that ship in the package."""

import hashlib
import re
from functools import cache
from pathlib import Path

import click
from filelock import FileLock

from tools.node import BUILD, ROOT, prepare
from tools.solidity import CONFIG, CompileError, compile_sources
from vagusmaker.chain import artifacts
from vagusmaker.chain.artifacts import Artifact
from vagusmaker.errors import VagusError

CONTRACTS = ROOT / "contracts"
MOCKS = CONTRACTS / "mocks"
# It has nothing to deploy. Users compile it, from the sources in the wheel.
CONSUMER = CONTRACTS / "periphery" / "consumer"
SIZE_LIMIT = 24 * 1024
SHIPPED_INTERFACES = ["IRules", "IERC20Metadata"]
TOKEN_INTERFACE = ROOT / "node_modules/@openzeppelin/contracts/token/ERC20/extensions/IERC20Metadata.sol"


def compile_source(text: str, name: str) -> Artifact:
    """Compile the contract `name` in `text`. Imports resolve from the checkout's root and node_modules.

    The text takes the place of the file NAME.sol in contracts/, if any, so its relative imports work.
    """
    path = next(CONTRACTS.rglob(f"{name}.sol"), ROOT / f"{name}.sol")
    compilation = compile_sources({_key(path): text})
    if name not in compilation.deployable:
        raise CompileError(f"the source defines no deployable contract {name}")
    return compilation.artifacts[name]


@cache
def mock_artifact(name: str) -> Artifact:
    """A test-only contract from contracts/mocks, compiled once for each state of the sources."""
    definition = re.compile(rf"^contract {name}\b", re.MULTILINE)
    source = next((path for path in MOCKS.rglob("*.sol") if definition.search(path.read_text("utf-8"))), None)
    if source is None:
        raise CompileError(f"no file in contracts/mocks defines {name}")

    inputs = [CONFIG, ROOT / "package-lock.json", *sorted(CONTRACTS.rglob("*.sol"))]
    folder = BUILD / "mocks" / hashlib.sha256(b"".join(path.read_bytes() for path in inputs)).hexdigest()[:16]
    cached = folder / f"{name}.json"
    with FileLock(folder / f"{source.stem}.lock"):
        if not cached.exists():
            compilation = compile_sources({_key(source): source.read_text("utf-8")})
            for each in compilation.deployable:
                (folder / f"{each}.json").write_text(compilation.artifacts[each].to_json())
        return Artifact.from_file(cached)


def _key(path: Path) -> str:
    return path.relative_to(ROOT).as_posix()


def _compile_shipped() -> list[Artifact]:
    prepare()
    paths = [path for path in sorted(CONTRACTS.rglob("*.sol")) if not {MOCKS, CONSUMER} & {*path.parents}]
    compilation = compile_sources({_key(path): path.read_text("utf-8") for path in [*paths, TOKEN_INTERFACE]})
    for warning in compilation.warnings:
        click.echo(warning, err=True)
    return [compilation.artifacts[name] for name in compilation.deployable + SHIPPED_INTERFACES]


@click.command(help=__doc__)
def main() -> None:
    try:
        shipped = _compile_shipped()
    except VagusError as error:
        raise click.ClickException(str(error)) from error

    for artifact in shipped:
        if size := len(artifact.runtime):
            click.echo(f"{artifact.name:<26}{size:>7,} bytes  {size / SIZE_LIMIT:>4.0%} of the limit")
    if too_big := [artifact.name for artifact in shipped if len(artifact.runtime) > SIZE_LIMIT]:
        raise click.ClickException(f"over the 24 KiB limit: {', '.join(too_big)}")

    wanted = {artifacts.FOLDER / f"{artifact.name}.json": artifact.to_json() for artifact in shipped}
    found = {path: path.read_text() for path in artifacts.FOLDER.glob("*.json")}
    stale = sorted(path for path in wanted.keys() | found.keys() if wanted.get(path) != found.get(path))
    artifacts.FOLDER.mkdir(exist_ok=True)
    for path in stale:
        if path in wanted:
            path.write_text(wanted[path])
        else:
            path.unlink()


if __name__ == "__main__":
    main()
