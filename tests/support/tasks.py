"""Create a task on a test chain, and work on it in this process. Seat i belongs to the funded account voter{i}."""

import asyncio
from contextlib import closing

from vagusmaker.chain.offer import Offer
from vagusmaker_runner.local_network import LocalNetwork, Seat


def create_task(session, kind, rule, bounty, seats=3, direct=False, sponsor=None, **terms):
    offer = Offer(
        kind=kind,
        rule=rule,
        token=session.token(),
        bounty=bounty,
        relay=None if direct else session.account("relay").address,
        voters=[session.account(f"voter{seat}").address for seat in range(seats)],
        **{"error_rate": 0.1} | terms,
    )
    return session.create_task(sponsor or session.sender("sponsor"), offer)


def work_on(session, task, models, on_pulse=lambda _: None):
    """One model for each seat. Returns when the task ends or waits for a person."""
    seats = [Seat(session.sender(f"voter{seat}"), model) for seat, model in enumerate(models)]
    with closing(LocalNetwork(session, task, task.kind(session.store), seats)) as network:
        return asyncio.run(network.run(on_pulse))
