"""YAML files that people type: every scalar stays text, and every error names its line."""

import difflib
import re
import reprlib
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar, get_args

import yaml
from pydantic import BaseModel, ValidationError

from vagusmaker.errors import BadInput

MAX_YAML_BYTES = 1 << 20
# Aliases let a small file stand for a huge tree.
MAX_YAML_VALUES = 100_000

Model = TypeVar("Model", bound=BaseModel)
# The keys and list positions that lead to a value, as pydantic gives them.
Location = tuple[str | int, ...]

_short = reprlib.Repr()
_short.maxstring = 60


def quote(text: object) -> str:
    """A user's text, prepared for a one-line message: short, and free of control characters."""
    return _short.repr(text)


def nearest(word: str, known: Iterable[str]) -> str | None:
    folded = {name.casefold(): name for name in known}
    matches = difflib.get_close_matches(word.casefold(), folded, n=1)
    return folded[matches[0]] if matches else None


def suggest(word: str, known: Collection[str]) -> str:
    """The fix for an unknown name: its nearest match, or else the names to choose from."""
    if match := nearest(word, known):
        return f"did you mean {quote(match)}?"
    names = [quote(name) for name in known]
    return "use one of " + ", ".join(names[:20] + ["..."] * (len(names) > 20))


class YamlFile:
    """A file's mapping of keys, as nested dicts, lists and strings in `data`."""

    def __init__(self, path: Path, root: yaml.MappingNode) -> None:
        self.path = path
        self._lines: dict[Location, int] = {}
        self._nodes: dict[Location, yaml.Node] = {}
        self.data: dict[str, Any] = self._convert(root, ())

    def validate(self, model: type[Model]) -> Model:
        """The whole file as a `model`. Unknown keys are refused at every depth."""
        try:
            return model.model_validate(self.data, extra="forbid")
        except ValidationError as error:
            raise self.explain(error, list(_field_names(model))) from None

    def explain(self, error: ValidationError, known_keys: Iterable[str]) -> BadInput:
        """The most useful of the errors that pydantic found in `data`."""
        faults = error.errors()
        # A misspelt key is also a missing one, and the spelling is the cause.
        fault = min(faults, key=lambda fault: fault["type"] != "extra_forbidden")
        location = fault["loc"]
        key = next((part for part in reversed(location) if isinstance(part, str)), "")
        match fault["type"]:
            case "extra_forbidden":
                missing = [str(other["loc"][-1]) for other in faults if other["type"] == "missing"]
                return self.unknown_key(location, [*known_keys, *missing])
            case "missing":
                message = f"the key {quote(key)} is missing; add it"
            case "string_type":
                message = f"{key} must be text; put it in quotes"
            case "list_type" | "tuple_type":
                message = f"{key} must be a list, written as [first, second]"
            case "value_error":
                message = f"{key}: " * bool(key) + str(fault["ctx"]["error"])
            case _:
                problem = fault["msg"].removeprefix("Input ").removeprefix("Value ")
                message = f"{key} is {quote(fault['input'])}: {problem[:1].lower()}{problem[1:]}"
        return self.error(location, message)

    def unknown_key(self, location: Location, known_keys: Iterable[str]) -> BadInput:
        key = str(location[-1])
        return self.error(location, f"unknown key {quote(key)}; {suggest(key, dict.fromkeys(known_keys))}")

    def error(self, location: Location, message: str, containing: str = "") -> BadInput:
        """An error at the line of a key or, in a `|` block, at the first line `containing` some text."""
        while location and location not in self._lines:
            location = location[:-1]
        if not location:
            return BadInput(f"{self.path}: {message}")
        line, node = self._lines[location], self._nodes[location]
        if containing and isinstance(node, yaml.ScalarNode) and node.style == "|":
            line = node.start_mark.line + 2 + node.value.partition(containing)[0].count("\n")
        return BadInput(f"{self.path}, line {line}: {message}")

    def _convert(self, node: yaml.Node, location: Location) -> Any:
        self._nodes[location] = node
        self._lines.setdefault(location, node.start_mark.line + 1)
        if len(self._nodes) > MAX_YAML_VALUES:
            raise BadInput(f"{self.path} holds over {MAX_YAML_VALUES:,} values; shorten it")
        if isinstance(node, yaml.SequenceNode):
            return [self._convert(item, (*location, index)) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return dict(self._convert_pairs(node, location))
        if any("\ud800" <= character <= "\udfff" for character in node.value):
            raise self.error(
                location, r"a \u escape is only half of a surrogate pair; type the character itself"
            )
        return node.value

    def _convert_pairs(self, node: yaml.MappingNode, location: Location) -> Iterator[tuple[str, Any]]:
        for key, value in node.value:
            line = key.start_mark.line + 1
            where = f"{self.path}, line {line}"
            if not isinstance(key, yaml.ScalarNode):
                raise BadInput(f"{where}: a key must be plain text; put text with braces in quotes")
            inner = (*location, key.value)
            if inner in self._lines:
                raise BadInput(f"{where}: {quote(key.value)} is also on line {self._lines[inner]}; keep one")
            self._lines[inner] = line
            yield key.value, self._convert(value, inner)


def load_yaml(path: Path) -> YamlFile:
    """Read a YAML file of `key: value` lines. `yes`, `no` and `007` stay the text that was typed."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_YAML_BYTES + 1)
        if len(content) > MAX_YAML_BYTES:
            raise BadInput(f"{path} is over {MAX_YAML_BYTES >> 20} MiB; name a YAML file of settings")
        root = yaml.compose(content, yaml.BaseLoader)
        if not isinstance(root, yaml.MappingNode):
            raise BadInput(f"{path} must be a YAML file with lines of the form `key: value`")
        return YamlFile(path, root)
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise BadInput(f"{path}{line}: not valid YAML ({error.problem}); {_yaml_fix(content)}") from None
    except (yaml.YAMLError, ValueError, OverflowError):
        raise BadInput(f"{path} is not plain UTF-8 text; save it as UTF-8") from None
    except RecursionError:
        raise BadInput(f"{path} is nested too deeply; flatten it") from None


def _yaml_fix(content: bytes) -> str:
    if re.search(rb"(?m)^(?:\xef\xbb\xbf)?```", content):
        return "delete the lines that start with ```"
    if re.search(rb"(?m)^[ -]*(?:\w+:)?\xc2\xa0", content):
        return "the file has no-break spaces, as text copied from a web page may; type ordinary spaces there"
    return "indent with spaces, and put text with a colon, brace or backslash in 'single quotes'"


def _field_names(annotation: Any) -> Iterator[str]:
    """The keys of a model, and of the models within it."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            yield field.alias or name
            yield from _field_names(field.annotation)
    for argument in get_args(annotation):
        yield from _field_names(argument)
