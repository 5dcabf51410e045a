"""One model for all the tasks that a node serves: its capacity, and its calls for the day."""

import asyncio
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from math import inf
from pathlib import Path

from vagusmaker.errors import BadInput
from vagusmaker.files import draft_of
from vagusmaker.kinds.base import Discard, Prompt, Question
from vagusmaker_agents.models.base import Model, ModelUnavailable, OutOfCalls, Reply, Tokens
from vagusmaker_agents.models.budget import Call, CallBudget
from vagusmaker_agents.models.prompts import as_chat, size
from vagusmaker_agents.node import USUAL_CONCURRENCY

# A task keeps its part of the model's capacity for this long after a call.
ACTIVE_SECONDS = 10
# The most bytes of one task's prompts that may wait for the model.
MOST_WAITING = 64 << 20


def today() -> str:
    return datetime.now(UTC).date().isoformat()


class DailyBudget(CallBudget):
    """So many calls in each day of UTC, across restarts. One process holds its folder."""

    def __init__(self, folder: Path, per_day: int) -> None:
        super().__init__(folder / "calls.json", 0)
        self.per_day = per_day
        # The day, and the count of calls when it began.
        self._day_file = folder / "day"
        try:
            self._day, start = self._day_file.read_text().split() if self._day_file.exists() else ("", "0")
            self._start = int(start)
        except ValueError:
            raise BadInput(f"{self._day_file} is damaged; delete it to count today's calls from 0") from None

    @property
    def refusal(self) -> str:
        return (
            f"all {self.per_day:,} of today's model calls are spent; raise --max-calls, or wait for 00:00 UTC"
        )

    def left_today(self) -> int:
        self._begin_day()
        return max(self._start + self.per_day - self.used, 0)

    async def spend(self, call: Call) -> None:
        self._begin_day()
        self.limit = self._start + self.per_day
        try:
            await super().spend(call)
        except OutOfCalls:
            raise OutOfCalls(self.refusal) from None

    def _begin_day(self) -> None:
        # A clock that is set back begins no day.
        if (day := today()) > self._day:
            start = self.used
            self._day_file.parent.mkdir(parents=True, exist_ok=True)
            with draft_of(self._day_file) as draft:
                draft.write_text(f"{day} {start}")
            self._day, self._start = day, start


class SharedModel:
    """`longest_prompt` is in bytes. `budget` is for models that do not count their own calls."""

    def __init__(self, longest_prompt: int | None = None, budget: CallBudget | None = None) -> None:
        self.longest_prompt = longest_prompt
        self.budget = budget
        self._shares: set[ModelShare] = set()

    @contextmanager
    def share(self, model: Model, credit: float = inf) -> Iterator["ModelShare"]:
        self._shares.add(share := ModelShare(self, model, credit))
        try:
            yield share
        finally:
            self._shares.remove(share)

    def used_within(self, seconds: float) -> int:
        """How many tasks have had a call under way in that time."""
        since = time.monotonic() - seconds
        return sum(share.calls > 0 or share.used_at > since for share in self._shares)


class ModelShare:
    """The model as one task sees it. Its relay is told of room for only an equal part of the model's calls.

    It makes at most `credit` calls until whoever sees the task settle resets `unsettled`.
    """

    def __init__(self, shared: SharedModel, model: Model, credit: float) -> None:
        self.name = model.name
        self._shared, self._model = shared, model
        self._credit, self.unsettled, self._waiting = credit, 0, 0
        self.calls, self.used_at = 0, time.monotonic()
        # For how many seconds every call has failed, and the latest failure.
        self.failing_for, self.failure = 0.0, ""
        self._failing_since: float | None = None

    @property
    def settings(self) -> Mapping[str, str | int | float]:
        return self._model.settings

    @property
    def concurrency(self) -> int:
        return self._part(getattr(self._model, "concurrency", USUAL_CONCURRENCY))

    @property
    def stated_concurrency(self) -> int:
        return self._part(getattr(self._model, "stated_concurrency", None) or USUAL_CONCURRENCY)

    async def sample(self, question: Question, prompt: Prompt, seed: int) -> Reply:
        longest, budget = self._shared.longest_prompt, self._shared.budget
        length = size(as_chat(prompt))
        if longest and length > longest:
            return Reply(
                f"This node takes prompts of up to {longest:,} bytes.", 0, discard=Discard.PROMPT_TOO_LONG
            )
        self.calls, self._waiting = self.calls + 1, self._waiting + length
        try:
            if self._waiting > MOST_WAITING:
                raise ModelUnavailable(
                    f"over {MOST_WAITING >> 20} MiB of the task's prompts wait for the model"
                )
            if self.unsettled + self.calls > self._credit:
                raise OutOfCalls(f"the task has had {self._credit:,} model calls without settling a step")
            if budget:
                await budget.spend(Call(self.name, 0, Tokens()))
            reply = await self._model.sample(question, prompt, seed)
        except ModelUnavailable as error:
            self._failing_since = self._failing_since or time.monotonic()
            self.failing_for, self.failure = time.monotonic() - self._failing_since, str(error)
            raise
        except asyncio.CancelledError:
            self.unsettled += 1  # it may be billed all the same
            raise
        finally:
            self.calls, self._waiting, self.used_at = self.calls - 1, self._waiting - length, time.monotonic()
        self.unsettled += 1
        self._failing_since, self.failing_for, self.failure = None, 0, ""
        return reply

    def _part(self, calls: int) -> int:
        return max(calls // max(self._shared.used_within(ACTIVE_SECONDS), 1), 1)
