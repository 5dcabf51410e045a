"""`vagusmaker audit`, as an auditor with an empty home runs it."""

import csv
import json
from collections import Counter
from contextlib import closing

import pytest

from tests.audit.faults import alter, find
from tests.audit.world import HOSTILE
from tests.support.command import invoke
from tests.support.kubo import run_kubo
from vagusmaker.evidence.documents import walk
from vagusmaker.evidence.remote import KuboStore
from vagusmaker.evidence.store import from_digest
from vagusmaker_runner import job_summary
from vagusmaker_runner.session import connect

DESIGN_KEYS = (
    "contract task steps votes dissenting_votes red_flags undecided state bounty paid refunded gas_used"
)


@pytest.fixture
def audit(world, tasks, tmp_path):
    """Runs the command in this process, and returns its exit code and its two streams."""

    def run(*args, rpc=world.url, contract=world.parts.manager.address, home=tmp_path / "home"):
        flags = ["--home", home, "--contract", contract, *(["--rpc", rpc] if rpc else [])]
        return invoke("audit", *args, *flags)

    return run


def test_an_empty_home_is_enough_and_stays_empty(world, tasks, cli, tmp_path):
    done = cli(
        "audit", tasks.eventful.id, "--rpc", world.url, "--contract", world.parts.manager.address, "--json"
    )
    data = done.json()
    assert (done.returncode, data["audit_ok"], data["wrong_steps"]) == (0, True, 0)
    assert set(DESIGN_KEYS.split()) <= data.keys()
    assert data["checks"]["evidence"]["status"] == "unavailable"
    assert not (tmp_path / "home").exists()


def test_a_failed_audit_exits_1_and_exports_nothing(tasks, audit, proxy, tmp_path):
    paid = find(tasks.eventful, "Paid")
    alter(proxy, paid, amount=1)
    code, out, err = audit(
        tasks.eventful.id, "--export", "payments", "--out", tmp_path / "a.csv", rpc=proxy.url
    )
    assert (code, err.count("\n")) == (1, 1)
    assert f"money failed, step 0, block {paid.block}" in err
    assert "FAILED" in out
    assert not (tmp_path / "a.csv").exists()


@pytest.mark.parametrize("what", ["votes", "payments", "events"])
def test_logs_that_change_after_the_audit_are_not_exported(tasks, audit, proxy, tmp_path, monkeypatch, what):
    summarize = job_summary.summarize

    def then_lie(*arguments, **named):
        audited = summarize(*arguments, **named)
        alter(proxy, find(tasks.split, "Paid"), amount=1)
        return audited

    monkeypatch.setattr(job_summary, "summarize", then_lie)
    code, _, err = audit(tasks.split.id, "--export", what, "--out", tmp_path / "a.csv", rpc=proxy.url)
    assert (code, (tmp_path / "a.csv").exists()) == (1, False)
    assert "changed after the audit" in err


def test_evidence_comes_from_kubo_or_a_gateway_and_is_never_put_in_kubo(
    world, tasks, audit, tmp_path, tmp_path_factory
):
    task = tasks.rows
    roots = [task.terms.spec, *(ballot.proof for ballot in find(task, "WindowSubmitted").args.ballots)]
    blocks = [block for root in roots for block in walk(world.store, from_digest(root))]
    contract = world.parts.manager.address
    with (
        run_kubo(tmp_path_factory.mktemp("full")) as full,
        run_kubo(tmp_path_factory.mktemp("empty")) as empty,
    ):
        with closing(KuboStore(full.api)) as kubo:
            kubo.put(blocks)
        before = empty.run("refs", "local")
        for flags in (["--ipfs", full.api], ["--ipfs", empty.api, "--gateway", full.gateway]):
            code, out, _ = audit(task.id, "--json", *flags)
            assert (code, json.loads(out)["checks"]["evidence"]["status"]) == (0, "passed")
        assert not (tmp_path / "home").exists()

        # Every other command reads through its session's store.
        with connect(
            tmp_path / "home", world.url, contract, ipfs=empty.api, gateways=[full.gateway]
        ) as session:
            assert [session.store.get(cid) for cid, _ in blocks] == [data for _, data in blocks]
            assert empty.run("refs", "local") == before
            session.store.put(blocks[:1])
        assert empty.run("block", "get", blocks[0][0]) == blocks[0][1]


def test_bad_input_gets_one_line(world, tasks, audit, tmp_path):
    runs = {
        "no task 999": audit(999),
        "has no step 99": audit(tasks.split.id, "--step", 99),
        "not a MicroTaskManager": audit(1, contract=world.usdc.address),
        "is no MicroTaskManager at": audit(1, contract=world.sponsor.address),
        "not an address": audit(1, contract="0x12"),
        "knows no chain": audit(1, rpc=None),
        "go together": audit(1, "--export", "votes"),
        "cannot tell the format": audit(1, "--export", "votes", "--out", tmp_path / "votes.xls"),
    }
    for words, (code, out, err) in runs.items():
        assert (code, out, err.count("\n")) == (2, "", 1)
        assert words in err


def test_a_step_shows_replies_as_text(world, tasks, audit):
    code, out, _ = audit(tasks.direct.id, "--step", 0, home=world.folder)
    assert code == 0
    assert "  | say =1+1 \\x1b[31m[bold]" in out
    assert "\x1b" not in out
    assert "accepted by verifyStep" in out


@pytest.mark.parametrize("scene", ["eventful", "direct", "rows"])
def test_exports_add_up_to_the_audit(tasks, audit, tmp_path, scene):
    task, rows = getattr(tasks, scene), {}
    for what in ("votes", "payments", "events"):
        code, out, _ = audit(task.id, "--json", "--export", what, "--out", tmp_path / "out.jsonl")
        rows[what] = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
        data = json.loads(out)
        assert (code, data["export"]["rows"]) == (0, len(rows[what]))

    counted = Counter((row["voter"], row["counted"]) for row in rows["votes"])
    for voter in data["voters"]:
        assert [counted[voter["address"], key] for key in ("right", "wrong")] == [
            voter["right"],
            voter["wrong"],
        ]
    assert sum(row["turn"] == "illegal" for row in rows["votes"]) == data["red_flags"]
    assert sum(row["amount"] for row in rows["payments"]) == data["bounty"]
    assert [row["event"] for row in rows["events"]] == [event.name for event in task.events()]
    assert json.loads(rows["events"][0]["arguments"])["terms"]["bounty"] == data["bounty"]


def test_an_answer_in_a_csv_is_no_formula(tasks, audit, tmp_path):
    audit(tasks.direct.id, "--export", "votes", "--out", tmp_path / "votes.csv")
    with (tmp_path / "votes.csv").open(newline="") as file:
        assert "'" + HOSTILE in [row["answer"] for row in csv.DictReader(file)]
