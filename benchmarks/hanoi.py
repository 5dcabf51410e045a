"""Gas, time and memory of the demo's three scenarios, and their ratios to direct voting and to no chain at all.

    uv run python benchmarks/hanoi.py --disks 16

Each run is the real `vagusmaker demo` command on a new devnet. The voters are simulated.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import click
import psutil
from timeline import Span, watch

from vagusmaker.audit.step import explain_step
from vagusmaker.chain.events import Settled, VoteCast
from vagusmaker_cli.demo.scenario import Scenario
from vagusmaker_runner.devnet import Devnet
from vagusmaker_runner.session import connect

SCENARIOS = {
    "paper": Scenario(voters=3, error_rate=0.0022, errors="colliding", k=1, lead=3),
    "default": Scenario(),
    "worst": Scenario(errors="colliding", k=1),
}
# The first steps of a run, which the whole is compared with.
EARLY_STEPS = 2**16
MB = 10**6


@dataclass
class Run:
    steps: int
    votes: int
    dissents: int
    discarded: int
    wrong_steps: int
    audit_ok: bool
    root: str
    lead: float
    # Every block of the chain, the deployment's too.
    gas: int
    gas_per_vote_cast: float | None
    whole: Span
    # From the task's creation to its last settlement, and to the one that ends its first steps.
    work: Span
    early: Span
    early_steps: int
    audit_seconds: float
    one_step_seconds: float
    python_mb: float
    chain_mb: float
    home_disk_mb: float
    chain_disk_mb: float


@contextmanager
def new_home(keep: Path | None, name: str) -> Iterator[Path]:
    if keep:
        yield keep / name
    else:
        with tempfile.TemporaryDirectory() as folder:
            yield Path(folder)


def run_demo(scenario: Scenario, chain: str, home: Path) -> Run:
    with connect(home, None, chain=chain) as session:
        chain_process = psutil.Process(Devnet(home).status().pid)
        command = [
            sys.executable,
            "-m",
            "vagusmaker_cli",
            "demo",
            "--json",
            "--home",
            str(home),
            *scenario.flags(),
        ]
        with psutil.Popen(command, stdout=subprocess.PIPE) as demo:
            timeline = watch(demo, chain_process, scenario)
            result = json.load(demo.stdout)
        if "error" in result:
            raise click.ClickException(result["error"])

        task = session.task(result["task"])
        started = time.monotonic()
        explain_step(task, session.store, result["steps"] * 2 // 3)
        one_step_seconds = time.monotonic() - started

        blocks = [session.chain.block(number) for number in range(session.chain.head() + 1)]
        gas = [int(block["gasUsed"], 16) for block in blocks]
        cast = [gas[event.block] for event in task.events_of(VoteCast)]
        settled = list(task.events_of(Settled))
        early = next((event for event in settled if event.args.step >= EARLY_STEPS), settled[-1])
        start, middle, end = (
            int(blocks[number]["timestamp"], 16)
            for number in (task.created_block, early.block, settled[-1].block)
        )
    chain_disk = disk_mb(session.home.devnet)
    return Run(
        steps=result["steps"],
        votes=result["votes"],
        dissents=result["dissenting_votes"],
        discarded=result["discarded_replies"],
        wrong_steps=result["wrong_steps"],
        audit_ok=result["audit_ok"],
        root=result["root"],
        lead=scenario.plan.lead,
        gas=sum(gas),
        gas_per_vote_cast=sum(cast) / len(cast) if cast else None,
        whole=timeline.span(),
        work=timeline.span(start, max(end, start + 1)),
        early=timeline.span(start, middle),
        early_steps=early.args.step,
        audit_seconds=result["audit_seconds"],
        one_step_seconds=one_step_seconds,
        python_mb=timeline.python_rss / MB,
        chain_mb=timeline.chain_rss / MB,
        home_disk_mb=disk_mb(home) - chain_disk,
        chain_disk_mb=chain_disk,
    )


def disk_mb(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / MB


def ratios(run: Run, scenario: Scenario, chain: str, direct_disks: int) -> dict[str, float]:
    # A smaller tower with the same lead, so that a step takes as many votes.
    with new_home(None, "") as home:
        direct = run_demo(replace(scenario, disks=direct_disks, lead=run.lead, direct=True), chain, home)
    assert direct.gas_per_vote_cast
    direct_gas = direct.gas_per_vote_cast * direct.votes / direct.steps
    return {
        "direct: gas per vote": direct.gas_per_vote_cast,
        "direct: gas per step": direct_gas,
        "direct: steps per second": direct.steps / direct.work.seconds,
        "direct gas / relayed gas": direct_gas / (run.gas / run.steps),
        "relayed speed / direct speed": (run.steps / run.work.seconds) / (direct.steps / direct.work.seconds),
        "no chain: microseconds per step": run.whole.seconds / run.whole.loop_steps * 1e6,
        "run / no chain": run.work.loop_steps / run.steps,
        "run with start-up and audit / no chain": run.whole.loop_steps / run.steps,
    }


def rows(run: Run) -> dict[str, str]:
    def growth(whole: float, early: float) -> str:
        return (
            f"{whole / run.steps / (early / run.early_steps):.2f}"
            if run.steps > EARLY_STEPS
            else "too few steps"
        )

    return {
        "steps": f"{run.steps:,}",
        "lead": f"{run.lead:g}",
        "votes": f"{run.votes:,}",
        "dissents": f"{run.dissents:,}",
        "discarded replies": f"{run.discarded:,}",
        "wrong steps": f"{run.wrong_steps:,}",
        "audit": "passed" if run.audit_ok else "FAILED",
        "gas per step": f"{run.gas / run.steps:,.0f}",
        "whole run with audit": f"{run.whole.seconds:,.0f} s",
        "processor time": f"{run.whole.cpu_seconds:,.0f} s",
        "steps per second": f"{run.steps / run.work.seconds:,.0f}",
        "time per step, all / first 2^16": growth(run.work.seconds, run.early.seconds),
        "the same, at one speed of the machine": growth(run.work.loop_steps, run.early.loop_steps),
        "audit alone": f"{run.audit_seconds:,.1f} s",
        "audit of one step": f"{run.one_step_seconds:.2f} s",
        "peak memory, Python": f"{run.python_mb:,.0f} MB",
        "peak memory, chain": f"{run.chain_mb:,.0f} MB",
        "disk, evidence": f"{run.home_disk_mb:,.0f} MB",
        "disk, chain": f"{run.chain_disk_mb:,.0f} MB",
        "Merkle root": run.root,
    }


@click.command(help=__doc__)
@click.option("--disks", default=14, show_default=True)
@click.option("--chain", type=click.Choice(["anvil", "ganache"]), default="anvil", show_default=True)
@click.option("--scenario", "names", type=click.Choice(list(SCENARIOS)), multiple=True, help="[default: all]")
@click.option("--seed", default=0, show_default=True)
@click.option(
    "--direct-disks",
    default=7,
    show_default=True,
    help="The tower that direct voting is measured on. Blocks are timed in whole seconds, so use 6 or more.",
)
@click.option(
    "--keep", type=click.Path(path_type=Path), help="Keep each run's home and figures in this new folder."
)
def main(
    disks: int, chain: str, names: tuple[str, ...], seed: int, direct_disks: int, keep: Path | None
) -> None:
    columns: dict[str, dict[str, str]] = {}
    compared: dict[str, Any] = {}
    unsound = []
    for name in names or SCENARIOS:
        scenario = replace(SCENARIOS[name], disks=disks, seed=seed)
        with new_home(keep, f"{name}-{chain}") as home:
            run = run_demo(scenario, chain, home)
            (home / "figures.json").write_text(json.dumps(asdict(run), indent=1))
        columns[name] = rows(run)
        if run.wrong_steps or not run.audit_ok:
            unsound.append(name)
        if name == "default":
            compared = ratios(run, scenario, chain, direct_disks)

    print(f"| {chain}, simulated voters | {' | '.join(columns)} |\n|---|{'---|' * len(columns)}")
    for row in next(iter(columns.values())):
        print(f"| {row} | {' | '.join(column[row] for column in columns.values())} |")
    if compared:
        print("\n| Default scenario | |\n|---|---|")
        for row, value in compared.items():
            print(f"| {row} | {value:,.{0 if value >= 100 else 1}f} |")
    if unsound:
        raise click.ClickException(f"wrong steps or a failed audit in: {', '.join(unsound)}")


if __name__ == "__main__":
    main()
