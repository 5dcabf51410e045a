"""The design's guarantees hold after every action of a random run, and in the end everyone gets their money.

    VAGUSMAKER_ACTIONS=100000 VAGUSMAKER_SEED=7 pytest -s tests/contracts/test_guarantees.py

A run is a series of episodes on fresh contracts. `Twin` requires that the Python model accepts or refuses each
transaction as the contracts do, and ends in the same state. The checks here are on what the chain itself says.
"""

import os
import random
from collections import Counter, defaultdict
from types import SimpleNamespace

from tests.contracts.bench import GOVERNOR, GUARDIAN, ORACLE, STRANGER
from tests.contracts.twin import Twin
from tests.contracts.world import CHEATING, EVERYONE, HABITS, ODDS, NothingToDo, World
from vagusmaker.chain.deployment import SYSTEM
from vagusmaker.chain.errors import Reverted
from vagusmaker.chain.task import CANCEL_GRACE, MAX_GRACE_DELAY, Safety, Status
from vagusmaker.history import History
from vagusmaker.protocol.answers import NO_ANSWER
from vagusmaker.protocol.merkle import StepTree, leaf_of
from vagusmaker.protocol.reputation import START
from vagusmaker.protocol.rule import ONE

ACTIONS = int(os.environ.get("VAGUSMAKER_ACTIONS", 1500))
SEED = os.environ.get("VAGUSMAKER_SEED", "1")
EPISODE = 250
HISTORY = {"TaskCreated", "SeatFilled", "SeatVacated", "WeightsSet", "EpochAdvanced", "StepReopened"}
HISTORY |= {"VoteCast", "StepConcluded", "WindowSubmitted", "StepResolved", "Settled"}


