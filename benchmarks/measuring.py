"""Running the real command in a scratch home, and grading what it writes."""

import csv
import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import click
import yaml

from vagusmaker.chain.events import ToneRead
from vagusmaker_runner.session import Session, connect


class Measured(NamedTuple):
    summary: dict[str, Any]
    rows: list[dict[str, str]]
    seconds: float
    session: Session


@contextmanager
def measure(task: dict[str, Any], voters: Sequence[str], *flags: str) -> Iterator[Measured]:
    """Run `task` on a new anvil devnet, which stays up for the block."""
    with tempfile.TemporaryDirectory(prefix="vagusmaker-") as name:
        home, task_file, out = (Path(name, each) for each in ("home", "task.yaml", "answers.jsonl"))
        task_file.write_text(yaml.safe_dump(task))
        words = ["run", task_file, *(f"--voter={voter}" for voter in voters), "--out", out, *flags]
        with connect(home, None, chain="anvil") as session:
            started = time.monotonic()
            command = [sys.executable, "-m", "vagusmaker_cli", *words, "--home", home, "--json"]
            run = subprocess.run(command, stdout=subprocess.PIPE)
            seconds = time.monotonic() - started
            if run.returncode:
                raise click.ClickException(f"`vagusmaker run` ended with exit code {run.returncode}")
            rows = list(map(json.loads, out.read_bytes().splitlines()))
            yield Measured(json.loads(run.stdout), rows, seconds, session)


def read_column(path: Path, column: str) -> dict[str, str]:
    with path.open(encoding="utf-8", newline="") as file:
        return {row["id"]: row[column] for row in csv.DictReader(file)}


def plurality_score(answers: Iterable[str], right: str) -> float:
    """The chance that the most frequent answer is right, with ties broken at random."""
    votes = Counter(filter(None, answers))
    leaders = [answer for answer, count in votes.items() if count == max(votes.values())]
    return (right in leaders) / max(len(leaders), 1)


def grade(run: Measured, gold: dict[str, str]) -> dict[str, object]:
    confirmed = [row for row in run.rows if row["status"] == "confirmed"]
    right = sum(row["answer"] == gold[row["id"]] for row in confirmed)
    readings = (
        event for task in run.summary["tasks"] for event in run.session.task(task).events_of(ToneRead)
    )
    return {
        "rows": len(run.rows),
        "confirmed": f"{len(confirmed)} ({len(confirmed) / len(run.rows):.1%})",
        "of those, right": f"{right} ({right / max(len(confirmed), 1):.1%})",
        "undecided": run.summary["undecided"],
        "votes per row": f"{run.summary['votes'] / len(run.rows):.1f}",
        "model calls": run.summary["calls"],
        "highest VTI": max((event.args.vti for event in readings), default=0),
        "seats kept": sum(voter["seated"] for voter in run.summary["voters"]),
        "audit passed": run.summary["audit_ok"],
        "seconds": round(run.seconds),
    }


def show(figures: dict[str, object]) -> None:
    for name, value in figures.items():
        click.echo(f"{name:32}{value}")
