"""Which models vote, as people write it: `MODEL@URL`, or a voters file."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from vagusmaker.errors import BadInput
from vagusmaker.evidence.urls import parse_url
from vagusmaker.protocol.rule import MAX_SEATS
from vagusmaker.taskfile import TaskSettings
from vagusmaker.textfiles import load_yaml, quote
from vagusmaker_agents.models.prices import Price

_EXAMPLE = "llama3.2@http://127.0.0.1:11434/v1"
AZURE_ADVICE = (
    "for Azure, write https://RESOURCE.openai.azure.com/openai/v1, with the deployment's name as the model"
)
# Fields of a request that `extra` may not set.
_RESERVED = {"model", "messages", "temperature", "max_tokens", "max_completion_tokens", "reasoning_effort"}
_RESERVED |= {"seed", "stream", "n"}


def _is_unset(value: object) -> bool:
    return value is None


class VoterSettings(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, str_strip_whitespace=True, hide_input_in_errors=True
    )

    model: str
    # The base URL of an OpenAI-compatible API. Its path may be private.
    url: Annotated[str, Field(repr=False)]
    # What reports and evidence call this voter; the model's name unless given.
    name: str = ""
    # The environment variable that holds this voter's key. Without it, no key is sent.
    key_env: str | None = None
    max_tokens: Annotated[int, Field(ge=1, le=200_000)] = 750
    # Above 0, or every round would repeat the first and count one opinion many times.
    temperature: Annotated[float, Field(ge=0, le=2)] = 0.7
    # Seconds for one request.
    timeout: Annotated[float, Field(gt=0, le=86_400)] = 120
    # Requests in flight at once. Unless it is set, it is found.
    concurrency: Annotated[int, Field(ge=1, le=256)] | None = None
    # These two are dumped only when set, since stored hashes cover a voter's dump.
    reasoning_effort: str | None = Field(None, min_length=1, max_length=40, exclude_if=_is_unset)
    # More fields for the body of each request. Text is read as JSON.
    extra: dict[str, Any] | None = Field(None, exclude_if=_is_unset)
    # It shapes no reply, so no stored hash covers it.
    price: Price | None = Field(None, exclude_if=_is_unset)

    def __hash__(self) -> int:
        return hash((self.name, self.model, self.url))

    @model_validator(mode="before")
    @classmethod
    def _name_after_model(cls, data: Any) -> Any:
        if isinstance(data, dict) and "model" in data and not data.get("name"):
            return data | {"name": data["model"]}
        return data

    @field_validator("model", "name")
    @classmethod
    def _fit_to_publish(cls, name: str) -> str:
        if not 0 < len(name) <= 200 or not name.isprintable():
            raise ValueError("it must be 1 to 200 printable characters")
        if "://" in name:
            raise ValueError("it is published in evidence, so it must hold no URL")
        return name

    @field_validator("url")
    @classmethod
    def _base_url(cls, url: str) -> str:
        if "api-version=" in url:
            raise ValueError(f"it must hold no query; {AZURE_ADVICE}")
        if "@" in url or "?" in url:
            raise ValueError(
                "it must hold no password or query; put a key in the variable that key_env names"
            )
        parse_url(url)
        # Vendors' documentation shows the full address as often as the base.
        return url.rstrip("/").removesuffix("/chat/completions")

    @field_validator("extra", mode="before")
    @classmethod
    def _request_fields(cls, extra: Any) -> Any:
        if extra is None:
            return None
        try:
            fields = json.loads(extra) if isinstance(extra, str) else extra
            text = json.dumps(fields, sort_keys=True, allow_nan=False, ensure_ascii=False).encode()
        except (TypeError, ValueError, RecursionError):
            fields = None
        if not isinstance(fields, dict) or len(text) > 100_000:
            raise ValueError('it must be up to 100 kB of keys and values, such as {"top_p": 0.9}')
        if reserved := sorted(fields.keys() & _RESERVED):
            raise ValueError(
                f"VagusMaker sets {reserved[0]} itself, or from a setting of its own; leave it out"
            )
        return json.loads(text) or None

    @field_validator("price", mode="before")
    @classmethod
    def _dollars(cls, price: Any) -> Price | None:
        return None if price is None else Price.read(price)

    @field_validator("key_env")
    @classmethod
    def _variable_name(cls, variable: str | None) -> str | None:
        if variable is not None and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", variable):
            raise ValueError(
                "it must be the name of an environment variable in capitals, such as MY_KEY, and not the key itself"
            )
        return variable


class _VotersFile(BaseModel):
    voters: list[VoterSettings]


class _JsonScalars(yaml.BaseLoader):
    """Servers check types, so in `extra` an unquoted number, true, false or null is not text."""

    def construct_scalar(self, node: Any) -> Any:
        is_typed = re.fullmatch(
            r"(?i)true|false|null|-?(0|[1-9]\d{0,30})(\.\d+)?(e[-+]?\d+)?", node.value, re.ASCII
        )
        return json.loads(node.value.lower()) if is_typed and not node.style else node.value


def parse_voter(text: str, **defaults: Any) -> VoterSettings:
    """Read `MODEL@URL`. A default of None is left out."""
    # A model's name can hold `@`, so the URL's scheme marks the split.
    parts = re.fullmatch(r"(?is)(.*?)@(https?://.*)", text)
    if not parts:
        raise BadInput(f"a voter is written MODEL@URL, such as {_EXAMPLE}")
    try:
        return VoterSettings.model_validate(_given(defaults) | {"model": parts[1], "url": parts[2]})
    except ValidationError as error:
        fault = error.errors()[0]
        problem = fault["msg"].removeprefix("Value error, ").replace("Input", "it")
        raise BadInput(f"a voter's {fault['loc'][0]}: {problem}") from None


def load_voters(path: Path, **defaults: Any) -> list[VoterSettings]:
    """Read a YAML file whose `voters` key lists settings. The file's values win over `defaults`."""
    file = load_yaml(path)
    match file.data:
        case {"voters": list(entries)} if entries:
            for index, entry in enumerate(entries):
                if not isinstance(entry, dict):
                    raise file.error(("voters", index), "a voter needs the keys `model` and `url`")
                if isinstance(entry.get("extra"), dict):
                    entry["extra"] = yaml.load(path.read_bytes(), _JsonScalars)["voters"][index]["extra"]
                entries[index] = _given(defaults) | entry
        case {"voters": _}:
            raise file.error(("voters",), "list the voters here, starting each with `- model:`")
    return file.validate(_VotersFile).voters


