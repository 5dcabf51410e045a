"""The home that release 0.1.0 wrote opens whole."""

import csv
import json
import re
import tarfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import urllib3
from eth_account import Account

from tests.commands.desk import THREE
from tests.explorer.world import exploring
from tests.formats.conftest import ARCHIVE
from tests.formats.save_home import (
    BLOCKED,
    DEMOS,
    KEY,
    PASSWORD,
    RED_FLAG,
    SPLIT,
    TABLE,
    TASKS,
    UNFINISHED,
    UNSTARTED,
    Models,
    record,
)
from tests.support.command import follow
from tests.support.proxy import FaultyProxy
from vagusmaker.chain.deployment import PARTS, SYSTEM
from vagusmaker.chain.sender import Sender
from vagusmaker.errors import VagusError
from vagusmaker_runner.daemons.oracle import Oracles
from vagusmaker_runner.deployments import holders, lineage
from vagusmaker_runner.invites import Invite
from vagusmaker_runner.session import Session

pytestmark = pytest.mark.slow

NEW = len(TASKS) + 1
# These follow the clock, or are worded for people.
MAY_CHANGE = {"block", "brake", "capability", "stall", "detail"}


def assert_kept(before, now, place=()):
    """Everything in `before` is in `now`, which may have more keys."""
    if isinstance(before, dict):
        for key in before.keys() - MAY_CHANGE:
            assert_kept(before[key], now[key], (*place, key))
    elif isinstance(before, list):
        for index, pair in enumerate(zip(before, now, strict=True)):
            assert_kept(*pair, (*place, index))
    else:
        assert now == before, place


def test_it_is_small_and_names_no_folder():
    assert ARCHIVE.stat().st_size < 200_000
    with tarfile.open(ARCHIVE) as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            text = archive.extractfile(member).read()
            assert not re.search(rb"/(tmp|home|Users|var|work)/", text), member.name


def page(url, path):
    response = urllib3.request("GET", f"{url}api/{path}")
    assert response.status == 200, response.data
    return response.json()


def create(old, *flags, code=0):
    return old.run("task", "create", "hanoi.yaml", *THREE, *flags, "--json", code=code)


def test_it_lists_shows_audits_and_exports_as_it_did(old):
    assert_kept(old.printed["list"], old.json("task", "list"))
    assert_kept(old.printed["tasks"][SPLIT - 1]["show"], old.json("task", "show", SPLIT))

    with exploring(Path("home"), old.chain.url) as url:
        assert len(page(url, "pages/1")["jobs"]) == len(TASKS)
        created = create(old).json()
        listed = page(url, "pages/1")
        assert [each["id"] for each in listed["jobs"]] == [*range(NEW, 0, -1)]
        assert [each["task"] for each in listed["waiting"]] == [SPLIT, SPLIT]
        assert page(url, f"tasks/{NEW}")["chain"]["contract"] == created["contract"] != old.contract
        flagged = page(url, f"tasks/{RED_FLAG}")
        assert flagged["chain"]["contract"] == old.contract
        assert sum(voter["red_flags"] for voter in flagged["roster"]["voters"]) == 1
        assert page(url, f"tasks/{TABLE}/steps/3")["polls"]

    *earlier, new = old.json("task", "list")["tasks"]
    assert_kept(old.printed["list"]["tasks"], earlier)
    assert (new["task"], new["token"]) == (NEW, earlier[0]["token"])
    assert_kept(old.printed["tasks"], [record(old.json, task) for task in TASKS])


@pytest.mark.parametrize("upgraded", [False, True])
def test_its_runs_are_found_and_keep_their_answers(old, upgraded):
    # However new the home is, it has lain for long enough that its capabilities have lapsed.
    old.chain.skip(86_400)
    written = Path("finished-answers.csv").read_text()
    Path("finished-answers.csv").unlink()
    with Models() as models:
        if upgraded:
            for _ in range(2):
                new = old.json("run", "finished.yaml", "--limit", 2, *models.voters)
                assert (new["task"], new["audit_ok"]) == (NEW, True)
            models.requests.clear()
        assert old.json("run", "finished.yaml", *models.voters)["task"] == TABLE
        old_rows, rows = (
            csv.reader(text.splitlines(True)) for text in (written, Path("finished-answers.csv").read_text())
        )
        assert ([row[:-4] for row in rows], models.requests) == (list(old_rows), [])

        resumed = old.json("run", "unfinished.yaml", *models.voters)
        assert (resumed["task"], resumed["contract"]) == (UNFINISHED, old.contract)
        assert (resumed["steps"], resumed["undecided"], resumed["audit_ok"]) == (12, 1, True)
        # Each voter is tried on the next row. Only one of them had not answered it.
        assert models.asked == [(model, BLOCKED) for model in "abc"]
        assert Counter(each.body["model"] for each in models.requests) == {"a": 1, "b": 1, "c": 2}
    assert old.session().deployment.version == 1 + upgraded


