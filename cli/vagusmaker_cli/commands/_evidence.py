"""The `task` commands that move its evidence as one file."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from vagusmaker.errors import VagusError
from vagusmaker.files import kept_note
from vagusmaker_cli.commands._on_task import force_option, on_task, publish_option
from vagusmaker_cli.options import common, evidence_options, ipfs_option
from vagusmaker_cli.output import Output

if TYPE_CHECKING:
    from vagusmaker.chain.task import Task
    from vagusmaker_runner.session import Session


@click.command("export-evidence")
@on_task
@click.argument("file", metavar="FILE.car", type=click.Path(path_type=Path))
@force_option
@evidence_options
def export_evidence(session: Session, task: Task, out: Output, file: Path, force: bool) -> None:
    """Save a task's evidence as a CAR file.

    That is its spec, proofs, checkpoints and readings.
    """
    from vagusmaker_runner.sponsor import evidence

    done = evidence.export_evidence(session, task, file, force)
    text = (
        f"Wrote {done['bytes']:,} bytes to {file}. Task {task.id} names {done['roots']:,} pieces of evidence."
    )
    out.result(done, text + kept_note(done["kept"]))
    if missing := done["missing"]:
        raise VagusError(
            f"the file lacks {len(missing):,} blocks that are not in this home, such as {missing[0]}; "
            "pass --gateway URL or --ipfs API to fetch them"
        )


@click.command("import-evidence")
@click.argument("file", metavar="FILE.car", type=click.Path(path_type=Path, exists=True, dir_okay=False))
@ipfs_option
@publish_option
# No chain is needed, but a script may pass the same flags to every `task` command.
@click.option("--rpc", hidden=True, expose_value=False)
@click.option("--contract", hidden=True, expose_value=False)
@common
def import_evidence(home: Path, out: Output, file: Path, ipfs: str | None, publish: bool) -> None:
    """Check and keep the evidence in a CAR file."""
    from vagusmaker_runner.sponsor import evidence

    done = evidence.import_evidence(home, file, ipfs, publish)
    out.result(done, f"Imported {done['roots']:,} pieces of evidence.")


COMMANDS = (export_evidence, import_evidence)
