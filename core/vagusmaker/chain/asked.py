"""A contract has no evidence store, so it logs the spec of the task that it funds. See `IPoolConsumer.sol`."""

from hashlib import sha256

from vagusmaker.chain.artifacts import Artifact
from vagusmaker.chain.contract import Contract
from vagusmaker.chain.logs import LogCursor
from vagusmaker.chain.task import Task
from vagusmaker.evidence.store import Store, from_digest

_ASKED = {
    "type": "event",
    "name": "Asked",
    "inputs": [
        {"name": "taskId", "type": "uint256", "indexed": True},
        {"name": "spec", "type": "bytes", "indexed": False},
    ],
}


def keep_logged_spec(task: Task, store: Store) -> None:
    """Put the task's spec in the store, if whoever paid for the task logged it."""
    asker = Contract(task.chain, Artifact("IPoolConsumer", [_ASKED], b"", b"", {}), task.sponsor)
    for event in LogCursor(task.chain, [asker], task.created_block, topic1=task.id).poll(task.created_block):
        if sha256(event.args.spec).digest() == task.terms.spec:
            store.put([(from_digest(task.terms.spec), event.args.spec)])
