"""Steps that one reply answers, over a WebSocket."""

from tests.daemons.network import in_event_loop
from tests.engine.fields import ROWS, Clerk, Fields
from vagusmaker.audit import audit_task
from vagusmaker.kinds import registry
from vagusmaker.protocol.rule import ONE, Rule


@in_event_loop
async def test_a_row_takes_one_call_a_round_and_the_model_is_kept_busy(network, monkeypatch):
    monkeypatch.setattr(registry, "find_kind", lambda name: Fields)
    # Three seats need two rounds for this lead.
    task = network.create(Fields(), rule=Rule(6 * ONE, ONE, 4))
    relay = await network.relay()
    nodes = [await network.node(seat, Clerk(opens_at=2 * Clerk.concurrency)) for seat in range(3)]
    await network.finish(relay)
    for node in (service.node for service in nodes):
        assert len(set(node.model.calls)) == len(node.model.calls) == node.replies == 2 * ROWS
    assert audit_task(task, network.session.store).ok
