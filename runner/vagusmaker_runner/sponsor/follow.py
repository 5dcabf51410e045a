"""Copying a task's evidence to the sponsor's store as it settles, so that it outlives the relay and the nodes."""

import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress

from vagusmaker.chain import events
from vagusmaker.chain.errors import ChainUnavailable
from vagusmaker.chain.task import Task
from vagusmaker.errors import BadInput, VagusError
from vagusmaker.evidence.documents import copy_all
from vagusmaker.evidence.embedded import EmbeddedStore
from vagusmaker.evidence.remote import GatewayStore
from vagusmaker.evidence.store import (
    RAW,
    EvidenceInvalid,
    EvidenceUnavailable,
    Layered,
    Store,
    cid_of,
    from_digest,
)
from vagusmaker.protocol.merkle import checkpoint_block
from vagusmaker_agents.network.server import FOLLOWING
from vagusmaker_runner import Json
from vagusmaker_runner.daemons.node_setup import gateway_of
from vagusmaker_runner.session import Session
from vagusmaker_runner.sponsor.roster import invited_relay

POLL_SECONDS = 1
# How often what is missing is asked for again after the task has ended.
LAST_TRIES = 3


class EvidenceCopier:
    """It takes the spec, the questions, the proofs and the checkpoints. An oracle keeps its own readings."""

    def __init__(self, task: Task, source: Store, target: Store) -> None:
        self._task, self._source, self._target, self._cursor = task, source, target, task.cursor()
        # The roots that are not copied yet.
        self.missing = dict.fromkeys([from_digest(task.terms.spec)])
        self.copied = 0
        self.has_ended = False

    def catch_up(self, on_root: Callable[[], None] = lambda: None) -> None:
        task = self._task
        for event in self._cursor.poll():
            digests = []
            match event:
                case events.WindowSubmitted():
                    digests = [ballot.proof for ballot in event.ballots] + event.window.digests
                case events.VoteCast():
                    digests = [event.proof]
                case events.Settled():
                    place = (task.chain.chain_id, task.deployment.manager.address, task.id)
                    block = checkpoint_block(*place, event.step, event.state, event.root)
                    self._target.put([(cid_of(block, RAW), block)])
                case events.TaskEnded():
                    self.has_ended = True
            self.missing |= dict.fromkeys(map(from_digest, filter(any, digests)))
        for root in list(self.missing):
            on_root()
            with suppress(EvidenceUnavailable, EvidenceInvalid):
                copy_all(self._source, root, self._target.put)
                del self.missing[root]
                self.copied += 1


def follow_task(session: Session, task: Task, gateways: Sequence[str]) -> Json:
    """Until the task ends. `missing` lists the roots that no source had by then."""
    sources, called_at = (
        list(map(GatewayStore, gateways or [_invited_gateway(session, task)])),
        -float(POLL_SECONDS),
    )

    def keep_relay_up() -> None:
        nonlocal called_at
        if time.monotonic() - called_at >= POLL_SECONDS:
            for source in sources:
                with suppress(VagusError):
                    source.get(FOLLOWING[0])
            called_at = time.monotonic()

    session.say(f"Copying the evidence of task {task.id} until it ends.")
    # Kubo is asked last, since it searches the network for what it lacks.
    with closing(EmbeddedStore(session.home.evidence)) as own:
        copier, tries = EvidenceCopier(task, Layered(own, *sources, session.store), session.store), LAST_TRIES
        while True:
            keep_relay_up()
            copied = copier.copied
            try:
                copier.catch_up(keep_relay_up)
            except ChainUnavailable as error:
                session.say(f"Waiting for the chain: {error}.")
            if copier.copied > copied:
                session.say(f"Pieces of evidence kept: {copier.copied:,}.")
            tries -= copier.has_ended
            if copier.has_ended and not (copier.missing and tries):
                return {"task": task.id, "roots": copier.copied, "missing": list(copier.missing)}
            time.sleep(POLL_SECONDS)


def _invited_gateway(session: Session, task: Task) -> str:
    if not (url := invited_relay(session, task)):
        raise BadInput(
            f"this home does not know the relay of task {task.id}; pass its address as --gateway http://HOST:PORT"
        )
    return gateway_of(url)
