"""StepRecord: every decided step has a proof, and a proof shows nothing that is not so."""

import hashlib
import random
from itertools import product

import pytest

from tests.contracts.anvil import reverts
from tests.contracts.bench import OUTSIDERS, SPONSOR, agreed
from vagusmaker.protocol.answers import NO_ANSWER, WORD, keccak, to_word
from vagusmaker.protocol.merkle import BRANCH_SIZE, Decision, StepTree, checkpoint_block, leaf_of, prove
from vagusmaker.protocol.window import StepVotes

NO_QUESTION = bytes(WORD)


def plain_root(leaves):
    """The tree as `StepTree.sol` defines it, with None for a subtree that has no leaves."""
    nodes = [*leaves, *[None] * (2 ** len(leaves).bit_length() - len(leaves))]
    while len(nodes) > 1:
        pairs = zip(nodes[::2], nodes[1::2], strict=True)
        nodes = [left and keccak(left + (right or NO_ANSWER)) for left, right in pairs]
    return nodes[0]


def proof_of(step, leaves, branches):
    first = step - step % BRANCH_SIZE
    return prove(step, leaves[first : first + BRANCH_SIZE], branches, leaves[len(branches) * BRANCH_SIZE :])


@pytest.mark.parametrize(
    "cuts",
    [[1, 1, 1, 2, 3, 1015, 1, 1, 1023], [1024, 1024, 1024, 1024, 5], [700, 1024, 333, 991, 24, 1]],
    ids=str,
)
@pytest.mark.parametrize("open_ended", [False, True])
def test_every_step_has_a_proof_however_the_windows_are_cut(bench, cuts, open_ended):
    rng = random.Random(str(cuts))
    task = bench.create(steps=10_000, independent=True, max_rounds=1, open_ended=open_ended)
    leaves, claims, branches, tree = [], [], [], StepTree()
    for count in cuts:
        steps = agreed(*(rng.randrange(1, 2**15).to_bytes(2) for _ in range(count)))
        if count > 1:
            steps[-1] = StepVotes(1, NO_ANSWER)
        questions = [rng.randbytes(WORD * open_ended) for _ in steps]
        receipt = task.submit(steps, questions=questions)
        for (_, word, _), question in zip(steps, questions, strict=True):
            leaves.append(leaf_of(word, question))
            claims.append((Decision(word != NO_ANSWER), question or NO_QUESTION, word.rstrip(b"\0")))
        completed = tree.append(leaves[-count:])
        assert receipt.events("BranchCompleted") == [(task.id, len(branches), root) for root in completed]
        branches += completed

        [settled] = receipt.events("Settled")
        assert settled.root == bench.record.rootOf(task.id) == tree.root == plain_root(leaves)
        block = checkpoint_block(bench.anvil.chain_id, bench.manager.address, task.id, *settled[1:4])
        assert settled.checkpoint == hashlib.sha256(block).digest()
        borders = {
            0,
            1023,
            1024,
            2047,
            2048,
            len(leaves) - count,
            len(leaves) - 1,
            rng.randrange(len(leaves)),
        }
        for step in borders & set(range(len(leaves))):
            assert bench.record.verifyStep(task.id, step, *claims[step], proof_of(step, leaves, branches))


def test_wrong_proofs_are_refused(bench):
    task = bench.create()
    task.submit(agreed(b"a", b"b", b"c", b"d", b"e"))
    leaves = [to_word(bytes([letter])) for letter in b"abcde"]
    proof, last = proof_of(2, leaves, []), proof_of(4, leaves, [])

    def verifies(step, answer, siblings):
        decision = Decision(answer != NO_ANSWER)
        return bench.record.verifyStep(task.id, step, decision, NO_QUESTION, answer.rstrip(b"\0"), siblings)

    assert verifies(2, leaves[2], proof)
    wrong = {
        "another answer": (2, leaves[1], proof),
        "another step": (3, leaves[2], proof),
        "a step with the same low bits": (10, leaves[2], proof),
        "a changed sibling": (2, leaves[2], [proof[0], keccak(b""), proof[2]]),
        "a parent as a leaf": (1, keccak(leaves[2] + leaves[3]), proof[1:]),
        "the root as a leaf": (0, bench.record.rootOf(task.id), []),
        "a longer proof": (2, leaves[2], [*proof, NO_ANSWER]),
        "an empty leaf past the end": (5, NO_ANSWER, [leaves[4], *last[1:]]),
    }
    assert [name for name, args in wrong.items() if verifies(*args)] == []


LONG = b"an answer that is too long for one word"
QUESTION = keccak(b"a question")


def accepted(bench, task, leaf):
    """Of many claims about the task's only step, those that verify."""
    # An attacker would try the leaf itself as an answer, and whatever it is the hash of.
    sealed = [decision.to_bytes(WORD) + QUESTION + to_word(b"a") for decision in Decision]
    sealed += [Decision.RESOLVED.to_bytes(WORD) + NO_QUESTION + to_word(b"a")]
    answers = {b"", b"a", b"a\0", b"b", LONG, leaf, *sealed, *map(keccak, sealed)}
    claims = product(Decision, [NO_QUESTION, QUESTION, keccak(b"another")], answers)
    return [claim for claim in claims if bench.record.verifyStep(task.id, 0, *claim, [NO_ANSWER])]


@pytest.mark.parametrize("question", [NO_QUESTION, QUESTION], ids=["known", "open-ended"])
@pytest.mark.parametrize("answer", [b"a", LONG, b""], ids=["short", "long", "undecided"])
def test_a_tallied_step_proves_one_claim(bench, answer, question):
    questions = [question] if question == QUESTION else []
    task = bench.create(independent=True, open_ended=bool(questions))
    task.submit(agreed(answer) if answer else [task.abstention], texts=[answer], questions=questions)
    decision = Decision.VOTED if answer else Decision.UNDECIDED
    assert accepted(bench, task, leaf_of(to_word(answer), *questions)) == [(decision, question, answer)]


@pytest.mark.parametrize("answer", [b"a", LONG], ids=["short", "long"])
def test_a_persons_answer_cannot_pass_for_a_voted_one(bench, answer):
    task = bench.create()
    task.split()
    bench.manager.resolve(task.id, 0, answer, by=SPONSOR)
    leaf = leaf_of(to_word(answer), resolved=True)
    assert accepted(bench, task, leaf) == [(Decision.RESOLVED, NO_QUESTION, answer)]


def test_only_the_manager_adds_to_the_record(bench):
    task = bench.create()
    for caller in OUTSIDERS:
        with reverts("Unauthorized", caller):
            bench.record.addResolved(task.id, 0, to_word(b"a"), by=caller)
        with reverts("Unauthorized", caller):
            bench.record.addTallied(task.id, 0, 1, b"\0\1a", 1, b"", by=caller)
