import random
import zlib
from collections import Counter
from dataclasses import replace

import pytest

from tests.evidence.blocks import mutate, put_bytes
from vagusmaker.errors import VagusError
from vagusmaker.evidence.bundles import MAX_BUNDLE_BYTES, MAX_SAMPLES, Bundle, get_bundle, put_bundle
from vagusmaker.evidence.documents import Link, get_document, put_document, walk
from vagusmaker.evidence.store import DAG_CBOR, EvidenceInvalid, EvidenceUnavailable

SAMPLES = [
    (7, 1, "move = [9]", "illegal"),
    (7, 1, "塔\0", None),
    (8, 1, "", "malformed"),
    (7, 2, "塔\0", None),
]
BUNDLE = Bundle(3, "0x" + "ab" * 20, 0, "small", {"temperature": 0.7, "max_tokens": 750}, SAMPLES)


class Blocks(dict):
    """A store without a disk, so that fuzzing is quick."""

    put = dict.update

    def get(self, cid):
        if cid not in self:
            raise EvidenceUnavailable(cid)
        return self[cid]


def forge(store, compressed=None, **changes):
    header = get_document(store, put_bundle(store, BUNDLE))
    if compressed is not None:
        header["parts"] = [Link(put_bytes(store, compressed))]
    return put_document(store, header | changes)


def payload_of(store):
    return zlib.decompress(next(walk(store, put_bundle(store, BUNDLE)))[1])


@pytest.mark.parametrize("samples", [SAMPLES, [], [(2**62, 70_000, "late", None)]])
def test_a_bundle_round_trips(store, samples):
    bundle = replace(BUNDLE, samples=samples)
    assert get_bundle(store, put_bundle(store, bundle)) == bundle


def test_the_cid_depends_on_the_content_alone(store, other_store):
    reordered = replace(BUNDLE, settings=dict(reversed(BUNDLE.settings.items())))
    assert put_bundle(store, BUNDLE) == put_bundle(other_store, reordered)
    assert put_bundle(store, BUNDLE) != put_bundle(store, replace(BUNDLE, attempt=1))


def test_lone_surrogates_do_not_shift_other_replies(store):
    bundle = replace(BUNDLE, samples=[(0, 1, "a\ud83d", None), (1, 1, "\ude00b", None)])
    assert get_bundle(store, put_bundle(store, bundle)).samples == [(0, 1, "a?", None), (1, 1, "?b", None)]


def test_long_replies_span_blocks(store):
    rng = random.Random(1)
    bundle = replace(BUNDLE, samples=[(step, 1, rng.randbytes(1500).hex(), None) for step in range(1024)])
    cid = put_bundle(store, bundle)
    assert len(get_document(store, cid)["parts"]) > 1
    assert get_bundle(store, cid) == bundle


def test_repeated_replies_take_a_few_bytes_each(store):
    samples = [(step, turn, f"move {step}".ljust(80), None) for step in range(1024) for turn in (1, 2, 3)]
    cid = put_bundle(store, replace(BUNDLE, samples=samples))
    assert sum(len(data) for _, data in walk(store, cid)) < 4 * len(samples)


def test_a_bundle_that_nobody_could_read_is_not_written(store):
    with pytest.raises(VagusError, match="smaller windows"):
        put_bundle(store, replace(BUNDLE, samples=[SAMPLES[0]] * (MAX_SAMPLES + 1)))


@pytest.mark.parametrize(
    "changes",
    [
        {"task": -1},
        {"task": True},
        {"model": b"bytes"},
        {"settings": {"nested": {}}},
        {"first_step": 2**64 - 1},
        {"samples": 3},
        {"samples": 2**40},
        {"replies": 2},
        {"reasons": ["illegal"]},
        {"parts": []},
        {"parts": ["text"]},
        {"extra": 1},
    ],
    ids=str,
)
def test_a_false_header_is_invalid(store, changes):
    with pytest.raises(EvidenceInvalid):
        get_bundle(store, forge(store, **changes))


def test_a_stream_must_be_whole_and_alone(store):
    stream = zlib.compress(payload_of(store))
    assert get_bundle(store, forge(store, stream)) == BUNDLE
    for damaged in (stream[:-1], stream + b"\0"):
        with pytest.raises(EvidenceInvalid):
            get_bundle(store, forge(store, damaged))


def test_decompression_stops_at_the_limit(store):
    one_long_reply = MAX_BUNDLE_BYTES.to_bytes(4, "little") + bytes(MAX_BUNDLE_BYTES)
    with pytest.raises(EvidenceInvalid, match="too large"):
        get_bundle(store, forge(store, zlib.compress(one_long_reply, 1), samples=0, replies=1))


def test_fuzzed_bundles_are_refused_or_well_formed():
    rng, store, outcomes = random.Random(2), Blocks(), Counter()
    header, payload = store.get(put_bundle(store, BUNDLE)), payload_of(store)
    for _ in range(1000):
        for cid in (
            put_bytes(store, mutate(header, rng), DAG_CBOR),
            forge(store, zlib.compress(mutate(payload, rng))),
            forge(store, mutate(zlib.compress(payload), rng)),
        ):
            try:
                bundle = get_bundle(store, cid)
            except (EvidenceInvalid, EvidenceUnavailable) as refusal:
                assert str(refusal).isprintable()
                outcomes["refused"] += 1
            else:
                assert all(step >= 0 and turn >= 1 for step, turn, _, _ in bundle.samples)
                assert get_bundle(store, put_bundle(store, bundle)) == bundle
                outcomes["read"] += 1
    assert outcomes["refused"] > 1000 and outcomes["read"] > 50