class Witness(Twin):
    """Checks the guarantees after each transaction. One that reverts has changed nothing."""

    def __init__(self, anvil, contracts):
        super().__init__(anvil, contracts)
        # All of these are rebuilt from the logs alone.
        self.histories, self.trees = {}, defaultdict(StepTree)
        self.owed_by_logs, self.points, self.paid = Counter(), {}, Counter()
        self.states = defaultdict(lambda: Safety.SAFE)
        self.concluded = None
        self.compare()

    def transact(self, contract, function, args, sender, gas):
        before = self.found
        receipt = super().transact(contract, function, args, sender, gas)
        if contract is not self.token:
            events = receipt.decoded()
            self.check_logs(events)
            self.check_money(before, function, sender)
            self.check_seats(events)
            for task_id in self.watched:
                if ("task", task_id) in before:
                    self.check_task(task_id, before, function, sender)
            self.retire()
        return receipt

    def check_logs(self, events):
        for event in events:
            self.replay(event)
        # The logs alone rebuild every confirmed answer, payment, penalty and brake.
        for task_id in self.watched:
            assert self.trees[task_id].root == self.found["root", task_id]
            assert max(self.states[task_id], self.states[SYSTEM]) == self.found["safety", task_id]
        for account in self.accounts:
            assert self.owed_by_logs[account] == self.found["owed", account]
            assert self.points.get(account, START) == self.found["standing", account].points

    def replay(self, event):
        args = event.args
        match event.name:
            case "TaskCreated":
                self.histories[args.task_id] = History(
                    SimpleNamespace(rule=self.model.tasks[args.task_id].rule)
                )
            case "Paid":
                self.owed_by_logs[args.account] += args.amount
                self.paid[args.task_id] += args.amount
            case "TaskEnded":
                self.owed_by_logs[self.found["task", args.task_id].sponsor] += args.refund
            case "Claimed":
                self.owed_by_logs[args.account] -= args.amount
            case "ReputationUpdated" | "ReputationSlashed":
                self.points[args.voter] = args.points
            case "StepConcluded":
                self.concluded = event.tx_hash
            case "StateChanged":
                self.states[args.scope] = args.state
        if event.name in HISTORY:
            history, tree = self.histories[args.task_id], self.trees[args.task_id]
            history.apply(event)
            if event.name == "Settled":
                latest = history.latest
                steps = enumerate(latest.steps[: args.step - tree.size])
                tree.append(
                    leaf_of(step.answer, latest.question(index), latest.resolved) for index, step in steps
                )
                self.check_confirmations(
                    latest, self.model.tasks[args.task_id].rule, event.tx_hash != self.concluded
                )

    def check_confirmations(self, settlement, rule, before_deadline):
        # Each confirmed answer has its lead even if every missing turn had gone to its strongest rival.
        for step in [] if settlement.resolved else settlement.steps:
            if step.answer != NO_ANSWER:
                votes = Counter()
                for _, seat, turn in step.dissents:
                    votes[turn] += settlement.weights[seat]
                against = votes.total() - votes[b""]
                present = sum(settlement.weights[seat] for seat in settlement.signers)
                leader = step.rounds * present - votes.total()
                missing = (
                    step.rounds * (sum(settlement.weights) - present) + votes.pop(None, 0) + votes.pop(b"", 0)
                )
                margin = leader - max(votes.values(), default=0) - missing
                assert margin * ONE >= rule.lead * max(settlement.weights)
                # Before its deadline, a direct step meets k even if every outstanding turn had been a dissent.
                if not settlement.window and before_deadline and rule.k != ONE:
                    assert leader * ONE >= rule.k * against

    def check_money(self, before, function, sender):
        tasks = {task_id: self.found["task", task_id] for task_id in self.watched}
        owed = {account: self.found["owed", account] for account in self.accounts}
        # The escrow is the unspent bounties plus the unclaimed pay, to the unit.
        assert self.found["escrow"] == sum(task.unspent for task in tasks.values()) + sum(owed.values())
        for task_id, task in tasks.items():
            # A bounty is paid, refunded or unspent, and no step releases more than its share.
            assert self.paid[task_id] + task.refunded + task.unspent == task.terms.bounty
            assert self.paid[task_id] <= task.progress.step * (task.terms.bounty // task.terms.steps)
        # Only its owner's claim lowers what an account is owed, and no role is ever owed anything.
        lowered = [account for account in owed if owed[account] < before.get(("owed", account), 0)]
        assert lowered == ([sender] if function == "claim" else [])
        assert not any(owed.get(account) for account in (GOVERNOR, GUARDIAN, ORACLE, STRANGER))

    def check_seats(self, events):
        # Only a seat that signed or sent an illegal answer is red-flagged, and it loses that seat at once.
        for flagged in (event.args for event in events if event.name == "RedFlagged"):
            assert HABITS[flagged.voter] is CHEATING
            assert flagged.voter not in self.found["voters", flagged.task_id]
        # No seat weighs more than a third of the roster; three or fewer weigh the same.
        for task_id in self.watched:
            weights = [weight for weight in self.found["weights", task_id] if weight]
            assert 3 * max(weights) <= sum(weights) if len(weights) > 3 else len(set(weights)) <= 1

    def check_task(self, task_id, before, function, sender):
        old, new = before["task", task_id], self.found["task", task_id]
        was_safe = before["safety", task_id] == Safety.SAFE
        if new.progress.step != old.progress.step:
            # Steps only go forward: by votes while the task is safe, or by a person's answer to a split.
            by_votes = function in ("submitWindow", "vote", "conclude") and was_safe
            by_a_person = function == "resolve" and old.progress.status == Status.SPLIT
            assert new.progress.step > old.progress.step
            assert by_votes or (by_a_person and sender in (old.sponsor, GOVERNOR))
        if function == "close" and new != old and new.progress.status == Status.CANCELLED:
            # Nobody cuts the grace period short while a window could land.
            assert old.closes_at and (self.anvil.now >= old.closes_at or not old.progress.staffed)
        if new != old:
            # An ended task stays as it is. A stranger can only close a task that others have stopped.
            assert old.progress.status <= Status.SPLIT
            assert function == "close" or sender in (
                old.sponsor,
                old.relay,
                GOVERNOR,
                *before["voters", task_id],
            )
        if self.found["safety", task_id] < before["safety", task_id]:
            # Only a person ends a pause, and nothing ends a shutdown.
            assert function == "resume" and sender in (old.sponsor, GOVERNOR)
            assert before["safety", task_id] == Safety.DANGER
        if self.found["safety", task_id] == Safety.SHUTDOWN != before["safety", task_id]:
            # It takes the governor, or red flags against two voters, to shut a task down.
            assert sender == GOVERNOR or len(set(self.model.tasks[task_id].flagged)) >= 2

    def retire(self):
        """Stops reading all but the latest of the ended tasks."""
        for task_id in [each for each in self.watched if self.model.tasks[each].status.ended][:-1]:
            self.watched.remove(task_id)


def play(world, actions, counts):
    """Stops early if the system is shut down and nothing is left running."""
    while actions and (world.running() or world.model.safety(SYSTEM) != Safety.SHUTDOWN):
        [action] = world.rng.choices([*ODDS], ODDS.values())
        try:
            action(world)
            counts[action.__name__]["done"] += 1
        except Reverted as error:
            counts[action.__name__][error.name] += 1
        except NothingToDo:
            continue
        actions -= 1


def wind_up(world):
    """Whatever state things are in, the sponsors can get out, everyone can withdraw, and nothing is left."""
    twin, token = world.twin, world.twin.token
    for task in world.running():
        if not task.view.closes_at and world.model.safety(task.id) != Safety.SHUTDOWN:
            twin.manager.cancel(task.id, by=task.view.sponsor)
    twin.anvil.skip(CANCEL_GRACE + MAX_GRACE_DELAY)
    for task in world.running():
        twin.manager.close(task.id, by=STRANGER)
    for account in EVERYONE:
        if owed := twin.found["owed", account]:
            balance = token.balanceOf(account)
            twin.manager.claim(token.address, account, by=account)
            assert token.balanceOf(account) == balance + owed
    assert token.balanceOf(twin.manager.address) == 0


def test_the_guarantees_hold_whatever_happens(anvil, contracts):
    counts, seen, episodes = {action.__name__: Counter() for action in ODDS}, Counter(), 0
    while left := ACTIONS - sum(map(Counter.total, counts.values())):
        episodes += 1
        with anvil.undone():
            world = World(Witness(anvil, contracts), random.Random(f"{SEED} {episodes}"))
            try:
                play(world, min(left, EPISODE), counts)
                seen += world.model.seen
                wind_up(world)
            except Exception as error:
                error.add_note(f"In episode {episodes} of seed {SEED}.")
                raise

    print(f"\n{ACTIONS:,} actions in {episodes:,} episodes, seed {SEED}")
    for name, outcomes in counts.items():
        refusals = ", ".join(
            f"{error} {count:,}" for error, count in outcomes.most_common() if error != "done"
        )
        print(f"{name:<20}{outcomes['done']:>7,} done; refused: {refusals or 'none'}")
    for what, count in sorted(seen.items()):
        print(f"{what:<36}{count:>9,}")

    never_done = {name for name, outcomes in counts.items() if not outcomes["done"]}
    assert never_done >= {"forged_window", "pose_as_a_contract"}
    if "VAGUSMAKER_ACTIONS" not in os.environ and "VAGUSMAKER_SEED" not in os.environ:
        # The usual run must stay worth its time.
        assert never_done <= {"forged_window", "pose_as_a_contract", "old_vote", "old_window"}
        assert seen.keys() >= {"direct red flags", "relayed red flags", "tasks completed", "tasks failed"}
        assert seen.keys() >= {
            "last windows",
            "direct steps confirmed after their deadline",
        }
