"""What must hold after `open_network.py` has run its scenario. It adds to the network's checks and figures."""

import csv
from collections import Counter
from typing import TYPE_CHECKING

from vagusmaker.chain.events import Departure, SeatVacated, TaskCreated, TaskEnded
from vagusmaker.chain.pool import PooledTask

if TYPE_CHECKING:
    from open_network import Network

# What the scenario starts with: each node's stake and each sponsor's money, in whole tokens, and a table's rows.
STAKE = 1000
SPONSORS_MONEY = 1000
ROWS = 40


def parity(number: int) -> str:
    """The right answer for a row."""
    return ("even", "odd")[number % 2]


def check(network: "Network") -> None:
    states = [network.pool.state(number) for number in network.audits]
    slashed = sum((Counter(each.slashed) for each in states), Counter())
    check_jobs(network)
    check_faults(network, states, slashed)
    check_money(network, states, slashed)


def check_jobs(network: "Network") -> None:
    audits, tables = network.audits.values(), [job for job in network.jobs if job.is_table]
    network.checks["every audit passes from an empty home, with all the evidence"] = all(
        each.get("audit_ok") and each["checks"]["evidence"]["status"] == "passed" for each in audits
    )
    network.checks["every job ends, as one completed task"] = all(
        job.exit_codes[-1] == 0 for job in network.jobs
    ) and [each["status"] for each in audits] == ["completed"] * len(network.jobs)
    rows = [row for job in tables if job.answers.exists() for row in csv.DictReader(job.answers.open())]
    confirmed = [row for row in rows if row["status"] == "confirmed"]
    wrong = [each["wrong_steps"] for each in audits if "wrong_steps" in each]
    is_whole = len(rows) == ROWS * len(tables) and len(wrong) == len(network.jobs) - len(tables)
    wrong += [row["answer"] != parity(int(row["n"])) for row in confirmed]
    network.checks["no wrong answer is confirmed"] = is_whole and not any(wrong)

    open_tasks = most = 0
    for event in network.deployment.events_of(TaskCreated, TaskEnded):
        open_tasks += 1 if isinstance(event, TaskCreated) else -1
        most = max(most, open_tasks)
    network.checks["several jobs ran at a time"] = most >= min(len(network.sponsors), len(network.jobs))
    network.figures |= {
        "jobs": len(network.jobs),
        "most_tasks_at_once": most,
        **{name: sum(each[name] for each in audits) for name in ("steps", "votes", "undecided")},
        "wrong": sum(wrong),
    }


def check_faults(network: "Network", states: list[PooledTask], slashed: Counter[str]) -> None:
    lost = Counter((each.voter, each.reason) for each in network.deployment.events_of(SeatVacated))
    survivors = {node.address for node in network.honest if node not in network.killed}
    network.checks |= {
        "both killed nodes were replaced, and are out of the draws": all(
            lost[node.address, Departure.EVICTED] and network.pool.staker(node.address).away
            for node in network.killed
        ),
        "the cheat was slashed, and nobody else": list(slashed) == [network.cheat.address],
        "the random node lost seats": lost[network.guesser.address, Departure.LOW_REPUTATION] > 0,
        "no living honest node lost a seat": not any(voter in survivors for voter, _ in lost),
        "the killed relay went on with its task": network.jobs[0].exit_codes == [-9, 0]
        and network.jobs[0].result["tasks"] == [network.restarted.id]
        and network.figures["relay_killed_at_step"] < network.restarted.terms.steps,
    }
    names = {node.address: node.home.name for node in network.nodes}
    names |= {network.cheat.address: "cheat", network.guesser.address: "random"}
    network.figures["seats_lost"] = {
        f"{names[voter]}: {why.label}": n for (voter, why), n in sorted(lost.items())
    }
    network.figures["replacements"] = sum(each.replacements for each in states)


def check_money(network: "Network", states: list[PooledTask], slashed: Counter[str]) -> None:
    """Each person's balance against what the audits say it should be, to the unit."""
    pool, token, audits = network.pool, network.pool.token, network.audits
    due = Counter({node.address: STAKE * network.unit - slashed[node.address] for node in network.nodes})
    due.update({sponsor.address: SPONSORS_MONEY * network.unit for sponsor in network.sponsors})
    started_with = due.total() + slashed.total()
    for state in states:
        audit = audits[state.id]
        due[state.payer] += audit["refunded"] + audit["relay_pay"] - audit["bounty"] - state.fee
        due.update({voter["address"]: voter["pay"] for voter in audit["voters"]})

    parts = network.nodes + network.sponsors
    in_pool = {part.address: pool.staker(part.address).stake + pool.owed(part.address) for part in parts}
    has = {
        part.address: token.balance(part.address) + network.unclaimed(part) + in_pool[part.address]
        for part in parts
    }
    fees = sum(state.fee for state in states)
    network.checks |= {
        "everyone has what the audits say": has == dict(due),
        "fees and slashes are all that is gone": started_with - due.total()
        == pool.burned()
        == fees + slashed.total(),
        "the contracts hold just what they owe": token.balance(pool.address)
        == sum(in_pool.values()) + pool.burned()
        and token.balance(network.deployment.manager.address) == sum(map(network.unclaimed, parts)),
        "no stake is still bound": not any(pool.staker(node.address).seats for node in network.nodes),
    }
    paid = sum(each["paid"] for each in audits.values())
    network.figures |= {
        "paid": token.show(paid),
        "fees": token.show(fees),
        "slashed": token.show(slashed.total()),
    }
