"""Recognising the rules that ship with VagusMaker by their code, for readers that have only the chain."""

from typing import Any, NoReturn

from vagusmaker.chain.task import Task
from vagusmaker.evidence.store import EvidenceUnavailable
from vagusmaker.kinds.base import Kind
from vagusmaker.kinds.hanoi import MAX_DISKS, Hanoi


def chain_kind(task: Task) -> Kind | None:
    """A kind that can check and show the task's answers without its spec, or None under other rules."""
    code, params = task.chain.code(task.terms.rules), int.from_bytes(task.terms.params)
    if code == Hanoi.rules().runtime and 1 <= params <= MAX_DISKS:
        return Hanoi(params)
    if code == OpenAnswers.rules().runtime:
        return OpenAnswers(steps=params >> 8, independent=bool(params & 1))
    return None


def _needs_spec(*_: Any, **__: Any) -> NoReturn:
    raise EvidenceUnavailable(
        "the task's spec is not available; pass --gateway or --ipfs, or import its evidence"
    )


class OpenAnswers(Kind):
    """A task under `OpenRules`, known only from the chain: its answers are text, and its questions unknown."""

    name = "open"

    def __init__(self, steps: int, independent: bool) -> None:
        self.steps = steps
        self.independent = independent

    from_settings = from_spec = spec = prompt = parse = staticmethod(_needs_spec)

    def show(self, answer: bytes) -> str:
        return super().show(answer.rstrip(b"\0"))
