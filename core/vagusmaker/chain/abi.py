"""A contract's ABI, prepared once so that encoding a call or decoding a log adds little to eth_abi's own cost."""

import keyword
import re
from collections import defaultdict, namedtuple
from collections.abc import Callable, Iterable, Sequence
from functools import cache, cached_property, lru_cache
from typing import Any

from eth_abi.abi import decode, encode
from eth_abi.exceptions import DecodingError, EncodingError
from eth_utils.abi import collapse_if_tuple
from eth_utils.address import to_checksum_address

from vagusmaker.chain.artifacts import all_artifacts, earlier_artifacts
from vagusmaker.chain.events import Event, event_class
from vagusmaker.errors import BadInput
from vagusmaker.protocol.answers import keccak

Entry = dict[str, Any]

checksummed: Callable[[str], str] = lru_cache(maxsize=4096)(to_checksum_address)


class Undecodable(ValueError):
    """The bytes do not fit the ABI."""


class Fields:
    """The inputs or outputs of a function, event or error."""

    def __init__(self, name: str, entries: Sequence[Entry]) -> None:
        self._name = name
        self._entries = entries
        self.types = [collapse_if_tuple(entry) for entry in entries]
        # Anyone can put invalid UTF-8 in a Solidity string, and that must not stop a reader.
        self._raw_types = [kind.replace("string", "bytes") for kind in self.types]

    @cached_property
    def shape(self) -> Callable[[Iterable[Any]], Any]:
        """Turns eth_abi's values into a namedtuple."""
        return _struct(self._name, self._entries)

    def encode(self, values: Sequence[Any]) -> bytes:
        if len(values) != len(self.types):
            raise TypeError(f"{self._name} takes {len(self.types)} arguments, not {len(values)}")
        try:
            return encode(self.types, values)
        except EncodingError as error:
            raise BadInput(
                f"an argument of the contract function {self._name} is invalid: {str(error)[:300]}"
            ) from None

    def unpack(self, data: bytes) -> tuple[Any, ...]:
        try:
            return decode(self._raw_types, data)
        except (DecodingError, OverflowError) as error:
            raise Undecodable(self._name) from error

    def decode(self, data: bytes) -> Any:
        return self.shape(self.unpack(data))


class Signature:
    """A function or an error."""

    def __init__(self, entry: Entry) -> None:
        self.name: str = entry["name"]
        self.inputs = Fields(self.name, entry["inputs"])
        self.outputs = Fields(self.name, entry.get("outputs", []))
        self.text = f"{self.name}({','.join(self.inputs.types)})"
        self.selector = keccak(self.text.encode())[:4]


class EventType:
    def __init__(self, entry: Entry) -> None:
        inputs = entry["inputs"]
        self.name: str = entry["name"]
        self.topic = "0x" + keccak(Signature(entry).text.encode()).hex()
        self.topic_count = 1 + sum(field["indexed"] for field in inputs)
        self._indexed = [field["indexed"] for field in inputs]
        fields = [_as_topic(field) if field["indexed"] else field for field in inputs]
        self._all = Fields(self.name, fields)
        self._topics = Fields(self.name, [field for field in fields if field["indexed"]])
        self._data = Fields(self.name, [field for field in fields if not field["indexed"]])

    @cached_property
    def event_class(self) -> type[Event]:
        return event_class(self.name, frozenset(_snake_case(entry["name"]) for entry in self._all._entries))

    def decode(self, topics: bytes, data: bytes) -> Any:
        from_topics, from_data = iter(self._topics.unpack(topics)), iter(self._data.unpack(data))
        return self._all.shape([next(from_topics if indexed else from_data) for indexed in self._indexed])


class Abi:
    def __init__(self, entries: Iterable[Entry]) -> None:
        self.constructor = Fields("constructor", [])
        self.errors: dict[bytes, Signature] = {}
        # The Transfer events of ERC-20 and ERC-721 differ only in their number of topics.
        self.events: dict[tuple[str, int], EventType] = {}
        self._functions: dict[str, list[Signature]] = defaultdict(list)
        for entry in entries:
            match entry["type"]:
                case "constructor":
                    self.constructor = Fields("constructor", entry["inputs"])
                case "function":
                    function = Signature(entry)
                    self._functions[function.name].append(function)
                    self._functions[function.text].append(function)
                case "error":
                    error = Signature(entry)
                    self.errors[error.selector] = error
                case "event":
                    event = EventType(entry)
                    self.events[event.topic, event.topic_count] = event

    def function(self, name: str, arguments: int) -> Signature:
        """Finds a function by name, or by its whole signature if its overloads have the same number of arguments."""
        found = [each for each in self._functions.get(name, ()) if len(each.inputs.types) == arguments]
        if len(found) != 1:
            raise TypeError(f"the ABI has {len(found)} functions named {name} with {arguments} arguments")
        return found[0]


@cache
def shipped_abi() -> Abi:
    """The errors and events of all our contracts: a call to one can raise or log those of any other."""
    built_in: list[Entry] = [
        {"type": "error", "name": "Error", "inputs": [{"name": "message", "type": "string"}]},
        {"type": "error", "name": "Panic", "inputs": [{"name": "code", "type": "uint256"}]},
    ]
    entries = [entry for artifact in earlier_artifacts() + all_artifacts() for entry in artifact.abi]
    return Abi(built_in + [entry for entry in entries if entry["type"] in ("error", "event")])


def _as_topic(field: Entry) -> Entry:
    """An indexed value that is not a single word is logged as its hash."""
    hashed = field["type"] in ("string", "bytes", "tuple") or field["type"].endswith("]")
    return {**field, "type": "bytes32"} if hashed else field


def _struct(name: str, entries: Sequence[Entry]) -> Callable[[Iterable[Any]], Any]:
    record: Any = namedtuple(name, [_snake_case(entry["name"]) for entry in entries], rename=True)  # type: ignore[misc]
    converters = [_converter(entry) for entry in entries]
    return lambda values: record._make(
        [convert(value) for convert, value in zip(converters, values, strict=True)]
    )


def _converter(entry: Entry) -> Callable[[Any], Any]:
    kind = entry["type"]
    if kind.endswith("]"):
        convert = _converter({**entry, "type": kind[: kind.rindex("[")]})
        return lambda values: tuple(map(convert, values))
    if kind == "tuple":
        return _struct("Struct", entry["components"])
    if kind == "address":
        return checksummed
    if kind == "string":
        return lambda value: value.decode(errors="replace")
    return lambda value: value


def _snake_case(name: str) -> str:
    name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name.strip("_")).lower()
    return f"{name}_" if keyword.iskeyword(name) else name
