"""Pausing, resuming and shutting down a task, or the whole system if the task is None.

The whole system includes the predecessors that are still in use, each of which has a state of its own.
"""

import time
from collections.abc import Container
from functools import partial

from vagusmaker.chain.contract import Call
from vagusmaker.chain.deployment import SYSTEM, Deployment
from vagusmaker.chain.errors import Reverted
from vagusmaker.chain.sender import Receipt, Sender
from vagusmaker.chain.task import Safety, Status
from vagusmaker.errors import BadInput, Paused
from vagusmaker_oracle.survey import SafetyRecord
from vagusmaker_runner import Json
from vagusmaker_runner.session import Session, system_state
from vagusmaker_runner.text import scope_name
from vagusmaker_runner.transactions import (
    deciding_call,
    explained,
    refuse_or_warn,
    send_to_each,
    wrong_status,
)


def resume_command(session: Session, scope: int | None) -> str:
    """The command that ends a task's own pause if it has one, and otherwise the system's."""
    if (
        not scope
        or (held := SafetyRecord.read(session.deployment.task_home(scope), scope)).state is not Safety.DANGER
    ):
        return session.command("safety", "resume")
    if held.by_guardian:  # only the governor may end it, so the sponsor's key would be refused
        return session.command("safety", "resume", scope)
    return session.sponsor_command(session.task(scope), "safety", "resume", scope)


def pause(session: Session, task_id: int | None) -> Json:
    return _change(session, task_id, _targets(session, task_id, [Safety.SAFE]), "pause", "guardian")


def shut_down(session: Session, task_id: int | None) -> Json:
    targets = _targets(session, task_id, [Safety.SAFE, Safety.DANGER])
    return _change(session, task_id, targets, "shutDown", "governor")


def resume(session: Session, task_id: int | None) -> Json:
    scope, targets = task_id or SYSTEM, _targets(session, task_id, [Safety.DANGER])
    parts = targets[0]
    held = SafetyRecord.read(parts, scope)
    with explained(session):
        parts.ans.read("requireAlive", scope)
    if held.state is Safety.SAFE:
        why = system_pause(session, task_id) or "there is nothing to resume"
        raise BadInput(f"{scope_name(scope)} has no pause of its own; {why}")
    if task_id and (view := session.task(task_id).view()).status is Status.SPLIT:
        problem = (
            f"task {task_id} is still split on step {view.step:,}, so the oracle would pause it again; "
            f"first resolve or reopen the step, as `{session.command('task', 'show', task_id)}` explains"
        )
        refuse_or_warn(session, Paused(problem))

    role = "sponsor" if task_id and not held.by_guardian and _may_be_sponsor(session, task_id) else "governor"
    return _change(session, task_id, targets, "resume", role)


def system_pause(session: Session, task_id: int | None) -> str | None:
    """If the whole system is paused where the task is, a clause that says so and how to end that."""
    if system_state(session.deployment.task_home(task_id or SYSTEM)) is not Safety.DANGER:
        return None
    return (
        f"the whole system is paused, and the governor can resume it with `{resume_command(session, SYSTEM)}`"
    )


def _targets(session: Session, task_id: int | None, states: Container[Safety]) -> list[Deployment]:
    """The task's deployment, or those whose system is in one of the `states`. If none is, the latest will say why."""
    if task_id is None:
        in_use = session.deployments_in_use()
        return [each for each in in_use if system_state(each) in states] or in_use[:1]
    task = session.task(task_id)
    if (status := task.view().status).ended:
        raise wrong_status(status)
    return [task.deployment]


def _change(
    session: Session, task_id: int | None, targets: list[Deployment], function: str, role: str
) -> Json:
    scope = task_id or SYSTEM
    calls = {each.manager.address: each.ans.call(function, scope) for each in targets}
    if role == "sponsor":
        calls = dict.fromkeys(calls, deciding_call(session, session.task(scope), function))
    receipt = send_to_each(session, calls, role, partial(_send_after_dwell, session))
    state = Safety(targets[0].ans.read("stateOf", scope))
    return {"task": task_id, "state": state.name, "transaction": receipt.tx_hash}


def _may_be_sponsor(session: Session, task_id: int) -> bool:
    """On a devnet the role picks the signer. If the funded sponsor is not the task's, the governor signs."""
    return not session.chain.is_devnet or session.account("sponsor").address == session.task(task_id).payer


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
