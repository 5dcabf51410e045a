from __future__ import annotations

import re
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from vagusmaker.errors import BadInput, VagusError
from vagusmaker.files import kept_note, output_file
from vagusmaker_cli.options import (
    FILE,
    SessionOptions,
    calldata_option,
    common,
    evidence_options,
    id_column_option,
    ipfs_option,
    on_chain,
    on_task,
    signing_options,
)
from vagusmaker_cli.output import Output
from vagusmaker_runner import Json

if TYPE_CHECKING:
    from vagusmaker.chain.task import Task
    from vagusmaker_runner.session import Session

LISTED = 20

force_option = click.option(
    "--force",
    is_flag=True,
    help="Write the file even if it exists. An old file that differs is kept beside it.",
)
publish_option = click.option(
    "--publish", is_flag=True, help="Allow the task to go to Kubo, or to a chain that is not local."
)
relay_url_option = click.option(
    "--relay-url",
    metavar="URL",
    help="Where nodes reach the relay.  [default: as last given for this relay, or ws://127.0.0.1:8765]",
)
public_rpc_option = click.option(
    "--public-rpc",
    metavar="URL",
    help="An RPC URL that voters may use. Needed once for each task, unless the chain is local.",
)
step_option = click.option(
    "--step", type=int, metavar="N", help="Do nothing unless this is the step that is split."
)


@click.group("task")
def command() -> None:
    """Create a task, seat its voters, watch it and decide its splits.

    In place of a voter's or a relay's ADDRESS, you can name one of the home's keys. On a devnet, you can
    also name a funded account: relay, voter0, voter1, ...
    """


@command.command("create")
@click.argument("file", metavar="TASK.yaml", type=click.Path(path_type=Path, exists=True, dir_okay=False))
@click.option("--voter", "voters", metavar="ADDRESS", multiple=True, help="Seat this voter. Repeat it.")
@click.option("--voters", "seats", type=int, metavar="N", help="Plan for N seats, to be admitted later.")
@click.option("--relay", metavar="ADDRESS", help="The relay's account.  [default: relay, on a devnet]")
@click.option("--direct", is_flag=True, help="Have each seat send its own votes, with no relay.")
@click.option(
    "--seats-may-go-direct",
    is_flag=True,
    help="Let any one seat switch to direct mode if the relay falls silent. Votes then cost gas, and can be copied.",
)
@click.option(
    "--token", metavar="ADDRESS", help="The bounty's token.  [default: the one named at deployment]"
)
@ipfs_option
@publish_option
@signing_options
@on_chain
def create(options: SessionOptions, out: Output, **flags: Any) -> None:
    """Plan a task and fund its bounty."""
    from vagusmaker_runner.sponsor.create import TaskRequest, create_task

    request = TaskRequest(ipfs=options.ipfs, **flags)
    with options.connect(joined=False) as session:
        created = create_task(session, request)
        task = session.task(created["task"])
        if len(created["voters"]) < created["seats"]:
            advice = (
                f"The work can start when {task.terms.min_seats} of the seats are filled. Admit the voters:"
            )
            then = session.sponsor_command(task, "task", "admit", task.id, "ADDRESS...")
        else:
            advice = "Print the invite to send to the voters:"
            then = session.command("task", "invite", task.id)
        if created["relay"]:
            keep = session.command("task", "follow", task.id)
            out.say(f"If someone else runs the relay, keep the evidence while the task runs:\n  {keep}")
        out.result(created, f"Created task {task.id} at {created['contract']}.\n{advice}\n  {then}")


@command.command("list")
@click.option(
    "--last",
    type=click.IntRange(1),
    metavar="N",
    help=f"List only the newest N tasks.  [default: {LISTED}, or all with --json]",
)
@on_chain
def list_(options: SessionOptions, out: Output, last: int | None) -> None:
    """List the deployment's tasks."""
    from vagusmaker_cli.render.task import task_table
    from vagusmaker_runner.sponsor.details import latest_tasks, overview

    with options.connect() as session:
        # A program would not notice that tasks are left out, so it gets them all unless it asks for fewer.
        tasks = latest_tasks(session.deployment, last or (None if out.json else LISTED))
        data = {"contract": session.deployment.manager.address, "tasks": [overview(*each) for each in tasks]}
        out.result(data, task_table(tasks))
        if tasks and len(tasks) < (count := tasks[-1][0].id):
            everything = session.command("task", "list", "--last", count)
            out.say(
                f"These are the newest {len(tasks):,} of {count:,} tasks. To list them all:\n  {everything}"
            )


