"""One deployment on which real nodes and a real relay, with scripted models, do all that a task can see."""

import asyncio
from contextlib import ExitStack, closing
from itertools import product

from tests.support.models import Scripted
from tests.support.shortcuts import next_address
from vagusmaker.chain.artifacts import load_artifact
from vagusmaker.chain.connection import Chain
from vagusmaker.chain.contract import Call, Token
from vagusmaker.chain.deployment import NOBODY, SYSTEM, Deployment, deploy
from vagusmaker.chain.offer import Offer, create_task
from vagusmaker.chain.sender import Sender
from vagusmaker.chain.task import Task
from vagusmaker.evidence.bundles import Bundle, put_bundle
from vagusmaker.evidence.documents import put_document
from vagusmaker.evidence.embedded import EmbeddedStore
from vagusmaker.evidence.store import to_digest
from vagusmaker.keys import dev_account
from vagusmaker.kinds.base import Discard
from vagusmaker.kinds.hanoi import Hanoi
from vagusmaker.kinds.rows import Rows
from vagusmaker.protocol.answers import NO_ANSWER, to_word
from vagusmaker.protocol.reputation import HELD_STEPS
from vagusmaker.protocol.rule import ONE, Rule
from vagusmaker_agents.grader import best_move
from vagusmaker_agents.journal import Journal
from vagusmaker_agents.models.simulated import SimulatedModel
from vagusmaker_agents.node import Node
from vagusmaker_agents.relay.relay import Relay, Result
from vagusmaker_runner.local_network import LocalTransport

BOUNTY = 1_000_000_007
RULE = Rule(lead=2 * ONE, k=ONE, max_rounds=2)
LONG = "an answer that is too long for one word of a vote"
HOSTILE = "=1+1 \x1b[31m[bold]"


class Careless(Node):
    """Votes for the illegal moves that an honest node discards."""

    def judge(self, question, reply):
        try:
            return super().judge(question, reply)
        except Discard as discard:
            if discard.reason != Discard.ILLEGAL:
                raise
            return self.kind.read(question, reply.text.splitlines()[0].partition("=")[2])


class Deaf(LocalTransport):
    """Asks every seat, and passes one's answers on one step off as absent."""

    def __init__(self, nodes, unheard):
        super().__init__(nodes)
        self._unheard = unheard

    def ask(self, voter, question, attempt, rounds):
        answers = super().ask(voter, question, attempt, rounds)
        return None if (question.step, list(self._nodes).index(voter)) == self._unheard else answers


def moves(hanoi, wrong=(), illegal=(), garbled=()):
    """A script that gives the best move, except on these (step, seat) pairs."""
    model = SimulatedModel(hanoi, 0)

    def script(question, seat):
        turn, move = (question.step, seat), best_move(question.state)
        if turn in wrong:
            move = model.wrong_moves(question, legal_only=True)[0]
        if turn in illegal:
            move = bytes([hanoi.disks + 1, 0, 1])
        return "no idea" if turn in garbled else model.reply_with(question, move).text

    return script


