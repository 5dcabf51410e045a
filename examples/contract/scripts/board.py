"""Deploys the notice board on a development chain, and takes a notice through the pool. See docs/contracts.md."""

from brownie import Contract, NoticeBoard, accounts, web3

from vagusmaker.chain.artifacts import load_artifact
from vagusmaker.proofs import get_proof

USDC = 10**6
ONE = 10_000  # lead and k have four decimal places
VERDICTS = ("not decided", "shown", "spam", "undecided")


def submit(manager: str, relay_url: str, text: str) -> None:
    me, relay = accounts[0], accounts[4]
    pool = _at("Pool", _at("MicroTaskManager", manager).peripheryOf(b"pool".ljust(32, b"\0")))
    # bounty, seats, leastStake, lead, k, maxRounds, timeout, relay, relayUrl
    offer = (1 * USDC, 3, 300 * USDC, 3 * ONE, 4 * ONE, 4, 3600, relay, relay_url)
    board = NoticeBoard.deploy(pool, offer, {"from": me})

    usdc = _at("TestUSDC", pool.token())
    usdc.mint(me, board.price(), {"from": me})
    usdc.approve(board, board.price(), {"from": me})
    task = board.submit(text, {"from": me}).events["Asked"]["taskId"]
    print(f"Asked as task {task}")


def deliver(manager: str, task: str) -> None:
    board, anyone = NoticeBoard[-1], accounts[9]
    proof = get_proof(web3.provider.endpoint_uri, manager, int(task))
    board.deliver(task, proof, {"from": anyone})
    print(f"{board.textOf(task)!r} is {VERDICTS[board.verdictOf(task)]}")


def _at(name: str, address: str) -> Contract:
    return Contract.from_abi(name, address, load_artifact(name).abi, persist=False)
