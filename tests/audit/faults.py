"""Making an endpoint lie about one log, and a store about one block."""

from tests.support.shortcuts import read_logs
from vagusmaker.audit import Verdict
from vagusmaker.chain.abi import shipped_abi
from vagusmaker.evidence.store import EvidenceUnavailable, verify


def events_of(task):
    """The task's own logs, and those of reputation that name it."""
    names = ("ReputationUpdated", "ReputationSlashed")
    reputation = read_logs(task.chain, [task.deployment.reputation], 0, task.chain.head(), names=names)
    events = [*task.events(), *(event for event in reputation if event.args.task_id == task.id)]
    return sorted(events, key=lambda event: (event.block, event.index))


def find(task, name, which=0):
    return [event for event in events_of(task) if event.name == name][which]


def _is(log, event):
    return (int(log["blockNumber"], 16), int(log["logIndex"], 16)) == (event.block, event.index)


def drop(proxy, *events):
    proxy.rewrite_result(
        "eth_getLogs", lambda logs: [log for log in logs if not any(_is(log, e) for e in events)]
    )


def rewrite(proxy, event, change):
    """`change` takes and returns the bytes of the log's data."""

    def changed(log):
        return log | {"data": "0x" + change(bytes.fromhex(log["data"][2:])).hex()}

    proxy.rewrite_result(
        "eth_getLogs", lambda logs: [changed(log) if _is(log, event) else log for log in logs]
    )


def alter(proxy, event, **fields):
    """Give new values to some of the log's fields that are not indexed."""
    # The last is that of the current version.
    *_, kind = (kind for kind in shipped_abi().events.values() if kind.name == event.name)
    data = kind._data.encode([*event.args._replace(**fields)][kind.topic_count - 1 :])
    rewrite(proxy, event, lambda _: data)


def retopic(proxy, event, place, topic):
    """Give the log another name, which is topic 0, or another indexed field."""

    def changed(log):
        word = f"0x{int(topic, 16):064x}"
        return log | {"topics": [word if at == place else each for at, each in enumerate(log["topics"])]}

    proxy.rewrite_result(
        "eth_getLogs", lambda logs: [changed(log) if _is(log, event) else log for log in logs]
    )


def having(report, verdict):
    return {check.value for check, finding in report.checks.items() if finding.status is verdict}


def failed(report):
    return having(report, Verdict.FAILED)


def unavailable(report):
    return having(report, Verdict.UNAVAILABLE)


class Tampered:
    """A store with other bytes under one CID, or with None for them, nothing."""

    def __init__(self, store, cid, data):
        self._store, self._cid, self._data = store, cid, data

    def get(self, cid):
        if cid != self._cid:
            return self._store.get(cid)
        if self._data is None:
            raise EvidenceUnavailable(f"block {cid} is gone")
        verify(cid, self._data)
        return self._data
