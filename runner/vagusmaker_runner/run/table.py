"""A table as a job: its rows' answers, and passes that ask only what is still open."""

from collections.abc import Iterator, Sequence
from contextlib import closing

from vagusmaker.answers.types import Value
from vagusmaker.chain.task import Task
from vagusmaker.evidence.store import Store
from vagusmaker.kinds.base import Pass, Question
from vagusmaker.kinds.rows import Rows
from vagusmaker.protocol.answers import to_word
from vagusmaker.tables.answers import RowResult, answer_columns, output_header
from vagusmaker_runner.run.answers import Answers, Asked, Census, Entry, Row, rivals, row_result
from vagusmaker_runner.run.decisions import Decision, Standard
from vagusmaker_runner.run.index import QuestionIndex
from vagusmaker_runner.run.job import Job
from vagusmaker_runner.run.seen import Seen
from vagusmaker_runner.run.work import Worked


class TableAnswers(Answers):
    kind: Rows

    def __init__(self, kind: Rows, index: QuestionIndex, standard: Standard) -> None:
        self.kind, self._index, self._standard = kind, index, standard
        origin = kind.table_origin
        self.prompt_columns, self.answer_columns = origin.columns, answer_columns(kind.form.names)
        self.header, self.style = output_header(origin.file.columns, self.answer_columns), origin.file.style

    def rows(self) -> Iterator[Row]:
        return self._counted(self._rows())

    def _rows(self) -> Iterator[Row]:
        fields, asked = len(self.kind.form.names), self._asked()
        for number, (step, cells) in enumerate(self.kind.table_origin.rows(), 1):
            if step is None:
                yield Row(number, cells, [None] * fields, RowResult("skipped"))
                continue
            yield self._row(number, cells, [next(asked) for _ in range(fields)])

    def _row(self, number: int, cells: Sequence[Value], asked: Sequence[Asked]) -> Row:
        values = [
            each.field.value(answer) if each.field and (answer := each.decision.answer) else None
            for each in asked
        ]
        return Row(number, cells, values, row_result(self.kind, asked), asked)

    def entries(self) -> Iterator[Entry]:
        positions = list(map(self.kind.table_origin.file.position, self.prompt_columns))
        for row in self._rows():
            if row.asked:
                yield Entry(row.number, [str(row.cells[at]) for at in positions], row.asked)

    def keep_gold(self) -> None:
        bare = self.kind.with_prompt_lessons([])
        ruled = [
            (step, each.decision.ruling) for step, each in enumerate(self._asked()) if each.decision.ruling
        ]
        self._index.keep_gold(
            (bare.question_hash(Question(step, bare.start())), answer) for step, answer in ruled
        )

    def open_part(self, job_pass: Pass, census: Census) -> Rows:
        """The task that asks, once each, the questions that need this pass."""
        kind, initial = self.kind, None
        with closing(Seen()) as seen:
            if kind.independent:
                steps = (
                    (step, rivals(kind, each) if job_pass is Pass.SECOND_LOOK else "")
                    for step, each in enumerate(self._asked())
                    if each.decision.needs is job_pass and seen.is_new(each.hash)
                )
            else:
                for each in self._asked():
                    initial = kind.show(each.decision.answer) if each.decision.answer else initial
                steps = ((step, "") for step in range(kind.steps - census.steps["pending"], kind.steps))
            return kind.part(steps, job_pass, census.voted_in, self._standard.since, initial)

    def needs_rest_of(self, task: Task, store: Store) -> bool:
        """Whether all that an unfinished task has yet to ask is still open. Another run may have decided some."""
        kind, view = task.kind(store), task.view()
        assert isinstance(kind, Rows)
        first = task.question(kind, view.step, view.state)
        with closing(Seen()) as needed:
            for each in self._asked():
                if each.decision.needs:
                    needed.is_new(each.hash)
            steps = range(view.step, kind.steps) if kind.independent else [view.step]
            return all(kind.question_hash(first._replace(step=step)) in needed for step in steps)

    def includes(self, other: "TableAnswers") -> bool:
        """Whether every question of the other table is in this one."""
        with closing(Seen()) as own:
            for each in self._asked():
                own.is_new(each.hash)
            return all(each.hash in own for each in other._asked() if each.hash)

    def _asked(self) -> Iterator[Asked]:
        """Each step. In a sequence, those after the first that is open are not known yet."""
        kind, previous, task = self.kind, b"", 0
        for step in range(kind.steps):
            if step and not (kind.independent or previous):
                yield Asked(None, b"", Decision(needs=Pass.ROSTER))
                continue
            question = Question(step, to_word(previous), previous)
            field = kind.field(question)
            key = kind.hash_of(field, step)
            decision = self._standard.decide(self._index.find(key), task)
            if not kind.independent and decision.outcome:
                previous, task = decision.answer, decision.outcome.task
            else:
                previous = b""
            yield Asked(field, key, decision)


async def work_on_table(job: Job, answers: TableAnswers) -> Worked:
    run = job.worker.run
    census = await run(answers.count)
    reused = census.settled_rows
    if not census.needs:
        job.say("Every row has been decided already, so no model is asked. To ask again, pass --fresh.")
    elif reused:
        job.say(f"Rows that were decided earlier, and are not asked again: {reused:,}.")
    while census.needs:
        job_pass = next((name for name in job.passes if name in job.unfinished), None)
        if job_pass and not await run(answers.needs_rest_of, job.unfinished[job_pass], job.session.store):
            job.say(
                f"Task {job.unfinished.pop(job_pass).id} is left unfinished, since some of its questions are decided."
            )
            continue
        if job_pass:
            task = await job.go_on_with(job_pass)
        else:
            job_pass = next(name for name in job.passes if name in census.needs)
            part = await run(answers.open_part, job_pass, census)
            # If these voters have answered other rows, a few that they cannot answer are just undecided.
            needs_answer = not census.steps["confirmed"]
            task = await job.new_task(part, Question(0, part.start()), needs_answer, census.by_panel)
        work = await run(job.work_on, job_pass, task)
        if not await work.run():
            return Worked(work, reused)
        census = await run(answers.count)
    return Worked(None, reused)
