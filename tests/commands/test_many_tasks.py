"""`task list` and `claim` on a deployment with more tasks than they read one by one."""

import pytest

from tests.commands.desk import THREE
from tests.support.command import follow
from vagusmaker.chain.artifacts import load_artifact
from vagusmaker.chain.offer import Offer
from vagusmaker_cli.commands import task as task_commands
from vagusmaker_runner import task_index


@pytest.fixture
def crowded(new_desk, proxy, monkeypatch):
    """A desk with a task of its own in each of two tokens, and a function that adds other people's tasks."""
    monkeypatch.setattr(task_index, "FEW_TASKS", 2)
    monkeypatch.setattr(task_commands, "LISTED", 3)
    desk = new_desk(proxy.url)
    first, session = desk.create(), desk.session()
    stranger = session.sender("guardian")
    desk.create(*THREE, "--token", stranger.deploy(load_artifact("TestUSDC")).address)
    offer = Offer(first.kind(session.store), first.rule, first.token, 7, None, [], 0.1)

    def add(count):
        for _ in range(count):
            session.create_task(stranger, offer)

    add(2)
    return desk, add


def test_more_tasks_cost_no_more_reads(crowded, proxy):
    desk, add = crowded

    def reads(*words):
        before = proxy.calls["eth_call"]
        assert desk.run(*words).returncode == 0
        return proxy.calls["eth_call"] - before

    add(1)
    before = reads("task", "list"), reads("claim", "--key", "sponsor")
    add(3)
    assert (reads("task", "list"), reads("claim", "--key", "sponsor")) == before

    listed = desk.run("task", "list")
    assert "newest 3 of 8 tasks" in listed.stderr
    assert (
        len(follow(listed.stderr.splitlines()[-1]).stdout.splitlines()) == len(listed.stdout.splitlines()) + 5
    )
    assert [each["task"] for each in desk.json("task", "list")["tasks"]] == [*range(1, 9)]
    assert [each["task"] for each in desk.json("task", "list", "--last", 2)["tasks"]] == [7, 8]


def test_a_lost_log_hides_no_refund(crowded, proxy):
    desk, _ = crowded
    desk.json("task", "cancel", 2)
    desk.chain.skip(600)
    proxy.rewrite_result("eth_getLogs", lambda logs: [log for log in logs if int(log["topics"][1], 16) != 2])
    claimed = desk.json("claim", "--key", "sponsor")
    assert (claimed["closed"], claimed["claimed"]) == ([2], 70_000_000)


def test_the_tasks_are_read_where_logs_would_cost_more(crowded, proxy):
    desk, _ = crowded
    desk.chain.request("anvil_mine", [200])
    proxy.cap_log_range(10)
    proxy.calls.clear()
    desk.json("claim", "--key", "sponsor")
    assert proxy.calls["eth_getLogs"] == 1
