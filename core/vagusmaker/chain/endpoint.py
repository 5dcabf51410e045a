"""JSON-RPC over HTTP: the one place that decides which failures are fatal and which are retried."""

import io
import ipaddress
import re
from collections.abc import Callable, Sequence
from typing import Any
from urllib.parse import urlsplit

import requests
import urllib3
from requests.adapters import HTTPAdapter
from web3 import HTTPProvider
from web3.types import RPCEndpoint

from vagusmaker.chain.errors import ChainUnavailable, Refused, StateGone
from vagusmaker.errors import BadInput
from vagusmaker.retry import RetryPolicy

MAX_ANSWER_BYTES = 32 << 20
CONNECT_SECONDS = 3.0
FIRST_PAUSE = 0.05
LONGEST_PAUSE = 5.0

# Providers share no error codes, so only the wording shows that a failure is temporary.
TEMPORARY = re.compile(
    r"rate.?limit|too many requests|request (rate|count|limit)|per second|header not found|unknown block"
    r"|indexing is in progress|temporarily unavailable|block (\S+ )?not found|header for hash not found"
    r"|could not find block|beyond current head|invalid block tag|BlockOutOfRange",
    re.IGNORECASE,
)
PRUNED = re.compile(
    r"missing trie node|historical state|state .*(is pruned|not available|unavailable)|no state available"
    r"|due to pruning",
    re.IGNORECASE,
)
# anvil says this both of a block that it has yet to mine and of one whose state it has dropped.
OUT_OF_RANGE = re.compile(r"block height is (\d+) but requested was (\d+)")


class Endpoint:
    """A JSON-RPC server. Its URL may hold an API key, so messages use `label`."""

    def __init__(self, url: str, timeout: float) -> None:
        try:
            parts = urlsplit(url)
            host, port = parts.hostname or "", parts.port
        except ValueError:
            host = ""
        if not re.fullmatch(r"[\w.:-]+", host) or parts.scheme not in ("http", "https"):
            raise BadInput("the RPC URL is malformed; pass one such as --rpc http://127.0.0.1:8545")
        self.label = f"{parts.scheme}://{f'[{host}]' if ':' in host else host}{f':{port}' if port else ''}"
        self.is_loopback = _is_loopback(host)
        # Runs before each retry. If it knows that the chain is permanently gone, it raises.
        self.on_unreachable: Callable[[], None] = lambda: None
        self._secrets = re.findall(
            r"[\w-]{8,}", f"{parts.username} {parts.password} {parts.path} {parts.query}"
        )

        session = requests.Session()
        session.trust_env = not self.is_loopback  # HTTP_PROXY must not carry local traffic off the machine
        session.mount(f"{parts.scheme}://", HTTPAdapter(pool_maxsize=64))
        session.hooks["response"].append(_limit_size)
        self._provider = HTTPProvider(
            url,
            request_kwargs={
                "headers": {"Content-Type": "application/json"},
                "allow_redirects": False,
                "timeout": (CONNECT_SECONDS, timeout),
            },
            session=session,
            exception_retry_configuration=None,
        )

    def request(self, method: str, params: Sequence[Any], attempts: int) -> Any:
        pauses = [min(FIRST_PAUSE * 2**retry, LONGEST_PAUSE) for retry in range(attempts - 1)]
        return RetryPolicy(pauses).call(lambda: self._ask(method, params), on=ChainUnavailable)

    def _ask(self, method: str, params: Sequence[Any]) -> Any:
        # Raised `from None` throughout: the libraries' own messages quote the whole URL.
        try:
            answer: Any = self._provider.make_request(RPCEndpoint(method), params)
        except requests.HTTPError as error:
            status = error.response.status_code
            if status in (408, 429) or status >= 500:
                raise self._unavailable(f"answered HTTP {status}") from None
            raise self._failure(method, params, f"HTTP {status} {error.response.text}") from None
        except (requests.ReadTimeout, urllib3.exceptions.ReadTimeoutError):
            raise self._unavailable("timed out") from None
        except (requests.RequestException, urllib3.exceptions.HTTPError):
            self.on_unreachable()
            raise self._unavailable("cannot be reached") from None
        except ValueError:
            answer = None

        match answer:
            case {"error": {"message": str(message)} as fault}:
                raise self._failure(method, params, message, fault.get("data")) from None
            case {"result": result}:
                return result
            case {"error": fault}:
                raise self._failure(method, params, str(fault)) from None
        raise self._unavailable("does not answer in JSON-RPC")

    def _failure(
        self, method: str, params: Sequence[Any], message: str, data: Any = None
    ) -> ChainUnavailable | Refused:
        for secret in self._secrets:
            message = message.replace(secret, "...")
        message = "".join(letter if letter.isprintable() else " " for letter in message[:300]).strip()
        refusal = f"the chain at {self.label} refused {method}: {message}"
        if "revert" not in message:
            blocks = OUT_OF_RANGE.search(message)
            pruned = PRUNED.search(message) or (blocks and int(blocks[2]) < int(blocks[1]))
            # The latest state is gone only if a block was mined in the middle of the request.
            if pruned and "latest" not in params and "pending" not in params:
                return StateGone(refusal)
            if pruned or TEMPORARY.search(message):
                return self._unavailable(f"is busy ({message})")
        return Refused(refusal, data)

    def _unavailable(self, cause: str) -> ChainUnavailable:
        return ChainUnavailable(
            f"the chain at {self.label} {cause}; check the URL and that the chain is running"
        )


def _limit_size(response: requests.Response, **_: Any) -> None:
    """Give up on an answer before it fills the memory."""
    body = response.raw.read(MAX_ANSWER_BYTES + 1, decode_content=True)
    if len(body) > MAX_ANSWER_BYTES:
        response.close()
        raise Refused(f"the chain's answer is larger than {MAX_ANSWER_BYTES >> 20} MiB")
    response.raw.release_conn()
    response.raw = io.BytesIO(body)


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
