"""Compare gas and bytecode size with benchmarks/snapshot.json. Nothing is timed.

uv run python benchmarks/snapshot.py [--update]
"""

import json
import runpy
import tempfile
from dataclasses import replace
from pathlib import Path

import click

from vagusmaker.chain.artifacts import all_artifacts
from vagusmaker.chain.events import VoteCast
from vagusmaker.chain.task import Task
from vagusmaker.history import decided_steps
from vagusmaker_cli.demo.scenario import Scenario
from vagusmaker_cli.demo.solve import solve
from vagusmaker_runner.session import Session, connect

SNAPSHOT = Path(__file__).with_suffix(".json")
SCENARIOS: dict[str, Scenario] = runpy.run_path(str(Path(__file__).with_name("hanoi.py")))["SCENARIOS"]
# Gas depends on how many bytes of signatures and CIDs happen to be zero.
GAS_TOLERANCE = 0.002


def small(session: Session, scenario: Scenario, disks: int, direct: bool = False) -> Task:
    """A small tower, with the lead that 20 disks need."""
    lead = replace(scenario, disks=20).plan.lead
    return solve(session, replace(scenario, disks=disks, lead=lead, direct=direct), None, lambda _: None)[0]


def gas_of(session: Session, tx_hash: str) -> int:
    receipt = session.chain.receipt(tx_hash)
    assert receipt
    return int(receipt["gasUsed"], 16)


def measure() -> dict[str, dict[str, int]]:
    gas = {}
    with tempfile.TemporaryDirectory() as home, connect(Path(home), None, chain="anvil") as session:
        for name, scenario in SCENARIOS.items():
            # The first window pays for new storage, and the last for ending the task.
            settlement, steps = list(decided_steps(small(session, scenario, 12)))[1]
            gas[f"{name}: a window of {steps} steps"] = gas_of(session, settlement.event.tx_hash)
        votes = list(small(session, SCENARIOS["default"], 6, direct=True).events_of(VoteCast))
        gas[f"direct: {len(votes)} votes"] = sum(gas_of(session, vote.tx_hash) for vote in votes)
    return {"gas": gas, "bytes": {each.name: len(each.runtime) for each in all_artifacts() if each.runtime}}


@click.command(help=__doc__)
@click.option("--update", is_flag=True, help="Write the figures, in place of comparing them.")
def main(update: bool) -> None:
    measured = measure()
    if update:
        SNAPSHOT.write_text(json.dumps(measured, indent=2) + "\n")
        return
    changes = []
    for section, saved in json.loads(SNAPSHOT.read_bytes()).items():
        tolerance = GAS_TOLERANCE if section == "gas" else 0
        for name in sorted(saved.keys() | measured[section].keys()):
            before, now = saved.get(name, 0), measured[section].get(name, 0)
            if abs(now - before) > tolerance * before:
                changes.append(f"{section}, {name}: {before:,} -> {now:,}")
    if changes:
        raise click.ClickException(
            "\n".join(["the snapshot differs; if that is meant, give --update", *changes])
        )
    print("Gas and bytecode size match the snapshot.")


if __name__ == "__main__":
    main()
