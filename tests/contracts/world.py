"""Several tasks at once, and everyone who might act on them, at random. All seats are simulated."""

import random

from tests.contracts import crowd
from tests.contracts.bench import (
    GOVERNOR,
    GUARDIAN,
    ORACLE,
    PROOF,
    RELAY,
    SPONSOR,
    STALL_TIME,
    STRANGER,
    VOTERS,
    sign,
)
from tests.contracts.crowd import Habits
from vagusmaker.chain.deployment import NOBODY, SYSTEM
from vagusmaker.chain.task import Safety, Status
from vagusmaker.protocol.answers import NO_ANSWER, keccak, to_word
from vagusmaker.protocol.reputation import DAY
from vagusmaker.protocol.rule import ONE
from vagusmaker.protocol.window import ABSENT, StepVotes

HONEST = Habits(wrong=0.1, abstains=0.03)
LYING = Habits(wrong=0.9)
OFTEN_ABSENT = Habits(wrong=0.1, absent=0.5)
CHEATING = Habits(wrong=0.1, cheats=0.15)
HABITS = dict(zip(VOTERS, [*[HONEST] * 5, LYING, OFTEN_ABSENT, CHEATING, CHEATING], strict=False))
# The second sponsor holds seats too, and the second relay censors.
SPONSORS = [SPONSOR, VOTERS[0]]
CENSOR = VOTERS[-1]
EVERYONE = [*HABITS, SPONSOR, RELAY, CENSOR, STRANGER, GOVERNOR, GUARDIAN, ORACLE]
MOST_AT_ONCE = 3
ORACLE_ROLE = keccak(b"ORACLE_ROLE")


class NothingToDo(Exception):
    """No task suits the action."""


