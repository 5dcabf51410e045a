"""The `task` commands by which a person decides: a split step, or the end."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from vagusmaker_cli.commands._on_task import on_task
from vagusmaker_cli.options import calldata_option, gateway_option, ipfs_option, key_option
from vagusmaker_cli.output import Output

if TYPE_CHECKING:
    from vagusmaker.chain.task import Task
    from vagusmaker_runner.session import Session

step_option = click.option(
    "--step", type=int, metavar="N", help="Do nothing unless this is the step that is split."
)


class TakesNegativeNumbers(click.Command):
    """Click's own way would also take a mistyped option for part of the answer, and record it for good."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, [re.sub(r"^(?=-[0-9.])", " ", word) for word in args])


@click.command("resolve", cls=TakesNegativeNumbers)
@on_task
@click.argument("words", metavar="ANSWER", nargs=-1, required=True)
@step_option
@key_option
@calldata_option
@ipfs_option
@gateway_option
def resolve(
    session: Session,
    task: Task,
    out: Output,
    words: Sequence[str],
    step: int | None,
    key: str | None,
    calldata: bool,
) -> None:
    """Decide a split step yourself.

    Write ANSWER as `task show` prints it; it need not be one that a seat gave. Put -- before one that looks
    like an option. The chain records it for good, as a person's answer, and nobody is paid for it.
    """
    from vagusmaker_agents.submission import keep_checkpoint
    from vagusmaker_cli.sponsor.answers import as_line, read_answer
    from vagusmaker_cli.sponsor.splits import deciding_kind, print_decision, require_split
    from vagusmaker_cli.transactions import perform

    view = require_split(session, task, step)
    kind = deciding_kind(session, task, out)
    question = task.question(kind, view.step, view.state)
    answer = read_answer(kind, question, " ".join(word.strip() for word in words))
    call = task.deployment.manager.call("resolve", task.id, view.step, answer)
    if receipt := perform(session, out, call, "sponsor", key, calldata):
        text = kind.show(answer)
        facts = {"step": view.step, "answer": text, "transaction": receipt.tx_hash}
        print_decision(session, task, out, facts, f"Resolved step {view.step:,} as: {as_line(text)}")
        keep_checkpoint(task, receipt, session.store)


@click.command("reopen")
@on_task
@step_option
@key_option
@calldata_option
def reopen(
    session: Session, task: Task, out: Output, step: int | None, key: str | None, calldata: bool
) -> None:
    """Put a split step to the seats again."""
    from vagusmaker_cli.sponsor.splits import print_decision, require_split
    from vagusmaker_cli.transactions import perform

    step = require_split(session, task, step).step
    call = task.deployment.manager.call("reopen", task.id, step)
    if receipt := perform(session, out, call, "sponsor", key, calldata):
        facts = {"step": step, "transaction": receipt.tx_hash}
        print_decision(session, task, out, facts, f"Reopened step {step:,}. The seats will answer it afresh.")


@click.command("cancel")
@on_task
@key_option
@calldata_option
def cancel(session: Session, task: Task, out: Output, key: str | None, calldata: bool) -> None:
    """End a task. After a grace period, `claim` takes back what is unspent."""
    from vagusmaker_cli.sponsor.words import amount, moment
    from vagusmaker_cli.transactions import perform

    call = task.deployment.manager.call("cancel", task.id)
    if receipt := perform(session, out, call, "sponsor", key, calldata):
        view = task.view()
        claim = session.sponsor_command(task, "claim")
        out.result(
            {"task": task.id, "closes_at": view.closes_at, "transaction": receipt.tx_hash},
            f"Cancelled task {task.id}. Work can still land until its grace period ends "
            f"{moment(view.closes_at, session.chain.now())}.\n"
            f"Then its sponsor can take back up to {amount(task.token, view.unspent)}:\n"
            f"  {claim}",
        )


COMMANDS = (resolve, reopen, cancel)
