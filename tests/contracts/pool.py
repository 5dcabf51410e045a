"""A pool on the bench, and the order in which it must draw, worked out with a plain list."""

from eth_abi import encode

from tests.contracts.bench import FUNDS, RELAY, SPONSOR, STRANGER, VOTERS, Bench, Task
from vagusmaker.chain.deployment import NOBODY
from vagusmaker.protocol.answers import keccak

MIN_STAKE, DELAY, SEAT_FEE, LEAST_PAY = 1000, 1800, 7, 10
URL = "wss://relay.example"
STAKERS = VOTERS[:12]


def deploy_pool(bench, token=None, people=(SPONSOR, *STAKERS)):
    """It allows only Hanoi's rules, so that the open ones stand for a stranger's."""
    token = token or bench.token
    settings = (token.address, MIN_STAKE, DELAY, SEAT_FEE, LEAST_PAY, [bench.hanoi.address])
    pool = bench.deploy("Pool", bench.manager.address, settings)
    for person in people:
        fund(token, pool, person)
    return pool


def fund(token, pool, person):
    token.mint(person, FUNDS, by=person)
    token.approve(pool.address, FUNDS, by=person)


class PoolBench(Bench):
    """It also has `pool`."""

    def join(self, *stakes):
        for voter, stake in zip(VOTERS, stakes, strict=False):
            self.pool.join(stake, by=voter)

    def offer(self, seats=3, *, relay=RELAY, by=SPONSOR, block=b"", **options):
        terms, rule = self.terms(min_seats=seats, **options)
        return Task(self, self.pool.post(terms, rule, relay or NOBODY, URL, block, by=by), terms, rule)

    def drawn(self, seats=3, **options):
        task = self.offer(seats, **options)
        self.anvil.mine(1)
        self.tend(task)
        return task

    def tend(self, task):
        return self.pool.tend(task.id, by=STRANGER)

    def order(self, task, stakes):
        """All of `stakes`, which are in the order of joining, as the task's seed orders them."""
        block = self.anvil.request("eth_getBlockByNumber", hex(task.created.block + 1), False)
        fields = (bytes.fromhex(block["hash"][2:]), self.pool.address, task.id)
        seed, left, order = keccak(encode(["bytes32", "address", "uint256"], fields)), dict(stakes), []
        while total := sum(left.values()):
            point = int.from_bytes(keccak(seed + len(order).to_bytes(32))) % total
            for voter, stake in left.items():
                if (point := point - stake) < 0:
                    order.append(voter)
                    break
            del left[order[-1]]
        return order

    def refund_of(self, account):
        return self.pool.claimable(self.token.address, account)
