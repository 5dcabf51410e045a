"""Models that run in the test's own process. To test HTTP faults, use model_server.py."""

import asyncio

from vagusmaker_agents.models.base import Reply
from vagusmaker_agents.models.simulated import SimulatedModel


class Scripted:
    """Replies with the text that `script(question)` returns."""

    def __init__(self, script, name="scripted", settings=(), tokens=1):
        self.name, self.settings = name, dict(settings)
        self._script, self._tokens = script, tokens

    async def sample(self, question, prompt, seed):
        return Reply(self._script(question), self._tokens)


class Recorded(SimulatedModel):
    """The simulated model, with a list of its calls. `script(question)` may raise, or return another reply."""

    def __init__(self, hanoi, error_rate=0):
        super().__init__(hanoi, error_rate)
        self.calls = []
        self.waits = False
        self.script = lambda question: None

    async def sample(self, question, prompt, seed):
        self.calls.append((question.step, seed))
        if self.waits:
            await asyncio.sleep(0)
        return self.script(question) or await super().sample(question, prompt, seed)


class Breakable(SimulatedModel):
    """The simulated model, which raises `fault` while that is set. `calls` counts its replies."""

    def __init__(self, hanoi):
        super().__init__(hanoi, 0, "colliding")
        self.fault = None
        self.calls = 0

    async def sample(self, question, prompt, seed):
        if self.fault:
            raise self.fault
        self.calls += 1
        return await super().sample(question, prompt, seed)
