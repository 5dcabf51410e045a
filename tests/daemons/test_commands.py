"""`vagusmaker node` and `vagusmaker relay`, as an operator meets them."""

import asyncio
import json
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import httpx
import pytest
import structlog

from tests.daemons.network import in_event_loop, make_task
from tests.run.support import parity, row_of, write_task
from tests.support.chains import free_port
from tests.support.command import invoke
from tests.support.daemon import Daemon
from tests.support.model_server import ModelServer, completion, failure
from tests.support.proxy import FaultyProxy
from tests.support.waits import PATIENCE, wait_for
from vagusmaker.errors import BadInput
from vagusmaker.kinds.hanoi import Hanoi
from vagusmaker.taskfile import load_task
from vagusmaker_cli.daemon_process import daemon
from vagusmaker_cli.output import Output
from vagusmaker_runner.daemons import connection
from vagusmaker_runner.daemons.node_setup import NodeSettings, read_settings, save_settings
from vagusmaker_runner.home import Home
from vagusmaker_runner.invites import Invite
from vagusmaker_runner.monitor import Monitor


@pytest.fixture
def command(tmp_path):
    """The command in this process. Gives its exit code and its JSON."""

    def run(*arguments):
        result = invoke(*arguments, "--json", "--home", tmp_path / "home")
        return result.returncode, json.loads(result.stdout.splitlines()[-1])

    return run


@in_event_loop
async def test_check_tries_every_part_and_shows_the_pay(network, command):
    task = network.create(seats=3)
    await network.relay(work=False)
    join = ("node", "--check", "--join", Invite.to(task, network.url).encode())

    code, report = await asyncio.to_thread(command, *join, "--key", "voter1", "--simulate", 0)
    assert code == 0 and list(report["checks"]) == ["chain", "seat", "gas", "store", "relay", "model"]
    assert report["token"] == task.token.address
    assert report["pay_per_vote"] == pytest.approx(task.terms.bounty / 7 * 0.95 / 3, abs=1)

    with ModelServer(lambda _: completion("", "length")) as server:
        code, report = await asyncio.to_thread(
            command, *join, "--key", "voter7", "--model", f"any@{server.url}"
        )
    failed = {name: check["detail"] for name, check in report["checks"].items() if not check["ok"]}
    assert code == 1 and list(failed) == ["seat", "relay", "model"]
    assert "raise --max-tokens" in failed["model"]


def test_check_tries_the_model_with_its_flags_while_the_relay_is_down(session, command):
    invite = Invite.to(make_task(session, Hanoi(5)), f"ws://127.0.0.1:{free_port()}").encode()
    with ModelServer(lambda _: "OK") as server:
        node = ("node", "--check", "--join", invite, "--key", "voter0", "--model", f"any@{server.url}")
        _, report = command(*node, "--reasoning-effort", "low", "--extra", '{"top_p": 0.5}')
        assert [name for name, check in report["checks"].items() if not check["ok"]] == ["store", "relay"]
        assert server.requests[0].body.items() >= {"reasoning_effort": "low", "top_p": 0.5}.items()
        server.script = lambda _: failure(404)
        assert "not found" in command(*node)[1]["checks"]["model"]["detail"]


@in_event_loop
async def test_check_goes_on_to_another_row_when_the_first_is_refused(network, session, command, tmp_path):
    task = network.create(load_task(write_task(tmp_path), session.store).kind, seats=3)
    await network.relay(work=False)
    join = ("node", "--check", "--join", Invite.to(task, network.url).encode(), "--key", "voter1")
    with ModelServer(lambda request: parity(request) if row_of(request) else failure(413)) as server:
        code, report = await asyncio.to_thread(command, *join, "--model", f"any@{server.url}")
    assert code == 0 and "valid answer to step 1" in report["checks"]["model"]["detail"]


def test_bad_input_gets_one_line_with_the_cure(session, command):
    task, url = make_task(session, Hanoi(4)), session.chain.url
    invite = Invite.to(task, f"ws://127.0.0.1:{free_port()}")
    node = ("node", "--join", invite.encode(), "--key", "voter0")
    relay = ("relay", task.id, "--rpc", url, "--contract", invite.contract, "--port", 0)
    elsewhere = invite.model_copy(update={"chain_id": 1}).encode()
    nowhere = f"http://127.0.0.1:{free_port()}"
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for arguments, cure in [
            (["node"], "--join INVITE"),
            (node, "--model MODEL@URL"),
            ([*node, "--model", "llama"], "MODEL@URL"),
            ([*node, "--simulate", "nan"], "share from 0 to 1"),
            ([*node, "--simulate", 0, "--gas-budget", "nan"], "such as 0.05"),
            ([*node, "--simulate", 0, "--model", "a@b"], "one of them"),
            ([*node, "--simulate", 0, "--relay", "nowhere"], "ws://HOST:PORT"),
            ([*node, "--simulate", 0, "--key", "voter8"], "holds no seat"),
            (
                [*node, "--model", f"a@http://127.0.0.1:{free_port()}", "--key-env", "NO_SUCH_KEY"],
                "is not set",
            ),
            ([*node, 3, "--simulate", 0], "leave out TASK"),
            (["node", "--join", elsewhere, "--rpc", url, "--simulate", 0], "the task is on chain 1,"),
            ([*node, "--simulate", 0, "--ipfs", nowhere], "--publish"),
            ([*node, "--simulate", 0, "--ipfs", nowhere, "--check"], "--publish"),
            ([*node, "--simulate", 0, "--rpc", nowhere], "check the URL"),
            ([*relay, "--ipfs", nowhere], "--publish"),
            ([*relay, "--rpc", nowhere], "check the URL"),
            (relay, "import-evidence"),
            ([*relay, "--key", "voter0"], "name its key"),
            ([*relay, "--host", ""], "leave it out to listen on 127.0.0.1"),
            ([*relay, "--metrics-port", taken.getsockname()[1]], "another --metrics-port"),
        ]:
            code, report = command(*arguments)
            assert code == 2 and cure in report["error"], arguments


