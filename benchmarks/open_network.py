"""Twelve nodes serve twenty jobs from three sponsors through the pool, while things go wrong.

    python benchmarks/open_network.py [--nodes 12] [--jobs 20] [--seats 5] [--keep FOLDER]

THE VOTERS ARE SIMULATED: a local server knows the right answers, and errs at random in 5% of its replies. The rest is
real, and every part has its own process and home: anvil with 2-second blocks, an offline Kubo (`ipfs` must be on the
path), the oracle, the nodes, and each sponsor's `run --pool`, two at a time. Half the jobs are Hanoi, and half tables.

Two nodes are killed for good while they serve. One cheats on Hanoi, and gives up its seats on tables. One answers at
random. One `run`, which is its job's relay, is killed after a settlement and started again. It prints what happened, as
read from the chain, and exits with 1 if any check fails.
"""

import argparse
import asyncio
import json
import multiprocessing
import os
import random
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

import psutil
import yaml
from aiohttp import web
from open_network_checks import ROWS, SPONSORS_MONEY, STAKE, check, parity

from vagusmaker.chain.artifacts import load_artifact
from vagusmaker.chain.contract import Contract
from vagusmaker.chain.events import Posted, TaskCreated
from vagusmaker.chain.pool import Pool
from vagusmaker.chain.task import Task
from vagusmaker.kinds.base import Question
from vagusmaker.kinds.hanoi import Hanoi
from vagusmaker_agents.models.simulated import SimulatedModel
from vagusmaker_runner.devnet.lifecycle import choose_port
from vagusmaker_runner.session import connect

BLOCK_SECONDS = 2
SPONSORS = 3
JOBS_AT_ONCE = 2
ERROR_RATE = 0.05
REPLY_SECONDS = 0.2
# The first job is long enough to settle more than once, so that its relay can be killed in between.
LONG_DISKS = 8
IDLE_SECONDS = 20
MOST_IDLE_CPU = 0.02
PATIENCE = 600

ENVIRONMENT = os.environ | {"VAGUSMAKER_PASSWORD": "only for this benchmark", "IPFS_TELEMETRY": "off"}
STARTED = time.monotonic()


def say(text: str) -> None:
    print(f"{time.monotonic() - STARTED:4.0f} s  {text}", file=sys.stderr, flush=True)


def wait_for(condition: Callable[[], object], what: str):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        if time.monotonic() > deadline:
            sys.exit(f"gave up waiting for {what}")
        time.sleep(1)
    return found


async def simulated_reply(prompt: str, seed: int, at_random: bool) -> str:
    if number := re.search(r"Number (\d+)", prompt):
        is_wrong = random.Random(f"{seed} {number[1]}").random() < (0.5 if at_random else ERROR_RATE)
        return parity(int(number[1]) + is_wrong)
    if not (position := re.search(r"Previous move: (.*)\nCurrent state: (.*)", prompt)):
        return "OK"
    move, pegs = json.loads(position[1].replace("none", "[]")), json.loads(position[2])
    sets = (sum(1 << disk - 1 for disk in peg).to_bytes(8) for peg in reversed(pegs))
    state = bytes(move).ljust(8, b"\0") + b"".join(sets)
    model = SimulatedModel(Hanoi(sum(map(len, pegs))), 5 / 6 if at_random else ERROR_RATE)
    return (await model.sample(Question(0, state), prompt, seed)).text


def serve_models(listener: socket.socket) -> None:
    async def complete(request: web.Request) -> web.Response:
        body, at_random = await request.json(), request.match_info["voter"] == "random"
        text = await simulated_reply(body["messages"][-1]["content"], body["seed"], at_random)
        await asyncio.sleep(REPLY_SECONDS)
        choice = {"finish_reason": "stop", "message": {"role": "assistant", "content": text}}
        return web.json_response({"choices": [choice]})

    app = web.Application()
    app.router.add_post("/{voter}/chat/completions", complete)
    web.run_app(app, sock=listener, print=None)


@dataclass
class Part:
    """A person with a home, who may have a daemon running."""

    home: Path
    address: str = ""
    process: psutil.Popen | None = None


@dataclass
class Job:
    sponsor: Part
    file: Path
    is_table: bool
    port: int = field(default_factory=lambda: choose_port(None, None))
    process: psutil.Popen | None = None
    kills: int = 0
    exit_codes: list[int] = field(default_factory=list)
    result: dict = field(default_factory=dict)

    @property
    def answers(self) -> Path:
        return self.file.with_suffix(".csv")