@command.command("show")
@on_task
@evidence_options
def show(session: Session, task: Task, out: Output) -> None:
    """Show where a task stands, and what it waits for."""
    from vagusmaker_cli.render.task import task_text
    from vagusmaker_runner.sponsor.details import task_details

    details = task_details(session, task)
    out.result(details.data, task_text(session, task, details))


@command.command("result")
@on_task
@click.option(
    "--out",
    "file",
    metavar="FILE",
    type=FILE,
    help="Write to this file: the full table if it ends in .csv, .tsv, .xlsx or .jsonl.",
)
@force_option
@evidence_options
def result(session: Session, task: Task, out: Output, file: Path | None, force: bool) -> None:
    """Print one line per step, read from the chain.

    An undecided step is an empty line. An answer that holds a line break or a control character, or starts
    with a double quote, is printed as a JSON string.
    """
    from vagusmaker.tables.writer import SUFFIXES
    from vagusmaker_cli.render.task import standing
    from vagusmaker_runner.sponsor.answers import read_answers, write_answers
    from vagusmaker_runner.sponsor.details import overview
    from vagusmaker_runner.sponsor.evidence import require_writable
    from vagusmaker_runner.sponsor.result_table import write_table

    if file:
        require_writable(file, force)
    view = task.view()
    data = overview(task, view)
    if file and file.suffix.lower() in SUFFIXES:
        view = task.view(max(task.chain.safe_head(), task.created_block))
        rows, kept = write_table(session, task, view.step, file)
        data = overview(task, view) | {"file": str(file), "kept": kept and str(kept)}
        out.result(data, f"Wrote {rows:,} rows to {file}.{kept_note(kept)}")
    elif file:
        answers = read_answers(session, task, view)
        with output_file(file) as output, output.draft.open("wb") as stream:
            lines = write_answers(answers, stream)
        data |= {"file": str(file), "kept": output.kept and str(output.kept)}
        out.result(data, f"Wrote {lines:,} lines to {file}.{kept_note(output.kept)}")
    elif out.json:
        out.result(data | {"answers": list(read_answers(session, task, view))}, "")
    else:
        write_answers(read_answers(session, task, view), sys.stdout.buffer)
    if view.step < task.terms.steps:
        out.say(f"That is {view.step:,} of {task.terms.steps:,} steps. The task is {standing(view)}.")


@command.command("admit")
@on_task
@click.argument("voters", metavar="ADDRESS...", nargs=-1, required=True)
@relay_url_option
@public_rpc_option
@signing_options
def admit(session: Session, task: Task, out: Output, voters: Sequence[str], **urls: str | None) -> None:
    """Seat voters, and print their invite.

    The work can start as soon as most of the planned seats are filled.
    """
    from vagusmaker_runner.sponsor import roster

    _print_invite(out, roster.admit(session, task, voters, **urls))


@command.command("invite")
@on_task
@relay_url_option
@public_rpc_option
def invite(session: Session, task: Task, out: Output, **urls: str | None) -> None:
    """Print the invite for a task's voters."""
    from vagusmaker_runner.sponsor import roster

    _print_invite(out, roster.invite(session, task, **urls))


@command.command("evict")
@on_task
@click.argument("voter", metavar="ADDRESS")
@signing_options
def evict(session: Session, task: Task, out: Output, voter: str) -> None:
    """Remove a voter from its seat. It keeps the pay that it has earned."""
    from vagusmaker_runner.sponsor import roster

    done = roster.evict(session, task, voter)
    out.result(done, f"Evicted {done['evicted']} from task {task.id}.")


@command.command("leave")
@on_task
@click.option("--key", metavar="NAME", help='The key that holds the seat.  [default: "default"]')
@calldata_option
def leave(session: Session, task: Task, out: Output) -> None:
    """Give up your own seat. You keep the pay that you have earned."""
    from vagusmaker_runner.sponsor import roster

    claim = session.command("claim", "--key", session.key or "default")
    out.result(roster.leave(session, task), f"Left task {task.id}. Collect your pay:\n  {claim}")


@command.command("relay")
@on_task
@click.argument("account", metavar="[ADDRESS]", required=False)
@click.option("--direct", is_flag=True, help="Have each seat send its own votes, with no relay.")
@relay_url_option
@signing_options
def relay(
    session: Session, task: Task, out: Output, account: str | None, direct: bool, relay_url: str | None
) -> None:
    """Name another relay, or switch to direct mode."""
    from vagusmaker_runner.sponsor import roster

    if direct == (account is not None):
        raise BadInput("pass either the relay's ADDRESS or --direct")
    done = roster.set_relay(session, task, account, relay_url)
    mode = "in direct mode" if direct else f"relayed by {done['relay']}"
    out.result(done, f"Task {task.id} is {mode}.")


