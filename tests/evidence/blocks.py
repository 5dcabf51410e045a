"""Blocks made by hand, as a stranger might make them."""

from vagusmaker.evidence.documents import encode
from vagusmaker.evidence.store import DAG_CBOR, RAW, cid_of


def raw(data):
    return cid_of(data, RAW), data


def put_bytes(store, data, codec=RAW):
    cid = cid_of(data, codec)
    store.put([(cid, data)])
    return cid


def put_node(store, value):
    return put_bytes(store, encode(value), DAG_CBOR)


def mutate(data, rng):
    """`data` with a few bytes changed, added or removed."""
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        place = rng.randrange(len(data) + 1)
        removed, added = rng.choice([(1, 1), (1, 1), (1, 1), (0, 1), (1, 0), (8, 8)])
        data[place : place + removed] = rng.randbytes(added)
    return bytes(data)
