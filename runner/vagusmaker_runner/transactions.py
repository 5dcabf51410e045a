"""Sending a person's transaction, or with `session.calldata` handing it back unsigned for a multisig.

If a contract refuses it, the error is one line with the cause and the fix, and has the right exit code.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from vagusmaker.chain.contract import Call
from vagusmaker.chain.errors import Reverted
from vagusmaker.chain.sender import Receipt, Sender
from vagusmaker.chain.task import CANCEL_GRACE, Status, Task
from vagusmaker.errors import BadInput, Paused, VagusError
from vagusmaker.protocol.answers import MAX_ANSWER_BYTES, keccak
from vagusmaker.protocol.rule import MAX_SEATS
from vagusmaker_runner.session import Session
from vagusmaker_runner.text import scope_name

_SIGN = "sign with that key (--key NAME), or pass --calldata to print the call for a multisig"

# Who may call each function that refuses others with `Unauthorized`.
_PAUSE = "pause(uint256)"
_ENTITLED = {
    "admit(uint256,address[])": "the task's sponsor",
    "evict(uint256,address)": "the task's sponsor",
    "setRelay(uint256,address)": "the task's sponsor",
    "setRelay(uint256,address,string)": "the task's payer",
    "resolve(uint256,uint256,bytes)": "the task's sponsor or the governor",
    "reopen(uint256,uint256)": "the task's sponsor or the governor",
    "cancel(uint256)": "the task's sponsor or the governor",
    _PAUSE: "a guardian or the governor",
    "resume(uint256)": "the governor, or the sponsor of a task that no guardian paused,",
    "shutDown(uint256)": "the governor",
}

# Each is formatted with the error's arguments.
BAD_INPUT = {
    "AccessControlBadConfirmation": "an account can give up only its own role; sign with its key",
    "AccessControlUnauthorizedAccount": f"only the governor may change roles, not {{0}}; {_SIGN}",
    "AnswerNotVotable": f"an answer must be 1 to {MAX_ANSWER_BYTES:,} bytes of text, not {{0:,}}; type another",
    "BadDiskCount": "a tower cannot have {0} disks; set `disks` to between 1 and 64",
    "BadRecipient": "money sent to {0} would be lost; pass another address as --to",
    "TooFewSeats": "the task has too few voters to continue; its sponsor must add some with `task admit`",
    "BadTerms": "the contract refuses the task's {0}; change it in the task file",
    "BountyTooSmall": "a bounty of {0:,} units is too small to divide among {1:,} steps; raise `bounty`",
    "CannotWithdrawYet": "the stake's delay is not over; `pool status` says when it is",
    "CannotSeat": "{0} has a seat already, or is the zero address; leave it out",
    "CapabilityExpired": "the permission of {1} to vote on task {0} has expired; start its node to renew it",
    "ERC20InsufficientAllowance": "{0} is approved for {1:,} token units, but needs {2:,}; run the command again",
    "ERC20InsufficientBalance": "{0} has {1:,} units of the token, but needs {2:,}; send it more",
    "ERC20InvalidReceiver": "the token cannot be sent to {0}; use another address",
    "FeeOnTransfer": "the token charges a fee on transfers, which the escrow does not support; use another token",
    "IllegalAnswer": "the task's rules do not allow that answer at this step; `task show` prints the question",
    "NoCapability": "{1} has no seat on task {0}; ask the sponsor to admit it, or sign with another --key",
    "NotOracle": "{0} does not hold the oracle's role; sign with the oracle's key (--key NAME)",
    "NotPooled": "the pool did not draw task {0}; `task show` says who sponsors it",
    "NotStaked": "{0} has no stake in the pool; `pool join` stakes some",
    "PayTooLow": "a vote would earn {0:,} token units, and the pool's least pay is {1:,}; raise `bounty`",
    "StakeTooSmall": "a stake of {0:,} token units is under the pool's least of {1:,}; stake more",
    "StillSeated": "tasks still bind the stake; `pool status` lists them",
    "TooFewStakers": "the pool has too few voters to draw {1} seats; lower --seats, or wait for more to join",
    "WrongToken": "the pool pays only in its own token; `pool status` names it",
    "NotSeated": "{0} has no seat on this task; `task show` lists the roster",
    "NothingToClaim": "{1} is owed nothing in the token {0}; pay accrues as steps are confirmed",
    "ReadingOutOfOrder": "the oracle's reading of block {0} is out of order; post one for block {1} or later",
    "RosterFull": f"a task has at most {MAX_SEATS} seats; evict a voter first, or admit fewer",
    "SafeERC20FailedOperation": "the token {0} refused the transfer; check that it is a standard ERC-20 "
    "token, and that neither party is on its blocklist",
    "Soulbound": "reputation cannot be transferred; to use it, vote with the key that earned it",
    "UnknownTask": "there is no task {0}; `vagusmaker task list` shows them",
    "VtiOutOfRange": "a VTI of {0} is out of range; it must be 0 to 100",
    "WrongStep": "the step that is split now is {0:,}, not the one in --step; run `task show` again",
}

# The same call works later. Each is formatted with the seconds left.
TOO_EARLY = {
    "CannotCloseYet": "the task's grace period ends in {0:,} s; claim again then",
    "RelayNotSilent": "the relay has not been silent long enough to switch to direct votes; try again in {0:,} s",
    "StillDwelling": "a pause lasts at least a minute; try again in {0:,} s",
    "TooSoon": "the brake requires a longer gap between settlements; try again in {0:,} s",
}


class UnsignedCalls(Exception):
    """Ends an action at the point where it would sign. It holds one call, or several by their purposes."""

    def __init__(self, calls: Call | Mapping[str, Call]) -> None:
        self.calls = calls


def sender_for(session: Session, call: Call, role: str = "sponsor") -> Sender:
    """The session's key, or else the role's account. With `calldata` no key is opened, and the action ends."""
    if session.calldata:
        raise UnsignedCalls(call)
    return session.sender(role, session.key)


def deciding_call(session: Session, task: Task, function: str, *args: object) -> Call:
    """A pooled task's payer acts through the pool, and a governor does not. A multisig is taken to be the payer."""
    parts = task.deployment
    if task.pool and not session.calldata:
        signer = session.address(session.key or ("sponsor" if session.chain.is_devnet else "default"))
        if signer != task.payer and parts.ans.read("isGovernor", signer):
            return (parts.ans if function == "resume" else parts.manager).call(function, task.id, *args)
    return task.sponsor_call(function, *args)


