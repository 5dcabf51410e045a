"""Sampling a task's steps from each voter, concluding which team and settings to use, and plotting that."""

import random
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from vagusmaker.errors import BadInput, Paused
from vagusmaker.files import output_file
from vagusmaker.kinds.base import Kind, Question
from vagusmaker.tables.writer import check_writable
from vagusmaker.textfiles import quote, suggest
from vagusmaker_agents.calibration.cases import Case, by_row, random_rows, read_gold, row_count
from vagusmaker_agents.calibration.findings import Advice, Calibration, calibrate, prompt_tokens
from vagusmaker_agents.calibration.samples import Asker, sample_cases, sample_chain
from vagusmaker_agents.models.prices import Price, dollars
from vagusmaker_agents.models.voters import VoterSettings, read_roster
from vagusmaker_runner import Json
from vagusmaker_runner.calibration.earlier_runs import HARDER, add_paid_replies, ruled_cases
from vagusmaker_runner.calibration.off_chain import OffChainVoters, off_chain

# With fewer, even a voter with no errors could have an error rate above one in six.
LEAST_ROWS = 20
SECONDS_BETWEEN_NOTES = 10

# A step with its right answer, if that is known without a gold file.
KnownCase = Callable[[Kind, int], Case | None]
PLOT_FORMATS = (".png", ".svg", ".pdf")
INSTALL_HINT = "matplotlib is not installed; run `pip install '.[plot]'` in the VagusMaker folder"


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
    no_rulings: bool,
) -> tuple[Calibration, Json]:
    """Return the findings, and the facts of this run: `complete`, `calls`, `reused`, `plot` and `kept`."""
    with off_chain(task) as file:
        kind = file.kind
        roster = read_roster(voters, voters_file, file.settings)
        prices = _prices(price, roster)
        ruled = [] if gold or no_rulings else _ruled(home, kind, say)
        cases = _some(ruled, rows, seed) or _cases(kind, known_case, gold, id_column, rows, seed)
        wanted = len(cases) or min(rows, kind.steps)
        unit = "rows" if kind.steps_per_reply > 1 else "steps"
        models = OffChainVoters(home, "calibrate", task, roster, max_calls, fresh)
        if plot := plot or (models.folder / f"{task.stem}.png" if _can_plot() else None):
            if plot.suffix.lower() not in PLOT_FORMATS:
                raise BadInput(f"cannot tell the format of {plot}; end its name in .png, .svg or .pdf")
            if not _can_plot():
                raise BadInput(f"cannot draw {plot}, because {INSTALL_HINT}, or leave out --plot")
            check_writable(plot, [*file.inputs, gold, voters_file])

        async with models.askers() as askers:
            # Rows were ruled on because of how `run`'s replies fell, so those would not be a fair sample.
            if not (fresh or ruled):
                add_paid_replies(home, kind, askers, [row[0].question for row in cases])
            say(f"{_cost(kind, askers, cases, wanted, unit, rounds, prices)} {models.terms()}")
            if cases:
                sampled = await sample_cases(kind, askers, cases, rounds, _progress(say, wanted, unit))
            else:
                sampled = await sample_chain(kind, askers, wanted, rounds, _progress(say, wanted, unit))
            roster = [asker.as_measured() for asker in askers]
        if len(sampled) == wanted:
            models.finish()
        elif len(sampled) < min(LEAST_ROWS, wanted):
            raise Paused(
                f"--max-calls was reached after {len(sampled)} {unit}, and a report needs "
                f"{min(LEAST_ROWS, wanted)}; raise it to continue. The samples so far are kept"
            )
        else:
            say(f"--max-calls was reached after {len(sampled):,} of {wanted:,} {unit}; raise it to continue.")
        findings = calibrate(file, roster, sampled, prices, id_column)._replace(from_rulings=bool(ruled))

    run: Json = {"complete": len(sampled) == wanted, "plot": None, "kept": None}
    run |= {"calls": sum(asker.calls for asker in askers), "reused": sum(asker.reused for asker in askers)}
    if isinstance(findings.advice, Advice) and plot:
        with output_file(plot) as output:
            _save_plot(output.draft, findings, findings.advice)
        run |= {"plot": str(plot), "kept": output.kept and str(output.kept)}
    elif not plot:
        say(f"No plot is drawn, because {INSTALL_HINT}")
    return findings, run


def _prices(texts: Sequence[str], roster: Sequence[VoterSettings]) -> dict[str, Price]:
    """From `[VOTER=]PROMPT/REPLY`, or else the voters' own. Once there is any price, a voter without one is free."""
    names, given = [voter.name for voter in roster], {}
    for text in texts:
        name, _, price = (part.strip() for part in text.rpartition("="))
        try:
            given[name] = Price.read(price)
        except ValueError as error:
            raise BadInput(f"{quote(text)} is not a price; {error}") from None
        if name and name not in names:
            raise BadInput(
                f"a price is given for {quote(name)}, which is not one of the voters; {suggest(name, names)}"
            )
    prices = {voter.name: given.get(voter.name) or given.get("") or voter.price for voter in roster}
    return {name: price or Price.read(0) for name, price in prices.items()} if any(prices.values()) else {}


