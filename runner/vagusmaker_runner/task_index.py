"""Finding tasks on a deployment that may hold thousands, without a request for each."""

from typing import NamedTuple

from vagusmaker.chain.deployment import Deployment
from vagusmaker.chain.errors import ChainUnavailable, Refused
from vagusmaker.chain.events import Status, TaskCreated, TaskEnded

# So few are read one by one, which costs about as much as searching the logs.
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
    if len(numbers) > FEW_TASKS and _logs_are_cheaper(deployment, len(numbers)):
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


def _logs_are_cheaper(deployment: Deployment, tasks: int) -> bool:
    """Whether the endpoint serves the logs in fewer ranges than there are tasks. Some allow only ten blocks a range."""
    chain, first = deployment.chain, deployment.first_block
    last = first + max(chain.head() - first, 0) // tasks
    query = {"address": deployment.manager.address, "fromBlock": hex(first), "toBlock": hex(last)}
    try:
        chain.request("eth_getLogs", [query], attempts=3)
    except (Refused, ChainUnavailable):
        return False
    return True
