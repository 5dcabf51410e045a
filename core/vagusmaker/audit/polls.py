"""Every time that a step's turns went on chain, whether or not they settled it. This trusts the logs."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Literal

from vagusmaker.audit.rules import Rules, find_rules, play
from vagusmaker.chain.connection import Json
from vagusmaker.chain.events import Event, StepResolved, VoteCast
from vagusmaker.chain.task import Task
from vagusmaker.history import History, Settlement, direct_rounds
from vagusmaker.kinds.base import Kind
from vagusmaker.protocol.answers import NO_ANSWER, is_hashed, to_word
from vagusmaker.protocol.merkle import leaf_of
from vagusmaker.protocol.reputation import WEIGHT_UNIT
from vagusmaker.protocol.rule import ONE, Tally
from vagusmaker.protocol.settlement import verdict_of
from vagusmaker.protocol.window import ABSENT, ABSTAINED, Turn

Ending = Literal["confirmed", "resolved", "undecided", "split", "open"]
TurnKind = Literal["vote", "illegal", "abstained", "absent"]


class Poll:
    """A settlement, or direct votes that did not settle. An `index` is a step's offset from `first_step`."""

    def __init__(self, task: Task, rules: Rules, settlement: Settlement) -> None:
        self._task = task
        self._rules = rules
        self.settlement = settlement
        self.steps = settlement.steps
        self.first_step = settlement.first_step

    def ending(self, index: int) -> Ending:
        if self.steps[index].answer != NO_ANSWER:
            return "resolved" if self.settlement.resolved else "confirmed"
        if isinstance(self.settlement.event, VoteCast) or (index == len(self.steps) - 1 and self._illegal):
            return "open"
        return "undecided" if self._task.independent else "split"

    def rounds(self, index: int) -> list[list[Turn]]:
        """A turn per seat. Direct votes may go on past the round that confirmed."""
        settlement = self.settlement
        if settlement.votes:
            return direct_rounds(settlement.votes, len(settlement.voters))
        return self.steps[index].to_rounds(len(settlement.voters), settlement.signers)

    def turn_kind(self, index: int, number: int, seat: int, turn: Turn) -> TurnKind:
        if not turn:
            return "absent" if turn is ABSENT else "abstained"
        return "illegal" if index == len(self.steps) - 1 and (number, seat) in self._illegal else "vote"

    def state(self, index: int) -> bytes:
        """The state that the step started from."""
        state = self.settlement.state
        for number, step in enumerate(self.steps[:index], self.first_step):
            if step.answer != NO_ANSWER:
                state = self._rules.next_state(number, state, step.answer) or state
        return state

    def race(self, index: int, show: Callable[[bytes], str]) -> list[Json]:
        """Each round that was tallied, with the running totals after it."""
        weights, rounds = self.settlement.weights, []
        tallied = self.rounds(index)[: self.steps[index].rounds]
        tally = Tally(self._task.rule, weights)
        for number, turns in enumerate(tallied, 1):
            kinds = [self.turn_kind(index, number, seat, turn) for seat, turn in enumerate(turns)]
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

    def needed_margin(self) -> int:
        return -(-self._task.rule.lead * max(self.settlement.weights) // ONE)

    def why(self, index: int, rounds: list[Json]) -> str:
        rule, ending = self._task.rule, self.ending(index)
        if isinstance(event := self.settlement.event, StepResolved):
            return f"The seats were split, and {event.by} decided it. Nobody was paid for it."
        if ending == "open":
            flagged = any(turn["turn"] == "illegal" for each in rounds for turn in each["turns"])
            if flagged:
                return "A seat was red-flagged before anything confirmed, so the step stayed open for the others."
            return "These votes confirm no answer, and there are too few of them to declare a split."

        last = rounds[-1]
        leader, *others = [total["weight"] for total in last["totals"]] or [0]
        figures = (
            f"the leader's weight minus the runner-up's and all missing votes is {show_weight(last['margin'])}, "
            f"and must be at least {show_weight(self.needed_margin())}"
        )
        if rule.k != ONE and others:
            ratio = leader * 100 // sum(others) / 100
            figures += f"; the leader has {ratio:g} times all other votes, and needs {rule.k / ONE:g}"
        if ending == "confirmed":
            verdict = verdict_of(rule, self.settlement.weights, self._legal_rounds(index))
            doubt = " It would not have confirmed if the absent turns had been dissents." * bool(
                verdict and verdict.waits
            )
            return f"Confirmed in round {last['round']}, the first to meet the rule: {figures}.{doubt}"
        if last["round"] < rule.max_rounds:
            return f"Left undecided after round {last['round']}, since no later votes could confirm it: {figures}."
        outcome = "Left undecided" if ending == "undecided" else "Split, for a person to decide"
        return f"{outcome}: after all {last['round']} rounds, {figures}."

    def leaf(self, index: int) -> bytes:
        is_sealed = self.settlement.resolved and self._task.deployment.version > 1
        return leaf_of(self.steps[index].answer, self.settlement.question(index), is_sealed)

    def _legal_rounds(self, index: int) -> list[list[Turn]]:
        return [
            [
                ABSTAINED if self.turn_kind(index, number, seat, turn) == "illegal" else turn
                for seat, turn in enumerate(turns)
            ]
            for number, turns in enumerate(self.rounds(index), 1)
        ]

    @cached_property
    def _illegal(self) -> set[tuple[int, int]]:
        """The round and seat of each red flag. Only the last step of a window, or the last vote, can have one."""
        settlement = self.settlement
        if settlement.window and self.steps:
            words = play(self._rules, settlement.window, self.steps).illegal
            return {(number, seat) for number, seat, turn in self.steps[-1].dissents if turn in words}
        if settlement.votes and (vote := settlement.votes[-1]).answer:
            after = self._rules.next_state(self.first_step, settlement.state, to_word(vote.answer))
            return set() if after == vote.next_state else {(vote.round, vote.seat)}
        return set()


def polls(task: Task, kind: Kind | None, events: Iterable[Event]) -> Iterator[Poll]:
    history, rules = History(task), find_rules(task, kind)
    # Direct votes, until they settle or a new epoch makes them stale.
    waiting: Settlement | None = None
    for event in events:
        settlement = history.apply(event)
        if waiting and (settlement or isinstance(event, VoteCast)):
            if waiting.votes is not (settlement or history).votes:
                yield Poll(task, rules, _unsettled(waiting))
            waiting = None
        if settlement:
            yield Poll(task, rules, settlement)
        elif isinstance(event, VoteCast):
            waiting = history.begin(event)
            waiting.votes = history.votes
    if waiting:
        yield Poll(task, rules, _unsettled(waiting))


def _unsettled(settlement: Settlement) -> Settlement:
    settlement.set_direct_step(direct_rounds(settlement.votes, len(settlement.voters)), NO_ANSWER)
    return settlement


def show_answer(kind: Kind | None, texts: dict[bytes, bytes], word: bytes) -> str:
    """In hexadecimal if the kind is unknown, or if the word is the hash of a text that is not in `texts`."""
    text = texts.get(word) if is_hashed(word) else word.rstrip(b"\0")
    return kind.show(text) if kind and text is not None else f"0x{(word if text is None else text).hex()}"


def show_weight(weight: int) -> str:
    return f"{weight / WEIGHT_UNIT:,.1f}"
