import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.evidence.blocks import raw
from vagusmaker.errors import VagusError
from vagusmaker.evidence.embedded import EmbeddedStore
from vagusmaker.evidence.store import (
    DAG_CBOR,
    MAX_BLOCK_BYTES,
    RAW,
    EvidenceInvalid,
    EvidenceUnavailable,
    cid_of,
    from_digest,
    to_digest,
)

EMPTY = "bafkreihdwdcefgh4dqkjv67uzcmw7ojee6xedzdetojuzjevtenxquvyku"
PRELUDE = """
import itertools, pathlib, resource, sys
from vagusmaker.errors import VagusError
from vagusmaker.evidence.store import RAW, cid_of
from vagusmaker.evidence.embedded import EmbeddedStore
store = EmbeddedStore(pathlib.Path(sys.argv[1]))
def put(text):
    data = text.encode() * 1000
    store.put([(cid_of(data, RAW), data)])
    print(cid_of(data, RAW), flush=True)
"""


def writer(folder, code):
    return subprocess.Popen([sys.executable, "-c", PRELUDE + code, folder], stdout=subprocess.PIPE, text=True)


def tamper(folder, statement):
    with closing(sqlite3.connect(folder / "blocks.sqlite")) as database, database:
        database.execute(statement)


def test_the_empty_block_has_its_well_known_cid():
    assert cid_of(b"", RAW) == EMPTY


@pytest.mark.parametrize("codec", [RAW, DAG_CBOR])
def test_every_digest_has_a_cid(codec):
    for byte in range(256):
        digest = bytes([byte]) * 32
        assert to_digest(from_digest(digest, codec)) == digest


@pytest.mark.parametrize(
    "cid", ["", "../x", EMPTY.upper(), EMPTY + "\n", EMPTY[:-1] + "v", "bafybei" + EMPTY[7:], "\x1b[2J" * 99]
)
def test_other_forms_of_cid_are_refused(store, cid):
    with pytest.raises(EvidenceInvalid) as refusal:
        store.get(cid)
    assert str(refusal.value).isprintable()


def test_reading_creates_nothing(store, tmp_path):
    with pytest.raises(EvidenceUnavailable):
        store.get(EMPTY)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("bad", [(EMPTY, b"x"), raw(bytes(MAX_BLOCK_BYTES + 1))], ids=["changed", "large"])
def test_one_bad_block_keeps_all_out(store, bad):
    good = raw(b"good")
    with pytest.raises(EvidenceInvalid):
        store.put([good, bad])
    with pytest.raises(EvidenceUnavailable):
        store.get(good[0])


def test_a_changed_block_is_invalid_until_it_is_put_again(store, tmp_path):
    cid, data = raw(b"vote")
    store.put([(cid, data)])
    tamper(tmp_path / "store", "UPDATE blocks SET data = 'veto'")
    with pytest.raises(EvidenceInvalid):
        store.get(cid)
    store.put([(cid, data)])
    assert store.get(cid) == data


def test_a_newer_store_is_refused(store, tmp_path):
    store.put([raw(b"")])
    store.close()
    tamper(tmp_path / "store", "PRAGMA user_version = 2")
    with pytest.raises(VagusError, match=r"version 2.*upgrade"):
        store.put([raw(b"")])


def test_a_file_that_is_no_database_is_named(tmp_path):
    (tmp_path / "blocks.sqlite").write_text("something else" * 99)
    with pytest.raises(VagusError, match=r"blocks\.sqlite: file is not a database"):
        EmbeddedStore(tmp_path).get(EMPTY)


def test_threads_share_a_store(store):
    def put_and_get(number):
        cid, data = raw(b"%d" % number)
        store.put([(cid, data)])
        return int(store.get(cid))

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(put_and_get, range(100))) == list(range(100))


def test_processes_share_a_new_store_and_lose_nothing_when_killed(store, tmp_path):
    code = "for n in itertools.count(): put(f'{} {{n}}')"
    writers = [writer(tmp_path / "store", code.format(name)) for name in "abc"]
    cids = []
    for process in writers:
        with process:
            cids += [process.stdout.readline().strip() for _ in range(20)]
            process.kill()
            cids += process.stdout.read().split()
    assert len({store.get(cid) for cid in cids}) == len(cids) >= 60


@pytest.mark.parametrize("room", [0, 5_000, 200_000])
def test_a_full_disk_gives_a_clear_error_and_a_store_that_opens(store, tmp_path, room):
    code = f"""
resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))
try:
    for n in range(1000): put(str(n))
except VagusError as error:
    print(error)
"""
    *cids, message = writer(tmp_path / "store", code).communicate()[0].splitlines()
    assert "free space" in message
    assert all(store.get(cid) for cid in cids)
    store.put([raw(b"")])
    assert store.get(EMPTY) == b""
