"""Testing a program with no chain and no model, as the manual shows."""

import asyncio
import re
import runpy
from datetime import date
from decimal import Decimal
from pathlib import Path

import pytest
from mypy import api as mypy

from vagusmaker import Undecided
from vagusmaker.evidence.documents import Link, put_document
from vagusmaker.evidence.store import EvidenceInvalid, to_digest
from vagusmaker.kinds.base import Question
from vagusmaker.kinds.program import Program
from vagusmaker.testing import StandIn

ROOT = Path(__file__).parents[2]


def example(name):
    return runpy.run_path(str(ROOT / f"examples/programs/{name}.py"))["main"]


def test_the_manuals_program_and_its_test_work():
    program, test = re.findall(
        r"^```python\n(.*?)^```", (ROOT / "docs/programs.md").read_text(), re.DOTALL | re.MULTILINE
    )
    names = {}
    exec(program + test.replace("from sorter import main\n", ""), names)
    names["test_an_invoice_is_sorted"]()


def test_the_loop_runs_until_it_is_done():
    def simulated(prompt):
        *_, number = map(int, re.findall(r"\d+(?=,| an| div)", prompt))
        return number % 2 == 0 if "even" in prompt else number // 2 if "divided" in prompt else 3 * number + 1

    ask = StandIn(simulated)
    assert (asyncio.run(example("collatz")(ask, {})), len(ask.prompts)) == (8, 16)


def test_replies_are_read_by_their_types():
    ask = StandIn(
        {"a": "$4.50", "b": {"on": date(2026, 3, 4), "who": None}, "c": Undecided("c", [1, 2]), "d": "many"}
    )
    assert asyncio.run(ask(["a", "other"], Decimal)) == Decimal("4.5")
    assert asyncio.run(ask("b", {"on": date, "who": "quote"})) == {"on": date(2026, 3, 4), "who": None}
    with pytest.raises(Undecided):
        asyncio.run(ask("c", int))
    with pytest.raises(ValueError, match="would be discarded"):
        asyncio.run(ask("d", int))


@pytest.mark.parametrize(
    ("prompt", "answer", "chat", "message"),
    [
        (5, int, {}, "a prompt is text"),
        ([], int, {}, "a prompt is text"),
        (" ", int, {}, "1 to 100,000 characters"),
        ("q", "nubmer", {}, "did you mean 'number'"),
        ("q", [1, 2], {}, "not a type, or a list of choices"),
        ("q", {"a": list}, {}, "cannot be a list"),
        ("q", int, {"examples": ["ab"]}, "pairs of a question"),
        ("q", int, {"examples": [("q", "many")]}, "example 1"),
        ("q", int, {"system": 5}, "`system` is text"),
    ],
)
def test_a_wrong_call_is_named_at_once(prompt, answer, chat, message):
    with pytest.raises(ValueError, match=message):
        StandIn({})(prompt, answer, **chat)


def test_a_node_checks_the_questions_that_a_relay_brings(store):
    kind = Program.from_spec({"program": "p.py", "steps": 5}, store)
    form = {"types": [["", "integer"]], "system": None, "examples": []}
    for fault, stored_form in [
        ({"field": "other"}, form),
        ({"prompts": []}, form),
        ({"code": "import os"}, form),
        ({}, form | {"types": [["", "eval"]]}),
        ({}, form | {"types": [["", ["x" * 4000 + str(n) for n in range(9)]]]}),
    ]:
        question = {"form": Link(put_document(store, stored_form)), "prompts": ["q"], "field": ""} | fault
        with pytest.raises(EvidenceInvalid):
            kind.prompt(Question(0, kind.start(), digest=to_digest(put_document(store, question))))


@pytest.mark.slow
def test_an_editor_knows_what_ask_returns(tmp_path):
    calls = {
        "int": "int",
        "bool": "bool",
        '"number"': "Decimal",
        "date": "date",
        '["a", "b"]': "str",
        '{"a": int}': "dict[str, Any]",
    }
    lines = [
        f'    assert_type(await ask("q", {answer}, system="s"), {value})' for answer, value in calls.items()
    ]
    head = "from datetime import date\nfrom decimal import Decimal\n"
    head += "from typing import Any, assert_type\nfrom vagusmaker import Ask\n"
    source = "\n".join([head, "async def main(ask: Ask) -> None:", *lines])
    report, _, status = mypy.run(["--config-file", "", "--cache-dir", str(tmp_path), "-c", source])
    assert status == 0, report
