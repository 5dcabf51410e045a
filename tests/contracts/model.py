"""What the contracts should do, in terms of the Python protocol.

Each public method is a transaction. It takes the sender and the contract's arguments, and raises `Reverted`
before it changes anything.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from enum import IntEnum
from fractions import Fraction

import eth_abi
from coincurve import PublicKey

from tests.contracts.bench import GOVERNOR, GUARDIAN, ORACLE, address_of
from vagusmaker.chain.deployment import NOBODY, SYSTEM
from vagusmaker.chain.errors import Reverted
from vagusmaker.chain.task import CANCEL_GRACE, MAX_GRACE_DELAY, Safety, Status, Terms
from vagusmaker.kinds.hanoi import Hanoi
from vagusmaker.protocol import brake, reputation
from vagusmaker.protocol.answers import NO_ANSWER, is_hashed, is_votable, keccak, to_word
from vagusmaker.protocol.merkle import StepTree, leaf_of
from vagusmaker.protocol.rule import MAX_SEATS, Rule
from vagusmaker.protocol.settlement import check_questions, divide_pay, tally_steps, verdict_of
from vagusmaker.protocol.window import (
    ABSENT,
    InvalidWindow,
    StepVotes,
    ballot_digest,
    unpack_steps,
)

DWELL = 60
ORACLE_SILENCE = 300
Phase = IntEnum("Phase", "ENDED SHUT_DOWN SPLIT PAUSED UNSTAFFED DIRECT RELAYED", start=0)
TERMS = "(address,uint64,uint16,uint128,uint32,uint32,uint16,address,bytes32,bytes32,uint8,bool,bool,bool)"


def require(condition, error):
    if not condition:
        raise Reverted(error)


class OpenRules:
    def __init__(self, params):
        self._steps, self.independent = params >> 8, params & 1

    def start(self):
        return NO_ANSWER

    def next_state(self, step, state, answer):
        return state if self.independent else answer

    def is_goal(self, steps_done, state):
        return steps_done == self._steps


@dataclass
class Tone:
    state: Safety = Safety.SAFE
    peak: int = 0
    by_guardian: bool = False
    paused_at: int = 0
    resumed_at: int = 0


@dataclass
class TaskModel:
    id: int
    sponsor: str
    terms: Terms
    rule: Rule
    independent: bool
    rules: Hanoi | OpenRules
    state: bytes
    unspent: int
    terms_hash: bytes
    status: Status = Status.OPEN
    relay: str | None = None
    step: int = 0
    epoch: int = 0
    attempt: int = 0
    moved_at: int = 0
    closes_at: int = 0
    refunded: int = 0
    voters: list = field(default_factory=list)
    weights: list = field(default_factory=list)
    expiry: dict = field(default_factory=dict)
    tree: StepTree = field(default_factory=StepTree)
    # The direct votes on the open step, when the last came, and when the step first waited for outstanding turns.
    rounds: list = field(default_factory=list)
    voted_at: int = 0
    waiting_since: int = 0
    # The seconds since it was cancelled in which it was paused, up to the last change of any safety state.
    grace_lost: int = 0
    grace_counted_at: int = 0
    # The votes that reputation has yet to count, by voter, and the settlements that they come from.
    right: Counter = field(default_factory=Counter)
    wrong: Counter = field(default_factory=Counter)
    held: int = 0
    # Who has been red-flagged, and the share of the roster's weight that this has left.
    flagged: list = field(default_factory=list)
    unharmed: Fraction = Fraction(1)

    @property
    def staffed(self):
        return sum(map(bool, self.voters)) >= self.terms.min_seats

    def illegal_in(self, step, state, answers):
        return {word for word in answers if word and self.rules.next_state(step, state, word) is None}

    def turns_taken(self, seat):
        return sum(turns[seat] is not ABSENT for turns in self.rounds)


class Model:
    def __init__(self, bench):
        self._bench = bench
        self.tasks = {}
        self.tones = defaultdict(Tone)
        self.heartbeat = bench.ans.toneOf(SYSTEM).read_at
        self.oracles = {ORACLE}
        self.standings = defaultdict(reputation.Standing)
        self.claimable = Counter()
        # What has happened so far, to show which states a run has reached.
        self.seen = Counter()

    @property
    def now(self):
        return self._bench.anvil.now

    # ---- MicroTaskManager

    def create_task(self, sender, terms, rule, relay, voters):
        self._require_alive(SYSTEM)
        self._require_room([], voters)
        params = int.from_bytes(terms.params)
        rules = Hanoi(params) if terms.rules == self._bench.hanoi.address else OpenRules(params)
        task_id = len(self.tasks) + 1
        require(relay != NOBODY or not terms.open_ended, "DirectNotAllowed")
        hashed = keccak(
            eth_abi.encode(["address", TERMS, "(uint32,uint32,uint16,bool)"], [sender, terms, rule])
        )
        task = TaskModel(
            task_id, sender, terms, Rule(*rule), rule[3], rules, rules.start(), terms.bounty, hashed
        )
        task.relay, task.moved_at = None if relay == NOBODY else relay, self.now
        self.tasks[task_id] = task
        self._admit(task, voters)

    def admit(self, sender, task_id, voters):
        task = self._running(task_id, sender)
        require(voters, "CannotSeat")
        self._admit(task, voters)

    def _admit(self, task, voters):
        self._require_room(task.voters, voters)
        for voter in voters:
            if None not in task.voters:
                task.voters.append(None)
            task.voters[task.voters.index(None)] = voter
            self._grant(task, voter)
            if sum(map(bool, task.voters)) == task.terms.min_seats:
                task.moved_at = self.now
        self._advance_epoch(task)

    def evict(self, sender, task_id, voter):
        self._unseat(self._running(task_id, sender), voter)

    def leave_seat(self, sender, task_id):
        self._unseat(self._running(task_id), sender)

    def set_relay(self, sender, task_id, relay):
        task = self._running(task_id, sender)
        require(relay != NOBODY or not task.terms.open_ended, "DirectNotAllowed")
        self._set_relay(task, None if relay == NOBODY else relay)

    def switch_to_direct(self, sender, task_id):
        task = self.tasks[task_id]
        require(self.phase(task) not in (Phase.ENDED, Phase.SPLIT), "TaskNotOpen")
        self._require_voting(task, direct=False)
        require(task.terms.seats_may_go_direct, "DirectNotAllowed")
        self._seat_of(task, sender)
        idle_since = max(task.moved_at, self._resumed_at(task))
        require(self.now >= idle_since + task.terms.stall_time // 2, "RelayNotSilent")
        self._set_relay(task, None)

    def resolve(self, sender, task_id, step, answer):
        task = self._split(sender, task_id, step)
        require(is_votable(answer), "AnswerNotVotable")
        state = task.rules.next_state(step, task.state, to_word(answer))
        require(state, "IllegalAnswer")
        task.status = Status.OPEN
        self._advance(task, [leaf_of(to_word(answer), resolved=True)], state)

    def reopen(self, sender, task_id, step):
        task = self._split(sender, task_id, step)
        task.status, task.attempt, task.moved_at = Status.OPEN, task.attempt + 1, self.now
        self._advance_epoch(task)

    def cancel(self, sender, task_id):
        task = self._running(task_id, sender, GOVERNOR)
        require(not task.closes_at, "AlreadyCancelled")
        task.closes_at, task.grace_lost, task.grace_counted_at = self.now + CANCEL_GRACE, 0, self.now

    def close(self, sender, task_id):
        task = self.tasks[task_id]
        require(not task.status.ended, "WrongStatus")
        is_shut_down = self.safety(task_id) == Safety.SHUTDOWN
        is_over = task.closes_at and (not task.staffed or self.grace_ends_at(task) <= self.now)
        require(is_shut_down or is_over, "CannotCloseYet")
        self.seen["graces delayed by a pause"] += self.grace_ends_at(task) > task.closes_at
        self._end(task, Status.SHUTDOWN if is_shut_down else Status.CANCELLED)

    def set_periphery(self, sender, label, address):
        require(sender == GOVERNOR, "Unauthorized")

    def claim(self, sender, token, to):
        require(self.claimable[sender], "NothingToClaim")
        self.claimable[sender] = 0

    # ---- ReputationWeightedVoter and DirectVoting

    def submit_window(self, sender, window, ballots, texts):
        task = self._current(
            window.task_id, window.epoch, window.first_step, window.state, window.terms_hash, False
        )
        require(window.attempt == task.attempt, "Stale")
        require(sender == task.relay, "Unauthorized")
        signers = self._signers(task, window, ballots)
        try:
            steps = unpack_steps(window)
            state, illegal = self._play(task, steps)
            outcome = tally_steps(task.rule, task.independent, task.weights, signers, steps, illegal)
        except InvalidWindow:
            raise Reverted("InvalidWindow") from None
        hashed = [step.answer for step in steps if is_hashed(step.answer)]
        require(hashed == [to_word(text) for text in texts[: len(hashed)]], "MissingText")
        try:
            has_majority = 2 * sum(task.weights[seat] for seat in signers) > sum(task.weights)
            check_questions(window, task.terms.open_ended, has_majority, outcome)
        except InvalidWindow:
            raise Reverted("InvalidWindow") from None

        flagged = [(task.voters[seat], task.weights[seat]) for seat in outcome.flagged]
        total = sum(task.weights)
        if outcome.decided or outcome.split or window.last:
            self._settle(task, outcome, steps, state, window)
        for voter, weight in flagged:
            self._flag(task, voter, weight, total)
            total -= weight

    def vote(self, sender, turn):
        task_id, epoch, step, state, number, answer, next_state, _, terms_hash = turn
        task = self._current(task_id, epoch, step, state, terms_hash, True)
        seat = self._seat_of(task, sender)
        require(1 <= number <= task.rule.max_rounds, "RoundOutOfRange")
        require(not answer or is_votable(answer), "AnswerNotVotable")
        require(number == task.turns_taken(seat) + 1, "NotSeatsTurn")
        if answer and task.rules.next_state(step, state, to_word(answer)) != next_state:
            self._flag(task, sender, task.weights[seat], sum(task.weights))
            return

        rounds = [turns.copy() for turns in task.rounds]
        rounds += [[ABSENT] * len(task.voters)] * (number - len(rounds))
        rounds[number - 1][seat] = answer and to_word(answer)
        verdict = verdict_of(task.rule, task.weights, rounds)
        if verdict and not verdict.waits:
            self._settle_votes(task, rounds, verdict)
        else:
            earlier = task.waiting_since if task.rounds else 0
            task.rounds, task.voted_at = rounds, self.now
            task.waiting_since = earlier or (self.now if verdict else 0)

    def conclude(self, sender, task_id, epoch, step, state, terms_hash):
        task = self._current(task_id, epoch, step, state, terms_hash, True)
        self._seat_of(task, sender)
        require(0 < self.due_at(task)[0] <= self.now, "NotDueYet")
        verdict = verdict_of(task.rule, task.weights, task.rounds)
        self._settle_votes(task, task.rounds, verdict)
        self.seen["direct steps confirmed after their deadline"] += verdict.answer != NO_ANSWER

    # ---- CapabilityIssuer, AfferentInbox and ANSState

    def renew(self, sender, task_id):
        self._require_alive(task_id)
        require(sender in self.tasks[task_id].voters, "NoCapability")
        self._grant(self.tasks[task_id], sender)

    def report(self, sender, task_id, evidence):
        self._seat_of(self.tasks[task_id], sender)

    def post_reading(self, sender, scope, vti, block, evidence):
        require(sender in self.oracles, "NotOracle")
        self._require_alive(scope)
        tone = self.tones[scope]
        tone.peak = brake.held_peak(tone.peak, vti)
        if scope == SYSTEM:
            self.heartbeat = self.now
        if vti >= brake.DANGER and tone.state == Safety.SAFE:
            self._count_grace()
            tone.state, tone.paused_at = Safety.DANGER, self.now

    def pause(self, sender, scope):
        require(sender in (GUARDIAN, GOVERNOR), "Unauthorized")
        self._require_alive(scope)
        tone = self.tones[scope]
        require(not tone.by_guardian, "Paused")
        self._count_grace()
        tone.state, tone.paused_at, tone.by_guardian = Safety.DANGER, self.now, True

    def resume(self, sender, scope):
        self._require_alive(scope)
        tone = self.tones[scope]
        require(tone.state == Safety.DANGER, "NotPaused")
        sponsor_may = scope != SYSTEM and not tone.by_guardian and sender == self.tasks[scope].sponsor
        require(sponsor_may or sender == GOVERNOR, "Unauthorized")
        require(self.now >= tone.paused_at + DWELL, "StillDwelling")
        self._count_grace()
        self.tones[scope] = Tone(resumed_at=self.now)

    def shut_down(self, sender, scope):
        require(sender == GOVERNOR, "Unauthorized")
        self._require_alive(scope)
        self.tones[scope].state = Safety.SHUTDOWN

    def grant_role(self, sender, oracle_role, account):
        require(sender == GOVERNOR, "AccessControlUnauthorizedAccount")
        self.oracles.add(account)

    def revoke_role(self, sender, oracle_role, account):
        require(sender == GOVERNOR, "AccessControlUnauthorizedAccount")
        self.oracles.discard(account)

    # ---- What only the contracts may call

    def _refuse(self, sender, *args):
        raise Reverted("Unauthorized")

    settle = unseat_flagged = void_votes = record = slash = issue = revoke = fire = _refuse
    add_tallied = add_resolved = _refuse

    # ---- Views

    def safety(self, task_id):
        return max(self.tones[task_id].state, self.tones[SYSTEM].state)

    def phase(self, task):
        safety = self.safety(task.id)
        applies = [task.status.ended, safety == Safety.SHUTDOWN, task.status == Status.SPLIT]
        applies += [safety == Safety.DANGER, not task.staffed, not task.relay, True]
        return Phase(applies.index(True))

    def grace_ends_at(self, task):
        if not task.closes_at or self.phase(task) <= Phase.SPLIT:
            return task.closes_at
        end, latest = task.closes_at + self._grace_lost(task), task.closes_at + MAX_GRACE_DELAY
        return latest if self.phase(task) == Phase.PAUSED and end > self.now else min(end, latest)

    def due_at(self, task):
        """The time, and the rounds that count."""
        if not (verdict := task.rounds and verdict_of(task.rule, task.weights, task.rounds)):
            return 0, 0
        stall_time, resumed_at = task.terms.stall_time, self._resumed_at(task)
        voted_at, waiting_since = max(task.voted_at, resumed_at), max(task.waiting_since, resumed_at)
        return min(voted_at + stall_time // 5, waiting_since + stall_time * 3 // 4), verdict.rounds

    def _resumed_at(self, task):
        return max(self.tones[task.id].resumed_at, self.tones[SYSTEM].resumed_at)

    def _grace_lost(self, task):
        return task.grace_lost + (self.now - task.grace_counted_at) * (self.safety(task.id) != Safety.SAFE)

    def allowance(self, task_id):
        """As it would be if nothing were paused, and the least if something is."""
        if self.safety(task_id) != Safety.SAFE or self.now > self.heartbeat + ORACLE_SILENCE:
            return brake.LEAST
        return brake.allowance(max(self.tones[task_id].peak, self.tones[SYSTEM].peak))

    # ---- Checks

    def _require_alive(self, scope):
        require(self.safety(scope) != Safety.SHUTDOWN, "ShutDown")

    def _require_safe(self, task_id):
        self._require_alive(task_id)
        require(self.safety(task_id) == Safety.SAFE, "Paused")

    def _require_room(self, seated, voters):
        seated = [voter for voter in seated if voter]
        for voter in voters:
            require(voter != NOBODY and voter not in seated, "CannotSeat")
            require(len(seated) < MAX_SEATS, "RosterFull")
            seated.append(voter)

    def _running(self, task_id, sender=None, deputy=None):
        """With `sender`, it must be the sponsor or `deputy`."""
        task = self.tasks[task_id]
        require(not task.status.ended, "WrongStatus")
        self._require_alive(task_id)
        require(sender is None or sender in (task.sponsor, deputy), "Unauthorized")
        return task

    def _split(self, sender, task_id, step):
        task = self._running(task_id, sender, GOVERNOR)
        require(task.status == Status.SPLIT, "WrongStatus")
        require(task.step == step, "WrongStep")
        return task

    def _current(self, task_id, epoch, step, state, terms_hash, direct):
        task = self.tasks[task_id]
        require(terms_hash == task.terms_hash, "WrongTerms")
        require(task.status == Status.OPEN, "TaskNotOpen")
        require((epoch, step, state) == (task.epoch, task.step, task.state), "Stale")
        self._require_voting(task, direct)
        return task

    def _require_voting(self, task, direct):
        self._require_safe(task.id)
        require(task.staffed, "TooFewSeats")
        require(direct == (task.relay is None), "WrongMode")

    def _seat_of(self, task, voter):
        self._require_alive(task.id)
        require(voter in task.voters, "NoCapability")
        require(self.now < task.expiry[voter], "CapabilityExpired")
        return task.voters.index(voter)

    def _signers(self, task, window, ballots):
        signers = []
        for seat, proof, signature in ballots:
            digest = ballot_digest(self._bench.domain, window, seat, proof)
            key = PublicKey.from_signature_and_message(
                signature[:64] + bytes([signature[64] - 27]), digest, None
            )
            require(seat > max(signers, default=-1), "BadBallot")
            require(self._seat_of(task, address_of(key)) == seat, "BadBallot")
            signers.append(seat)
        return signers

    def _play(self, task, steps):
        """The state after the steps, and the illegal answers of the last."""
        state, illegal = task.state, set()
        for number, step in enumerate(steps, task.step):
            if illegal:
                raise InvalidWindow("the window goes on after an illegal answer")
            illegal = task.illegal_in(number, state, {turn for _, _, turn in step.dissents})
            if step.answer != NO_ANSWER and not (state := task.rules.next_state(number, state, step.answer)):
                raise InvalidWindow("the shared answer is illegal")
        return state, illegal

    # ---- Effects

    def _count_grace(self):
        for task in self.tasks.values():
            task.grace_lost, task.grace_counted_at = self._grace_lost(task), self.now

    def _settle_votes(self, task, rounds, verdict):
        seats = [seat for seat, voter in enumerate(task.voters) if voter]
        steps = [StepVotes.from_rounds(rounds[: verdict.rounds], verdict.answer, seats)]
        outcome = tally_steps(task.rule, task.independent, task.weights, seats, steps)
        self._settle(task, outcome, steps, self._play(task, steps)[0])

    def _settle(self, task, outcome, steps, state, window=None):
        require(task.step + outcome.decided + outcome.split <= task.terms.steps, "PastLastStep")
        allowance = self.allowance(task.id)
        require(outcome.decided <= brake.max_steps(allowance), "WindowTooLarge")
        require(self.now >= task.moved_at + brake.gap(allowance), "TooSoon")

        mode = "relayed" if task.relay else "direct"
        self.seen[f"{mode} steps confirmed"] += outcome.confirmed
        self.seen[f"{mode} steps undecided"] += outcome.decided - outcome.confirmed
        self.seen[f"{mode} splits"] += outcome.split
        self.seen["settlements with unequal weights"] += len(set(task.weights) - {0}) > 1
        self.seen["settlements with an empty seat"] += None in task.voters
        self.seen["settlements under the brake"] += allowance < brake.FULL
        self.seen["hashed answers confirmed"] += sum(is_hashed(step.answer) for step in steps)
        decided = steps[: outcome.decided]
        given_up = [
            step for step in decided if step.answer == NO_ANSWER and step.rounds < task.rule.max_rounds
        ]
        self.seen[f"{mode} steps given up early"] += len(given_up)
        self.seen[f"{mode} settlements that pay for undecided steps"] += any(outcome.parts)
        self.seen["open-ended steps"] += outcome.decided * task.terms.open_ended
        self._pay(task, outcome)
        if outcome.confirmed:
            self._reward(task, outcome)
        leaves = [
            leaf_of(step.answer, window.question(i) if window else b"") for i, step in enumerate(decided)
        ]
        self._advance(task, leaves, state, last=bool(window and window.last))
        if outcome.split and task.status == Status.OPEN:
            task.status = Status.SPLIT

    def _pay(self, task, outcome):
        terms = task.terms
        relay_pay, pay = divide_pay(
            terms.bounty, terms.steps, terms.relay_share if task.relay else 0, outcome
        )
        for account, amount in [(task.relay, relay_pay), *zip(task.voters, pay, strict=True)]:
            if amount:
                self.claimable[account] += amount
                task.unspent -= amount

    def _reward(self, task, outcome):
        task.right.update(dict(zip(task.voters, outcome.right, strict=True)))
        task.wrong.update(dict(zip(task.voters, outcome.wrong, strict=True)))
        task.held += 1
        if not task.relay and task.held < reputation.HELD_STEPS:
            return
        self.seen["full runs of direct steps"] += not task.relay
        fallen = self._drop(task, self._count_held(task))
        task.epoch += bool(fallen)
        self._refresh_weights(task)

    def _drop(self, task, fallen):
        for voter in fallen:
            self.seen["seats lost to low reputation"] += 1
            task.voters[task.voters.index(voter)] = None
        return fallen

    def _count_held(self, task):
        fallen = []
        for voter in task.right + task.wrong:
            before, wrong = self.standings[voter], task.wrong[voter]
            after = self.standings[voter] = reputation.after_votes(before, task.right[voter], wrong, self.now)
            self.seen["caps raised"] += after.cap > before.cap
            if reputation.loses_seat(before.points, after.points, wrong):
                fallen.append(voter)
        task.right, task.wrong, task.held = Counter(), Counter(), 0
        return fallen

    def _advance(self, task, leaves, state, last=False):
        task.tree.append(leaves)
        task.step, task.state, task.moved_at, task.rounds = task.step + len(leaves), state, self.now, []
        self.seen["last windows"] += last
        if last if task.terms.open_ended else task.rules.is_goal(task.step, state):
            self._end(task, Status.COMPLETED)
        elif task.step == task.terms.steps:
            self._end(task, Status.FAILED)

    def _end(self, task, status):
        self.seen[f"tasks {status.name.lower()}"] += 1
        self._count_held(task)
        task.rounds = []
        self.claimable[task.sponsor] += task.unspent
        task.status, task.unspent, task.refunded = status, 0, task.unspent

    def _flag(self, task, voter, weight, total):
        self.seen[f"{'relayed' if task.relay else 'direct'} red flags"] += 1
        task.flagged.append(voter)
        task.unharmed *= Fraction(total - weight, total)
        if voter in task.voters:
            self._unseat(task, voter)
        self.standings[voter] = reputation.after_red_flag(self.standings[voter])
        if len(set(task.flagged)) >= 2 and task.unharmed <= Fraction(2, 3):
            self.seen["shutdowns by the reflex"] += self.safety(task.id) != Safety.SHUTDOWN
            self.tones[task.id].state = Safety.SHUTDOWN

    def _grant(self, task, voter):
        task.expiry[voter] = self.now + brake.capability_lifetime(self.allowance(task.id))

    def _unseat(self, task, voter):
        require(voter in task.voters, "NotSeated")
        self._drop(task, set(self._count_held(task)) - {voter})
        task.voters[task.voters.index(voter)] = None
        self._advance_epoch(task)

    def _set_relay(self, task, relay):
        task.relay, task.moved_at = relay, self.now
        self._drop(task, self._count_held(task))
        self._advance_epoch(task)

    def _advance_epoch(self, task):
        task.epoch, task.rounds = task.epoch + 1, []
        self._refresh_weights(task)

    def _refresh_weights(self, task):
        task.weights = reputation.roster_weights(
            [voter and self.standings[voter].points for voter in task.voters], task.terms.equal_weights
        )
        seated = [weight for weight in task.weights if weight]
        self.seen["weights held to a third"] += len(seated) > 3 and 3 * max(seated) > sum(seated) - 3
