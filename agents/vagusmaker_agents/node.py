"""A voter node: it answers each turn once, and signs only what it said."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeVar, TypeVarTuple
from zlib import crc32

from vagusmaker.chain.sender import Sender
from vagusmaker.chain.task import Task
from vagusmaker.errors import VagusError
from vagusmaker.evidence.bundles import Bundle, Sample, put_bundle
from vagusmaker.evidence.documents import walk
from vagusmaker.evidence.store import Block, Store, to_digest
from vagusmaker.keys import sign_digest
from vagusmaker.kinds.base import Kind, Prompt, Question
from vagusmaker.protocol.answers import NO_ANSWER, WORD, to_word
from vagusmaker.protocol.rule import MAX_SEATS
from vagusmaker.protocol.window import (
    ABSENT,
    ABSTAINED,
    Ballot,
    Window,
    ballot_digest,
    seat_turns,
    shared_answers,
)
from vagusmaker_agents.eager import EagerStarter
from vagusmaker_agents.journal import Entry, Journal, Key
from vagusmaker_agents.models.base import Model, Reply
from vagusmaker_agents.models.shared_calls import SharedCalls
from vagusmaker_agents.sampler import CHARACTERS_PER_TOKEN, MAX_TOKENS, Sampler, filter_reply, sample_seed

# For a model that states none.
USUAL_CONCURRENCY = 4
# A reply that takes less is simulated or stored. It costs nothing to get again, so it is saved with others.
INSTANT_SECONDS = 0.001

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")


class Refusal(VagusError):
    """The node will not answer this question, or will not sign this window."""


class SignedBallot(NamedTuple):
    ballot: Ballot
    # The evidence that the ballot's proof names, for the relay to keep a copy of.
    blocks: list[Block]


def _remember_last(function: Callable[[*Arguments], T]) -> Callable[[*Arguments], T]:
    """The nodes in a process get the same things one after another. A kind need not be hashable, so no LRU."""
    last: tuple[object, Any] = (None, None)

    def call(*arguments: *Arguments) -> T:
        nonlocal last
        known: tuple[object, T] = last
        if arguments != known[0]:
            known = last = (arguments, function(*arguments))
        return known[1]

    return call


# Models often repeat themselves, and each other, word for word.
_filter_reply = _remember_last(filter_reply)


@_remember_last
def _checked_prompt(kind: Kind, question: Question) -> Prompt:
    """Raises `Refusal` if the task cannot have this question."""
    step, state, previous, _ = question
    if not 0 <= step < kind.steps or len(state) != WORD or (step and kind.is_goal(step, state)):
        raise Refusal(f"the request names a step ({step}) or a state that the task cannot have")
    try:
        prompt = kind.whole_prompt(question)
    except ValueError as error:
        raise Refusal(f"step {step} cannot be asked from that state: {error}") from None
    if previous and to_word(previous) != state:
        raise Refusal(f"step {step} comes with a last answer that does not match its state")
    return prompt


@_remember_last
def _states(kind: Kind, window: Window) -> list[bytes]:
    """The state that each step starts from, up to the first step whose answer is illegal."""
    states: list[bytes] = []
    state: bytes | None = window.state
    for step, (_, answer) in enumerate(shared_answers(window), window.first_step):
        if state is None:
            break
        states.append(state)
        if answer != NO_ANSWER:
            state = kind.next_state(step, state, answer)
    return states


@dataclass(eq=False)
class Node:
    """One voter on one task. All its methods belong to one event loop.

    Nothing here reads the chain. A signature covers the task, epoch, attempt, state and seat, so the contracts
    reject a ballot if the relay lied about any of those.
    """

    task: Task
    kind: Kind
    sender: Sender
    model: Model
    store: Store
    journal: Journal
    max_tokens: int = MAX_TOKENS

    def __post_init__(self) -> None:
        self.address = self.sender.address
        # Since this process started: model replies, and the discarded ones by reason.
        self.replies = 0
        self.discards: Counter[str] = Counter()
        # Why the node signs nothing for the task's relay, if it has stopped.
        self.distrust: str | None = None
        # The node's keeper sets this. It only spreads a question's wordings over the seats.
        self.seat = 0
        self._deadline = self.task.deadline
        self._seed = hash(int(self.address, 16)) + self.kind.seed_salt
        self._digest_size = WORD * self.task.terms.open_ended
        self._running: dict[tuple[Key, int], asyncio.Future[None]] = {}
        self._starter = EagerStarter()
        self._turn_class = _SharedTurn if self.kind.steps_per_reply > 1 or self.kind.open_ended else _Turn
        self._shared_calls: SharedCalls[_SharedReply] = SharedCalls()
        if self.task.terms.open_ended:
            self.journal.make_open_ended()

    @property
    def room(self) -> int:
        """The open turns that keep the model busy: those of the calls it takes at once, and as many in its queue."""
        return 2 * getattr(self.model, "concurrency", USUAL_CONCURRENCY) * self.kind.steps_per_reply

    @property
    def open_turns(self) -> int:
        return len(self._running)

    def new_turns(self, question: Question, attempt: int, rounds: range) -> int:
        """How many of the rounds would cost a model call."""
        key = self.journal.key_of(question, attempt)
        answers = entry.answers if (entry := self.journal.entries.get(key)) else ()
        return sum(number not in answers and (key, number) not in self._running for number in rounds)

    def withdraw(self, question: Question, attempt: int, rounds: range) -> int:
        """End the turns of a request that nobody waits for any more. Returns how many were unfinished."""
        key = self.journal.key_of(question, attempt)
        return sum(turn.cancel() for number in rounds if (turn := self._running.get((key, number))))

    async def answer(self, question: Question, attempt: int, rounds: range) -> list[bytes]:
        """The answer for each round; empty for an abstention. A turn that was answered before is repeated.

        A failed model request raises `ModelUnavailable`, and leaves its turn open.
        """
        started = self.start_answer(question, attempt, rounds)
        answers = started if isinstance(started, list) else await started
        self.journal.flush()  # an answer may leave the process only once it is in the journal
        return answers

    def start_answer(
        self, question: Question, attempt: int, rounds: range
    ) -> list[bytes] | asyncio.Task[list[bytes]]:
        """What `answer` returns, if the model replies without waiting, and otherwise a task that returns it.

        It is for a relay in this process only: instant answers may not be saved until the node signs.
        """
        journal = self.journal
        key = journal.key_of(question, attempt)
        # On another task, a digest could name the entry of a different question.
        if len(question.digest) != self._digest_size:
            raise Refusal("a question comes with its digest if, and only if, its task is open-ended")
        if not 1 <= rounds.start < rounds.stop <= self.task.rule.max_rounds + 1:
            raise Refusal(f"the question's rounds must be from 1 to {self.task.rule.max_rounds}")
        known = journal.entries.get(key)
        if not known and question.digest in (journal.settled_questions or ()):
            raise Refusal("that question is settled on chain already")
        entry = known or Entry([], {})
        new = [number for number in rounds if number not in entry.answers] if known else rounds
        asked_at, turns = time.monotonic(), []
        if new:
            prompt = _checked_prompt(self.kind, question)
            # Added only after the checks, so that refused questions cannot fill the journal.
            journal.add(key, entry)
            journal.flush_if_due()  # while the disk is full, pay for no reply that cannot be kept
        for number in new:
            # A turn goes on if its asker gives up, and the next asker waits for that same turn.
            if self._running and (turn := self._running.get((key, number))):
                turns.append(turn)
                continue
            # A failed request or a crash may have left the turn open after some discards.
            tries = entry.tries(number) if known else 0
            sampler = self._turn_class(self, prompt, key, entry, number)
            if turn := self._starter.start(sampler.run((question,), tries)):
                turn.add_done_callback(partial(self._end_turn, key, number))
                self._running[key, number] = turn
                turns.append(turn)
        if turns:
            return asyncio.create_task(_after(turns, partial(self._release, entry, rounds, new, asked_at)))
        return self._release(entry, rounds, new, asked_at)

    async def sign(self, window: Window, seat: int) -> SignedBallot:
        """Check the window against the journal, store the evidence, and sign. Raises `Refusal`."""
        if self.distrust:
            raise Refusal(self.distrust)
        is_own = (window.task_id, window.terms_hash) == (self.task.id, self.task.terms_hash)
        if not is_own or not 0 <= seat < MAX_SEATS or len(window.state) != WORD:
            raise Refusal("the window is not for this task")
        proof = await self.store_evidence(window.attempt, self._samples_behind(window, seat))
        blocks = await asyncio.to_thread(lambda: list(walk(self.store, proof)))
        digest = ballot_digest(self.task.deployment.domain, window, seat, to_digest(proof))
        return SignedBallot(Ballot(seat, to_digest(proof), sign_digest(self.sender.account, digest)), blocks)

    async def store_evidence(self, attempt: int, samples: list[Sample]) -> str:
        """Make the journal and the evidence durable, and return the proof's CID."""
        self.journal.flush()
        bundle = Bundle(self.task.id, self.address, attempt, self.model.name, self.model.settings, samples)
        _, proof = await asyncio.gather(
            asyncio.to_thread(self.journal.sync), asyncio.to_thread(put_bundle, self.store, bundle)
        )
        return proof

    async def stop(self) -> None:
        """Abandon the model calls in flight."""
        for turn in self._running.values():
            turn.cancel()
        await asyncio.gather(*self._running.values(), return_exceptions=True)

    def judge(self, question: Question, reply: Reply) -> bytes:
        return _filter_reply(self.kind, question, reply, self.max_tokens)

    def entry_in(self, window: Window, index: int, state: bytes) -> Entry:
        """What this node said on one of the window's steps, which starts from `state`."""
        key = (window.first_step + index, state, window.attempt)
        if window.questions:
            key = self.journal.key_of(Question(key[0], state, digest=window.question(index)), window.attempt)
        return self.journal.entries.get(key) or Entry([], {})

    def _check_questions(self, window: Window, steps: int) -> None:
        settled, digests = self.journal.settled_questions, window.digests
        if len(digests) != steps * self.task.terms.open_ended:
            raise Refusal("a window names its questions if, and only if, its task is open-ended")
        if settled and settled.first_repeat(digests) is not None:
            raise Refusal("the window puts a question a second time")
        # A last window ends the task with no grace period, so nothing after it would be paid.
        if window.last and {key[1] for key, entry in self.journal.entries.items() if entry.answers} - {
            *digests
        }:
            raise Refusal(
                "the window is marked as the last, but leaves out questions that this node has answered"
            )

    def _release(self, entry: Entry, rounds: range, new: Sequence[int], asked_at: float) -> list[bytes]:
        seconds = time.monotonic() - asked_at
        if new and seconds < self._deadline:
            entry.timely = (*entry.timely, *new) if entry.timely else new
        if rounds.stop > entry.sent:
            entry.sent = rounds.stop - 1
        if seconds > INSTANT_SECONDS:
            self.journal.flush()
        return list(map(entry.answers.__getitem__, rounds))

    def _end_turn(self, key: Key, number: int, turn: asyncio.Future[None]) -> None:
        """Nobody may be waiting for the turn any more, so save its reply and mark its error as seen."""
        del self._running[key, number]
        if not turn.cancelled():
            turn.exception()
        with suppress(VagusError):  # the next flush raises it again
            self.journal.flush()

    def _samples_behind(self, window: Window, seat: int) -> list[Sample]:
        """The journal's replies on the window's steps. Raises `Refusal` if the window misstates this seat's turns.

        Each step's state is worked out here, so the seat never signs an answer for a state that it did not see.
        """
        samples: list[Sample] = []
        steps, dissents = seat_turns(window, seat)
        self._check_questions(window, len(steps))
        if steps and max(steps)[0] > self.task.rule.max_rounds:
            raise Refusal("a step of the window has more rounds than the task's max_rounds")
        states = _states(self.kind, window)
        if len(states) < len(steps):
            raise Refusal(f"step {window.first_step + len(states)} follows an illegal answer")
        for index, (rounds, shared) in enumerate(steps):
            step, state = window.first_step + index, states[index]
            entry = self.entry_in(window, index, state)
            usual = ABSTAINED if shared == NO_ANSWER else shared
            differing = dissents.get(index)
            checked = None
            for number in range(1, rounds + 1):
                said = entry.answers.get(number)
                if differing is None and said is checked is not None:
                    continue  # the same answer as in the round before, against the same claim
                claimed, checked = differing.get(number, usual) if differing else usual, said
                if claimed is not ABSENT and claimed != (said and to_word(said)):
                    raise Refusal(f"the window misstates this node's answer in step {step}, round {number}")
            samples += self._moved(entry, step, state) if window.questions else entry.samples
        return samples

    def _moved(self, entry: Entry, step: int, state: bytes) -> list[Sample]:
        """The replies to a question that may have been put in another step, where the rules allowed other answers."""
        if any(
            answer and not self.kind.next_state(step, state, to_word(answer))
            for answer in entry.answers.values()
        ):
            raise Refusal(f"this node's answer to the question of step {step} is not legal in that step")
        return [(step, *sample[1:]) for sample in entry.samples]


