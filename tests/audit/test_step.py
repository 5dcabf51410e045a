"""One step in full."""

import json
from dataclasses import asdict

import pytest

from tests.audit.faults import Tampered, alter, drop, find
from tests.audit.world import HOSTILE, LONG
from vagusmaker.audit.step import explain_step
from vagusmaker.errors import BadInput, VagusError
from vagusmaker.evidence.embedded import EmbeddedStore
from vagusmaker.history import results
from vagusmaker.kinds.hanoi import Hanoi
from vagusmaker_agents.grader import true_state
from vagusmaker_cli.render.audit import step_text


def turns(poll, number=1):
    return [turn["turn"] for turn in poll["rounds"][number - 1]["turns"]]


@pytest.mark.parametrize("scene", ["eventful", "direct", "rows", "unknown_rules", "contested"])
def test_every_decided_step_has_a_proof_that_the_contract_accepts(world, tasks, scene):
    task = getattr(tasks, scene)
    for result in results(task):
        detail = explain_step(task, world.store, result.step)
        assert (detail.status, detail.proof["accepted"]) == (result.status, True)
        assert detail.proof["decision"] == result.status.replace("confirmed", "voted")
        assert json.loads(json.dumps(asdict(detail)))["step"] == result.step
        assert detail.why in step_text(detail)


@pytest.mark.parametrize("step", [0, 551, 552, 1023, 1024, 1500, 2046])
def test_steps_at_the_edges_of_windows_and_branches(world, tasks, step):
    detail = explain_step(tasks.braked, world.store, step)
    assert detail.proof["accepted"]
    assert detail.state == "0x" + true_state(Hanoi(11), step).hex()


def test_the_race_shows_why_the_first_round_was_not_enough(world, tasks):
    [poll] = explain_step(tasks.braked, world.store, 1500).polls
    assert [(each["margin"], each["confirmed"]) for each in poll["rounds"]] == [
        (10**6, False),
        (2 * 10**6, True),
    ]
    assert poll["needed"] == 2 * 10**6
    assert poll["transaction"] == find(tasks.braked, "WindowSubmitted", 1).tx_hash


def test_a_row_that_was_given_up_says_so(world, tasks):
    assert "after all 2 rounds" in explain_step(tasks.contested, world.store, 1).why
    assert (
        "after round 1, since no later votes could confirm it"
        in explain_step(tasks.contested, world.store, 2).why
    )


def test_discards_abstentions_and_red_flags_are_shown(world, tasks):
    [poll] = explain_step(tasks.eventful, world.store, 1).polls
    assert turns(poll) == ["vote", "vote", "abstained", "vote", "vote"]
    discards = [(each["seat"], each["text"]) for each in poll["replies"] if each["discarded"]]
    assert discards == [(2, "no idea")] * 4
    assert turns(explain_step(tasks.eventful, world.store, 2).polls[0])[4] == "illegal"


def test_a_reopened_and_resolved_step_shows_each_attempt(world, tasks):
    shown = explain_step(tasks.eventful, world.store, 4).polls
    assert [(poll["attempt"], poll["outcome"]) for poll in shown] == [
        (0, "split"),
        (1, "split"),
        (1, "resolved"),
    ]
    assert world.sponsor.address in shown[-1]["why"]


def test_direct_votes_that_a_red_flag_made_stale_are_shown(world, tasks):
    detail = explain_step(tasks.direct, world.store, 0)
    assert [poll["outcome"] for poll in detail.polls] == ["open", "confirmed"]
    assert turns(detail.polls[0]) == ["vote", "absent", "absent", "absent", "illegal"]
    assert detail.answer == LONG
    assert HOSTILE in [reply["text"].removeprefix("say ") for reply in detail.polls[1]["replies"]]


def test_the_step_that_a_task_stands_at_has_no_proof(world, tasks):
    split = explain_step(tasks.split, world.store, 1)
    assert (split.status, split.proof, len(split.polls[0]["rounds"])) == ("split", None, 2)
    waiting = explain_step(tasks.direct, world.store, 2)
    assert (waiting.status, waiting.question) == ("open", f"{LONG.upper()} row 2")


def test_missing_and_changed_evidence_are_told_apart(world, tasks, tmp_path):
    bare = explain_step(tasks.rows, EmbeddedStore(tmp_path), 0)
    assert (bare.question, bare.answer, bare.proof["accepted"]) == (None, f"{LONG} 0", True)
    [seat, *_] = bare.polls[0]["seats"]
    assert seat["evidence"] == "unavailable"
    changed = explain_step(tasks.rows, Tampered(world.store, seat["proofs"][0], b"changed"), 0)
    assert [seat["evidence"] for seat in changed.polls[0]["seats"]] == ["invalid", *["found"] * 4]


@pytest.mark.parametrize(("scene", "step"), [("split", 2), ("split", -1), ("eventful", 7)])
def test_a_step_that_was_not_reached_is_refused(world, tasks, scene, step):
    with pytest.raises(BadInput, match="has no step"):
        explain_step(getattr(tasks, scene), world.store, step)


def test_a_lying_endpoint_gets_no_accepted_proof(world, tasks, proxy):
    task, event = world.seen_through(proxy.url, tasks.rows), find(tasks.rows, "WindowSubmitted")
    window = event.args.window
    alter(proxy, event, window=window._replace(steps=window.steps[:5] + b"abc" + window.steps[8:]))
    assert not explain_step(task, world.store, 0).proof["accepted"]
    drop(proxy, event)
    with pytest.raises(VagusError, match="are inconsistent"):
        explain_step(task, world.store, 0)
