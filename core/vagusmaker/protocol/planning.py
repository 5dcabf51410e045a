"""Choose a task's confirm rule, and say what it costs and risks."""

import math
from dataclasses import dataclass
from decimal import Decimal

from vagusmaker.errors import BadInput
from vagusmaker.protocol.odds import Roster, final_odds, odds_by_round, safety_per_lead
from vagusmaker.protocol.reputation import FIRST_CAP, SEAT_FLOOR, START, roster_weights
from vagusmaker.protocol.rule import MAX_ROUNDS, MAX_SEATS, MAX_TURNS, ONE, Rule

MAX_STEPS = 2**64 - 1
MAX_LEAD = MAX_SEATS * MAX_ROUNDS
MAX_K = 1_000
TASK_CONFIDENCE = 0.999
ROW_CONFIDENCE = 0.99
TASK_SPLITS = 0.001
ROW_SPLITS = 0.01


@dataclass(frozen=True)
class Plan:
    """Chances are for the whole task if it is sequential, and for one row if its rows are independent."""

    lead: float
    k: float
    max_rounds: int
    confidence: float
    # A bound, which holds whatever the weights of honest seats, and whichever votes a relay leaves out.
    failure_probability: float
    # Exact for equal weights.
    exact_failure_probability: float
    wrong_per_step: float
    votes_per_step: float
    split_probability: float
    # Exact for equal weights, with one seat that always lies.
    liar_failure_probability: float
    liar_split_probability: float
    # Whether wrong steps and splits both stay as rare as planned.
    survives_one_liar: bool
    survives_one_absent: bool
    # Whether honest voters at this error rate settle at a reputation that keeps their seats.
    keeps_seats: bool

    @property
    def rule(self) -> Rule:
        return Rule(round(self.lead * ONE), round(self.k * ONE), self.max_rounds)