async def _after(turns: list[asyncio.Future[None]], release: Callable[[], list[bytes]]) -> list[bytes]:
    await asyncio.wait(turns)  # unlike `gather`, it leaves the turns running if it is cancelled
    for turn in turns:
        if turn.cancelled():
            raise Refusal("the question was withdrawn")
        turn.result()
    return release()


@dataclass(slots=True)
class _Turn(Sampler):
    """One round of one question for a node. Every reply goes into its journal."""

    node: Node
    prompt: Prompt
    key: Key
    entry: Entry
    number: int
    # The latest reply is not a new one from the model, so the node does not count it.
    is_repeat: bool = False

    def sample(self, question: Question, tries: int) -> Awaitable[Reply]:
        node, (step, _, attempt) = self.node, self.key
        if self.entry.refusal:
            return self._repeat_refusal(*self.entry.refusal)
        if node._running:
            node.journal.flush()  # save the replies so far before waiting for another
        seed = sample_seed(node._seed, step, attempt, self.number, tries)
        return node.model.sample(question, self.prompt, seed)

    def judge(self, question: Question, reply: Reply) -> bytes:
        return self.node.judge(question, reply)

    def record(self, reply: Reply, reason: str | None, answer: bytes | None) -> None:
        node, text = self.node, reply.text
        node.replies += not self.is_repeat
        if reason is not None:
            self._count_discard(reason)
            text = text if reply.discard else text[: node.max_tokens * CHARACTERS_PER_TOKEN]
        node.journal.record(self.key, self.entry, (self.key[0], self.number, text, reason), answer)

    def _count_discard(self, reason: str) -> None:
        if not self.is_repeat:
            self.node.discards[reason] += 1

    async def _repeat_refusal(self, words: str, reason: str) -> Reply:
        """A refused prompt is not sent again. Each round repeats the refusal, so that it has its own evidence."""
        self.is_repeat = True
        return Reply(words, 0, discard=reason)


