"""The audit of a pooled task passes when all is honest, and fails for each lie about its draws or the stakes."""

import json
import re
from contextlib import closing
from functools import cache
from types import SimpleNamespace
from unittest.mock import patch

import pytest

from tests.audit.faults import alter, drop, failed, retopic, unavailable
from tests.audit.pooled import SCENES, STAKERS, PooledWorld
from tests.audit.world import BOUNTY
from tests.support.chains import private_chain, take_back
from tests.support.command import invoke
from tests.support.proxy import FaultyProxy, result
from vagusmaker.audit import Check, Verdict, audit_task
from vagusmaker.audit.findings import Derailed, Findings
from vagusmaker.audit.pool import check_pool
from vagusmaker.chain.artifacts import load_artifact
from vagusmaker.chain.deployment import NOBODY
from vagusmaker.chain.pool import LABEL
from vagusmaker.chain.rulings import record_rulings
from vagusmaker.kinds.hanoi import Hanoi
from vagusmaker.protocol.answers import to_word
from vagusmaker_cli.render.audit import summary_text
from vagusmaker_runner.job_summary import job_summary
from vagusmaker_runner.summary import summarize


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    with private_chain("anvil") as url:
        world = PooledWorld(url, tmp_path_factory.mktemp("pool"))
        with closing(world.store):
            yield world


@pytest.fixture(scope="module")
def tasks(world):
    return SimpleNamespace(**{scene.__name__: scene(world) for scene in SCENES})


@pytest.fixture(scope="module")
def logged(world, tasks):
    """Finds a log of the pool or the manager, by its name and perhaps its task."""
    head = world.chain.head()
    logs = [*world.pool.cursor().poll(head), *(log for task in vars(tasks).values() for log in task.events())]

    def find(name, task=None, which=0, **fields):
        fields |= {"task_id": task.id} if task else {}
        named = (log for log in logs if log.name == name)
        return [log for log in named if all(getattr(log, key) == fields[key] for key in fields)][which]

    return find


@pytest.fixture
def proxy(world):
    with FaultyProxy(world.url) as proxy:
        yield proxy


@pytest.fixture(scope="module")
def recorded(world, tasks):
    """The chain's true answer to each request, asked for once."""
    request = world.chain.request
    return cache(lambda method, params: request(method, json.loads(params)))


@pytest.fixture
def faults(world, recorded, proxy):
    """What the pool's part of the audit finds, by check. For speed, the proxy's lies are told in this process."""

    def request(method, params=(), **_):
        return proxy.answer({"id": 1, "method": method, "params": params})["result"]

    def run(task):
        findings = Findings()
        proxy.intercept(lambda sent, _: result(sent, recorded(sent["method"], json.dumps(sent["params"]))))
        try:
            with patch.object(world.chain, "request", request):
                check_pool(task, world.pool, findings)
        except Derailed as fault:
            findings.fail(fault.check, str(fault))
        found = findings.conclude(dict.fromkeys(Check, ""))
        return {
            check.value: each.detail for check, each in found.items() if each.status is not Verdict.PASSED
        }

    return run


@pytest.fixture
def undone(world, tasks):
    snapshot = world.chain.request("evm_snapshot")
    yield
    take_back(world.chain, snapshot)


def misreport(proxy, call, change):
    """`change` takes and returns the list of the words that the call gives."""

    def hook(request, forward):
        answer, asked = forward(request), request["params"][0]
        if (asked["to"], asked["data"]) != (call.to, "0x" + call.data.hex()):
            return answer
        words = [int(word, 16) for word in re.findall(".{64}", answer["result"][2:])]
        return result(request, "0x" + "".join(f"{word:064x}" for word in change(words)))

    proxy.intercept(hook, "eth_call")


def test_an_honest_task_passes_and_shows_who_paid_and_what_became_of_its_seats(world, tasks, logged):
    task, pool = tasks.eventful, world.pool
    data, cheat = summarize(task, world.store), logged("RedFlagged", task).voter
    assert {check["status"] for check in data["checks"].values()} == {"passed"}
    assert data["checks"].keys() == set(Check) and data["payer"] == world.sponsor.address
    shown = data["pool"]
    assert shown["drawn"] == [voter["address"] for voter in data["voters"]]
    assert [seat["reason"] for seat in shown["lost_seats"]] == ["evicted", "left", "red-flagged"]
    assert (shown["stakers"], shown["passed_over"], shown["replacements"]) == (STAKERS, 1, 4)
    assert (shown["slashed"], shown["surplus"], shown["listed"]) == ({cheat: pool.min_stake}, 0, True)
    text = summary_text(task, data)
    assert re.search(f"Paid by +{world.sponsor.address}\n +Pool +{pool.address}\n", text)
    assert "4 of at most 4 (seats lost: 1 evicted" in text and f"100 USDC from {cheat}" in text