def plan(
    steps: int,
    error_rate: float,
    voters: int = 7,
    k: float = 4.0,
    confidence: float | None = None,
    lead: float | None = None,
    max_rounds: int | None = None,
    independent: bool = False,
    wrong_answers: int = 1,
    dishonest: int = 0,
    absent: int = 0,
    fields: int = 1,
) -> Plan:
    """Plan whichever of `lead` and `max_rounds` is not given. `lead` and `k` are rounded up to four places.

    `error_rate` is after red flags. Errors fall evenly on `wrong_answers` answers; over two count as two.
    An independent row is wrong if any of its `fields` is.
    """
    if confidence is None:
        confidence = ROW_CONFIDENCE if independent else TASK_CONFIDENCE
    _check_range("The number of steps", steps, 1, MAX_STEPS)
    _check_range("The number of voters", voters, 1, MAX_SEATS)
    _check_range("The number of dishonest seats", dishonest, 0, voters - 1)
    _check_range("The number of absent seats", absent, 0, voters - dishonest - 1)
    _check_range("The number of wrong answers", wrong_answers, 1, MAX_STEPS)
    _check_range("k", k, 1, MAX_K)
    if lead is not None:
        _check_range("The lead", lead, 1, MAX_LEAD)
    most_rounds = min(MAX_ROUNDS, MAX_TURNS // voters)
    if max_rounds is not None:
        _check_range("max_rounds", max_rounds, 1, most_rounds)
    if not 0 < confidence < 1:
        raise BadInput(f"The confidence is {confidence}; use a number between 0 and 1, such as 0.999.")
    roster = Roster(voters - dishonest - absent, dishonest, absent)
    _check_error_rate(error_rate, roster)
    if not (independent and max_rounds):
        _check_k(k, error_rate, roster, independent)

    at_stake = fields if independent else steps
    allowed_splits = ROW_SPLITS if independent else TASK_SPLITS
    safety = safety_per_lead(roster, error_rate)
    if lead is None:
        lead = min(max(math.log(at_stake / (1 - confidence)) / safety, 1), MAX_LEAD)
    rule = Rule(_four_places(lead), _four_places(k), most_rounds)

    def rounds_needed(away: int, away_weight: float) -> int | None:
        drifted = Roster(voters - dishonest - away, dishonest, away * away_weight, heaviest)
        return _rounds_needed(rule, drifted, error_rate, allowed_splits / at_stake)

    heaviest = _heaviest_weight(voters, error_rate)
    away = max(absent, 1)
    # A contested row can cost all of `max_rounds`, so rows plan for an absent seat of ordinary weight.
    despite_absence = rounds_needed(away, 1 if independent else heaviest)
    if max_rounds is None:
        # If the round limit cannot cover the heaviest seat's absence, plan for an ordinary seat's, or none.
        if voters > 3:
            max_rounds = despite_absence or rounds_needed(away, 1)
        max_rounds = max_rounds or rounds_needed(absent, 1)
    if max_rounds is None:
        fixes = "add voters, lower k, or use a better model" if k > 1 else "add voters, or use a better model"
        raise BadInput(
            f"A lead of {lead:.4g} with k={k:g} needs more than the limit of {most_rounds:,} rounds "
            f"at an error rate of {error_rate:.4g}; {fixes}."
        )
    rule = rule._replace(max_rounds=max_rounds)
    fewest = -(-rule.lead // ((voters - 2 * absent) * ONE))
    if fewest > max_rounds:
        raise BadInput(
            f"A lead of {lead:.4g} needs {fewest} rounds even if all voters agree, but max_rounds is "
            f"{max_rounds}; raise max_rounds, lower the lead, or add voters."
        )

    spread = wrong_answers > 1
    odds = final_odds(rule, roster, error_rate, spread)
    with_liar = final_odds(rule, Roster(voters - absent - 1, 1, absent), error_rate, spread)
    liar_failure, liar_split = _ever(with_liar.wrong, at_stake), _ever(with_liar.undecided, at_stake)
    return Plan(
        lead=rule.lead / ONE,
        k=rule.k / ONE,
        max_rounds=max_rounds,
        confidence=confidence,
        failure_probability=_ever(math.exp(-safety * rule.lead / ONE), at_stake),
        exact_failure_probability=_ever(odds.wrong, at_stake),
        wrong_per_step=odds.wrong,
        votes_per_step=odds.votes,
        split_probability=_ever(odds.undecided, at_stake),
        liar_failure_probability=liar_failure,
        liar_split_probability=liar_split,
        survives_one_liar=liar_failure <= 1 - confidence and liar_split <= allowed_splits,
        survives_one_absent=despite_absence is not None and despite_absence <= max_rounds,
        keeps_seats=_settled_reputation(error_rate) >= SEAT_FLOOR,
    )


def _rounds_needed(rule: Rule, roster: Roster, error_rate: float, split_chance: float) -> int | None:
    """The fewest rounds that leave a step open with at most this chance, or None if over the limit."""
    if _gain(roster, error_rate) <= 0:
        return None
    # Unequal votes average out more slowly, by the ratio of their mean square to their squared mean.
    others = roster.honest + roster.lying - 1
    slack = (others + 1) * (others + roster.heaviest**2) / (others + roster.heaviest) ** 2
    for rounds, odds in enumerate(odds_by_round(rule, roster, error_rate), 1):
        if odds.undecided <= split_chance:
            needed = math.ceil(rounds * slack)
            return needed if needed <= rule.max_rounds else None
    return None


def _settled_reputation(error_rate: float) -> float:
    """The fixed point of `reputation.after_votes`, before its clamp."""
    right = 1 - error_rate
    return FIRST_CAP * (20 * right - 30 * error_rate) / (15 * right)


def _heaviest_weight(voters: int, error_rate: float) -> float:
    """How many times one seat may outweigh each of the others.

    Reputation varies most when every step settles alone: a vote swings it by 50 points, and each right
    one pulls it back by 15/cap of the way. The others may also be newcomers beside a seat at the cap.
    """
    settled = _settled_reputation(error_rate)
    deviation = 50 * math.sqrt(error_rate * FIRST_CAP / (2 * 15))
    high = min(max(settled + 3 * deviation, START), FIRST_CAP)
    low = max(min(settled - 2 * deviation, START), SEAT_FLOOR)
    weights = roster_weights([round(high)] + [round(low)] * (voters - 1))
    return weights[0] / weights[-1]


def _gain(roster: Roster, error_rate: float) -> float:
    """The lead that the right answer gains in an average round."""
    return roster.honest * (1 - 2 * error_rate) - roster.lying - roster.missing


def _ever(chance: float, steps: int) -> float:
    """The chance that it happens at least once in `steps` steps."""
    return -math.expm1(steps * math.log1p(-chance)) if 0 < chance < 1 else min(chance, 1.0)


def _four_places(value: float) -> int:
    # Through the decimal text, so that 2.1 is not rounded up for being stored as 2.1000000000000001.
    return math.ceil(Decimal(str(value)) * ONE)


def _check_range(name: str, value: float, least: int, most: int) -> None:
    if not least <= value <= most:
        raise BadInput(f"{name} is {value}; use a number from {least} to {most:,}.")


def _check_error_rate(error_rate: float, roster: Roster) -> None:
    if not 0 <= error_rate <= 1:
        raise BadInput(f"The error rate is {error_rate}; use a fraction under 0.5, such as 0.1 for 10%.")
    if error_rate >= 0.5:
        raise BadInput(
            f"Voting cannot beat an error rate of {error_rate:.4g}, as the right answer must be the likelier "
            "one; use a better model or smaller steps to get under 0.5."
        )
    if _gain(roster, error_rate) <= 1e-9:
        raise BadInput(
            f"At an error rate of {error_rate:.4g}, the honest seats ({roster.honest}) cannot outvote the "
            f"dishonest ({roster.lying}) and the absent ({roster.missing}); add honest voters."
        )


def _check_k(k: float, error_rate: float, roster: Roster, independent: bool) -> None:
    right = roster.honest * (1 - error_rate)
    wrong = roster.honest * error_rate + roster.lying
    if k > 1 and k * wrong >= right * (1 - 1e-12):
        accept = ", or set max_rounds and accept undecided rows" if independent else ""
        raise BadInput(
            f"k={k:g} may never be reached: at an error rate of {error_rate:.4g}"
            f"{' with dishonest seats' if roster.lying else ''}, right votes outnumber wrong ones only "
            f"{right / wrong:.3g} to 1; choose a k well under that (1 switches it off){accept}."
        )
