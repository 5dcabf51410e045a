"""Replies that mean the same are one vote, and any that needs a guess is discarded."""

import json
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vagusmaker.answers.form import Form
from vagusmaker.answers.types import TYPES
from vagusmaker.errors import BadInput
from vagusmaker.kinds.base import Chat, Discard, Pass, Question
from vagusmaker.kinds.registry import load_kind, put_spec
from vagusmaker.kinds.rows import Rows
from vagusmaker.protocol.answers import NO_ANSWER

ROW = "12,500 or -7 in __init__. Paid to ACME  Corp. of Köln, and 東京商事です"
SPAM = ["spam", "Not spam", "C#"]
INVOICE = "prompt: 'Read {text}'\nfields:\n  vendor: quote\n  total: Number\n  paid: boolean\n"


def parse(kind, reply, step=0):
    try:
        return kind.parse(Question(step, NO_ANSWER), reply).decode()
    except Discard:
        return None


@pytest.mark.parametrize(
    ("type_name", "canonical", "spellings"),
    [
        (
            "number",
            "46",
            ["46", "$46.00", "46.0", "+46", "046", "**46**", "Answer: 46.", "46 USD", "EUR 46", "4.6e1"],
        ),
        (
            "number",
            "46",
            ['{"answer": 46.0}', '```json\n{"Answer": "$46"}\n```', "**Answer:** `46`", "46,00 €"],
        ),
        ("integer", "12500", ["12,500", "12500", "12 500", "12'500", "12,500.00", "12.500,00"]),
        ("number", "-0.5", ["-.5", "\u22120.50", "-$0.50", "$-0.5", "-0,5"]),
        ("number", "0", ["-0", "0.000"]),
        ("number", "1" + "0" * 40 + ".1", ["1" + "0" * 40 + ".10"]),
        (
            "number",
            None,
            ["", "46 or 47", "about 46", "NOT 46", "46%", "(46)", "1,23,4", "1.2.3", "2²", "NaN", "1e9999"],
        ),
        (
            "number",
            None,
            ["--4", "-$-4", "4-6", "1, 2", '{"answer": null}', '{"answer": 1, "answer": 2}', "46?"],
        ),
        ("integer", None, ["4.5"]),
        (
            "date",
            "2026-03-04",
            ["2026-03-04", "4 March 2026", "March 4th, 2026", "Wed, 04-Mar-2026", "2026/3/4."],
        ),
        ("date", "2026-03-14", ["14/03/2026", "3/14/2026", "14th of March 2026", "2026-03-14T00:00:00"]),
        (
            "date",
            None,
            ["03/04/2026", "4.3.2026", "2026-02-30", "4 March 26", "March 2026", "4 Marzo 2026", "4 ju 2026"],
        ),
        ("boolean", "true", ["yes", "True", "YES.", '{"answer": true}']),
        ("boolean", None, ["maybe", "1", "yes and no"]),
        (
            SPAM,
            "spam",
            ["SPAM", "**spam**", '"spam"', "Label: spam", "\u201cspam\u201d.", "```\nspam\n```", "_Spam_"],
        ),
        (SPAM, "Not spam", ["not spam", "**Label**: *not spam*."]),
        (SPAM, None, ["Not: spam", "**spam** or **C#**", "spam, I think", "C"]),
        ("quote", "ACME  Corp", ["acme corp", "Acme Corp.", '"ACME\nCorp"', "acmecorp"]),
        ("quote", "Köln", ["KO\u0308LN"]),
        ("quote", "東京商事", ["東京商事"]),
        ("quote", "__init__", ["__init__", "**__init__**"]),
        ("quote", "12,500", ["12,500."]),
        ("number", None, ["€1.250", "12.500 €"]),
        (SPAM, None, ["```spam\nC#\n```"]),
        ("quote", None, ["500", "12", "7", "Acme Ltd", "ACM", "öln", ""]),
        ("text", '"Hi."', [' "Hi."\n']),
    ],
)
def test_spellings(type_name, canonical, spellings):
    form = Form({"": type_name})
    for spelling in spellings:
        try:
            found = form.parse(spelling, "", ROW).decode()
        except Discard:
            found = None
        assert found == canonical, spelling


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.sampled_from(sorted(TYPES)), st.text("0123456789-+.,e $*\"'march:\n", max_size=12))
def test_a_canonical_form_reads_as_itself(name, text):
    try:
        answer = TYPES[name].read(text, text)
    except Discard:
        return
    assert TYPES[name].read(answer.decode(), text) == answer


