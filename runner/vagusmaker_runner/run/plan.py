"""What `run` tells the user before it funds a job's first task."""

from collections.abc import Mapping, Sequence

from vagusmaker.chain.offer import Offer
from vagusmaker.kinds.base import Pass, Question
from vagusmaker_agents.models.costs import estimate_cost
from vagusmaker_agents.models.voters import VoterSettings
from vagusmaker_runner.offers import describe_plan, expected_calls
from vagusmaker_runner.run.job import Job

SAMPLE_PROMPTS = 50


def describe_job(
    job: Job, offer: Offer, first: Question, voters: Mapping[Pass, Sequence[VoterSettings]]
) -> str:
    """`voters` are the user's own, for each pass. A pool's are not known."""
    kind, passes, roster = offer.kind, job.passes, voters.get(Pass.ROSTER, ())
    plan, own_plan = passes[Pass.ROSTER].plan, passes[kind.job_pass].plan
    steps = (
        range(0, kind.steps, -(-kind.steps // SAMPLE_PROMPTS))
        if kind.table_origin and kind.independent
        else [first.step]
    )
    prompts = [kind.whole_prompt(first._replace(step=step)) for step in steps]
    calls = expected_calls(kind, own_plan)
    lines = [
        describe_plan(
            job.session.deployment, offer, own_plan, job.request.ipfs, voters.get(kind.job_pass, ())
        )
    ]
    if kind.job_pass is Pass.PANEL:
        agreeing = 1 - own_plan.split_probability
        calls += round(expected_calls(kind, plan) * (1 - agreeing))
        risk = own_plan.failure_probability + plan.failure_probability
        lines.append(
            f"That task is the panel. What it is not unanimous on goes to all {passes[Pass.ROSTER].seats} voters, "
            f"with lead {plan.lead:g}, k {plan.k:g} and at most {plan.max_rounds:,} rounds. Both passes together "
            f"take about {calls:,} calls, and their bound on a wrong row is {100 * risk:.2g}%."
        )
        if risk > 1 - plan.confidence:
            lines.append(
                f"That misses the `confidence` of {plan.confidence:g}; raise `panel` or `lead` to meet it."
            )
    if Pass.SECOND_LOOK in passes:
        lines.append(
            "Undecided questions then get a second look, which takes more calls, and which no bound covers."
        )
    if roster:
        lines.append(estimate_cost(roster, prompts, calls))
    if kind.open_ended:
        lines.append("Those figures are for all of max_questions, if they are like the first.")
    lines += [
        f"At temperature 0, {voter.name} gives the same answer in every round, "
        "so the real risk is higher than the plan says."
        for voter in roster
        if voter.temperature == 0
    ]
    return "\n".join(lines)
