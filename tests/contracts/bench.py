"""One deployment, the people around it, and its tasks as a relay or a seat would drive them."""

from typing import NamedTuple

import rlp
from coincurve import PrivateKey

from tests.contracts.anvil import GAS, Deployed
from vagusmaker.chain.abi import checksummed
from vagusmaker.chain.artifacts import VERSION
from vagusmaker.chain.deployment import NOBODY, PARTS, SYSTEM
from vagusmaker.chain.task import Status, Terms
from vagusmaker.protocol.answers import NO_ANSWER, WORD, keccak, to_word
from vagusmaker.protocol.rule import MAX_SEATS, ONE, Rule
from vagusmaker.protocol.settlement import first_confirmation
from vagusmaker.protocol.window import (
    ABSENT,
    ABSTAINED,
    Ballot,
    StepVotes,
    Window,
    ballot_digest,
    domain_separator,
    pack_steps,
)

KEYS = {}


def address_of(public_key):
    return checksummed("0x" + keccak(public_key.format(compressed=False)[1:])[-20:].hex())


def _person(name):
    key = PrivateKey(keccak(name.encode()))
    KEYS[address_of(key.public_key)] = key
    return address_of(key.public_key)


DEPLOYER, GOVERNOR, GUARDIAN, ORACLE = map(_person, ["deployer", "governor", "guardian", "oracle"])
SPONSOR, RELAY, STRANGER = map(_person, ["sponsor", "relay", "stranger"])
VOTERS = [_person(f"voter {number}") for number in range(MAX_SEATS + 1)]
# Someone in each role. None of them may speak as one of the contracts.
OUTSIDERS = [DEPLOYER, GOVERNOR, GUARDIAN, ORACLE, SPONSOR, RELAY, STRANGER, VOTERS[0]]
PROOF = keccak(b"evidence")
FUNDS = 10**30
STALL_TIME = 600
# The two legal first moves of Hanoi, and one that takes a disk from under another.
MOVE, OTHER_MOVE, ILLEGAL_MOVE = bytes([1, 0, 2]), bytes([1, 0, 1]), bytes([2, 0, 1])


def deploy_all(anvil, predecessor=NOBODY):
    """The name and address of each contract on a bench."""
    for person in KEYS:
        anvil.fund(person)
    first = int(anvil.request("eth_getTransactionCount", DEPLOYER, "latest"), 16)
    creations = [rlp.encode([bytes.fromhex(DEPLOYER[2:]), first + offset]) for offset in range(len(PARTS))]
    wiring = [keccak(creation)[-20:] for creation in creations]
    contracts = {}
    for part, name in PARTS.items():
        extras = {"manager": [predecessor], "ans": [GOVERNOR, GUARDIAN, ORACLE]}.get(part, [])
        contracts[part] = name, anvil.deploy(DEPLOYER, name, wiring, *extras)
    others = {"token": "TestUSDC", "hanoi": "HanoiRules", "open_rules": "OpenRules", "reader": "Reader"}
    contracts |= {part: (name, anvil.deploy(DEPLOYER, name)) for part, name in others.items()}
    bench = Bench(anvil, contracts)
    bench.fund(bench.token, SPONSOR)
    anvil.fund(bench.manager.address)
    return contracts


class View(NamedTuple):
    status: Status
    epoch: int
    attempt: int
    step: int
    state: bytes
    voters: list
    weights: list


class Bench:
    """Has each contract as an attribute: those of `PARTS`, and token, hanoi, open_rules and reader."""

    def __init__(self, anvil, contracts):
        self.anvil = anvil
        for part, (name, address) in contracts.items():
            setattr(self, part, Deployed(self, name, address))
        self.domain = domain_separator(anvil.chain_id, self.voter.address, VERSION)

    def transact(self, contract, function, args, sender, gas):
        return self.anvil.transact(sender, contract.address, contract.calldata(function, *args), gas)

    def deploy(self, name, *args):
        return Deployed(self, name, self.anvil.deploy(DEPLOYER, name, *args))

    def fund(self, token, sponsor):
        token.mint(sponsor, FUNDS, by=sponsor)
        token.approve(self.manager.address, FUNDS, by=sponsor)

    def post(self, scope, vti):
        return self.ans.postReading(scope, vti, self.anvil.block, PROOF, by=ORACLE)

    def skip(self, seconds):
        """Lets time pass with the oracle alive, so that the brake stays off."""
        self.anvil.skip(seconds)
        self.post(SYSTEM, 0)

    def give_past(self, voter, right, wrong):
        """Gives a voter a past, by speaking as the manager."""
        return self.reputation.record(0, [voter], [right], [wrong], by=self.manager.address)

    def create(self, seats=3, *, relay=RELAY, by=SPONSOR, **options):
        """`seats` is a number, or the voters. The `options` are those of `terms`."""
        terms, rule = self.terms(**options)
        voters = VOTERS[:seats] if isinstance(seats, int) else seats
        receipt = self.manager.createTask(terms, rule, relay or NOBODY, voters, by=by)
        return Task(self, receipt, terms, rule)

    def terms(self, *, lead=2 * ONE, k=ONE, max_rounds=3, independent=False, disks=None, steps=10, **terms):
        """The terms and the rule of a task under the open rules or, with `disks`, Hanoi's."""
        defaults = Terms(
            token=self.token.address,
            steps=steps,
            relay_share=ONE // 10,
            bounty=1000 * steps,
            stall_time=STALL_TIME,
            error_rate=100_000,
            max_undecided=0,
            rules=(self.hanoi if disks else self.open_rules).address,
            params=(disks or steps << 8 | independent).to_bytes(WORD),
            spec=PROOF,
        )
        return defaults._replace(**terms), Rule(lead, k, max_rounds, independent)

    def view(self, task_id):
        progress, state = self.manager.progressOf(task_id)
        voters = [None if voter == NOBODY else voter for voter in self.manager.votersOf(task_id)]
        weights = list(self.manager.weightsOf(task_id))
        return View(progress.status, progress.epoch, progress.attempt, progress.step, state, voters, weights)

    def next_state(self, task_id, word):
        view = self.view(task_id)
        return self.validator.checkAnswer(task_id, view.step, view.state, word).next_state

    def owed(self, account, token=None):
        return self.manager.claimable((token or self.token).address, account)