def test_fields_are_steps_that_share_a_reply(make_task):
    kind = make_task(INVOICE, "text\nFrom Acme\n\nFrom Bolt\n").kind
    assert [kind.first_step_of_reply(step) for step in range(kind.steps)] == [0, 0, 0, 3, 3, 3]
    assert kind.table_origin.row_number(4) == 3
    for reply, answers in [
        ('{"vendor":"ACME","total":46.10,"paid":false}', ["Acme", "46.1", "false"]),
        (
            '```json\n{ "Paid": "no",\n"total": "$46.1", "vendor": "acme", "x": 1 }\n```',
            ["Acme", "46.1", "false"],
        ),
        ('{"vendor": "Bolt", "total": null}', [None, "null", None]),
        ('{"vendor": ["Acme"], "total": 1, "total": 2, "paid": true}', [None, None, "true"]),
        ('{"total": 1} or {"total": 2}', [None] * 3),
        ("[" * 5000 + "{", [None] * 3),
    ]:
        assert [parse(kind, reply, step) for step in range(3)] == answers
    assert kind.form.value(b"46.1", "total") == Decimal("46.1")
    assert kind.form.value(b"null", "vendor") is None
    assert kind.form.value(b"=1+1", "total") == "=1+1"


def test_what_a_model_is_told_never_changes(make_task, store):
    """Specs on chain do not hold the instruction, so they depend on these words."""
    keys = (
        "system: Be exact.\nprompt: 'Read {text}'\nfields: {a: quote, b: integer, c: number, d: date, e: boolean, "
        "f: text, g: [x, y]}\nexamples:\n"
        "- question: {Text: From Acme}\n  reply: {g: X, a: acme, b: '1,000', c: null, d: 4 May 2026, e: no, f: 007}\n"
    )
    kind = load_kind(store, put_spec(store, make_task(keys).kind))
    told = (
        "\n\nReply with only a JSON object that has these keys. Use null for what is not stated.\n"
        '"a": words copied exactly from the text\n"b": a whole number\n"c": a number\n"d": a date, as YYYY-MM-DD\n'
        '"e": true or false\n"f": the answer as plain text\n"g": one of: x, y'
    )
    reply = '{"a":"Acme","b":1000,"c":null,"d":"2026-05-04","e":false,"f":"007","g":"x"}'
    chat = kind.whole_prompt(Question(0, NO_ANSWER))
    earlier = (("system", "Be exact."), ("user", f"Read From Acme{told}"), ("assistant", reply))
    assert chat == Chat(f"Read good{told}", earlier, chat.schema)
    assert json.loads(chat.schema)["required"] == list("abcdefg")

    one = make_task("prompt: '{text}'\nanswer: number\nexamples: [[one, '1']]\n").kind
    told = "\n\nReply with only a number."
    assert one.whole_prompt(Question(0, NO_ANSWER)) == Chat(
        f"good{told}", (("user", f"one{told}"), ("assistant", "1"))
    )


def test_a_pattern_goes_with_a_type_or_with_choices(make_task):
    letters = make_task("prompt: '{text}'\npattern: 'ANSWER: (.+)'\nchoices: [A, B, C]\n").kind
    replies = ["ANSWER: c", "ANSWER: **C**.\nANSWER: c", "ANSWER: D", "ANSWER: A\nANSWER: B"]
    assert [parse(letters, reply) for reply in replies] == ["C", "C", None, None]
    number = make_task("prompt: '{text}'\npattern: 'The answer is (.+)'\nanswer: number\n").kind
    assert parse(number, "The answer is 12,500.") == "12500"
    assert number.whole_prompt(Question(0, NO_ANSWER)) == "good"


def test_named_groups_are_fields(make_task):
    keys = "prompt: '{text}'\npattern: '(?P<who>\\w+) paid (?P<total>\\S+)'\n"
    assert [parse(make_task(keys).kind, "Ann paid $5.0", step) for step in (0, 1)] == ["Ann", "$5.0"]
    typed = make_task(keys + "fields: {total: number}\n").kind
    assert [parse(typed, "Ann paid $5.0", step) for step in (0, 1)] == ["Ann", "5"]
    assert make_task("prompt: '{text}'\npattern: '(?P<who>\\w+) paid'\n").kind.form.names == [""]


