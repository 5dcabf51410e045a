import asyncio
from pathlib import Path
from typing import Any

import click

from vagusmaker.files import kept_note
from vagusmaker_cli.options import FILE, common, id_column_option, voter_options
from vagusmaker_cli.output import Output


@click.command("calibrate")
@click.argument("task", type=FILE, metavar="TASK.yaml")
@voter_options
@click.option(
    "--gold",
    type=FILE,
    metavar="FILE",
    help="A table with `id`, and `answer` or each field.  [default: the rulings from `review`, if there are enough]",
)
@click.option("--no-rulings", is_flag=True, help="Sample rows at random, even if there are enough rulings.")
@id_column_option
@click.option("--rows", type=click.IntRange(20, 2_000), default=200, metavar="N", help="Rows to sample.")
@click.option(
    "--rounds",
    type=click.IntRange(2, 16),
    default=4,
    metavar="N",
    help="How many times each voter answers each row.",
)
@click.option("--seed", default=0, metavar="S", help="The random seed that picks the rows.")
@click.option(
    "--price",
    multiple=True,
    metavar="[VOTER=]PROMPT/REPLY",
    help="Dollars for a million tokens, as in 0.15/0.60.  [default: each voter's `price`]",
)
@click.option(
    "--plot",
    type=FILE,
    metavar="FILE",
    help="Where the plot goes: .png, .svg or .pdf.  [default: samples/TASK.png in the home]",
)
@click.option("--fresh", is_flag=True, help="Use no earlier replies, as when a model has changed.")
@common
def command(home: Path, task: Path, out: Output, **options: Any) -> None:
    """Measure the voters off chain, and suggest a team, a panel and settings."""
    from vagusmaker_cli.demo.hanoi import known_case
    from vagusmaker_cli.render.calibration import as_json, as_text
    from vagusmaker_runner.calibration.calibrate import calibrate_task

    findings, run = asyncio.run(calibrate_task(home, task, out.say, known_case, **options))
    plot = f"\nPlot: {run['plot']}{kept_note(run['kept'])}" if run["plot"] else ""
    out.result(as_json(findings) | run, as_text(findings) + plot)