class World:
    def __init__(self, url, folder):
        self.url, self.folder = url, folder
        self.chain = Chain(url)
        self.store = EmbeddedStore(folder / "evidence")
        self.sponsor, self.governor, self.oracle, self.relay, *self.voters = (
            Sender(self.chain, dev_account(number)) for number in range(10)
        )
        self.usdc = self.sponsor.deploy(load_artifact("TestUSDC"))
        self.sponsor.send(self.usdc.call("mint", self.sponsor.address, 100 * BOUNTY))
        self.parts = deploy(self.governor, self.governor.address, self.governor.address, self.oracle.address)
        self.kinds = {}

    def seen_through(self, url, task):
        return Task(Deployment.at(Chain(url), self.parts.manager.address), task.id)

    def create(self, kind, voters, direct=False, runtime=None, rule=RULE):
        runtime = runtime or kind.rules().runtime
        rules = next_address(self.sponsor)
        # Creation code that returns the bytes after its own ten.
        loader = b"\x61" + len(runtime).to_bytes(2) + bytes.fromhex("80600a5f395ff3")
        self.sponsor.send(Call(None, loader + runtime))
        token, relay = Token(self.chain, self.usdc.address), None if direct else self.relay.address
        offer = Offer(kind, rule, token, BOUNTY, relay, [voter.address for voter in voters], 0.1)
        self.post_reading(SYSTEM, 0)
        task = create_task(self.parts, self.sponsor, offer, offer.terms(rules, self.store))
        self.kinds[task.id] = kind
        return task

    def rows(self, count, **settings):
        (self.folder / "rows.csv").write_text("text\n" + "".join(f"row {row}\n" for row in range(count)))
        return Rows.from_settings(
            {"input": "rows.csv", "pattern": "say (.+)"} | settings, self.folder, self.store
        )

    def manage(self, function, task, *args):
        return self.sponsor.send(self.parts.manager.call(function, task.id, *args))

    def post_reading(self, scope, vti):
        evidence = to_digest(put_document(self.store, {"vti": vti}))
        self.oracle.send(self.parts.ans.call("postReading", scope, vti, self.chain.head(), evidence))

    def window(self, task, script, unheard=None):
        kind, view = self.kinds[task.id], task.view()
        with ExitStack() as stack:
            nodes = []
            for sender in self.voters:
                if sender.address in view.voters:
                    folder = self.folder / "journals" / str(task.id) / sender.address
                    journal = stack.enter_context(closing(Journal(folder)))
                    seat = view.voters.index(sender.address)
                    model = Scripted(lambda question, seat=seat: script(question, seat))
                    nodes.append(Careless(task, kind, sender, model, self.store, journal))
            relay = Relay(task, kind, self.relay, Deaf(nodes, unheard), self.store)
            assert asyncio.run(relay.settle_window(view)) is Result.SETTLED

    def vote(self, task, seat, number, text, next_state=None):
        """A direct vote on a task of rows. An empty text abstains."""
        view, answer = task.view(), text.encode()
        sender = next(voter for voter in self.voters if voter.address == view.voters[seat])
        sample = (view.step, number, f"say {text}", None if text else Discard.MALFORMED)
        proof = put_bundle(
            self.store, Bundle(task.id, sender.address, view.attempt, "scripted", {}, [sample])
        )
        after = next_state or (NO_ANSWER if task.independent else to_word(answer))
        sender.send(task.vote(view, number, answer, after, to_digest(proof)))


def eventful(world):
    """Seven relayed steps with a wrong vote, an abstention, a red flag, a reopen, a resolve and a pause."""
    hanoi, voters, parts = Hanoi(3), world.voters, world.parts
    task = world.create(hanoi, voters[:5])
    split = [(4, 0), (4, 1)]
    script = moves(hanoi, wrong=[(0, 3), *split], garbled=[(1, 2)], illegal=[(2, 4)])
    world.window(task, script)
    world.window(task, script)
    world.post_reading(task.id, 100)
    world.manage("reopen", task, 4)
    world.chain.skip(60)
    world.sponsor.send(parts.ans.call("resume", task.id))
    world.window(task, script)
    world.manage("resolve", task, 4, best_move(task.view().state))

    world.manage("evict", task, voters[3].address)
    world.manage("admit", task, [voters[5].address])
    world.manage("setRelay", task, world.governor.address)
    world.manage("setRelay", task, world.relay.address)
    voters[0].send(parts.capabilities.call("renew", task.id))
    voters[0].send(parts.inbox.call("report", task.id, to_digest(put_document(world.store, {"reason": "x"}))))
    world.window(task, script)
    voters[0].send(parts.manager.call("claim", world.usdc.address, voters[0].address))
    return task


def direct(world):
    """Sequential rows by direct votes: a red flag, a long answer, a declared split, a resolve and a cancel."""
    task = world.create(world.rows(4, prompt="{previous} {text}", initial="0"), world.voters[:5], direct=True)
    world.vote(task, 0, 1, LONG)
    world.vote(task, 4, 1, "cheat", next_state=b"\1" * 32)
    for seat, text in enumerate([LONG, HOSTILE, LONG, LONG]):
        world.vote(task, seat, 1, text)
    for seat in range(4):
        if task.view().step == 0:
            world.vote(task, seat, 2, LONG)
    for number in (1, 2):
        for seat, text in enumerate(["a", "b", ""]):
            world.vote(task, seat, number, text)
    world.chain.skip(task.deadline)
    world.post_reading(SYSTEM, 0)
    world.voters[0].send(task.conclusion(task.view()))
    world.manage("resolve", task, 1, LONG.upper().encode())
    world.vote(task, 0, 1, "too few")
    world.manage("cancel", task)
    world.chain.skip(600)
    world.manage("close", task)
    return task


