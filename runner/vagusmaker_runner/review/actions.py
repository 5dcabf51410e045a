"""What `review` does: list the undecided rows and a sample, and record a person's answers to them."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path

from vagusmaker.chain.rulings import (
    Place,
    Sample,
    announce_sample,
    measure,
    population_digest,
    read_rulings,
    read_samples,
    record_rulings,
)
from vagusmaker.chain.sender import Sender
from vagusmaker.evidence.embedded import EmbeddedStore
from vagusmaker.tables.writer import check_output
from vagusmaker.taskfile import load_task
from vagusmaker_runner import Json
from vagusmaker_runner.review.accuracy import population, voted_places
from vagusmaker_runner.review.sheet import Ruling, key_of, read_sheet, write_sheet
from vagusmaker_runner.rulings import rulings_contract
from vagusmaker_runner.run.answers import Answers, Entry
from vagusmaker_runner.run.decisions import LastRun, request_cid
from vagusmaker_runner.run.index import QuestionIndex
from vagusmaker_runner.run.stages import answers_to_review
from vagusmaker_runner.session import Session


class Review:
    """A task file's answers, under the voters and the rule of its last run in this home."""

    def __init__(self, session: Session, task_file: Path) -> None:
        self._session = session
        self._last = LastRun.load(session.home, task_file)
        self._task_file = task_file

    @cached_property
    def sender(self) -> Sender:
        """Its first use may ask for a password."""
        return self._session.sender("sponsor", self._session.key)

    def write(self, sheet: Path, size: int | None) -> Json:
        with self.answers() as answers:
            check_output(sheet, self._inputs)
            listed, counts = self.waiting(answers, size)
            kept = write_sheet(sheet, answers, listed.values(), self._inputs) if listed else None
        return {"out": str(sheet) if listed else None, "kept": kept and str(kept), **counts}

    def apply(self, sheet: Path) -> Json:
        return self.record(lambda answers: read_sheet(sheet, answers, self._is_unchanged))

    def waiting(self, answers: Answers, size: int | None) -> tuple[dict[str, Entry], Json]:
        """The entries that wait for a person, by key, and their counts.

        A sample that is not fully answered stays among them, and no other is drawn until it is.
        """
        session = self._session
        rows = population(answers.entries())
        sample = self._latest_sample(rows)
        is_open = sample and any(self._unanswered(sample))
        if size and not (is_open and sample and sample.size >= min(size, len(rows))):
            sample = announce_sample(rulings_contract(session), self.sender, session.store, rows, size)
        drawn = set(self._unanswered(sample)) if sample else set()
        listed: dict[str, Entry] = {}
        for entry in answers.entries():
            if entry.is_undecided or voted_places(entry) in drawn:
                listed.setdefault(key_of(entry), entry)
        return listed, {
            "undecided": len(listed) - len(drawn),
            "sampled": len(drawn),
            "sample": sample and sample.number,
        }

    def record(self, read: Callable[[Answers], list[Ruling]]) -> Json:
        """Put on chain the rulings that `read` finds for the job as it stands now, and say where that leaves it."""
        with self.answers() as answers:
            rulings = read(answers)
            places = {
                (outcome.task, outcome.step): answer
                for _, asked, answer in rulings
                for outcome in filter(None, (asked.decision.outcome, asked.decision.ruled))
            }
            record_rulings(rulings_contract(self._session), self.sender, places)
        with self.answers() as answers:
            answers.keep_gold()
            sample = self._latest_sample(population(answers.entries()))
            drawn = set(sample.rows if sample else ())
            voted: dict[Place, bytes] = {}
            undecided = 0
            for entry in answers.entries():
                undecided += entry.is_undecided
                if voted_places(entry) in drawn:
                    voted |= {
                        (o.task, o.step): o.answer for each in entry.asked if (o := each.decision.outcome)
                    }
        accuracy = sample and measure(sample, voted.__getitem__, self._rulings_in(sample).get)
        corrected = (
            each
            for each in rulings
            if (votes := each.asked.decision.outcome) and votes.answer not in (b"", each.answer)
        )
        return {
            "rulings": len(rulings),
            "corrected": sorted({each.row for each in corrected}),
            "undecided": undecided,
            "unanswered": len(list(self._unanswered(sample))) if sample else 0,
            "checked": accuracy.checked if accuracy else 0,
            "accuracy": accuracy and accuracy.accuracy,
            "accuracy_interval": accuracy and list(accuracy.interval),
        }

    @contextmanager
    def answers(self) -> Iterator[Answers]:
        session, last = self._session, self._last
        # Only the home's own store, since rows that were added after the run must not be published.
        with closing(EmbeddedStore(session.home.evidence)) as store, closing(QuestionIndex(session)) as index:
            file = load_task(self._task_file, store, last.limit, last.table)
            self._inputs, self._is_unchanged = file.inputs, request_cid(store, file.kind) == last.spec
            yield answers_to_review(file, index, last.standard)

    def _latest_sample(self, rows: list[tuple[Place, ...]]) -> Sample | None:
        """Of those that were drawn from exactly these rows."""
        session = self._session
        samples = read_samples(session.task(rows[0][0][0]), session.deployment, session.store) if rows else []
        digest = samples and population_digest(rows)
        return next((each for each in reversed(samples) if each.digest == digest and each.rows), None)

    def _rulings_in(self, sample: Sample) -> dict[Place, bytes]:
        session = self._session
        by_task = {task: read_rulings(session.task(task), session.deployment) for task in sample.tasks}
        return {(task, step): answer for task, steps in by_task.items() for step, answer in steps.items()}

    def _unanswered(self, sample: Sample) -> Iterator[tuple[Place, ...]]:
        ruled = self._rulings_in(sample)
        return (row for row in sample.rows if not all(place in ruled for place in row))
