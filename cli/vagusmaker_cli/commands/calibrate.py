"""`vagusmaker calibrate`."""

import asyncio
import random
import time
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

import click

from vagusmaker.errors import BadInput, Paused
from vagusmaker.files import kept_note, output_file
from vagusmaker_cli.commands._gold import id_column_option
from vagusmaker_cli.options import common
from vagusmaker_cli.output import Output
from vagusmaker_cli.voter_options import voter_options

if TYPE_CHECKING:
    from vagusmaker.kinds.base import Kind
    from vagusmaker_agents.calibration.cases import Case
    from vagusmaker_agents.calibration.costs import Price
    from vagusmaker_agents.calibration.samples import Asker, Row
    from vagusmaker_cli.commands._sampling import Bench

FILE = click.Path(path_type=Path)
# With fewer, even a flawless voter's interval reaches past a sixth.
LEAST_ROWS = 20
SECONDS_BETWEEN_LINES = 10


@click.command("calibrate")
@click.argument("task", type=FILE, metavar="TASK.yaml")
@voter_options
@click.option("--gold", type=FILE, metavar="FILE", help="A table with `id` and `answer`. Hanoi needs none.")
@id_column_option
@click.option(
    "--rows",
    type=click.IntRange(LEAST_ROWS, 2_000),
    default=200,
    show_default=True,
    metavar="N",
    help="Steps to sample.",
)
@click.option(
    "--rounds",
    type=click.IntRange(2, 16),
    default=4,
    show_default=True,
    metavar="N",
    help="Turns that each voter takes on each.",
)
@click.option("--seed", default=0, show_default=True, metavar="S", help="Picks the steps.")
@click.option(
    "--price",
    "price_texts",
    multiple=True,
    metavar="[VOTER=]PROMPT/REPLY",
    help="What a million tokens cost, as in 0.15/0.6.",
)
@click.option(
    "--plot",
    type=FILE,
    metavar="FILE",
    help="Where the plot goes: .png, .svg or .pdf.  [default: samples/TASK.png in the home]",
)
@click.option("--fresh", is_flag=True, help="Forget these voters' samples, as when a model has changed.")
@common
def command(
    task: Path,
    voters: tuple[str, ...],
    voters_file: Path | None,
    max_calls: int | None,
    gold: Path | None,
    id_column: str,
    rows: int,
    rounds: int,
    seed: int,
    price_texts: tuple[str, ...],
    plot: Path | None,
    fresh: bool,
    home: Path,
    out: Output,
) -> None:
    """Measure the voters off chain, pick a team, and suggest settings."""
    from vagusmaker.tables import check_writable
    from vagusmaker_agents.calibration.costs import read_prices
    from vagusmaker_agents.calibration.findings import Advice, calibrate
    from vagusmaker_agents.calibration.plot import FORMATS, save_plot
    from vagusmaker_agents.models.voters import read_roster
    from vagusmaker_cli.commands._findings import as_json, as_text
    from vagusmaker_cli.commands._sampling import Bench, off_chain

    with off_chain(task) as file:
        kind = file.kind
        roster = read_roster(voters, voters_file, file.settings)
        prices = read_prices(price_texts, [voter.name for voter in roster])
        cases = _cases(kind, gold, id_column, rows, seed)
        wanted = len(cases) if cases else min(rows, kind.steps)
        bench = Bench(home, "calibrate", task, roster, max_calls, fresh)
        plot = plot or bench.folder / f"{task.stem}.png"
        if plot.suffix.lower() not in FORMATS:
            raise BadInput(f"cannot tell the format of {plot}; end its name in .png, .svg or .pdf")
        check_writable(plot, [*file.inputs, gold, voters_file])

        sampled, calls = asyncio.run(_sample(bench, kind, cases, wanted, rounds, prices, out))
        if len(sampled) == wanted:
            bench.finish()
        elif len(sampled) < min(LEAST_ROWS, wanted):
            raise Paused(
                f"--max-calls is spent after {len(sampled)} steps, and a report needs "
                f"{min(LEAST_ROWS, wanted)}; raise it to go on. The samples so far are kept"
            )
        else:
            out.say(f"--max-calls is spent after {len(sampled):,} of {wanted:,} steps; raise it to go on.")
        findings = calibrate(file, roster, sampled, prices, id_column)

    data = as_json(findings) | {
        "complete": len(sampled) == wanted,
        "calls": calls,
        "plot": None,
        "kept": None,
    }
    text = as_text(findings, out)
    if isinstance(findings.advice, Advice):
        with output_file(plot) as output:
            save_plot(output.draft, findings, findings.advice)
        data |= {"plot": str(plot), "kept": output.kept and str(output.kept)}
        text += f"\nPlot: {plot}{kept_note(output.kept)}"
    out.result(data, text)


