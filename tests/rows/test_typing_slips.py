"""Slips in a task file, and the key that settles a table's quotation marks."""

import pytest

from vagusmaker.errors import BadInput
from vagusmaker.kinds.base import Question
from vagusmaker.kinds.registry import load_kind, put_spec
from vagusmaker.kinds.rows import Rows
from vagusmaker.protocol.answers import NO_ANSWER
from vagusmaker.taskfile import load_task

DATA = "title,text,Buyer's comment,Q1: why?,sentiment\nT,a,b,c,d\n"


def keys(line):
    return f"prompt: |\n  {{title}}\n  {line}\nchoices: [a, b]\n"


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("{{ text }}", "text"),
        ("{{text}}", "text"),
        ("{{{text}}}", "text"),
        ("{{ sentimnet }}", "sentiment"),
        ("{{ row.text | trim }}", "text"),
        ("{{ previous }}", "previous"),
        ("{Buyer's coment}", "Buyer's comment"),
        ("{Q1: wy?}", "Q1: why"),
        ("{text:.200}x{text:>9}", "text"),
        ('{"text"}', "text"),
        ("{text", "text"),
        ("{{txet}}", "text"),
        ("{{ the_text_body }}", "text"),
    ],
)
def test_a_miswritten_placeholder_is_refused_with_the_nearest_column(make_task, typed, meant):
    with pytest.raises(BadInput, match=f"line 6: .*did you mean .{meant}"):
        make_task(keys(typed), DATA)


@pytest.mark.parametrize(
    "text",
    [
        '{"sentiment": "x"}',
        '{ "text": 1 }',
        "{'sentiment': 1}",
        "{sentiment: x}",
        "{sentiment=x}",
        "{yes|no}",
    ],
)
def test_examples_in_braces_stay_text(make_task, text):
    kind = make_task(keys(f"{text} {{{text}}} {{{{word}}}} {{{{title}}}}"), DATA).kind
    assert kind.prompt(Question(0, NO_ANSWER)) == f"T\n{text} {text} {{word}} {{title}}\n"


def test_a_stored_spec_keeps_its_doubled_braces(make_task, store):
    kind = Rows.from_spec(make_task().kind.spec() | {"prompt": "{text} {{ id }}"}, store)
    assert kind.prompt(Question(0, NO_ANSWER)) == "good { id }"


def test_a_kind_is_found_in_any_letter_case(save, store):
    assert load_task(save("task.yaml", "kind: HANOI\ndisks: 2\nbounty: 1\n"), store).kind.name == "hanoi"


@pytest.mark.parametrize(
    ("quotes", "texts"), [("text", ['"good', 'bad 5"', '"Hi"']), ("csv", ["good\n2\tbad 5", "Hi"])]
)
def test_quotes_settles_an_ambiguous_tsv(make_task, store, quotes, texts):
    ask, data = "prompt: '{text}'\nchoices: [a, b]\n", 'id\ttext\n1\t"good\n2\tbad 5"\n3\t"Hi"\n'
    with pytest.raises(BadInput, match=r"line 2: .*`quotes: text`"):
        make_task(ask, data, "in.tsv")
    kind = make_task(f"{ask}quotes: {quotes}\n", data, "in.tsv").kind
    assert [kind.table_origin.cells(step)["text"] for step in range(kind.steps)] == texts
    origin = load_kind(store, put_spec(store, kind)).table_origin.with_file(kind.table_origin.path)
    assert list(origin.row_ids())[-1][1] == "3"