class World:
    """Each method in `ODDS` is an action, and sends one transaction or moves the clock."""

    def __init__(self, twin, rng):
        self.twin, self.model, self.rng = twin, twin.model, rng
        self.tasks = {}
        # What has been sent, for replaying.
        self.sent = []
        self.last_vote = None
        twin.fund(twin.token, VOTERS[0])
        twin.accounts |= dict.fromkeys(EVERYONE)

    def running(self):
        return [task for task in self.tasks.values() if not task.view.status.ended]

    def _task(self, suits=lambda view: True):
        """Mostly a running task that suits the action, and now and then any at all."""
        tasks = [task for task in self.running() if suits(task.view)]
        if self.rng.random() < (0.06 if tasks else 0.01):
            tasks = [self.tasks[task_id] for task_id in self.twin.watched]
        if not tasks:
            raise NothingToDo
        return self.rng.choice(tasks)

    def _caller(self, *entitled):
        """Mostly someone who may do it."""
        entitled = [account for account in entitled if account]
        return self.rng.choice(entitled if entitled and self.rng.random() < 0.85 else EVERYONE)

    def _takes_votes(self, view):
        return view.status == Status.OPEN and self.model.safety(view.id) == Safety.SAFE and any(view.voters)

    def _live_seats(self, view):
        return [
            seat for seat, voter in enumerate(view.voters) if voter and view.expiry[voter] > self.model.now
        ]

    def _scope(self):
        return SYSTEM if self.rng.random() < 0.15 else self._task().id

    # ---- Sponsors

    def create(self):
        rng = self.rng
        if len(self.running()) >= MOST_AT_ONCE or self.model.safety(SYSTEM) == Safety.SHUTDOWN:
            raise NothingToDo
        relay, seats = rng.choice([RELAY, CENSOR, CENSOR, None, None]), rng.choice([1, 3, 3, 4, 4, 5, 6, 7])
        steps = rng.choice([5, 30, 150]) if relay else rng.choice([2, 5])
        independent = rng.random() < 0.5
        open_ended = independent and rng.random() < (0.4 if relay else 0.03)
        task = self.twin.create(
            rng.sample([*HABITS], seats),
            lead=rng.randint(ONE // 2, min(seats, 3) * ONE),
            k=rng.choice([ONE, ONE, 2 * ONE, 4 * ONE]),
            max_rounds=rng.randint(2, 6) if relay else rng.randint(1, 3),
            independent=independent,
            open_ended=open_ended,
            equal_weights=steps == 30,
            seats_may_go_direct=not open_ended and rng.random() < 0.6,
            relay=relay,
            disks=rng.choice([None, None, 1, 3, 20]),
            steps=steps,
            bounty=rng.choice([steps, rng.randint(steps, 10**4), rng.getrandbits(80) + steps]),
            min_seats=rng.choice([1, 1, 2, 3]),
            relay_share=rng.choice([0, ONE, 500, rng.randint(0, ONE)]),
            by=rng.choice(SPONSORS),
        )
        self.tasks[task.id] = task

    def admit(self):
        task = self._task(lambda view: sum(map(bool, view.voters)) < 5)
        voters = self.rng.sample([*HABITS], self.rng.randint(1, 2))
        self.twin.manager.admit(task.id, voters, by=self._caller(task.view.sponsor))

    def evict(self):
        view = self._task().view
        self.twin.manager.evict(view.id, self._caller(*view.voters), by=self._caller(view.sponsor))

    def set_relay(self):
        view = self._task().view
        self.twin.manager.setRelay(
            view.id, self.rng.choice([RELAY, CENSOR, NOBODY]), by=self._caller(view.sponsor)
        )

    def resolve(self):
        view = self._task(lambda view: view.status == Status.SPLIT).view
        legal, illegal = crowd.choices(self.rng, view, view.state)
        answer, step = self.rng.choice(legal + illegal[:1]), view.step + (self.rng.random() < 0.1)
        self.twin.manager.resolve(view.id, step, answer, by=self._caller(view.sponsor, GOVERNOR))

    def reopen(self):
        view = self._task(lambda view: view.status == Status.SPLIT).view
        self.twin.manager.reopen(view.id, view.step, by=self._caller(view.sponsor, GOVERNOR))

    def cancel(self):
        view = self._task().view
        self.twin.manager.cancel(view.id, by=self._caller(view.sponsor, GOVERNOR))

    # ---- Relays

    def window(self):
        rng = self.rng
        task = self._task(lambda view: view.relay and self._takes_votes(view))
        view = task.view
        if not any(view.voters):
            raise NothingToDo
        signers, habits = self._live_seats(view) if rng.random() < 0.95 else task.seats, HABITS
        if view.relay == CENSOR:
            signers = [seat for seat in signers if rng.random() < 0.85]
            habits = {voter: each._replace(absent=0.15) for voter, each in HABITS.items()}
        steps = crowd.poll(rng, view, habits, signers, rng.choice([1, 3, 10, 150]))
        is_last = rng.random() < (0.25 if view.terms.open_ended else 0.01)
        if is_last and rng.random() < 0.3:
            steps = []
        elif not steps:
            raise NothingToDo
        window = task.window(steps, self._questions(view, len(steps)), is_last)
        if rng.random() < 0.02:
            window = window._replace(terms_hash=PROOF)
        self.sent.append((task, window, task.ballots(window, signers), crowd.texts_of(steps)))
        task.send(*self.sent[-1][1:], by=self._caller(view.relay))

    def _questions(self, view, count):
        """Mostly as many as the task needs."""
        count = count * view.terms.open_ended if self.rng.random() < 0.97 else self.rng.randint(0, count + 1)
        return [self.rng.randbytes(32) for _ in range(count)]

    def old_window(self):
        """One that has landed already, or that was refused and might land now."""
        if not self.sent:
            raise NothingToDo
        task, *arguments = self.rng.choice(self.sent[-3:])
        task.send(*arguments, by=self._caller(task.view.relay))

    def forged_window(self):
        """The relay frames a seat: it changes a turn to an illegal move, and signs for that seat itself."""
        task = self._task(lambda view: view.relay and self._takes_votes(view))
        view, signers = task.view, self._live_seats(task.view)
        if not signers:
            raise NothingToDo
        victim = self.rng.choice(signers)
        window = task.window([StepVotes(1, NO_ANSWER, [(1, victim, to_word(crowd.ILLEGAL_MOVES[0]))])])
        forger = self.rng.choice([account for account in EVERYONE if account != view.voters[victim]])
        ballots = task.ballots(window, signers)
        ballots[signers.index(victim)] = sign(forger, self.twin.domain, window, victim)
        task.send(window, ballots, by=view.relay or RELAY)

    # ---- Seats

    def vote(self):
        rng = self.rng
        task = self._task(lambda view: not view.relay and self._takes_votes(view))
        view = task.view
        seats = self._live_seats(view) if rng.random() < 0.95 else task.seats
        seats = [seat for seat in seats if view.turns_taken(seat) < view.rule.max_rounds]
        # The seat that is often absent mostly comes last, so that the others get to conclude the step.
        if rng.random() < 0.9:
            seats = [seat for seat in seats if HABITS[view.voters[seat]] is not OFTEN_ABSENT]
        if not seats:
            raise NothingToDo
        seat = min(rng.choices(seats, k=2), key=view.turns_taken)
        options = crowd.choices(random.Random(view.step), view, view.state)
        answer = crowd.answer(rng, HABITS[view.voters[seat]], options)
        if answer is ABSENT:
            raise NothingToDo
        next_state = self.twin.next_state(view.id, to_word(answer))
        if HABITS[view.voters[seat]] is CHEATING and rng.random() < 0.1:
            next_state = PROOF
        number = view.turns_taken(seat) + rng.choices([1, 0, 2], [48, 1, 1])[0]
        terms_hash = task.terms_hash if rng.random() < 0.99 else PROOF
        self.last_vote = (
            (view.id, view.epoch, view.step, view.state, number, answer, next_state, PROOF, terms_hash),
            view.voters[seat],
        )
        self.twin.direct.vote(self.last_vote[0], by=view.voters[seat])

    def old_vote(self):
        """The latest again, from its own seat or a stranger."""
        if not self.last_vote:
            raise NothingToDo
        turn, voter = self.last_vote
        self.twin.direct.vote(turn, by=self.rng.choice([voter, voter, STRANGER]))

    def conclude(self):
        task = self._task(lambda view: any(self.model.due_at(view)))
        task.conclude(self._caller(*task.view.voters))

    def switch_to_direct(self):
        view = self._task(lambda view: view.relay and self.model.now > view.moved_at + 60).view
        self.twin.manager.switchToDirect(view.id, by=self._caller(*view.voters))

    def leave_seat(self):
        view = self._task().view
        self.twin.manager.leaveSeat(view.id, by=self._caller(*view.voters))

    def renew(self):
        def lapsed(view):
            return [voter for voter in view.voters if voter and view.expiry[voter] <= self.model.now]

        view = self._task(lapsed).view
        self.twin.capabilities.renew(view.id, by=self._caller(*lapsed(view)))

    def report(self):
        view = self._task().view
        self.twin.inbox.report(view.id, PROOF, by=self._caller(*view.voters))

    # ---- The safety layer

    def heartbeat(self):
        if self.model.now == self.model.heartbeat and not self.model.tones[SYSTEM].peak:
            raise NothingToDo
        self.twin.post(SYSTEM, 0)

    def reading(self):
        vti = self.rng.choice([0, 0, 14, 15, 30, 31, 69, 70, self.rng.randint(0, 100)])
        self.twin.ans.postReading(self._scope(), vti, self.twin.anvil.block, PROOF, by=self._caller(ORACLE))

    def pause(self):
        self.twin.ans.pause(self._scope(), by=self._caller(GUARDIAN, GOVERNOR))

    def resume(self):
        paused = [
            scope for scope in (SYSTEM, *self.twin.watched) if self.model.tones[scope].state == Safety.DANGER
        ]
        scope = self.rng.choice(paused) if paused else self._task(lambda view: False).id
        self.twin.ans.resume(scope, by=self._caller(GOVERNOR, scope and self.tasks[scope].view.sponsor))

    def shut_down(self):
        self.twin.ans.shutDown(self._scope(), by=self._caller(GOVERNOR))

    def change_role(self):
        """The governor makes the guardian an oracle, or takes that back. Anyone else is refused."""
        change = self.rng.choice([self.twin.ans.grantRole, self.twin.ans.revokeRole])
        change(ORACLE_ROLE, GUARDIAN, by=self._caller(GOVERNOR))

    def set_periphery(self):
        self.twin.manager.setPeriphery(PROOF, STRANGER, by=self._caller(GOVERNOR))

    # ---- Anyone

    def close(self):
        task = self._task(lambda view: view.closes_at or self.model.safety(view.id) == Safety.SHUTDOWN)
        self.twin.manager.close(task.id, by=self._caller())

    def claim(self):
        self.twin.manager.claim(self.twin.token.address, STRANGER, by=self._caller(*+self.model.claimable))

    def pose_as_a_contract(self):
        twin, task_id, caller = self.twin, self._task().id, self._caller()
        contract, function, *args = self.rng.choice(
            [
                (
                    twin.manager,
                    "settle",
                    task_id,
                    (1, 1, False, False, [1], [0], [0]),
                    b"\0\1a",
                    1,
                    b"",
                    PROOF,
                ),
                (twin.record, "addTallied", task_id, 0, 1, b"\0\1a", 1, b""),
                (twin.record, "addResolved", task_id, 0, PROOF),
                (twin.manager, "unseatFlagged", task_id, VOTERS[0]),
                (twin.direct, "voidVotes", task_id),
                (twin.reputation, "record", task_id, [caller], [99], [0]),
                (twin.reputation, "slash", task_id, VOTERS[0]),
                (twin.capabilities, "issue", task_id, caller, 0),
                (twin.capabilities, "revoke", task_id, VOTERS[0]),
                (twin.reflex, "fire", task_id, VOTERS[0], 0, PROOF, 1, 3),
                (twin.inbox, "record", task_id, 0, caller, PROOF),
            ]
        )
        getattr(contract, function)(*args, by=caller)

    def wait(self):
        spans = [1, 10, 60, STALL_TIME // 5, STALL_TIME // 2, 600, 3600, DAY]
        self.twin.anvil.skip(self.rng.choices(spans, [6, 20, 12, 10, 5, 3, 1, 1.5])[0])


ODDS = {
    World.create: 30,
    World.admit: 4,
    World.evict: 1,
    World.set_relay: 1.5,
    World.resolve: 15,
    World.reopen: 10,
    World.cancel: 1,
    World.window: 35,
    World.old_window: 2,
    World.forged_window: 1.5,
    World.vote: 60,
    World.old_vote: 1.5,
    World.conclude: 60,
    World.switch_to_direct: 10,
    World.leave_seat: 0.7,
    World.renew: 40,
    World.report: 0.7,
    World.heartbeat: 5,
    World.reading: 2.5,
    World.pause: 0.8,
    World.resume: 8,
    World.shut_down: 0.3,
    World.change_role: 0.7,
    World.set_periphery: 0.5,
    World.close: 4,
    World.claim: 3,
    World.pose_as_a_contract: 1.5,
    World.wait: 10,
}
