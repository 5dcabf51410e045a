import threading
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from vagusmaker.errors import BadInput
from vagusmaker.files import kept_note
from vagusmaker_cli.options import FILE, SessionOptions, ipfs_option, key_option, on_chain
from vagusmaker_cli.output import Output
from vagusmaker_runner import Json

if TYPE_CHECKING:
    from vagusmaker_runner.review.worklist import Worklist

ROWS_SHOWN = 20


@click.command("review")
@click.argument("task_file", metavar="TASK.yaml", type=FILE)
@click.option("--web", is_flag=True, help="Answer the rows in a page in your browser.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="N",
    help="The page's port on 127.0.0.1.  [default: a free one]",
)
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
    web: bool,
    port: int | None,
    sheet: Path | None,
    sample: int | None,
    answered: Path | None,
) -> None:
    """Decide a job's undecided rows yourself, and measure its accuracy on a sample.

    Answer in a page with --web. Or write a sheet with --out, fill it in, and pass it to --apply. The next `run` then
    writes your answers, and asks no model.
    """
    if sum(map(bool, (web, sheet, answered))) != 1 or (sample and answered):
        raise BadInput("pass either --web or --out SHEET, with --sample N if you like, or --apply SHEET")
    if port is not None and not web:
        raise BadInput("--port is the port of the page; add --web, or leave it out")

    from vagusmaker_runner.home import Home
    from vagusmaker_runner.review.actions import Review
    from vagusmaker_runner.review.worklist import Worklist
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
        else:
            _serve(Worklist(review, session.home, task_file, sample), port or 0, out)


def _serve(work: "Worklist", port: int, out: Output) -> None:
    from vagusmaker_cli.review_page.server import serve_review

    def report(data: Json) -> str:
        out.say(text := _applied(data))
        return text

    counts = work.counts
    if not (counts["undecided"] or counts["sampled"]):
        nothing = "Nothing waits for a person. To measure accuracy, add --sample 100."
        out.result({"url": None, "secret": None, **counts}, nothing)
        return
    with serve_review(work, port, report) as (url, secret), suppress(KeyboardInterrupt):
        out.result(
            {"url": url, "secret": secret, **counts},
            f"{counts['undecided']:,} undecided and {counts['sampled']:,} sampled rows wait for you.\n"
            f"Open this address in a browser:  {url}\nPaste this secret into the page: {secret}",
        )
        out.say("Ctrl-C stops the page. Answers that you have not recorded yet are kept for the next time.")
        threading.Event().wait()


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
