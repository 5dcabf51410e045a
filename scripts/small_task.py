"""`brownie run small_task`: two disks of Towers of Hanoi, from `createTask` to `claim`.

Three accounts vote directly, in place of nodes and their models.
"""

from brownie import (
    ZERO_ADDRESS,
    DirectVoting,
    HanoiRules,
    MicroTaskManager,
    TestUSDC,
    accounts,
)

from scripts import deploy

DISKS = 2
MOVES = [(1, 0, 1), (2, 0, 2), (1, 1, 2)]  # disk, from peg, to peg
BOUNTY = 9 * 10**6  # 9 USDC
ONE = 10_000  # leads and shares have four decimal places
NO_DOCUMENT = bytes(32)  # where a real task has the digest of its spec, and a real vote that of its evidence
COMPLETED = 3  # in the Status enum


def main() -> int:
    if not MicroTaskManager:
        deploy.main()
    manager, usdc = MicroTaskManager[-1], TestUSDC[-1]
    voting = DirectVoting.at(manager.parts()["direct"])
    sponsor, voters = accounts[0], accounts[5:8]
    rules = HanoiRules[-1] if HanoiRules else HanoiRules.deploy({"from": sponsor})
    params = DISKS.to_bytes(32)

    # The sponsor puts the bounty in escrow and seats the voters. With no relay, each sends its own votes.
    usdc.mint(sponsor, BOUNTY, {"from": sponsor})
    usdc.approve(manager, BOUNTY, {"from": sponsor})
    terms = (
        usdc,
        len(MOVES),  # steps
        0,  # relayShare
        BOUNTY,
        600,  # stallTime, in seconds
        100_000,  # errorRate, in millionths
        0,  # maxUndecided
        rules,
        params,
        NO_DOCUMENT,  # spec
        len(voters),  # minSeats
        False,  # seatsMayGoDirect
        False,  # openEnded
        False,  # equalWeights
    )
    rule = (
        3 * ONE,  # lead: a step is confirmed when one answer is three votes ahead
        ONE,  # k
        5,  # maxRounds
        False,  # independent
    )
    tx = manager.createTask(terms, rule, ZERO_ADDRESS, voters, {"from": sponsor})
    task = tx.events["TaskCreated"]["taskId"]
    terms_hash = manager.getTask(task)["termsHash"]

    # A vote names the task's terms, the state that it starts from, and the one that its answer leads to.
    for step, move in enumerate(MOVES):
        progress, state = manager.progressOf(task)
        answer, first_round = bytes(move), 1
        _, next_state = rules.next(params, step, state, answer.ljust(32, b"\0"))
        vote = (
            task,
            progress["epoch"],
            step,
            state,
            first_round,
            answer,
            next_state,
            NO_DOCUMENT,
            terms_hash,
        )
        for voter in voters:
            tx = voting.vote(vote, {"from": voter})
        print(f"Step {step} is settled, with {len(tx.events['Paid'])} voters paid.")

    progress, _ = manager.progressOf(task)
    assert progress["status"] == COMPLETED

    # Pay waits in escrow until its owner claims it.
    for voter in voters:
        manager.claim(usdc, voter, {"from": voter})
        print(f"{voter} has {usdc.balanceOf(voter) / 10**6:g} USDC.")
    return task
