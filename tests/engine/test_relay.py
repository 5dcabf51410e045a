import time
from types import SimpleNamespace

import pytest

from tests.engine.crew import assert_sound
from tests.support.world import ILLEGAL
from tools.build import mock_artifact
from vagusmaker.chain.contract import Contract
from vagusmaker.chain.delivery import next_nonce
from vagusmaker.chain.events import RedFlagged, WindowSubmitted
from vagusmaker.errors import VagusError
from vagusmaker.evidence.bundles import Bundle, put_bundle
from vagusmaker.evidence.documents import walk
from vagusmaker.evidence.store import RAW, EvidenceUnavailable, cid_of, to_digest
from vagusmaker.history import results
from vagusmaker.keys import dev_account, sign_digest
from vagusmaker.kinds.hanoi import Hanoi
from vagusmaker.protocol.answers import keccak
from vagusmaker.protocol.rule import ONE, Rule
from vagusmaker.protocol.window import Ballot, ballot_digest
from vagusmaker_agents.models.base import ModelUnavailable
from vagusmaker_agents.node import Refusal, SignedBallot
from vagusmaker_agents.relay import relay, window_builder
from vagusmaker_agents.relay.relay import Result

ROOMY = Rule(lead=2 * ONE, k=ONE, max_rounds=12)
FIVE = {"seats": 5, "rule": ROOMY}


@pytest.fixture
def clock(monkeypatch):
    """The relay's clock, which moves only when a test moves it."""
    clock = SimpleNamespace(now=time.monotonic())
    clock.monotonic = lambda: clock.now
    monkeypatch.setattr(window_builder, "time", clock)
    monkeypatch.setattr(relay, "time", clock)
    return clock


def down(question):
    raise ModelUnavailable("it is down")


def transactions(crew):
    return next_nonce(crew.task.chain, crew.relay.sender.address)


def test_a_seat_is_written_off_only_until_it_signs_a_window(hire):
    crew = hire(**FIVE)
    crew.nodes[4].model.script = down
    crew.relay.written_off.update(node.address for node in crew.nodes[3:])
    assert crew.settle() is Result.SETTLED
    assert crew.relay.written_off == {crew.nodes[4].address}


def test_an_absent_seat_costs_rounds_and_an_absent_majority_stalls(hire):
    crew = hire(**FIVE)
    crew.nodes[0].model.script = down
    crew.nodes[1].model.script = lambda question: question.step >= 2 and down(question)
    crew.nodes[2].model.script = lambda question: question.step >= 4 and down(question)
    assert crew.settle(4) is Result.SETTLED
    assert crew.signers() == [[1, 2, 3, 4]]
    assert [each.votes_for for each in results(crew.task)] == [4, 4, 2 * 3, 2 * 3]

    assert crew.settle() is Result.STALLED
    assert crew.relay.absent == [node.address for node in crew.nodes[:3]]
    assert_sound(crew.task, 4)


def withheld(node, window, signed):
    raise Refusal("it would rather not")


def ballot_for(node, window, proof, account=None, seat=0):
    digest = ballot_digest(node.task.deployment.domain, window, seat, to_digest(proof))
    ballot = Ballot(seat, to_digest(proof), sign_digest(account or node.sender.account, digest))
    return SignedBallot(ballot, list(walk(node.store, proof)))


def anothers_evidence(node, window, signed):
    bundle = Bundle(node.task.id, dev_account(0).address, 0, "simulated", {}, [])
    return ballot_for(node, window, put_bundle(node.store, bundle))


def unknown_evidence(node, window, signed):
    digest = ballot_digest(node.task.deployment.domain, window, 0, keccak(b"nothing"))
    return SignedBallot(
        Ballot(0, keccak(b"nothing"), sign_digest(node.sender.account, digest)), signed.blocks
    )


SPOILERS = {
    "withheld": withheld,
    "junk signature": lambda node, window, signed: signed._replace(
        ballot=signed.ballot._replace(signature=bytes(65))
    ),
    "another key": lambda node, window, signed: ballot_for(
        node, window, signed.blocks[-1][0], dev_account(0)
    ),
    "another seat": lambda node, window, signed: ballot_for(node, window, signed.blocks[-1][0], seat=1),
    "changed evidence": lambda node, window, signed: signed._replace(
        blocks=[(cid, b"x") for cid, _ in signed.blocks]
    ),
    "unknown evidence": unknown_evidence,
    "another's evidence": anothers_evidence,
}


