from pathlib import Path

import click

from vagusmaker.errors import BadInput
from vagusmaker.files import kept_note
from vagusmaker_cli.options import FILE, SessionOptions, ipfs_option, key_option, on_chain
from vagusmaker_cli.output import Output
from vagusmaker_runner import Json

ROWS_SHOWN = 20


@click.command("review")
@click.argument("task_file", metavar="TASK.yaml", type=FILE)
@click.option("--out", "sheet", type=FILE, metavar="SHEET", help="Write the rows to answer: .xlsx or .csv.")
@click.option(
    "--sample",
    type=click.IntRange(min=1),
    metavar="N",
    help="Add confirmed rows, drawn at random, to measure accuracy.",
)
@click.option(
    "--apply", "answered", type=FILE, metavar="SHEET", help="Record the answers in this sheet on chain."
)
@ipfs_option
@key_option
@on_chain
def command(
    options: SessionOptions,
    out: Output,
    task_file: Path,
    sheet: Path | None,
    sample: int | None,
    answered: Path | None,
) -> None:
    """Decide a job's undecided rows yourself, and measure its accuracy on a sample.

    Write a sheet with --out, fill it in, and pass it to --apply. The next `run` then writes your answers, and asks no
    model.
    """
    if (sheet is None) == (answered is None) or (sample and answered):
        raise BadInput("pass either --out SHEET, with --sample N if you like, or --apply SHEET")

    from vagusmaker_runner.home import Home
    from vagusmaker_runner.review.actions import Review
    from vagusmaker_runner.run.decisions import LastRun

    LastRun.load(Home(options.home), task_file)  # before a devnet starts
    with options.connect() as session:
        review = Review(session, task_file)
        if sheet:
            data = review.write(sheet, sample)
            out.result(data, _written(data, session.command("review", task_file, "--apply", sheet)))
        elif answered:
            data = review.apply(answered)
            out.result(data, _applied(data))


def _written(data: Json, apply: str) -> str:
    if not data["out"]:
        return "Nothing waits for a person, so no sheet was written. To measure accuracy, add --sample 100."
    hidden = " A sampled row has no candidates: answer it, in every field, without looking it up." * bool(
        data["sampled"]
    )
    return (
        f"{data['out']} has {data['undecided']:,} undecided and {data['sampled']:,} sampled rows.{hidden}"
        f"{kept_note(data['kept'])}\nFill in the answers, save it, and run:\n  {apply}"
    )


def _applied(data: Json) -> str:
    lines = [f"Rulings recorded: {data['rulings']:,}. Rows still undecided: {data['undecided']:,}."]
    if corrected := data["corrected"]:
        more = f" and {len(corrected) - ROWS_SHOWN:,} more" * (len(corrected) > ROWS_SHOWN)
        lines.append(
            f"Rows whose confirmed answer you corrected: {', '.join(map(str, corrected[:ROWS_SHOWN]))}{more}."
        )
    if data["checked"]:
        low, high = data["accuracy_interval"]
        lines.append(
            f"Accuracy, measured on a sample of {data['checked']:,}: {data['accuracy']:.1%} of the distinct rows "
            f"that the voters confirmed are right (95% interval: {low:.1%} to {high:.1%})."
        )
    elif data["unanswered"]:
        lines.append(
            f"Accuracy is unmeasured until the sample is answered. Rows left: {data['unanswered']:,}."
        )
    return "\n".join(
        [*lines, "Run the job's `run` command again to write these answers. It asks no model about them."]
    )
