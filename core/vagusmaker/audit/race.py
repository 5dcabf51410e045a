"""One step's votes round by round, and an explanation of their outcome."""

from collections.abc import Callable
from typing import Any

from vagusmaker.audit.polls import Poll
from vagusmaker.chain.events import StepResolved
from vagusmaker.protocol.reputation import WEIGHT_UNIT
from vagusmaker.protocol.rule import ONE, Rule, Tally

Json = dict[str, Any]


def race(rule: Rule, poll: Poll, index: int, show: Callable[[bytes], str]) -> list[Json]:
    """Each round that was tallied, with the running totals after it."""
    weights, rounds = poll.settlement.weights, []
    tallied = poll.rounds(index)[: poll.steps[index].rounds]
    tally = Tally(rule, weights)
    for number, turns in enumerate(tallied, 1):
        kinds = [poll.turn_kind(index, number, seat, turn) for seat, turn in enumerate(turns)]
        winner = tally.add_round(
            turn if kind == "vote" else None for turn, kind in zip(turns, kinds, strict=True)
        )
        ranking = sorted(tally.votes.items(), key=lambda item: -item[1])
        leader, runner_up, *_ = [weight for _, weight in ranking] + [0, 0]
        missing = number * sum(weights) - sum(tally.votes.values())
        rounds.append(
            {
                "round": number,
                "turns": [
                    {"seat": seat, "turn": kinds[seat], "answer": show(turn) if turn else None}
                    for seat, turn in enumerate(turns)
                    if weights[seat]
                ],
                "totals": [{"answer": show(word), "weight": weight} for word, weight in ranking],
                "missing": missing,
                "margin": leader - runner_up - missing,
                "confirmed": winner is not None,
            }
        )
    return rounds


def needed_margin(rule: Rule, poll: Poll) -> int:
    return -(-rule.lead * max(poll.settlement.weights) // ONE)


def why(rule: Rule, poll: Poll, index: int, rounds: list[Json]) -> str:
    ending = poll.ending(index)
    if isinstance(event := poll.settlement.event, StepResolved):
        return f"The seats were split, and {event.by} decided it. Nobody was paid for it."
    if ending == "open":
        flagged = any(turn["turn"] == "illegal" for each in rounds for turn in each["turns"])
        if flagged:
            return "A seat was red-flagged before anything confirmed, so the step stayed open for the others."
        return "These votes confirm no answer, and there are too few of them to declare a split."

    last = rounds[-1]
    leader, *others = [total["weight"] for total in last["totals"]] or [0]
    figures = (
        f"leader - runner-up - missing is {show_weight(last['margin'])}, "
        f"and must be at least {show_weight(needed_margin(rule, poll))}"
    )
    if rule.k != ONE and others:
        ratio = leader * 100 // sum(others) / 100
        figures += f"; the leader has {ratio:g} times all other votes, and needs {rule.k / ONE:g}"
    if ending == "confirmed":
        return f"Confirmed in round {last['round']}, the first to meet the rule: {figures}."
    outcome = "Left undecided" if ending == "undecided" else "Split, for a person to decide"
    return f"{outcome}: after all {last['round']} rounds, {figures}."


def show_weight(weight: int) -> str:
    return f"{weight / WEIGHT_UNIT:,.1f}"
