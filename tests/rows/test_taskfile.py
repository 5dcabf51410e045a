from decimal import Decimal
from pathlib import Path

import pytest
from pydantic import BaseModel

from vagusmaker.errors import BadInput
from vagusmaker.kinds.base import Question
from vagusmaker.protocol.answers import NO_ANSWER
from vagusmaker.taskfile import load_task
from vagusmaker.textfiles import load_yaml

EXAMPLES = Path(__file__).parents[2] / "examples"
ASK = "prompt: '{text}'\nchoices: [a, b]\n"


def test_scalars_stay_the_text_that_was_typed(save):
    file = load_yaml(save("a.yaml", "\ufeffno: [yes, 007, 1.0, null, 2020-01-01, 1:30]\r\n"))
    assert file.data == {"no": ["yes", "007", "1.0", "null", "2020-01-01", "1:30"]}


def test_a_nested_unknown_key_gets_its_line_and_match(save):
    class Voter(BaseModel):
        model: str = ""

    class Voters(BaseModel):
        voters: list[Voter]

    with pytest.raises(BadInput, match=r"line 3: unknown key 'modle'; did you mean 'model'"):
        load_yaml(save("a.yaml", "voters:\n- model: a\n- modle: b\n")).validate(Voters)


ALIASES = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(9))
BAD_FILES = [
    ("", "lines of the form"),
    ("a: 1\nb: 2\na: 3\n", "line 3: 'a' is also on line 1"),
    ("a: 1\npattern: Answer: (.+)\n", "line 2: not valid YAML.*quotes"),
    ("a: café".encode("cp1252"), "save it as UTF-8"),
    ('a: "\\ud800"', "half of a surrogate pair"),
    ("```yaml\na: 1\n```\n", "delete the lines that start with"),
    ("a:\xa01\nb: 2\n", "no-break spaces"),
    ("a: &a [*a]", "nested too deeply"),
    (ALIASES, "over 100,000 values"),
    ("#" * (2**20 + 1), "over 1 MiB"),
    ("bounty: 1\nknid: rows\n", "line 2: unknown key 'knid'; did you mean 'kind'"),
    ("kind: rows\nbuonty: 1\n", "line 2: unknown key 'buonty'; did you mean 'bounty'"),
    ("kind: rows\n", "'bounty' is missing"),
    ("bounty: 1\nkind: row\n", "line 2: the kind 'row' is not installed.*hanoi, program, rows"),
    ("kind: rows\nbounty: nan\n", "line 2: bounty is 'nan'"),
    ("kind: rows\nbounty: 1e-999999\n", "line 2: bounty is"),
]


@pytest.mark.parametrize(("content", "message"), BAD_FILES, ids=[message for _, message in BAD_FILES])
def test_a_faulty_file_is_refused_in_one_line(save, store, content, message):
    with pytest.raises(BadInput, match=message) as caught:
        load_task(save("a.yaml", content), store)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (ASK + "eror_rate: 0.2\n", "line 6: unknown key 'eror_rate'; did you mean 'error_rate'"),
        ("prompt: '{text}'\nchoises: [a, b]\n", "line 5: unknown key 'choises'; did you mean 'choices'"),
        (ASK + "stall_time: 9\n", "line 6: stall_time is '9': should be greater than or equal to 10"),
        (ASK + "error_rate: 10%\n", "line 6: error_rate is '10%'"),
        ("prompt: {text}\nchoices: [a, b]\n", "line 4: prompt must be text; put it in quotes"),
        ("prompt: |\n  Hi\n\n  {txet}\nchoices: [a, b]\n", "line 7: .*no column 'txet'; did you mean 'text'"),
        ("prompt: '{{text}}'\nchoices: [a, b]\n", "line 4: the prompt uses no column"),
        ("prompt: '{text}'\n", "say what the answer is"),
        (ASK + "answer: number\n", "both say what the answer is"),
        ("prompt: '{text}'\nchoices: a, b\n", "line 5: choices must be a list"),
        ("prompt: '{text}'\nchoices: [a]\n", "line 5: choices: list at least two"),
        ("prompt: '{text}'\nchoices: [a, A.]\n", "match the same replies"),
        ("prompt: '{text}'\nchoices: [a, '']\n", "1 to 4,096 bytes"),
        ("prompt: '{text}'\npattern: '(a'\n", "line 5: pattern: not a regular expression"),
        ("prompt: '{text}'\npattern: 'a+'\n", "put parentheses"),
        ("prompt: '{text}'\npattern: '((a{999}){999}){999}'\n", "too many counted"),
        ("prompt: '{text}'\npattern: '((?R)a)'\n", "recursion"),
        ("prompt: '{previous}'\npattern: (a)\n", "add `initial`"),
        (ASK + "initial: 0\n", "`initial` is only for"),
    ],
)
def test_a_bad_key_gets_its_line_and_cure(make_task, keys, message):
    with pytest.raises(BadInput, match=message):
        make_task(keys)


def test_settings_reach_the_plan(make_task):
    task = make_task(ASK + "lead: 2.5\nmax_rounds: 6\nk: 2\n")
    assert (task.settings.bounty, task.settings.max_tokens) == (Decimal(25), 750)
    plan = task.plan(3)
    assert (plan.lead, plan.k, plan.max_rounds, plan.confidence) == (2.5, 2, 6, 0.99)


def test_a_limit_must_be_positive(make_task):
    with pytest.raises(BadInput, match="limit of 1 or more"):
        make_task(limit=0)


def test_the_examples_load_and_plan(store):
    reviews = load_task(EXAMPLES / "reviews/reviews.yaml", store)
    assert (reviews.kind.steps, reviews.kind.independent) == (12, True)
    ledger = load_task(EXAMPLES / "ledger/ledger.yaml", store)
    first = Question(0, NO_ANSWER)
    assert ledger.kind.prompt(first).endswith("Balance: 100. Change: 50.\n")
    assert ledger.kind.parse(first, "New balance: 150.\r\n") == b"150"
    assert ledger.plan(3).lead > reviews.plan(3).lead