def send(session: Session, call: Call, role: str = "sponsor", extra_gas: int = 0) -> Receipt:
    sender = sender_for(session, call, role)
    with explained(session, call):
        return sender.send(call, extra_gas=extra_gas)


def send_to_each(
    session: Session,
    calls: Mapping[str, Call],
    role: str,
    deliver: Callable[[Sender, Call], Receipt] = Sender.send,
) -> Receipt:
    """One action on a deployment and its predecessors, by their addresses. Returns the first call's receipt."""
    (where, first), *others = calls.items()
    if session.calldata and others:
        raise UnsignedCalls({f"For the deployment at {address}": call for address, call in calls.items()})
    sender = sender_for(session, first, role)
    with explained(session, first):
        receipt = deliver(sender, first)
    for address, call in others:
        with (
            follow_up(f"it is done at {where}, and was next to be done at --contract {address}"),
            explained(session, call),
        ):
            deliver(sender, call)
    return receipt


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


@contextmanager
def explained(session: Session, call: Call | None = None) -> Iterator[None]:
    """Turn a revert into a plain error. With the `call`, a wrong signer is told whose key is needed."""
    try:
        yield
    except Reverted as error:
        raise explain(session, error, call) from None


def explain(session: Session, error: Reverted, call: Call | None = None) -> VagusError:
    """An error that only a node or a relay can cause stays as it is."""
    match error.name, error.arguments:
        case "Unauthorized", (caller,):
            entitled = _ENTITLED.get(_function(call), "another account")
            return BadInput(f"only {entitled} may do this, and the signer is {caller}; {_SIGN}")
        case "WrongStatus" | "TaskNotOpen", (status,):
            return wrong_status(Status(status))
        case "Paused", (scope,) if _function(call) == _PAUSE:
            return BadInput(f"{scope_name(scope)} is paused already; `safety resume` ends that")
        case "Paused", (scope,):
            return Paused(f"{scope_name(scope)} is paused; `safety status` says why, and who can resume it")
        case "NotPaused", (scope,):
            return BadInput(f"{scope_name(scope)} has no pause of its own to end; see `safety status`")
        case "ShutDown", (scope,):
            claim = session.command("claim")
            return BadInput(
                f"{scope_name(scope)} is permanently shut down; `{claim}` collects pay and refunds"
            )
        case "AlreadyCancelled", (closes_at,):
            claim, wait = session.command("claim"), _seconds_until(session, closes_at)
            when = f"in {wait:,} s" + (", or sooner if the task is resumed" if wait > CANCEL_GRACE else "")
            return BadInput(f"the task is cancelled already; `{claim}` collects the refund {when}")
        case "CannotCloseYet", (0,):
            return BadInput("the task is still running; cancel it first with `task cancel`")
        case name, (until,) if name in TOO_EARLY:
            return VagusError(TOO_EARLY[name].format(_seconds_until(session, until)))
        case name, arguments if name in BAD_INPUT:
            return BadInput(BAD_INPUT[name].format(*arguments))
    return error


def status_words(status: Status) -> str:
    return "shut down" if status is Status.SHUTDOWN else status.name.lower()


def wrong_status(status: Status) -> VagusError:
    if status is Status.SPLIT:
        return Paused("the task is split: its voters disagree on a step; `task show` says how to decide it")
    if status is Status.OPEN:
        return BadInput("no step of the task is split, so there is nothing to decide; see `task show`")
    return BadInput(f"the task has ended ({status_words(status)}); `task result` prints its answers")


def _function(call: Call | None) -> str:
    selector = call.data[:4] if call else b""
    return next((name for name in _ENTITLED if keccak(name.encode())[:4] == selector), "")


def _seconds_until(session: Session, moment: int) -> int:
    return max(moment - session.chain.now(), 0)
