"""Weights, Merkle proofs, digests and Hanoi's rules, each against something that shares no code with it."""

import random
from itertools import product

import pytest
from eth_account import Account
from eth_account.messages import encode_typed_data

from tests.contracts.anvil import reverts
from tests.contracts.bench import KEYS, PROOF, VOTERS
from vagusmaker.kinds.hanoi import MAX_DISKS, Hanoi
from vagusmaker.protocol.answers import WORD, keccak, to_word
from vagusmaker.protocol.reputation import LAST_CAP, WEIGHT_UNIT, weight_of
from vagusmaker.protocol.window import ABSTAINED, Ballot, ballot_digest


def read_all(bench, contract, function, calls):
    data = [contract.calldata(function, *args) for args in calls]
    results = bench.reader.read([contract.address] * len(data), data)
    return [contract.result(function, args, result) for args, result in zip(calls, results, strict=True)]


def test_weight_is_reputation_to_the_power_of_0_7(bench):
    weights = read_all(bench, bench.reputation, "weightOf", [(points,) for points in range(LAST_CAP + 1)])
    assert weights == [weight_of(points) for points in range(LAST_CAP + 1)]
    assert weights == pytest.approx([points**0.7 * WEIGHT_UNIT for points in range(LAST_CAP + 1)], rel=1e-4)


def test_a_ballot_is_eip_712_typed_data(bench):
    task = bench.create(4, lead=1, independent=True, open_ended=True)
    window = task.window(
        [task.step([b"yes", b"yes", b"yes", b"no"]), task.step([b"a", ABSTAINED, b"a", b"a"])],
        questions=[keccak(b"first"), keccak(b"second")],
        last=True,
    )
    fields = "uint256 taskId,uint32 epoch,uint16 attempt,uint64 firstStep,bytes32 state,uint8 width,"
    fields += "bytes steps,bytes rivals,bytes dissents,bytes32 termsHash,bytes questions,bool last"
    types = {
        struct: [dict(zip(("type", "name"), field.split(), strict=True)) for field in text.split(",")]
        for struct, text in {"Ballot": "Window window,uint8 seat,bytes32 proof", "Window": fields}.items()
    }
    domain = {
        "name": "VagusMaker",
        "version": "2",
        "chainId": 31337,
        "verifyingContract": bench.voter.address,
    }
    values = {field["name"]: value for field, value in zip(types["Window"], window, strict=True)}

    ballots = []
    for seat in task.seats:
        message = encode_typed_data(domain, types, {"window": values, "seat": seat, "proof": PROOF})
        signed = Account.sign_message(message, KEYS[VOTERS[seat]].secret)
        assert signed.message_hash == ballot_digest(bench.domain, window, seat, PROOF)
        ballots.append(Ballot(seat, PROOF, bytes(signed.signature)))
    task.send(window, ballots)
    assert task.view.step == 2


def test_hanoi_rules_agree_with_the_kind_and_with_stacks_of_disks(bench):
    rng = random.Random(1)
    for disks in range(1, MAX_DISKS + 1):
        kind = Hanoi(disks)
        assert bench.hanoi.start(kind.params) == kind.start()
        # Few disks on a peg, so that large ones are on top too.
        odds = rng.sample([1, 1, 30], 3)
        pegs = [[], [], []]
        for disk in range(1, disks + 1):
            pegs[rng.choices(range(3), odds)[0]].append(disk)
        bits = sum(1 << 64 * peg + disk - 1 for peg in range(3) for disk in pegs[peg])
        state = rng.randbytes(3) + bits.to_bytes(WORD - 3)

        tops = {peg[0] for peg in pegs if peg}
        moves = list(product(tops | {rng.choice([0, disks, disks + 1, 65, 255])}, range(4), range(3)))
        words = [to_word(bytes(move)) for move in moves]
        junk = [rng.randbytes(WORD), *(to_word(bytes([min(tops), peg, 4 + peg])) for peg in range(3))]
        junk += [word[:31] + b"\1" for word in words if kind.next_state(0, state, word)]
        found = read_all(bench, bench.hanoi, "next", [(kind.params, 0, state, word) for word in words + junk])
        assert [after if legal else None for legal, after in found] == [
            kind.next_state(0, state, word) for word in words + junk
        ]
        assert [legal for legal, _ in found] == [
            source < 3 and pegs[source][:1] == [disk] and all(other > disk for other in pegs[target])
            for disk, source, target in moves
        ] + [False] * len(junk)

        for peg in range(3):
            tower = (kind.steps << 64 * peg).to_bytes(WORD)
            assert bench.hanoi.isGoal(kind.params, 0, tower) == kind.is_goal(0, tower) == (peg == 2)


@pytest.mark.parametrize("disks", [0, MAX_DISKS + 1])
def test_hanoi_refuses_a_tower_that_does_not_fit(bench, disks):
    with reverts("BadDiskCount", disks):
        bench.hanoi.start(disks.to_bytes(WORD))
