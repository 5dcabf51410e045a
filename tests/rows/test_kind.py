import random
from contextlib import suppress

import pytest

from vagusmaker.answers import pattern
from vagusmaker.answers.form import AMBIGUOUS
from vagusmaker.errors import BadInput
from vagusmaker.evidence.documents import Link, put_document, walk
from vagusmaker.evidence.store import EvidenceInvalid, EvidenceUnavailable
from vagusmaker.kinds.base import Discard, Question
from vagusmaker.kinds.registry import load_kind, put_spec
from vagusmaker.kinds.rows import Rows, origin
from vagusmaker.protocol.answers import NO_ANSWER, is_votable, to_word
from vagusmaker_agents.calibration.cases import step_ids

FIRST = Question(0, NO_ANSWER)
CHOICES = "prompt: '{text}'\nchoices: [Yes, 007, Café, hay\u0131r, 好, etc.]\n"
PATTERN = "prompt: '{text}'\npattern: 'Answer:(.*)'\n"
CHAIN = "prompt: '{previous}+{text}'\npattern: '(.+)'\ninitial: 007\n"


def test_only_placeholders_are_filled(make_task):
    prompt = '{ Текст отзыва } {Q1: why?} {"a": {"b": {id}}} {} {1, 2} {{id}}'
    data = "id,Текст  отзыва,Q1: why?\n7,{id} \\1,x\n"
    kind = make_task(f"prompt: '{prompt}'\nchoices: [a, b]\n", data).kind
    assert kind.prompt(FIRST) == '{id} \\1 x {"a": {"b": 7}} {} {1, 2} {id}'


def test_a_column_that_is_empty_or_called_previous_is_refused(make_task):
    with pytest.raises(BadInput, match="are empty"):
        make_task(data="id,text\n1,\n")
    with pytest.raises(BadInput, match="has such a column; rename it"):
        make_task(CHAIN, "previous,text\n1,2\n")


def test_the_spec_depends_only_on_the_used_cells(make_task, store):
    cid = put_spec(store, make_task(data="id,text,pay\n1,good,SECRET\n2,bad,SECRET\n").kind)
    assert not any(b"SECRET" in block for _, block in walk(store, cid))
    assert any(b"good" in block for _, block in walk(store, cid))
    for name, data in [("b.tsv", "Text\r\ngood\r\nbad"), ("c.jsonl", '{"text":"good"}\n{"text":"bad"}')]:
        assert put_spec(store, make_task(data=data, name=name).kind) == cid
    assert put_spec(store, make_task(data="text\ngood\nworse\n").kind) != cid


def test_rows_are_fetched_lazily_across_pages(make_task, store, monkeypatch):
    monkeypatch.setattr(origin, "CHUNK_ROWS", 3)
    monkeypatch.setattr(origin, "PAGE_CHUNKS", 4)
    cid = put_spec(store, make_task(data="text\n" + "".join(f"r{n}\n" for n in range(50))).kind)
    fetched, get = [], store.get
    monkeypatch.setattr(store, "get", lambda cid: fetched.append(cid) or get(cid))
    kind = load_kind(store, cid)
    assert [[*kind.table_origin.cells(step).values()] for step in (48, 49)] == [["r48"], ["r49"]]
    assert len(fetched) == 3
    assert [[*kind.table_origin.cells(step).values()] for step in range(kind.steps)] == [
        [f"r{n}"] for n in range(50)
    ]
    for step in (-1, 50):
        with pytest.raises(ValueError, match="no step"):
            kind.table_origin.cells(step)


def test_a_chain_gets_the_last_answer(make_task):
    kind = make_task(CHAIN).kind
    assert not kind.independent
    assert kind.prompt(FIRST) == "007+good"
    assert kind.prompt(Question(1, kind.next_state(0, NO_ANSWER, b"{text}"))) == "{text}+bad"
    long = b"x" * 40
    assert kind.prompt(Question(1, to_word(long), long)) == "x" * 40 + "+bad"
    for wrong in (b"", long + b"y"):
        with pytest.raises(ValueError, match="does not match"):
            kind.prompt(Question(1, to_word(long), wrong))


def test_a_choice_becomes_the_choice_as_typed(make_task):
    kind = make_task(CHOICES).kind
    for reply, answer in [
        (" YES.\r\n", "Yes"),
        ("007", "007"),
        ("CAFE\u0301", "Café"),
        ("HAYIR", "hay\u0131r"),
        ("好。", "好"),
        ("Etc", "etc."),
    ]:
        assert kind.parse(FIRST, reply) == kind.read(FIRST, reply) == answer.encode()
    for reply in ("", "7", "Yes!", "Yes, it is", "not Yes", "Cafe"):
        with pytest.raises(Discard, match="malformed"):
            kind.parse(FIRST, reply)
    with pytest.raises(BadInput, match="did you mean 'Yes'"):
        kind.read(FIRST, "yess")


