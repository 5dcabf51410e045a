"""Measure the VTI's false alarms and detection delay: python benchmarks/tone.py [RECORDED_ANSWERS]

Voters are simulated or recorded. Steps are tallied here with numpy; reputation, weights and the VTI are the
product's own functions.
"""

import argparse
import csv
import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
from numpy.typing import NDArray

from vagusmaker.protocol.brake import DANGER
from vagusmaker.protocol.planning import plan
from vagusmaker.protocol.reputation import Standing, after_votes, roster_weights
from vagusmaker.protocol.rule import MAX_ROUNDS, MAX_SEATS, MAX_WINDOW, ONE, Rule, Tally
from vagusmaker.protocol.tone import MILLION, Expected, SettledTurns, Tone, Turns, after_settlement, reading

STEPS = 2**20 - 1
Counts = NDArray[np.int64]


class Scenario(NamedTuple):
    name: str
    seats: int
    error_rate: float
    k: int
    wrong_answers: int = 1
    independent: bool = False

    @property
    def expected(self) -> Expected:
        return Expected(STEPS, round(self.error_rate * MILLION), 2_000 * self.independent)


class Steps(NamedTuple):
    """Tallied steps. The counts are by step and seat, and zero for a step that was not confirmed."""

    confirmed: NDArray[np.bool_]
    valid: Counts
    dissents: Counts
    missing: Counts

    def take(self, which: slice | Counts) -> "Steps":
        return Steps(self.confirmed[which], self.valid[which], self.dissents[which], self.missing[which])


def simulate(rng: np.random.Generator, scenario: Scenario, error_rate: float, count: int) -> Steps:
    """Steps at equal weights under the scenario's planned rule, while the voters err at `error_rate`."""
    _, seats, planned, k, wrong_answers, independent = scenario
    rule = plan(STEPS, planned, seats, k, independent=independent).rule
    votes = np.zeros((count, seats, 3), dtype=np.int64)
    valid, dissents = np.zeros((2, count, seats), dtype=np.int64)
    chances = [1 - error_rate] + [error_rate / wrong_answers] * wrong_answers
    waiting = np.arange(count)
    for rounds in range(1, rule.max_rounds + 1):
        votes[waiting] += rng.choice(len(chances), (len(waiting), seats, 1), p=chances) == np.arange(3)
        totals = votes[waiting].sum(axis=1)
        third, second, first = np.sort(totals).T
        done = ((first - second) * ONE >= rule.lead) & ((k == 1) | (first >= k * (second + third)))
        valid[waiting[done]] = rounds
        dissents[waiting[done]] = rounds - votes[waiting[done], :, totals[done].argmax(axis=1)]
        waiting = waiting[~done]
    return Steps(valid[:, 0] > 0, valid, dissents, np.zeros_like(valid))


def readings(expected: Expected, steps: Steps, window: int, independent: bool) -> Iterator[int]:
    """The VTI after each window."""
    starts = np.arange(0, len(steps.confirmed), window)
    sums = (np.add.reduceat(counts, starts, dtype=np.int64).tolist() for counts in steps)
    standings = [Standing()] * steps.valid.shape[1]
    tone = Tone(expected)
    for start, confirmed, valid, dissents, missing in zip(starts.tolist(), *sums, strict=True):
        weights = roster_weights([standing.points for standing in standings])
        turns = list(map(Turns, weights, valid, dissents, missing))
        standings = [
            after_votes(standing, seat.valid - seat.dissents, seat.dissents, 0)
            for standing, seat in zip(standings, turns, strict=True)
        ]
        split = min(window, len(steps.confirmed) - start) - confirmed
        seats = {str(index): seat for index, seat in enumerate(turns)}
        tone = after_settlement(tone, SettledTurns(0, seats, confirmed, split if independent else 0))
        # A sequential split would read 100 by itself. It is left out, to measure the other terms.
        yield reading(tone, now=0, last_progress=0, stall_time=600, split=False).vti


def false_alarms(rng: np.random.Generator) -> None:
    table("Healthy voters", "Window", "Steps", "Highest VTI")
    for scenario in (
        Scenario("3 seats, 0.22%, k=1", 3, 0.0022, 1),
        Scenario("7 seats, 9.1% on two answers, k=4", 7, 1 / 11, 4, wrong_answers=2),
        Scenario("7 seats, 20% colliding, k=1", 7, 0.2, 1),
        Scenario("1 seat, 10%, k=4", 1, 0.1, 4),
    ):
        pool = simulate(rng, scenario, scenario.error_rate, 2**18)
        for window, count, runs in ((1, 2**16, 1), (MAX_WINDOW, 2**20, 10)):
            samples = (pool.take(rng.integers(2**18, size=count)) for _ in range(runs))
            highest = max(max(readings(scenario.expected, steps, window, False)) for steps in samples)
            row(scenario.name, f"{window:,}", f"{runs * count:,}", highest)


