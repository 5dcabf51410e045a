import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from vagusmaker.errors import VagusError
from vagusmaker_agents.models.base import OutOfCalls
from vagusmaker_agents.models.budget import CallBudget


def test_budgets_on_one_file_share_the_limit_exactly(tmp_path):
    def try_to_spend(_):
        try:
            CallBudget(tmp_path / "calls.json", 25).spend()
        except OutOfCalls:
            return False
        return True

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(try_to_spend, range(40))) == 25
    assert CallBudget(tmp_path / "calls.json", None).used == 25


def test_the_count_survives_a_kill_and_the_limit_can_be_raised(tmp_path):
    path = tmp_path / "new" / "calls.json"
    code = """
import os, pathlib, sys
from vagusmaker_agents.models.budget import CallBudget
budget = CallBudget(pathlib.Path(sys.argv[1]), None)
for _ in range(3): budget.spend()
os.kill(os.getpid(), 9)
"""
    assert subprocess.run([sys.executable, "-c", code, path]).returncode == -signal.SIGKILL
    with pytest.raises(OutOfCalls, match="--max-calls"):
        CallBudget(path, 3).spend()
    raised = CallBudget(path, 4)
    raised.spend()
    assert raised.used == 4


def test_a_count_from_the_first_release_goes_on_and_can_grow_shorter(tmp_path):
    (tmp_path / "calls.json").write_text('{"version": 1, "used": 100, "rejected": {"m": ["seed"]}}')
    budget = CallBudget(tmp_path / "calls.json", 100)
    budget.refund()
    assert (budget.used, budget.rejected("m")) == (99, ["seed"])


@pytest.mark.parametrize(
    ("content", "cure"), [("", "delete it"), ("[]", "delete it"), ('{"version": 2}', "upgrade")]
)
def test_an_unreadable_count_is_never_taken_for_zero(tmp_path, content, cure):
    (tmp_path / "calls.json").write_text(content)
    with pytest.raises(VagusError, match=cure):
        CallBudget(tmp_path / "calls.json", 5).spend()
