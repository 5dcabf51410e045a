"""The home that release 0.1.0 wrote opens whole."""

import re
import tarfile
from collections import Counter
from pathlib import Path

import pytest

from tests.formats.conftest import ARCHIVE
from tests.formats.save_home import (
    BLOCKED,
    DEMOS,
    KEY,
    SPLIT,
    TABLE,
    TASKS,
    UNFINISHED,
    UNSTARTED,
    Models,
    record,
)
from tests.support.command import follow

pytestmark = pytest.mark.slow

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


def test_it_lists_shows_audits_and_exports_as_it_did(old):
    assert_kept(old.printed["list"], old.json("task", "list"))
    assert_kept(old.printed["tasks"], [record(old.json, task) for task in TASKS])


def test_its_work_goes_on_and_is_paid(old):
    # However new the home is, it has lain for long enough that its capabilities have lapsed.
    old.chain.skip(86_400)
    written = Path("finished-answers.csv").read_text()
    Path("finished-answers.csv").unlink()
    with Models() as models:
        assert old.json("run", "finished.yaml", *models.voters)["task"] == TABLE
        assert (Path("finished-answers.csv").read_text(), models.requests) == (written, [])

        resumed = old.json("run", "unfinished.yaml", *models.voters)
        assert (resumed["task"], resumed["steps"], resumed["undecided"]) == (UNFINISHED, 12, 1)
        assert resumed["audit_ok"]
        # Each voter is tried on the next row. Only one of them had not answered it.
        assert models.asked == [(model, BLOCKED) for model in "abc"]
        assert Counter(each.body["model"] for each in models.requests) == {"a": 1, "b": 1, "c": 2}

    split = old.json("task", "show", SPLIT)["split"]
    old.run("task", "resolve", SPLIT, split["candidates"][0]["answer"])
    old.run("safety", "resume", SPLIT)
    solved = old.json("demo", *DEMOS[SPLIT])
    assert (solved["task"], solved["status"], solved["resolved"]) == (SPLIT, "completed", 1)

    refund = old.run("task", "cancel", UNSTARTED).stdout.splitlines()[-1]
    old.chain.skip(600)
    session = old.session()
    voter, token = session.account("voter0").address, session.token()
    owed = session.task(1).deployment.manager.read("claimable", token.address, voter)
    assert old.json("claim", "--key", KEY)["claimed"] == owed == token.balance(voter) > 0
    follow(refund)
    assert old.json("audit", UNSTARTED)["status"] == "cancelled"
    assert token.balance(old.contract) == 0
