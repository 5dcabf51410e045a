"""Where a program's questions meet one open-ended task."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable
from typing import TypeVar

from vagusmaker.evidence.documents import Link
from vagusmaker.evidence.store import Block, Store, to_digest
from vagusmaker.files import draft_of
from vagusmaker.kinds.base import Question
from vagusmaker.kinds.program import Program
from vagusmaker.kinds.program.questions import ProgramQuestion
from vagusmaker.outcomes import Candidate, Outcome
from vagusmaker.protocol.answers import NO_ANSWER, WORD
from vagusmaker_agents.relay.feed import Feed
from vagusmaker_agents.relay.step import Polled
from vagusmaker_agents.scheduler import until_first
from vagusmaker_runner.run.follower import Follower
from vagusmaker_runner.run.index import QuestionIndex
from vagusmaker_runner.session import Session

_STEP_BYTES = 8
T = TypeVar("T")


class Desk:
    """It stores each question, feeds it to the relay, and holds its outcome until the index has it.

    A question that a node has answered must settle before the task can end, even if the program is killed and then
    edited. So the unsettled ones are kept in a file: the first one's step, and then their digests.
    """

    def __init__(
        self, session: Session, index: QuestionIndex, number: int, follower: Follower, store: Store
    ) -> None:
        """`number` is the task's in the index, and nodes fetch the questions from `store`."""
        source, kind, step = index.source(number), follower.kind, follower.steps
        assert source and isinstance(kind, Program)
        self.source, self._kind, self._store, self._follower = source, kind, store, follower
        self._file = queue_file = session.journal_folder(follower.task, "program") / "questions"
        self._loop = asyncio.get_running_loop()
        self.feed, self.first_step = Feed(step, self._on_decided), step
        # Whether a step was decided again, and differently, before it settled.
        self.has_changed = False
        # By their hashes, the questions that are not in the index yet: each one's step, and its outcome when it comes.
        self._steps: dict[bytes, int] = {}
        self._outcomes: dict[bytes, asyncio.Future[Outcome]] = {}
        self._hashes: dict[int, bytes] = {}
        self._unstored: list[Block] = []
        self._unfed: list[bytes] = []
        self._stored_forms: set[Link] = set()
        self._new_forms: set[Link] = set()
        self._stirred, self._settled = asyncio.Event(), asyncio.Event()
        self._is_closing = False
        self._saved_step = -1
        self._next_step: int = step
        self.on_change: Callable[[], None] = lambda: None
        queue_file.parent.mkdir(0o700, parents=True, exist_ok=True)
        saved = queue_file.read_bytes() if queue_file.exists() else b""
        first = int.from_bytes(saved[:_STEP_BYTES])
        for at in (
            range(_STEP_BYTES + (step - first) * WORD, len(saved) - WORD + 1, WORD) if first <= step else ()
        ):
            digest = saved[at : at + WORD]
            self._queue(kind.question_hash(Question(0, NO_ANSWER, digest=digest)), digest)

    @property
    def backlog(self) -> int:
        """The questions that the seats have not been asked yet."""
        return self._next_step - self.feed.started

    def outcome(self, key: bytes) -> Outcome | None:
        """What the turns have decided, if that has not settled."""
        future = self._outcomes.get(key)
        return future.result() if future and future.done() else None

    def put(
        self, question: ProgramQuestion, field: str, key: bytes, rivals: str
    ) -> asyncio.Future[Outcome] | None:
        """None if the task has no step left."""
        if key not in self._outcomes:
            if self._next_step == self._kind.steps:
                return None
            form, stored = question.stored_form, question.stored(field, rivals)
            blocks = stored.blocks()
            digest = to_digest(blocks[-1][0])
            if form.link in self._stored_forms:
                self._kind.keep(digest, stored)
            elif form.link not in self._new_forms:
                self._new_forms.add(form.link)
                self._unstored += form.blocks
            self._unstored += blocks
            self._queue(key, digest)
        return self._outcomes[key]

    async def until_settled(self, key: bytes) -> None:
        while key in self._steps:
            self.feed.hurry(self._steps[key])
            self._settled.clear()
            await self._settled.wait()

    def catch_up(self) -> None:
        """Copy what has settled to the index. It blocks, so another thread calls it."""
        self._follower.catch_up()
        self._loop.call_soon_threadsafe(self._forget_before, self._follower.steps)

    def _forget_before(self, steps: int) -> None:
        for step in range(self.feed.first_step, steps):
            key = self._hashes.pop(step)
            del self._steps[key]
            self._outcomes.pop(key).cancel()
        self.feed.forget_before(steps)
        self._settled.set()

    def close(self) -> None:
        self._is_closing = True
        self._stirred.set()

    async def feed_while(self, relaying: Awaitable[T]) -> T:
        """Feed the relay for as long as it works, and return what it does."""
        working = asyncio.ensure_future(relaying)
        await until_first(working, self._feed_relay())
        return working.result()

    async def _feed_relay(self) -> None:
        """Whatever is asked during one write goes into the next."""
        while self._unfed or not self._is_closing:
            if not self._unfed:
                self._stirred.clear()
                await self._stirred.wait()
                continue
            blocks, digests, self._unstored, self._unfed = self._unstored, self._unfed, [], []
            feed, forms, self._new_forms = self.feed, self._new_forms, set()
            earlier = None if feed.first_step == self._saved_step else feed.digests.copy()
            await asyncio.to_thread(self._save, blocks, feed.first_step, earlier, digests)
            self._stored_forms |= forms
            feed.add(digests)
        self.feed.close()
        await asyncio.Future()

    def _save(
        self, blocks: list[Block], step: int, earlier: list[bytes] | None, digests: list[bytes]
    ) -> None:
        """The file is written anew, with the `earlier` digests, only after a settlement."""
        self._store.put(blocks)
        if earlier is None:
            with self._file.open("ab") as file:
                file.write(b"".join(digests))
            return
        with draft_of(self._file) as draft:
            draft.write_bytes(b"".join([step.to_bytes(_STEP_BYTES), *earlier, *digests]))
        self._saved_step = step

    def _queue(self, key: bytes, digest: bytes) -> None:
        self._steps[key], self._hashes[self._next_step], self._outcomes[key] = (
            self._next_step,
            key,
            asyncio.Future(),
        )
        self._next_step += 1
        self._unfed.append(digest)
        self._stirred.set()

    def _on_decided(self, question: Question, polled: Polled) -> None:
        key = self._hashes.get(question.step)
        if not key:
            return

        def text(word: bytes) -> bytes:
            return polled.texts.get(word) or word.rstrip(b"\0")

        outcome = Outcome(self.source.task, question.step, text(polled.answer), "confirmed", 0, 0)
        if polled.answer == NO_ANSWER:
            votes = Counter(turn for turns in polled.rounds for turn in turns if turn).most_common()
            candidates = [Candidate(text(word), count, "") for word, count in votes]
            outcome = outcome._replace(status="undecided", candidates=candidates)
        if earlier := self.outcome(key):
            self.has_changed |= earlier.answer != outcome.answer
        else:
            self._outcomes[key].set_result(outcome)
        self.on_change()
