"""What each page shows, as JSON. Amounts go as text, since a browser's numbers would round them."""

import re
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from functools import lru_cache
from typing import NamedTuple

from vagusmaker.audit.step import explain_step
from vagusmaker.chain.connection import Chain, from_hex
from vagusmaker.chain.deployment import Deployment
from vagusmaker.errors import BadInput, VagusError
from vagusmaker.evidence.embedded import EmbeddedStore
from vagusmaker.evidence.store import EvidenceInvalid, EvidenceUnavailable
from vagusmaker.kinds.base import Kind, Pass, Question, is_simulated_model
from vagusmaker.kinds.shipped import OpenAnswers
from vagusmaker_agents.models.prices import dollars
from vagusmaker_cli.explorer import timeline
from vagusmaker_cli.explorer.index import Index
from vagusmaker_cli.explorer.jobs import Job, Jobs, RecordedFile, RuledTable
from vagusmaker_cli.explorer.pool import pool_page
from vagusmaker_cli.explorer.safety import (
    SafetyReport,
    awaits_voters,
    choice,
    is_held_up,
    notice,
    why_it_ended,
)
from vagusmaker_cli.explorer.steps import TaskRows
from vagusmaker_cli.explorer.tasks import PatientStore, TaskReport, roster
from vagusmaker_runner import Json
from vagusmaker_runner.deployments import lineage
from vagusmaker_runner.job_record import JobNote
from vagusmaker_runner.row_table import RowTable, Search
from vagusmaker_runner.session import Session

JOBS_PER_PAGE = 20
ROWS_PER_PAGE = 25
EVENTS_PER_PAGE = 12
# A list shows how a long text begins.
LISTED_CHARACTERS = 300
# How long a request may read a task's steps before it answers with what it has. The page then asks again.
SLICE_SECONDS = 0.15
# An open task that has not moved for this long, or for its stall time, is called idle.
IDLE_SECONDS = 300
# The page retries by itself, so an outage should be reported to it quickly.
ATTEMPTS = 4
TIMEOUT_SECONDS = 30


class Subject(NamedTuple):
    """What a page is about: a whole job, or one task, which may be part of a job."""

    reports: list[TaskReport]
    job: Job | None
    is_whole_job: bool

    @property
    def recorded(self) -> RecordedFile | None:
        return self.job.recorded if self.job and self.is_whole_job else None


