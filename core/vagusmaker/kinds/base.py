"""What a kind of task must provide. A kind knows legality and the goal, never the right answer."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

from vagusmaker.chain.artifacts import Artifact, load_artifact
from vagusmaker.errors import BadInput
from vagusmaker.evidence.store import Store
from vagusmaker.protocol.answers import NO_ANSWER, is_votable, to_word

if TYPE_CHECKING:
    from vagusmaker.kinds.rows.origin import TableOrigin

# The name that the simulated model has in evidence.
SIMULATED_MODEL = "simulated"


class Question(NamedTuple):
    """One step, as a seat is asked it."""

    step: int
    state: bytes
    # The last answer in full, when `state` holds only its hash; otherwise empty.
    previous: bytes = b""
    # On an open-ended task, the digest of the question's CID; otherwise empty.
    digest: bytes = b""


class Pass(StrEnum):
    """The tasks that a job may take, in order."""

    PANEL = "panel"
    ROSTER = "roster"
    SECOND_LOOK = "second look"


class Chat(NamedTuple):
    """A prompt with more to it than one message."""

    text: str
    # The messages before it, as role and content: the system's, and worked examples.
    earlier: tuple[tuple[str, str], ...] = ()
    # The reply's JSON schema, as JSON text, for a server that takes one.
    schema: str = ""


# All that a model is sent.
Prompt = str | Chat


class Discard(Exception):
    """A reply that must not become a vote. `reason` is a short fixed phrase, for reports to group by."""

    MALFORMED = "malformed"
    ILLEGAL = "illegal"
    WRONG_NEXT_STATE = "next state does not follow"
    TOO_LONG = "too long"
    UNFINISHED = "reply did not end normally"
    REPLY_FILTERED = "reply stopped by a content filter"
    CONTEXT_FULL = "reply overflowed the context"

    PROMPT_TOO_LONG = "prompt too long for the model"
    PROMPT_CUT = "prompt cut by the server"
    PROMPT_FILTERED = "prompt refused by a content filter"
    PROMPT_REFUSED = "prompt refused"
    # The prompt itself is the cause, so asking again would not help.
    REFUSALS = frozenset({PROMPT_TOO_LONG, PROMPT_CUT, PROMPT_FILTERED, PROMPT_REFUSED})

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


class BadSetting(BadInput):
    """An error in one key of a task file. It is reported at the key's line, or the line `containing` some text."""

    def __init__(self, key: str, message: str, containing: str = "") -> None:
        super().__init__(message)
        self.key = key
        self.containing = containing