def held(world):
    """Direct votes that count after a full run, an eviction, a change of mode and the end.

    Each of the first three takes the seat of a voter that was left with no reputation by `wrecked`.
    """
    *others, ruined = world.voters
    task = world.create(world.rows(HELD_STEPS + 3, prompt="{text}"), [ruined, *others], direct=True)

    def confirm(steps):
        for _ in range(steps):
            view = task.view()
            for number, seat in product((1, 2), range(len(view.voters))):
                if view.voters[seat] and task.view().step == view.step:
                    world.vote(task, seat, number, "yes" if seat else "no")

    confirm(HELD_STEPS)
    for function, argument in [("evict", others[-1].address), ("setRelay", NOBODY)]:
        world.manage("admit", task, [ruined.address])
        confirm(1)
        world.manage(function, task, argument)
    confirm(1)
    return task


def rows(world):
    """Independent rows with long answers, one undecided, and a relay that leaves a dissenter out."""
    task = world.create(world.rows(4, prompt="{text}"), world.voters[:5])

    def script(question, seat):
        if question.step == 1:
            return f"say option {seat}"
        return "say no" if (question.step, seat) == (2, 4) else f"say {LONG} {question.step}"

    world.window(task, script, unheard=(2, 4))
    return task


def contested(world):
    """Rows under a k of 4: one that a silent seat might have stopped, one vetoed, and one that is given up early."""
    rule = Rule(ONE, 4 * ONE, 2)
    task = world.create(world.rows(4, prompt="{text}"), world.voters[:4], direct=True, rule=rule)
    for seat in range(3):
        world.vote(task, seat, 1, "yes")
    world.chain.skip(task.deadline)
    world.post_reading(SYSTEM, 0)
    world.voters[0].send(task.conclusion(task.view()))
    for number, seat in product((1, 2), range(4)):
        world.vote(task, seat, number, "yes" if seat else "no")
    for seat in range(4):
        world.vote(task, seat, 1, "yes" if seat % 2 else "no")

    world.manage("cancel", task)
    world.governor.send(world.parts.ans.call("pause", task.id))
    world.chain.skip(700)
    world.governor.send(world.parts.ans.call("resume", task.id))
    world.chain.skip(600)
    world.manage("close", task)
    return task


def braked(world):
    """Two branches' worth of steps, of which the first window is braked."""
    hanoi = Hanoi(11)
    task = world.create(hanoi, world.voters[:3])
    script = moves(hanoi, wrong=[(1500, 1)])
    world.post_reading(task.id, 50)
    world.chain.skip(10)
    world.window(task, script)
    world.post_reading(task.id, 0)
    world.window(task, script)
    world.window(task, script)
    return task


def wrecked(world):
    """One voter falls under the floor, two are red-flagged, and the reflex shuts the task down."""
    hanoi, voters = Hanoi(7), world.voters
    task = world.create(hanoi, voters[1:])
    world.post_reading(task.id, 69)
    world.chain.skip(10)
    script = moves(hanoi, wrong=[(step, 4) for step in range(102)], illegal=[(110, 0), (110, 1)])
    world.window(task, script)
    world.chain.skip(10)
    world.window(task, script)
    world.manage("close", task)
    return task


def split(world):
    """It waits for a person at step 1."""
    hanoi = Hanoi(2)
    task = world.create(hanoi, world.voters[:2])
    world.window(task, moves(hanoi, wrong=[(1, 0)]))
    return task


def unknown_rules(world):
    hanoi = Hanoi(2)
    task = world.create(hanoi, world.voters[:5], runtime=hanoi.rules().runtime + b"\0")
    script = moves(hanoi, wrong=[(1, 0)], illegal=[(1, 4)])
    world.window(task, script)
    world.window(task, script)
    return task
