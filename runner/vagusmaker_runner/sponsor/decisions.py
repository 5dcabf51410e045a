"""What a person decides about a task: the answer to a split step, another vote on it, or the task's end."""

from vagusmaker.chain.errors import Reverted
from vagusmaker.chain.task import Safety, Status, Task, TaskView
from vagusmaker.errors import BadInput
from vagusmaker.kinds.shipped import OpenAnswers
from vagusmaker_agents.submission import keep_checkpoint
from vagusmaker_runner import Json
from vagusmaker_runner.safety.pauses import resume_command
from vagusmaker_runner.session import Session
from vagusmaker_runner.sponsor.answers import best_kind, read_answer
from vagusmaker_runner.sponsor.details import refund_commands
from vagusmaker_runner.transactions import deciding_call, explain, follow_up, send, wrong_status


def resolve(session: Session, task: Task, text: str, step: int | None) -> Json:
    view = _require_split(session, task, step)
    kind, why = best_kind(task, session.store)
    if kind is None:
        raise BadInput(f"an answer to task {task.id} cannot be read without its kind and spec: {why}")
    if isinstance(kind, OpenAnswers):
        session.say("The task's spec is not in this home, so the answer is recorded exactly as typed.")
    answer = read_answer(kind, task.question(kind, view.step, view.state), text)
    receipt = send(session, deciding_call(session, task, "resolve", view.step, answer))
    with follow_up(f"step {view.step:,} of task {task.id} was resolved"):
        keep_checkpoint(task, receipt, session.store)
    return _outcome(session, task, step=view.step, answer=kind.show(answer), transaction=receipt.tx_hash)


def reopen(session: Session, task: Task, step: int | None) -> Json:
    step = _require_split(session, task, step).step
    receipt = send(session, deciding_call(session, task, "reopen", step))
    return _outcome(session, task, step=step, transaction=receipt.tx_hash)


def cancel(session: Session, task: Task) -> Json:
    receipt = send(session, deciding_call(session, task, "cancel"))
    view = task.view()
    commands = [*refund_commands(session, task, view, session.chain.now()).values()]
    return {"task": task.id, "closes_at": view.closes_at, "transaction": receipt.tx_hash, "next": commands}


def _require_split(session: Session, task: Task, step: int | None) -> TaskView:
    """This repeats the contract's checks, since --calldata does not run them."""
    view = task.view()
    if view.status is not Status.SPLIT:
        raise wrong_status(view.status)
    if step not in (None, view.step):
        raise explain(session, Reverted("WrongStep", (view.step,)))
    return view


def _outcome(session: Session, task: Task, **facts: object) -> Json:
    view = task.view()
    paused = view.safety is Safety.DANGER and not view.status.ended
    commands = [resume_command(session, task.id)] if paused else []
    return {"task": task.id, **facts, "status": view.status.name.lower(), "next": commands}
