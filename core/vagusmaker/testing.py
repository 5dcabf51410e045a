"""A stand-in for `ask`, to test a program with no chain and no model."""

from collections.abc import Callable, Mapping
from typing import Any, Unpack

from vagusmaker.ask import Answer, ChatOptions, Undecided, Wordings
from vagusmaker.kinds.base import Discard
from vagusmaker.kinds.program.questions import ProgramQuestion, reply_text


class StandIn:
    """`replies` is a function of the prompt, or a dict by prompt. Of several wordings, the first is used.

    A reply is a model's text, a value, or a dict of fields, and is read by its type as a model's would be. One that
    is an `Undecided` is raised. `prompts` lists all that were asked.
    """

    def __init__(self, replies: Callable[[str], object] | Mapping[str, object]) -> None:
        self._reply = replies if callable(replies) else replies.__getitem__
        self.prompts: list[str] = []

    def __call__(self, prompt: Wordings, answer: object = "text", **chat: Unpack[ChatOptions]) -> Answer[Any]:
        return self._answer(ProgramQuestion.of(prompt, answer, **chat))

    async def _answer(self, question: ProgramQuestion) -> Any:
        self.prompts.append(prompt := question.prompts[0])
        reply = self._reply(prompt)
        if isinstance(reply, Undecided):
            raise reply
        text = reply_text(reply)
        try:
            return question.value(
                [field.form.parse(text, field.name, field.source) for field in question.fields]
            )
        except Discard as discard:
            raise ValueError(
                f"the reply {text!r} to {prompt!r} would be discarded ({discard.reason})"
            ) from None
