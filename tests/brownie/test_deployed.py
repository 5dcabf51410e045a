"""The contracts as `brownie run deploy` leaves them, driven as they would be from the console."""

import brownie
import pytest
from brownie import ZERO_ADDRESS, accounts, chain

from scripts import deploy

BOUNTY = 9_000_000
ONE = 10_000
PROOF = bytes(32)
OPEN, COMPLETED = 1, 3


@pytest.fixture(scope="module")
def manager(module_isolation, MicroTaskManager):
    deploy.main()
    return MicroTaskManager[0]


@pytest.fixture(scope="module")
def voter(manager, DirectVoting):
    return DirectVoting[0]


@pytest.fixture(scope="module")
def usdc(manager, TestUSDC):
    return TestUSDC[0]


@pytest.fixture(scope="module")
def task(manager, voter, usdc, HanoiRules):
    """One disk to move, by direct vote. Account 1 sponsors it, and 2 to 4 hold the seats."""
    sponsor = {"from": accounts[1]}
    rules = HanoiRules[0]
    usdc.mint(accounts[1], BOUNTY, sponsor)
    usdc.approve(manager, BOUNTY, sponsor)
    steps, relay_share, stall_time, error_rate, max_undecided, disks = 1, 0, 600, 0, 0, 1
    min_seats, seats_may_go_direct, open_ended, equal_weights = 2, False, False, False
    terms = (
        usdc,
        steps,
        relay_share,
        BOUNTY,
        stall_time,
        error_rate,
        max_undecided,
        rules,
        word(disks),
        PROOF,
        min_seats,
        seats_may_go_direct,
        open_ended,
        equal_weights,
    )
    lead, k, max_rounds, independent = 3 * ONE, ONE, 5, False
    created = manager.createTask(
        terms, (lead, k, max_rounds, independent), ZERO_ADDRESS, accounts[2:5], sponsor
    )
    return created.events["TaskCreated"]["taskId"]


@pytest.fixture(autouse=True)
def isolation(task, fn_isolation):
    """Each test starts from the new task."""


@pytest.fixture
def vote(manager, voter, task):
    def vote(seat_holder, disk):
        progress, state = manager.progressOf(task)
        move = bytes([disk, 0, 2])
        next_state = move + word(1 << 128)[len(move) :]  # the move, and disk 1 on peg 2
        turn = (
            task,
            progress["epoch"],
            0,
            state,
            1,
            move,
            next_state,
            PROOF,
            manager.getTask(task)["termsHash"],
        )
        return voter.vote(turn, {"from": seat_holder})

    return vote


def word(number):
    return number.to_bytes(32)


def test_the_third_vote_completes_the_task_and_the_seats_share_the_bounty(manager, usdc, task, vote):
    for seat_holder in accounts[2:5]:
        assert manager.progressOf(task)[0]["status"] == OPEN
        vote(seat_holder, disk=1)
    assert manager.progressOf(task)[0]["status"] == COMPLETED

    for seat_holder in accounts[2:5]:
        manager.claim(usdc, seat_holder, {"from": seat_holder})
        assert usdc.balanceOf(seat_holder) == BOUNTY // 3
    assert usdc.balanceOf(manager) == 0


def test_an_illegal_move_costs_the_seat_and_100_reputation(manager, task, vote, ReputationToken):
    vote(accounts[2], disk=2)
    assert accounts[2].address not in manager.votersOf(task)
    assert ReputationToken.at(manager.parts()["reputation"]).reputationOf(accounts[2]) == 400


def test_only_the_sponsor_cancels_and_gets_the_bounty_back(manager, usdc, task):
    with brownie.reverts(f"Unauthorized: {accounts[9].address.lower()}"):
        manager.cancel(task, {"from": accounts[9]})

    manager.cancel(task, {"from": accounts[1]})
    chain.sleep(manager.CANCEL_GRACE() + 1)
    manager.close(task, {"from": accounts[9]})
    assert manager.claimable(usdc, accounts[1]) == BOUNTY
