"""A program on the sponsor's relay, with each node a process and a home of its own."""

import threading
from contextlib import ExitStack

import pytest

from tests.run.support import column
from tests.run.test_programs import COUNT, arithmetic, sum_of, write_program
from tests.support.chains import free_port
from tests.support.command import invoke
from tests.support.daemon import Daemon
from tests.support.model_server import ModelServer
from tests.support.waits import PATIENCE

pytestmark = pytest.mark.slow


def test_nodes_serve_a_program_that_they_never_see_through_a_kill_of_its_relay(anvil_url, tmp_path):
    reached, released = threading.Event(), threading.Event()

    def script(request):
        if sum_of(request) == "104 + 1":
            reached.set()
            released.wait(PATIENCE)
        return arithmetic(request)

    def sponsor(*words):
        return invoke(*words, "--rpc", anvil_url, "--json", "--home", tmp_path / "sponsor").json()

    file = write_program(tmp_path, COUNT.replace("total = 0", "total = int(row['n'])"), rows=[0, 100])
    port, out = free_port(), tmp_path / "out.csv"
    task = sponsor("task", "create", file, "--voter=voter0", "--voter=voter1")["task"]
    invite = sponsor("task", "invite", task, "--relay-url", f"ws://127.0.0.1:{port}")["invite"]
    assert "--program" in sponsor("relay", task, "--port", port)["error"]
    with ModelServer(script) as server, ExitStack() as stack:
        words = "relay", task, "--rpc", anvil_url, "--port", port, "--program", file, "--out", out
        relay = stack.enter_context(Daemon(tmp_path / "sponsor", *words))
        for key in ("voter0", "voter1"):
            stack.enter_context(
                Daemon(
                    tmp_path / key, "node", "--join", invite, "--key", key, "--model", f"{key}@{server.url}"
                )
            )
        assert reached.wait(PATIENCE), relay.log.read_text()
        relay.restart()
        released.set()
        assert relay.process.wait(PATIENCE) == 0, relay.log.read_text()

    assert (column(out, "answer"), len(server.requests)) == (["6", "106"], 12 * 2)
    audited = sponsor("audit", task, "--program", file, "--answers", out)
    assert (audited["status"], audited["audit_ok"], audited["checks"]["evidence"]["status"]) == (
        "completed",
        True,
        "passed",
    )
    assert sponsor("review", file, "--out", tmp_path / "sheet.csv", "--sample", 2)["sampled"] == 2
