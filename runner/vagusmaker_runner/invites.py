"""An invite: one string that tells a voter where the chain, the task and the relay are.

An invite is no secret and grants nothing. The seat belongs to the voter's key.
"""

import base64
import re
import zlib
from contextlib import suppress
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field

from vagusmaker.chain.task import Task
from vagusmaker.errors import BadInput, require_format
from vagusmaker.evidence.urls import parse_url

FORMAT = 1
MAX_LENGTH = 4096
DEFAULT_RELAY_URL = "ws://127.0.0.1:8765"

_WORD = re.compile(r"vagus([0-9]{1,6})_([A-Za-z0-9_-]*)")
# Mail and chat programs fold long words, and wrap them in quotes or invisible marks.
_PASTED = re.compile("[\\s\u00ad\u200b\u2060\ufeff'\"`<>\u2018\u2019\u201c\u201d]")
_RPC_URL = r"^https?://[!-~]{1,1024}$"
_RELAY_URL = r"^wss?://[!-~]{1,1024}$"


class Invite(BaseModel):
    """`relay` is None in direct mode."""

    model_config = ConfigDict(frozen=True, strict=True, extra="forbid")

    chain_id: int = Field(ge=1)
    rpc: str = Field(pattern=_RPC_URL, repr=False)
    contract: str = Field(pattern=r"^0x[0-9a-fA-F]{40}$")
    task: int = Field(ge=1)
    relay: Annotated[str, Field(pattern=_RELAY_URL)] | None

    @classmethod
    def to(cls, task: Task, relay_url: str | None = None, public_rpc: str | None = None) -> Self:
        """The invite to a task. One that names a relay URL keeps it in direct mode, as a source of evidence."""
        chain = task.chain
        if public_rpc is None and not chain.is_local:
            raise BadInput(
                f"your URL for {chain.label} may hold an API key, so it is not put in the invite; "
                "pass --public-rpc with a URL that voters may use"
            )
        default = DEFAULT_RELAY_URL if task.view().relay else None
        return cls(
            chain_id=chain.chain_id,
            rpc=parse_rpc_url(chain.url if public_rpc is None else public_rpc),
            contract=task.deployment.manager.address,
            task=task.id,
            relay=default if relay_url is None else parse_relay_url(relay_url),
        )

    def encode(self) -> str:
        body = self.model_dump_json().encode()
        return f"vagus{FORMAT}_" + base64.urlsafe_b64encode(body + _checksum(body)).decode().rstrip("=")

    @classmethod
    def decode(cls, text: str) -> Self:
        # The text is never quoted: a private key is an easy thing to paste here.
        word = _WORD.fullmatch(_PASTED.sub("", text)) if len(text) <= MAX_LENGTH else None
        if word is None:
            raise BadInput(f"that is not an invite; paste the long string that starts with vagus{FORMAT}_")
        require_format("the invite", int(word[1]), FORMAT)
        damaged = BadInput("the invite is cut short or mistyped; copy all of it again, or ask for another")
        try:
            data = base64.urlsafe_b64decode(word[2] + "==")
            invite = cls.model_validate_json(data[:-4])
        except ValueError:
            raise damaged from None
        if data[-4:] != _checksum(data[:-4]):
            raise damaged
        return invite


def parse_relay_url(text: str) -> str:
    text = text.strip().rstrip("/")
    with suppress(ValueError):
        if re.fullmatch(_RELAY_URL, text):
            parse_url("http" + text.removeprefix("ws"))
            return text
    raise BadInput(
        "the relay's URL is not valid; write ws://HOST:PORT or wss://HOST, with no password or query"
    )


def parse_rpc_url(text: str) -> str:
    url = text.strip()
    if not re.fullmatch(_RPC_URL, url):
        raise BadInput("the RPC URL for the invite is not valid; write it as https://HOST/PATH")
    return url


def _checksum(body: bytes) -> bytes:
    return zlib.crc32(body).to_bytes(4)