def test_its_tasks_are_decided_cancelled_and_paid_beside_new_ones(old):
    new = old.json("demo", "--disks", 2, "--voters", 3)
    assert (new["task"], new["status"]) == (NEW, "completed")
    assert Invite.decode(old.json("task", "invite", UNSTARTED)["invite"]).contract == old.contract

    split = old.json("task", "show", SPLIT)["split"]
    (resume,) = old.json("task", "resolve", SPLIT, split["candidates"][0]["answer"])["next"]
    follow(resume)
    solved = old.json("demo", *DEMOS[SPLIT])
    assert (solved["task"], solved["status"], solved["resolved"]) == (SPLIT, "completed", 1)

    old.run("task", "cancel", UNSTARTED)
    old.run("safety", "shutdown", UNFINISHED, "--yes")
    old.chain.skip(600)
    session, contracts = old.session(), [new["contract"], old.contract]
    voter, token = session.account("voter0").address, session.token()
    owed = [
        session.task(task).deployment.manager.read("claimable", token.address, voter) for task in (NEW, 1)
    ]
    assert [each["amount"] for each in old.json("claim", "--key", KEY)["claims"]] == owed
    assert old.json("claim")["closed"] == [UNFINISHED, UNSTARTED]
    assert old.json("audit", UNSTARTED)["status"] == "cancelled"
    assert [token.balance(each) for each in contracts] == [0, 0]


def test_the_safety_layer_covers_both_deployments(old):
    session = old.session()
    oracles = Oracles(session, session.sender("oracle"), [], woke=True)
    assert oracles.tick().keys() == {SYSTEM, SPLIT, UNFINISHED, UNSTARTED}
    create(old)
    unended = [SPLIT, UNFINISHED, UNSTARTED, NEW]
    assert oracles.tick().keys() == {SYSTEM, *unended}
    assert [each["task"] for each in old.json("oracle", "--once", "--watch", SPLIT, NEW)["readings"]] == [
        None,
        *unended,
    ]

    def states():
        return {each["task"]: each["state"] for each in old.json("safety", "status")["tasks"]}

    # An oracle that starts now pauses the stalled task of each deployment.
    session = old.session()
    oracles = Oracles(session, session.sender("oracle"), [], woke=True)
    oracles.tick()
    old.chain.skip(300)
    oracles.tick()
    assert states() == dict.fromkeys(unended, "DANGER") | {UNFINISHED: "SAFE"}
    for task in (UNSTARTED, NEW):
        old.run("safety", "resume", task)

    assert len(old.json("safety", "pause", "--calldata")["calls"]) == 2
    old.run("safety", "pause")
    assert states() == dict.fromkeys(unended, "DANGER")
    old.run("safety", "resume")
    assert states() == dict.fromkeys(unended, "SAFE") | {SPLIT: "DANGER"}
    old.run("safety", "revoke", "guardian", session.account("guardian").address)
    assert [holders(each)["guardian"] for each in lineage(session.deployment)] == [[], []]

    # Once its tasks are over, the earlier deployment gets no more heartbeats.
    old.run("safety", "shutdown", "--yes", "--contract", old.contract)
    old.run("claim", "--key", "sponsor")
    assert oracles.tick().keys() == {SYSTEM, NEW}


def test_one_successor_is_deployed_through_an_interruption_and_a_race(old, monkeypatch):
    session = old.session()
    for role in ("guardian", "governor"):
        old.run("safety", "grant", role, session.account("voter9").address)
    old.run("safety", "pause")
    assert "system is paused" in create(old, code=3).stderr
    old.run("safety", "resume")
    governor, deploy = session.sender("governor"), Sender.deploy
    nonce = governor.settled_nonce()

    def interrupted(sender, artifact, *arguments):
        if artifact.name == "VagalBrake":
            raise VagusError("interrupted")
        return deploy(sender, artifact, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Sender, "deploy", interrupted)
        create(old, code=1)
    assert_kept(old.printed["list"], old.json("task", "list"))

    sessions = [old.session() for _ in range(2)]
    assert [each.deployment.version for each in sessions] == [1, 1]
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(Session.deploy_if_needed, sessions)
    assert first.manager.address == second.manager.address
    # Two grants, and the pool with its listing. The home has both its rules already.
    assert governor.settled_nonce() - nonce == len(PARTS) + 4
    assert (first.first_task, holders(first)) == (NEW, holders(session.deployment))


def test_a_task_on_version_1_is_refused_with_the_command_for_its_successor(old, monkeypatch):
    def refusal(*flags):
        head = old.chain.head()
        said = create(old, *flags, code=2).stderr
        assert old.chain.head() == head
        return said

    assert "`vagusmaker deploy --home" in refusal("--contract", old.contract)

    # The same chain, where it does not say that it is a devnet. There the roles need keys that are not public.
    session, account = old.session(), Account.create()
    address = account.address
    keystore = Account.encrypt(account.key, PASSWORD, kdf="pbkdf2", iterations=1)
    Path("home/keys/default.json").write_text(json.dumps(keystore))
    session.give_gas_money([address])
    for role in ("guardian", "oracle", "governor"):
        old.run("safety", "grant", role, address)
        old.run("safety", "revoke", role, session.account(role).address)
    monkeypatch.setenv("VAGUSMAKER_CONFIRMATIONS", "0")
    with FaultyProxy(old.chain.url) as proxy:
        proxy.rewrite_result("web3_clientVersion", lambda _: "Geth")
        head = old.chain.head()
        flags = ["--voters", 3, "--direct", "--publish", "--rpc", proxy.url]
        said = old.run("task", "create", "hanoi.yaml", *flags, code=2).stderr
        assert old.chain.head() == head
        deployed = follow(said.split("`")[1].replace("URL", proxy.url) + " --json").json()
    assert (deployed["predecessor"], deployed["governor"]) == (old.contract, address)
    assert deployed["token"] == session.token().address
    assert f"--contract {deployed['contract']}" in refusal("--contract", old.contract)
    assert create(old).json()["task"] == NEW
