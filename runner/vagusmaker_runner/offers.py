"""From a task file to an offer, and what a sponsor is told before any money or data moves."""

from collections.abc import Sequence

from vagusmaker.chain.connection import Chain
from vagusmaker.chain.contract import Token
from vagusmaker.chain.deployment import Deployment
from vagusmaker.chain.offer import Offer
from vagusmaker.errors import BadInput
from vagusmaker.evidence.urls import parse_url
from vagusmaker.kinds.base import Kind
from vagusmaker.protocol.planning import Plan
from vagusmaker.protocol.reputation import roster_weights
from vagusmaker.taskfile import TaskFile
from vagusmaker_agents.models.voters import VoterSettings
from vagusmaker_runner import Json
from vagusmaker_runner.text import aligned


def require_publish(chain: Chain | None, ipfs: str | None, publish: bool) -> None:
    """Call this before `load_task`, which is what puts the data in the store."""
    if publish:
        return
    if ipfs:
        raise BadInput(
            "Kubo may share the task's prompt and data with anyone who asks; pass --publish to allow that, "
            "or leave out --ipfs"
        )
    if chain and not chain.is_local:
        raise BadInput(
            f"{chain.label} is not a local devnet, so anyone could read the task's answers there, permanently; "
            "pass --publish to allow that"
        )


def make_offer(file: TaskFile, plan: Plan, token: Token, voters: Sequence[str], relay: str | None) -> Offer:
    """`plan` comes from `file.plan(seats)`. `relay` is None for direct mode."""
    settings = file.settings
    return Offer(
        kind=file.kind,
        rule=plan.rule,
        token=token,
        bounty=token.to_units(settings.bounty),
        relay=relay,
        voters=voters,
        error_rate=settings.error_rate,
        relay_share=settings.relay_share,
        # The oracle counts questions, and a program may catch the undecided ones and ask them smaller.
        max_undecided=max(settings.max_undecided, 0.5) if file.kind.open_ended else settings.max_undecided,
        stall_time=settings.stall_time,
        # A program builds on an answer before it settles, so new weights must not be able to change it.
        unweighted=file.kind.open_ended,
    )


def expected_calls(kind: Kind, plan: Plan) -> int:
    """One call serves all the steps of a reply."""
    replies = kind.table_origin.size - kind.table_origin.skipped if kind.table_origin else kind.steps
    return round(plan.votes_per_step * replies)


def plan_figures(offer: Offer, plan: Plan) -> Json:
    """The plan, for --json. `pay_per_vote` is what a right vote can expect, in the token's smallest unit."""
    steps = offer.kind.steps
    pool = offer.bounty // steps * (1 - offer.relay_share if offer.relay else 1)
    return {
        "lead": plan.lead,
        "k": plan.k,
        "max_rounds": plan.max_rounds,
        "votes_per_step": plan.votes_per_step,
        "expected_calls": expected_calls(offer.kind, plan),
        "pay_per_vote": int(pool / (plan.votes_per_step * (1 - offer.error_rate))),
        "failure_probability": plan.failure_probability,
    }


def _describe_weights(deployment: Deployment, addresses: Sequence[str], names: Sequence[str]) -> str:
    """Each voter's share of the vote, or nothing if all are equal."""
    points = [deployment.reputation.read("reputationOf", address) for address in addresses]
    weights = roster_weights(points)
    if len(set(weights)) <= 1:
        return ""
    return ", ".join(
        f"{name} {weight / sum(weights):.1%} (reputation {reputation:,})"
        for name, weight, reputation in zip(names, weights, points, strict=True)
    )


def describe_plan(
    deployment: Deployment, offer: Offer, plan: Plan, ipfs: str | None, voters: Sequence[VoterSettings] = ()
) -> str:
    """`voters` are those in the offer's seats, where the caller runs them itself."""
    kind, token, chain = offer.kind, offer.token, offer.token.chain
    seats = max(offer.planned_seats, len(offer.voters))
    names = [voter.name for voter in voters] or offer.voters
    figures = plan_figures(offer, plan)
    steps = f"{'at most ' * kind.open_ended}{kind.steps:,} steps"
    at_stake = "that a given row is wrong" if kind.independent else "that any step is wrong"
    servers = dict.fromkeys(parse_url(voter.url).server for voter in voters)
    readers = ", ".join(servers) or "the seats and their models"
    if not voters and offer.relay:
        readers += ", and whoever can reach the relay"
    rows = {
        "Task": f"{kind.name}, {steps}, {seats} seats, {'relayed' if offer.relay else 'direct'}",
        "Rule": f"lead {plan.lead:g}, k {plan.k:g}, at most {plan.max_rounds:,} rounds a step",
        "Weights": "" if offer.equal_weights else _describe_weights(deployment, offer.voters, names),
        "Model calls": f"about {figures['expected_calls']:,}, and one more for each discarded reply",
        "Bounty": f"{token.show(offer.bounty)}, about {token.show(figures['pay_per_vote'])} for a right vote",
        "Undecided": "such a row pays only the votes for a majority's answer, and the rest is refunded"
        if kind.independent
        else "",
        "Risk": f"at most {100 * plan.failure_probability:.2g}% {at_stake}, "
        f"if {100 * offer.error_rate:.3g}% of votes are wrong, each independently",
        "Prompts go to": readers,
        "Data is kept": "in Kubo, which may share it with anyone" if ipfs else "in this home",
        "Answers go to": "a devnet on this machine"
        if chain.is_local
        else f"{chain.label}, where they stay public",
    }
    lines = [aligned({name: value for name, value in rows.items() if value})]
    lines += kind.table_origin.notes if kind.table_origin else ()
    lines.append(
        "That risk is no promise: it assumes independent errors. Voting cannot catch a mistake that the models share."
    )
    if not plan.survives_one_liar:
        lines.append("With these settings, one dishonest voter could push the task over its planned risk.")
    if not plan.keeps_seats:
        lines.append("At this error rate, honest voters may lose their reputation, and with it their seats.")
    return "\n".join(lines)