def test_a_spec_from_before_types_keeps_its_meaning(make_task, store):
    spec = make_task().kind.spec()
    assert parse(Rows.from_spec(spec, store), "**yes**") == "yes"
    del spec["unwrap"]
    assert [parse(Rows.from_spec(spec, store), reply) for reply in ("**yes**", "Yes.", "yes..")] == [
        None,
        "yes",
        None,
    ]
    del spec["choices"]
    old = Rows.from_spec(spec | {"pattern": "(?P<a>.) (?P<b>.)"}, store)
    assert (old.steps, parse(old, "x y")) == (2, "x")


def test_a_part_asks_the_same_questions_in_other_steps(make_task, store):
    whole = make_task(INVOICE, "text\n" + "".join(f"row {n}\n" for n in range(9))).kind
    steps = [1, 2, 9, 23, 24]
    part = load_kind(
        store, put_spec(store, whole.part([(step, f"- {step}") for step in steps], Pass.SECOND_LOOK, [4], 0))
    )
    assert (part.steps, part.earlier_tasks, part.job_pass) == (5, [4], Pass.SECOND_LOOK)
    for new, old in enumerate(steps):
        assert part.question_hash(Question(new, NO_ANSWER)) == whole.question_hash(Question(old, NO_ANSWER))
        assert part.table_origin.row_number(new) == whole.table_origin.row_number(old)
        assert f"- {old}" in part.prompt(Question(new, NO_ANSWER))
    assert list(map(part.first_step_of_reply, range(5))) == [0, 0, 2, 3, 4]
    assert whole.part([(step, "") for step in range(27)], Pass.ROSTER, [], 0).spec() == whole.spec()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("answer: numbr", "line 5: answer: .* did you mean 'number'"),
        ("answer: {a: text}", "use the key `fields`"),
        (
            f"answer: [{'x' * 4000}1, {'x' * 4000}2, {'x' * 4000}3, {'x' * 4000}4, {'x' * 4000}5]",
            "listed in every prompt",
        ),
        ("answer: [only]", "at least two"),
        ("fields: [a, b]", "line 5: fields: put each field"),
        ("fields:", "put each field"),
        ("fields: {a: dat}", "for 'a', .* did you mean 'date'"),
        ("fields: {Status: text}", "two columns called 'Status'"),
        ("fields: {due_date: date, Due date: date}", "two columns"),
        ("fields: {a: [x, 'NULL']}", "every field may be null"),
        ("fields: {a: text}\npattern: (x)", "one named group for each"),
        ("answer: text\npattern: (?P<a>.)(?P<b>.)", "give their types under `fields`"),
        ("answer: number\nexamples: [[q, many]]", "line 6: example 1: its reply 'many' would be discarded"),
        ("answer: number\nexamples: [q]", "write each as"),
        ("answer: number\nexamples: [[{txt: q}, '1']]", "needs the prompt's columns: 'text'"),
        ("fields: {a: quote}\nexamples: [[q, {a: z}]]", "for 'a', .*quote not in the question"),
    ],
)
def test_a_mistake_in_the_form_is_named(make_task, keys, message):
    with pytest.raises(BadInput, match=message):
        make_task(f"prompt: '{{text}}'\n{keys}\n")


@pytest.mark.parametrize(
    "keys", ["fields: {a: text}", "answer: text\npanel: 2", "answer: text\nsecond_look: yes"]
)
def test_a_sequence_has_one_answer_and_one_pass(make_task, keys):
    with pytest.raises(BadInput, match=r"several fields|do not depend on each other"):
        make_task(f"prompt: '{{text}} {{previous}}'\ninitial: x\n{keys}\n")


def test_a_legacy_table_is_read_with_its_encoding(make_task):
    keys, data = "prompt: '{text}'\nanswer: text\n", "text\ncafé\n".encode("cp1252")
    with pytest.raises(BadInput, match="encoding: cp1252"):
        make_task(keys, data)
    assert make_task(keys + "encoding: cp1252\n", data).kind.table_origin.cells(0) == {"text": "café"}