@dataclass(slots=True)
class _SharedReply:
    reply: Reply
    # However many steps get the reply, or discard their part of it, the node counts each of those once.
    is_counted: bool = False
    is_discarded: bool = False


@dataclass(slots=True)
class _SharedTurn(_Turn):
    """A turn whose model calls also serve the same round and try of the other steps of its reply."""

    shared: _SharedReply | None = None

    async def sample(self, question: Question, tries: int) -> Reply:
        node, (step, _, attempt) = self.node, self.key
        if self.entry.refusal:
            return await self._repeat_refusal(*self.entry.refusal)
        node.journal.flush()
        first, prompt = question._replace(step=node.kind.first_step_of_reply(step)), self.prompt
        number = first.step
        if question.digest:
            prompt = node.kind.prompt_wording(question, node.seat + self.number - 1)
            # Such a question may be put in any step, and so may each of its fields.
            number = crc32(repr(prompt).encode())
        seed = sample_seed(node._seed, number, attempt, self.number, tries)

        async def call() -> _SharedReply:
            return _SharedReply(await node.model.sample(first, prompt, seed))

        is_shared = node.kind.steps_per_reply > 1
        shared = self.shared = await (node._shared_calls.get(prompt, seed, call) if is_shared else call())
        self.is_repeat, shared.is_counted = shared.is_counted, True
        return shared.reply

    def _count_discard(self, reason: str) -> None:
        if self.shared and not self.shared.is_discarded:
            self.shared.is_discarded = True
            self.node.discards[reason] += 1
