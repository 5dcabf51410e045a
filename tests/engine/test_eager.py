"""A coroutine that starts eagerly must behave as it would in a task of its own."""

import asyncio
from contextvars import ContextVar

import anyio
import pytest
import uvloop

from vagusmaker_agents import eager
from vagusmaker_agents.eager import EagerStarter


@pytest.fixture(params=[asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])
def run_loop(request):
    return request.param


@pytest.fixture(params=["new spare", "idle spare"])
def run(request, run_loop):
    async def main(test):
        starter = EagerStarter()
        if request.param == "idle spare":
            starter.start(note([], None))
            await asyncio.sleep(0)
        await test(starter)

    return lambda test: run_loop(main(test))


async def note(notes, value, *waits):
    for wait in waits:
        await wait
    if isinstance(value, Exception):
        raise value
    notes.append(value)


def test_coroutines_that_never_wait_share_one_spare_task_which_then_ends(run, monkeypatch):
    monkeypatch.setattr(eager, "IDLE_SECONDS", 0)

    async def test(starter):
        notes = []
        assert [starter.start(note(notes, number)) for number in range(100)] == [None] * 100
        assert notes == list(range(100)) and len(asyncio.all_tasks()) == 2
        await asyncio.wait(asyncio.all_tasks() - {asyncio.current_task()})
        assert asyncio.all_tasks() == {asyncio.current_task()}

    run(test)


def test_coroutines_that_wait_go_on_and_errors_always_come_in_a_future(run):
    async def test(starter):
        notes, shared = [], asyncio.get_running_loop().create_future()
        waits = [shared, shared, asyncio.sleep(0)]
        tasks = [starter.start(note(notes, number, wait)) for number, wait in enumerate(waits)]
        assert notes == []
        shared.set_result(None)
        await asyncio.gather(*tasks)
        assert sorted(notes) == [0, 1, 2]
        for waits in ([], [asyncio.sleep(0)]):
            failing = starter.start(note(notes, KeyError(), *waits))
            with pytest.raises(KeyError):
                await failing

    run(test)


def test_time_outs_cancel_scopes_and_context_belong_to_the_coroutine_and_not_to_its_caller(run):
    variable, timed_out = ContextVar("variable", default="caller"), []

    async def limited(limit):
        token = variable.set("coroutine")
        try:
            await limit()
        except TimeoutError:
            variable.reset(token)
            timed_out.append(limit)

    async def by_asyncio():
        async with asyncio.timeout(0):
            await asyncio.Event().wait()

    async def by_anyio():
        with anyio.fail_after(0):
            await asyncio.Event().wait()

    async def test(starter):
        await asyncio.gather(*(starter.start(limited(limit)) for limit in (by_asyncio, by_anyio)))
        assert set(timed_out) == {by_asyncio, by_anyio}
        assert (variable.get(), asyncio.current_task().cancelling()) == ("caller", 0)

    run(test)


@pytest.mark.parametrize("has_stepped", [False, True])
def test_cancelling_it_leaves_a_semaphore_as_it_was(run, has_stepped):
    async def test(starter):
        slots = asyncio.Semaphore(0)
        waiting = starter.start(slots.acquire())
        if has_stepped:
            await asyncio.sleep(0)
        waiting.cancel()
        await asyncio.wait([waiting])
        assert waiting.cancelled() and slots.locked()

    run(test)