@pytest.mark.parametrize("spoil", SPOILERS.values(), ids=SPOILERS)
def test_a_seat_that_spoils_windows_costs_no_gas_and_is_benched_for_a_time(hire, clock, spoil):
    crew = hire(**FIVE)
    node, honest, sent = crew.nodes[0], crew.nodes[0].sign, transactions(crew)

    async def sign(window, seat):
        return spoil(node, window, await honest(window, seat))

    node.sign = sign
    assert [crew.settle(1) for _ in range(5)] == [Result.AGAIN, Result.SETTLED] * 2 + [Result.SETTLED]
    assert transactions(crew) == sent + 3
    assert len(set(crew.calls)) == len(crew.calls)

    node.sign = honest
    clock.now += crew.task.deadline + 1
    assert crew.settle(1) is Result.SETTLED
    assert crew.signers() == [[1, 2, 3, 4]] * 3 + [[0, 1, 2, 3, 4]]
    assert_sound(crew.task, 4)


def test_a_block_that_a_seats_proof_does_not_link_to_is_not_kept(hire):
    crew = hire(**FIVE)
    node, honest, stowaway = crew.nodes[0], crew.nodes[0].sign, (cid_of(b"stowaway", RAW), b"stowaway")

    async def sign(window, seat):
        signed = await honest(window, seat)
        return signed._replace(blocks=[stowaway, *signed.blocks])

    node.sign = sign
    assert crew.settle(1) is Result.SETTLED
    with pytest.raises(EvidenceUnavailable):
        crew.relay.store.get(stowaway[0])


@pytest.mark.parametrize("junk", [bytes(3), b"\xff" * 32, b"x" * 5_000], ids=["zeros", "a hash", "too long"])
def test_an_answer_that_no_window_can_carry_counts_as_absent(hire, junk):
    crew = hire(**FIVE)
    crew.nodes[0].judge = lambda question, reply: junk
    assert crew.settle() is Result.SETTLED
    assert {(each.votes_for, each.votes_against) for each in results(crew.task)} == {(4, 0)}
    assert_sound(crew.task, 3)


@pytest.mark.parametrize("illegal", [bytes((4, 0, 1)), b"x" * 100], ids=["short", "hashed"])
def test_an_illegal_answer_ends_the_window_and_only_its_seat_is_flagged(hire, illegal):
    crew = hire(**FIVE)
    cheat, honest = crew.nodes[0], crew.nodes[0].judge
    cheat.judge = lambda question, reply: illegal if question.step == 2 else honest(question, reply)
    assert (crew.settle(15), crew.task.view().step) == (Result.SETTLED, 3)
    assert (crew.settle(15), crew.task.view().step) == (Result.SETTLED, 15)
    assert [event.args.voter for event in crew.task.events_of(RedFlagged)] == [cheat.address]


def test_a_red_flagged_vote_is_no_vote_against(world):
    def script(step, right, wrong):
        if step == 0:
            return [[wrong, *[right] * 6]]
        return [[wrong, wrong, *[right] * 5], [ILLEGAL, wrong, *[right] * 5]]

    task = world.task(seats=7, rule=Rule(lead=5 * ONE, k=ONE, max_rounds=3))
    world.settle(task, 2, script)
    assert len(list(task.events_of(RedFlagged))) == 1
    assert [(each.votes_for, each.votes_against) for each in results(task)] == [(6, 1), (10, 3)]


def test_a_window_of_an_old_epoch_is_cut_again_from_the_journals(world, hire):
    crew = hire(**FIVE)
    evict = ("sponsor", world.parts.manager, "evict", crew.task.id, crew.nodes[4].address)
    crew.before_signing(lambda: world.send(*evict))
    assert crew.settle() is Result.AGAIN
    calls = crew.calls
    assert crew.settle() is Result.SETTLED
    assert (crew.calls, crew.signers()) == (calls, [[0, 1, 2, 3]])
    assert_sound(crew.task, 3)


def test_a_brake_that_comes_on_in_mid_window_has_it_cut_shorter(world, hire):
    crew = hire(disks=8)
    world.chain.skip(20)  # the gap that the brake will ask for
    crew.before_signing(lambda: world.post(crew.task.id, 69))
    assert crew.settle(255) is Result.AGAIN
    calls, allowed = crew.calls, crew.task.view().max_steps
    assert crew.settle(255) is Result.SETTLED
    assert allowed < 255 and crew.calls == calls
    assert_sound(crew.task, allowed)


