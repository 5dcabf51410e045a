import runpy
from collections import Counter
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from eth_abi import encode
from eth_utils import keccak
from scipy.stats import chisquare

from vagusmaker.evidence.documents import get_document, put_document, walk
from vagusmaker.evidence.embedded import EmbeddedStore
from vagusmaker.evidence.populations import Population
from vagusmaker.evidence.store import EvidenceInvalid
from vagusmaker.protocol.sampling import draw, seed_of

ROOT = Path(__file__).parents[2]


@pytest.fixture
def store(tmp_path):
    with closing(EmbeddedStore(tmp_path)) as store:
        yield store


def test_the_interval_holds_the_true_accuracy_when_errors_cluster():
    assert runpy.run_path(str(ROOT / "benchmarks" / "samples.py"))["count_held"](1000, 0) >= 940


def test_the_draw_is_the_one_that_the_manual_describes():
    block_hash, contract = b"\1" * 32, "0x" + "22" * 20
    seed = keccak(encode(["bytes32", "address", "uint256"], [block_hash, contract, 7]))
    assert seed_of(block_hash, contract, 7) == seed
    stream = [int.from_bytes(keccak(encode(["bytes32", "uint256"], [seed, i]))) % 10 for i in range(200)]
    assert draw(seed, 10, 10) == list(dict.fromkeys(stream))
    example = ", ".join(map(str, draw(bytes(32), 1000, 3)))
    assert example in (ROOT / "docs" / "protocol.md").read_text("utf-8")


def test_every_choice_of_rows_is_equally_likely():
    pairs = Counter(frozenset(draw(number.to_bytes(32), 6, 2)) for number in range(6000))
    assert len(pairs) == 15
    assert chisquare(list(pairs.values())).pvalue > 0.001


def test_more_rows_than_there_are_cannot_be_drawn():
    with pytest.raises(ValueError, match="4 of 3"):
        draw(bytes(32), 3, 4)


@pytest.mark.parametrize("step", [5, 2**10, 2**20, 2**40])
def test_a_population_is_read_back_sorted_and_without_repeats(store, step):
    rows = [((9, step), (4, 1)), ((4, 0), (9, 0)), ((9, step), (4, 1))]
    blocks = Population.of(rows).blocks()
    store.put(blocks)
    population = Population.read(store, blocks[-1][0])
    assert [population.entry(position) for position in range(len(population))] == [rows[1], rows[0]]


def test_three_million_rows_of_four_fields_stay_within_the_limits_of_evidence(store):
    blocks = Population((1, 2), np.arange(0, 24_000_000, 2, np.uint64).reshape(-1, 4)).blocks()
    store.put(blocks)
    assert sum(len(data) for _, data in walk(store, blocks[-1][0])) < 48_100_000
    assert Population.read(store, blocks[-1][0]).entry(2_999_999)[-1] == (1, 11_999_999)


@pytest.mark.parametrize(
    "change", [{"tasks": []}, {"tasks": ["1"]}, {"fields": 0}, {"fields": 2}, {"width": 3}, {"places": []}]
)
def test_a_document_that_is_no_population_is_invalid(store, change):
    blocks = Population.of([[(1, 0)]]).blocks()
    store.put(blocks)
    with pytest.raises(EvidenceInvalid):
        Population.read(store, put_document(store, get_document(store, blocks[-1][0]) | change))
