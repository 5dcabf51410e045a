"""A real model that cannot do Hanoi, through the whole path."""

import json
from contextlib import ExitStack

from tests.daemons.network import make_task, oracle_of
from tests.support.chains import free_port
from tests.support.command import invoke
from tests.support.daemon import Daemon
from tests.support.ollama import MODEL
from tests.support.waits import wait_for
from vagusmaker.chain.events import CapabilityRevoked
from vagusmaker.chain.task import Safety, Status
from vagusmaker.kinds.hanoi import Hanoi
from vagusmaker.protocol.rule import ONE, Rule
from vagusmaker_runner.invites import Invite
from vagusmaker_runner.summary import summarize


def test_discarded_replies_end_in_a_pause_with_a_reason_and_nobody_slashed(ollama_url, session, tmp_path):
    task, port = make_task(session, Hanoi(3), 2, Rule(2 * ONE, ONE, 2), stall_time=3000), free_port()
    voters, url = task.view().voters, session.chain.url
    invite = Invite.to(task, f"ws://127.0.0.1:{port}").encode()
    model = ("--model", f"{MODEL}@{ollama_url}", "--max-tokens", 2, "--concurrency", 1)
    with ExitStack() as stack:
        nodes = [
            stack.enter_context(
                Daemon(tmp_path / f"node{seat}", "node", "--join", invite, "--key", f"voter{seat}", *model)
            )
            for seat in range(2)
        ]
        stack.enter_context(
            Daemon(
                tmp_path / "relay",
                "relay",
                task.id,
                "--port",
                port,
                "--rpc",
                url,
                "--home",
                session.home.path,
            )
        )
        nodes[0].wait_for("node started")
        wait_for(lambda: "is split" in nodes[0].get("/health").text)
        assert "100% of recent replies are discarded" in nodes[0].get("/health").json()["troubles"]["replies"]
    oracle_of(session, task).tick()

    view, summary = task.view(), summarize(task, session.store)
    assert (view.status, view.safety, view.step, view.voters) == (Status.SPLIT, Safety.DANGER, 0, voters)
    assert (summary["discarded_replies"], summary["red_flags"], summary["simulated"]) == (16, 0, False)
    assert not list(task.events_of(CapabilityRevoked))
    assert "split" in json.dumps(
        invoke("safety", "status", task.id, "--rpc", url, "--json", "--home", session.home.path).json()
    )
