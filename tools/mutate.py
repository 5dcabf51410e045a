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
from pathlib import Path

import click

from tools.build import CONTRACTS
from tools.mutants import MUTANTS, Mutant
from tools.node import BUILD, ROOT
from tools.solidity import CompileError, compile_sources

TESTS = ROOT / "tests" / "contracts"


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


def _first_failure(first: str = "", artifacts: str = "") -> str | None:
    """Run the contracts' tests, those of the file test_FIRST.py before the others, until one fails."""
    # A mutant that only costs more gas has not been caught.
    paths = sorted(set(TESTS.glob("test_*.py")) - {TESTS / "test_gas.py"})
    paths.sort(key=lambda path: path.stem != f"test_{first}")
    run = subprocess.run(
        [sys.executable, "-m", "pytest", "-x", "-q", "--tb=no", "-p", "no:cacheprovider", *paths],
        cwd=ROOT,
        env=os.environ | {"VAGUSMAKER_TEST_ARTIFACTS": artifacts},
        capture_output=True,
        text=True,
    )
    if run.returncode == 0:
        return None
    failure = re.search(r"^FAILED (.+?)(?: - .*)?$", run.stdout, re.MULTILINE)
    if failure is None:
        raise click.ClickException(f"the tests did not run:\n{run.stdout[-2000:]}{run.stderr[-2000:]}")
    return failure[1]


def _killer(mutant: Mutant) -> str | None:
    try:
        artifact = compile_sources(_sources(mutant)).artifacts[mutant.contract]
    except CompileError as error:
        raise click.ClickException(f"{mutant.name} does not compile: {error}") from error
    with tempfile.TemporaryDirectory(prefix="vagusmaker-mutant-") as folder:
        Path(folder, f"{mutant.contract}.json").write_text(artifact.to_json())
        return _first_failure(mutant.tests, folder)


def _record_folder() -> Path:
    inputs = [*CONTRACTS.rglob("*.sol"), *TESTS.glob("*.py"), Path(__file__).with_name("mutants.py")]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(inputs))).hexdigest()
    folder = BUILD / "mutants" / digest[:16]
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@click.command(help=__doc__)
@click.argument(
    "names", nargs=-1, type=click.Choice([mutant.name for mutant in MUTANTS]), metavar="[NAME]..."
)
@click.option("--check", is_flag=True, help="Only check that each mutation still fits the source.")
def main(names: tuple[str, ...], check: bool) -> None:
    mutants = [mutant for mutant in MUTANTS if mutant.name in names or not names]
    for mutant in mutants:
        _sources(mutant)
    if check:
        click.echo(f"All {len(mutants)} mutations still apply to the source.")
        return

    records = _record_folder()
    if not (records / "baseline").exists():
        if failure := _first_failure():
            raise click.ClickException(f"{failure} fails without any mutation; fix that first")
        (records / "baseline").touch()

    survivors = []
    for mutant in mutants:
        record = records / f"{mutant.name}.killed"
        if killer := record.read_text() if record.exists() else _killer(mutant):
            record.write_text(killer)
            click.echo(f"killed    {mutant.name:<36}{killer}")
        else:
            survivors.append(mutant.name)
            click.echo(f"SURVIVED  {mutant.name}")
    click.echo(f"{len(mutants) - len(survivors)} of {len(mutants)} killed.")
    if survivors:
        raise click.ClickException(f"surviving mutants: {', '.join(survivors)}")


if __name__ == "__main__":
    main()
