"""Pausing, resuming and shutting down a task, or with None for the task, the system."""

import time

from vagusmaker.chain.contract import Call
from vagusmaker.chain.deployment import SYSTEM
from vagusmaker.chain.errors import Reverted
from vagusmaker.chain.sender import Receipt, Sender
from vagusmaker.chain.task import Safety, Status
from vagusmaker.errors import BadInput, Paused
from vagusmaker_cli.output import Output
from vagusmaker_cli.transactions import perform
from vagusmaker_oracle.follower import SafetyRecord
from vagusmaker_runner.contract_errors import explained
from vagusmaker_runner.devnet import Devnet
from vagusmaker_runner.session import Session


def scope_name(scope: int) -> str:
    return "the system" if scope == SYSTEM else f"task {scope}"


def resume_command(session: Session, scope: int) -> str:
    return session.command("safety", "resume", *([] if scope == SYSTEM else [scope]))


def pause(session: Session, out: Output, task_id: int | None, key: str | None, calldata: bool) -> None:
    scope = _unended_scope(session, task_id)
    if receipt := perform(
        session, out, session.deployment.ans.call("pause", scope), "guardian", key, calldata
    ):
        text = f"Paused {scope_name(scope)}. The governor can end that:\n  {resume_command(session, scope)}"
        _report(session, out, scope, receipt, text)


def shut_down(session: Session, out: Output, task_id: int | None, key: str | None, calldata: bool) -> None:
    scope = _unended_scope(session, task_id)
    call = session.deployment.ans.call("shutDown", scope)
    if receipt := perform(session, out, call, "governor", key, calldata):
        text = f"Shut down {scope_name(scope)}. Pay and refunds can be claimed:\n  {session.command('claim')}"
        _report(session, out, scope, receipt, text)


def resume(session: Session, out: Output, task_id: int | None, key: str | None, calldata: bool) -> None:
    scope, parts = _unended_scope(session, task_id), session.deployment
    held = SafetyRecord.read(parts, scope)
    with explained(session):
        parts.ans.read("requireAlive", scope)
    system_paused = scope != SYSTEM and SafetyRecord.read(parts, SYSTEM).state is Safety.DANGER
    system_cure = (
        f"the whole system is paused, which the governor ends with `{resume_command(session, SYSTEM)}`"
    )
    if held.state is Safety.SAFE:
        cure = system_cure if system_paused else "there is nothing to resume"
        raise BadInput(f"{scope_name(scope)} has no pause of its own; {cure}")
    if task_id:
        _require_unsplit(session, out, task_id, calldata)

    call = parts.ans.call("resume", scope)
    role = "sponsor" if task_id and not held.by_guardian and _may_be_sponsor(session, task_id) else "governor"
    if calldata:
        perform(session, out, call, role, key, calldata)
        return
    with explained(session, call):
        receipt = _send_after_dwell(session, out, session.sender(role, key), call)
    text = f"Resumed {scope_name(scope)}." + (f" But {system_cure}." if system_paused else "")
    _report(session, out, scope, receipt, text)


def _unended_scope(session: Session, task_id: int | None) -> int:
    if task_id is None:
        return SYSTEM
    status = session.task(task_id).view().status
    if status.ended:
        raise BadInput(f"task {task_id} has ended ({status.name.lower()}); `task result` prints its answers")
    return task_id


def _require_unsplit(session: Session, out: Output, task_id: int, calldata: bool) -> None:
    view = session.task(task_id).view()
    if view.status is not Status.SPLIT:
        return
    problem = (
        f"task {task_id} is still split on step {view.step:,}, so the oracle would pause it again; "
        f"first resolve or reopen the step, as `{session.command('task', 'show', task_id)}` explains"
    )
    if not calldata:
        raise Paused(problem)
    out.say(f"Take care: {problem}.")  # one proposal may hold both calls


def _may_be_sponsor(session: Session, task_id: int) -> bool:
    """Roles pick a signer only on a devnet, where the governor stands in for a sponsor with a key of its own."""
    return not session.chain.is_devnet or session.account("sponsor").address == session.task(task_id).sponsor


def _send_after_dwell(session: Session, out: Output, sender: Sender, call: Call) -> Receipt:
    """The contract checks the signer before the dwell, so a wrong key is refused without a wait."""
    chain = session.chain
    try:
        return sender.send(call)
    except Reverted as error:
        if error.name != "StillDwelling":
            raise
        (until,) = error.arguments
    wait = max(until - chain.now(), 0) + 1
    if chain.url == Devnet(session.home.path).status().url:
        out.say(f"A pause lasts at least a minute. Moving the devnet's clock on by {wait} s.")
        chain.skip(wait)
    else:
        out.say(f"A pause lasts at least a minute. Waiting {wait} s.")
        while chain.now() <= until:
            time.sleep(1)
    return sender.send(call)


def _report(session: Session, out: Output, scope: int, receipt: Receipt, text: str) -> None:
    state = Safety(session.deployment.ans.read("stateOf", scope))
    out.result({"task": scope or None, "state": state.name, "transaction": receipt.tx_hash}, text)
