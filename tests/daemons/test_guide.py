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

from tests.support.chains import free_port
from tests.support.needs import need
from vagusmaker.keys import Keystore
from vagusmaker_runner.devnet import Devnet
from vagusmaker_runner.session import connect

pytestmark = pytest.mark.slow

PAGE = Path(__file__).parents[2] / "docs/operator.md"


def test_the_guides_network_finishes_its_task_and_each_voter_claims_its_pay(tmp_path):
    need("ipfs")
    script = "".join(re.findall(r"^```sh\n(.*?)^```", PAGE.read_text(), re.DOTALL | re.MULTILINE))
    assert script.count("PORT=8765\n") == 1
    script = script.replace("PORT=8765", f"PORT={free_port()}")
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
        Devnet(tmp_path / "sponsor").down()

    audit = json.loads((tmp_path / "audit.json").read_text())
    assert (audit["status"], audit["steps"], audit["wrong_steps"], audit["red_flags"]) == (
        "completed",
        31,
        0,
        0,
    )
    assert audit["audit_ok"] and audit["simulated"] and audit["checks"]["evidence"]["status"] == "passed"
    pay = {voter["address"]: voter["pay"] for voter in audit["voters"]}
    with connect(tmp_path / "sponsor", None) as session:
        for number in range(1, 6):
            [key] = Keystore(tmp_path / f"node{number}/keys").list()
            assert session.token().balance(key.address) == pay[key.address] > 0
    for name in ("oracle", "relay", "node1"):
        events = [json.loads(line) for line in (tmp_path / f"{name}.log").read_text().splitlines()]
        assert events and "error" not in [event["level"] for event in events]