class Task:
    def __init__(self, bench, receipt, terms, rule):
        self.bench = bench
        self.created = receipt
        self.id = receipt.events("TaskCreated")[0].task_id
        self.terms = terms
        self.rule = rule
        self.terms_hash = self.stored.terms_hash

    @property
    def view(self):
        return self.bench.view(self.id)

    @property
    def stored(self):
        return self.bench.manager.getTask(self.id)

    @property
    def seats(self):
        return [seat for seat, voter in enumerate(self.view.voters) if voter]

    def window(self, steps, questions=(), last=False):
        view = self.view
        position = (self.id, view.epoch, view.attempt, view.step, view.state)
        return Window(*position, *pack_steps(steps), self.terms_hash, b"".join(questions), last)

    def ballots(self, window, signers=None, domain=None):
        voters = self.view.voters
        signers = [seat for seat, voter in enumerate(voters) if voter] if signers is None else signers
        return [sign(voters[seat], domain or self.bench.domain, window, seat) for seat in signers]

    def send(self, window, ballots=None, texts=(), by=RELAY, gas=GAS):
        ballots = self.ballots(window) if ballots is None else ballots
        return self.bench.voter.submitWindow(window, ballots, texts, by=by, gas=gas)

    def submit(self, steps, signers=None, texts=(), questions=(), last=False):
        window = self.window(steps, questions, last)
        return self.send(window, self.ballots(window, signers), texts)

    @property
    def abstention(self):
        """A step on which every seat abstains until it is over."""
        return self.step(*[[ABSTAINED] * len(self.view.voters)] * self.rule.max_rounds)

    def split(self):
        return self.submit([self.abstention])

    def step(self, *rounds, illegal=()):
        """The step that these rounds make, each with an answer, ABSTAINED or ABSENT for every seat."""
        words = [[turn and to_word(turn) for turn in turns] for turns in rounds]
        count, answer = first_confirmation(self.rule, self.view.weights, words, [*map(to_word, illegal)])
        return StepVotes.from_rounds(words[:count], answer, self.seats)

    def vote(self, seat, answer, number=1, *, by=None, gas=GAS, **changes):
        """A direct vote. `changes` replace its fields."""
        view = self.view
        fields = {"task_id": self.id, "epoch": view.epoch, "step": view.step, "state": view.state}
        fields |= {"round": number, "answer": answer, "next_state": NO_ANSWER, "proof": PROOF}
        fields |= {"terms_hash": self.terms_hash} | changes
        if answer and "next_state" not in changes:
            fields["next_state"] = self.bench.next_state(self.id, to_word(answer))
        return self.bench.direct.vote(tuple(fields.values()), by=by or view.voters[seat], gas=gas)

    def conclude(self, by, gas=GAS):
        view = self.view
        return self.bench.direct.conclude(
            self.id, view.epoch, view.step, view.state, self.terms_hash, by=by, gas=gas
        )


def sign(voter, domain, window, seat, proof=PROOF):
    signature = KEYS[voter].sign_recoverable(ballot_digest(domain, window, seat, proof), None)
    return Ballot(seat, proof, signature[:64] + bytes([27 + signature[64]]))


def turns_of(letters):
    """One round of one-letter answers, in which "-" abstains and "." is absent."""
    return [{"-": ABSTAINED, ".": ABSENT}.get(letter, to_word(letter.encode())) for letter in letters]


def agreed(*answers, rounds=1):
    """Steps on which every signer gives the same answer."""
    return [StepVotes(rounds, to_word(answer)) for answer in answers]
