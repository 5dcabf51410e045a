"""What the audit says of tasks whose chain, logs and evidence are all true."""

from contextlib import closing

import pytest

from tests.audit import world as scenes
from tests.audit.faults import failed, unavailable
from vagusmaker.audit import Check, audit_task
from vagusmaker.audit.step import explain_step
from vagusmaker.chain.events import SeatVacated, Settled
from vagusmaker.evidence.embedded import EmbeddedStore
from vagusmaker.kinds.hanoi import Hanoi
from vagusmaker.protocol.rule import ONE, Rule
from vagusmaker_cli.demo.hanoi import grader_for
from vagusmaker_cli.render.audit import summary_text
from vagusmaker_runner.summary import summarize

EXPECTED = {
    "eventful": {"status": "completed", "steps": 7, "resolved": 1, "red_flags": 1, "wrong_steps": 0},
    "direct": {"status": "cancelled", "steps": 2, "resolved": 1, "red_flags": 1, "dissenting_votes": 1},
    "rows": {
        "status": "completed",
        "undecided": 1,
        "left_out_answers": 1,
        "left_out_dissents": 1,
        "votes": 24,
    },
    "braked": {"status": "completed", "steps": 2047, "votes": 3 * 2048, "dissenting_votes": 2},
    "split": {"status": "split", "steps": 1, "refunded": 0, "state": "SAFE"},
    "wrecked": {"status": "shutdown", "state": "SHUTDOWN", "steps": 110, "red_flags": 2},
    "contested": {"status": "cancelled", "steps": 3, "undecided": 2, "confirmed_by_absence": [[0, 0]]},
    "held": {"status": "completed", "steps": 35},
}


def audited(task, store):
    data = summarize(task, store, grader_for(task))
    return data, summary_text(task, data)


@pytest.mark.parametrize("name", EXPECTED)
def test_every_check_passes(world, tasks, name):
    task = getattr(tasks, name)
    data = audited(task, world.store)[0]
    assert {check: each for check, each in data["checks"].items() if each["status"] != "passed"} == {}
    assert data["audit_ok"]
    assert {key: data[key] for key in EXPECTED[name]} == EXPECTED[name]
    assert data["paid"] + data["refunded"] + task.view().unspent == data["bounty"]
    assert data["paid"] == data["relay_pay"] + sum(voter["pay"] for voter in data["voters"])
    blocks = {event.block for event in task.events()}
    assert data["gas_used"] == sum(int(world.chain.block(block)["gasUsed"], 16) for block in blocks)


def test_the_scenes_reach_the_brake_and_the_floor(tasks):
    assert [event.args.step for event in tasks.braked.events_of(Settled)] == [552, 1576, 2047]
    assert [event.args.reason for event in tasks.wrecked.events_of(SeatVacated)] == [2, 3, 3]
    assert [event.args.reason for event in tasks.held.events_of(SeatVacated)] == [2, 1, 2, 2]


@pytest.mark.parametrize("name", ["eventful", "direct", "rows"])
def test_shipped_rules_are_replayed_without_any_evidence(tasks, tmp_path, name):
    data, text = audited(getattr(tasks, name), EmbeddedStore(tmp_path / "nothing"))
    assert data["audit_ok"]
    assert data["checks"]["moves"]["status"] == "passed"
    assert data["checks"]["evidence"]["status"] == "unavailable"
    assert data["discarded_replies"] is None
    assert "with evidence unavailable" in text and "--gateway" in text


def test_unknown_rules_are_not_passed_and_the_rest_is_still_checked(world, tasks):
    report = audit_task(tasks.unknown_rules, world.store)
    assert (failed(report), unavailable(report)) == (set(), {"bytecode", "moves", "evidence"})
    assert tasks.unknown_rules.terms.rules in report.checks[Check.MOVES].detail
    assert (report.ok, report.totals.steps, report.totals.red_flags) == (False, 3, 1)


