import pytest

from tests.evidence.blocks import put_bytes, put_node
from vagusmaker.errors import BadInput
from vagusmaker.evidence.documents import (
    MAX_DEPTH,
    MAX_DOCUMENT_BYTES,
    Link,
    get_document,
    put_document,
    walk,
)
from vagusmaker.evidence.store import (
    DAG_CBOR,
    MAX_BLOCK_BYTES,
    RAW,
    EvidenceInvalid,
    EvidenceUnavailable,
    cid_of,
    to_binary,
)

ABSENT = cid_of(b"absent", RAW)


def test_values_round_trip_and_nothing_becomes_a_link_by_its_looks(store):
    value = {
        "text": ["", "a\0b", "塔 🗼", ABSENT],
        "bytes": [to_binary(ABSENT), b"\0" + to_binary(ABSENT)],
        "map": {"/": ABSENT, "parts": [], "version": 9},
        "scalars": [None, True, 0.1, -(2**64), 2**64 - 1],
    }
    cid = put_document(store, value)
    assert get_document(store, cid) == value
    assert [block for block, _ in walk(store, cid)] == [cid]


def test_lone_surrogates_are_replaced(store):
    assert get_document(store, put_document(store, {"k\udc00": "a\ud800"})) == {"k?": "a?"}


def test_the_order_of_keys_does_not_change_the_cid(store):
    assert put_document(store, {"b": 1, "aa": 2, "é": 3}) == put_document(store, {"é": 3, "aa": 2, "b": 1})


@pytest.mark.parametrize("size", [10, MAX_BLOCK_BYTES - 100, MAX_BLOCK_BYTES, 3 * MAX_BLOCK_BYTES])
def test_a_walk_copies_a_document_and_what_it_links_to(store, other_store, size):
    child = put_document(store, {"rows": ["one"]})
    value = {"text": "x" * size, "chunks": [Link(child), Link(child)]}
    cid = put_document(store, value)
    blocks = list(walk(store, cid))
    assert len(dict(blocks)) == len(blocks)
    assert blocks[-1][0] == cid
    other_store.put(blocks)
    assert get_document(other_store, cid) == value
    assert get_document(other_store, child) == {"rows": ["one"]}


@pytest.mark.parametrize("value", [float("nan"), 2**64, {1: 2}, {1}, bytes(MAX_DOCUMENT_BYTES)], ids=type)
def test_what_cannot_be_stored_is_refused(store, value):
    with pytest.raises(BadInput):
        put_document(store, {"value": value})


@pytest.mark.parametrize(
    "node",
    [
        [],
        {"value": {}},
        {"version": True, "value": {}},
        {"version": 1, "value": []},
        {"version": 1, "value": {}, "extra": 1},
        {"version": 1, "parts": [ABSENT], "links": []},
        {"version": 1, "parts": [Link(ABSENT)] * 18, "links": []},
    ],
)
def test_other_blocks_are_not_documents(store, node):
    with pytest.raises(EvidenceInvalid):
        get_document(store, put_node(store, node))


@pytest.mark.parametrize(
    "data",
    [
        b"",
        b"\x81" * 100_000 + b"\x00",
        b"\x81" * 500 + b"\x00",
        b"\x9b" + b"\x7f" * 8,
        b"\x5b" + b"\x7f" * 8,
        b"\xbb" + b"\x7f" * 8,
        b"\xd8\x23\x61a",
        b"\xd8\x2a\x45\x00\x01\x55\x00\x00",
    ],
    ids=["empty", "very deep", "deep", "huge list", "huge bytes", "huge map", "regex tag", "identity link"],
)
def test_malformed_cbor_is_invalid(store, data):
    with pytest.raises(EvidenceInvalid):
        list(walk(store, put_bytes(store, data, DAG_CBOR)))


def test_a_split_document_cannot_hide_its_links(store):
    inner = store.get(put_document(store, {"link": Link(ABSENT)}))
    cid = put_node(store, {"version": 1, "parts": [Link(put_bytes(store, inner))], "links": []})
    with pytest.raises(EvidenceInvalid, match="does not list"):
        get_document(store, cid)


def test_a_newer_document_is_unavailable_and_not_invalid(store):
    with pytest.raises(EvidenceUnavailable, match="upgrade"):
        get_document(store, put_node(store, {"version": 2, "anything": 1}))


def test_a_walk_is_bounded(store):
    chain = [put_bytes(store, b"leaf")]
    for _ in range(MAX_DEPTH):
        chain.append(put_node(store, [Link(chain[-1])] * 2))
    assert [cid for cid, _ in walk(store, chain[-2])] == chain[:-1]
    for root, limits in [(chain[-1], {}), (chain[5], {"max_blocks": 5}), (chain[5], {"max_bytes": 100})]:
        with pytest.raises(EvidenceInvalid, match="exceeds the limit"):
            list(walk(store, root, **limits))


def test_a_walk_stops_at_a_missing_block(store):
    with pytest.raises(EvidenceUnavailable, match=ABSENT):
        list(walk(store, put_document(store, {"link": Link(ABSENT)})))
