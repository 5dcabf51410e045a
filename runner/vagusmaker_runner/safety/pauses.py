"""Pausing, resuming and shutting down a task, or the whole system if the task is None."""

import time

from vagusmaker.chain.contract import Call
from vagusmaker.chain.deployment import SYSTEM
from vagusmaker.chain.errors import Reverted
from vagusmaker.chain.sender import Receipt, Sender
from vagusmaker.chain.task import Safety, Status
from vagusmaker.errors import BadInput, Paused
from vagusmaker_oracle.survey import SafetyRecord
from vagusmaker_runner import Json
from vagusmaker_runner.session import Session
from vagusmaker_runner.text import scope_name
from vagusmaker_runner.transactions import explained, refuse_or_warn, send, sender_for, wrong_status


def resume_command(session: Session, scope: int | None) -> str:
    """The command that ends a task's own pause if it has one, and otherwise the system's."""
    if not scope or (held := SafetyRecord.read(session.deployment, scope)).state is not Safety.DANGER:
        return session.command("safety", "resume")
    if held.by_guardian:  # only the governor may end it, so the sponsor's key would be refused
        return session.command("safety", "resume", scope)
    return session.sponsor_command(session.task(scope), "safety", "resume", scope)


def pause(session: Session, task_id: int | None) -> Json:
    scope = _unended_scope(session, task_id)
    return _outcome(session, scope, send(session, session.deployment.ans.call("pause", scope), "guardian"))


def shut_down(session: Session, task_id: int | None) -> Json:
    scope = _unended_scope(session, task_id)
    return _outcome(session, scope, send(session, session.deployment.ans.call("shutDown", scope), "governor"))


def resume(session: Session, task_id: int | None) -> Json:
    scope, parts = _unended_scope(session, task_id), session.deployment
    held = SafetyRecord.read(parts, scope)
    with explained(session):
        parts.ans.read("requireAlive", scope)
    if held.state is Safety.SAFE:
        why = system_pause(session) or "there is nothing to resume"
        raise BadInput(f"{scope_name(scope)} has no pause of its own; {why}")
    if task_id and (view := session.task(task_id).view()).status is Status.SPLIT:
        problem = (
            f"task {task_id} is still split on step {view.step:,}, so the oracle would pause it again; "
            f"first resolve or reopen the step, as `{session.command('task', 'show', task_id)}` explains"
        )
        refuse_or_warn(session, Paused(problem))

    call = parts.ans.call("resume", scope)
    role = "sponsor" if task_id and not held.by_guardian and _may_be_sponsor(session, task_id) else "governor"
    with explained(session, call):
        return _outcome(session, scope, _send_after_dwell(session, sender_for(session, call, role), call))


def system_pause(session: Session) -> str | None:
    """If the whole system is paused, a clause that says so and how to end that."""
    if SafetyRecord.read(session.deployment, SYSTEM).state is not Safety.DANGER:
        return None
    return (
        f"the whole system is paused, and the governor can resume it with `{resume_command(session, SYSTEM)}`"
    )


def _unended_scope(session: Session, task_id: int | None) -> int:
    if task_id is not None and (status := session.task(task_id).view().status).ended:
        raise wrong_status(status)
    return task_id or SYSTEM


def _may_be_sponsor(session: Session, task_id: int) -> bool:
    """On a devnet the role picks the signer. If the funded sponsor is not the task's, the governor signs."""
    return not session.chain.is_devnet or session.account("sponsor").address == session.task(task_id).sponsor


def _send_after_dwell(session: Session, sender: Sender, call: Call) -> Receipt:
    """Wait for a pause's minimum length. The contract checks the signer first, so a wrong key fails at once."""
    chain = session.chain
    try:
        return sender.send(call)
    except Reverted as error:
        if error.name != "StillDwelling":
            raise
        (until,) = error.arguments
    wait = max(until - chain.now(), 0) + 1
    if session.is_home_devnet:
        session.say(f"A pause lasts at least a minute. Moving the devnet's clock forward by {wait} s.")
        chain.skip(wait)
    else:
        session.say(f"A pause lasts at least a minute. Waiting {wait} s.")
        while chain.now() <= until:
            time.sleep(1)
    return sender.send(call)


def _outcome(session: Session, scope: int, receipt: Receipt) -> Json:
    state = Safety(session.deployment.ans.read("stateOf", scope))
    return {"task": scope or None, "state": state.name, "transaction": receipt.tx_hash}
