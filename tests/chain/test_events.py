"""The event classes and the enums, held against the compiled contracts and their source."""

import re
from enum import IntEnum
from pathlib import Path
from typing import get_args, get_origin, get_type_hints

import pytest

from vagusmaker.audit.snapshot import LogDigest
from vagusmaker.chain import events
from vagusmaker.chain.abi import Abi, EventType, _snake_case, shipped_abi
from vagusmaker.chain.artifacts import all_artifacts
from vagusmaker.chain.events import Departure, Event, Safety, SeatVacated, Shortage, SignalSource, Status
from vagusmaker.chain.logs import decode_log

# From the token and access-control standards. Nothing reads their fields.
STANDARD = {
    *("Transfer", "Approval", "ApprovalForAll", "Locked", "Unlocked"),
    *("RoleAdminChanged", "EIP712DomainChanged"),
}
OURS = {
    entry["name"]: entry
    for artifact in all_artifacts()
    for entry in artifact.abi
    if entry["type"] == "event" and entry["name"] not in STANDARD
}
ENUMS = {
    "Departure": Departure,
    "State": Safety,
    "Source": SignalSource,
    "Status": Status,
    "Shortage": Shortage,
}
VOTER = "0x" + "11" * 20


def assert_fields(hints, entries):
    assert hints.keys() == {_snake_case(entry["name"]) for entry in entries}
    for entry in entries:
        assert_type(hints[_snake_case(entry["name"])], entry)


def assert_type(hint, entry):
    kind = entry["type"]
    if kind.endswith("[]"):
        assert (get_origin(hint), get_args(hint)[1]) == (tuple, ...)
        assert_type(get_args(hint)[0], entry | {"type": kind[:-2]})
    elif kind == "tuple":
        names = tuple(_snake_case(each["name"]) for each in entry["components"])
        if get_origin(hint) is tuple:
            assert_fields(dict(zip(names, get_args(hint), strict=True)), entry["components"])
        else:
            assert hint._fields == names
            assert_fields(get_type_hints(hint), entry["components"])
    elif entry["internalType"].startswith("enum "):
        assert hint is ENUMS[re.split("[ .]", entry["internalType"])[-1]]
    else:
        assert (
            hint
            is {"uint": int, "address": str, "string": str, "bytes": bytes, "bool": bool}[
                kind.rstrip("0123456789")
            ]
        )


@pytest.mark.parametrize("name", OURS)
def test_each_event_has_a_class_with_its_fields_and_types(name):
    cls = getattr(events, name)
    assert EventType(OURS[name]).event_class is cls
    own = {field: hint for field, hint in get_type_hints(cls).items() if field not in Event.__annotations__}
    assert_fields(own, OURS[name]["inputs"])


def test_each_class_is_an_event_of_the_contracts():
    classes = {
        name for name, each in vars(events).items() if isinstance(each, type) and issubclass(each, Event)
    }
    assert classes - {"Event", "TaskEvent", "ScopeEvent"} == {*OURS, "SplitDeclared"}


@pytest.mark.parametrize("name", ENUMS)
def test_the_enums_number_their_members_as_the_contracts_do(name):
    source = "".join(path.read_text() for path in (Path(__file__).parents[2] / "contracts").rglob("*.sol"))
    [body] = re.findall(rf"enum {name} {{(.*?)}}", re.sub("//.*", "", source), re.DOTALL)
    members = {_snake_case(word).upper(): number for number, word in enumerate(re.findall(r"\w+", body))}
    members = {word: number for word, number in members.items() if word not in ("UNKNOWN", "NONE")}
    assert {member.name: member.value for member in ENUMS[name]} == members


def decoded(abi, name, topics, words):
    [kind] = [each for each in abi.events.values() if each.name == name]
    log = {
        "address": VOTER,
        "topics": [kind.topic, *(f"0x{topic:064x}" for topic in topics)],
        "data": "0x" + "".join(f"{word:064x}" for word in words),
        "blockNumber": "0x5",
        "logIndex": "0x1",
        "transactionHash": "0xab",
    }
    return decode_log(log, abi)


def test_a_log_decodes_to_its_class_and_keeps_the_released_digest():
    event = decoded(shipped_abi(), "SeatVacated", [7, int(VOTER, 16)], [4, 3])
    assert type(event) is SeatVacated
    assert (event.task_id, event.voter, event.seat, event.block) == (7, VOTER, 4, 5)
    assert event.reason is Departure.RED_FLAG
    assert not isinstance(event.args.reason, IntEnum)

    digest = LogDigest()
    digest.add(event)
    assert str(digest) == "0xf1e2d75e638cc669723460d58a9fb22876fbc6629ce5558eb23e4a8150862ddd"


def test_a_foreign_event_with_one_of_our_names_is_a_plain_event():
    inputs = [{"name": "wages", "type": "uint256", "indexed": False}]
    event = decoded(Abi([{"type": "event", "name": "Paid", "inputs": inputs}]), "Paid", [], [9])
    assert (type(event), event.args.wages) == (Event, 9)
