"""How much longer a job takes than its model calls alone, against mock voters in another process.

    python benchmarks/throughput.py [CASE ...] [--only run|daemons] [--scale 0.1] [--json]

Each case is done by `vagusmaker run`, by a relay and nodes as separate processes with a round trip of 100 ms
between them, and by a plain asyncio loop. The loop makes one call for each turn that the plan needs when all voters
agree, at the same concurrency, with no vote and no chain. Every side meets the same seeded latencies.

"Calls s" runs from the first request to the last reply, as the mock sees them. It leaves out the first row, on
which voters are tried. "Whole s" also holds the start, the last settlement and, for `run`, the audit. A case with
a slow or dead voter is compared with the same side's healthy case, and 100,000 rows with 10,000, by time per row.
CPU and memory are those of the command, or of all the daemons together and the largest of them.
"""

import argparse
import asyncio
import json
import math
import os
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import aiohttp
import psutil
import yaml
from mock_voters import Case, Mock, mock_voters

FIVE = Case(400, 0.2, 16, voters=5)
CHAIN = Case(50, 0.1, 4, voters=5, sequential=True)
CASES = {
    "4": Case(2000, 0.03, 4),
    "4-tail": Case(2000, 0.03, 4, tail=True),
    "64": Case(2000, 0.5, 64),
    "64-tail": Case(2000, 0.5, 64, tail=True),
    "table": FIVE,
    "table-slow": FIVE._replace(fault="slow"),
    "table-dead": FIVE._replace(fault="dead"),
    "sequential": CHAIN,
    "sequential-slow": CHAIN._replace(fault="slow"),
    "sequential-dead": CHAIN._replace(fault="dead"),
    "10k": Case(10_000, 0, 64),
    "100k": Case(100_000, 0, 64),
    # No concurrency is set, and the loop has 64.
    "unset-tail": Case(2000, 0.5, None, tail=True),
}
# These run only when they are named.
LONG = {("daemons", "100k"), ("run", "unset-tail"), ("daemons", "unset-tail")}
COLUMNS = {
    "case": "<16",
    "side": "<8",
    "rows": ">8",
    "calls": ">8",
    "in flight": ">10",
    "calls s": ">9",
    "ratio": ">7",
    "against": ">12",
    "calls/s": ">9",
    "whole s": ">9",
    "CPU s": ">7",
    "MB": ">5",
    "load": ">6",
}


def baseline_of(name: str) -> str | None:
    """The case that this one is compared with, if not with the loop."""
    return "10k" if name == "100k" else name.rpartition("-")[0] if CASES[name].fault else None


def write_task(case: Case, folder: Path) -> Path:
    rows = "".join(f"{row},Order {row} came on time and the soup was hot.\n" for row in range(case.rows))
    (folder / "rows.csv").write_text("n,text\n" + rows)
    prompt = "Row {n}. Is this praise? Reply yes or no.\n{text}"
    task = {"kind": "rows", "input": "rows.csv", "prompt": prompt, "choices": ["yes", "no"], "bounty": 1000}
    if case.sequential:
        task |= {"prompt": prompt + "\nThe last answer was {previous}.", "initial": "yes"}
    (folder / "task.yaml").write_text(yaml.safe_dump(task))
    return folder / "task.yaml"


def by_loop(case: Case, folder: Path) -> dict:
    from vagusmaker.protocol.rule import ONE
    from vagusmaker_runner.calibration.off_chain import off_chain

    with off_chain(write_task(case, folder)) as file:
        rounds = math.ceil(file.plan(case.voters).rule.lead / ONE / case.voters)

    async def ask(session: aiohttp.ClientSession, url: str, rows: Sequence[int]) -> None:
        waiting = (row for row in rows for _ in range(rounds))

        async def work() -> None:
            for row in waiting:
                body = {
                    "model": "any",
                    "messages": [{"role": "user", "content": f"Row {row}. Is this praise?"}],
                }
                async with session.post(f"{url}/chat/completions", json=body) as response:
                    assert (await response.json())["choices"][0]["message"]["content"] == "yes"

        await asyncio.gather(*(work() for _ in range(case.concurrency or 64)))

    async def main(urls: list[str]) -> None:
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
            for rows in ([row] for row in range(case.rows)) if case.sequential else [range(case.rows)]:
                await asyncio.gather(*(ask(session, url, rows) for url in urls))

    with mock_voters(case) as mock:
        started, cpu = time.monotonic(), time.process_time()
        asyncio.run(main(mock.urls))
        return figures(mock, started) | {"CPU s": round(time.process_time() - cpu, 1)}


def by_run(case: Case, folder: Path) -> dict:
    from daemons import Daemon

    with mock_voters(case) as mock:
        limit = {"concurrency": case.concurrency} if case.concurrency else {}
        voters = [{"model": f"model{seat}", "url": url, **limit} for seat, url in enumerate(mock.urls)]
        (folder / "voters.yaml").write_text(yaml.safe_dump({"voters": voters}))
        out, task, started = folder / "answers.jsonl", write_task(case, folder), time.monotonic()
        flags = "--voters", folder / "voters.yaml", "--out", out, "--chain", "anvil"
        run = Daemon(folder / "run", "run", task, *flags)
        found = watch([run]) | figures(mock, started)
    out.touch()
    with out.open() as lines:
        confirmed = sum(json.loads(line)["status"] == "confirmed" for line in lines)
    return found | verdict(case, confirmed, run.process.returncode, folder / "run.log")


