from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from vagusmaker.errors import BadInput
from vagusmaker.protocol.capture import pool_risk, show_chance
from vagusmaker.protocol.planning import ROW_CONFIDENCE, TASK_CONFIDENCE, Plan, plan
from vagusmaker_cli.options import common, k_option
from vagusmaker_cli.output import Output
from vagusmaker_runner.text import aligned


@click.command("plan")
@click.option("--steps", type=int, required=True, metavar="N", help="Steps, or rows, in the task.")
@click.option(
    "--error-rate",
    type=float,
    required=True,
    metavar="Q",
    help="Share of votes that are wrong, after red flags.",
)
@click.option("--voters", default=7, metavar="N", help="Seats on the roster.")
@k_option
@click.option(
    "--confidence",
    type=float,
    metavar="C",
    help=f"Chance of no wrong step.  [default: {TASK_CONFIDENCE}, or {ROW_CONFIDENCE} per independent row]",
)
@click.option("--lead", type=float, metavar="L", help="Use this lead in place of planning one.")
@click.option("--max-rounds", type=int, metavar="N", help="Use this limit in place of planning one.")
@click.option("--independent", is_flag=True, help="The steps are independent rows, not a sequence.")
@click.option(
    "--wrong-answers",
    default=1,
    metavar="N",
    help="How many answers the errors spread over; 1 is the worst case.",
)
@click.option("--dishonest", default=0, metavar="N", help="Seats that always lie.")
@click.option("--absent", default=0, metavar="N", help="Seats that never answer.")
@click.option(
    "--hostile-stake",
    type=float,
    metavar="SHARE",
    help="For seats drawn from a pool: show what someone with this share of its stake can do, as in 0.1.",
)
@click.option(
    "--stakers",
    type=click.IntRange(1, 10**6),
    metavar="N",
    help="With --hostile-stake: how many others hold the rest, in equal parts.  [default: very many]",
)
@common
def command(
    home: Path, out: Output, hostile_stake: float | None, stakers: int | None, **request: Any
) -> None:
    """Work out the lead, rounds, votes and risk for a task."""
    if stakers and hostile_stake is None:
        raise BadInput("--stakers is for the risk in a pool; pass --hostile-stake SHARE too")
    planned = plan(**request)
    data = request | asdict(planned) | {"pool": None, "weighted_pool": None}
    text = _describe(planned, request["steps"], request["independent"])
    if hostile_stake is not None:
        from vagusmaker.chain.pool import max_replacements

        seats, stakes = request["voters"], [1] * (stakers or 0)
        for key, equal, heading in (
            ("pool", True, "With equal weights, which `run --pool` sets:"),
            ("weighted_pool", False, "With weights by reputation, if the hostile seats have the highest:"),
        ):
            risk = pool_risk(planned.rule, seats, equal, hostile_stake, stakes, max_replacements(seats))
            data[key] = asdict(risk)
            text += f"\n\n{heading}\n{risk.describe()}"
    out.result(data, text)


def _describe(planned: Plan, steps: int, independent: bool) -> str:
    wrong, split = (
        ("wrong, per row", "undecided, per row") if independent else ("any wrong step", "any split")
    )
    figures = {
        "lead": f"{planned.lead:.10g}",
        "k": f"{planned.k:.10g}",
        "max_rounds": str(planned.max_rounds),
        "votes per step": f"{planned.votes_per_step:,.2f}",
        "votes in all": f"{planned.votes_per_step * steps:,.0f}",
        wrong: (
            f"at most {show_chance(planned.failure_probability)} "
            f"({show_chance(planned.exact_failure_probability)} at equal weights)"
        ),
        split: show_chance(planned.split_probability),
    }
    lines = [
        aligned(figures),
        "",
        "The bound assumes independent errors. No lead removes a mistake that the models share.",
    ]
    if planned.survives_one_liar:
        lines.append("The task survives one lying seat.")
    else:
        lines.append(
            "The task does not survive one lying seat as planned: the chances of a wrong and of a split step become "
            f"{show_chance(planned.liar_failure_probability)} and {show_chance(planned.liar_split_probability)}.\n"
            "To plan for one, pass --dishonest 1 and leave the lead and max_rounds to the planner."
        )
    if not planned.survives_one_absent:
        lines.append("One absent seat may hold the task up until it returns or is evicted.")
    if not planned.keeps_seats:
        lines.append("At this error rate, honest voters may lose their reputation, and with it their seats.")
    return "\n".join(lines)
