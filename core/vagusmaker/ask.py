"""What a program sees of VagusMaker: the type of `ask`, and the exception that it may raise."""

from collections.abc import Coroutine, Mapping, Sequence
from datetime import date
from decimal import Decimal
from typing import Any, Literal, Protocol, TypedDict, TypeVar, Unpack, overload

T = TypeVar("T", int, Decimal, bool, date, str)
R = TypeVar("R")
# One prompt, or several wordings of one question.
Wordings = str | list[str] | tuple[str, ...]
Answer = Coroutine[Any, Any, R]


class Undecided(Exception):
    """The voters could not decide a question. `candidates` has their answers, the one with most votes first."""

    def __init__(self, question: str = "", candidates: Sequence[Any] = (), field: str = "") -> None:
        what = f"the field {field!r} of " * bool(field)
        super().__init__(f"the voters could not decide {what}{question[:200]!r}")
        self.question = question
        self.candidates = list(candidates)
        # Empty unless the answer has fields.
        self.field = field


class ChatOptions(TypedDict, total=False):
    system: str | None
    # Pairs of a question and its reply. A reply is text, a value, or a dict of fields.
    examples: Sequence[Sequence[Any]]


class Ask(Protocol):
    """Puts a question to the voters, and returns the answer that they confirm, as a value of its type."""

    @overload
    def __call__(self, prompt: Wordings, answer: type[T], **chat: Unpack[ChatOptions]) -> Answer[T]: ...
    @overload
    def __call__(
        self, prompt: Wordings, answer: Literal["integer"], **chat: Unpack[ChatOptions]
    ) -> Answer[int]: ...
    @overload
    def __call__(
        self, prompt: Wordings, answer: Literal["number"], **chat: Unpack[ChatOptions]
    ) -> Answer[Decimal]: ...
    @overload
    def __call__(
        self, prompt: Wordings, answer: Literal["boolean"], **chat: Unpack[ChatOptions]
    ) -> Answer[bool]: ...
    @overload
    def __call__(
        self, prompt: Wordings, answer: Literal["date"], **chat: Unpack[ChatOptions]
    ) -> Answer[date]: ...
    @overload
    def __call__(
        self,
        prompt: Wordings,
        answer: Literal["quote", "text"] | list[str] | tuple[str, ...] = "text",
        **chat: Unpack[ChatOptions],
    ) -> Answer[str]: ...
    @overload
    def __call__(
        self, prompt: Wordings, answer: Mapping[str, Any], **chat: Unpack[ChatOptions]
    ) -> Answer[dict[str, Any]]: ...
