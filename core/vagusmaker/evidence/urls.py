"""Base URLs that people type. An invalid one is never shown in a message, since it may hold a secret."""

import ipaddress
import re
from typing import NamedTuple

from pydantic import AnyHttpUrl, ValidationError


class BaseUrl(NamedTuple):
    scheme: str
    # An IPv6 address keeps its brackets.
    host: str
    port: int
    path: str

    @property
    def server(self) -> str:
        """The part that is safe to show: some services put a token in the path."""
        return f"{self.host}:{self.port}"

    @property
    def is_local(self) -> bool:
        """Whether the host is one of this machine's names for itself."""
        try:
            address = ipaddress.ip_address(self.host.strip("[]"))
        except ValueError:
            return self.host == "localhost"
        return address.is_loopback or address.is_unspecified


def parse_url(text: str) -> BaseUrl:
    """Raise `ValueError`, with the fix, unless `text` is a plain http or https URL."""
    if re.search(r"[@?#]", text):
        raise ValueError("the URL must not contain a user name, password or query; remove that part")
    try:
        url = AnyHttpUrl(text)
    except ValidationError:
        url = None
    if not (url and url.host and url.port and re.fullmatch(r"(?i)https?://[^\s\\]+", text)):
        raise ValueError("the URL is not valid; write it as http://HOST:PORT or https://HOST/PATH")
    return BaseUrl(url.scheme, url.host, url.port, (url.path or "").rstrip("/"))
