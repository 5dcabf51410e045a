"""What `run` tells the user before it funds a job's first task."""

from collections.abc import Mapping, Sequence
from decimal import ROUND_UP, Context, Decimal

from vagusmaker.chain.budget import WEI_PER_COIN, show_coins
from vagusmaker.chain.delivery import SALT_WEI, Market
from vagusmaker.chain.deployment import SYSTEM
from vagusmaker.chain.offer import Offer
from vagusmaker.chain.pool import Pool, max_replacements
from vagusmaker.chain.task import DEADLINES_PER_STALL
from vagusmaker.kinds.base import Pass, Question
from vagusmaker.protocol.capture import pool_risk
from vagusmaker.protocol.rule import MAX_WINDOW
from vagusmaker_agents.models.costs import estimate_cost
from vagusmaker_agents.models.voters import VoterSettings
from vagusmaker_agents.relay.relay import window_seconds
from vagusmaker_agents.relay.window_builder import WindowBuilder
from vagusmaker_runner.offers import describe_plan, expected_calls
from vagusmaker_runner.run.job import Job
from vagusmaker_runner.text import aligned

SAMPLE_PROMPTS = 50
# Gas, roughly as on anvil: to post a task, to draw and free a seat, for a window and each ballot in it, and for a step.
TASK_GAS, SEAT_GAS, WINDOW_GAS, BALLOT_GAS, STEP_GAS = 750_000, 150_000, 250_000, 60_000, 3_000
# No chain says what its coin is worth. This is ether's rough price in dollars, and messages name it.
COIN_PRICE = 3_000
# A small model on a volunteer's computer can take this long over a question.
SLOW_SECONDS = 5
# The default cap on gas allows for this many times the estimate's high end.
CAP_FACTOR = 2


def describe_job(
    job: Job, offer: Offer, first: Question | None, voters: Mapping[Pass, Sequence[VoterSettings]]
) -> str:
    """`voters` are the user's own, for each pass. A pool's are not known."""
    kind, passes, roster = offer.kind, job.passes, voters.get(Pass.ROSTER, ())
    plan, own_plan = passes[Pass.ROSTER].plan, passes[kind.job_pass].plan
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
    if roster and first:
        steps = (
            range(0, kind.steps, -(-kind.steps // SAMPLE_PROMPTS))
            if kind.table_origin and kind.independent
            else [first.step]
        )
        prompts = [kind.whole_prompt(first._replace(step=step)) for step in steps]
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


def describe_draw(job: Job, pool: Pool) -> str:
    stakes, lines = list(pool.stakes().values()), []
    for name, each in job.passes.items():
        if name is not Pass.SECOND_LOOK:
            spare = max_replacements(each.seats)
            lines += [
                f"The {name}'s {each.seats} seats are drawn from {len(stakes):,} voters, "
                f"with up to {spare} replacements.",
                pool_risk(each.plan.rule, each.seats, True, stakes=stakes, replacements=spare).describe(),
            ]
    if unused := sorted(job.file.settings.model_fields_set & {"max_tokens", "temperature"}):
        lines.append(
            f"The pool's voters choose their own {' and '.join(unused)}, whatever the task file says."
        )
    return "\n".join(lines)


def draw_gas(seats: int) -> int:
    return TASK_GAS + seats * SEAT_GAS


def plan_spending(
    job: Job, pool: Pool, payer: str, offers: Sequence[Offer], max_gas: Decimal | None
) -> tuple[str, int | None]:
    """What the payer agrees to, and its cap on gas in wei.

    `offers` are the passes that may be needed, each as if it asked every open step.
    """
    token, chain = pool.token, pool.chain
    limits, market = pool.deployment.brake.read("limitsOf", SYSTEM), Market.read(chain)
    coins_per_gas = (market.base_fee + market.tip) / WEI_PER_COIN
    unfunded = [each.seats for name, each in job.passes.items() if name not in job.unfinished]

    def relaying(offer: Offer, reply_seconds: int) -> int:
        steps = offer.kind.steps
        seconds = steps // offer.kind.steps_per_reply * reply_seconds
        by_time = seconds // window_seconds(chain, offer.stall_time // DEADLINES_PER_STALL)
        windows = max(-(-steps // (limits.max_steps or MAX_WINDOW)), by_time)
        return windows * (WINDOW_GAS + offer.planned_seats * BALLOT_GAS) + steps * STEP_GAS

    draws = [draw_gas(seats) for seats in unfunded]
    slow = sum(relaying(offer, SLOW_SECONDS) for offer in offers)
    least, most = relaying(offers[0], 0) + (0 if job.unfinished else draws[0]), slow + sum(draws)
    whole = token.to_units(job.file.settings.bounty)
    bounties = whole * sum(unfunded) // sum(each.seats for each in job.passes.values())
    rows = {
        "Payer": f"{payer}, on {chain.label}",
        "Bounties": f"at most {token.show(bounties)}{' more' * bool(job.unfinished)}; what is not earned comes back",
        "Draw's fee": f"{'at most ' * (len(job.passes) > 1)}{token.show(pool.fee(sum(unfunded)))}, never refunded",
        "Gas": f"about {least:,} to {most:,}, which is {least * coins_per_gas:.3g} to {most * coins_per_gas:.3g} of "
        f"the chain's coin. The high end is for every pass, at {SLOW_SECONDS} s a question; slower voters take more",
    }
    cap = None if max_gas is None else int(max_gas * WEI_PER_COIN)
    if cap is None and not chain.is_devnet:
        # A window is sent only if its whole gas limit fits, which is several times what it uses.
        window = max(WindowBuilder(offer.planned_seats, 0).gas for offer in offers)
        wei = (most + window) * (CAP_FACTOR * (market.base_fee + market.tip) + SALT_WEI)
        cap = int(Context(prec=2, rounding=ROUND_UP).create_decimal(wei))
    if cap is not None:
        rows["Gas cap"] = f"{show_coins(cap)} of the chain's coin; to spend more, the run needs another yes"
    lines = [aligned(rows)]
    if not chain.is_devnet:
        share = int(sum(offer.bounty * offer.relay_share for offer in offers))
        cost, balance = slow * coins_per_gas * COIN_PRICE, chain.balance(payer) / WEI_PER_COIN
        if share < cost * 10**token.decimals:
            lines.append(
                f"Warning: the relay's share of {token.show(share)} will not cover the windows' gas, which is up to "
                f"{cost:,.2f} {token.symbol} if a coin costs {COIN_PRICE:,}. You are the relay, so you pay the rest."
            )
        if balance < most * coins_per_gas:
            lines.append(
                f"Warning: the payer has only {balance:.3g} of the chain's coin. If that runs out, the run stops "
                "until you send it more."
            )
    if 0 < limits.allowance < 100:
        lines.append(
            f"The deployment's brake slows all work to {limits.allowance}%, as it does when no oracle runs. To see "
            f"why:\n  {job.session.command('safety', 'status')}"
        )
    return "\n".join(lines), cap
