"""What the oracle reads and posts."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.chains import take_back
from tests.support.world import PROOF, STALL, cheat, divide
from vagusmaker.chain.connection import Chain
from vagusmaker.chain.deployment import SYSTEM, Deployment
from vagusmaker.chain.errors import Reverted
from vagusmaker.chain.events import Signalled
from vagusmaker.chain.task import Safety
from vagusmaker.errors import BadInput
from vagusmaker.evidence.documents import get_document
from vagusmaker.evidence.store import EvidenceUnavailable, from_digest
from vagusmaker.history import Settlement, decided_steps
from vagusmaker.protocol.answers import NO_ANSWER, to_word
from vagusmaker.protocol.tone import Turns
from vagusmaker.protocol.window import ABSENT, ABSTAINED, StepVotes, Window, pack_steps
from vagusmaker_oracle.oracle import Oracle
from vagusmaker_oracle.survey import count_turns


def noisy(step, right, wrong):
    """In the first round two of seven seats dissent, and one abstains. They take turns."""
    first = [wrong, wrong, ABSTAINED, right, right, right, right]
    return [first[step % 7 :] + first[: step % 7], [right] * 7]


def test_a_healthy_task_costs_no_transaction(world):
    task, oracle = world.task(), world.oracle()
    world.settle(task, 50)
    assert oracle.tick()[task.id].cause == "healthy"
    assert world.posted(task) == []


def test_a_tick_with_nothing_new_makes_four_cheap_requests(world, proxy, distant_oracle):
    for _ in range(3):
        world.settle(world.task())
    distant_oracle.tick()
    distant_oracle.tick()
    proxy.calls.clear()
    assert len(distant_oracle.tick()) == 4
    assert proxy.calls == {"eth_getBlockByNumber": 2, "eth_blockNumber": 1, "evm_increaseTime": 1}


def test_a_split_pauses_the_task_with_evidence_in_the_inbox(world):
    task, oracle = world.task(), world.oracle()
    world.settle(task, script=divide)
    with ThreadPoolExecutor(4) as threads:
        readings = list(threads.map(lambda _: oracle.tick()[task.id], range(4)))

    assert {reading.cause for reading in readings} == {"split"}
    assert world.state(task) is Safety.DANGER
    [posted] = world.readings(task)
    [signal] = task.events_of(Signalled)
    assert signal.args.evidence == posted.args.evidence
    evidence = get_document(world.session.store, from_digest(posted.args.evidence))
    assert (evidence["vti"], evidence["block"]) == (100, posted.args.observed_block)
    assert (evidence["words"], evidence["inputs"]["split_vti"]) == (readings[0].words, 100)


def test_turns_are_counted_as_the_contracts_count_them(world):
    relayed, direct = world.task(seats=7), world.task(direct=True)
    receipts = [world.settle(relayed, 20, noisy, signers=range(6))]
    for seat, number, right in [(0, 1, False), (1, 1, True), (2, 1, True), (0, 2, True), (1, 2, True)]:
        world.vote(direct, seat, number, right)
    # Leaving direct mode has its votes counted at once.
    receipts.append(world.send("sponsor", direct.deployment.manager, "setRelay", direct.id, direct.sponsor))

    for task, receipt in zip([relayed, direct], receipts, strict=True):
        [(settlement, decided)] = decided_steps(task)
        settled = count_turns(settlement, decided)
        booked = {e.args.voter: e.args[2:4] for e in receipt.events if e.name == "ReputationUpdated"}
        counted = {voter: (t.valid - t.dissents, t.dissents) for voter, t in settled.seats.items() if t.valid}
        assert counted == booked
        rounds = sum(step.rounds for step in settlement.steps)
        assert [t.valid + t.missing for t in settled.seats.values()] == [rounds] * len(settlement.voters)
        assert settled.direct is (task is direct)


def test_the_turns_of_undecided_steps_and_empty_seats_are_left_out():
    a, b = to_word(b"a"), to_word(b"b")
    steps = [
        StepVotes(2, a, [(1, 0, b), (2, 2, ABSENT)]),
        StepVotes(3, NO_ANSWER, [(1, 0, a), (1, 2, b)]),
        StepVotes(1, b),
    ]
    window = Window(1, 1, 0, 0, NO_ANSWER, *pack_steps(steps))
    settlement = Settlement(
        None, 0, NO_ANSWER, 1, 0, ("x", None, "y", "z"), (5, 0, 6, 7), [0, 2], window=window
    )
    settled = count_turns(settlement, 3)
    assert (settled.confirmed, settled.undecided) == (2, 1)
    assert settled.seats == {"x": Turns(5, 3, 1, 0), "y": Turns(6, 2, 0, 1), "z": Turns(7, 0, 0, 3)}


def test_a_restart_reaches_the_same_reading_and_posts_nothing_twice(world):
    task, oracle = world.task(seats=7, error_rate=0.02), world.oracle()
    sizes = random.Random(1)
    world.settle(task, 30, noisy)
    world.send("guardian", world.ans, "pause", task.id)
    world.resume(task)
    for script in (noisy, noisy, cheat):
        world.chain.skip(10)
        world.settle(task, 1 if script is cheat else sizes.randrange(5, 20), script)
        before = oracle.tick()[task.id]
    posted = world.posted(task)

    after = world.oracle().tick()[task.id]
    timed = {"now": 0, "last_progress": 0}
    assert after.inputs | timed == before.inputs | timed
    assert before.inputs["cusum"] > 0 and before.inputs["last_red_flag"] > 0
    assert before.inputs["confirmed"] == task.view().step - 30
    assert world.posted(task) == posted


def test_a_red_flag_brakes_for_a_minute(world):
    task, oracle = world.task(seats=7), world.oracle()
    world.settle(task, script=cheat)
    assert oracle.tick()[task.id].cause == "red_flag"
    assert task.view().allowance == 77
    world.chain.skip(60)
    oracle.tick()
    assert task.view().allowance == 100


def test_blocks_that_the_chain_drops_leave_no_trace(world):
    task, oracle = world.task(seats=7, error_rate=0.02), world.oracle()
    snapshot = world.chain.request("evm_snapshot")
    world.settle(task, 5, noisy)
    assert oracle.tick()[task.id].inputs["cusum"] > 0
    take_back(world.chain, snapshot)
    for _ in range(3):
        world.settle(task, 1)
    inputs = oracle.tick()[task.id].inputs
    assert (inputs["cusum"], inputs["confirmed"]) == (0, 3)


def test_it_reads_only_confirmed_blocks_and_posts_once(world):
    task = world.task()
    for _ in range(3):
        world.chain.skip(1)
    world.settle(task, script=divide)
    chain = Chain(world.chain.url, confirmations=3)
    parts = Deployment.at(chain, world.parts.manager.address)
    oracle = Oracle(parts, world.sender("oracle"), world.session.store)
    causes = []
    for _ in range(6):
        causes.append(oracle.tick()[task.id].cause)
        world.chain.skip(1)
    assert (causes[0], causes[-1]) == ("healthy", "split")
    assert world.posted(task) == [100]


@pytest.mark.parametrize("rival", ["postReading", "shutDown"])
def test_losing_a_race_is_harmless(world, monkeypatch, rival):
    task, oracle = world.task(), world.oracle()
    world.settle(task, script=divide)
    put = world.session.store.put

    def overtaken(blocks):
        monkeypatch.undo()
        world.post(task.id, 0) if rival == "postReading" else world.send(
            "governor", world.ans, rival, task.id
        )
        put(blocks)

    monkeypatch.setattr(world.session.store, "put", overtaken)
    oracle.tick()
    assert 100 not in world.posted(task)
    oracle.tick()
    assert world.state(task) is (Safety.DANGER if rival == "postReading" else Safety.SHUTDOWN)


def test_a_store_that_is_down_holds_up_no_pause(world, monkeypatch):
    task, oracle = world.task(), world.oracle()
    world.settle(task, script=divide)

    def down(blocks):
        raise EvidenceUnavailable("the store is down")

    monkeypatch.setattr(world.session.store, "put", down)
    oracle.tick()
    assert world.state(task) is Safety.DANGER
    assert oracle.troubles == {"store": "the store is down"}

    monkeypatch.undo()
    world.chain.skip(60)
    oracle.tick()
    [posted] = world.readings(task)
    assert get_document(world.session.store, from_digest(posted.args.evidence))["cause"] == "split"
    assert not oracle.troubles


def test_a_wrong_key_or_task_is_refused_at_the_start(world):
    with pytest.raises(BadInput, match=r"is not an oracle .* safety grant oracle"):
        Oracle(world.parts, world.sender("relay"), world.session.store)
    with pytest.raises(BadInput, match="there is no task 9"):
        world.oracle(watched=[9])


def test_a_bad_reading_is_refused_by_name(world):
    task = world.task()
    read = world.chain.head()
    world.post(task.id, 0)
    for role, vti, block, name in [
        ("oracle", 101, world.chain.head(), "VtiOutOfRange"),
        ("oracle", 50, read, "ReadingOutOfOrder"),
        ("oracle", 50, read + 1000, "ReadingOutOfOrder"),
        ("governor", 50, world.chain.head(), "NotOracle"),
    ]:
        with pytest.raises(Reverted, match=name):
            world.send(role, world.ans, "postReading", task.id, vti, block, PROOF)


def test_a_shut_down_system_gets_no_more_posts(world):
    world.task()
    oracle = world.oracle()
    world.send("governor", world.ans, "shutDown", SYSTEM)
    world.chain.skip(2 * STALL)
    head = world.chain.head()
    oracle.tick()
    assert (world.chain.head(), oracle.troubles) == (head, {})
