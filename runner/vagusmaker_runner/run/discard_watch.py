"""Noticing that nearly every reply is discarded, before each row has used up its rounds to show it."""

from collections import Counter
from collections.abc import Collection

from vagusmaker.kinds.base import Discard, Kind, Question, row_number
from vagusmaker.textfiles import quote
from vagusmaker_agents.models.base import Reply
from vagusmaker_agents.models.voters import VoterSettings
from vagusmaker_agents.sampler import discard_advice, filter_reply

RECENT_STEPS = 16
FEWEST_STEPS = 4
FEWEST_DISCARDS = 24
DISCARDS_PER_ANSWER = 6


class DiscardWatch:
    """Judges each voter on its latest steps. A few hard rows, which cost many replies each, never stop a run."""

    def __init__(self, kind: Kind, seats: int) -> None:
        self._kind = kind
        self._seats = seats
        # Steps that an earlier run began do not count, so that running the command again always gets further.
        self.begun: Collection[int] = ()
        # For each voter and step: its replies, by whether they were discarded.
        self._recent: dict[str, dict[int, Counter[bool]]] = {}

    def add(self, voter: VoterSettings, question: Question, reply: Reply) -> str | None:
        """Count a reply. Returns why the run must stop, if it must."""
        # A refused prompt is not asked again, so it wastes nothing.
        if question.step in self.begun or reply.refused:
            return None
        reason = None
        try:
            filter_reply(self._kind, question, reply, voter.max_tokens)
        except Discard as discard:
            reason = discard.reason
        steps = self._recent.setdefault(voter.name, {})
        steps.setdefault(question.step, Counter())[reason is not None] += 1
        if len(steps) > RECENT_STEPS:
            del steps[min(steps)]
        if reason is None or not _is_failing(steps.values()):
            return None
        failing = [name for name, steps in self._recent.items() if _is_failing(steps.values())]
        # Nothing confirms without over half of the seats.
        if 2 * len(failing) < self._seats:
            return None
        return (
            f"nearly every reply of {', '.join(sorted(failing))} is being discarded. For example, {voter.name} "
            f"replied {quote(reply.text)} to row {row_number(self._kind, question.step):,}, which was discarded as "
            f'"{reason}". To fix that, {discard_advice(reason, self._kind, voter.max_tokens)}'
        )


def _is_failing(steps: Collection[Counter[bool]]) -> bool:
    discards, answers = (sum(step[discarded] for step in steps) for discarded in (True, False))
    unanswered = sum(not step[False] for step in steps)
    return (
        len(steps) >= FEWEST_STEPS
        and discards >= max(FEWEST_DISCARDS, DISCARDS_PER_ANSWER * answers)
        and 3 * unanswered >= 2 * len(steps)
    )