class Kind(ABC):
    """One task, as nodes, the relay and the audit see it.

    States are 32-byte words. The defaults match the `OpenRules` contract, under which any answer is legal
    and the goal is the last step. A kind with a contract of its own overrides `rules`, `params`, `start`,
    `next_state` and `is_goal` to mirror it.
    """

    name: ClassVar[str]
    # This kind's keys in a task file, so that a misspelt one gets its nearest match.
    keys: ClassVar[tuple[str, ...]] = ()
    # A generous guess at the gas that the rules use for one answer. A relay that finds it too low raises it.
    rules_gas: ClassVar[int] = 600
    steps: int
    # Independent steps share one state, so they are asked many at a time and a split does not pause them.
    independent: bool = False
    # Its questions are not known when it is created, and `steps` is a budget. Such a kind is independent, and
    # reads each question from the store by its `digest`.
    open_ended: ClassVar[bool] = False

    # Optional abilities. Their names are long so that they do not clash with a subclass's own attributes.
    # The table that the task came from, if each step is a row of one.
    table_origin: "TableOrigin | None" = None
    # What to tell a user whose model's replies cannot be parsed.
    malformed_reply_advice: str = "use another model"
    # Whether the simulated model can vote on tasks of this kind.
    has_simulated_model: ClassVar[bool] = False
    # The most steps that one reply answers, as it does a row's fields.
    steps_per_reply: int = 1
    # The independent steps that must all be right for one row to be.
    steps_per_row: int = 1
    # Which pass of its job this task is, and the tasks that it builds on.
    job_pass: Pass = Pass.ROSTER
    earlier_tasks: Sequence[int] = ()
    # After --fresh, the first task of its job that counts.
    fresh_since: int = 0
    # Tasks that differ in this get different seeds for the same step.
    seed_salt: int = 0

    @classmethod
    @abstractmethod
    def from_settings(cls, settings: Mapping[str, Any], folder: Path, store: Store) -> Self:
        """Build the task from this kind's keys in a task file in `folder`, putting bulky data in `store`."""

    @classmethod
    def first_steps(cls, settings: Mapping[str, Any], folder: Path, store: Store, limit: int) -> Self:
        """As `from_settings`, but with at most `limit` steps, for a kind whose goal allows it."""
        raise BadInput(f"a {cls.name} task cannot be limited to its first steps; leave out --limit")

    @classmethod
    @abstractmethod
    def from_spec(cls, spec: Mapping[str, Any], store: Store) -> Self:
        """Rebuild the task from `spec()`. The spec comes from the sponsor, so check it."""

    @abstractmethod
    def spec(self) -> dict[str, Any]:
        """All that a node needs in order to answer, as DAG-CBOR values. Its CID goes on chain."""

    @abstractmethod
    def prompt(self, question: Question) -> str:
        """The text to send to a model."""

    @abstractmethod
    def parse(self, question: Question, reply: str) -> bytes:
        """The answer in a reply. Raise `Discard` rather than repair it."""

    def whole_prompt(self, question: Question) -> Prompt:
        """`prompt`, with any earlier messages and the reply's schema."""
        return self.prompt(question)

    def prompt_wording(self, question: Question, turn: int) -> Prompt:
        """On an open-ended task: one way to put the question. `turn` is one more for each seat and round."""
        return self.whole_prompt(question)

    def first_step_of_reply(self, step: int) -> int:
        """Steps for which this is the same have one prompt, and share each model call."""
        return step

    def show(self, answer: bytes) -> str:
        """An answer as people read it. Any bytes may arrive here, since a seat can sign anything."""
        return answer.decode(errors="replace")

    def read(self, question: Question, text: str) -> bytes:
        """The answer that a person typed, in the form that `show` prints."""
        return text.encode()

    def describe(self, question: Question) -> str:
        """The step as a person who must decide it needs to see it."""
        return self.prompt(question)

    def with_prompt_lessons(self, lessons: Sequence[str]) -> Self:
        """The same task with these lines above its prompt, in place of any that it has. `tune` uses it."""
        raise BadInput(
            f"a {self.name} task has no prompt in its file to add lessons to; tune a task of the kind `rows`"
        )

    def explorer_title(self) -> str:
        """What the explorer calls the task."""
        return "Independent steps" if self.independent else "Sequential steps"

    def explorer_drawing(self, question: Question) -> dict[str, Any]:
        """What the explorer draws for a step: a `row` of (label, text) pairs, or Hanoi's `pegs`."""
        field = field_of(self, question.step)
        return {"row": [*row_cells(self, question.step).items(), *[("Field asked", field)] * bool(field)]}

    @classmethod
    def rules(cls) -> Artifact:
        """The compiled `IRules` contract. A node serves a task only if its rules have this code."""
        return load_artifact("OpenRules")

    @property
    def params(self) -> bytes:
        """The word that the rules contract is given on every call."""
        return (self.steps << 8 | self.independent).to_bytes(32)

    @property
    def state_is_answer(self) -> bool:
        """Whether the state is the last answer's word, so that a question may need that answer's text."""
        return not self.independent and self.rules().name == "OpenRules"

    @property
    def source_files(self) -> list[Path]:
        """What it was read from besides its task file, if it was loaded from that."""
        return [self.table_origin.path] if self.table_origin and self.table_origin.path else []

    def start(self) -> bytes:
        return NO_ANSWER

    def next_state(self, step: int, state: bytes, answer: bytes) -> bytes | None:
        """The state that `answer` leads to, or None if it is illegal. It may come padded with zeros."""
        return state if self.independent else to_word(answer)

    def is_goal(self, steps_done: int, state: bytes) -> bool:
        return steps_done == self.steps


def final_part(reply: str) -> str:
    """What follows a model's thinking. Raises `Discard` if that has not ended."""
    # Some servers leave the opening tag in the prompt, so the closing one is what counts.
    final = reply.rpartition("</think>")[2]
    if "<think>" in final:
        raise Discard(Discard.MALFORMED)
    return final


def read_reply(kind: Kind, question: Question, reply: str) -> bytes:
    """The legal answer in a reply. Anything else raises `Discard`. Nodes and the audit both use this."""
    answer = kind.parse(question, final_part(reply))
    if not is_votable(answer):
        raise Discard(Discard.MALFORMED)
    if kind.next_state(question.step, question.state, to_word(answer)) is None:
        raise Discard(Discard.ILLEGAL)
    return answer


def steps_of_reply(kind: Kind, question: Question) -> list[Question]:
    """All that the reply to this question answers."""
    first = kind.first_step_of_reply(question.step)
    steps = range(first, min(first + kind.steps_per_reply, kind.steps))
    return [question._replace(step=step) for step in steps if kind.first_step_of_reply(step) == first]


def is_simulated_model(name: str | None) -> bool:
    """Several seats with the same model get names such as "simulated-2"."""
    return (name or "").rstrip("-0123456789") == SIMULATED_MODEL


def row_number(kind: Kind, step: int) -> int:
    """A step's position in the task's input, from 1, with skipped rows counted."""
    return kind.table_origin.row_number(step) if kind.table_origin else step + 1


def field_of(kind: Kind, step: int) -> str:
    """The field that a step asks for. Empty if the answer has no fields."""
    return kind.table_origin.field(step) if kind.table_origin else ""


def row_cells(kind: Kind, step: int) -> dict[str, str]:
    """The cells that a step's prompt uses, by column. Empty if the task did not come from a table."""
    return kind.table_origin.cells(step) if kind.table_origin else {}


def skipped_rows(kind: Kind) -> int:
    """How many rows of the task's input are not asked about."""
    return kind.table_origin.skipped if kind.table_origin else 0
