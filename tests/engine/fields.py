"""A kind whose every reply answers three steps, and a model for it."""

import asyncio

from vagusmaker.kinds.base import Chat, Discard, Kind
from vagusmaker_agents.models.base import Reply

FIELDS, ROWS = 3, 12


class Fields(Kind):
    """A reply is a word for each field, or a question mark for one that is discarded."""

    name, steps, independent, steps_per_reply = "fields", FIELDS * ROWS, True, FIELDS

    @classmethod
    def from_settings(cls, settings, folder, store):
        return cls()

    @classmethod
    def from_spec(cls, spec, store):
        return cls()

    def spec(self):
        return {}

    def first_step_of_reply(self, step):
        return step - step % FIELDS

    def prompt(self, question):
        return f"row {question.step // FIELDS}"

    def whole_prompt(self, question):
        return Chat(self.prompt(question), (("system", "Reply with three words."),))

    def parse(self, question, reply):
        word = reply.split()[question.step % FIELDS]
        if word == "?":
            raise Discard(Discard.MALFORMED)
        return word.encode()


class Clerk:
    """Gives `replies` in order, and then "a b c". It replies to nothing until `opens_at` calls have begun."""

    name, concurrency = "clerk", 4

    def __init__(self, *replies, opens_at=0):
        self.settings, self.calls = {}, []
        self._replies, self._opens_at, self._open = iter(replies), opens_at, asyncio.Event()

    async def sample(self, question, prompt, seed):
        assert prompt == Fields().whole_prompt(question)
        self.calls.append((prompt.text, seed))
        if len(self.calls) >= self._opens_at:
            self._open.set()
        await self._open.wait()
        await asyncio.sleep(0)
        return Reply(next(self._replies, "a b c"), 3)
