"""Connecting to a host that a stranger has named, which must not lead into this machine or its network."""

import asyncio
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Literal, TypeVar
from urllib.parse import urlsplit

T = TypeVar("T")

_GLOBAL_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
# Some clouds serve their machines' own settings here, and `is_global` does not know it.
_CLOUD_INTERNAL = (ip_network("192.0.0.0/24"), ip_network("168.63.129.16/32"))


class PrivateAddress(OSError):
    """Nothing was sent."""


def is_public(text: str) -> bool:
    address = ip_address(text)
    if isinstance(address, IPv6Address):
        translated = IPv4Address(address.packed[12:]) if address in _NAT64 else None
        if inner := address.ipv4_mapped or address.sixtofour or translated:
            return is_public(str(inner))
        return address in _GLOBAL_UNICAST and address.is_global
    return address.is_global and not address.is_multicast and not any(address in n for n in _CLOUD_INTERNAL)


async def public_addresses(host: str) -> list[str]:
    """What the host resolves to. Raises `PrivateAddress` if any of that is not public, or another `OSError`."""
    try:
        found = await asyncio.get_running_loop().getaddrinfo(host.strip("[]"), None, type=socket.SOCK_STREAM)
    except UnicodeError:
        raise OSError("that is not a host's name") from None
    addresses = list(dict.fromkeys(str(each[4][0]) for each in found))
    if not all(map(is_public, addresses)):
        raise PrivateAddress("its host is at a private or local address")
    return addresses


async def reach_of(url: str) -> Literal["public", "private"] | None:
    """None if its host does not resolve. This only warns early: `connect_publicly` is what guards a connection."""
    try:
        await public_addresses(urlsplit(url).hostname or "")
    except OSError as error:
        return "private" if isinstance(error, PrivateAddress) else None
    return "public"


async def connect_publicly(
    host: str, connect: Callable[[str], Awaitable[T]], unreachable: type[Exception] = OSError
) -> T:
    """`connect` gets the very addresses that were checked, since a second look-up could give others."""
    *addresses, last = await public_addresses(host)
    for address in addresses:
        with suppress(unreachable):
            return await connect(address)
    return await connect(last)
