import asyncio
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from vagusmaker.errors import VagusError
from vagusmaker_agents.models.base import OutOfCalls, Tokens
from vagusmaker_agents.models.budget import Call, CallBudget


def spend(budget):
    asyncio.run(budget.spend(call := Call("m", 1, Tokens(1, 1))))
    return call


def test_budgets_on_one_file_share_the_limit_exactly(tmp_path):
    def try_to_spend(_):
        try:
            spend(CallBudget(tmp_path / "calls.json", 25))
        except OutOfCalls:
            return False
        return True

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(try_to_spend, range(40))) == 25
    assert CallBudget(tmp_path / "calls.json", None).used == 25


async def spend_together(budget, count, cancelled=()):
    tasks = [asyncio.create_task(budget.spend(Call("m", 1, Tokens(1, 1)))) for _ in range(count)]
    await asyncio.sleep(0)
    for number in cancelled:
        tasks[number].cancel()
    return [type(each) for each in await asyncio.gather(*tasks, return_exceptions=True)]


def test_calls_that_start_together_stop_at_the_limit_and_a_cancelled_one_is_not_counted(tmp_path):
    budget, sent, cancelled = CallBudget(tmp_path / "calls.json", 3), type(None), asyncio.CancelledError
    assert asyncio.run(spend_together(budget, 3, [0, 2])) == [cancelled, sent, cancelled]
    assert budget.used == 1
    assert asyncio.run(spend_together(budget, 4)) == [sent, sent, OutOfCalls, OutOfCalls]
    assert budget.used == budget.usage()["m"].calls == 3


def test_no_call_of_a_group_is_sent_if_their_count_cannot_be_written(tmp_path):
    (tmp_path / "calls.json").mkdir()
    assert asyncio.run(spend_together(CallBudget(tmp_path / "calls.json", None), 3)) == [VagusError] * 3


def test_the_count_survives_a_kill_and_the_limit_can_be_raised(tmp_path):
    path = tmp_path / "new" / "calls.json"
    code = """
import asyncio, os, pathlib, sys
from vagusmaker_agents.models.budget import Call, CallBudget
budget = CallBudget(pathlib.Path(sys.argv[1]), None)
for _ in range(3): asyncio.run(budget.spend(Call('m', 1, (1, 1))))
os.kill(os.getpid(), 9)
"""
    assert subprocess.run([sys.executable, "-c", code, path]).returncode == -signal.SIGKILL
    with pytest.raises(OutOfCalls, match="--max-calls"):
        spend(CallBudget(path, 3))
    raised = CallBudget(path, 4)
    spend(raised)
    assert raised.used == raised.usage()["m"].uncounted == 4


def test_a_count_keeps_its_id_until_it_starts_again(tmp_path):
    spend(budget := CallBudget(tmp_path / "calls.json", None))
    first = budget.id
    spend(budget)
    assert CallBudget(budget.path, None).id == first
    budget.path.unlink()
    spend(budget)
    assert budget.id != first


def test_a_count_from_the_first_release_goes_on(tmp_path):
    (tmp_path / "calls.json").write_text('{"version": 1, "used": 100, "rejected": {"m": ["seed"]}}')
    budget = CallBudget(tmp_path / "calls.json", 101)
    budget.refund(spend(budget))
    spend(budget)
    assert (budget.used, budget.rejected("m"), budget.usage()["m"].calls) == (101, ["seed"], 1)


@pytest.mark.parametrize(
    ("content", "cure"), [("", "delete it"), ("[]", "delete it"), ('{"version": 2}', "upgrade")]
)
def test_an_unreadable_count_is_never_taken_for_zero(tmp_path, content, cure):
    (tmp_path / "calls.json").write_text(content)
    with pytest.raises(VagusError, match=cure):
        spend(CallBudget(tmp_path / "calls.json", 5))
