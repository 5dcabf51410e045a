"""One summary for all the tasks of a job."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from vagusmaker.audit import Check, Verdict
from vagusmaker.audit.answers import AnswersCheck
from vagusmaker.chain.deployment import Deployment
from vagusmaker.chain.task import Task
from vagusmaker.errors import VagusError
from vagusmaker.evidence.store import Store
from vagusmaker_runner import Json
from vagusmaker_runner.summary import Grade, summarize

_ADDED = (
    *("steps", "undecided", "resolved", "votes", "dissenting_votes", "red_flags", "discarded_replies"),
    *(
        "left_out_answers",
        "left_out_dissents",
        "unsigned_turns",
        "bounty",
        "paid",
        "relay_pay",
        "refunded",
        "gas_used",
    ),
)
_WORST_FIRST = (Verdict.FAILED, Verdict.UNAVAILABLE, Verdict.PASSED)


def audit_job(
    task: Task, deployment: Deployment, store: Store, grade: Grade | None, answers: Path | None
) -> Json:
    """The task's own summary, with checks that also cover the tasks that it builds on or that `answers` names."""
    others, checked = set[int](), {}
    with suppress(VagusError):  # the task's own audit says if its spec is missing
        others.update(number for number in task.kind(store).earlier_tasks if number < task.id)
    if answers:
        check = AnswersCheck(task, store, deployment)
        checked = {"answers": check.summary(answers)}
        others |= check.tasks.keys() - {task.id}
    own = summarize(task, store, grade, deployment=deployment)
    earlier = [summarize(Task(deployment, number), store, deployment=deployment) for number in sorted(others)]
    job = job_summary([*earlier, own], task.id)
    is_ok = job["audit_ok"] and not (checked and checked["answers"]["fault"])
    shared = {"tasks": sorted(job["tasks"]), "rosters": job["rosters"], "checks": job["checks"]}
    return own | shared | {"audit_ok": is_ok} | checked


def job_summary(summaries: Sequence[Json], main: int) -> Json:
    """Counts are added up, and each check is as bad as in any task. The rest is that of the task `main`."""
    job = next(each for each in summaries if each["task"] == main) | {
        "tasks": [each["task"] for each in summaries],
        "rosters": [
            {"task": each["task"], "payer": each["payer"], "pool": each["pool"]} for each in summaries
        ],
    }
    if len(summaries) == 1:
        return job
    voters: dict[str, Json] = {}
    for voter in (voter for each in summaries for voter in each["voters"]):
        earlier = voters.get(voter["address"], {})
        counts = {key: voter[key] + earlier.get(key, 0) for key in ("right", "wrong", "pay", "red_flags")}
        voters[voter["address"]] = voter | counts
    rulings = [each["rulings"] for each in summaries if each["rulings"]]
    samples = {
        (sample["block"], sample["number"]): sample for each in summaries for sample in each["samples"]
    }
    return job | {
        **{key: _total([each[key] for each in summaries]) for key in _ADDED},
        "discard_reasons": dict(
            sum((Counter(each["discard_reasons"]) for each in summaries), Counter()).most_common()
        ),
        "simulated": any(each["simulated"] for each in summaries),
        "doubtful_tasks": [each["task"] for each in summaries if each["confirmed_by_absence"]],
        "voters": list(voters.values()),
        "rulings": {key: sum(each[key] for each in rulings) for key in ("steps", "overruled", "changed")}
        | {"unread": sorted({address for each in rulings for address in each["unread"]})},
        "samples": [samples[key] for key in sorted(samples)],
        "checks": {
            name.value: _worst(summaries, name)
            for name in Check
            if any(name in each["checks"] for each in summaries)
        },
        "audit_ok": all(each["audit_ok"] for each in summaries),
    }


def _total(counts: Sequence[int | None]) -> int | None:
    return None if None in counts else sum(filter(None, counts))


def _worst(summaries: Sequence[Json], name: str) -> Json:
    """Only the pooled tasks have the pool's checks."""
    checked = [each for each in summaries if name in each["checks"]]
    worst = min(checked, key=lambda each: _WORST_FIRST.index(each["checks"][name]["status"]))
    finding: Json = worst["checks"][name]
    if finding["status"] == Verdict.PASSED:
        where = (
            f"all {len(summaries):,}"
            if len(checked) == len(summaries)
            else f"{len(checked):,} of the {len(summaries):,}"
        )
        return finding | {"detail": f"in {where} tasks"}
    return finding | {"detail": f"in task {worst['task']}, {finding['detail']}"}
