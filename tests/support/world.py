"""A deployment with the real oracle, and tasks whose every vote a test chooses."""

from tests.support.shortcuts import read_logs
from tests.support.tasks import create_task
from vagusmaker.chain.deployment import SYSTEM
from vagusmaker.chain.task import Safety
from vagusmaker.kinds.hanoi import Hanoi
from vagusmaker.protocol.answers import NO_ANSWER, to_word
from vagusmaker.protocol.rule import ONE, Rule
from vagusmaker.protocol.settlement import first_confirmation
from vagusmaker.protocol.window import Ballot, StepVotes, ballot_digest
from vagusmaker_agents.grader import best_move
from vagusmaker_oracle.oracle import Oracle

STALL = 300
RULE = Rule(lead=2 * ONE, k=ONE, max_rounds=3)
PROOF = bytes(32)
ILLEGAL = to_word(bytes((60, 0, 1)))


def agree(step, right, wrong):
    """A script gives a step's rounds, each with a turn for every seat. Rounds past the last are its copies."""
    return [[right] * 32]


def divide(step, right, wrong):
    return [[right, wrong, b""] * 11]


def cheat(step, right, wrong):
    return [[ILLEGAL, *[right] * 31]]


class World:
    def __init__(self, session):
        self.session = session
        self.chain = session.chain
        self.parts = session.deploy_if_needed()
        self.ans = self.parts.ans
        self.senders = {}

    def sender(self, role):
        if role not in self.senders:
            self.senders[role] = self.session.sender(role)
        return self.senders[role]

    def send(self, role, contract, function, *args):
        return self.sender(role).send(contract.call(function, *args))

    def address(self, role):
        return self.sender(role).address

    def oracle(self, **options):
        return Oracle(self.parts, self.sender("oracle"), self.session.store, **options)

    def task(self, seats=3, disks=12, direct=False, sponsor="sponsor", rule=RULE, **terms):
        terms = {"stall_time": STALL} | terms
        return create_task(
            self.session, Hanoi(disks), rule, 10**9, seats, direct, self.sender(sponsor), **terms
        )

    def state(self, task=None):
        return Safety(self.ans.read("stateOf", task.id if task else SYSTEM))

    def posted(self, task=None):
        """Every VTI that was posted for the task, or for the system."""
        return [event.args.vti for event in self.readings(task)]

    def readings(self, task=None):
        scope, first = task.id if task else SYSTEM, self.parts.first_block
        return list(
            read_logs(self.chain, [self.ans], first, self.chain.head(), names=["ToneRead"], topic1=scope)
        )

    def post(self, scope, vti):
        return self.send("oracle", self.ans, "postReading", scope, vti, self.chain.head(), PROOF)

    def resume(self, task=None, role="governor"):
        self.chain.skip(61)
        self.send(role, self.ans, "resume", task.id if task else SYSTEM)

    def window(self, task, count=1, script=agree, signers=None):
        """The call that submits the next `count` steps."""
        view, kind = task.view(), task.kind(self.session.store)
        signers = signers or [seat for seat, voter in enumerate(view.voters) if voter]
        state, steps = view.state, []
        for step in range(view.step, view.step + count):
            right = best_move(state)
            rounds = script(step, to_word(right), to_word(_other_move(kind, step, state, right)))
            rounds += rounds[-1:] * task.rule.max_rounds
            rounds = [
                [turns[seat] if seat in signers else None for seat in range(len(view.voters))]
                for turns in rounds[: task.rule.max_rounds]
            ]
            taken, answer = first_confirmation(task.rule, view.weights, rounds, {ILLEGAL})
            steps.append(StepVotes.from_rounds(rounds[:taken], answer, signers))
            if answer != NO_ANSWER:
                state = kind.next_state(step, state, answer)

        window = task.window(view, steps)
        ballots = []
        for seat in signers:
            digest = ballot_digest(self.parts.domain, window, seat, PROOF)
            signed = self.sender(f"voter{seat}").account.unsafe_sign_hash(digest)
            ballots.append(Ballot(seat, PROOF, bytes(signed.signature)))
        return task.submission(window, ballots, [])

    def settle(self, task, count=1, script=agree, signers=None):
        return self.sender("relay").send(self.window(task, count, script, signers))

    def vote(self, task, seat, number=1, right=True):
        view, kind = task.view(), task.kind(self.session.store)
        move = best_move(view.state)
        move = move if right else _other_move(kind, view.step, view.state, move)
        after = kind.next_state(view.step, view.state, move)
        return self.sender(f"voter{seat}").send(task.vote(view, number, move, after, PROOF))

    def renew(self, task):
        for seat, voter in enumerate(task.view().voters):
            if voter:
                self.send(f"voter{seat}", self.parts.capabilities, "renew", task.id)


def _other_move(kind, step, state, right):
    moves = (bytes((1, source, target)) for source in range(3) for target in range(3))
    return next(move for move in moves if move != right and kind.next_state(step, state, move))
