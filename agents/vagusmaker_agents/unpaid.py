"""The limit on what a node does for a relay before it is paid. No contract can enforce this for it."""

from math import ceil

from vagusmaker.chain.task import Task, TaskView
from vagusmaker.errors import BadInput
from vagusmaker.files import draft_of
from vagusmaker.protocol.answers import NO_ANSWER
from vagusmaker.protocol.rule import MAX_SEATS, MAX_WINDOW, ONE
from vagusmaker.protocol.settlement import undecided_parts
from vagusmaker.protocol.tone import MILLION, MOST_RATE
from vagusmaker.protocol.window import ABSENT, Window, unpack_steps
from vagusmaker_agents.node import Node

MOST_FORGIVEN = 3


def usual_limit(task: Task, seats: int) -> int:
    """The answers in two full windows, at twice the rounds that the lead needs. An honest relay stays under it."""
    gain = max(seats, 1) * (1 - 2 * min(task.terms.error_rate, MOST_RATE) / MILLION)
    return 2 * MAX_WINDOW * min(2 * ceil(task.rule.lead / ONE / gain), task.rule.max_rounds)


class UnpaidWork:
    """Counts turns, so that neither more rounds nor more states get round it.

    A turn counts from when it is asked until a window that pays for its step includes it, right or wrong. If its
    step settles otherwise, it goes on counting until later paid turns make up for it. Withdrawn turns are free up
    to what an honest relay withdraws at one cut.
    """

    def __init__(self, node: Node, limit: int | None = None) -> None:
        self._node, self._limit = node, limit
        self._path = node.journal.folder / "unpaid"
        # The sponsor's terms announce some undecided rows, which take the most rounds and may pay nobody.
        planned = node.task.independent * node.task.terms.max_undecided / ONE * node.task.rule.max_rounds
        self._forgiven = min(max(planned, 1), MOST_FORGIVEN)
        # Since the last settlement: turns that windows paid for, and turns that a withdrawal cut short.
        self._paid = self._cancelled = 0
        try:
            self.lost = self._saved = int(self._path.read_text()) if self._path.exists() else 0
        except ValueError:
            raise BadInput(f"{self._path} is damaged; delete it to count unpaid answers from 0") from None

    @property
    def unsettled(self) -> int:
        journal = self._node.journal
        withdrawn = max(self._cancelled - self._free_withdrawals(), 0)
        # A question whose model failed has no answer, and still takes memory.
        return max(journal.turns + self._node.open_turns, len(journal.entries) - self._cancelled) + withdrawn

    def refusal(self, turns: int, seats: int, is_next_step: bool) -> str | None:
        """Why the node will not take this many new turns, if it will not."""
        limit = self._limit or usual_limit(self._node.task, seats)
        # Later steps must not use up what the chain's next step needs in order to settle.
        reserve = self._node.task.rule.max_rounds * (is_next_step and self.lost < limit)
        if self.lost + self.unsettled + turns <= limit + reserve:
            return None
        return (
            f"this node has reached its limit of {limit:,} unpaid answers: {self.unsettled:,} are not settled "
            f"yet, and {self.lost:,} were settled without pay; its operator can raise --max-unpaid"
        )

    def withdraw(self, cancelled: int) -> None:
        self._cancelled += cancelled

    def count_window(self, window: Window, seat: int, weights: tuple[int, ...]) -> None:
        """A window has settled with this seat's ballot."""
        rule, weights = self._node.task.rule, (*weights, *[0] * MAX_SEATS)
        for step in unpack_steps(window):
            if step.answer != NO_ANSWER or any(undecided_parts(rule, weights, [step])):
                self._paid += step.rounds - sum(s == seat and turn is ABSENT for _, s, turn in step.dissents)

    def settle(self, before: TaskView, view: TaskView) -> None:
        """The chain has moved on, and the journal is about to forget the steps that have settled."""
        journal = self._node.journal
        unsettled = journal.unsettled(view.step)
        settled = [entry for key, entry in journal.entries.items() if key not in unsettled]
        sent = sum(number <= entry.sent for entry in settled for number in entry.answers)
        withdrawn = self._cancelled + sum(len(entry.answers) for entry in settled) - sent
        free = self._free_withdrawals() * (view.settlements - before.settlements)
        # A direct vote is on chain, so no relay can leave it out.
        if before.relay and view.relay:
            unpaid = max(sent - self._paid, 0) + max(withdrawn - free, 0)
            self.lost = max(self.lost + unpaid - int(self._paid * self._forgiven), 0)
        self._paid = self._cancelled = 0

    def save(self) -> None:
        if self.lost != self._saved:
            with draft_of(self._path) as draft:
                draft.write_text(str(self.lost))
            self._saved = self.lost

    def _free_withdrawals(self) -> int:
        return 2 * (self._node.room + self._node.task.rule.max_rounds)
