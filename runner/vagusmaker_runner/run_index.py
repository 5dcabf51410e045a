"""How a command that is run again finds the task that it left unfinished."""

import hashlib
import json
from collections.abc import Sequence
from typing import NamedTuple, Self

from filelock import FileLock, Timeout

from vagusmaker.chain.task import Safety, Task
from vagusmaker.errors import BadInput, VagusError
from vagusmaker_runner.deployments import lineage
from vagusmaker_runner.devnet import Devnet
from vagusmaker_runner.session import Session

GO_ON = "run the same command again to go on from the last settled step"


def end_with_devnet(session: Session) -> None:
    """If the chain is the home's devnet, do not wait for it once it has died: the same command restarts it."""
    devnet = Devnet(session.home.path)

    def check() -> None:
        if not devnet.status().running:
            raise VagusError(f"the devnet has stopped; {GO_ON}")

    if devnet.status().url == session.chain.url:
        session.chain.endpoint.on_unreachable = check


class Note(NamedTuple):
    task: int
    created: str
    variant: str | None
    # The addresses in its seats, for a new task to take over if the devnet loses this one.
    voters: Sequence[str] = ()


class RunIndex:
    """The home's note of which task serves a `request`, which is any JSON value that says what was asked for.

    Entering it locks the request against a second command.
    """

    def __init__(self, session: Session, request: object) -> None:
        self._session = session
        # The oldest deployment, so that a note keeps its name when the home moves on to a successor.
        where = [session.chain.chain_id, lineage(session.deployment)[-1].manager.address]
        self._name = f"runs/{hashlib.sha256(json.dumps([where, request]).encode()).hexdigest()[:32]}"
        self._lock = FileLock(session.home.path / f"{self._name}.lock", timeout=0)

    def __enter__(self) -> Self:
        self._session.home.create()
        end_with_devnet(self._session)
        try:
            self._lock.acquire()
        except Timeout:
            raise BadInput(
                "the same command is already running in this home; wait for it to finish, or stop it"
            ) from None
        # The command that held the lock may have put its task on a successor.
        self._session.follow_successor()
        return self

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def note(self, task: Task, variant: str | None = None, voters: Sequence[str] = ()) -> None:
        self._session.home.write_json(self._name, Note(task.id, task.created_hash, variant, voters)._asdict())

    def latest(self, variant: str | None = None) -> Task | None:
        """The task that was last noted, in any state. A `variant` of None matches any."""
        noted, session = self.noted(), self._session
        # A devnet that lost its latest blocks may lack the task, or hold another under its number.
        if (
            not noted
            or variant not in (None, noted.variant)
            or noted.task > session.deployment.manager.read("taskCount")
        ):
            return None
        task = session.task(noted.task)
        return task if task.created_hash == noted.created else None

    def noted(self) -> Note | None:
        """What was last noted, whether or not the chain still has that task."""
        home = self._session.home
        match home.read_json(self._name):
            case None:
                return None
            case {"task": int(), "created": str(), "variant": _} as fields:
                return Note(*(fields[name] for name in Note._fields if name in fields))
        raise BadInput(
            f"{home.path / self._name}.json is damaged; restore it, or delete it to start a new task"
        )

    def find(self, variant: str | None = None) -> Task | None:
        """That task, if it can still be finished."""
        task = self.latest(variant)
        if task is None:
            return None
        view = task.view()
        return None if view.status.ended or view.closes_at or view.safety is Safety.SHUTDOWN else task
