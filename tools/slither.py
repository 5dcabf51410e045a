"""Run Slither on the shipped contracts, and fail unless its findings are exactly those in slither.yaml."""

import json
import subprocess
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import click
import yaml

from tools.build import CONTRACTS, MOCKS
from tools.node import ROOT, prepare
from tools.solidity import CONFIG

# In an environment of its own, since its requirements conflict with Brownie's.
SLITHER = ["uv", "tool", "run", "--from=slither-analyzer==0.11.6", "--with=crytic-compile==0.4.2", "slither"]
TRIAGE = Path(__file__).with_suffix(".yaml")


class Finding(NamedTuple):
    detector: str
    # By name and not by line, so that an edit elsewhere leaves the triage alone.
    place: str
    text: str


def run_slither(switched_off: list[str]) -> list[Finding]:
    prepare()
    compiler = yaml.safe_load(CONFIG.read_bytes())["compiler"]
    paths = [path for path in sorted(CONTRACTS.rglob("*.sol")) if MOCKS not in path.parents]
    request = {
        "sources": {
            path.relative_to(ROOT).as_posix(): {"content": path.read_text("utf-8")} for path in paths
        },
        "settings": {
            "evmVersion": compiler["evm_version"],
            "remappings": compiler["solc"]["remappings"],
            # Slither reads only the syntax tree, and generating code takes a minute.
            "outputSelection": {"*": {"": ["ast"]}},
        },
    }
    with TemporaryDirectory() as folder:
        target, report = Path(folder, "input.json"), Path(folder, "report.json")
        target.write_text(json.dumps(request))
        solc = ROOT / "tools" / "solc" / f"solc-v{compiler['solc']['version']}"
        options = ["--compile-force-framework", "solc-json", "--solc", str(solc), "--json", str(report)]
        # A comment in a contract must not hide a finding.
        options += ["--show-ignored-findings", "--fail-none", "--exclude", ",".join(switched_off)]
        run = subprocess.run([*SLITHER, str(target), *options], cwd=ROOT, capture_output=True, text=True)
        # Slither logs an error for a function that it cannot analyse, and goes on without it.
        if run.returncode != 0 or "ERROR:" in run.stderr:
            raise click.ClickException(f"Slither did not finish:\n{run.stderr}")
        results = json.loads(report.read_bytes())["results"].get("detectors", [])
    return [
        Finding(result["check"], _place(ours[0]), result["description"].strip())
        for result in results
        if (ours := [element for element in result["elements"] if _is_ours(element)])
    ]


def _is_ours(element: dict[str, Any]) -> bool:
    return bool(element["source_mapping"]["filename_relative"].startswith("contracts/"))


def _place(element: dict[str, Any]) -> str:
    """Such as `Escrow.claim`, or `StepRules.play.walk` for a variable."""
    parent = element.get("type_specific_fields", {}).get("parent")
    if parent is None:
        return "pragma" if element["type"] == "pragma" else str(element["name"])
    return _place(parent) if element["type"] == "node" else f"{_place(parent)}.{element['name']}"


def compare(findings: list[Finding], triage: list[dict[str, Any]]) -> list[str]:
    """What is wrong: each finding that has no reason, and each reason that has no finding."""
    found = Counter((finding.detector, finding.place) for finding in findings)
    accepted = Counter(
        (entry["detector"], place) for entry in triage if entry.get("reason") for place in entry["places"]
    )
    unsteady = Counter(
        (entry["detector"], place) for entry in triage if entry.get("unsteady") for place in entry["places"]
    )
    new, gone = found - accepted, accepted - unsteady - found
    return [
        f"{detector} at {place} has no reason:\n{text}\n"
        for detector, place, text in findings
        if (detector, place) in new
    ] + [f"{detector} at {place} is no longer found" for detector, place in gone]


@click.command(help=__doc__)
def main() -> None:
    triage = yaml.safe_load(TRIAGE.read_bytes())
    findings = run_slither(list(triage["switched_off"]))
    if faults := compare(findings, triage["accepted"]):
        click.echo("\n".join(faults), err=True)
        raise click.ClickException(f"fix the contracts, or bring {TRIAGE.relative_to(ROOT)} up to date")
    click.echo(f"Slither: {len(findings)} findings, each with its reason in {TRIAGE.relative_to(ROOT)}")


if __name__ == "__main__":
    main()
