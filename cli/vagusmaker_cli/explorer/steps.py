"""One step as the audit explains it, with what the page needs in order to draw it."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from vagusmaker.audit.rules import installed_kind
from vagusmaker.audit.step import explain_step
from vagusmaker.chain.connection import from_hex
from vagusmaker.chain.events import Settled, VoteCast, WindowSubmitted
from vagusmaker.chain.task import Task
from vagusmaker.evidence.bundles import get_columns
from vagusmaker.evidence.store import EvidenceInvalid, EvidenceUnavailable, Store, from_digest
from vagusmaker.kinds.base import Question, is_simulated_model
from vagusmaker.kinds.shipped import chain_kind


def step_page(task: Task, store: Store, step: int) -> dict[str, Any]:
    page = explain_step(task, store, step).to_json()
    models = {seat["model"] for poll in page["polls"] for seat in poll["seats"]}
    drawing = _drawing(task, store, Question(step, from_hex(page["state"])))
    return page | {"simulated": any(map(is_simulated_model, models))} | drawing


def first_proofs(task: Task) -> list[str]:
    """The proofs of the first settled votes, if the simulated model could have cast them."""
    kind = chain_kind(task)
    settled = next(task.events_of(Settled), None) if kind and kind.has_simulated_model else None
    if settled is None:
        return []
    block = {"first": settled.block, "last": settled.block}
    proofs = [
        ballot.proof for window in task.events_of(WindowSubmitted, **block) for ballot in window.ballots
    ]
    proofs += [vote.proof for vote in task.events_of(VoteCast, **block)]
    return list(map(from_digest, proofs))


def is_simulated(proofs: Sequence[str], store: Store) -> bool:
    with suppress(EvidenceUnavailable, EvidenceInvalid):
        return any(is_simulated_model(get_columns(store, proof).model) for proof in proofs)
    return False


def _drawing(task: Task, store: Store, question: Question) -> dict[str, Any]:
    """An empty row if the task's kind or its data is not available."""
    with suppress(EvidenceUnavailable, EvidenceInvalid):
        if kind := installed_kind(task, store) or chain_kind(task):
            return kind.explorer_drawing(question)
    return {"row": []}
