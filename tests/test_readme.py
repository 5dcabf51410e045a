"""The README shows the example that it tells the reader to run."""

import csv
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
EXAMPLE = "examples/invoices/invoices.yaml"


def blocks(language):
    readme = (ROOT / "README.md").read_text("utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", readme, re.DOTALL | re.MULTILINE)


def test_the_task_file_that_is_shown_is_the_one_that_is_run():
    [commands] = blocks("sh")
    assert f"vagusmaker run {EXAMPLE} " in commands
    assert blocks("yaml") == [(ROOT / EXAMPLE).read_text("utf-8")]


def test_the_model_that_is_pulled_is_the_one_that_votes():
    [commands] = blocks("sh")
    [model] = re.findall(r"^ollama pull (\S+)$", commands, re.MULTILINE)
    assert f"VOTER={model}@" in commands


def test_the_rows_that_are_shown_are_the_first_of_the_example():
    [given] = (list(csv.reader(block.splitlines())) for block in blocks("csv"))
    table = list(csv.reader((ROOT / EXAMPLE).with_suffix(".csv").read_text("utf-8").splitlines()))
    assert len(given) > 1 and given == table[: len(given)]
