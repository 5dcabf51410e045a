"""The `task` commands that move its evidence as one file."""

from __future__ import annotations

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import click

from vagusmaker.errors import VagusError
from vagusmaker.files import kept_note, output_file
from vagusmaker_cli.commands._on_task import force_option, on_task, publish_option
from vagusmaker_cli.options import common, gateway_option, ipfs_option
from vagusmaker_cli.output import Output

if TYPE_CHECKING:
    from vagusmaker.chain.task import Task
    from vagusmaker_runner.session import Session


@click.command("export-evidence")
@on_task
@click.argument("file", metavar="FILE.car", type=click.Path(path_type=Path))
@force_option
@ipfs_option
@gateway_option
def export_evidence(session: Session, task: Task, out: Output, file: Path, force: bool) -> None:
    """Save a task's evidence as a CAR file.

    That is its spec, proofs, checkpoints and readings.
    """
    from vagusmaker.evidence.car import export_car
    from vagusmaker_cli.sponsor.archiving import gather_roots
    from vagusmaker_cli.sponsor.results import require_writable

    require_writable(file, force)
    roots = gather_roots(task, session.store)
    with output_file(file) as output:
        missing = export_car(session.store, roots, output.draft)
    size, kept = file.stat().st_size, output.kept
    out.result(
        {"task": task.id, "file": str(file), "bytes": size, "roots": len(roots), "missing": missing}
        | {"kept": kept and str(kept)},
        f"Wrote {size:,} bytes to {file}. Task {task.id} names {len(roots):,} pieces of evidence."
        + kept_note(kept),
    )
    if missing:
        raise VagusError(
            f"the file lacks {len(missing):,} blocks that are not at hand, such as {missing[0]}; "
            "give --gateway or --ipfs to reach them"
        )


@click.command("import-evidence")
@click.argument("file", metavar="FILE.car", type=click.Path(path_type=Path, exists=True, dir_okay=False))
@ipfs_option
@publish_option
# No chain is needed, but a script may give every `task` command the same flags.
@click.option("--rpc", hidden=True, expose_value=False)
@click.option("--contract", hidden=True, expose_value=False)
@common
def import_evidence(home: Path, out: Output, file: Path, ipfs: str | None, publish: bool) -> None:
    """Check and keep the evidence in a CAR file."""
    from vagusmaker.evidence.car import import_car
    from vagusmaker_runner.home import Home
    from vagusmaker_runner.offers import require_publish
    from vagusmaker_runner.session import open_store

    require_publish(None, ipfs, publish)
    with closing(open_store(Home(home), ipfs)) as store:
        roots = import_car(store, file)
    out.result({"file": str(file), "roots": len(roots)}, f"Imported {len(roots):,} pieces of evidence.")


COMMANDS = (export_evidence, import_evidence)