def detection(rng: np.random.Generator, runs: int = 100, most: int = 8 * MAX_WINDOW) -> None:
    table("Planned for", "Real errors", "Caught", "Steps, windows of 1", "Windows of 1,024")
    for scenario, real in (
        (Scenario("7 seats, 10%, k=1", 7, 0.1, 1), 0.2),
        (Scenario("7 seats, 10%, k=4", 7, 0.1, 4), 0.2),
        (Scenario("3 seats, 10%, k=1", 3, 0.1, 1), 0.2),
        (Scenario("3 seats, 10%, k=4", 3, 0.1, 4), 0.2),
        (Scenario("7 seats, 20%, k=1", 7, 0.2, 1), 0.4),
        (Scenario("7 seats, 10%, k=1, rows", 7, 0.1, 1, independent=True), 0.2),
        (Scenario("7 seats, 10%, k=4, rows", 7, 0.1, 4, independent=True), 0.2),
        (Scenario("7 seats, 10%, k=4, rows", 7, 0.1, 4, independent=True), 0.25),
    ):
        pool = simulate(rng, scenario, real, 2**16)
        delays: dict[int, list[float]] = {1: [], MAX_WINDOW: []}
        for run in range(runs):
            steps = pool.take(rng.integers(2**16, size=most))
            for window in delays if run < 10 else [MAX_WINDOW]:
                vtis = enumerate(readings(scenario.expected, steps, window, scenario.independent), 1)
                delays[window].append(next((count for count, vti in vtis if vti >= DANGER), math.inf))
        caught = sum(map(math.isfinite, delays[MAX_WINDOW]))
        row(scenario.name, f"{real:.0%}", f"{caught} of {runs}", *map(extent, delays.values()))


def extent(delays: list[float]) -> str:
    ends = dict.fromkeys((min(delays), max(delays)))
    return " to ".join(f"{delay:,}" if math.isfinite(delay) else "never" for delay in ends)


def replay(rng: np.random.Generator, folder: Path) -> tuple[Steps, float]:
    """Each question tallied once (lead = seats, k=4, 4 rounds), and the models' mean error."""
    with (folder / "gold.csv").open(encoding="utf-8", newline="") as file:
        gold = {line["id"]: line["answer"] for line in csv.DictReader(file)}
    models = [
        {str(line["id"]): line["answers"] for line in map(json.loads, path.read_bytes().splitlines())}
        for path in sorted(folder.glob("*.jsonl"))
    ]
    errors = [
        answer != gold[key] for model in models for key in gold for answer in model.get(key, []) if answer
    ]
    valid, dissents, missing = np.zeros((3, len(gold), len(models)), dtype=np.int64)
    for index, key in enumerate(gold):
        tally = Tally(Rule(len(models) * ONE, 4 * ONE, 4), [1] * len(models))
        answers = np.array([rng.choice(model.get(key) or [""], 4) for model in models], dtype=object).T
        for rounds, turns in enumerate(answers, 1):
            if winner := tally.add_round(answer.encode() for answer in turns):
                given = answers[:rounds] != ""
                valid[index], missing[index] = given.sum(axis=0), (~given).sum(axis=0)
                dissents[index] = (given & (answers[:rounds] != winner.decode())).sum(axis=0)
                break
    return Steps(valid[:, 0] + missing[:, 0] > 0, valid, dissents, missing), float(np.mean(errors))


def recordings(rng: np.random.Generator, root: Path) -> None:
    columns = ("As recorded", "Shuffled", "Sorted", "100,000 rows")
    table("Recording", "`error_rate`", "`max_undecided`", *columns)
    for folder in sorted(path.parent for path in root.glob("*/gold.csv")):
        steps, mean_error = replay(rng, folder)
        count = len(steps.confirmed)
        share = math.ceil(100 * (1 - steps.confirmed.mean())) / 100
        by_dissent = np.argsort(np.where(steps.confirmed, -steps.dissents.sum(axis=1), -MILLION))
        resampled = [rng.integers(count, size=100_000)]
        shuffled = [rng.permutation(count) for _ in range(50)]
        groups = ([np.arange(count)], shuffled, [by_dissent, by_dissent[::-1]], resampled)
        for name, rate in (("mean error", mean_error), ("dissent", steps.dissents.sum() / steps.valid.sum())):
            highest = [highest_vti(steps, orders, rate, share) for orders in groups]
            with patch("vagusmaker.protocol.tone.VOTES_PER_STEP", MAX_SEATS * MAX_ROUNDS):
                unlimited = [highest_vti(steps, orders, rate, share) for orders in groups]
            cells = (f"{vti} ({other})" for vti, other in zip(highest, unlimited, strict=True))
            row(folder.name, f"{rate:.1%}, {name}", f"{share:.0%}", *cells)


def highest_vti(steps: Steps, orders: list[Counts], error_rate: float, max_undecided: float) -> int:
    expected = Expected(len(orders[0]), round(error_rate * MILLION), round(max_undecided * ONE))
    windows = (8, 32, 128, 500)
    return max(max(readings(expected, steps.take(order), size, True)) for order in orders for size in windows)


def table(*headers: str) -> None:
    print()
    row(*headers)
    print("|" + "---|" * len(headers))


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", nargs="?", type=Path, help="holds SET/gold.csv and SET/MODEL.jsonl")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    if arguments.recordings and not any(arguments.recordings.glob("*/gold.csv")):
        parser.error(f"{arguments.recordings} has no SET/gold.csv; give the folder that holds the sets")
    rng = np.random.default_rng(arguments.seed)
    false_alarms(rng)
    detection(rng)
    if arguments.recordings:
        recordings(rng, arguments.recordings)


if __name__ == "__main__":
    main()
