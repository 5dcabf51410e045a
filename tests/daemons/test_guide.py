"""docs/operator.md, as written."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from vagusmaker_runner.devnet import Devnet

pytestmark = pytest.mark.slow

PAGE = Path(__file__).parents[2] / "docs/operator.md"


def test_the_guides_network_finishes_its_task_and_pays_each_voter(tmp_path):
    script = "".join(re.findall(r"^```sh\n(.*?)^```", PAGE.read_text(), re.DOTALL | re.MULTILINE))
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    output = tmp_path / "script.log"
    with output.open("w") as log:
        shell = subprocess.Popen(
            ["bash", "-e", "-o", "pipefail", "-c", script],
            cwd=tmp_path,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        assert shell.wait(900) == 0, output.read_text()
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
        Devnet(tmp_path / "chain").down()

    result = json.loads((tmp_path / "result.json").read_text())
    assert (result["status"], result["steps"], result["red_flags"]) == ("completed", 15, 0)
    assert result["audit_ok"] and result["simulated"] and result["checks"]["evidence"]["status"] == "passed"
    assert [voter["pay"] > 0 for voter in result["voters"]] == [True] * 3
    for name in ("oracle", "node1"):
        events = [json.loads(line) for line in (tmp_path / f"{name}.log").read_text().splitlines()]
        assert events and "error" not in [event["level"] for event in events]