def _ruled(home: Path, kind: Kind, say: Callable[[str], None]) -> list[list[Case]]:
    """The rows that a person ruled on, if there are enough."""
    ruled, least = by_row(kind, ruled_cases(home, kind)), min(LEAST_ROWS, row_count(kind))
    if len(ruled) >= least:
        say(f"The rulings on {len(ruled):,} rows serve as gold answers. {HARDER}")
        return ruled
    if ruled:
        say(
            f"Rulings can serve as gold answers once {least} rows have one, which takes {least - len(ruled)} more; "
            "`vagusmaker review` with --sample N adds rows to rule on."
        )
    return []


def _cases(
    kind: Kind, known_case: KnownCase, gold: Path | None, id_column: str, rows: int, seed: int
) -> list[list[Case]]:
    """The rows to sample. Empty if one cannot be asked without the voters' answers to those before it."""
    if gold is None:
        drawn = random_rows(kind, rows, seed)
        known = [[case] for row in drawn if (case := known_case(kind, row[0].step))]
        return known or [list(map(Case, row)) for row in drawn if kind.independent]
    if known_case(kind, 0):
        raise BadInput(f"the right answers to a {kind.name} task are already known; leave out --gold")
    return _some(by_row(kind, read_gold(gold, kind, min(LEAST_ROWS, row_count(kind)), id_column)), rows, seed)


def _some(rows: list[list[Case]], count: int, seed: int) -> list[list[Case]]:
    random.Random(seed).shuffle(rows)
    return rows[:count]


def _cost(
    kind: Kind,
    askers: list[Asker],
    cases: list[list[Case]],
    wanted: int,
    unit: str,
    rounds: int,
    prices: Mapping[str, Price],
) -> str:
    cases = cases or [[Case(Question(0, kind.start()))]]
    turns = {asker.voter: wanted * rounds - asker.kept_turns(kind, cases, rounds) for asker in askers}
    total = sum(turns.values())
    kept = wanted * rounds * len(askers) - total
    text = f"Cost: {total:,} model calls ({unit} {wanted:,}, voters {len(askers)}, rounds {rounds}"
    text += f", less {kept:,} kept from before)" if kept else ")"
    if prices:
        prompt = prompt_tokens(kind, [row[0].question for row in cases])
        money = sum(calls * prices[voter.name].of(prompt, voter.max_tokens) for voter, calls in turns.items())
        text += f", or {dollars(money)} at your prices if every reply reaches max_tokens"
    return f"{text}."


def _progress(say: Callable[[str], None], wanted: int, unit: str) -> Callable[[int], None]:
    said_at = time.monotonic()

    def on_row(done: int) -> None:
        nonlocal said_at
        if time.monotonic() - said_at >= SECONDS_BETWEEN_NOTES:
            said_at = time.monotonic()
            say(f"Sampled {done:,} of {wanted:,} {unit}.")

    return on_row


def _can_plot() -> bool:
    try:
        import matplotlib  # noqa: F401
    except ImportError:
        return False
    return True


def _save_plot(path: Path, findings: Calibration, advice: Advice) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import PercentFormatter

    figure = Figure(figsize=(7, 4.6), layout="constrained")
    axes = figure.subplots()
    rules = advice.frontier.values()
    axes.plot(
        [rule.undecided for rule in rules],
        [rule.accuracy for rule in rules],
        marker=".",
        color="tab:blue",
        label="Best confirm rules on the sample",
    )
    accuracy, undecided = advice.prediction
    axes.errorbar(
        undecided.value,
        accuracy.value,
        xerr=[[undecided.value - undecided.low], [undecided.high - undecided.value]],
        yerr=[[accuracy.value - accuracy.low], [accuracy.high - accuracy.value]],
        fmt="o",
        color="tab:orange",
        capsize=3,
        label="Suggested settings on other rows, with 95% intervals",
    )
    single, plurality = advice.comparison.single, advice.comparison.plurality
    axes.axhline(plurality.accuracy, color="tab:green", linestyle="--", label="Plurality")
    axes.axhline(single.accuracy, color="dimgray", linestyle=":", label="Best single model, asked once")

    axes.set_title(f"A team of {len(findings.team)} on {findings.steps:,} sampled steps")
    axes.set_xlabel("Undecided share")
    axes.set_ylabel(
        "Accuracy of decided steps" if findings.has_gold else "Agreement with the team (not accuracy)"
    )
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    axes.grid(alpha=0.25)
    figure.legend(loc="outside lower center", ncols=2, frameon=False, fontsize="small")
    figure.savefig(path, dpi=130)
