"""Finding tasks on a deployment that may hold thousands, without a request for each."""

from typing import NamedTuple

from vagusmaker.chain.deployment import Deployment
from vagusmaker.chain.events import Status, TaskCreated, TaskEnded

# So few are read one by one. Logs cost a request for each range of blocks, and some endpoints allow only ten blocks.
FEW_TASKS = 100


class Entry(NamedTuple):
    id: int
    sponsor: str
    token: str
    ended: bool


def index_tasks(deployment: Deployment) -> list[Entry]:
    """The deployment's own tasks, oldest first. If the endpoint loses logs, an ended one may be listed as unended."""
    manager = deployment.manager
    numbers = range(deployment.first_task, manager.read("taskCount") + 1)
    found: dict[int, Entry] = {}
    if len(numbers) > FEW_TASKS:
        for event in deployment.events_of(TaskCreated, TaskEnded):
            if isinstance(event, TaskCreated):
                found[event.task_id] = Entry(event.task_id, event.sponsor, event.terms.token, ended=False)
            elif event.task_id in found:
                found[event.task_id] = found[event.task_id]._replace(ended=True)

    def read(number: int) -> Entry:
        stored = manager.read("getTask", number)
        return Entry(number, stored.sponsor, stored.terms.token, Status(stored.progress.status).ended)

    return [found.get(number) or read(number) for number in numbers]


def unended_tasks(deployment: Deployment) -> list[int]:
    return [each.id for each in index_tasks(deployment) if not each.ended]
