"""The commands against chains that a person started, and not the home."""

import shlex
import threading
from contextlib import contextmanager

import pytest

from tests.support.chains import users_chain
from tests.support.proxy import FaultyProxy
from tests.support.world import World
from vagusmaker.audit import audit_task
from vagusmaker.chain.connection import Chain
from vagusmaker.chain.errors import ChainUnavailable
from vagusmaker_runner.session import connect


def follow(call, url, paused):
    """Gives the commands that a paused demo printed, and returns the last one's result."""
    assert paused.returncode == 3 and paused.json()["audit_ok"], paused.stderr
    Chain(url).skip(60)  # a pause lasts a minute
    for command in paused.json()["next"]:
        result = call(*shlex.split(command)[1:], "--json")
        assert result.returncode == 0, (command, result.stderr)
    return result.json()


@pytest.mark.slow
def test_the_demo_and_its_printed_commands_work_on_a_plain_ganache(call, tmp_path):
    with users_chain("ganache") as url:
        where = ["--home", tmp_path / "home", "--rpc", url, "--json"]
        assert call("deploy", *where).returncode == 0
        done = follow(call, url, call("demo", "--disks", 2, "--voters", 3, "--fault", "split", *where))
        assert (done["status"], done["audit_ok"]) == ("completed", True)
        assert call("claim", *where).json()["claimed"] == done["bounty"]


@pytest.fixture(scope="module")
def forgetful():
    with users_chain("anvil", "--prune-history") as url:
        yield url


@contextmanager
def others_mining(url):
    chain, done = Chain(url), threading.Event()
    stranger = chain.request("eth_accounts")[7]

    def mine():
        while not done.wait(0.03):
            chain.request("eth_sendTransaction", [{"from": stranger, "to": stranger}])

    miner = threading.Thread(target=mine)
    miner.start()
    try:
        yield
    finally:
        done.set()
        miner.join()


@pytest.mark.parametrize("flags", ["--fault split", "--fault stall", "--fault cheat", "--direct"])
def test_the_demo_needs_no_old_state(call, forgetful, tmp_path, flags):
    where = ["--home", tmp_path / "home", "--rpc", forgetful, "--json"]
    with others_mining(forgetful):
        result = call("demo", "--disks", 2, "--voters", 4, *flags.split(), *where)
        assert result.returncode in (0, 3), result.stderr
        done = follow(call, forgetful, result) if result.returncode else result.json()
        assert (done["status"], done["audit_ok"]) == ("completed", True)
        assert call("audit", 1, "--step", 1, *where).json()["proof"]["accepted"]


def test_an_audit_never_takes_later_state_for_that_of_its_block(forgetful, tmp_path, monkeypatch):
    with FaultyProxy(forgetful) as proxy, connect(tmp_path / "home", forgetful) as session:
        world = World(session)
        task = world.task()
        with connect(tmp_path / "home", proxy.url) as distant:
            seen = distant.task(task.id)

            def settle_first(request, forward):
                if request["params"][0]["data"].startswith(f"0x{root_of.hex()}"):
                    left.pop() and world.settle(task, 1)
                return forward(request)

            root_of = world.parts.record.call("rootOf", task.id).data
            proxy.intercept(settle_first, "eth_call")
            left = [False] * 9 + [True] * 2
            report = audit_task(seen, session.store)
            assert report.ok and report.snapshot.view.step == task.view().step == 2

            left = [True] * 9
            monkeypatch.setattr("vagusmaker.chain.task.PATIENCE_SECONDS", 0)
            with pytest.raises(ChainUnavailable, match="keeps recent state"):
                audit_task(seen, session.store)


def test_an_audit_asks_for_each_narrow_range_of_logs_about_once(world, proxy, tmp_path):
    task = world.task()
    for _ in range(2):
        world.settle(task, 2)
        world.chain.request("anvil_mine", [200])
    whole = audit_task(task, world.session.store)
    proxy.cap_log_range(10)
    with connect(world.session.home.path, proxy.url) as distant:
        narrow = audit_task(distant.task(task.id), distant.store)
    assert narrow.ok and narrow == whole
    assert proxy.calls["eth_getLogs"] <= (world.chain.head() - world.parts.first_block) // 10 + 12
