"""Learning lessons for a task's prompt, and writing a task file with those that improve accuracy."""

import os
from collections.abc import Callable, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import yaml

from vagusmaker.errors import BadInput
from vagusmaker.files import output_file
from vagusmaker.kinds.base import Kind
from vagusmaker.kinds.rows.settings import MAX_LESSONS, Lesson
from vagusmaker.kinds.rows.source import input_path
from vagusmaker.tables.writer import check_writable
from vagusmaker.textfiles import load_yaml, quote, suggest
from vagusmaker_agents.calibration.cases import Case, by_row, read_gold
from vagusmaker_agents.models.voters import VoterSettings, parse_voter, read_roster
from vagusmaker_agents.tuning.gate import LEAST_GOLD, gold_for, rows_needed, split_gold
from vagusmaker_agents.tuning.tuner import Tuner
from vagusmaker_runner import Json
from vagusmaker_runner.calibration.earlier_runs import HARDER, ruled_cases
from vagusmaker_runner.calibration.off_chain import OffChainVoters, off_chain

# A task's own limit may fit one word, which leaves no room for a lesson.
PROPOSER_TOKENS = 100


async def tune_task(
    home: Path,
    task: Path,
    say: Callable[[str], None],
    *,
    voters: Sequence[str],
    voters_file: Path | None,
    max_calls: int | None,
    gold: Path | None,
    id_column: str,
    target: Path | None,
    lessons: int,
    gain: float,
    proposer: str | None,
    fresh: bool,
) -> Json:
    """Write the tuned task file to `target`, and return what `tune --json` prints."""
    with off_chain(task) as file:
        # This refuses a kind that cannot be tuned. The tuner adds the file's own lessons again.
        kind, keys = file.kind.with_prompt_lessons([]), load_yaml(task).data
        roster = read_roster(voters, voters_file, file.settings)
        cases = read_gold(gold, kind, LEAST_GOLD, id_column) if gold else _ruled(home, file.kind, say)
        split = split_gold(kind, cases)
        old = [Lesson.model_validate(lesson) for lesson in keys.get("lessons", ())]
        if len(old) + lessons > MAX_LESSONS:
            raise BadInput(f"a task can have at most {MAX_LESSONS} lessons; delete some, or lower --lessons")
        target = target or unused_name(task)
        check_writable(target, [*file.inputs, gold, voters_file])
        models = OffChainVoters(home, "tune", task, [*roster, _proposer(proposer, roster)], max_calls, fresh)

        async with models.askers() as askers:
            tuner = Tuner(kind, keys["prompt"], old, askers[:-1], split, lessons, gain, retest=fresh)
            say(f"Cost: up to {tuner.most_turns:,} model calls, fewer if tests stop early. {models.terms()}")
            needed = rows_needed(gain, max(tuner.lessons_tried, 1))
            if tuner.lessons_tried and len(split.gate) < needed:
                say(
                    f"Lessons are tested on {len(split.gate):,} rows, so only a large gain can show. A gain of "
                    f"{100 * gain:g} points needs about {gold_for(kind, needed):,} gold rows."
                )
            if tuner.stale:
                say(f"Lessons to test again, with these voters' models: {len(tuner.stale)}.")
            async for trial in tuner.run(askers[-1]):
                say(f"Tested a lesson on {trial.lesson.rows:,} rows: {trial.verdict}.")
        with output_file(target) as output:
            output.draft.write_bytes(tuned_task(keys, task, target, tuner.kept).encode())
        models.finish()

    return {
        "out": str(target),
        "kept": output.kept and str(output.kept),
        "lessons": [lesson.model_dump() for lesson in tuner.kept],
        "trials": [
            each.lesson.model_dump() | {"verdict": each.verdict, "old": each.old} for each in tuner.trials
        ],
        "proposer_rows": len(tuner.proposer_rows),
        "failures": len(tuner.failures),
        "gate_rows": len(split.gate),
        "calls": sum(asker.calls for asker in askers),
    }


def _ruled(home: Path, kind: Kind, say: Callable[[str], None]) -> list[Case]:
    cases = ruled_cases(home, kind)
    if (rows := len(by_row(kind, cases))) < LEAST_GOLD:
        raise BadInput(
            f"tune needs the right answers to {LEAST_GOLD} rows, and there are rulings on {rows}; "
            f"pass --gold FILE, or rule on {LEAST_GOLD - rows} more with `vagusmaker review`"
        )
    say(f"The rulings on {rows:,} rows serve as gold answers. {HARDER}")
    return cases


def _proposer(choice: str | None, roster: Sequence[VoterSettings]) -> VoterSettings:
    if choice and "://" in choice:
        return parse_voter(choice)
    named = {voter.name: voter for voter in roster}
    if choice and choice not in named:
        raise BadInput(f"the proposer {quote(choice)} is not one of the voters; {suggest(choice, named)}")
    voter = named[choice] if choice else roster[0]
    return voter.model_copy(update={"max_tokens": max(voter.max_tokens, PROPOSER_TOKENS)})


class _Dumper(yaml.SafeDumper):
    """A task file's values are all text, so `yes` and `25` need no quotes."""

    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012


def _represent(dumper: _Dumper, value: object) -> yaml.ScalarNode:
    text = str(value)
    # YAML reads these as line breaks unless they are escaped.
    style = '"' if set(text) & set("\x85\u2028\u2029") else "|" if "\n" in text else None
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


for _scalar in (str, int, float):
    _Dumper.add_representer(_scalar, _represent)


def unused_name(task: Path) -> Path:
    """TASK.tuned.yaml, or with a number if that is taken."""
    stem = task.stem.partition(".tuned")[0]
    names = (f"{stem}.tuned{f'-{number}' * (number > 1)}.yaml" for number in count(1))
    return next(path for path in map(task.with_name, names) if not os.path.lexists(path))


def tuned_task(keys: Mapping[str, Any], task: Path, out: Path, lessons: Sequence[Lesson]) -> str:
    """The text of a task file for `out`: the `keys` of `task` with these lessons, and the same input."""
    keys = {key: value for key, value in keys.items() if key != "lessons"}
    if not keys["input"].startswith(("/", "~/")):
        source = input_path(task.parent, keys["input"])
        keys["input"] = os.path.relpath(source.parent.resolve() / source.name, out.parent.resolve())
    if lessons:
        keys["lessons"] = [lesson.model_dump() for lesson in lessons]
    return yaml.dump(keys, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1_000)
