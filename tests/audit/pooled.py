"""A deployment with a pool, and tasks that between them do all that a pool logs."""

from tests.audit.world import BOUNTY, RULE, World, moves
from vagusmaker.chain.artifacts import load_artifact
from vagusmaker.chain.contract import Token
from vagusmaker.chain.deployment import SYSTEM
from vagusmaker.chain.offer import Offer
from vagusmaker.chain.pool import ALLOWED_RULES, LABEL, SUMMONS_GAP, SUMMONS_TIME, Settings, deploy_pool
from vagusmaker.chain.sender import Sender
from vagusmaker.keys import dev_account
from vagusmaker.kinds.hanoi import Hanoi

STAKERS = 9
LEAVE_DELAY = 100


class PooledWorld(World):
    def __init__(self, url, folder):
        super().__init__(url, folder)
        self.voters = [Sender(self.chain, dev_account(4 + number)) for number in range(STAKERS)]
        self.token = Token(self.chain, self.usdc.address)
        rules = [self.governor.deploy(load_artifact(name)).address for name in ALLOWED_RULES]
        settings = Settings.usual(self.token)._replace(leave_delay=LEAVE_DELAY)
        self.pool = deploy_pool(self.parts, self.governor, settings, rules)
        self.governor.send(self.parts.manager.call("setPeriphery", LABEL, self.pool.address))
        for number, voter in enumerate(self.voters, 2):
            self.sponsor.send(self.usdc.call("mint", voter.address, number * settings.min_stake))
            self.pool.join(voter, number * settings.min_stake)

    def staker(self, address):
        return next(voter for voter in self.voters if voter.address == address)

    def post(self, kind, seats, payer=None):
        offer = Offer(kind, RULE, self.token, BOUNTY, self.relay.address, [], 0.1, planned_seats=seats)
        self.post_reading(SYSTEM, 0)
        terms = offer.terms(self.pool.rules_for(kind), self.store)
        task = self.pool.post(payer or self.sponsor, offer, terms, "ws://127.0.0.1:1")
        self.kinds[task.id] = kind
        return task

    def decline(self, task, seat=0):
        self.staker(task.view().voters[seat]).send(self.parts.manager.call("leaveSeat", task.id))
        self.pool.tend(self.relay, task.id)


def eventful(world):
    """One staker is passed over. Of the seats, one answers a summons, one ignores it, one leaves and one cheats."""
    pool, hanoi = world.pool, Hanoi(2)
    task = world.post(hanoi, 4)
    assert pool.is_due(task.id)
    passed = world.staker(pool.would_draw(task.id)[1])
    pool.set_away(passed, True)
    present, absent, *_ = pool.draw(world.relay, task.id).drawn
    pool.set_away(passed, False)
    for _ in range(2):
        pool.summon(world.relay, task.id, present)
        pool.attend(world.staker(present), task.id)
        world.chain.skip(SUMMONS_GAP)
    pool.summon(world.relay, task.id, absent)
    world.chain.skip(SUMMONS_TIME)
    pool.tend(world.relay, task.id)
    pool.set_away(world.staker(absent), False)
    world.decline(task, 2)
    world.post_reading(SYSTEM, 0)
    world.window(task, moves(hanoi, illegal=[(0, 3)]))
    pool.tend(world.relay, task.id)
    world.window(task, moves(hanoi))
    pool.tend(world.relay, task.id)
    pool.claim(world.sponsor)
    return task


def untended(world):
    """It has ended, and its refund reaches the pool with that of the next task that is tended."""
    task = world.post(world.rows(2, prompt="{text}"), 3)
    world.pool.draw(world.relay, task.id)
    world.window(task, lambda question, seat: "say yes")
    return task


def no_stakers(world):
    task = world.post(Hanoi(1), STAKERS)
    world.pool.draw(world.relay, task.id)
    world.decline(task)
    return task


def no_replacements(world):
    task = world.post(Hanoi(1), 1)
    world.pool.draw(world.relay, task.id)
    for _ in range(3):
        world.decline(task)
    return task


def no_seed(world):
    """Meanwhile a staker withdraws."""
    task = world.post(Hanoi(1), 1)
    leaver = next(voter for voter in world.voters if not world.pool.staker(voter.address).seats)
    world.pool.leave(leaver)
    world.chain.skip(LEAVE_DELAY)
    world.pool.withdraw(leaver)
    world.chain.request("anvil_mine", [hex(257)])
    world.pool.tend(world.relay, task.id)
    return task


def undrawn(world):
    return world.post(Hanoi(1), 1)


SCENES = (eventful, untended, no_stakers, no_replacements, no_seed, undrawn)
