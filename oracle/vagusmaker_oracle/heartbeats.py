"""The oracle's heartbeats, which are the chain's record of when it was watched."""

from vagusmaker.chain.deployment import SYSTEM, Deployment
from vagusmaker.chain.events import ToneRead

HEARTBEAT_SECONDS = 60
# About four hours of heartbeats. Each costs a request.
RECALLED = 256


def latest_heartbeats(deployment: Deployment) -> list[int]:
    """Their times, oldest first."""
    chain = deployment.chain
    blocks: list[int] = []
    last, span = chain.head(), RECALLED
    while last >= deployment.first_block and len(blocks) < RECALLED:
        first = max(last - span, deployment.first_block)
        beats = deployment.events_of(ToneRead, first=first, last=last, topic1=SYSTEM)
        blocks[:0] = [beat.block for beat in beats]
        last, span = first - 1, span * 2
    return [chain.block_time(block) for block in blocks[-RECALLED:]]
