"""The real daemons, each in a process of its own."""

import json
import subprocess

import httpx

from tests.support.command import command_line
from tests.support.waits import wait_for


class Daemon:
    """Starts when its `with` block does, and is killed when that ends."""

    def __init__(self, home, *arguments):
        self.home = home
        self.log = home.with_suffix(".log")
        self._arguments = arguments

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()

    def start(self, *arguments):
        line = command_line(*(arguments or self._arguments), "--metrics-port", 0, home=self.home)
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                line, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=log
            )
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    def restart(self):
        self.kill()
        self.start()

    def events(self, name):
        lines = self.log.read_text().split("\n")[:-1]
        return [event for line in lines if line[:1] == "{" and (event := json.loads(line))["event"] == name]

    def wait_for(self, name, times=1):
        """The latest such event, once there have been so many."""

        def found():
            assert self.process.poll() is None or len(self.events(name)) >= times, self.log.read_text()
            return self.events(name)[times - 1 :]

        return wait_for(found)[-1]

    def get(self, path):
        port = self.wait_for("serving health and metrics")["port"]
        return httpx.get(f"http://127.0.0.1:{port}{path}", trust_env=False, verify=False, timeout=60)