def by_daemons(case: Case, folder: Path) -> dict:
    from daemons import Daemon

    from vagusmaker.history import results
    from vagusmaker.taskfile import load_task
    from vagusmaker_runner.devnet.lifecycle import choose_port
    from vagusmaker_runner.invites import Invite
    from vagusmaker_runner.offers import make_offer
    from vagusmaker_runner.session import connect

    with ExitStack() as stack:
        session = stack.enter_context(connect(folder / "relay", None, chain="anvil"))
        session.deploy_if_needed()
        file = load_task(write_task(case, folder), session.store)
        voters = [session.account(f"voter{seat}").address for seat in range(case.voters)]
        offer = make_offer(
            file, file.plan(case.voters), session.token(), voters, session.account("relay").address
        )
        task, port = session.create_task(session.sender("sponsor"), offer), choose_port(None, None)
        mock, started = stack.enter_context(mock_voters(case, port)), time.monotonic()

        def start(name: str, *arguments: object) -> Daemon:
            daemon = Daemon(folder / name, *arguments)
            stack.callback(lambda: daemon.process.poll() is None and daemon.process.kill())
            return daemon

        start("oracle", "oracle", "--rpc", session.chain.url, "--contract", task.deployment.manager.address)
        relay = start("relay", "relay", task.id, "--port", port)
        relay.wait_for("relay listening")
        flags = ["--join", Invite.to(task, mock.relay_url).encode()]
        flags += ["--concurrency", case.concurrency] if case.concurrency else []
        nodes = [
            start(f"node{seat}", "node", *flags, "--key", f"voter{seat}", "--model", f"model{seat}@{url}")
            for seat, url in enumerate(mock.urls)
        ]
        found = watch([relay, *nodes]) | figures(mock, started)
        confirmed = sum(result.status == "confirmed" for result in results(task))
        return found | verdict(case, confirmed, relay.process.returncode, folder / "relay.log")


def watch(commands: Sequence) -> dict:
    """Until the first of them exits. One that is stuck is given up on after a quarter of an hour."""
    cpu, peak, until = {}, 0.0, time.monotonic() + 900
    try:
        while commands[0].process.poll() is None and time.monotonic() < until:
            for each in commands:
                with suppress(psutil.Error, OSError):
                    cpu[each.name], peak = each.cpu(), max(peak, each.peak())
            time.sleep(0.1)
    finally:
        if commands[0].process.poll() is None:
            commands[0].process.terminate()
            commands[0].process.wait()
    return {"CPU s": round(sum(cpu.values()), 1), "MB": round(peak)}


def figures(mock: Mock, started: float) -> dict:
    whole, seen = time.monotonic() - started, mock.seen()
    calls = sum(each.total() for each in seen.calls)
    return {
        "calls": calls,
        "in flight": seen.most_in_flight,
        "calls s": round(seen.seconds, 2) if calls else 0,
        "calls/s": round(calls / seen.seconds) if calls else 0,
        "whole s": round(whole, 1),
    }


def verdict(case: Case, confirmed: int, code: int, log: Path) -> dict:
    if confirmed == case.rows and code == 0:
        return {}
    last = log.read_text().strip().rpartition("\n")[2]
    return {"failed": f"{confirmed:,} rows were confirmed, and the exit code was {code}: {last}"}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--only", choices=("run", "daemons"))
    parser.add_argument("--scale", type=float, default=1, help="Multiplies each case's rows.")
    parser.add_argument("--json", action="store_true", help="Print a JSON object for each line.")
    options = parser.parse_args()
    if unknown := set(options.cases) - CASES.keys():
        parser.error(f"there is no case {unknown.pop()}; choose from {', '.join(CASES)}")
    done: dict[tuple[str, str], dict] = {}

    def measure(side: str, name: str) -> dict:
        if (side, name) in done:
            return done[side, name]
        case = CASES[name]._replace(rows=max(round(CASES[name].rows * options.scale), 10))
        other = baseline_of(name)
        base = None if side == "loop" else measure(side, other) if other else measure("loop", name)
        with tempfile.TemporaryDirectory(prefix="vagusmaker-") as folder:
            found = {"loop": by_loop, "run": by_run, "daemons": by_daemons}[side](case, Path(folder))
        found = {"case": name, "side": side, "rows": case.rows, **found, "load": round(os.getloadavg()[0], 1)}
        if base and "failed" not in found | base:
            ratio = found["calls s"] / case.rows / (base["calls s"] / base["rows"])
            found |= {"ratio": round(ratio, 2), "against": other or "loop"}
        line = "".join(f"{found.get(column, ''):{width}}" for column, width in COLUMNS.items())
        print(
            json.dumps(found) if options.json else f"{line}  {found.get('failed', '')}".rstrip(), flush=True
        )
        return done.setdefault((side, name), found)

    if not options.json:
        print("".join(f"{column:{width}}" for column, width in COLUMNS.items()))
    for name in options.cases or CASES:
        for side in [options.only] if options.only else ["run", "daemons"]:
            if options.cases or (side, name) not in LONG:
                measure(side, name)
    sys.exit(any("failed" in found for found in done.values()))


if __name__ == "__main__":
    main()