def test_a_home_remembers_each_node_and_no_key_goes_to_another_model(tmp_path):
    home = Home(tmp_path)
    first = {
        "model": "a@https://a.example/v1",
        "key_env": "A_KEY",
        "extra": '{"top_p": 0.5}',
        "max_calls": 5,
        "ipfs": "http://127.0.0.1:5001",
        "publish": True,
        "gas_budget": Decimal("0.5"),
    }
    saved = read_settings(home, None, {"task": 1, "key": "one", **first})
    save_settings(home, saved)
    save_settings(home, read_settings(home, None, {"task": 2, "key": "one", "simulate": 0.0}))

    assert read_settings(home, None, {}).task == 2
    assert read_settings(home, None, {}).gas_budget is None
    assert read_settings(home, None, {"task": 1}) == saved
    other = read_settings(
        home, None, {"task": 1, "model": "b@https://b.example/v1", "gas_budget": Decimal(0)}
    )
    assert (other.key_env, other.extra, other.max_calls, other.gas_budget) == (None, None, 5, 0)
    assert (tmp_path / "nodes.json").stat().st_mode & 0o077 == 0

    for content, cure in (({"format": 2}, "upgrade"), ({"format": 1, "nodes": [{}]}, "damaged")):
        home.write_json("nodes", content)
        with pytest.raises(BadInput, match=cure):
            read_settings(home, None, {})


def test_nodes_that_start_together_in_one_home_are_all_remembered(tmp_path):
    home, tasks = Home(tmp_path), range(1, 9)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda task: save_settings(home, NodeSettings(task=task, simulate=0)), tasks))
    assert [read_settings(home, None, {"task": task}).simulate for task in tasks] == [0] * 8


@pytest.mark.parametrize(
    ("relay", "sources"), [("ws://h:1", ["http://h:1"]), ("wss://h/relay", ["https://h/relay"]), (None, [])]
)
def test_evidence_is_fetched_from_where_the_relay_is(relay, sources):
    assert NodeSettings(task=1, relay=relay).sources == sources


def test_a_daemon_waits_only_for_a_chain_that_its_home_has_reached_before(session, tmp_path, monkeypatch):
    monkeypatch.setattr(connection, "RETRY_SECONDS", 0.05)
    monitor = Monitor("node")
    with FaultyProxy(session.chain.url) as proxy, ThreadPoolExecutor(1) as pool:

        def start(home):
            with connection.connect_daemon(monitor, tmp_path / home, proxy.url, None) as found:
                return found.chain.chain_id

        start("old")
        proxy.http_error(503)
        with pytest.raises(BadInput, match="check the URL"):
            start("new")
        waiting = pool.submit(start, "old")
        try:
            wait_for(lambda: waiting.done() or "503" in monitor.troubles().get("chain", ""))
        finally:
            proxy.heal()
        assert waiting.result() == session.chain.chain_id
    assert "chain" not in monitor.troubles()


def test_logs_and_health_hold_no_private_url_and_no_escape_code(capsys):
    reason = "https://me:hunter2@rpc.example/v3/SECRET?key=SECRET said \x1b[2J"
    with daemon("node", Output(), 0) as monitor:
        monitor.troubles = lambda: {"chain": reason}
        structlog.get_logger().warning("trouble", reasons=[reason])
        serving, logged = map(json.loads, capsys.readouterr().err.splitlines())
        health = httpx.get(f"http://127.0.0.1:{serving['port']}/health", trust_env=False)
    assert health.status_code == 503
    assert logged["reasons"] == [health.json()["troubles"]["chain"]] == ["https://rpc.example said \\x1b[2J"]


def test_daemons_report_stop_cleanly_and_keep_their_count_of_calls(session, tmp_path):
    task, port = make_task(session), free_port()
    invite = Invite.to(task, f"ws://127.0.0.1:{port}").encode()
    with (
        ModelServer(lambda _: "no move") as server,
        Daemon(
            tmp_path / "node",
            "node",
            "--join",
            invite,
            "--key",
            "voter0",
            "--model",
            f"any@{server.url}/SECRET",
            "--max-calls",
            3,
        ) as node,
        Daemon(
            tmp_path / "relay",
            "relay",
            task.id,
            "--port",
            port,
            "--rpc",
            session.chain.url,
            "--home",
            session.home.path,
        ) as relay,
    ):
        assert relay.wait_for("relay listening")["host"] == "127.0.0.1"
        for starts, stop in ((1, signal.SIGINT), (2, signal.SIGTERM)):
            node.wait_for("node started", starts)
            wait_for(lambda: "raise --max-calls" in node.get("/health").text)
            assert "vagusmaker_node_model_calls_total 3.0" in node.get("/metrics").text
            node.process.send_signal(stop)
            assert node.process.wait(PATIENCE) == 0
            if starts == 1:
                node.start("node")
        relay.process.terminate()
        assert relay.process.wait(PATIENCE) == 0
    assert len(server.requests) == 3
    assert len(node.events("stopped on request")) == 2 and relay.events("stopped on request")
    assert "SECRET" not in node.log.read_text() + relay.log.read_text()