def test_the_summary_shows_discards_and_answers_left_out(world, tasks):
    data, text = audited(tasks.eventful, world.store)
    assert data["discard_reasons"] == {"malformed": 4}
    assert "4 replies (4 malformed)" in text
    assert "simulated" not in text
    assert (
        "1 of the seats' valid answers recorded as absent (1 dissenting)"
        in audited(tasks.rows, world.store)[1]
    )


@pytest.mark.parametrize(("seats", "named"), [(4, [[2, 2]]), (6, [])])
def test_a_step_that_confirmed_only_because_a_dissenter_was_left_out_is_named(world, seats, named):
    hanoi = Hanoi(2)
    task = world.create(hanoi, world.voters[:seats], rule=Rule(ONE, 4 * ONE, 1))
    world.window(task, scenes.moves(hanoi, wrong=[(2, 3)]), unheard=(2, 3))
    data, text = audited(task, world.store)
    assert (data["status"], data["audit_ok"], data["confirmed_by_absence"]) == ("completed", True, named)
    assert ("1 step confirmed only because turns were missing: step 2" in text) == bool(named)
    assert ("if the absent turns had been dissents" in explain_step(task, world.store, 2).why) == bool(named)


def test_a_wrong_step_is_counted_although_the_audit_passes(world):
    hanoi = Hanoi(2)
    task = world.create(hanoi, world.voters[:3])
    world.window(task, scenes.moves(hanoi, wrong=[(0, seat) for seat in range(3)]))
    data = audited(task, world.store)[0]
    assert (data["status"], data["wrong_steps"], data["audit_ok"]) == ("failed", 1, True)


def test_two_seats_that_fall_in_one_settlement_share_an_epoch(tmp_path, anvil_url):
    world = scenes.World(anvil_url, tmp_path)
    with closing(world.store):
        hanoi = Hanoi(5)
        task = world.create(hanoi, world.voters)
        world.window(task, scenes.moves(hanoi, wrong=[(step, seat) for step in range(31) for seat in (1, 4)]))
        fallen = list(task.events_of(SeatVacated))
        assert [(event.args.seat, event.block) for event in fallen] == [
            (1, fallen[0].block),
            (4, fallen[0].block),
        ]
        report = audit_task(task, world.store)
    assert (failed(report), unavailable(report), task.view().epoch) == (set(), set(), 2)


def test_a_strangers_tokens_in_the_escrow_fail_nothing(world, tasks):
    world.sponsor.send(world.usdc.call("transfer", world.parts.manager.address, 5))
    report = audit_task(tasks.split, world.store)
    assert report.ok
    assert "5 units that nobody is owed" in report.checks[Check.MONEY].detail


def test_a_task_that_moves_on_is_audited_as_of_one_block(world, proxy):
    hanoi = Hanoi(2)
    task = world.create(hanoi, world.voters[:3])

    def settle_first(request, forward):
        world.window(task, scenes.moves(hanoi))
        return forward(request)

    proxy.intercept(settle_first, "eth_getTransactionReceipt", times=1)
    report = audit_task(world.seen_through(proxy.url, task), world.store)
    assert (report.ok, report.totals.steps, task.view().step) == (True, 0, 3)


def test_reputation_is_followed_across_days(world, tasks):
    world.chain.skip(86_400)
    hanoi = Hanoi(2)
    task = world.create(hanoi, world.voters[:3])
    world.window(task, scenes.moves(hanoi))
    assert world.parts.reputation.read("standingOf", world.voters[0].address).cap > 1_000
    assert audit_task(task, world.store).ok


def test_limits_on_the_endpoint_only_slow_it(world, tasks, proxy):
    task = world.seen_through(proxy.url, tasks.rows)
    proxy.cap_log_range(40)
    proxy.rate_limit(every=15)
    slowed = audit_task(task, world.store)
    assert slowed.ok
    assert slowed == audit_task(tasks.rows, world.store)
