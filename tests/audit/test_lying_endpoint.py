"""An endpoint that drops or alters a log, or serves other code, fails the audit in the right place."""

import random
from copy import copy

import pytest

from tests.audit.faults import alter, drop, events_of, failed, find, rewrite, unavailable
from tests.support.chains import take_back
from tests.support.shortcuts import read_logs
from vagusmaker.audit import Check, Verdict, audit_task
from vagusmaker.audit.findings import Derailed, Findings, Totals
from vagusmaker.audit.manager import ManagerReplay
from vagusmaker.audit.replay import Replay
from vagusmaker.chain.deployment import SYSTEM
from vagusmaker.chain.sender import Sender
from vagusmaker.errors import VagusError
from vagusmaker.keys import dev_account
from vagusmaker.kinds.hanoi import Hanoi
from vagusmaker_cli.render.audit import summary_text
from vagusmaker_runner.summary import summarize

KINDS = {
    "eventful": "TaskCreated RelaySet SeatFilled SeatVacated EpochAdvanced WeightsSet WindowSubmitted Settled Paid "
    "StepSplit StepReopened StepResolved TaskEnded CapabilityGranted CapabilityRevoked RedFlagged Signalled "
    "ToneRead StateChanged ReputationUpdated ReputationSlashed",
    "direct": "VoteCast StepConcluded TaskCancelled TaskEnded RelaySet",
    "braked": "BranchCompleted",
}


@pytest.fixture
def audit(world, proxy):
    return lambda task: audit_task(world.seen_through(proxy.url, task), world.store)


def test_the_kinds_are_all_that_a_task_logs(tasks):
    seen = {event.name for task in vars(tasks).values() for event in events_of(task)}
    assert seen == {name for names in KINDS.values() for name in names.split()}


@pytest.mark.parametrize(
    ("scene", "name"), [(scene, name) for scene in KINDS for name in KINDS[scene].split()]
)
def test_dropping_the_last_log_of_a_kind_fails(tasks, proxy, audit, scene, name):
    task = getattr(tasks, scene)
    drop(proxy, find(task, name, -1))
    report = audit(task)
    assert "logs" in failed(report)
    assert failed(report) | unavailable(report) == set(report.checks) - {Check.BYTECODE}
    assert not report.ok


def test_dropping_a_log_that_leaves_no_trace_in_the_state_fails(tasks, proxy, audit):
    replaced_relay = find(tasks.eventful, "RelaySet", 1)
    drop(proxy, replaced_relay)
    assert audit(tasks.eventful).checks[Check.LOGS].block == replaced_relay.block


def test_dropping_the_whole_last_transaction_fails(tasks, proxy, audit):
    events = events_of(tasks.eventful)
    drop(proxy, *(event for event in events if event.block == events[-1].block))
    assert "logs" in failed(audit(tasks.eventful))


def test_dropping_a_log_from_outside_the_task_that_it_rests_on_fails(world, tasks, proxy, audit):
    head, parts = world.chain.head(), world.parts
    [claim] = read_logs(world.chain, [parts.manager], 0, head, names=["Claimed"])
    heartbeat, *_ = read_logs(world.chain, [parts.ans], 0, head, names=["ToneRead"], topic1=SYSTEM)
    elsewhere = find(tasks.eventful, "ReputationUpdated")
    for event, check in [(claim, "money"), (heartbeat, "logs"), (elsewhere, "logs")]:
        proxy.heal()
        drop(proxy, event)
        assert check in failed(audit(tasks.split))


@pytest.mark.parametrize(
    ("scene", "name", "fields", "check"),
    [
        ("eventful", "Paid", {"amount": 1}, "money"),
        ("eventful", "TaskEnded", {"refund": 1}, "money"),
        ("eventful", "ReputationUpdated", {"points": 999}, "reputation"),
        ("eventful", "ReputationSlashed", {"points": 999}, "reputation"),
        ("eventful", "WeightsSet", {"weights": (1, 1, 1, 1, 9)}, "reputation"),
        ("eventful", "Settled", {"root": bytes(32)}, "tallies"),
        ("eventful", "Settled", {"checkpoint": bytes(32)}, "tallies"),
        ("eventful", "RedFlagged", {"step": 1}, "moves"),
        ("eventful", "StepResolved", {"answer": b"\3\1\0"}, "moves"),
        ("eventful", "CapabilityGranted", {"expires_at": 2**39}, "safety"),
        ("braked", "BranchCompleted", {"root": bytes(32)}, "tallies"),
        ("direct", "VoteCast", {"round": 2}, "signatures"),
    ],
)
def test_an_altered_log_fails_its_own_check_at_its_block(tasks, proxy, audit, scene, name, fields, check):
    task = getattr(tasks, scene)
    event = find(task, name)
    alter(proxy, event, **fields)
    report = audit(task)
    assert failed(report) - {"logs"} == {check}
    assert report.checks[Check(check)].block == event.block


def test_an_altered_direct_vote_fails_even_if_it_changes_no_tally(tasks, proxy, audit):
    event = find(tasks.direct, "VoteCast", -1)
    alter(proxy, event, answer=b"other", next_state=b"other".ljust(32, b"\0"))
    assert failed(audit(tasks.direct)) == {"signatures", "evidence"}


