"""`vagusmaker tune`."""

import asyncio
from pathlib import Path
from typing import TYPE_CHECKING

import click

from vagusmaker.errors import BadInput
from vagusmaker.files import kept_note, output_file
from vagusmaker_agents.tuning.gate import GAIN, LessonVerdict, rows_needed
from vagusmaker_cli.commands._gold import id_column_option
from vagusmaker_cli.options import common
from vagusmaker_cli.output import Output
from vagusmaker_cli.voter_options import voter_options

if TYPE_CHECKING:
    from vagusmaker_agents.models.voters import VoterSettings
    from vagusmaker_agents.tuning.tuner import Trial, Tuner

FILE = click.Path(path_type=Path)
# A task's own limit may fit one word, which leaves no room for a lesson.
PROPOSER_TOKENS = 100


@click.command("tune")
@click.argument("task", type=FILE, metavar="TASK.yaml")
@voter_options
@click.option("--gold", type=FILE, required=True, metavar="FILE", help="A table with `id` and `answer`.")
@id_column_option
@click.option(
    "--out", "target", type=FILE, metavar="FILE", help="The new task file.  [default: TASK.tuned.yaml]"
)
@click.option(
    "--lessons",
    type=click.IntRange(0, 20),
    default=3,
    show_default=True,
    metavar="N",
    help="New lessons to try.",
)
@click.option(
    "--gain",
    type=click.FloatRange(0.01, 0.9),
    default=GAIN,
    show_default=True,
    metavar="SHARE",
    help="Give up on a lesson once its gain is shown to be less than this.",
)
@click.option(
    "--proposer",
    metavar="VOTER",
    help="Who writes the lessons: a voter's name, or MODEL@URL.  [default: the first voter]",
)
@click.option("--fresh", is_flag=True, help="Forget these voters' samples, and test every lesson again.")
@common
def command(
    task: Path,
    voters: tuple[str, ...],
    voters_file: Path | None,
    max_calls: int | None,
    gold: Path,
    id_column: str,
    target: Path | None,
    lessons: int,
    gain: float,
    proposer: str | None,
    fresh: bool,
    home: Path,
    out: Output,
) -> None:
    """Learn lessons for the prompt from failures, and keep those that gold bears out."""
    from vagusmaker.kinds.rows.settings import MAX_LESSONS, Lesson
    from vagusmaker.tables.writer import check_writable
    from vagusmaker.textfiles import load_yaml
    from vagusmaker_agents.calibration.gold import read_gold
    from vagusmaker_agents.models.voters import read_roster
    from vagusmaker_agents.tuning.split import LEAST_GOLD, gold_for, split_gold
    from vagusmaker_agents.tuning.tuned_file import tuned_task, unused_name
    from vagusmaker_agents.tuning.tuner import Tuner
    from vagusmaker_cli.commands._sampling import Bench, off_chain

    with off_chain(task) as file:
        kind, keys = file.kind, load_yaml(task).data
        source = kind.table_origin and kind.table_origin.path
        if not source:
            raise BadInput(f"a {kind.name} task has no prompt in its file; tune a task of the kind `rows`")
        roster = read_roster(voters, voters_file, file.settings)
        split = split_gold(kind, read_gold(gold, kind, LEAST_GOLD, id_column))
        old = [Lesson.model_validate(lesson) for lesson in keys.get("lessons", ())]
        if len(old) + lessons > MAX_LESSONS:
            raise BadInput(f"a task has at most {MAX_LESSONS} lessons; delete some, or lower --lessons")
        target = target or unused_name(task)
        check_writable(target, [*file.inputs, gold, voters_file])
        bench = Bench(home, "tune", task, [*roster, _proposer(proposer, roster)], max_calls, fresh)

        async def tune() -> tuple[Tuner, int]:
            async with bench.askers() as askers:
                tuner = Tuner(kind, keys["prompt"], old, askers[:-1], split, lessons, gain, retest=fresh)
                out.say(
                    f"Cost: up to {tuner.most_turns:,} model calls, and fewer as tests stop early. "
                    f"{bench.terms()}"
                )
                needed = rows_needed(gain, max(tuner.lessons_tried, 1))
                if tuner.lessons_tried and len(split.gate) < needed:
                    out.say(
                        f"The gate has {len(split.gate):,} rows, so only a large gain can show. One of "
                        f"{100 * gain:g} points needs about {gold_for(kind, needed):,} gold rows."
                    )
                if tuner.stale:
                    out.say(f"Lessons to test again, with these voters' models: {len(tuner.stale)}.")
                await tuner.run(askers[-1], lambda trial: out.say(_progress(trial)))
                return tuner, sum(asker.calls for asker in askers)

        tuner, calls = asyncio.run(tune())
        with output_file(target) as output:
            output.draft.write_bytes(tuned_task(keys, source, target, tuner.kept).encode())
        bench.finish()

    trials = [each.lesson.model_dump() | {"verdict": each.verdict, "old": each.old} for each in tuner.trials]
    data = {
        "out": str(target),
        "kept": output.kept and str(output.kept),
        "lessons": [lesson.model_dump() for lesson in tuner.kept],
        "trials": trials,
        "proposer_rows": len(tuner.proposer_rows),
        "failures": len(tuner.failures),
        "gate_rows": len(tuner.gate_rows),
        "calls": calls,
    }
    out.result(data, _describe(tuner, target, calls) + kept_note(output.kept))


def _proposer(choice: str | None, roster: "list[VoterSettings]") -> "VoterSettings":
    from vagusmaker.textfiles import quote, suggest
    from vagusmaker_agents.models.voters import parse_voter

    if choice and "://" in choice:
        return parse_voter(choice)
    named = {voter.name: voter for voter in roster}
    if choice and choice not in named:
        raise BadInput(f"the proposer {quote(choice)} is no voter; {suggest(choice, named)}")
    voter = named[choice] if choice else roster[0]
    return voter.model_copy(update={"max_tokens": max(voter.max_tokens, PROPOSER_TOKENS)})


def _progress(trial: "Trial") -> str:
    return f"Tested a lesson on {trial.lesson.rows:,} rows: {trial.verdict}."


def _describe(tuner: "Tuner", target: Path, calls: int) -> str:
    lines = []
    if tuner.proposer_rows:
        lines += [
            f"The voters failed on {len(tuner.failures)} of the proposer's {len(tuner.proposer_rows)} rows."
        ]
    if tuner.failures and all(trial.old for trial in tuner.trials):
        lines += ["The proposer wrote no usable lesson; try another with --proposer."]
    for lesson, verdict, old in tuner.trials:
        dropped = "dropped, " if old and verdict is not LessonVerdict.KEPT else ""
        lines += [
            f"\n{dropped}{verdict}: {lesson.text}",
            f"  right on {lesson.right_with:,} of {lesson.rows:,} rows with it, and on "
            f"{lesson.right_without:,} without (p = {lesson.p_value:g})",
        ]
    lines += [f"\nWrote {target}. Lessons in it: {len(tuner.kept)}. Model calls: {calls:,}."]
    return "\n".join(lines).strip()
