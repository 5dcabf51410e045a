"""A relay and seven nodes, each its own process, on anvil, with instant simulated models.

    python benchmarks/daemons.py [--disks 13] [--error-rate 0.2]

An instant model takes no time to reply, so all the time of a step counts as the daemons' own. The clock runs from the
first settlement to the last, which leaves out start-up and includes signing and settling. On a busy machine, look at
the CPU time.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path

import psutil

from vagusmaker.chain.offer import Offer
from vagusmaker.chain.task import Task
from vagusmaker_cli.demo.hanoi import grader_for
from vagusmaker_cli.demo.scenario import Scenario
from vagusmaker_runner.devnet.lifecycle import choose_port
from vagusmaker_runner.invites import Invite
from vagusmaker_runner.session import Session, connect
from vagusmaker_runner.summary import summarize

SEATS = 7


class Daemon:
    def __init__(self, home: Path, *arguments: object) -> None:
        self.name, self._log = home.name, home.with_suffix(".log")
        line = [sys.executable, "-m", "vagusmaker_cli", *map(str, arguments), "--home", str(home)]
        with self._log.open("w") as log:
            self.process = psutil.Popen(line, stdout=subprocess.DEVNULL, stderr=log)

    def events(self, name: str) -> list[dict]:
        lines = self._log.read_text().split("\n")[:-1]
        return [event for line in lines if line[:1] == "{" and (event := json.loads(line))["event"] == name]

    def wait_for(self, name: str) -> None:
        while not self.events(name):
            if self.process.poll() is not None:
                sys.exit(self._log.read_text())
            time.sleep(0.05)

    def cpu(self) -> float:
        return sum(self.process.cpu_times()[:2])

    def peak(self) -> float:
        """Of resident memory, in MB, as Linux reports it."""
        lines = Path(f"/proc/{self.process.pid}/status").read_text().splitlines()
        return next((int(line.split()[1]) * 1024 / 1e6 for line in lines if line.startswith("VmHWM")), 0)


def create(session: Session, scenario: Scenario) -> Task:
    session.deploy_if_needed()
    voters = [session.account(f"voter{seat}").address for seat in range(SEATS)]
    relay, rate = session.account("relay").address, scenario.planned_error_rate
    offer = Offer(scenario.hanoi, scenario.plan.rule, session.token(), 8_000 * 10**6, relay, voters, rate)
    return session.create_task(session.sender("sponsor"), offer)


def measure(folder: Path, scenario: Scenario) -> dict:
    with ExitStack() as stack:
        session = stack.enter_context(connect(folder / "relay", None, chain="anvil"))
        task = create(session, scenario)
        port = choose_port(None, None)

        def start(name: str, *arguments: object) -> Daemon:
            daemon = Daemon(folder / name, *arguments)
            stack.callback(lambda: daemon.process.is_running() and daemon.process.kill())
            return daemon

        start("oracle", "oracle", "--rpc", session.chain.url, "--contract", task.deployment.manager.address)
        flags = (
            "--join",
            Invite.to(task, f"ws://127.0.0.1:{port}").encode(),
            "--simulate",
            scenario.error_rate,
        )
        nodes = [start(f"node{seat}", "node", *flags, "--key", f"voter{seat}") for seat in range(SEATS)]
        for node in nodes:
            node.wait_for("trouble")  # it waits for the relay
        relay = start("relay", "relay", task.id, "--port", port)
        relay.wait_for("window settled")

        daemons = [relay, *nodes]
        cpu = {each.name: [each.cpu(), each.cpu()] for each in daemons}
        peaks, is_timed = dict.fromkeys(cpu, 0.0), True
        while running := [each for each in daemons if each.process.poll() is None]:
            settled = sum(window["steps"] for window in relay.events("window settled"))
            for each in running:
                peaks[each.name] = max(peaks[each.name], each.peak())
                if is_timed:
                    cpu[each.name][1] = each.cpu()
            # A process's exit is no part of a step.
            is_timed = settled < task.terms.steps
            time.sleep(0.2)
        summary = summarize(task, session.store, grader_for(task))

    first, *rest = relay.events("window settled")
    steps = sum(window["steps"] for window in rest)
    began, ended = (datetime.fromisoformat(window["timestamp"]) for window in (first, rest[-1]))
    seconds = (ended - began).total_seconds()
    return {
        **{key: summary[key] for key in ("status", "steps", "votes", "wrong_steps", "audit_ok")},
        "steps_per_second": round(steps / seconds),
        "ms_per_step": round(1000 * seconds / steps, 2),
        "cpu_ms_per_step": {
            name: round(1000 * (last - start) / steps, 2) for name, (start, last) in cpu.items()
        },
        "peak_mb": {name: round(peak) for name, peak in peaks.items()},
        "load_average": round(os.getloadavg()[0], 1),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--disks", type=int, default=13, choices=range(11, 21), metavar="11..20")
    parser.add_argument("--error-rate", type=float, default=0.2)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        print(
            json.dumps(measure(Path(temporary), Scenario(options.disks, SEATS, options.error_rate)), indent=2)
        )
