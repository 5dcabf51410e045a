"""A contract has no evidence store, so it has the pool log the spec of the task that it posts."""

from vagusmaker.chain.pool import Pool
from vagusmaker.chain.task import Task
from vagusmaker.evidence.store import Store, from_digest


def keep_logged_spec(task: Task, store: Store) -> None:
    """Put the task's spec in the store, if the pool logged it."""
    if (pool := Pool.of(task)) and (spec := pool.state(task.id, task.created_block).spec):
        store.put([(from_digest(task.terms.spec), spec)])
