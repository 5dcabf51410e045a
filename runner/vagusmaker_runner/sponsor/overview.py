"""The tasks of a deployment, and the facts that every report on a task starts with."""

from collections.abc import Iterator

from vagusmaker.chain.deployment import Deployment
from vagusmaker.chain.task import Task, TaskView
from vagusmaker.errors import VagusError
from vagusmaker_runner import Json


def all_tasks(deployment: Deployment) -> Iterator[Task]:
    return (Task(deployment, number + 1) for number in range(deployment.manager.read("taskCount")))


def overview(task: Task, view: TaskView) -> Json:
    """`step` is the next one to decide, and so the number decided."""
    return {
        "contract": task.deployment.manager.address,
        "task": task.id,
        "status": view.status.name.lower(),
        "state": view.safety.name,
        "step": view.step,
        "steps": task.terms.steps,
        "sponsor": task.sponsor,
        "relay": view.relay,
        "token": task.terms.token,
        "bounty": task.terms.bounty,
        "paid": task.terms.bounty - view.unspent - view.refunded,
        "unspent": view.unspent,
        "refunded": view.refunded,
    }


def logs_incomplete(task: Task) -> VagusError:
    return VagusError(f"{task.chain.label} left out some of the logs of task {task.id}; try another RPC URL")
