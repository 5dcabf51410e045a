"""`node --check`: test everything that a node depends on, without voting or sending anything to the chain."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from typing import Any

from vagusmaker.chain.budget import show_coins
from vagusmaker.chain.delivery import Market
from vagusmaker.errors import VagusError
from vagusmaker.evidence.documents import get_document, put_document
from vagusmaker.kinds.base import Discard, Kind, Question
from vagusmaker.protocol.rule import ONE, fewest_rounds
from vagusmaker_agents.models.base import Model
from vagusmaker_agents.models.endpoint import SHORT_PROMPT
from vagusmaker_agents.network.client import FAILURES, dial, explain_failure
from vagusmaker_agents.network.wire import HANDSHAKE_SECONDS, challenge_relay
from vagusmaker_agents.sampler import TRIES, try_model
from vagusmaker_runner.daemons.node import explain_discard
from vagusmaker_runner.daemons.node_setup import NodeSetup

# A day of hourly renewals, or some hours under the hardest brake.
_RENEWALS_GAS = 24 * 100_000


class _Checks:
    """Each check returns what it found, or raises an error that says how to fix it."""

    def __init__(self, setup: NodeSetup) -> None:
        self._setup = setup
        self._task = setup.task
        self._view = setup.task.view()
        self._kind: Kind | None = None

    def chain(self) -> str:
        task, view = self._task, self._view
        if view.status.ended:
            raise VagusError(f"task {task.id} has ended; `vagusmaker claim` collects any pay")
        place = f"chain {task.chain.chain_id} at {task.chain.label}"
        return f"{place}; task {task.id} is at step {view.step:,} of {task.terms.steps:,}"

    def seat(self) -> str:
        return f"{self._setup.sender.address} holds seat {self._setup.require_seat()}"

    def gas(self) -> str:
        chain, address = self._task.chain, self._setup.sender.address
        balance, needed = chain.balance(address), _RENEWALS_GAS * Market.read(chain).fees().cap
        if balance < needed and not chain.is_devnet:  # a devnet funds accounts as needed
            raise VagusError(
                f"{address} has {show_coins(balance)} of the chain's coin; "
                f"send it at least {show_coins(needed)}, to renew its capability for a day"
            )
        return f"the balance is {show_coins(balance)} of the chain's coin"

    def store(self) -> str:
        store = self._setup.session.store
        get_document(store, put_document(store, {"type": "check"}))
        self._kind = self._task.kind(store)
        return f"it can store evidence, and has the spec of this {self._kind.name} task"

    async def relay(self) -> str:
        settings, relay = self._setup.settings, self._view.relay
        if relay is None:
            if not settings.gas_budget:
                raise VagusError(
                    "the task is in direct mode, where each vote costs gas; pass --gas-budget COINS"
                )
            return "the task is in direct mode"
        if settings.relay is None:
            raise VagusError("the task has a relay; pass its URL with --relay")
        try:
            # Only half the handshake, so that a running node keeps its connection.
            async with dial(settings.relay) as connection, asyncio.timeout(HANDSHAKE_SECONDS):
                await challenge_relay(connection, self._task, self._setup.sender.address, relay)
        except FAILURES as error:
            raise VagusError(explain_failure(error)) from None
        return f"the server proved that it is the task's relay, {relay}"

    async def model(self) -> str:
        kind = self._kind
        async with self._setup.endpoint() as endpoint:
            if kind and not self._view.status.ended:
                return await self._ask_the_task(self._setup.model_for(kind, endpoint)[0], kind)
            if endpoint is None:
                raise VagusError(
                    "not tested, since the simulated model answers only the task's own questions"
                )
            reply = await endpoint.sample(Question(0, self._view.state), SHORT_PROMPT, 0)
        if reason := reply.discard or (Discard.TOO_LONG if reply.truncated else ""):
            why = explain_discard(reason, None, self._setup.max_tokens)
            raise VagusError(f"the reply of {endpoint.name} to a test prompt was discarded as {why}")
        return f"{endpoint.name} replied to a test prompt; it could not be tested on the task itself"

    async def _ask_the_task(self, model: Model, kind: Kind) -> str:
        first = self._task.question(kind, self._view.step, self._view.state)
        trial = await try_model(model, kind, first, self._setup.max_tokens, seeds=range(TRIES))
        if trial.failure:
            raise trial.failure
        if trial.seconds is not None:
            return f"{model.name} gave a valid answer to step {trial.step:,}"
        text, reason = trial.discards[-1]
        words = f" ({text[:400]!r})" if reason in Discard.REFUSALS else ""
        why = explain_discard(reason, kind, self._setup.max_tokens)
        raise VagusError(f"every reply of {model.name} was discarded, the last{words} as {why}")

    def pay(self) -> dict[str, Any]:
        """A step's pay is shared among its right votes. A vote earns most when all the seats agree."""
        task, view = self._task, self._view
        token, per_step = task.token, task.terms.bounty // task.terms.steps
        per_step -= per_step * task.terms.relay_share // ONE if view.relay else 0
        total, seats = sum(view.weights), sum(voter is not None for voter in view.voters)
        rounds = fewest_rounds(task.rule, max(view.weights), total, total) if total else None
        per_vote = per_step // (rounds * seats) if rounds else 0
        data = {"token": token.address, "symbol": token.symbol, "decimals": token.decimals}
        return data | {"pay_per_step": per_step, "pay_per_vote": per_vote}


async def check_node(setup: NodeSetup) -> dict[str, Any]:
    checks = _Checks(setup)
    in_order = (checks.chain, checks.seat, checks.gas, checks.store, checks.relay, checks.model)
    results = {check.__name__: await _outcome(check) for check in in_order}
    is_ok = all(result["ok"] for result in results.values())
    data = {"ok": is_ok, "task": setup.task.id, "voter": setup.sender.address, "checks": results}
    return data | checks.pay()


async def _outcome(check: Callable[[], str | Awaitable[str]]) -> dict[str, Any]:
    try:
        found = check()
        return {"ok": True, "detail": await found if inspect.isawaitable(found) else found}
    except VagusError as error:
        return {"ok": False, "detail": str(error)}
