"""A table's output, without a chain."""

from types import SimpleNamespace

from vagusmaker.kinds.base import Pass, Question
from vagusmaker.outcomes import Outcome
from vagusmaker.protocol.rule import Rule
from vagusmaker.tables.writer import write_records
from vagusmaker_runner.run.decisions import Standard
from vagusmaker_runner.run.index import Source
from vagusmaker_runner.run.table import TableAnswers


def write_answers(kind, out, protect=()):
    """As if task 7 had confirmed "yes" for the first step, and nothing else."""
    source = Source(7, Pass.ROSTER, Rule(1, 1, 1), frozenset("r"), [1], 0, {})
    first = {
        kind.question_hash(Question(0, kind.start())): [(source, Outcome(7, 0, b"yes", "confirmed", 3, 1))]
    }
    standard = Standard(rosters={Pass.ROSTER: "r"}, max_tokens={Pass.ROSTER: [1]}, lead=1, k=1)
    answers = TableAnswers(kind, SimpleNamespace(find=lambda question: first.get(question, [])), standard)
    records = ([*row.cells, *row.values, *row.result] for row in answers.rows())
    return write_records(out, answers.header, records, protect)