def test_a_pause_in_mid_window_loses_no_answer(world, hire):
    crew = hire()
    crew.before_signing(lambda: world.post(crew.task.id, 100))
    assert crew.settle() is Result.AGAIN
    calls = crew.calls
    world.resume(crew.task)
    assert (crew.settle(), crew.calls) == (Result.SETTLED, calls)
    assert_sound(crew.task, 3)


def test_a_lapsed_seat_is_waited_for_if_it_renews_and_else_benched(world, hire, clock, monkeypatch):
    monkeypatch.setattr(relay, "RENEWAL_SECONDS", 1)
    crew = hire(**FIVE)
    world.chain.skip(3_601)
    world.post(0, 0)  # the oracle is not silent

    def renew(seat):
        world.send(f"voter{seat}", world.parts.capabilities, "renew", crew.task.id)

    for seat in (1, 2, 3):
        renew(seat)
    waits_for = crew.relay._renews

    async def seat_0_notices(holder):
        renew(0)
        return await waits_for(holder)

    crew.relay._renews = seat_0_notices
    outcomes = [crew.settle(1) for _ in range(6)]
    assert outcomes == [Result.AGAIN] + [Result.AGAIN, Result.SETTLED] * 2 + [Result.SETTLED]
    assert crew.signers() == [[0, 1, 2, 3]] * 3
    assert_sound(crew.task, 3)


def test_a_window_is_cut_after_thirty_seconds(hire, clock):
    crew = hire(rule=Rule(lead=ONE, k=ONE, max_rounds=3))

    def think(question):
        clock.now += 8

    crew.nodes[0].model.script = think
    assert crew.settle(15) is Result.SETTLED
    assert_sound(crew.task, 4)


def test_rules_that_need_more_gas_than_guessed_cost_one_failed_transaction(world, hire):
    crew = hire()
    sound = world.sender("sponsor").deploy(Hanoi.rules()).address
    # Counts down from 60,000, which takes about 1.5 million gas, and then passes the call on.
    dear = f"0x6200ea605b600190038060045750365f5f375f5f365f73{sound[2:]}5afa503d5f5f3e3d5ff3"
    world.chain.request("anvil_setCode", [crew.task.terms.rules, dear])
    sent = transactions(crew)
    while crew.settle() is Result.AGAIN:
        assert transactions(crew) == sent + 1
    assert transactions(crew) == sent + 2
    assert crew.settle() is Result.SETTLED
    assert_sound(crew.task, 6)

    # The guess comes down again, and with it the gas that a window is sent with.
    world.chain.request("anvil_setCode", [crew.task.terms.rules, f"0x{world.chain.code(sound).hex()}"])
    assert [crew.settle(), crew.settle()] == [Result.SETTLED] * 2
    *_, last = crew.task.events_of(WindowSubmitted)
    assert int(world.chain.request("eth_getTransactionByHash", [last.tx_hash])["gas"], 16) < 1_500_000


@pytest.mark.parametrize("fault", [1, 2, 3], ids=["reverts", "burns gas", "returns nothing"])
def test_rules_that_always_fail_cost_one_transaction_however_often_the_relay_tries(world, hire, fault):
    crew, sponsor = hire(), world.sender("sponsor")
    broken = sponsor.deploy(mock_artifact("BrokenRules"), sponsor.deploy(Hanoi.rules()).address)
    rules = Contract(world.chain, broken.artifact, crew.task.terms.rules)
    world.chain.request("anvil_setCode", [rules.address, f"0x{world.chain.code(broken.address).hex()}"])
    play = keccak(b"play(bytes32,uint256,bytes32,uint256,bytes,bytes)")[:4]
    sponsor.send(rules.call("setFault", play, fault))

    sent = transactions(crew)
    for _ in range(2):
        with pytest.raises(VagusError, match=rf"was rejected.*task cancel {crew.task.id}"):
            for _ in range(12):
                assert crew.settle() is Result.AGAIN
    assert transactions(crew) == sent + 1

    sponsor.send(rules.call("setFault", play, 0))
    assert crew.settle() is Result.SETTLED
    assert_sound(crew.task, 3)
