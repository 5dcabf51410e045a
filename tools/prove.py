"""Prove the properties in proofs/ with halmos. Give parts of their names, or nothing for all."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click
import yaml

from tools.node import BUILD, ROOT, prepare
from tools.solidity import CONFIG

# In an environment of its own, since its requirements conflict with ours.
HALMOS = ["uv", "tool", "run", "--from=halmos==0.3.3", "halmos"]
SOLVER = [sys.executable, str(Path(__file__).with_name("integer_solver.py"))]
OUTPUT = BUILD / "proofs"
# Halmos's codes for a result.
PASSED, REFUTED, TIMED_OUT = 0, 1, 2


def _environment() -> dict[str, str]:
    """Halmos compiles with forge, which gets the settings of the shipped contracts."""
    prepare()
    compiler = yaml.safe_load(CONFIG.read_bytes())["compiler"]
    solc = compiler["solc"]
    [forge] = ROOT.glob("node_modules/@foundry-rs/forge-*/bin")
    settings = {
        "src": "proofs",
        "out": OUTPUT / "out",
        "cache_path": OUTPUT / "cache",
        "offline": "true",
        "lint_lint_on_build": "false",
        "solc": ROOT / "tools" / "solc" / f"solc-v{solc['version']}",
        "evm_version": compiler["evm_version"],
        "via_ir": json.dumps(solc["viaIR"]),
        "optimizer": json.dumps(solc["optimizer"]["enabled"]),
        "optimizer_runs": solc["optimizer"]["runs"],
        "remappings": "\n".join(solc["remappings"]),
    }
    foundry = {f"FOUNDRY_{name.upper()}": str(value) for name, value in settings.items()}
    return os.environ | foundry | {"PATH": f"{forge}{os.pathsep}{os.environ['PATH']}"}


def _run_halmos(suffix: str, options: list[str]) -> dict[str, dict[str, Any]]:
    """The result of each function, in the contracts whose names end with `suffix`."""
    with TemporaryDirectory(prefix="vagusmaker-proofs-") as folder:
        report = Path(folder, "report.json")
        command = [*HALMOS, *options, "--match-contract", f"{suffix}$", "--json-output", str(report)]
        command += ["--forge-build-out", str(OUTPUT / "out"), "--solver-command", shlex.join(SOLVER)]
        # Any panic fails a proof, so that an overflow in a library cannot end a path unseen.
        command += ["--panic-error-codes", "*", "--solver-threads", "1", "--early-exit", "--no-status"]
        environment = _environment() | {"TMPDIR": folder}
        run = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
        if not report.exists():
            raise click.ClickException(f"halmos did not finish:\n{run.stdout}{run.stderr}")
        contracts = json.loads(report.read_bytes())["test_results"]
    if not all(contracts.values()):
        raise click.ClickException(f"halmos could not set up the proofs:\n{run.stdout}{run.stderr}")
    return {result["name"]: result for results in contracts.values() for result in results}


def fault_in(result: dict[str, Any], twin: dict[str, Any]) -> str | None:
    """Why this is no proof, given halmos's results for a function and for its twin, whose claims all fail."""
    if result["exitcode"] == REFUTED:
        values = result["models"][0]["model"].values()
        return "it is false for " + ", ".join(f"{each['variable_name']}={each['value']}" for each in values)
    if result["exitcode"] == TIMED_OUT:
        return "the solver ran out of time; give it more with --patience"
    if result["exitcode"] != PASSED:
        return f"halmos or the solver failed, with halmos's code {result['exitcode']}"
    if result["num_bounded_loops"]:
        return "a loop was not followed to its end"
    if twin["exitcode"] != REFUTED:
        return "no input was found that meets its assumptions"
    return None


@click.command(help=__doc__)
@click.argument("names", nargs=-1)
@click.option("--answers", type=click.IntRange(2), default=3, show_default=True, help="Answers to a step.")
@click.option(
    "--seats", type=click.IntRange(1, 32), default=3, show_default=True, help="Seats that are paid."
)
@click.option("--patience", default=120, show_default=True, help="Seconds for each query to the solver.")
def main(names: tuple[str, ...], answers: int, seats: int, patience: int) -> None:
    options = ["--match-test", f".*({'|'.join(names)})", "--solver-timeout-assertion", f"{patience}s"]
    options += ["--array-lengths", f"answers={answers},seats={seats}", "--loop", "1000"]
    results, twins = _run_halmos("Proof", options), _run_halmos("Twin", options)
    faults = {name: fault_in(result, twins[name]) for name, result in results.items()}
    for name, fault in faults.items():
        label = name.removeprefix("check_").partition("(")[0]
        click.echo(
            f"FAILED  {label}: {fault}" if fault else f"proved  {label} ({results[name]['time'][0]:.0f} s)"
        )
    if any(faults.values()):
        raise click.ClickException("not everything in proofs/ is proved")
    click.echo(
        f"{len(results)} proved, for up to {answers} answers and {seats} seats where a proof has such a bound."
    )


if __name__ == "__main__":
    main()
