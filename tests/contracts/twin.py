"""A bench that gives each transaction to the contracts and to the Python model, and fails if they differ."""

import re
from functools import lru_cache

from tests.contracts.bench import GOVERNOR, Bench
from tests.contracts.model import Model
from vagusmaker.chain.deployment import NOBODY
from vagusmaker.chain.errors import Reverted
from vagusmaker.protocol.answers import NO_ANSWER

# The Python protocol has one error for all of these.
INVALID_WINDOW = {
    "BadDissent",
    "BadRivals",
    "BadRounds",
    "IllegalAnswerInWindow",
    "MalformedWindow",
    "StepNotSplit",
    "UnreadRecords",
    "WindowPastSplit",
    "WrongTally",
}


class Twin(Bench):
    def __init__(self, anvil, contracts):
        super().__init__(anvil, contracts)
        self.model = Model(self)
        # The tasks and accounts that are compared after each transaction.
        self.watched = []
        self.accounts = {GOVERNOR: None}
        self._request = lru_cache(maxsize=4)(self._encode)
        self._result = lru_cache(maxsize=1024)(lambda read, data: read[0].result(read[1], read[2:], data))

    def view(self, task_id):
        return self.model.tasks[task_id]

    def next_state(self, task_id, word):
        task = self.model.tasks[task_id]
        return task.rules.next_state(task.step, task.state, word) or NO_ANSWER

    def transact(self, contract, function, args, sender, gas):
        if contract is self.token:
            return super().transact(contract, function, args, sender, gas)
        expected = None
        try:
            getattr(self.model, re.sub("(?=[A-Z])", "_", function).lower())(sender, *args)
        except Reverted as error:
            expected = error.name
        try:
            receipt = super().transact(contract, function, args, sender, gas)
        except Reverted as error:
            found = (
                "InvalidWindow"
                if error.name in {*INVALID_WINDOW, "BadQuestions", "CannotBeLast"}
                else error.name
            )
            assert found == expected, f"{function}{args}: {error}, but Python expects {expected or 'success'}"
            raise
        assert not expected, f"{function}{args} succeeded, but Python expects {expected}"
        if function == "createTask":
            self.watched.append(len(self.model.tasks))
        self.accounts[sender] = None
        self.compare()
        return receipt

    def compare(self):
        """Reads all that is watched, checks it against the model, and keeps it in `found`."""
        tasks = [self.model.tasks[task_id] for task_id in self.watched]
        self.accounts |= dict.fromkeys(voter for task in tasks for voter in task.voters if voter)
        reads, request = self._request(tuple(self.watched), tuple(self.accounts))
        [results] = self.reader.abi.function("read", 2).outputs.unpack(
            self.anvil.call(self.reader.address, request)
        )
        self.found = {
            key: self._result(read, data) for (key, read), data in zip(reads.items(), results, strict=True)
        }
        for task in tasks:
            self._compare_task(task)
        for account in self.accounts:
            assert self.found["owed", account] == self.model.claimable[account]
            assert self.found["standing", account][:5] == self.model.standings[account]

    def _compare_task(self, task):
        stored = self.found["task", task.id]
        for name in ("status", "step", "epoch", "attempt"):
            assert getattr(stored.progress, name) == getattr(task, name), name
        for name in (
            "state",
            "unspent",
            "refunded",
            "moved_at",
            "closes_at",
            "sponsor",
            "terms",
            "terms_hash",
        ):
            assert getattr(stored, name) == getattr(task, name), name
        assert (stored.relay, stored.progress.direct) == (task.relay or NOBODY, task.relay is None)
        assert list(self.found["voters", task.id]) == [voter or NOBODY for voter in task.voters]
        assert list(self.found["weights", task.id]) == task.weights
        assert self.found["root", task.id] == task.tree.root
        assert self.found["red flags", task.id][:2] == (len(task.flagged), len(set(task.flagged)))
        assert self.found["phase", task.id] == self.model.phase(task)
        assert self.found["grace", task.id] == self.model.grace_ends_at(task)
        assert self.found["due", task.id] == self.model.due_at(task)
        assert self.found["safety", task.id] == self.model.safety(task.id)

    def _encode(self, task_ids, accounts):
        reads = {"escrow": (self.token, "balanceOf", self.manager.address)}
        for task_id in task_ids:
            reads["task", task_id] = self.manager, "getTask", task_id
            reads["voters", task_id] = self.manager, "votersOf", task_id
            reads["weights", task_id] = self.manager, "weightsOf", task_id
            reads["root", task_id] = self.record, "rootOf", task_id
            reads["red flags", task_id] = self.reflex, "damageOf", task_id
            reads["safety", task_id] = self.ans, "stateOf", task_id
            reads["phase", task_id] = self.manager, "phaseOf", task_id
            reads["grace", task_id] = self.manager, "graceEndsAt", task_id
            reads["due", task_id] = self.direct, "dueAt", task_id
        for account in accounts:
            reads["owed", account] = self.manager, "claimable", self.token.address, account
            reads["standing", account] = self.reputation, "standingOf", account
        targets = [contract.address for contract, *_ in reads.values()]
        calls = [contract.calldata(*call) for contract, *call in reads.values()]
        return reads, self.reader.calldata("read", targets, calls)