class Pages:
    """Safe to share between threads. The chain's URL may hold a key, so no result includes it.

    An `address` is `tasks/NUMBER` or `jobs/KEY`.
    """

    def __init__(self, session: Session) -> None:
        self._session = session
        self._chain = session.chain
        self._store = PatientStore(EmbeddedStore(session.home.evidence), session.store)
        self._indexes = {each: Index(each) for each in lineage(session.deployment)}
        self._lock = threading.Lock()
        self._forget()

    def _forget(self) -> None:
        self._safety = {each: SafetyReport(self._session, index) for each, index in self._indexes.items()}
        self._report = lru_cache(maxsize=1024)(self._new_report)
        self._created = lru_cache(maxsize=None)(lambda task: self._session.task(task).created_hash)
        self._jobs = Jobs(
            self._session.home, lambda task, created: task <= self._count and self._created(task) == created
        )
        # A table that has gained steps needs its rulings again.
        self._ruled = lru_cache(maxsize=8)(lambda table, _steps: RuledTable(table))
        self._task_rows = lru_cache(maxsize=8)(lambda task, kind: TaskRows(task, kind, self._store))

    def read_ahead(self) -> None:
        """So that the first request need not read the chain from its start. That request reports any error."""
        with self._lock, suppress(VagusError):
            self._update()

    def jobs(self, number: int) -> Json:
        """A task that is in no job of this home is listed by itself."""
        with self._lock:
            head, deadline = self._update(), time.monotonic() + SLICE_SECONDS
            jobs = self._jobs.by_key.values()
            lone = set(range(1, self._count + 1)).difference(*(job.passes + job.earlier for job in jobs))
            listed = [(job.passes[-1], f"jobs/{job.key}") for job in jobs] + [
                (task, f"tasks/{task}") for task in lone
            ]
            pages = max(-(-len(listed) // JOBS_PER_PAGE), 1)
            if not 1 <= number <= pages:
                raise BadInput(f"there is no page {number} of jobs")
            shown = sorted(listed, reverse=True)[(number - 1) * JOBS_PER_PAGE :][:JOBS_PER_PAGE]
            subjects = [self._subject(address) for _, address in shown]
            summaries = [self._summary(subject, head, deadline) for subject in subjects]
            homes = {
                task: self._indexes[self._session.deployment.task_home(task)]
                for task in range(self._count, 0, -1)
            }
            held_up = [self._report(task) for task, index in homes.items() if is_held_up(index, task)]
            waiting = self._waiting(held_up, list(jobs), with_commands=False)
            where = self._where(self._session.deployment, head)
        summaries = list(map(self._with_recorded_rows, subjects, summaries))
        return {
            "chain": where,
            "jobs": [each | {"prompt": _start_of(each["prompt"] or "")} for each in summaries],
            "pages": pages,
            "waiting": waiting,
            "reading": any(each["tally"]["reading"] for each in summaries),
        }

    def job(self, address: str, events: int) -> Json:
        """With so many pages of its timeline."""
        with self._lock:
            head, subject = self._update(), self._subject(address)
            reports, job, last = subject.reports, subject.job, subject.reports[-1]
            summary = self._summary(subject, head, time.monotonic() + SLICE_SECONDS)
            happened = timeline.entries(reports)
            jobs = [job] if job and job.passes[-1] == last.id else []
            page: Json = {
                "chain": self._where(last.task.deployment, head),
                "job": summary | self._relatives(subject),
                "waiting": self._waiting(reports, jobs, with_commands=True),
                "timeline": [
                    timeline.describe(each, self._safety[each.report.task.deployment])
                    for each in happened[: events * EVENTS_PER_PAGE]
                ],
                "events": len(happened),
                "tone": self._safety[last.task.deployment].tone(last.id, last.task.created_block, head),
                "roster": roster(reports),
                "reading": any(each["tally"]["reading"] for each in summary["passes"]),
                # It changes whenever a row or a step may have.
                "version": [
                    subject.recorded and subject.recorded.version,
                    *((each.scope.step, len(each.ruled)) for each in reports),
                ],
            }
        page["job"] = self._with_recorded_rows(subject, page["job"])
        page["waiting"] += self._to_review(subject, page["job"])
        return page

    def rows(self, address: str, search: Search, number: int) -> Json:
        with self._table(address) as (table, about):
            found, rows = table.find(search, max(number - 1, 0) * ROWS_PER_PAGE, ROWS_PER_PAGE)
            return about | {
                "tally": table.tally()._asdict(),
                "found": found,
                "pages": max(-(-found // ROWS_PER_PAGE), 1),
                "rows": [
                    row._asdict()
                    | {
                        "cells": [_start_of(cell, search.text) for cell in row.cells],
                        "answers": [_start_of(answer, search.text) for answer in row.answers],
                        "note": _start_of(row.note),
                    }
                    for row in rows
                ],
            }

    def row(self, address: str, number: int, search: Search, page: int) -> Json:
        """With one page of its questions."""
        with self._table(address) as (table, about):
            row = table.row(number) if table.layout.unit == "row" else None
            if not row:
                if about["reading"]:
                    return about
                raise BadInput(f"this table has no row {number:,}")
            asked, skip = table.question_count(number), max(page - 1, 0) * ROWS_PER_PAGE
            return about | {
                "row": row._asdict() | table.neighbours(search, number),
                "asked": asked,
                "pages": max(-(-asked // ROWS_PER_PAGE), 1),
                "questions": [
                    each._asdict() | {"number": place, "answer": each.answer, "status": each.status}
                    for place, each in enumerate(table.questions(number, skip, ROWS_PER_PAGE), skip + 1)
                ],
            }

    def step(self, task_id: int, step: int) -> Json:
        with self._lock:
            self._update()
            report = self._report(task_id)
        # Without the lock, so that a slow gateway holds up nothing else.
        page = asdict(explain_step(report.task, self._store, step, deployment=self._session.deployment))
        for poll in page["polls"]:
            for seat in poll["seats"]:
                seat["penalty"] = report.scope.penalties.get((poll["transaction"], seat["voter"]))
        drawing: Json = {"row": []}
        with suppress(EvidenceUnavailable, EvidenceInvalid):
            drawing = report.kind.explorer_drawing(Question(step, from_hex(page["state"])))
        return page | drawing | {"place": report.place(step)}

    def disputed(self, task_id: int, after: int) -> Json:
        with self._lock:
            self._update()
        return {"step": self._report(task_id).next_disputed(after)}

    def pool(self, number: int) -> Json:
        with self._lock:
            head, latest = self._update(), self._session.deployment
            page, deadline = pool_page(self._indexes[latest], number), time.monotonic() + SLICE_SECONDS
            for task in page["tasks"]:
                task["job"] = self._summary(self._subject(f"tasks/{task['id']}"), head, deadline)
            return {"chain": self._where(latest, head), "pool": page}

    def words(self, error: VagusError) -> str:
        return str(error).replace(self._chain.label, "the RPC URL")

    @property
    def _count(self) -> int:
        return self._indexes[self._session.deployment].task_count

    def _update(self) -> int:
        self._session.follow_successor()
        if self._session.deployment not in self._indexes:
            self._indexes = {each: Index(each) for each in lineage(self._session.deployment)}
            self._forget()
        for index in self._indexes.values():
            index.update(self._forget)
        self._jobs.update()
        return self._chain.head()

    def _new_report(self, task_id: int) -> TaskReport:
        task = self._session.task(task_id)
        home = task.deployment.manager.address
        same_task = [
            index for each, index in self._indexes.items() if each.task_home(task_id).manager.address == home
        ]
        rulings = [index.rulings[task_id] for index in same_task]
        return TaskReport(task, self._indexes[task.deployment], rulings, self._store)

    def _subject(self, address: str) -> Subject:
        sort, _, key = address.partition("/")
        if sort == "tasks":
            return Subject([self._report(int(key))], self._jobs.of_task(int(key)), False)
        if not (job := self._jobs.by_key.get(key)):
            raise BadInput(
                "this home has no such job on this chain; start the explorer with the --home that ran it"
            )
        return Subject(list(map(self._report, job.passes)), job, True)

    @contextmanager
    def _table(self, address: str) -> Iterator[tuple[RowTable, Json]]:
        """A job's recorded table, or else that of the task, which is read without the lock."""
        with self._lock:
            self._update()
            subject = self._subject(address)
        last = subject.reports[-1]
        about = {
            "task": last.id,
            "reading": False,
            "is_one_pass": subject.is_whole_job and not subject.recorded,
        }
        if subject.recorded:
            with self._jobs.table(subject.recorded).with_rulings(subject.reports) as table:
                yield table, about | table.layout._asdict()
            return
        rows = self._task_rows(last.task, last.kind)
        with rows.lock:
            about["reading"] = not rows.read(last.scope.step, time.monotonic() + SLICE_SECONDS)
            with self._ruled(rows.table, rows.steps).with_rulings([last]) as table:
                yield table, about | table.layout._asdict()

    def _where(self, deployment: Deployment, head: int) -> Json:
        return {
            "id": self._chain.chain_id,
            "devnet": self._chain.is_devnet,
            "block": head,
            "contract": deployment.manager.address,
            "has_pool": bool(self._indexes[self._session.deployment].pool),
        }

    def _summary(self, subject: Subject, head: int, deadline: float) -> Json:
        reports, job, last = subject.reports, subject.job, subject.reports[-1]
        passes = [each.overview(head, deadline) for each in reports]
        note = job.note if job and job.passes[-1] == last.id else None
        state, why = self._state(subject, note, passes[-1]["state"], head)
        usage = job.note.usage if job and subject.is_whole_job else {}
        costs = [each.dollars for each in usage.values() if each.dollars is not None]
        models = max((each["models"] for each in passes), key=len)
        is_job = job and subject.is_whole_job and last.has_table
        return {
            "id": last.id,
            "address": f"jobs/{job.key}" if job and is_job else f"tasks/{last.id}",
            "name": job.name if job and subject.is_whole_job else self._jobs.names.get(last.id),
            "about": None if is_job and last.kind.table_origin else passes[-1]["about"],
            "prompt": _prompt(last.kind),
            "has_table": last.has_table,
            # Whether a later pass took up what this one left undecided.
            "is_passed_on": not subject.is_whole_job
            and (last.kind.job_pass is Pass.PANEL or bool(job and not note)),
            "state": state,
            "why": why,
            "tally": passes[-1]["tally"],
            "has_new_rulings": False,
            "red_flags": sum(voter.red_flags for each in reports for voter in each.scope.voters.values()),
            "models": models,
            "simulated": any(map(is_simulated_model, models)),
            "paid": last.amount(sum(each.scope.pay.total() for each in reports)),
            "calls": sum(each.calls for each in usage.values()) if usage else None,
            "tokens": sum(each.tokens for each in usage.values()),
            "dollars": dollars(sum(costs[1:], costs[0])) if costs else None,
            "passes": passes,
        }

    def _with_recorded_rows(self, subject: Subject, summary: Json) -> Json:
        """Call it without the lock: it waits while the table is searched, or copied for its first new ruling."""
        if not subject.recorded:
            return summary
        with self._jobs.table(subject.recorded).with_rulings(subject.reports) as table:
            statuses, state = table.tally().statuses, summary["state"]
            return summary | {
                "tally": {"unit": "row", "statuses": statuses, "reading": False},
                "has_new_rulings": table.has_new_rulings,
                "state": "stopped" if state == "completed" and statuses.get("pending") else state,
            }

    def _state(
        self, subject: Subject, note: JobNote | None, on_chain: str, head: int
    ) -> tuple[str, str | None]:
        """And why. `note` is that of the run whose latest task is the subject's."""
        last = subject.reports[-1]
        view = last.view(head)
        why = why_it_ended(last, view.status)
        is_unsettled = on_chain == "open" or (on_chain == "completed" and subject.is_whole_job)
        if note and note.is_running and is_unsettled:
            return "running", why
        # Undecided rows are counted afresh, since a person may have decided them after the run.
        if (
            note
            and subject.is_whole_job
            and note.outcome == "failed"
            and "max_undecided" not in str(note.reason)
        ):
            return "failed", why or note.reason
        if (note and note.outcome in (None, "paused") and is_unsettled) or (
            on_chain == "open" and awaits_voters(last.scope)
        ):
            return "stopped", why
        idle = self._chain.now() - view.moved_at if on_chain == "open" else 0
        if idle >= max(min(IDLE_SECONDS, last.task.terms.stall_time), 60):
            return (
                "idle",
                f"No step has settled for {idle // 60:,} min. If its voters have stopped, start them again.",
            )
        return on_chain, why

    def _relatives(self, subject: Subject) -> Json:
        """The job that a task is part of, and the other tasks that the page links to."""
        job, last = subject.job, subject.reports[-1]
        if job and subject.is_whole_job:
            return {"whole": None, "others": job.earlier}
        whole = f"jobs/{job.key}" if job and last.has_table else None
        others = job.earlier + job.passes if job else last.kind.earlier_tasks
        return {
            "whole": whole,
            "others": sorted(task for task in set(others) - {last.id} if task <= self._count),
        }

    def _waiting(self, reports: Sequence[TaskReport], jobs: Sequence[Job], with_commands: bool) -> list[Json]:
        items = [
            item
            for each, safety in self._safety.items()
            for item in safety.waiting(
                [report for report in reports if report.task.deployment is each], with_commands
            )
        ]
        at_work = {task for job in jobs if job.note.is_running for task in job.note.latest}
        items = [item for item in items if not (item.get("awaits_voters") and item["task"] in at_work)]
        for job in jobs:
            note, task = job.note, job.passes[-1]
            # What the chain says of a task is newer than what its run said.
            is_explained = any(item["task"] == task for item in items) and "--max-" not in (note.reason or "")
            if note.outcome in (None, "paused") and not (note.is_running or is_explained):
                stopped = notice(
                    task, f"The run of {job.name} has stopped", note.reason or "Its process was ended."
                )
                address = f"jobs/{job.key}" if self._report(task).has_table else stopped["address"]
                items.append(
                    stopped | {"address": address, "then": "To go on, give the same run command again."}
                )
        return items

    def _to_review(self, subject: Subject, summary: Json) -> Iterator[Json]:
        job, undecided = subject.job, summary["tally"]["statuses"].get("undecided")
        if job and subject.recorded and undecided:
            review = choice("Decide them yourself", self._session.command("review", job.note.file, "--web"))
            title = f"{undecided:,} row{' is' if undecided == 1 else 's are'} undecided"
            item = notice(None, title, "No answer got far enough ahead of the others.", review)
            yield item | {"address": f"jobs/{job.key}/rows?status=undecided"}
        if summary["has_new_rulings"] and summary["state"] != "running":
            fix = "Give the same run command again to bring it up to date. That asks only what is new."
            yield notice(None, "The output file lacks the latest rulings", fix)


def for_browser(session: Session, has_rpc: bool, contract: str | None) -> Session:
    """The same home and chain, with shorter time-outs. Its commands leave out a URL that may hold a key."""
    chain = Chain(session.chain.url, timeout=TIMEOUT_SECONDS, attempts=ATTEMPTS)
    is_plain = re.fullmatch(r"http://(127\.0\.0\.1|localhost):[0-9]+/?", chain.url)
    return Session(
        session.home, chain, session.store, (chain.url if is_plain else "URL") if has_rpc else None, contract
    )


def _prompt(kind: Kind) -> str | None:
    prompt = None if isinstance(kind, OpenAnswers) else kind.spec().get("prompt")
    return prompt if isinstance(prompt, str) else None


def _start_of(text: str, sought: str = "") -> str:
    """Or the part around what was sought, if that comes later."""
    at = text.casefold().find(sought.strip().casefold())
    start = at - 30 if at > 80 else 0
    return (
        "…" * bool(start)
        + text[start : start + LISTED_CHARACTERS]
        + "…" * (len(text) > start + LISTED_CHARACTERS)
    )