@pytest.mark.parametrize(
    ("scene", "shortage"),
    [
        ("no_stakers", "stakers"),
        ("no_replacements", "replacements"),
        ("no_seed", "seed"),
    ],
)
def test_a_task_that_the_pool_gave_up_passes(world, tasks, scene, shortage):
    task = getattr(tasks, scene)
    data = summarize(task, world.store)
    assert data["audit_ok"], data["checks"]
    assert (data["pool"]["shortage"], data["pool"]["surplus"]) == (shortage, 0)
    assert "Given up" in summary_text(task, data) and data["refunded"] == BOUNTY


def test_the_command_needs_no_home_and_reads_the_payers_rulings(world, tasks, undone, tmp_path):
    rulings = world.governor.deploy(load_artifact("Rulings"), world.parts.manager.address)
    world.governor.send(world.parts.manager.call("setPeriphery", to_word(b"rulings"), rulings.address))
    record_rulings(rulings, world.sponsor, {(tasks.untended.id, 1): b"no"})
    where = ["--rpc", world.url, "--contract", world.parts.manager.address, "--home", tmp_path / "home"]
    data = invoke("audit", tasks.untended.id, *where, "--json").json()
    assert data["audit_ok"] and data["checks"]["draws"]["status"] == "passed"
    assert data["rulings"]["overruled"] == 1 and not (tmp_path / "home").exists()


def test_a_reader_is_told_when_the_seats_were_not_the_listed_pools(world, tasks, undone):
    chosen = world.create(Hanoi(1), world.voters[:3])
    world.governor.send(world.parts.manager.call("setPeriphery", LABEL, NOBODY))
    own, pooled, other = (
        summarize(each, world.store) for each in (chosen, tasks.undrawn, tasks.no_replacements)
    )
    assert own["pool"] is None and "draws" not in own["checks"]
    assert "who chose the seats" in summary_text(chosen, own)
    text = summary_text(tasks.undrawn, job_summary([own, other, pooled], tasks.undrawn.id))
    assert pooled["audit_ok"] and "NOT the one that the deployment lists" in text
    assert f"Task {chosen.id} did not get its seats from this pool" in text
    assert f"Task {tasks.no_replacements.id} had 2 of its seats replaced" in text
    assert "draws" in job_summary([own, pooled], chosen.id)["checks"]


def test_a_gift_to_the_pool_is_only_noted(world, tasks, undone):
    world.sponsor.send(world.usdc.call("transfer", world.pool.address, 1))
    report = audit_task(tasks.undrawn, world.store)
    assert report.ok and "also holds 1 units" in report.checks[Check.STAKES].detail


def test_a_listed_pool_with_other_code_counts_as_a_sponsor_that_chose_the_seats(world, tasks, proxy):
    def hook(request, forward):
        answer = forward(request)
        return result(request, answer["result"] + "00") if world.pool.address in request["params"] else answer

    proxy.intercept(hook, "eth_getCode")
    data = summarize(world.seen_through(proxy.url, tasks.undrawn), world.store)
    assert (data["audit_ok"], data["payer"], data["pool"]) == (True, world.pool.address, None)
    assert "draws" not in data["checks"]


def test_an_endpoint_that_serves_few_blocks_at_a_time_is_enough(world, tasks, proxy):
    proxy.cap_log_range(50)
    assert audit_task(world.seen_through(proxy.url, tasks.eventful), world.store).ok


def test_a_missing_log_of_the_pool_lets_no_other_check_pass(world, tasks, logged, proxy):
    drop(proxy, logged("StakeChanged", which=-1))
    report = audit_task(world.seen_through(proxy.url, tasks.eventful), world.store)
    assert failed(report) | unavailable(report) == set(Check) - {Check.BYTECODE} and not report.ok


@pytest.mark.parametrize(
    "name",
    ["Posted", "Seeded", "Drawn", "PassedOver", "Summoned", "Attended", "Released", "Slashed", "Finished"],
)
def test_dropping_one_of_the_tasks_logs_fails(tasks, logged, proxy, faults, name):
    assert not faults(tasks.eventful)
    proxy.heal()
    # The pool does not count the answers to a summons, so only a later summons shows that one is missing.
    drop(proxy, logged(name, tasks.eventful, 0 if name == "Attended" else -1))
    assert faults(tasks.eventful)


