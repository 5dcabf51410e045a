"""Plot wrong steps against the lead, measured on chain, beside the planner's figures.

    uv run python benchmarks/leads.py docs/images/leads.png

Three simulated voters err 20% of the time, independently, and always with the same wrong move.
"""

import tempfile
from pathlib import Path

import click
import numpy as np
from matplotlib.figure import Figure
from scipy.stats import binomtest

from vagusmaker.history import results
from vagusmaker_cli.demo.hanoi import grader_for
from vagusmaker_cli.demo.scenario import Scenario
from vagusmaker_cli.demo.solve import solve
from vagusmaker_runner.session import connect
from vagusmaker_runner.summary import summarize

ERROR_RATE = 0.2
LEADS = (1, 2, 3, 4, 5)


@click.command(help=__doc__)
@click.argument("out", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--disks", default=15, show_default=True)
def main(out: Path, disks: int) -> None:
    measured, intervals, exact = [], [], []
    print("| Lead | Steps | Wrong | Expected |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as home, connect(Path(home), None, chain="anvil") as session:
        for lead in LEADS:
            scenario = Scenario(disks, 3, ERROR_RATE, "colliding", k=1, lead=lead, seed=lead)
            task, _ = solve(session, scenario, None, lambda _: None)
            moves = [result.answer for result in results(task)]
            wrong = summarize(task, session.store, grader_for(task))["wrong_steps"]
            measured.append(wrong / len(moves))
            intervals.append(binomtest(wrong, len(moves)).proportion_ci())
            exact.append(scenario.plan.wrong_per_step)
            print(f"| {lead} | {len(moves):,} | {wrong:,} | {exact[-1] * len(moves):,.0f} |")

    figure = Figure(figsize=(6.4, 4), layout="constrained")
    axes = figure.subplots()
    bound = (ERROR_RATE / (1 - ERROR_RATE)) ** np.array(LEADS)
    axes.plot(LEADS, bound, "--", color="gray", label="Bound, (q/p)^lead")
    axes.plot(LEADS, exact, label="Exact, in whole rounds of three")
    errors = np.abs(np.transpose(intervals) - measured)
    axes.errorbar(LEADS, measured, errors, fmt="o", capsize=3, label="Measured on chain, with 95% interval")
    axes.set(xlabel="Lead", ylabel="Share of steps that are wrong", yscale="log", xticks=LEADS)
    axes.set_title("Three simulated voters, 20% independent errors")
    axes.legend(frameon=False)
    figure.savefig(out, dpi=110)


if __name__ == "__main__":
    main()
