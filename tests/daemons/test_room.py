"""How many questions a node asks its relay for, under a deadline of 60 seconds."""

from types import SimpleNamespace

import pytest

from vagusmaker_agents.network.client import timely_room


@pytest.mark.parametrize(
    ("stated", "queued", "seconds", "room"),
    [(None, 16, 40, 12), (None, 64, 0.5, 3840), (None, 4, 50, 4), (64, 64, 45, 64)],
    ids=["one call at a time", "a hosted model", "a very slow model", "a stated concurrency"],
)
def test_its_queue_ends_within_half_the_deadline(stated, queued, seconds, room):
    node = SimpleNamespace(
        task=SimpleNamespace(deadline=60),
        model=SimpleNamespace(stated_concurrency=stated),
        kind=SimpleNamespace(steps_per_reply=1),
    )
    assert timely_room(node, queued, seconds) == room