def _print_invite(out: Output, data: Json) -> None:
    """Standard output gets the invite alone, for a shell to capture."""
    out.say("Each voter runs `vagusmaker node --join INVITE` with this invite:")
    out.result(data, data["invite"])


class TakesNegativeNumbers(click.Command):
    """Click's `ignore_unknown_options` would allow them too, but record a mistyped option as the answer."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, [re.sub(r"^(?=-[0-9.])", " ", word) for word in args])


@command.command("resolve", cls=TakesNegativeNumbers)
@on_task
@click.argument("words", metavar="ANSWER", nargs=-1, required=True)
@step_option
@signing_options
@evidence_options
def resolve(session: Session, task: Task, out: Output, words: Sequence[str], step: int | None) -> None:
    """Decide a split step yourself.

    Write ANSWER as `task show` prints it; it need not be one that a seat gave. Put -- before one that looks
    like an option. The chain records it permanently, as a person's answer, and nobody is paid for it.
    """
    from vagusmaker_runner.sponsor import answers, decisions

    done = decisions.resolve(session, task, answers.from_line(" ".join(map(str.strip, words))), step)
    out.result(
        done, f"Resolved step {done['step']:,} as: {answers.as_line(done['answer'])}{_what_next(done)}"
    )


@command.command("reopen")
@on_task
@step_option
@signing_options
def reopen(session: Session, task: Task, out: Output, step: int | None) -> None:
    """Have the seats vote on a split step again."""
    from vagusmaker_runner.sponsor import decisions

    done = decisions.reopen(session, task, step)
    out.result(done, f"Reopened step {done['step']:,}. The seats will answer it again.{_what_next(done)}")


@command.command("cancel")
@on_task
@signing_options
def cancel(session: Session, task: Task, out: Output) -> None:
    """End a task. After a grace period, `claim` refunds the unspent bounty."""
    from vagusmaker_cli.render.task import refund_text
    from vagusmaker_runner.sponsor import decisions

    done = decisions.cancel(session, task)
    out.result(done, f"Cancelled task {task.id}.\n{refund_text(session, task, task.view())}")


def _what_next(done: Json) -> str:
    if done["next"]:
        return f"\nThe task is still paused. Resume it:\n  {done['next'][0]}"
    if done["status"] in ("open", "split"):
        return ""
    return f"\nThat was its last step: the task has {done['status']}."


@command.command("follow")
@click.argument("task_id", metavar="TASK", type=int)
@evidence_options
@publish_option
@on_chain
def follow(options: SessionOptions, out: Output, task_id: int, publish: bool) -> None:
    """Copy a task's evidence from someone else's relay as it settles, until the task ends.

    It asks the relay in the task's invite, unless you pass --gateway.
    """
    from vagusmaker_runner.offers import require_publish
    from vagusmaker_runner.sponsor.follow import follow_task

    require_publish(None, options.ipfs, publish)
    with replace(options, gateways=()).connect() as session:
        done = follow_task(session, session.task(task_id), options.gateways)
    where = "pinned in Kubo" if options.ipfs else "in this home"
    out.result(done, f"Task {task_id} has ended. {done['roots']:,} pieces of its evidence are {where}.")
    if missing := done["missing"]:
        raise VagusError(
            f"the relay did not give {len(missing):,} more, such as {missing[0]}; ask its operator for the file "
            "that `task export-evidence` writes, and pass that to `task import-evidence`"
        )


@command.command("export-evidence")
@on_task
@click.argument("file", metavar="FILE.car", type=FILE)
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


@command.command("import-evidence")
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


@command.command("report")
@on_task
@click.option("--gold", type=FILE, metavar="FILE", help="Write the answers that a person gave to this file.")
@click.option(
    "--input",
    "source",
    type=FILE,
    metavar="FILE",
    help="The task's input, to take the gold file's ids from.  [default: name rows by their number]",
)
@id_column_option
@force_option
@evidence_options
def report(session: Session, task: Task, out: Output, **options: Any) -> None:
    """Group a task's discards, dissents, splits, stalls and red flags by cause."""
    from vagusmaker_cli.render.calibration import failures_text
    from vagusmaker_runner.calibration.report import report_task

    data = report_task(session, task, **options)
    out.result(data, failures_text(data, task.terms.steps))
