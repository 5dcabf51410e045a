"""What each page shows, as JSON. Amounts go as text, since a browser's numbers would round them."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict
from functools import lru_cache

from vagusmaker.audit.evidence import Sources
from vagusmaker.audit.rules import installed_kind
from vagusmaker.audit.step import explain_step
from vagusmaker.chain.connection import Chain, from_hex
from vagusmaker.chain.deployment import Deployment
from vagusmaker.chain.events import Settled, VoteCast, WindowSubmitted
from vagusmaker.chain.task import Safety, Status, Task, TaskView
from vagusmaker.errors import BadInput, VagusError
from vagusmaker.evidence.bundles import get_columns
from vagusmaker.evidence.store import EvidenceInvalid, EvidenceUnavailable, Store, from_digest
from vagusmaker.history import Voter
from vagusmaker.kinds.base import Question, is_simulated_model
from vagusmaker.kinds.shipped import OpenAnswers, chain_kind
from vagusmaker.protocol.reputation import START
from vagusmaker.protocol.rule import ONE
from vagusmaker_cli.explorer.index import Index
from vagusmaker_cli.explorer.safety import RETRY_SECONDS, SafetyReport
from vagusmaker_runner import Json
from vagusmaker_runner.deployments import lineage
from vagusmaker_runner.session import Session
from vagusmaker_runner.transactions import status_words

TASKS_PER_PAGE = 20
# The page retries by itself, so an outage should be reported to it quickly.
ATTEMPTS = 4
TIMEOUT_SECONDS = 30


class Pages:
    """Safe to share between threads. The chain's URL may hold a key, so no result includes it."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._chain = session.chain
        self._indexes = {each: Index(each) for each in lineage(session.deployment)}
        self._lock = threading.Lock()
        self._forget()

    def _forget(self) -> None:
        self._safety = {each: SafetyReport(self._session, index) for each, index in self._indexes.items()}
        self._task = lru_cache(maxsize=1024)(self._session.task)
        self._about = lru_cache(maxsize=1024)(_about)
        self._amounts = lru_cache(maxsize=1024)(_amounts)
        self._view = lru_cache(maxsize=1024)(Task.view)
        proofs = lru_cache(maxsize=1024)(first_proofs)
        # Both are cached for one period: evidence may appear later, and a dead gateway must not be asked for each task.
        sources = lru_cache(maxsize=1)(lambda _period: Sources(self._session.store))
        self._simulated = lru_cache(maxsize=1024)(
            lambda task, period: is_simulated(proofs(task), sources(period))
        )

    def tasks(self, number: int) -> Json:
        with self._lock:
            head = self._update()
            latest = self._session.deployment
            newest_first = range(self._indexes[latest].task_count, 0, -1)
            pages = max(-(-len(newest_first) // TASKS_PER_PAGE), 1)
            if not 1 <= number <= pages:
                raise BadInput(f"there is no page {number} of tasks")
            shown = newest_first[(number - 1) * TASKS_PER_PAGE :][:TASKS_PER_PAGE]
            return {
                "chain": self._where(latest, head),
                "tasks": [self._overview(self._task(task), head) for task in shown],
                "pages": pages,
                "waiting": [
                    item
                    for each, safety in self._safety.items()
                    for item in safety.waiting(
                        [task for task in newest_first if latest.task_home(task) is each]
                    )
                ],
            }

    def task(self, task_id: int) -> Json:
        with self._lock:
            head = self._update()
            task = self._task(task_id)
            safety = self._safety[task.deployment]
            return {
                "chain": self._where(task.deployment, head),
                "task": self._overview(task, head),
                "waiting": safety.waiting([task.id]),
                "tone": safety.tone(task.id, task.created_block, head),
                "roster": self._roster(task),
            }

    def step(self, task_id: int, step: int) -> Json:
        # Without the lock, so that a slow gateway holds up nothing else.
        task, store = self._task(task_id), self._session.store
        page = asdict(explain_step(task, store, step, deployment=self._session.deployment))
        models = {seat["model"] for poll in page["polls"] for seat in poll["seats"]}
        drawing = _drawing(task, store, Question(step, from_hex(page["state"])))
        return page | {"simulated": any(map(is_simulated_model, models))} | drawing

    def words(self, error: VagusError) -> str:
        return str(error).replace(self._chain.label, "the RPC URL")

    def _update(self) -> int:
        self._session.follow_successor()
        if self._session.deployment not in self._indexes:
            self._indexes = {each: Index(each) for each in lineage(self._session.deployment)}
            self._forget()
        for index in self._indexes.values():
            if index.update():
                self._forget()
        return self._chain.head()

    def _where(self, deployment: Deployment, head: int) -> Json:
        return {
            "id": self._chain.chain_id,
            "devnet": self._chain.is_devnet,
            "block": head,
            "contract": deployment.manager.address,
        }

    def _overview(self, task: Task, head: int) -> Json:
        view, show = self._view(task, head), self._amounts(task)
        return {
            "id": task.id,
            "about": self._about(task),
            "simulated": view.settlements > 0 and self._simulated(task, time.monotonic() // RETRY_SECONDS),
            "state": _state(view),
            "ended": view.status.ended,
            "sponsor": task.sponsor,
            "relay": view.relay,
            "step": view.step,
            "steps": str(task.terms.steps),
            # The last step that has anything to show.
            "last_step": view.step if view.status is Status.SPLIT else view.step - 1,
            "bounty": show(task.terms.bounty),
            "unspent": show(view.unspent),
            "refunded": show(view.refunded),
            "allowance": view.allowance,
            "max_steps": view.max_steps,
            "lead": task.rule.lead / ONE,
            "k": task.rule.k / ONE,
            "max_rounds": task.rule.max_rounds,
        }

    def _roster(self, task: Task) -> Json:
        index, show = self._indexes[task.deployment], self._amounts(task)
        scope = index.scopes[task.id]

        def row(address: str, voter: Voter) -> Json:
            return {
                "seat": voter.seat,
                "address": address,
                "departure": None if voter.departure is None else voter.departure.label,
                "reputation": index.reputation.get(address, START),
                "right": voter.right,
                "wrong": voter.wrong,
                "red_flags": voter.red_flags,
                "pay": show(scope.pay[address]),
            }

        relay_pay = sum(amount for account, amount in scope.pay.items() if account not in scope.voters)
        return {
            "voters": [row(*each) for each in scope.voters.items()],
            "relay_pay": show(relay_pay) if relay_pay else None,
        }


def for_browser(session: Session, has_rpc: bool, contract: str | None) -> Session:
    """The same home and chain, with shorter time-outs, and with a placeholder for the URL in suggested commands."""
    chain = Chain(session.chain.url, timeout=TIMEOUT_SECONDS, attempts=ATTEMPTS)
    return Session(session.home, chain, session.store, "URL" if has_rpc else None, contract)


def _state(view: TaskView) -> str:
    if (view.status is Status.SPLIT and view.safety is not Safety.SHUTDOWN) or view.status.ended:
        return status_words(view.status)
    if view.safety is not Safety.SAFE:
        return "paused" if view.safety is Safety.DANGER else "shut down"
    return "closing" if view.closes_at else "open"


def _about(task: Task) -> str:
    kind = chain_kind(task) or OpenAnswers(task.terms.steps, task.independent)
    return kind.explorer_title()


def _amounts(task: Task) -> Callable[[int], str]:
    """Anyone can create a task, with a token that has no decimals. That must not break the list."""
    try:
        task.token.show(0)
    except BadInput:
        return "{:,} units".format
    return task.token.show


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


def _drawing(task: Task, store: Store, question: Question) -> Json:
    """An empty row if the task's kind or its data is not available."""
    with suppress(EvidenceUnavailable, EvidenceInvalid):
        if kind := installed_kind(task, store) or chain_kind(task):
            return kind.explorer_drawing(question)
    return {"row": []}
