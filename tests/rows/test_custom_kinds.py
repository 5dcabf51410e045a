"""A custom kind's own attributes are never mistaken for optional abilities."""

from pathlib import Path

from vagusmaker.kinds.base import Question, row_number, skipped_rows
from vagusmaker.kinds.shipped import OpenAnswers
from vagusmaker.taskfile import TaskFile, TaskSettings
from vagusmaker_agents.calibration.cases import read_gold


class Homely(OpenAnswers):
    source = notes = table = skipped = row_number = title = columns = cells = choices = id_column = object()


def test_ordinary_attribute_names_are_free(save):
    kind = Homely(steps=3, independent=True)
    assert (row_number(kind, 2), skipped_rows(kind)) == (3, 0)
    assert kind.explorer_drawing(Question(0, kind.start())) == {"row": []}
    assert TaskFile(Path("task.yaml"), kind, TaskSettings(bounty=1)).inputs == [Path("task.yaml")]
    (case,) = read_gold(save("gold.csv", "id,answer\n2,yes\n"), kind, 1)
    assert (case.question.step, case.right) == (1, b"yes")
