"""Measure the gate of `vagusmaker tune` in seeded trials, or run the command on labelled reviews."""

import csv
import math
import random
import shutil
import subprocess
import sys
import tempfile
from itertools import count, islice
from pathlib import Path
from statistics import fmean

import click
import numpy as np
from scipy.stats import binom

from vagusmaker.tables.writer import write_records
from vagusmaker_agents.tuning.gate import FALSE_ACCEPTANCE, GAIN, Gate, LessonVerdict
from vagusmaker_agents.tuning.tuner import BATCH

EXAMPLE = Path(__file__).parent.parent / "examples" / "reviews" / "reviews.yaml"
# The simulated voter's share of right answers without the lesson.
BASES = (0.5, 0.7, 0.85)


def trial(base: float, gain: float, rows: int, lessons: int, chance: random.Random) -> tuple[bool, int]:
    """Whether the lesson is kept, and the calls that it took. Independent samples are the noisiest case."""
    gate = Gate(lessons)
    verdict = None
    while not verdict and gate.rows < rows:
        verdict = gate.add(chance.random() < base, chance.random() < base + gain)
    return verdict is LessonVerdict.KEPT, 2 * BATCH * math.ceil(gate.rows / BATCH)


def fixed_hoeffding_calls(level: float, power: float) -> int:
    """A fixed sample under Hoeffding's inequality, for differences from -1 to 1."""
    return 2 * math.ceil(2 * (math.sqrt(-math.log(level)) + math.sqrt(-math.log(1 - power))) ** 2 / GAIN**2)


def fixed_sign_test_calls(base: float, level: float, power: float) -> int:
    """The exact sign test, whose size is chosen here with knowledge of the true rates."""
    wins, losses = (1 - base) * (base + GAIN), base * (1 - base - GAIN)
    for rows in count(10, 5):
        changed = np.arange(rows + 1)
        passing = binom.sf(binom.isf(level, changed, 0.5), changed, wins / (wins + losses))
        if binom.pmf(changed, rows, wins + losses) @ passing >= power:
            return 2 * rows
    raise AssertionError


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@click.option("--trials", default=2_000, show_default=True)
@click.option("--rows", default=1_000, show_default=True, help="Gold rows for the gate.")
@click.option("--lessons", default=3, show_default=True, help="Lessons tried in a run.")
def gate(trials: int, rows: int, lessons: int) -> None:
    """Useless lessons and those worth 10 points, on a simulated voter."""
    level = FALSE_ACCEPTANCE / lessons
    for base in BASES:
        chance = random.Random(0)
        useless, useful = (
            [trial(base, gain, rows, lessons, chance) for _ in range(trials)] for gain in (0, GAIN)
        )
        power = fmean(kept for kept, _ in useful)
        click.echo(
            f"{base:.0%} right: kept {fmean(kept for kept, _ in useless):.1%} of useless lessons in "
            f"{fmean(calls for _, calls in useless):.0f} calls, and {power:.1%} of useful ones in "
            f"{fmean(calls for _, calls in useful):.0f}; at that power a fixed sample takes "
            f"{fixed_hoeffding_calls(level, power)} (Hoeffding) or "
            f"{fixed_sign_test_calls(base, level, power)} (sign test)"
        )


@main.command(context_settings={"ignore_unknown_options": True})
@click.argument("table", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--rows", default=1_000, show_default=True, help="How many of its first rows to use as gold.")
@click.argument("options", nargs=-1)
def reviews(table: Path, rows: int, options: tuple[str, ...]) -> None:
    """Tune the example prompt on TABLE (id, text, gold). OPTIONS, such as --voter, go to the command."""
    with tempfile.TemporaryDirectory() as name, table.open(encoding="utf-8", newline="") as file:
        folder = Path(name)
        labels = [(row["id"], row["gold"]) for row in islice(csv.DictReader(file), rows)]
        write_records(folder / "gold.csv", ["id", "answer"], labels)
        shutil.copy(table, folder / "reviews.csv")
        task = shutil.copy(EXAMPLE, folder)
        command = ["tune", task, "--gold", folder / "gold.csv", "--home", folder / "home", *options]
        sys.exit(subprocess.run([sys.executable, "-m", "vagusmaker_cli", *command]).returncode)


if __name__ == "__main__":
    main()
