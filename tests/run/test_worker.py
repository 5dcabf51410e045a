"""Blocking steps stop at Ctrl-C in a blocking call, and stay off the event loop in a coroutine."""

import asyncio
import signal
import threading

import pytest

from vagusmaker_cli import api
from vagusmaker_runner.worker import Worker, run_blocking


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_interrupts_a_step_and_its_resources_are_closed(stop):
    happened = []

    def step():
        signal.raise_signal(stop)
        happened.append("the step went on")

    async def main():
        async with Worker() as worker:
            worker.resources.callback(happened.append, "closed")
            await worker.run(step)

    with pytest.raises(KeyboardInterrupt):
        run_blocking(main())
    assert happened == ["closed"]


def test_in_the_callers_loop_steps_share_another_thread():
    async def main():
        async with Worker() as worker:
            return {await worker.run(threading.get_ident) for _ in range(3)}

    [thread] = asyncio.run(main())
    assert thread != threading.get_ident()


def test_run_inside_an_event_loop_points_to_arun():
    async def main():
        api.run("task.yaml")

    with pytest.raises(api.BadInput, match=r"await api\.arun"):
        asyncio.run(main())
