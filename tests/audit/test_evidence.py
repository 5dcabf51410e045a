"""Evidence that is changed or contradicts the votes fails; evidence that is missing is unavailable."""

import socket
from contextlib import closing

import pytest

from tests.audit.faults import Tampered, failed, find, unavailable
from vagusmaker.answers import pattern
from vagusmaker.audit import Check, audit_task
from vagusmaker.audit.evidence import Sources
from vagusmaker.chain.offer import Offer, create_task
from vagusmaker.evidence.bundles import Bundle, put_bundle
from vagusmaker.evidence.documents import walk
from vagusmaker.evidence.remote import GatewayStore
from vagusmaker.evidence.store import EvidenceUnavailable, from_digest, to_digest
from vagusmaker.kinds.hanoi import Hanoi
from vagusmaker.kinds.registry import put_spec
from vagusmaker.protocol.answers import NO_ANSWER


@pytest.fixture
def blocks(world, tasks):
    """CIDs under the task of rows: a bundle's samples and header, and a chunk of rows and the spec."""
    proof = from_digest(find(tasks.rows, "WindowSubmitted").args.ballots[2].proof)
    spec = from_digest(tasks.rows.terms.spec)
    return [next(walk(world.store, proof))[0], proof, next(walk(world.store, spec))[0], spec]


@pytest.mark.parametrize("which", range(4))
def test_a_changed_block_fails_and_a_missing_one_is_unavailable(world, tasks, blocks, which):
    changed = audit_task(tasks.rows, Tampered(world.store, blocks[which], b"changed"))
    assert (failed(changed), changed.ok) == ({"evidence"}, False)
    assert blocks[which] in changed.checks[Check.EVIDENCE].detail
    missing = audit_task(tasks.rows, Tampered(world.store, blocks[which], None))
    assert (failed(missing), unavailable(missing), missing.ok) == (set(), {"evidence"}, True)


def test_a_changed_block_is_not_hidden_by_a_missing_one_before_it(world, tasks, blocks):
    store = Tampered(Tampered(world.store, blocks[3], None), blocks[0], b"changed")
    assert failed(audit_task(tasks.rows, store)) == {"evidence"}


def test_a_pattern_that_times_out_for_the_auditor_does_not_fail_a_voter(world, tasks, monkeypatch):
    monkeypatch.setattr(pattern.Pattern, "_match", lambda *_: None)
    report = audit_task(tasks.rows, world.store)
    assert (failed(report), unavailable(report)) == (set(), {"evidence"})
    assert "the pattern took too long" in report.checks[Check.EVIDENCE].detail


def test_a_spec_that_describes_another_task_fails(world):
    task = world.create(Hanoi(2), world.voters[:2])
    terms = task.terms._replace(spec=to_digest(put_spec(world.store, Hanoi(3))))
    offer = Offer(Hanoi(2), task.rule, task.token, terms.bounty, None, [], 0.1)
    report = audit_task(create_task(world.parts, world.sponsor, offer, terms), world.store)
    assert (failed(report), report.ok) == ({"evidence"}, False)


def test_a_readings_evidence_is_checked_apart(world, tasks):
    cid = from_digest(find(tasks.eventful, "ToneRead").args.evidence)
    assert failed(audit_task(tasks.eventful, Tampered(world.store, cid, b"changed"))) == {"signals"}
    assert unavailable(audit_task(tasks.eventful, Tampered(world.store, cid, None))) == {"signals"}


@pytest.mark.parametrize(
    ("answer", "samples", "voter", "words"),
    [
        (b"yes", [(0, 1, "say no", None)], 0, "do not match its vote"),
        (b"yes", [(0, 1, "mumble", None)], 0, "do not match its vote"),
        (b"yes", [(0, 1, "say yes", "too long")], 0, "do not match its vote"),
        (b"yes", [(1, 1, "say yes", None)], 0, "do not match its vote"),
        (b"yes", [], 0, "do not match its vote"),
        (b"", [(0, 1, "say yes", None)], 0, "do not match its vote"),
        (b"yes", [(0, 1, "say no", None), (0, 1, "say yes", None)], 0, "two replies"),
        (b"yes", [(0, 1, "say yes", None)], 1, "another task, voter"),
    ],
)
def test_evidence_that_contradicts_its_vote_fails(world, answer, samples, voter, words):
    task = world.create(world.rows(2, prompt="{text}"), world.voters[:2], direct=True)
    proof = put_bundle(world.store, Bundle(task.id, world.voters[voter].address, 0, "m", {}, samples))
    world.voters[0].send(task.vote(task.view(), 1, answer, NO_ANSWER, to_digest(proof)))
    report = audit_task(task, world.store)
    assert (failed(report), report.ok, report.checks[Check.EVIDENCE].step) == ({"evidence"}, False, 0)
    assert words in report.checks[Check.EVIDENCE].detail


def test_a_silent_gateway_is_dropped_and_the_other_sources_are_not(world, tasks, blocks):
    with closing(socket.create_server(("127.0.0.1", 0))) as silent:
        gateway = GatewayStore(f"http://127.0.0.1:{silent.getsockname()[1]}", timeout=0.2)
        sources = Sources(gateway, world.store, patience=0.5)
        report = audit_task(tasks.eventful, sources)
        assert (report.ok, unavailable(report)) == (True, set())

        silent.setblocking(False)
        silent.accept()[0].close()
        with pytest.raises(BlockingIOError):
            for _ in range(3):
                silent.accept()[0].close()
        with pytest.raises(EvidenceUnavailable):
            sources.get(from_digest(bytes(32)))
