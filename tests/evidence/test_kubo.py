"""Our formats against a real Kubo."""

import json
from contextlib import closing

import pytest

from tests.evidence.blocks import put_bytes, raw
from tests.support.kubo import run_kubo
from vagusmaker.evidence.bundles import Bundle, get_bundle, put_bundle
from vagusmaker.evidence.car import export_car, import_car
from vagusmaker.evidence.documents import Link, document_blocks, get_document, put_document
from vagusmaker.evidence.remote import GatewayStore, KuboStore
from vagusmaker.evidence.store import EvidenceUnavailable, to_binary

BUNDLE = Bundle(1, "voter", 0, "small", {"temperature": 0.7}, [(0, 1, "yes", None)])
ABSENT = raw(b"nobody has this")[0]


@pytest.fixture(scope="module")
def kubo(tmp_path_factory):
    with run_kubo(tmp_path_factory.mktemp("kubo")) as kubo:
        yield kubo


@pytest.fixture
def kubo_store(kubo):
    with closing(KuboStore(kubo.api)) as store:
        yield store


def test_kubo_encodes_a_document_to_the_same_cid(kubo, store, tmp_path):
    value = {"zz": [0.5, -3, None], "é": ABSENT, "a": True, "link": Link(ABSENT)}
    as_json = tmp_path / "document.json"
    as_json.write_text(json.dumps({"version": 1, "value": value | {"link": {"/": ABSENT}}}))
    assert kubo.run("dag", "put", as_json).decode().strip() == put_document(store, value)


def test_a_bundle_has_the_same_cid_a_readable_header_and_outlasts_collection(kubo, kubo_store, store):
    cid = put_bundle(kubo_store, BUNDLE)
    assert cid == put_bundle(store, BUNDLE)
    kubo.run("repo", "gc")
    assert json.loads(kubo.run("dag", "get", cid))["value"]["settings"] == {"temperature": 0.7}
    assert get_bundle(kubo_store, cid) == BUNDLE
    assert get_bundle(GatewayStore(kubo.gateway), cid) == BUNDLE


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
@pytest.mark.parametrize("path", ["", "/ipfs", "/ipfs/"])
def test_the_gateway_may_redirect_to_a_subdomain_and_end_in_ipfs(kubo, kubo_store, host, path):
    cid = put_bytes(kubo_store, b"by gateway")
    assert GatewayStore(kubo.gateway.replace("127.0.0.1", host) + path).get(cid) == b"by gateway"


def test_the_api_may_be_given_as_a_url(kubo, kubo_store):
    cid = put_bytes(kubo_store, b"by URL")
    assert KuboStore(f"http://localhost:{kubo.api.split('/')[-1]}/").get(cid) == b"by URL"


def test_a_block_that_nobody_has_is_unavailable(kubo, kubo_store):
    for source in (kubo_store, GatewayStore(kubo.gateway)):
        with pytest.raises(EvidenceUnavailable):
            source.get(ABSENT)


def test_a_block_is_pinned_without_its_children_and_beside_an_operators_pin(kubo, kubo_store):
    theirs = put_bytes(kubo_store, b"pinned by the operator")
    kubo.run("pin", "add", theirs)
    [parent] = document_blocks({"child": Link(ABSENT)})
    kubo_store.put([raw(b"pinned by the operator"), parent])
    assert b"direct" in kubo.run("pin", "ls", parent[0])


def test_we_read_kubos_car(kubo, kubo_store, store, tmp_path):
    value = {
        "text": "large " * 400_000,
        "bundle": Link(put_bundle(kubo_store, BUNDLE)),
        "no link": to_binary(ABSENT),
    }
    root = put_document(kubo_store, value)
    (tmp_path / "kubo.car").write_bytes(kubo.run("dag", "export", root))
    assert import_car(store, tmp_path / "kubo.car") == [root]
    assert get_document(store, root) == value
    assert get_bundle(store, value["bundle"].cid) == BUNDLE


def test_kubo_pins_our_car_although_evidence_is_missing(kubo, store, tmp_path):
    whole = put_document(store, {"child": Link(put_bytes(store, b"child"))})
    partial = put_document(store, {"lost": Link(ABSENT)})
    assert export_car(store, [whole, partial], tmp_path / "ours.car") == [ABSENT]
    assert kubo.run("dag", "import", tmp_path / "ours.car").split()[2:] == [whole.encode(), b"success"]


def test_kubo_reads_our_car_with_thousands_of_roots(kubo, kubo_store, store, other_store, tmp_path):
    blocks = dict(document_blocks({"number": number})[0] for number in range(2000))
    store.put(blocks.items())
    path = tmp_path / "ours.car"
    assert export_car(store, blocks, path) == []
    assert b"Imported 2000 blocks" in kubo.run("dag", "import", "--stats", "--pin-roots=false", path)
    assert get_document(kubo_store, list(blocks)[-1]) == {"number": 1999}
    assert import_car(other_store, path) == list(blocks)
