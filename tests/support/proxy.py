"""A JSON-RPC proxy on loopback that misbehaves as real endpoints do.

    with FaultyProxy(anvil_url) as proxy:
        chain = Chain(proxy.url)
        proxy.http_error(429, times=3)

Each fault applies to one method (or to all), `times` times (or for ever), and faults stack.
"""

import json
import threading
from collections import Counter
from dataclasses import dataclass
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import urllib3

from vagusmaker.protocol.answers import keccak


class HangUp(Exception):
    """Raised in a hook to close the connection without an answer."""


@dataclass
class Http:
    """Returned by a hook to answer outside JSON-RPC."""

    status: int
    body: bytes = b""


@dataclass
class Fault:
    hook: object
    method: str | None
    left: float


def result(request, value):
    return {"jsonrpc": "2.0", "id": request["id"], "result": value}


def error(request, message, code=-32000):
    return {"jsonrpc": "2.0", "id": request["id"], "error": {"code": code, "message": message}}


class FaultyProxy:
    def __init__(self, upstream):
        self.upstream = upstream
        self.calls = Counter()  # requests received, by method
        self._faults = []
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._pool = urllib3.PoolManager(maxsize=16, retries=False, timeout=300)
        self._server = _Server(("127.0.0.1", 0), partial(_Handler, self))
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self._closed.set()
        self._server.shutdown()
        self._server.server_close()
        self._pool.clear()

    def intercept(self, hook, method=None, times=None):
        """`hook(request, forward)` returns the answer; `forward(request)` gets the real one."""
        with self._lock:
            self._faults.append(Fault(hook, method, float("inf") if times is None else times))

    def heal(self):
        with self._lock:
            self._faults.clear()

    def rewrite_params(self, method, change, times=None):
        def hook(request, forward):
            return forward({**request, "params": change(request["params"])})

        self.intercept(hook, method, times)

    def rewrite_result(self, method, change, times=None):
        def hook(request, forward):
            answer = forward(request)
            succeeded = isinstance(answer, dict) and "result" in answer
            return result(request, change(answer["result"])) if succeeded else answer

        self.intercept(hook, method, times)

    def refuse(self, message, method=None, times=None, code=-32000):
        self.intercept(lambda request, _: error(request, message, code), method, times)

    def http_error(self, status, method=None, times=None):
        self.intercept(lambda *_: Http(status), method, times)

    def rate_limit(self, every=3):
        """Answer one request in `every` with HTTP 429."""
        self.intercept(lambda request, forward: forward(request) if self.calls.total() % every else Http(429))

    def hang_up(self, method=None, times=None):
        """Close the connection before the chain sees the request."""

        def hook(*_):
            raise HangUp

        self.intercept(hook, method, times)

    def time_out_after_forwarding(self, method="eth_sendRawTransaction", times=1, seconds=0.0):
        """Let the chain act on the request, keep silent for `seconds`, and close the connection."""

        def hook(request, forward):
            forward(request)
            self._closed.wait(seconds)
            raise HangUp

        self.intercept(hook, method, times)

    def stale_heads(self, behind, times=None):
        self.rewrite_result("eth_blockNumber", lambda head: hex(max(int(head, 16) - behind, 0)), times)

    def drop_transactions(self, times=1):
        """Accept transactions, and never pass them on."""

        def hook(request, _):
            return result(request, "0x" + keccak(bytes.fromhex(request["params"][0][2:])).hex())

        self.intercept(hook, "eth_sendRawTransaction", times)

    def cap_log_range(self, blocks, status=None):
        """Refuse wider ranges, with an undocumented error code or with the HTTP `status`."""

        def hook(request, forward):
            query = request["params"][0]
            if int(query["toBlock"], 16) - int(query["fromBlock"], 16) < blocks:
                return forward(request)
            return Http(status) if status else error(request, "no", code=-31999)

        self.intercept(hook, "eth_getLogs")

    def hide_accounts(self):
        """As a devnet that signs for nobody, and so gives no gas money."""
        self.rewrite_result("eth_accounts", lambda _: [])

    def answer(self, request):
        with self._lock:
            self.calls[request["method"]] += 1
        return self._pass(request, start=0)

    def _pass(self, request, start):
        with self._lock:
            for place, fault in enumerate(self._faults[start:], start):
                if fault.left > 0 and fault.method in (None, request["method"]):
                    fault.left -= 1
                    forward = partial(self._pass, start=place + 1)
                    break
            else:
                fault = None
        if fault:
            return fault.hook(request, forward)
        try:
            return self._pool.request("POST", self.upstream, json=request).json()
        except urllib3.exceptions.HTTPError:
            return Http(502)


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __init__(self, proxy, *args):
        self.proxy = proxy
        super().__init__(*args)

    def handle(self):
        try:
            super().handle()
        except (HangUp, ConnectionError):
            self.close_connection = True

    def do_POST(self):
        answer = self.proxy.answer(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        if not isinstance(answer, Http):
            answer = Http(200, json.dumps(answer).encode())
        self.send_response(answer.status)
        self.send_header("Content-Length", str(len(answer.body)))
        self.end_headers()
        self.wfile.write(answer.body)

    def log_message(self, *_):
        pass