class Network(ExitStack):
    def __init__(self, folder: Path, options: argparse.Namespace) -> None:
        super().__init__()
        self.folder, self.seats = folder, options.seats
        self.nodes = [Part(folder / f"node{number}") for number in range(options.nodes)]
        self.cheat, self.guesser, *self.honest = self.nodes
        self.sponsors = [Part(folder / f"sponsor{number}") for number in range(SPONSORS)]
        self.jobs = [self.write_job(number) for number in range(options.jobs)]
        self.killed: list[Part] = []
        self.checks: dict[str, bool] = {}
        self.figures: dict[str, object] = {"voters": "simulated"}

    def write_job(self, number: int) -> Job:
        name, turn = f"job{number}", number // SPONSORS
        if is_table := number % 2 == 1:
            rows = "".join(f"{1000 * number + row}\n" for row in range(ROWS))
            (self.folder / f"{name}-rows.csv").write_text(f"n\n{rows}")
            task = {
                "kind": "rows",
                "input": f"{name}-rows.csv",
                "prompt": "Number {n}",
                "choices": ["odd", "even"],
            }
        else:
            # No sponsor has the same tower twice, or its home would reuse the answers.
            task = {"kind": "hanoi", "disks": 3 + turn // 2 if number else LONG_DISKS}
        (file := self.folder / f"{name}.yaml").write_text(
            yaml.safe_dump(task | {"bounty": 10, "error_rate": 0.1})
        )
        return Job(self.sponsors[number % SPONSORS], file, is_table)

    def spawn(self, line: list[object], log: Path, **options) -> psutil.Popen:
        with log.open("a") as errors:
            options = {
                "stdin": subprocess.DEVNULL,
                "stdout": errors,
                "stderr": errors,
                "env": ENVIRONMENT,
            } | options
            process = psutil.Popen([*map(str, line)], **options)
        self.callback(lambda: process.poll() is None and process.kill())
        return process

    def start(self, home: Path, *words: object, log: Path | None = None) -> psutil.Popen:
        line = [sys.executable, "-m", "vagusmaker_cli", *words, "--home", home, "--json"]
        return self.spawn(line, log or home.with_suffix(".log"), stdout=subprocess.PIPE)

    def command(self, home: Path, *words: object) -> dict:
        output = json.loads(self.start(home, *words).communicate()[0])
        if "error" in output:
            sys.exit(f"`vagusmaker {words[0]}` failed in {home}: {output['error']}")
        return output

    def set_up(self) -> None:
        listener = self.enter_context(socket.create_server(("127.0.0.1", 0)))
        models = multiprocessing.Process(target=serve_models, args=[listener])
        models.start()
        self.callback(models.kill)
        self.models = f"simulated@http://127.0.0.1:{listener.getsockname()[1]}"

        log, kubo = self.folder / "kubo.log", ENVIRONMENT | {"IPFS_PATH": str(self.folder / "kubo")}
        self.spawn(["ipfs", "init", "--profile", "test,autoconf-off"], log, env=kubo).wait()
        self.spawn(["ipfs", "daemon", "--offline"], log, env=kubo)

        session = self.enter_context(connect(self.folder / "chain", None, chain="anvil"))
        self.chain, self.deployment = session.chain, session.deploy_if_needed()
        self.pool = Pool.listed(self.deployment)
        self.where = ("--rpc", self.chain.url, "--contract", self.deployment.manager.address)
        self.unit = 10**self.pool.token.decimals

        def prepare(part: Part) -> None:
            part.address = self.command(part.home, "keys", "new")["address"]
            if part in self.nodes:
                self.command(part.home, "pool", "join", "--stake", STAKE, *self.where)

        with ThreadPoolExecutor(2) as threads:
            list(threads.map(prepare, self.nodes + self.sponsors))
        usdc = Contract(self.chain, load_artifact("TestUSDC"), self.pool.token.address)
        for sponsor in self.sponsors:
            session.sender("governor").send(usdc.call("mint", sponsor.address, SPONSORS_MONEY * self.unit))
        wait_for(lambda: "Daemon is ready" in log.read_text(), "Kubo")
        self.ipfs = ("--ipfs", (self.folder / "kubo/api").read_text())
        self.chain.request("evm_setIntervalMining", [BLOCK_SECONDS])

    def start_nodes(self) -> None:
        self.oracle = self.start(self.folder / "oracle", "oracle", *self.where, *self.ipfs)
        for node in self.nodes:
            model = ["--model", f"{self.models}/{'random' if node is self.guesser else 'honest'}"]
            flags = ["--simulate", 0, "--fault", "cheat"] if node is self.cheat else model
            node.process = self.start(node.home, "node", "--pool", *flags)
        wait_for(lambda: all(logged(node, "node started") for node in self.nodes), "the nodes to start")
        say(f"{len(self.nodes)} nodes are serving")

        time.sleep(5)
        before = [cpu_seconds(node) for node in self.nodes]
        time.sleep(IDLE_SECONDS)
        most = (
            max(cpu_seconds(node) - was for node, was in zip(self.nodes, before, strict=True)) / IDLE_SECONDS
        )
        self.figures["idle_node_percent_of_a_core"] = round(100 * most, 2)
        self.checks["an idle node takes under 2% of a core"] = most < MOST_IDLE_CPU

    def run_job(self, job: Job) -> None:
        words = ["run", job.file, "--pool", "--seats", self.seats, "--publish", "--port", job.port]
        words += ["--out", job.answers, "--key", "default", *self.where, *self.ipfs]
        while len(job.exit_codes) <= job.kills:
            job.process = self.start(job.sponsor.home, *words, log=job.file.with_suffix(".log"))
            output = job.process.communicate()[0]
            job.exit_codes.append(job.process.returncode)
        job.result = json.loads(output or "{}")
        say(
            f"{job.file.stem} ended with {job.exit_codes}: {job.result.get('tasks') or job.result.get('error')}"
        )

    def work(self) -> None:
        first, began = self.chain.head(), time.monotonic()
        # Not waited for on the way out, where the processes are killed first.
        queues = {sponsor.address: ThreadPoolExecutor(JOBS_AT_ONCE) for sponsor in self.sponsors}
        running = [queues[job.sponsor.address].submit(self.run_job, job) for job in self.jobs]
        try:
            self.injure()
            wait_for(lambda: all(each.done() for each in running), "the jobs to end")
        finally:
            for queue in queues.values():
                queue.shutdown(wait=False, cancel_futures=True)
        for each in running:
            each.result()
        seconds = time.monotonic() - began
        self.figures["work_seconds"] = round(seconds)
        self.figures["seconds_a_block"] = round(seconds / (self.chain.head() - first), 2)
        self.checks["blocks came every two seconds"] = self.figures["seconds_a_block"] > 0.95 * BLOCK_SECONDS

    def injure(self) -> None:
        """The long job loses two of its nodes, and then its relay."""
        job = self.jobs[0]

        def long_task() -> Task | None:
            created = self.deployment.events_of(TaskCreated)
            number = next((each.task_id for each in created if each.terms.steps == 2**LONG_DISKS - 1), None)
            return number and Task(self.deployment, number)

        task = wait_for(long_task, "the long job's task")

        def serving() -> list[Part]:
            voters = task.view().voters
            found = [node for node in self.honest if node.address in voters]
            return [node for node in found if logged(node, "connected to the relay", task=task.id)]

        wait_for(lambda: len(serving()) >= 2, "two honest nodes to serve the long job")
        self.killed = serving()[:2]
        for node in self.killed:
            node.process.kill()
            say(f"killed {node.home.name}")
        step = wait_for(lambda: task.view().step, "the long job's first settlement")
        job.kills += 1
        job.process.kill()
        say(f"killed the relay of task {task.id} at step {step}")
        self.restarted, self.figures["relay_killed_at_step"] = task, step

    def stop(self) -> None:
        living = [node for node in self.nodes if node not in self.killed]
        self.checks["no other node has stopped"] = all(node.process.poll() is None for node in living)
        wait_for(lambda: not any(self.unclaimed(node) for node in living), "the nodes to claim their pay")
        self.figures["node_peak_cpu_seconds"] = round(max(map(cpu_seconds, living)))
        processes = [self.oracle, *(node.process for node in living)]
        for process in processes:
            process.terminate()
        self.checks["the nodes stop cleanly"] = {process.wait() for process in processes} == {0}

    def unclaimed(self, part: Part) -> int:
        return self.deployment.manager.read("claimable", self.pool.token.address, part.address)

    def audit(self) -> None:
        """Every node and relay has gone. Only the chain and Kubo are left."""
        numbers = [each.task_id for each in self.pool.cursor(Posted).poll()]
        tables = {job.result.get("task"): job for job in self.jobs if job.is_table}

        def audit(number: int) -> dict:
            answers = ["--answers", tables[number].answers] if number in tables else []
            process = self.start(
                self.folder / f"auditor{number}", "audit", number, *self.where, *self.ipfs, *answers
            )
            return json.loads(process.communicate()[0])

        with ThreadPoolExecutor(2) as threads:
            self.audits = dict(zip(numbers, threads.map(audit, numbers), strict=True))


def logged(part: Part, event: str, **fields: object) -> bool:
    lines = part.home.with_suffix(".log").read_text().split("\n")[:-1]
    wanted = ({"event": event} | fields).items()
    return any(json.loads(line).items() >= wanted for line in lines if line[:1] == "{")


def cpu_seconds(part: Part) -> float:
    return sum(part.process.cpu_times()[:2])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--nodes", type=int, default=12)
    parser.add_argument("--jobs", type=int, default=20)
    parser.add_argument("--seats", type=int, default=5)
    parser.add_argument(
        "--keep", type=Path, metavar="FOLDER", help="A new folder to leave the homes and logs in."
    )
    options = parser.parse_args()
    if options.nodes < options.seats + 4:
        parser.error("four nodes go wrong, so --nodes must be at least four more than --seats")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it stops what it has started
    if options.keep:
        options.keep.mkdir(parents=True)
    with (
        nullcontext(options.keep) if options.keep else tempfile.TemporaryDirectory() as folder,
        Network(Path(folder).resolve(), options) as network,
    ):
        for stage in ("set_up", "start_nodes", "work", "stop", "audit"):
            say(stage.replace("_", " "))
            getattr(network, stage)()
        check(network)
    figures = network.figures | {
        "seconds": round(time.monotonic() - STARTED),
        "load": round(os.getloadavg()[1], 1),
    }
    print(json.dumps(figures | {"checks": network.checks}, indent=2))
    sys.exit(not all(network.checks.values()))


if __name__ == "__main__":
    main()
