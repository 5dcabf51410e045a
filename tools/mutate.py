"""Break the contracts in one place at a time, and check that a test fails.

Name mutants, or give none for all. Kills are remembered until a contract or a test changes, so a run that was
stopped goes on where it was. The checkout's sources and artifacts are never written to.
"""

import hashlib
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import compress
from pathlib import Path

import click
import solcx
import yaml
from solcx.exceptions import SolcError

from tools.build import CONTRACTS, SIZE_LIMIT
from tools.mutants import MANAGER, MUTANTS, POOL, Mutant
from tools.node import BUILD, ROOT, prepare
from tools.solidity import CODE, CONFIG, CompileError, compile_sources
from vagusmaker.chain.artifacts import Artifact, load_artifact

TESTS = ROOT / "tests" / "contracts"
WITHOUT_IR = (MANAGER, POOL)


def _path_of(name: str) -> Path:
    path = next(CONTRACTS.rglob(f"{name}.sol"), None)
    if path is None:
        raise click.ClickException(f"contracts/ has no {name}.sol; update tools/mutants.py")
    return path


def _sources(mutant: Mutant) -> dict[str, str]:
    """The contract to compile, and the changed file, which may be the same."""
    changed = _path_of(mutant.file)
    texts = {path: path.read_text("utf-8") for path in (_path_of(mutant.contract), changed)}
    if (count := texts[changed].count(mutant.old)) != 1:
        raise click.ClickException(
            f"{mutant.name}: {changed.name} holds `{mutant.old}` {count} times, not once; update tools/mutants.py"
        )
    texts[changed] = texts[changed].replace(mutant.old, mutant.new)
    return {path.relative_to(ROOT).as_posix(): text for path, text in texts.items()}


def _first_failure(paths: list[Path], *artifacts: Artifact) -> str | None:
    """Run these tests with `artifacts` in place of the shipped contracts, until one fails."""
    with tempfile.TemporaryDirectory(prefix="vagusmaker-mutant-") as folder:
        for artifact in artifacts:
            Path(folder, f"{artifact.name}.json").write_text(artifact.to_json())
        run = subprocess.run(
            [sys.executable, "-m", "pytest", "-x", "-q", "--tb=no", "-p", "no:cacheprovider", *paths],
            cwd=ROOT,
            env=os.environ | {"VAGUSMAKER_TEST_ARTIFACTS": folder},
            capture_output=True,
            text=True,
        )
    if run.returncode == 0:
        return None
    # An error in a fixture, such as a deployment that fails, is not listed as FAILED, and so kills nothing.
    failure = re.search(r"^FAILED (.+?)(?: - .*)?$", run.stdout, re.MULTILINE)
    if failure is None:
        raise click.ClickException(f"the tests did not run:\n{run.stdout[-2000:]}{run.stderr[-2000:]}")
    return failure[1]


def _test_files() -> list[Path]:
    # A mutant that only costs more gas has not been caught.
    return sorted(set(TESTS.glob("test_*.py")) - {TESTS / "test_gas.py"})


def _compile(name: str, sources: dict[str, str]) -> Artifact:
    """The two largest are compiled without the IR, which is several times faster and leaves a mutant room to grow.

    The voting contracts need the IR.
    """
    if name not in WITHOUT_IR:
        return compile_sources(sources).artifacts[name]
    prepare()
    compiler = yaml.safe_load(CONFIG.read_bytes())["compiler"]
    path = _path_of(name).relative_to(ROOT).as_posix()
    request = {
        "language": "Solidity",
        "sources": {path: {"content": text} for path, text in sources.items()},
        "settings": {
            "evmVersion": compiler["evm_version"],
            "remappings": compiler["solc"]["remappings"],
            "optimizer": {"enabled": True, "runs": 200},
            "outputSelection": {path: {name: CODE}},
        },
    }
    output = solcx.compile_standard(request, solc_version=compiler["solc"]["version"])
    evm = output["contracts"][path][name]["evm"]
    bytecode, runtime = (bytes.fromhex(evm[part]["object"]) for part in ("bytecode", "deployedBytecode"))
    return replace(load_artifact(name), bytecode=bytecode, runtime=runtime, immutables={})


def _killer(mutant: Mutant, others_too: bool) -> str | None:
    try:
        artifact = _compile(mutant.contract, _sources(mutant))
    except (CompileError, SolcError) as error:
        raise click.ClickException(f"it does not compile: {error}") from error
    if len(artifact.runtime) > SIZE_LIMIT:
        raise click.ClickException("it is too big to deploy; shorten it in tools/mutants.py")
    likeliest = TESTS / f"test_{mutant.tests}.py"
    killer = _first_failure([likeliest], artifact)
    if killer is None and others_too:
        return _first_failure([path for path in _test_files() if path != likeliest], artifact)
    return killer


def _require_passing(paths: list[Path], records: Path) -> None:
    """A failure shows a mutant only if the test passes without it, on contracts that are compiled in the same way."""
    if untried := [path for path in paths if not (records / f"{path.stem}.passed").exists()]:
        unchanged = [
            _compile(path.stem, {path.relative_to(ROOT).as_posix(): path.read_text("utf-8")})
            for path in map(_path_of, WITHOUT_IR)
        ]
        if failure := _first_failure(untried, *unchanged):
            raise click.ClickException(f"{failure} fails without any mutation; fix that first")
        for path in untried:
            (records / f"{path.stem}.passed").touch()


def _record_folder() -> Path:
    inputs = [*CONTRACTS.rglob("*.sol"), *TESTS.glob("*.py")]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(inputs))).hexdigest()
    folder = BUILD / "mutants" / digest[:16]
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@click.command(help=__doc__)
@click.argument(
    "names", nargs=-1, type=click.Choice([mutant.name for mutant in MUTANTS]), metavar="[NAME]..."
)
@click.option("--check", is_flag=True, help="Only check that each mutation still fits the source.")
@click.option("--quick", is_flag=True, help="Run only the test file that each mutant names.")
@click.option("--jobs", type=click.IntRange(1), default=2, show_default=True, help="Mutants to try at once.")
def main(names: tuple[str, ...], check: bool, quick: bool, jobs: int) -> None:
    mutants = [mutant for mutant in MUTANTS if mutant.name in names or not names]
    for mutant in mutants:
        _sources(mutant)
    if check:
        click.echo(f"All {len(mutants)} mutations still apply to the source.")
        return

    records = _record_folder()
    named = sorted({TESTS / f"test_{mutant.tests}.py" for mutant in mutants})
    _require_passing(named if quick else _test_files(), records)

    def survives(mutant: Mutant) -> bool:
        record = records / f"{mutant.name}-{hashlib.sha256(repr(mutant).encode()).hexdigest()[:8]}.killed"
        try:
            killer = record.read_text() if record.exists() else _killer(mutant, not quick)
        except click.ClickException as error:
            click.echo(f"UNTESTED  {mutant.name}: {error.message}")
            return True
        if killer:
            record.write_text(killer)
        click.echo(f"killed    {mutant.name:<36}{killer}" if killer else f"SURVIVED  {mutant.name}")
        return not killer

    with ThreadPoolExecutor(jobs) as pool:
        survivors = [mutant.name for mutant in compress(mutants, pool.map(survives, mutants))]
    click.echo(f"{len(mutants) - len(survivors)} of {len(mutants)} killed.")
    if survivors:
        raise click.ClickException(f"not killed: {', '.join(survivors)}")


if __name__ == "__main__":
    main()