def read_roster(
    voters: Sequence[str | VoterSettings], voters_file: Path | None, settings: TaskSettings
) -> list[VoterSettings]:
    """The file's voters and then the others. What a voter leaves unset comes from the task."""
    defaults = settings.model_dump(include={"max_tokens", "temperature"}, exclude_none=True)
    roster = load_voters(voters_file, **defaults) if voters_file else []
    for voter in voters:
        if isinstance(voter, str):
            roster.append(parse_voter(voter, **defaults))
        else:
            roster.append(voter.model_validate(defaults | voter.model_dump(exclude_unset=True)))
    if not roster:
        raise BadInput("no voter is named; pass --voter MODEL@URL once for each seat, or --voters FILE")
    return check_roster(roster)


def check_roster(voters: Sequence[VoterSettings]) -> list[VoterSettings]:
    """The voters, each under a name of its own, after checking that they can share a task."""
    if not 1 <= len(voters) <= MAX_SEATS:
        raise BadInput(f"a task needs 1 to {MAX_SEATS} voters, not {len(voters)}")
    fixed_opinions = set()
    key_hosts: dict[str, str] = {}
    for voter in voters:
        url = parse_url(voter.url)
        if voter.temperature == 0:
            opinion = voter.model, url._replace(host="localhost") if url.is_local else url
            if opinion in fixed_opinions:
                raise BadInput(
                    f"two voters ask {quote(voter.model)} at temperature 0, which is one opinion counted "
                    "twice; raise the temperature or use different models"
                )
            fixed_opinions.add(opinion)
        if voter.key_env and key_hosts.setdefault(voter.key_env, url.host) != url.host:
            raise BadInput(
                f"the key in {voter.key_env} would go to both {key_hosts[voter.key_env]} and {url.host}; "
                "give each host a variable of its own in a voters file"
            )
    return _named_apart(voters)


def _named_apart(voters: Sequence[VoterSettings]) -> list[VoterSettings]:
    names = [voter.name for voter in voters]
    taken = set(names)
    roster = []
    for voter in voters:
        name, number = voter.name, 0
        while names.count(voter.name) > 1 and name in taken:
            number += 1
            name = f"{voter.name}-{number}"
        taken.add(name)
        roster.append(voter.model_copy(update={"name": name}))
    return roster


def _given(defaults: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in defaults.items() if value is not None}
