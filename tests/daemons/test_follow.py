"""`task follow`: the evidence reaches the sponsor's Kubo from a relay that is someone else's."""

import asyncio
from math import inf

from tests.daemons.network import in_event_loop
from tests.support.command import cli, invoke
from tests.support.waits import PATIENCE, until
from vagusmaker_runner.daemons import relay as relay_daemon


@in_event_loop
async def test_an_audit_from_an_empty_home_passes_when_the_relay_and_nodes_have_gone(
    network, kubo_api, tmp_path, monkeypatch
):
    task = network.create()
    relay = await network.relay()
    where = ("--rpc", task.chain.url, "--contract", task.deployment.manager.address, "--ipfs", kubo_api)
    words = ("task", "follow", task.id, "--gateway", f"http://127.0.0.1:{network.port}", "--json", *where)
    monkeypatch.setattr(relay_daemon, "LINGER_SECONDS", PATIENCE)
    following = asyncio.create_task(asyncio.to_thread(cli, *words, "--publish", home=tmp_path / "sponsor"))
    await until(lambda: relay.server.followed_at > -inf or following.done())

    nodes = [await network.node(seat) for seat in range(3)]
    followed = await following
    assert (followed.returncode, followed.json()["missing"]) == (0, [])
    monkeypatch.setattr(relay_daemon, "LINGER_SECONDS", 0)
    await network.finish(relay, *nodes)

    audit = await asyncio.to_thread(
        invoke, "audit", task.id, "--json", *where, "--home", tmp_path / "auditor"
    )
    assert {check["status"] for check in audit.json()["checks"].values()} == {"passed"}
