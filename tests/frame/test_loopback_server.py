import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
from aiohttp import web

from vagusmaker_runner import loopback_server
from vagusmaker_runner.loopback_server import HOST, serve_on_loopback


def test_a_stuck_request_delays_neither_other_requests_nor_the_stop():
    stuck, released = threading.Event(), threading.Event()

    def respond(request):
        if request.path == "/stuck":
            stuck.set()
            released.wait()
        return web.Response(text="fine")

    with ThreadPoolExecutor() as pool:
        with serve_on_loopback(respond, 0, "--port") as port:
            waiting = pool.submit(httpx.get, f"http://{HOST}:{port}/stuck", trust_env=False, timeout=120)
            stuck.wait()
            assert httpx.get(f"http://{HOST}:{port}/", trust_env=False, timeout=120).text == "fine"
        assert isinstance(waiting.exception(), httpx.TransportError)
    released.set()


def test_a_malformed_request_and_a_silent_client_are_dropped_without_a_log_line(monkeypatch, caplog):
    with serve_on_loopback(lambda _: web.Response(), 0, "--port") as port:
        with socket.create_connection((HOST, port), 120) as client:
            client.sendall(b"GET / HTTP/1.1\r\nnot a header\r\n\r\n")
            assert b" 400 " in client.recv(100)
        monkeypatch.setattr(loopback_server, "IDLE_SECONDS", 0.01)
        with socket.create_connection((HOST, port), 120) as client:
            assert client.recv(1) == b""
    assert not caplog.records