@pytest.mark.parametrize(
    ("field", "change", "check", "step"),
    [
        # The one dissent goes to another seat; the rounds of step 1 go up; its move is of disk 9.
        ("dissents", lambda old: old[:4] + b"\2" + old[5:], "evidence", 0),
        ("steps", lambda old: old[:6] + b"\2" + old[7:], "tallies", 1),
        ("steps", lambda old: old[:7] + b"\x09" + old[8:], "moves", 1),
    ],
)
def test_an_altered_window_fails_at_its_step(tasks, proxy, audit, field, change, check, step):
    event = find(tasks.eventful, "WindowSubmitted")
    window = event.args.window
    alter(proxy, event, window=window._replace(**{field: change(getattr(window, field))}))
    report = audit(tasks.eventful)
    assert {"signatures", check} <= failed(report)
    assert report.checks[Check(check)].step == step


def test_an_altered_long_answer_fails(tasks, proxy, audit):
    event = find(tasks.rows, "WindowSubmitted")
    alter(proxy, event, texts=[text.upper() for text in event.args.texts])
    assert failed(audit(tasks.rows)) == {"tallies"}


@pytest.mark.parametrize(("vti", "words"), [(69, "the brake at 10%"), (70, "in DANGER")])
def test_settling_past_the_brake_or_while_paused_fails(tasks, proxy, audit, vti, words):
    alter(proxy, find(tasks.braked, "ToneRead"), vti=vti)
    finding = audit(tasks.braked).checks[Check.SAFETY]
    assert (finding.status, finding.block) == (Verdict.FAILED, find(tasks.braked, "Settled").block)
    assert words in finding.detail


def test_voting_without_a_live_capability_fails(tasks, proxy, audit):
    late = hex(find(tasks.split, "WindowSubmitted").block)

    def delay(block):
        return block | {"timestamp": hex(int(block["timestamp"], 16) + 3_600 * (block["number"] == late))}

    proxy.rewrite_result("eth_getBlockByNumber", delay)
    assert "without a valid capability" in audit(tasks.split).checks[Check.SAFETY].detail


def test_votes_taken_with_too_few_seats_fail(tasks):
    task = copy(tasks.split)
    task.terms = task.terms._replace(min_seats=3)
    manager = ManagerReplay(task, Hanoi(2), Findings(), Totals(), None)
    replay = Replay(manager)
    with pytest.raises(Derailed, match="closed to them"):
        for event in task.events():
            replay.apply(event, task.chain.block_time(event.block))


def test_an_escrow_that_is_short_fails(world, tasks, proxy, audit):
    def rob(request, forward):
        answer = forward(request)
        is_balance = request["params"][0]["to"] == world.usdc.address
        return answer | {"result": f"0x{int(answer['result'], 16) - 100:064x}"} if is_balance else answer

    proxy.intercept(rob, "eth_call")
    assert failed(audit(tasks.split)) == {"money"}


def test_a_claim_of_a_credit_that_no_log_gave_fails(world, tasks):
    """Creation code can leave this release's code at an address, with anything in its storage."""
    chain, manager, token, thief = world.chain, world.parts.manager, world.usdc.address, world.oracle
    before = chain.request("evm_snapshot")
    try:
        call = {
            "to": manager.address,
            "data": "0x" + manager.call("claimable", token, thief.address).data.hex(),
        }
        [read] = chain.request("eth_createAccessList", [call, "latest"])["accessList"]
        chain.request("anvil_setStorageAt", [manager.address, *read["storageKeys"], f"0x{1000:064x}"])
        Sender(chain, dev_account(2)).send(manager.call("claim", token, thief.address))
        theft = chain.head()
        chain.request("evm_mine")
        report = audit_task(tasks.split, world.store)
    finally:
        take_back(chain, before)
    assert (failed(report), report.checks[Check.MONEY].block) == ({"money"}, theft)


@pytest.mark.parametrize(("part", "name"), [("manager", None), ("inbox", None), ("voter", "MANAGER")])
def test_a_lookalike_contract_fails(world, tasks, proxy, audit, part, name):
    contract = getattr(world.parts, part)
    place = contract.artifact.immutables[name][-1] + 31 if name else 0

    def lookalike(request, forward):
        answer = forward(request)
        code = bytearray.fromhex(answer["result"][2:])
        if request["params"][0] == contract.address:
            code[place] ^= 1
        return answer | {"result": "0x" + code.hex()}

    proxy.intercept(lookalike, "eth_getCode")
    report = audit(tasks.split)
    assert (failed(report), unavailable(report)) == ({"bytecode"}, set(report.checks) - {Check.BYTECODE})
    assert contract.address in report.checks[Check.BYTECODE].detail
    assert (name or "code") in report.checks[Check.BYTECODE].detail


def test_garbled_logs_give_a_failed_check_and_a_summary(world, tasks, proxy):
    chance = random.Random(7)
    for task in (tasks.eventful, tasks.direct):
        seen = world.seen_through(proxy.url, task)
        events = [
            each for each in events_of(task) if each.name in ("WindowSubmitted", "VoteCast", "SeatFilled")
        ]
        for event in chance.sample(events, 4):
            proxy.heal()
            garbage = chance.choice([b"", b"\xff" * 32, (200).to_bytes(32)])
            rewrite(proxy, event, lambda data, garbage=garbage: garbage + data[32:])
            data = summarize(seen, world.store)
            assert not data["audit_ok"]
            assert "FAILED" in summary_text(seen, data)


def test_a_reorganisation_is_an_error_and_no_verdict(tasks, proxy, audit):
    proxy.rewrite_result("eth_getBlockByNumber", lambda block: block | {"hash": "0x00"}, times=1)
    with pytest.raises(VagusError, match="reorganised"):
        audit(tasks.split)
