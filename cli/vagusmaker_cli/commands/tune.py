import asyncio
from pathlib import Path
from typing import Any

import click

from vagusmaker_agents.tuning.gate import GAIN
from vagusmaker_cli.options import FILE, common, id_column_option, voter_options
from vagusmaker_cli.output import Output


@click.command("tune")
@click.argument("task", type=FILE, metavar="TASK.yaml")
@voter_options
@click.option(
    "--gold",
    type=FILE,
    metavar="FILE",
    help="A table with `id`, and `answer` or each field.  [default: the rulings from `review`]",
)
@id_column_option
@click.option(
    "--out", "target", type=FILE, metavar="FILE", help="The new task file.  [default: TASK.tuned.yaml]"
)
@click.option("--lessons", type=click.IntRange(0, 20), default=3, metavar="N", help="New lessons to try.")
@click.option(
    "--gain",
    type=click.FloatRange(0.01, 0.9),
    default=GAIN,
    metavar="SHARE",
    help="Stop testing a lesson once its gain in accuracy is shown to be less than this.",
)
@click.option(
    "--proposer",
    metavar="VOTER",
    help="Who writes the lessons: a voter's name, or MODEL@URL.  [default: the first voter]",
)
@click.option("--fresh", is_flag=True, help="Forget these voters' samples, and test every lesson again.")
@common
def command(home: Path, task: Path, out: Output, **options: Any) -> None:
    """Learn lessons for the prompt, and keep those that improve accuracy on the gold answers."""
    from vagusmaker_cli.render.calibration import lessons_text
    from vagusmaker_runner.calibration.tune import tune_task

    data = asyncio.run(tune_task(home, task, out.say, **options))
    out.result(data, lessons_text(data))
