"""How often a sample's 95% interval holds a job's true accuracy, with the real draw and the real interval.

    uv run python benchmarks/samples.py

Each simulated job has 30 to 100,000 confirmed rows, of which 50% to 100% are right. Its wrong rows lie together in
one to five stretches of the table, and its sample has 10 to 400 rows.
"""

import random

import click

from vagusmaker.protocol.sampling import draw, interval


def is_held(chance: random.Random) -> bool:
    rows = round(30 * (100_000 / 30) ** chance.random())
    wrong: set[int] = set()
    # Most jobs have few errors.
    errors, stretches = rows * chance.random() ** 2 / 2, chance.randint(1, 5)
    for _ in range(stretches):
        start = chance.randrange(rows)
        wrong.update(row % rows for row in range(start, start + round(errors / stretches)))
    drawn = draw(chance.randbytes(32), rows, min(chance.choice([10, 30, 50, 100, 200, 400]), rows))
    misses = len(wrong.intersection(drawn))
    low, high = interval(len(drawn) - misses, misses)
    return low <= 1 - len(wrong) / rows <= high


def count_held(jobs: int, seed: int) -> int:
    chance = random.Random(seed)
    return sum(is_held(chance) for _ in range(jobs))


@click.command(help=__doc__)
@click.option("--jobs", type=click.IntRange(1), default=1000, show_default=True)
@click.option("--seed", default=0, show_default=True)
def main(jobs: int, seed: int) -> None:
    held = count_held(jobs, seed)
    print(f"The interval held the true accuracy in {held:,} of {jobs:,} jobs ({held / jobs:.1%}).")


if __name__ == "__main__":
    main()
