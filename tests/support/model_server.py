"""A scriptable OpenAI-compatible server on loopback, for injecting faults.

    with ModelServer(lambda request: "yes" if request.number else failure(429)) as server:
        voter = parse_voter(f"any@{server.url}")

The script runs in the request's own thread, so it may sleep. It returns the model's text, a `Response`,
or `DROP` to close the connection without an answer.
"""

import json
import socket
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.waits import wait_for

DROP = object()


@dataclass
class Request:
    # Counts from 0, in order of arrival.
    number: int
    path: str
    # Names are in lower case.
    headers: dict
    body: dict

    @property
    def prompt(self):
        return self.body["messages"][-1]["content"]


@dataclass
class Response:
    # Bytes go out as they are, and anything else as JSON.
    body: object
    status: int = 200
    headers: Mapping = field(default_factory=dict)


def completion(content, finish_reason="stop", tokens=5, **message):
    """A reply. With `tokens=None` it has no usage."""
    choice = {"finish_reason": finish_reason, "message": {"role": "assistant", "content": content, **message}}
    usage = {} if tokens is None else {"usage": {"completion_tokens": tokens}}
    return Response({"object": "chat.completion", "choices": [choice], **usage})


def failure(status, message="injected fault", code=None, headers=None):
    return Response({"error": {"message": message, "code": code}}, status, headers or {})


class ModelServer(ThreadingHTTPServer):
    """Serves while in a `with` block. `requests` lists all that it was sent, and `script` may be replaced."""

    request_queue_size = 256

    def __init__(self, script):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script = script
        self.requests = []
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self._lock = threading.Lock()
        self._clients = set()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def drain(self):
        """Wait until every connection that was opened before this call has been handled."""
        # Connections are accepted in order, so all earlier ones are known once this one is.
        with socket.create_connection(self.server_address) as last:
            wait_for(lambda: last.getsockname() in self._clients)
            earlier = self._clients.copy()
        wait_for(lambda: earlier.isdisjoint(self._clients.copy()))

    def process_request(self, request, client_address):
        self._clients.add(client_address)
        super().process_request(request, client_address)

    def process_request_thread(self, request, client_address):
        super().process_request_thread(request, client_address)
        self._clients.discard(client_address)

    def answer(self, path, headers, body):
        with self._lock:
            request = Request(len(self.requests), path, headers, body)
            self.requests.append(request)
        response = self.script(request)
        return completion(response) if isinstance(response, str) else response


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        length = int(self.headers["Content-Length"])
        sent = self.rfile.read(length)
        if len(sent) < length:
            return
        headers = {name.lower(): value for name, value in self.headers.items()}
        response = self.server.answer(self.path, headers, json.loads(sent))
        if response is DROP:
            return
        body = response.body if isinstance(response.body, bytes) else json.dumps(response.body).encode()
        self.send_response(response.status)
        usual = {"Content-Type": "application/json", "Content-Length": len(body)}
        for name, value in {**usual, **response.headers}.items():
            self.send_header(name, str(value))
        # The client may have given up waiting.
        with suppress(ConnectionError):
            self.end_headers()
            self.wfile.write(body)

    def do_CONNECT(self):
        """As a proxy, it notes the request for a tunnel, and refuses."""
        self.server.answer(self.path, {name.lower(): value for name, value in self.headers.items()}, {})
        self.send_error(403)

    def log_message(self, *_):
        pass
