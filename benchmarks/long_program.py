"""A program that asks very many distinct questions of simulated voters, is killed at nine tenths, and goes on.

    python benchmarks/long_program.py [--questions 1000000] [--voters 1]

Each row asks 100 questions, one after another. The mock voters reply at once over HTTP, so all the time is the
product's own. A table of 20,000 rows on the same voters is run first, to compare with. The time of a step runs from the
first call to the last before the kill. The time to resume runs from the second start to its first new call.
"""

import argparse
import json
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
import yaml
from daemons import Daemon
from measuring import show
from mock_voters import Case, mock_voters
from throughput import write_task

from vagusmaker_agents.models.budget import CallBudget
from vagusmaker_runner.session import connect

PER_ROW = 100
TABLE_ROWS = 20_000
PROGRAM = f"""
async def main(ask, row):
    first = int(row["n"]) * {PER_ROW}
    said = [await ask(f"Row {{first + step}}. Is this praise?", ["yes", "no"]) for step in range({PER_ROW})]
    return said.count("yes")
"""


class Run:
    """`vagusmaker run` in a home of its own, watched until it has made so many calls, or has ended."""

    def __init__(self, task: Path, urls: list[str], calls: float) -> None:
        voters = [
            {"model": f"simulated-{seat}", "url": url, "concurrency": 64} for seat, url in enumerate(urls)
        ]
        task.with_name("voters.yaml").write_text(yaml.safe_dump({"voters": voters}))
        flags = "--voters", task.with_name("voters.yaml"), "--out", task.with_suffix(".jsonl")
        home, started = task.with_name("home"), time.monotonic()
        before = self.calls = _calls(home)
        run, self.peak = Daemon(home, "run", task, *flags), 0.0
        # When the first and the last call were seen, and the processor time by then.
        self.first = self.last = (0.0, 0.0)
        while run.process.poll() is None and self.calls < calls:
            time.sleep(0.2)
            with suppress(psutil.Error, OSError):
                self.peak, now = max(self.peak, run.peak()), (time.monotonic() - started, run.cpu())
                if (used := _calls(home)) > self.calls:
                    self.first, self.last = now if self.calls == before else self.first, now
                    self.calls = used
        if run.process.poll() is None:
            run.process.kill()
        self.code, self.seconds = run.process.wait(), time.monotonic() - started

    def per_step(self, voters: int) -> tuple[float, float]:
        """Milliseconds on the clock, and of the processor."""
        wall, cpu = (
            1000 * (last - first) * voters / self.calls
            for first, last in zip(self.first, self.last, strict=True)
        )
        return wall, cpu


def _calls(home: Path) -> int:
    return sum(CallBudget(file, None).used for file in home.glob("calls/*.json"))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--questions", type=int, default=1_000_000)
    parser.add_argument("--voters", type=int, default=1)
    options = parser.parse_args()
    case, rule = Case(TABLE_ROWS, 0, 64, options.voters), {"lead": options.voters, "max_rounds": 4}
    with (
        tempfile.TemporaryDirectory() as one,
        tempfile.TemporaryDirectory() as other,
        mock_voters(case) as mock,
    ):
        task = write_task(case, Path(one))
        task.write_text(task.read_text() + yaml.safe_dump(rule))
        with connect(Path(one, "home"), None, chain="anvil"):
            table = Run(task, mock.urls, float("inf"))

        task, rows = Path(other, "task.yaml"), options.questions // PER_ROW
        Path(other, "rows.csv").write_text("n\n" + "".join(f"{row}\n" for row in range(rows)))
        Path(other, "praise.py").write_text(PROGRAM)
        keys = {
            "program": "praise.py",
            "input": "rows.csv",
            "max_questions": options.questions,
            "bounty": 1000,
        }
        task.write_text(yaml.safe_dump({"kind": "program"} | keys | rule))
        with connect(Path(other, "home"), None, chain="anvil"):
            first = Run(task, mock.urls, 0.9 * options.questions * options.voters)
            second = Run(task, mock.urls, float("inf"))
        with task.with_suffix(".jsonl").open() as lines:
            right = sum(json.loads(line)["answer"] == PER_ROW for line in lines)

    (wall, cpu), (table_wall, table_cpu) = first.per_step(options.voters), table.per_step(options.voters)
    show(
        {
            "rows right": f"{right:,} of {rows:,}, with exit code {second.code}",
            "calls": f"{second.calls:,}, of which {first.calls:,} before the kill",
            "ms a step": f"{wall:.2f}, against {table_wall:.2f} for a table: {wall / table_wall:.2f} times",
            "the same, of the processor": f"{cpu:.2f}, against {table_cpu:.2f}: {cpu / table_cpu:.2f} times",
            "peak MB": f"{first.peak:.0f} before the kill, and {second.peak:.0f} after",
            "seconds to resume": f"{second.first[0]:.0f}, with {second.first[1]:.0f} of the processor",
            "seconds from then to its end": f"{second.seconds - second.first[0]:.0f}, with the replay and the audit",
        }
    )


if __name__ == "__main__":
    main()
