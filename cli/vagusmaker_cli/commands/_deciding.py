"""The `task` commands by which a person decides: a split step, or the end."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from vagusmaker_cli.commands._on_task import on_task
from vagusmaker_cli.options import (
    evidence_options,
    signing_options,
)
from vagusmaker_cli.output import Output
from vagusmaker_runner import Json
from vagusmaker_runner.text import amount

if TYPE_CHECKING:
    from vagusmaker.chain.task import Task
    from vagusmaker_runner.session import Session

step_option = click.option(
    "--step", type=int, metavar="N", help="Do nothing unless this is the step that is split."
)


class TakesNegativeNumbers(click.Command):
    """Click's `ignore_unknown_options` would allow them too, but record a mistyped option as the answer."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, [re.sub(r"^(?=-[0-9.])", " ", word) for word in args])


@click.command("resolve", cls=TakesNegativeNumbers)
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


@click.command("reopen")
@on_task
@step_option
@signing_options
def reopen(session: Session, task: Task, out: Output, step: int | None) -> None:
    """Have the seats vote on a split step again."""
    from vagusmaker_runner.sponsor import decisions

    done = decisions.reopen(session, task, step)
    out.result(done, f"Reopened step {done['step']:,}. The seats will answer it again.{_what_next(done)}")


@click.command("cancel")
@on_task
@signing_options
def cancel(session: Session, task: Task, out: Output) -> None:
    """End a task. After a grace period, `claim` refunds the unspent bounty."""
    from vagusmaker_cli.render.words import moment
    from vagusmaker_runner.sponsor import decisions

    done = decisions.cancel(session, task)
    out.result(
        done,
        f"Cancelled task {task.id}. Steps can still be confirmed until its grace period ends "
        f"{moment(done['closes_at'], session.chain.now())}.\n"
        f"Then its sponsor can claim up to {amount(task.token, task.view().unspent)}:\n"
        f"  {session.sponsor_command(task, 'claim')}",
    )


COMMANDS = (resolve, reopen, cancel)


def _what_next(done: Json) -> str:
    if done["next"]:
        return f"\nThe task is still paused. Resume it:\n  {done['next'][0]}"
    return (
        ""
        if done["status"] in ("open", "split")
        else f"\nThat was its last step: the task has {done['status']}."
    )
