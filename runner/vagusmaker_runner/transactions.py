"""Sending a person's transaction, or with `session.calldata` handing it back unsigned for a multisig."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from vagusmaker.chain.contract import Call
from vagusmaker.chain.sender import Receipt, Sender
from vagusmaker.errors import VagusError
from vagusmaker_runner.contract_errors import explained
from vagusmaker_runner.session import Session


class UnsignedCalls(Exception):
    """Ends an action at the point where it would sign. It holds one call, or several by their purposes."""

    def __init__(self, calls: Call | Mapping[str, Call]) -> None:
        self.calls = calls


def sender_for(session: Session, call: Call, role: str = "sponsor") -> Sender:
    """The session's key, or else the role's account. With `calldata` no key is opened, and the action ends."""
    if session.calldata:
        raise UnsignedCalls(call)
    return session.sender(role, session.key)


def send(session: Session, call: Call, role: str = "sponsor", extra_gas: int = 0) -> Receipt:
    sender = sender_for(session, call, role)
    with explained(session, call):
        return sender.send(call, extra_gas=extra_gas)


def refuse_or_warn(session: Session, error: VagusError) -> None:
    """For a problem that another call can fix. A multisig may put that call first, so it is only warned."""
    if not session.calldata:
        raise error
    session.say(f"Warning: {error}.")


@contextmanager
def follow_up(done: str) -> Iterator[None]:
    """For work after a transaction. If it fails, the error says what is done, so that nobody repeats it."""
    try:
        yield
    except (VagusError, OSError) as error:
        raise VagusError(f"{done}, but then this went wrong: {error}") from error
