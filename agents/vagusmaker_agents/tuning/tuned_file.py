"""The task file that `tune` writes."""

import os
from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import yaml

from vagusmaker.kinds.rows.settings import Lesson
from vagusmaker.kinds.rows.source import input_path


class _Dumper(yaml.SafeDumper):
    """A task file's values are all text, so `yes` and `25` need no quotes."""

    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012


def _represent(dumper: _Dumper, value: object) -> yaml.ScalarNode:
    text = str(value)
    # YAML reads these as line breaks unless they are escaped.
    style = '"' if set(text) & set("\x85\u2028\u2029") else "|" if "\n" in text else None
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


for _scalar in (str, int, float):
    _Dumper.add_representer(_scalar, _represent)


def unused_name(task: Path) -> Path:
    """TASK.tuned.yaml, or with a number if that is taken."""
    stem = task.stem.partition(".tuned")[0]
    names = (f"{stem}.tuned{f'-{number}' * (number > 1)}.yaml" for number in count(1))
    return next(path for path in map(task.with_name, names) if not os.path.lexists(path))


def tuned_task(keys: Mapping[str, Any], task: Path, out: Path, lessons: Sequence[Lesson]) -> str:
    """The text of a task file for `out`: the `keys` of `task` with these lessons, and the same input."""
    keys = {key: value for key, value in keys.items() if key != "lessons"}
    if not keys["input"].startswith(("/", "~/")):
        source = input_path(task.parent, keys["input"])
        keys["input"] = os.path.relpath(source.parent.resolve() / source.name, out.parent.resolve())
    if lessons:
        keys["lessons"] = [lesson.model_dump() for lesson in lessons]
    return yaml.dump(keys, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1_000)
