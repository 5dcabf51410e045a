"""What a draw from a large pool costs, and whether it is in proportion to stake, on a private anvil.

    uv run python benchmarks/pool_draws.py

Every staker joins by its own transactions, with a stake that is log-uniform from 100 to 100,000 USDC. Each task is
posted, and drawn from the hash of a real block, so no two runs draw alike.

The seats are counted in 20 groups of stakers with about equal stake: once grouped by the size of their stakes, and once
by their places in the tree. Each chi-squared test must give p over 0.01, so one sound run in 50 fails. Among 10,000, no
stake is over 0.1% of the whole, so drawing without repeats hardly moves the expected counts. To show that the test can
fail, the same counts are also held against stake^0.9.
"""

import random
import tempfile
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import click
from scipy.stats import chisquare

from vagusmaker.chain.abi import checksummed
from vagusmaker.chain.artifacts import load_artifact
from vagusmaker.chain.connection import Chain
from vagusmaker.chain.contract import Call, Contract
from vagusmaker.chain.events import Drawn
from vagusmaker.chain.offer import Offer
from vagusmaker.chain.pool import Pool
from vagusmaker.kinds.hanoi import Hanoi
from vagusmaker.protocol.rule import ONE, Rule
from vagusmaker_runner.session import Session, connect

SEATS, GROUPS, LEAST_P, MOST_GAS = 7, 20, 0.01, 3_000_000
# A batch is one block. Its tasks are all in flight together.
BATCH, GAS = 200, 4_000_000


def send_all(chain: Chain, calls: Iterable[tuple[str, Call]]) -> list[int]:
    """Mine these calls, each from its sender, in one block. Returns the gas of each."""
    for sender, call in calls:
        request = {"from": sender, "to": call.to, "data": "0x" + call.data.hex(), "gas": hex(GAS)}
        chain.request("eth_sendTransaction", [request])
    chain.request("evm_mine")
    receipts = chain.request("eth_getBlockReceipts", ["latest"])
    if any(receipt["status"] != "0x1" for receipt in receipts):
        raise click.ClickException("a transaction failed")
    return [int(receipt["gasUsed"], 16) for receipt in receipts]


def join_all(pool: Pool, stakes: dict[str, int], minter: str) -> None:
    chain, usdc = pool.chain, Contract(pool.chain, load_artifact("TestUSDC"), pool.token.address)
    voters = list(stakes)
    for start in range(0, len(voters), BATCH):
        batch = voters[start : start + BATCH]
        for voter in batch:
            chain.request("anvil_setBalance", [voter, hex(10**20)])
        send_all(chain, ((minter, usdc.call("mint", voter, stakes[voter])) for voter in batch))
        send_all(chain, ((voter, usdc.call("approve", pool.address, stakes[voter])) for voter in batch))
        send_all(chain, ((voter, pool.contract.call("join", stakes[voter])) for voter in batch))


def p_value(seats: Counter[str], stakes: dict[str, int], order: Sequence[str], power: float = 1) -> float:
    observed, expected, before, total = [0] * GROUPS, [0.0] * GROUPS, 0, sum(stakes.values())
    for voter in order:
        group, before = before * GROUPS // total, before + stakes[voter]
        observed[group] += seats[voter]
        expected[group] += stakes[voter] ** power
    scale = sum(observed) / sum(expected)
    return float(chisquare(observed, [each * scale for each in expected]).pvalue)


def measure(session: Session, stakers: int, tasks: int) -> bool:
    chain, pool = session.chain, Pool.listed(session.deploy_if_needed())
    payer, chance = session.account("sponsor").address, random.Random(0)
    chain.request("anvil_autoImpersonateAccount", [True])
    chain.request("evm_setAutomine", [False])
    chain.request("evm_setBlockGasLimit", [hex(10 * BATCH * GAS)])
    addresses = [checksummed("0x" + chance.randbytes(20).hex()) for _ in range(stakers)]
    stakes = {voter: round(pool.min_stake * 1000 ** chance.random()) for voter in addresses}
    join_all(pool, stakes, payer)
    assert pool.in_draws() == (stakers, sum(stakes.values()))

    offer = Offer(Hanoi(3), Rule(3 * ONE, ONE, 3), pool.token, 10**6, payer, [], 0.1)
    terms = offer.terms(str(pool.rules_for(offer.kind)), session.store)._replace(min_seats=SEATS)
    post = pool.contract.call("post", terms, offer.rule_fields, payer, "wss://relay.example", b"")
    usdc = Contract(chain, load_artifact("TestUSDC"), pool.token.address)
    send_all(
        chain,
        [(payer, usdc.call("mint", payer, 10**18)), (payer, usdc.call("approve", pool.address, 10**18))],
    )
    first_block, posts, draws = chain.head(), [], []
    for start in range(1, tasks + 1, BATCH):
        numbers = range(start, min(start + BATCH, tasks + 1))
        posts += send_all(chain, [(payer, post)] * len(numbers))
        chain.request("evm_mine")
        draws += send_all(chain, ((payer, pool.contract.call("tend", number)) for number in numbers))
    drawn = [each for each in pool.cursor(Drawn, first=first_block).poll() if isinstance(each, Drawn)]
    assert len({(each.task_id, each.voter) for each in drawn}) == len(drawn) == SEATS * tasks

    leaver = drawn[0].voter
    send_all(chain, [(leaver, pool.deployment.manager.call("leaveSeat", 1))])
    [replacement] = send_all(chain, [(payer, pool.contract.call("tend", 1))])
    [change] = send_all(chain, [(leaver, pool.contract.call("startLeaving"))])
    seats, by_size = Counter(each.voter for each in drawn), sorted(stakes, key=stakes.__getitem__)
    p_values = p_value(seats, stakes, by_size), p_value(seats, stakes, addresses)
    print(f"{stakers:,} stakers, {tasks:,} draws of {SEATS} seats")
    print(f"Gas of a draw: {sum(draws) // tasks:,} on average, {max(draws):,} at most")
    print(f"Gas to post: {max(posts):,} at most; to replace a seat: {replacement:,}")
    print(f"Gas to change a stake after a posting: {change:,}")
    print("In proportion to stake: p = {:.3f} by size, and {:.3f} by place in the tree".format(*p_values))
    print(f"In proportion to stake^0.9: p = {p_value(seats, stakes, by_size, 0.9):.2g}")
    return max(draws) < MOST_GAS and min(p_values) > LEAST_P


@click.command(help=__doc__)
@click.option("--stakers", type=click.IntRange(1000), default=10_000, show_default=True)
@click.option("--tasks", type=click.IntRange(20), default=1000, show_default=True)
def main(stakers: int, tasks: int) -> None:
    with tempfile.TemporaryDirectory() as home, connect(Path(home), None, chain="anvil") as session:
        if not measure(session, stakers, tasks):
            raise click.ClickException(f"a draw took {MOST_GAS:,} gas or more, or p is {LEAST_P} or less")


if __name__ == "__main__":
    main()
