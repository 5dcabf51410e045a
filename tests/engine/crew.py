"""Real nodes and a real relay for one task, which a test drives a window at a time."""

import asyncio
from contextlib import ExitStack, closing
from dataclasses import replace

from tests.support.models import Recorded
from vagusmaker.chain.events import RedFlagged, WindowSubmitted
from vagusmaker.history import results
from vagusmaker.kinds.hanoi import Hanoi
from vagusmaker_agents.grader import best_move
from vagusmaker_agents.journal import Journal
from vagusmaker_agents.node import Node
from vagusmaker_agents.relay.relay import Relay
from vagusmaker_runner.local_network import LocalTransport


def wrong_steps(hanoi, moves):
    """The steps whose move is not the best one from the state that they started in."""
    state, wrong = hanoi.start(), []
    for step, move in enumerate(moves):
        if move.ljust(3, b"\0") != best_move(state):
            wrong.append(step)
        state = hanoi.next_state(step, state, move) or state
    return wrong


class Crew(ExitStack):
    def __init__(self, session, task):
        super().__init__()
        self.task = task
        self.kind = Hanoi(task.terms.steps.bit_length())
        self.nodes = []
        for seat in range(len(task.view().voters)):
            sender = session.sender(f"voter{seat}")
            journal = self.enter_context(closing(Journal(session.journal_folder(task, sender.address))))
            self.nodes.append(Node(task, self.kind, sender, Recorded(self.kind), session.store, journal))
        self.transport = LocalTransport(self.nodes)
        self.relay = Relay(task, self.kind, session.sender("relay"), self.transport, session.store)

    @property
    def calls(self):
        return [call for node in self.nodes for call in node.model.calls]

    def settle(self, steps=3):
        view = self.task.view()
        return asyncio.run(self.relay.settle_window(replace(view, max_steps=min(steps, view.max_steps))))

    def before_signing(self, act):
        """Once, between the cutting of a window and its landing."""

        async def sign(*arguments):
            del self.transport.sign
            act()
            return await self.transport.sign(*arguments)

        self.transport.sign = sign

    def signers(self):
        """Those of each window that landed."""
        windows = self.task.events_of(WindowSubmitted)
        return [[ballot.seat for ballot in event.args.ballots] for event in windows]


def assert_sound(task, steps):
    """So many steps are on chain, each once and each right, and nobody was red-flagged."""
    decided = list(results(task))
    assert [each.step for each in decided] == list(range(steps))
    assert wrong_steps(Hanoi(task.terms.steps.bit_length()), (each.answer for each in decided)) == []
    assert not list(task.events_of(RedFlagged))
