"""The invoices example on a real model, from `run` through `review` to a workbook with no undecided row.

VOTER is MODEL@URL, and takes all three seats. The person is simulated: the sheet is filled in from gold.csv.
A single call is a voter's first reply to a row, as the evidence has it. One that is discarded counts as wrong.
"""

import csv
import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path

import click
import openpyxl
from measuring import show

from vagusmaker.answers.form import NULL
from vagusmaker.evidence.bundles import get_columns
from vagusmaker.evidence.store import from_digest
from vagusmaker.history import decided_steps
from vagusmaker.kinds.base import Discard, Question, read_reply
from vagusmaker.tables.cells import cell_text
from vagusmaker_cli import api
from vagusmaker_runner.session import connect

EXAMPLE = Path(__file__).parent.parent / "examples" / "invoices"
TASK = EXAMPLE / "invoices.yaml"
FIELDS = ("vendor", "date", "total", "currency")


@click.command(help=__doc__)
@click.argument("voter")
@click.option("--keep", type=click.Path(path_type=Path), help="Keep the home and the files in this folder.")
def main(voter: str, keep: Path | None) -> None:
    with (EXAMPLE / "gold.csv").open(encoding="utf-8") as file:
        gold = list(csv.DictReader(file))
    with (
        tempfile.TemporaryDirectory() as scratch,
        connect((keep or Path(scratch)) / "home", None, chain="anvil") as session,
    ):
        home, out, sheet = (
            session.home.path.with_name(name) for name in ("home", "answers.xlsx", "review.xlsx")
        )
        voted = api.run(TASK, [voter] * 3, out=out, home=home, say=print)
        print(voted.text)

        task = session.task(voted.task)
        kind, counts = task.kind(session.store), Counter[tuple[str, str]]()
        for settlement, count in decided_steps(task):
            bundles = [get_columns(session.store, from_digest(ballot.proof)) for ballot in settlement.ballots]
            for step, answer, *_ in map(settlement.result, range(count)):
                field = kind.table_origin.field(step)
                right = gold[kind.table_origin.row_number(step) - 1][field].encode()
                counts[field, "confirmed"] += bool(answer)
                counts[field, "right"] += answer == right
                for _, _, reply, _ in (bundle.samples(step)[0] for bundle in bundles):
                    counts[field, "calls"] += 1
                    with suppress(Discard):
                        counts[field, "right calls"] += (
                            read_reply(kind, Question(step, kind.start()), reply) == right
                        )

        written = api.review(TASK, sheet, sample=10, home=home)
        book = openpyxl.load_workbook(sheet)
        header, *lines = book.active.iter_rows()
        for line in lines:
            for title, cell in zip(header, line, strict=True):
                if title.value in FIELDS:
                    cell.value = gold[line[0].value - 1][title.value]
        book.save(sheet)
        applied = api.apply_review(TASK, sheet, home=home)
        final = api.run(TASK, [voter] * 3, out=out, home=home)

    is_right = [
        all((cell_text(row[field]) or NULL.decode()) == right[field] for field in FIELDS)
        for row, right in zip(final.rows, gold, strict=True)
    ]
    show(
        {
            field: f"a single call {counts[field, 'right calls']} of {counts[field, 'calls']}; "
            f"confirmed {counts[field, 'confirmed']} of {len(gold)}, of those right {counts[field, 'right']}"
            for field in FIELDS
        }
        | {
            "rows by vote": voted.data["rows"],
            "calls and tokens": f"{voted.calls}, {voted.data['tokens']}",
            "sheet": f"{written['undecided']} undecided and {written['sampled']} sampled rows",
            "sampled accuracy": f"{applied['accuracy']:.0%}, {applied['accuracy_interval']}",
            "rows after review": f"{final.data['rows']}, with {final.calls - voted.calls} more calls",
            "rows right in the workbook": sum(is_right),
            "audit passed": final.data["audit_ok"],
        }
    )


if __name__ == "__main__":
    main()