def test_dropping_logs_that_cancel_out_or_are_of_other_tasks_fails(world, tasks, logged, proxy, faults):
    task, other = tasks.eventful, tasks.no_seed
    away = logged("StakeChanged", away=True, which=-1)
    for logs, fault in [
        ([logged("Summoned", task), logged("Attended", task)], "number of Summoned logs"),
        (
            [away, logged("StakeChanged", voter=away.voter, away=False, which=1)],
            "number of StakeChanged logs",
        ),
        ([logged("Summoned", task)], "explains this Attended log"),
        ([logged("Posted", other)], "Posted log of task"),
        ([logged("Posted", tasks.undrawn)], "Posted log of task"),
        ([logged("Finished", other)], "Finished log of task"),
        ([logged(name, other) for name in ("TaskCreated", "Posted", "Finished")], "number of tasks"),
        ([logged("Claimed", which=-1)], "can claim from the pool"),
    ]:
        proxy.heal()
        drop(proxy, *logs)
        assert fault in str(faults(task))
    proxy.heal()
    drop(proxy, logged("Abandoned", other))
    assert "reason to give up" in faults(other)["logs"]


@pytest.mark.parametrize(
    ("scene", "name", "fields", "check", "fault"),
    [
        *(
            ("eventful", "Posted", {field: value}, "draws", f"Posted log has {field}")
            for field, value in {"seats": 5, "fee": 1, "seed_block": 1, "stake": 1, "slashes": False}.items()
        ),
        ("eventful", "Seeded", {"seed": bytes(32)}, "draws", "seed is not the one"),
        ("eventful", "Summoned", {"deadline": 1}, "draws", "Summoned log has deadline"),
        ("eventful", "Slashed", {"amount": 1}, "stakes", "a red flag costs it"),
        ("eventful", "Finished", {"refund": 1}, "stakes", "not what the task left"),
        ("no_stakers", "Abandoned", {"shortage": 3}, "draws", "which was not so"),
        ("no_replacements", "Abandoned", {"shortage": 2}, "draws", "which was not so"),
        ("no_seed", "Abandoned", {"shortage": 2}, "draws", "which was not so"),
    ],
)
def test_an_altered_log_fails(tasks, logged, proxy, faults, scene, name, fields, check, fault):
    task = getattr(tasks, scene)
    alter(proxy, logged(name, task), **fields)
    assert fault in faults(task)[check]


def test_a_replacement_that_the_seed_does_not_give_fails(world, tasks, logged, proxy):
    drawn = logged("Drawn", tasks.eventful, -1)
    retopic(proxy, drawn, 2, logged("PassedOver", tasks.eventful).voter)
    report = audit_task(world.seen_through(proxy.url, tasks.eventful), world.store)
    assert failed(report) == {"draws"} and not report.ok
    assert re.match(f"draw 8 names .* give {drawn.voter}", report.checks[Check.DRAWS].detail)


def test_each_action_of_the_pool_needs_its_cause(world, tasks, logged, proxy, faults):
    """Each lie makes the logs those of a pool that broke one of its rules."""
    task = tasks.eventful
    topics = {kind.name: kind.topic for kind in world.pool.contract.abi.events.values()}
    drawn, passed, slashed = (logged(name, task) for name in ("Drawn", "PassedOver", "Slashed"))
    cut = logged("StakeChanged", block=slashed.block)
    for lie, arguments, check, fault in [
        (retopic, (drawn, 2, passed.voter), "draws", "draw 1 names"),
        (retopic, (drawn, 0, topics["PassedOver"]), "draws", "passed over although it had"),
        (retopic, (passed, 0, topics["Drawn"]), "draws", "drawn although it no longer had"),
        (retopic, (logged("SeatFilled", task), 2, passed.voter), "draws", "a seat that it had not drawn"),
        (drop, (logged("SeatFilled", task, -1),), "draws", "but was not given it"),
        (drop, (logged("Released", task),), "draws", "when no seat was empty"),
        (drop, (logged("Summoned", task, -1),), "draws", "without having ignored a summons"),
        (retopic, (logged("Released", task), 2, drawn.voter), "stakes", "freed while it had its seat"),
        (drop, (logged("RedFlagged", task),), "stakes", "slashed without a red flag"),
        (drop, (slashed, cut), "stakes", "freed without a slash"),
    ]:
        proxy.heal()
        lie(proxy, *arguments)
        assert fault in faults(task)[check]


def test_stake_is_conserved_to_the_unit(world, tasks, logged, proxy, faults):
    pool, last = world.pool, logged("Claimed", which=-1)

    def less(words):
        return [*words[:-1], words[-1] - 1]

    for lie, fault in [
        (lambda: misreport(proxy, world.usdc.call("balanceOf", pool.address), less), "but holds only"),
        (lambda: misreport(proxy, pool.contract.call("burned"), less), "fees and slashes"),
        (lambda: misreport(proxy, pool.contract.call("inDraws"), less), "stake in the draws"),
        (lambda: alter(proxy, last, amount=last.amount + 1), "but was owed"),
        (lambda: drop(proxy, logged("Slashed")), "no slash explains"),
    ]:
        proxy.heal()
        lie()
        assert fault in faults(tasks.undrawn)["stakes"]

    proxy.heal()
    alter(proxy, logged("StakeChanged"), away=True)
    assert "hash of the StakeChanged" in faults(tasks.undrawn)["logs"]