def test_a_pattern_gives_one_normalised_answer(make_task):
    kind = make_task(PATTERN).kind
    for reply in ("Answer: é", "So\r\nAnswer:  e\u0301 \r\nBye", "Answer: é\nAnswer: é"):
        assert kind.parse(FIRST, reply) == "é".encode()
    for reply, reason in [
        ("Answer: 1\nAnswer: 2", AMBIGUOUS),
        ("Answer: ", Discard.MALFORMED),
        ("Answer: a\0", Discard.MALFORMED),
        ("Answer: " + "x" * 4097, Discard.TOO_LONG),
    ]:
        with pytest.raises(Discard, match=reason):
            kind.parse(FIRST, reply)
    assert kind.show(to_word(kind.read(FIRST, " e\u0301 "))) == "é"
    with pytest.raises(BadInput, match="1 to 4,096 bytes"):
        kind.read(FIRST, " ")


def test_a_catastrophic_pattern_times_out(monkeypatch):
    monkeypatch.setattr(pattern, "MATCH_SECONDS", 0.02)
    with pytest.raises(Discard, match=pattern.TOO_SLOW):
        pattern.Pattern("^(a|a)*$").find("a" * 60 + "b", "")


def test_gold_ids_come_from_the_id_column_or_the_row_number(make_task):
    for data, ids in [("ID,text\n007,a\nx,b\n9,c\n", ["007", "x"]), ("text\n\nb\nc\n", ["2"])]:
        kind = make_task(data=data, limit=2).kind
        assert step_ids(kind, list(range(kind.steps)), "id") == ids


def test_a_foreign_spec_is_refused(store):
    for document, error, message in [
        ({"version": 2, "kind": "rows", "spec": {}}, EvidenceUnavailable, "format version 2"),
        ({"version": 1, "kind": "os:system", "spec": {}}, BadInput, "not installed"),
        ({"version": 1, "kind": "rows", "spec": []}, EvidenceInvalid, "not a task spec"),
        ({"version": 1, "kind": "rows", "spec": {}}, EvidenceInvalid, "not valid at 'prompt'"),
    ]:
        with pytest.raises(error, match=message):
            load_kind(store, put_document(store, document))


def test_fuzzed_replies_give_a_votable_answer_or_a_discard(make_task):
    rng = random.Random(1)
    pieces = [
        "Answer:",
        "yes",
        "É",
        "e\u0301",
        ".",
        " ",
        "\r",
        "\n",
        "\0",
        "\ud800",
        "\xff",
        "好",
        "x" * 3000,
    ]
    for keys in (CHOICES, PATTERN):
        kind = make_task(keys).kind
        answers = 0
        for _ in range(3000):
            with suppress(Discard):
                answer = kind.parse(FIRST, "".join(rng.choices(pieces, k=rng.randrange(6))))
                assert is_votable(answer)
                assert kind.read(FIRST, kind.show(answer)) == answer
                answers += 1
        assert 50 < answers < 2500


def test_fuzzed_specs_work_or_are_invalid(make_task, store):
    rng = random.Random(2)
    good = make_task(CHAIN).kind.spec()
    documents = [{}, {"rows": [[1]]}, {"rows": [["a", "b"]] * 2}, {"rows": [["a"]]}, {"chunks": 3}]
    links = [Link(put_document(store, document)) for document in documents]
    links += [Link(put_document(store, {"chunks": [[2, link]]})) for link in links] + [good["pages"][0][1]]
    values = [None, True, -1, 2**63, 1.5, "", "{x}", b"(a)", [], {}, ["a", "b"], [[]], [[2, "cid"]]]
    pieces = [*"()[]{}?*+|\\^$a1,<>=:#", "(?", "(a)", r"\p{L}", "{2}", "(?i)", r"\N{"]
    outcomes = []
    for _ in range(2000):
        change = rng.choice(
            [
                {rng.choice([*good, "choices", "other"]): rng.choice(values)},
                {"pages": [[rng.choice([0, 1, 2, 2, 2**62]), rng.choice(links)]]},
                {"pattern": "".join(rng.choices(pieces, k=rng.randrange(8)))},
            ]
        )
        try:
            kind = Rows.from_spec(good | change, store)
            outcomes.append(kind.prompt(Question(kind.steps - 1, to_word(b"1"))))
            with suppress(Discard):
                assert is_votable(kind.parse(FIRST, "aa1"))
        except EvidenceInvalid as error:
            assert str(error).isprintable()
    assert outcomes.count("1+bad") > 20
