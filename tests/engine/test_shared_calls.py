"""Steps that one reply answers share each model call."""

import asyncio
from contextlib import closing

import pytest

from tests.engine.fields import FIELDS, ROWS, Clerk, Fields
from tests.support.tasks import create_task, work_on
from vagusmaker.audit import audit_task
from vagusmaker.chain.task import Status
from vagusmaker.kinds import registry
from vagusmaker.kinds.base import Discard, Question
from vagusmaker.protocol.answers import NO_ANSWER
from vagusmaker.protocol.rule import ONE, Rule
from vagusmaker_agents.journal import Journal
from vagusmaker_agents.models.base import ModelUnavailable
from vagusmaker_agents.models.shared_calls import SharedCalls
from vagusmaker_agents.node import Node
from vagusmaker_agents.sampler import try_model


@pytest.fixture
def task(world, monkeypatch):
    monkeypatch.setattr(registry, "find_kind", lambda name: Fields)
    # Three seats need two rounds for this lead.
    return create_task(world.session, Fields(), Rule(6 * ONE, ONE, 4), 10**8)


def test_a_row_takes_one_call_a_round_and_the_model_is_kept_busy(world, task):
    models = [Clerk(opens_at=2 * Clerk.concurrency) for _ in range(3)]
    assert work_on(world.session, task, models).view.status is Status.COMPLETED
    for model in models:
        assert len(set(model.calls)) == len(model.calls) == 2 * ROWS
    assert audit_task(task, world.session.store).ok


def test_discarded_fields_retry_together_and_the_others_keep_their_answers(world, task, tmp_path):
    model = Clerk("first ? ?", "x second ?", "x x third")

    async def ask(node):
        fields = (node.answer(Question(step, NO_ANSWER), 0, range(1, 2)) for step in range(FIELDS))
        return await asyncio.gather(*fields)

    with closing(Journal(tmp_path / "journal")) as journal:
        node = Node(task, Fields(), world.sender("voter0"), model, world.session.store, journal)
        assert asyncio.run(ask(node)) == [[b"first"], [b"second"], [b"third"]]
    assert len(model.calls) == node.replies == 3
    assert node.discards == {Discard.MALFORMED: 2}


def test_a_trial_keeps_its_usable_reply_and_the_question():
    trial = asyncio.run(try_model(Clerk("? ? ?", "x y z"), Fields(), Question(0, NO_ANSWER), 9, [1, 2]))
    assert (trial.reply, trial.question.step) == ("x y z", FIELDS * ROWS // 2)


def test_a_call_is_cancelled_only_when_its_last_waiter_is_gone():
    async def main():
        shared, reply = SharedCalls(), asyncio.Future()
        waiters = [asyncio.create_task(shared.get("p", 1, lambda: reply)) for _ in range(2)]
        await asyncio.sleep(0)
        for waiter in waiters:
            assert not reply.cancelled()
            await asyncio.sleep(0)
            waiter.cancel()
            await asyncio.wait([waiter])
        assert reply.cancelled()
        assert await shared.get("p", 1, lambda: asyncio.sleep(0, "again")) == "again"

    asyncio.run(main())


def test_a_failure_reaches_every_waiter_and_is_not_kept():
    async def fail():
        raise ModelUnavailable("down")

    async def main():
        shared = SharedCalls()
        one, other = await asyncio.gather(*(shared.get("p", 1, fail) for _ in "12"), return_exceptions=True)
        assert one is other and isinstance(one, ModelUnavailable)
        assert await shared.get("p", 1, lambda: asyncio.sleep(0, "up")) == "up"

    asyncio.run(main())


def test_only_the_results_last_used_are_kept():
    async def main():
        shared, numbers = SharedCalls(kept=2), iter(range(9))
        asked = [("p", 1), ("p", 2), ("p", 1), ("q", 1), ("p", 1), ("p", 2)]
        return [await shared.get(*each, lambda: asyncio.sleep(0, next(numbers))) for each in asked]

    assert asyncio.run(main()) == [0, 1, 0, 2, 0, 3]
