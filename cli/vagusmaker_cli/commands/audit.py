import sys
from collections.abc import Iterator
from contextlib import closing, redirect_stdout
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from vagusmaker.errors import BadInput, VagusError
from vagusmaker.files import kept_note
from vagusmaker_cli.options import FILE, SessionOptions, gateway_option, on_chain
from vagusmaker_cli.output import Output
from vagusmaker_runner import Json

if TYPE_CHECKING:
    from vagusmaker.chain.deployment import Deployment
    from vagusmaker.chain.task import Task
    from vagusmaker.evidence.store import Store


@click.command("audit")
@click.argument("task_id", metavar="TASK", type=int)
@click.option("--step", type=int, metavar="N", help="Show this step in full. Steps count from 0.")
@click.option(
    "--answers", type=FILE, metavar="FILE", help="Also check this output of the task's job against the chain."
)
@click.option(
    "--program",
    type=FILE,
    metavar="TASK.yaml",
    help="Also run this program on the chain's answers. It runs as your own code.",
)
@click.option(
    "--limit",
    type=click.IntRange(min=1),
    metavar="ROWS",
    help="With --program: the --limit that it was run with.",
)
@click.option("--export", type=click.Choice(["votes", "payments", "events"]), help="Write these to --out.")
@click.option("--out", "path", type=FILE, metavar="FILE", help="A .csv or .jsonl file.")
@click.option("--ipfs", metavar="API", help="A Kubo node to fetch missing evidence from.")
@gateway_option
@on_chain
def command(
    options: SessionOptions,
    out: Output,
    task_id: int,
    step: int | None,
    answers: Path | None,
    program: Path | None,
    limit: int | None,
    export: str | None,
    path: Path | None,
) -> None:
    """Check a task from the chain's logs, or show one step in full.

    The tasks that it builds on are checked with it.
    With --contract and --rpc it needs no keys, and writes nothing to the home.
    """
    if (export is None) != (path is None):
        raise BadInput("--export and --out go together, as in --export votes --out votes.csv")
    if export and step is not None:
        raise BadInput("--step shows one step, and --export writes them all; pass only one of them")
    if (answers or program) and step is not None:
        raise BadInput("--step shows one step, while --answers and --program check them all; leave one out")
    if limit and not program:
        raise BadInput("--limit is for the rows of a program; pass --program too, or leave it out")
    if options.rpc is None and not (options.home.exists() and any(options.home.iterdir())):
        raise BadInput(
            f"the home {options.home} is empty, so it knows no chain; pass --rpc URL and --contract ADDRESS"
        )

    from vagusmaker.audit.evidence import Sources
    from vagusmaker.evidence.remote import GatewayStore, KuboStore
    from vagusmaker.tables.writer import check_output
    from vagusmaker_runner.program.audit import audit_program

    if path:
        check_output(path)
    remote: list[Store] = [
        *([KuboStore(options.ipfs)] if options.ipfs else []),
        *map(GatewayStore, options.gateways),
    ]
    with (
        replace(options, ipfs=None, gateways=()).connect() as session,
        closing(Sources(session.store, *remote)) as store,
    ):
        task = session.task(task_id)
        if step is None:
            with redirect_stdout(sys.stderr):  # a program may print
                replayed = audit_program(session, task, store, program, limit, answers) if program else None
            _audit(task, session.deployment, store, out, None if program else answers, replayed, export, path)
        else:
            _show_step(task, session.deployment, store, out, step)


def _audit(
    task: "Task",
    deployment: "Deployment",
    store: "Store",
    out: Output,
    answers: Path | None,
    replayed: Json | None,
    export: str | None,
    path: Path | None,
) -> None:
    from vagusmaker.audit import Finding, Verdict
    from vagusmaker.audit.exports import EXPORTS, Row, audited_events
    from vagusmaker.tables.writer import write_records
    from vagusmaker_cli.demo.hanoi import grader_for
    from vagusmaker_cli.render.audit import describe, summary_text
    from vagusmaker_runner.job_summary import audit_job

    data = audit_job(task, deployment, store, grader_for(task), answers)
    if replayed:
        data |= {"program": replayed, "audit_ok": data["audit_ok"] and not replayed["fault"]}
    text = summary_text(task, data)
    failed = [name for name, check in data["checks"].items() if check["status"] == Verdict.FAILED]
    # Logs that fail the audit are not exported. Bad evidence does not put the logs in doubt.
    if export and path and set(failed) <= {"evidence", "signals"}:
        rows, events = 0, audited_events(task, data["block"], data["logs_digest"])

        def counted() -> Iterator[Row]:
            nonlocal rows
            for row in EXPORTS[export].rows(task, store, events):
                rows += 1
                yield row

        kept = write_records(path, EXPORTS[export].header, counted())
        data |= {"export": {"what": export, "file": str(path), "rows": rows}, "kept": kept and str(kept)}
        text += f"\n\nWrote {rows:,} rows of {export} to {path}.{kept_note(kept)}"
    out.result(data, text)
    if replayed and replayed["fault"]:
        raise VagusError(f"the audit did not pass: {replayed['fault']}")
    if answers and (fault := data["answers"]["fault"]):
        raise VagusError(
            f"the audit did not pass: {fault}. If there are newer rulings, run the job again first"
        )
    if not data["audit_ok"]:
        lacking = [name for name, check in data["checks"].items() if check["status"] != Verdict.PASSED]
        name = (failed or lacking)[0]
        finding = Finding(**data["checks"][name])
        unwritten = f"; {path} was not written" if export and "export" not in data else ""
        raise VagusError(f"the audit did not pass: {name} {finding.status}, {describe(finding)}{unwritten}")


def _show_step(task: "Task", deployment: "Deployment", store: "Store", out: Output, step: int) -> None:
    from vagusmaker.audit.step import explain_step
    from vagusmaker_cli.render.audit import step_text

    detail = explain_step(task, store, step, deployment=deployment)
    out.result({"contract": task.deployment.manager.address} | asdict(detail), step_text(detail))
    if detail.proof and not detail.proof["accepted"]:
        raise VagusError(f"the contract refuses the proof of step {step}; audit the whole task to see why")
    if any(seat["evidence"] == "invalid" for poll in detail.polls for seat in poll["seats"]):
        raise VagusError(f"some evidence for step {step} is invalid; audit the whole task to see why")
