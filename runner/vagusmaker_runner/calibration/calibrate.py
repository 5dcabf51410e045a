"""Sampling a task's steps from each voter, and concluding which team and settings to use."""

import random
import time
from collections.abc import Callable, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any

from vagusmaker.errors import BadInput, Paused
from vagusmaker.files import output_file
from vagusmaker.kinds.base import Kind, Question
from vagusmaker.tables.writer import check_writable
from vagusmaker_agents.calibration.cases import Case, random_steps, read_gold
from vagusmaker_agents.calibration.findings import (
    Advice,
    Calibration,
    Price,
    calibrate,
    prompt_tokens,
    read_prices,
)
from vagusmaker_agents.calibration.plot import INSTALL_HINT, can_plot, check_plot, save_plot
from vagusmaker_agents.calibration.samples import Asker, sample_cases, sample_chain
from vagusmaker_agents.models.voters import read_roster
from vagusmaker_runner.calibration.off_chain import OffChainVoters, off_chain

# With fewer, even a voter with no errors could have an error rate above one in six.
LEAST_ROWS = 20
SECONDS_BETWEEN_NOTES = 10

# A step with its right answer, if that is known without a gold file.
KnownCase = Callable[[Kind, int], Case | None]


async def calibrate_task(
    home: Path,
    task: Path,
    say: Callable[[str], None],
    known_case: KnownCase,
    *,
    voters: Sequence[str],
    voters_file: Path | None,
    max_calls: int | None,
    gold: Path | None,
    id_column: str,
    rows: int,
    rounds: int,
    seed: int,
    price: Sequence[str],
    plot: Path | None,
    fresh: bool,
) -> tuple[Calibration, dict[str, Any]]:
    """Return the findings, and the facts of this run: `complete`, `calls`, `plot` and `kept`."""
    with off_chain(task) as file:
        kind = file.kind
        roster = read_roster(voters, voters_file, file.settings)
        prices = read_prices(price, [voter.name for voter in roster])
        cases = _cases(kind, known_case, gold, id_column, rows, seed)
        wanted = len(cases) or min(rows, kind.steps)
        models = OffChainVoters(home, "calibrate", task, roster, max_calls, fresh)
        if plot := plot or (models.folder / f"{task.stem}.png" if can_plot() else None):
            check_plot(plot)
            check_writable(plot, [*file.inputs, gold, voters_file])

        async with models.askers() as askers:
            say(f"{_cost(kind, askers, cases, wanted, rounds, prices)} {models.terms()}")
            if cases:
                sampled = await sample_cases(kind, askers, cases, rounds, _progress(say, wanted))
            else:
                sampled = await sample_chain(kind, askers, wanted, rounds, _progress(say, wanted))
        if len(sampled) == wanted:
            models.finish()
        elif len(sampled) < min(LEAST_ROWS, wanted):
            raise Paused(
                f"--max-calls was reached after {len(sampled)} steps, and a report needs "
                f"{min(LEAST_ROWS, wanted)}; raise it to continue. The samples so far are kept"
            )
        else:
            say(f"--max-calls was reached after {len(sampled):,} of {wanted:,} steps; raise it to continue.")
        findings = calibrate(file, roster, sampled, prices, id_column)

    calls = sum(asker.calls for asker in askers)
    run: dict[str, Any] = {"complete": len(sampled) == wanted, "calls": calls, "plot": None, "kept": None}
    if isinstance(findings.advice, Advice) and plot:
        with output_file(plot) as output:
            save_plot(output.draft, findings, findings.advice)
        run |= {"plot": str(plot), "kept": output.kept and str(output.kept)}
    elif not plot:
        say(f"No plot is drawn, because {INSTALL_HINT}")
    return findings, run


def _cases(
    kind: Kind, known_case: KnownCase, gold: Path | None, id_column: str, rows: int, seed: int
) -> list[Case]:
    """The steps to sample. Empty if a step cannot be asked without the voters' answers to those before it."""
    if gold is None:
        steps = random_steps(kind, rows, seed)
        known = [case for step in steps if (case := known_case(kind, step))]
        return known or [Case(Question(step, kind.start())) for step in steps if kind.independent]
    if known_case(kind, 0):
        raise BadInput(f"the right answers to a {kind.name} task are already known; leave out --gold")
    cases = read_gold(gold, kind, min(LEAST_ROWS, kind.steps), id_column)
    random.Random(seed).shuffle(cases)
    return cases[:rows]


def _cost(
    kind: Kind, askers: list[Asker], cases: list[Case], wanted: int, rounds: int, prices: Mapping[str, Price]
) -> str:
    questions = [case.question for case in cases] or [Question(0, kind.start())]
    turns = {
        asker.voter: wanted * rounds - sum(asker.kept_turns(kind, each, rounds) for each in questions)
        for asker in askers
    }
    total = sum(turns.values())
    kept = wanted * rounds * len(askers) - total
    text = f"Cost: {total:,} model calls (steps {wanted:,}, voters {len(askers)}, rounds {rounds}"
    text += f", less {kept:,} kept from before)" if kept else ")"
    if prices:
        prompt = prompt_tokens(kind, questions)
        money = sum(calls * prices[voter.name].of(prompt, voter.max_tokens) for voter, calls in turns.items())
        text += f", or {money:,.2f} at your prices if every reply reaches max_tokens"
    return f"{text}."


def _progress(say: Callable[[str], None], wanted: int) -> Callable[[], None]:
    rows, said_at = count(1), time.monotonic()

    def on_row() -> None:
        nonlocal said_at
        done = next(rows)
        if time.monotonic() - said_at >= SECONDS_BETWEEN_NOTES:
            said_at = time.monotonic()
            say(f"Sampled {done:,} of {wanted:,} steps.")

    return on_row
