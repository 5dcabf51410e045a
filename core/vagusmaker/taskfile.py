"""A task file: the keys that every kind shares, and the kind built from the rest."""

from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from vagusmaker.errors import BadInput
from vagusmaker.evidence.store import Store
from vagusmaker.kinds.base import BadSetting, Kind
from vagusmaker.kinds.registry import find_kind, installed_name
from vagusmaker.kinds.typed import TypedKind
from vagusmaker.protocol.planning import MAX_K, MAX_LEAD, Plan, plan
from vagusmaker.protocol.rule import MAX_ROUNDS, MAX_SEATS
from vagusmaker.textfiles import YamlFile, load_yaml, nearest, quote

LONGEST_STALL = 30 * 24 * 60 * 60


class TaskSettings(BaseModel, frozen=True, allow_inf_nan=False):
    """The planner chooses a value for any setting that is None."""

    bounty: Decimal = Field(gt=0, lt=10**30, decimal_places=36)
    error_rate: float = Field(0.1, ge=0, lt=0.5)
    confidence: float | None = Field(None, gt=0, lt=1)
    k: float = Field(4, ge=1, le=MAX_K)
    lead: float | None = Field(None, ge=1, le=MAX_LEAD)
    max_rounds: int | None = Field(None, ge=1, le=MAX_ROUNDS)
    max_undecided: float = Field(0.2, ge=0, le=1)
    max_tokens: int = Field(750, ge=1, le=200_000)
    # None leaves it to each voter.
    temperature: float | None = Field(None, ge=0, le=2)
    stall_time: int = Field(300, ge=10, le=LONGEST_STALL)
    relay_share: float = Field(0.05, ge=0, lt=1)
    panel: int | None = Field(None, ge=1, le=MAX_SEATS)
    second_look: bool = False


COMMON_KEYS = ("kind", *TaskSettings.model_fields)


@dataclass(frozen=True)
class TaskFile:
    path: Path
    kind: Kind
    settings: TaskSettings

    @property
    def inputs(self) -> list[Path]:
        """The files that no output may replace."""
        return [self.path, *self.kind.source_files]

    def plan(self, voters: int) -> Plan:
        """The confirm rule for a roster of this many seats."""
        chosen = self.settings.model_dump(include={"error_rate", "k", "confidence", "lead", "max_rounds"})
        return self._plan(voters=voters, **chosen)

    def panel_plan(self, seats: int) -> Plan:
        """One round, which must be unanimous."""
        settings = self.settings.model_dump(include={"error_rate", "confidence"})
        return self._plan(voters=seats, k=1, lead=seats, max_rounds=1, **settings)

    def _plan(self, **settings: Any) -> Plan:
        kind = self.kind
        return plan(kind.steps, independent=kind.independent, fields=kind.steps_per_row, **settings)


def load_task(path: Path, store: Store, limit: int | None = None, table: Path | None = None) -> TaskFile:
    """Read a task file, and put the data of its first `limit` steps (by default, all) in `store`.

    A JSON Lines `table` takes the place of its input.
    """
    if limit is not None and limit < 1:
        raise BadInput(f"the limit is {limit}; pass a limit of 1 or more")
    file = load_yaml(path)
    kind_class = _kind_class(file)
    known = (*COMMON_KEYS, *kind_class.keys)
    own = {key: value for key, value in file.data.items() if key not in COMMON_KEYS}
    for key in own:
        if kind_class.keys and key not in known:
            raise file.unknown_key((key,), known)
    _require(file, "bounty", "25")
    if table:
        if "input" not in kind_class.keys:
            raise file.error(("kind",), f"a {kind_class.name} task has no input, so it takes no rows")
        own = {key: own[key] for key in own.keys() - {"sheet", "encoding", "quotes"}} | {"input": str(table)}
    try:
        settings = TaskSettings.model_validate(file.data)
        if limit is None:
            kind = kind_class.from_settings(own, path.parent, store)
        else:
            kind = kind_class.first_steps(own, path.parent, store, limit)
    except ValidationError as error:
        raise file.explain(error, known) from None
    except BadSetting as error:
        raise file.error((error.key,), str(error), error.containing) from None
    for key in ("panel", "second_look"):
        if getattr(settings, key) and not (isinstance(kind, TypedKind) and kind.independent):
            raise file.error((key,), f"`{key}` is for questions that do not depend on each other; remove it")
    return TaskFile(path, kind, settings)


def _kind_class(file: YamlFile) -> type[Kind]:
    _require(file, "kind", "rows")
    name = file.data["kind"]
    try:
        return find_kind(installed_name(name) if isinstance(name, str) else repr(name))
    except BadInput as error:
        raise file.error(("kind",), str(error)) from None


def _require(file: YamlFile, key: str, example: str) -> None:
    """These keys are read before the kind can refuse unknown ones, so look for a misspelling here."""
    if key in file.data:
        return
    for typed in file.data:
        if nearest(typed, COMMON_KEYS) == key:
            raise file.unknown_key((typed,), [key])
    raise file.error((), f"the key {quote(key)} is missing; add a line such as `{key}: {example}`")