def _cases(kind: "Kind", gold: Path | None, id_column: str, rows: int, seed: int) -> "list[Case] | None":
    from vagusmaker.kinds.base import Question
    from vagusmaker_agents.calibration.cases import Case, random_steps
    from vagusmaker_agents.calibration.gold import read_gold
    from vagusmaker_cli.demo.hanoi import known_case

    if gold is None:
        steps = random_steps(kind, rows, seed)
        known = [case for step in steps if (case := known_case(kind, step))]
        return known or ([Case(Question(step, kind.start())) for step in steps] if kind.independent else None)
    if known_case(kind, 0):
        raise BadInput("the right moves of Hanoi are known; leave out --gold")
    cases = read_gold(gold, kind, min(LEAST_ROWS, kind.steps), id_column)
    random.Random(seed).shuffle(cases)
    return cases[:rows]


async def _sample(
    bench: "Bench",
    kind: "Kind",
    cases: "list[Case] | None",
    wanted: int,
    rounds: int,
    prices: "dict[str, Price]",
    out: Output,
) -> "tuple[list[Row], int]":
    """The rows, and the calls that were made for them."""
    from vagusmaker_agents.calibration.samples import sample_cases, sample_chain

    async with bench.askers() as askers:
        out.say(f"{_cost(kind, askers, cases, wanted, rounds, prices)} {bench.terms()}")
        on_row = _progress(out, wanted)
        if cases:
            rows = await sample_cases(kind, askers, cases, rounds, on_row)
        else:
            rows = await sample_chain(kind, askers, wanted, rounds, on_row)
        return rows, sum(asker.calls for asker in askers)


def _cost(
    kind: "Kind",
    askers: "list[Asker]",
    cases: "list[Case] | None",
    wanted: int,
    rounds: int,
    prices: "dict[str, Price]",
) -> str:
    from vagusmaker.kinds.base import Question
    from vagusmaker_agents.calibration.costs import prompt_tokens

    questions = [case.question for case in cases] if cases else [Question(0, kind.start())]
    turns = {
        asker.voter: wanted * rounds - sum(asker.kept_turns(kind, each, rounds) for each in questions)
        for asker in askers
    }
    kept = wanted * rounds * len(askers) - sum(turns.values())
    text = (
        f"Cost: {sum(turns.values()):,} model calls (steps {wanted:,}, voters {len(askers)}, rounds {rounds}"
    )
    text += f", less {kept:,} kept from before)" if kept else ")"
    if prices:
        prompt = prompt_tokens(kind, questions)
        money = sum(calls * prices[voter.name].of(prompt, voter.max_tokens) for voter, calls in turns.items())
        text += f", or {money:,.2f} at your prices if every reply reaches max_tokens"
    return f"{text}."


def _progress(out: Output, wanted: int) -> Callable[[], None]:
    rows, printed = count(1), time.monotonic()

    def on_row() -> None:
        nonlocal printed
        done = next(rows)
        if time.monotonic() - printed >= SECONDS_BETWEEN_LINES:
            printed = time.monotonic()
            out.say(f"Sampled {done:,} of {wanted:,} steps.")

    return on_row
