"""How long the explorer takes, in Chromium, to show the first page of a large table and to search it."""

import json
import random
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from unittest.mock import patch

import click
from measuring import show
from playwright.sync_api import Page, sync_playwright

from vagusmaker.kinds.base import SIMULATED_MODEL, Prompt
from vagusmaker_agents.models.base import Reply, TimedReply
from vagusmaker_agents.models.endpoint import EndpointModel
from vagusmaker_agents.models.prompts import as_chat
from vagusmaker_cli import api
from vagusmaker_cli.output import progress_bar
from vagusmaker_runner.row_table import Layout, RowTable, Search

ERROR_RATE = 0.03
TASK = f"""kind: rows
input: orders.csv
prompt: "Was this customer pleased?\\n{{text}}"
choices: [pleased, displeased]
error_rate: {ERROR_RATE}
bounty: 25
"""
DISHES = ("soup", "noodles", "curry", "salad", "pie", "dumplings", "stew", "tart")
VERDICTS = {"pleased": "came on time, hot and well packed", "displeased": "came late, cold and half spilt"}
REPEATS = 5


def orders(rows: int) -> Iterator[tuple[str, str, str]]:
    chance = random.Random(0)
    for number in range(1, rows + 1):
        answer = chance.choice(list(VERDICTS))
        yield f"A{7 * number}", f"The {chance.choice(DISHES)} of order {number}x {VERDICTS[answer]}.", answer


def command(folder: Path, *words: object) -> list[str]:
    return [sys.executable, "-m", "vagusmaker_cli", *map(str, words), "--home", str(folder / "home")]


def make_table(folder: Path, rows: int) -> None:
    """A real run. Its three simulated voters answer in this process, since HTTP would take most of the time."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "orders.yaml").write_text(TASK)
    (folder / "orders.csv").write_text(
        "id,text\n" + "".join(f'{id},"{text}"\n' for id, text, _ in orders(rows))
    )

    async def reply(_model: EndpointModel, prompt: Prompt, _seed: int) -> TimedReply:
        is_pleased = (VERDICTS["pleased"] in as_chat(prompt).text) != (random.random() < ERROR_RATE)
        return TimedReply(Reply("pleased" if is_pleased else "displeased", 1), 0)

    voters = [f"{SIMULATED_MODEL}@http://127.0.0.1:1/v1"] * 3
    where = {"home": folder / "home", "out": folder / "answers.csv", "chain": "anvil"}
    with patch.object(EndpointModel, "timed_sample", reply):
        click.echo(api.run(folder / "orders.yaml", voters, **where, progress=progress_bar).text)
    (folder / "done").touch()


@contextmanager
def explorer(folder: Path) -> Iterator[str]:
    with subprocess.Popen(
        command(folder, "explore", "--port", 0, "--json"), stdout=subprocess.PIPE
    ) as process:
        try:
            yield json.loads(process.stdout.readline())["url"]
        finally:
            process.terminate()


def seconds(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def spread(times: list[float]) -> str:
    return f"median {statistics.median(times):.2f} s, slowest {max(times):.2f} s, of {len(times)}"


def wait_for_text(page: Page, selector: str, words: str) -> None:
    """It looks at every frame, where Playwright's own waits back off to half a second."""
    found = "([selector, words]) => document.querySelector(selector)?.textContent.includes(words)"
    page.evaluate(
        f"""sought => new Promise(done => {{
            const look = () => ({found})(sought) ? requestAnimationFrame(done) : requestAnimationFrame(look);
            look();
        }})""",
        [selector, words],
    )


def opening(page: Page, url: str) -> float:
    """From an empty tab until the first row is drawn."""
    page.goto("about:blank")
    return seconds(
        lambda: (page.goto(url, wait_until="commit"), wait_for_text(page, ".rows tbody", "order 1x"))
    )


def searches(page: Page, rows: int, has_ids: bool = True) -> list[float]:
    """From the last key until the row is drawn, with the pause for more typing. Each looks at every row."""
    times = []
    for number in range(rows, rows - REPEATS, -1):
        for sought in (f"ORDER {number}x", f"A{7 * (number - REPEATS)}")[: 1 + has_ids]:
            shown = f"order {number if ' ' in sought else number - REPEATS}x"
            box = page.get_by_role("searchbox")
            times.append(seconds(lambda: (box.fill(sought), wait_for_text(page, ".rows tbody", shown))))  # noqa: B023
    return times


def measure(folder: Path, rows: int) -> Iterator[tuple[str, str]]:
    [key] = (file.name.partition("-")[0] for file in (folder / "home/jobs").glob("*-rows.sqlite"))
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=shutil.which("chromium")) as browser,
    ):
        page, started = browser.new_page(), time.perf_counter()
        with explorer(folder) as url:
            yield "command and devnet start", f"{time.perf_counter() - started:.2f} s"
            yield "very first page", f"{opening(page, f'{url}#/jobs/{key}'):.2f} s"
            yield "search", spread(searches(page, rows))
            yield "first page again", spread([opening(page, f"{url}#/jobs/{key}") for _ in range(REPEATS)])
        with explorer(folder) as url:
            yield "from the chain: first page", f"{(first := opening(page, f'{url}#/tasks/1')):.2f} s"
            rest = seconds(lambda: wait_for_text(page, ".filters + p", f"{rows:,} rows."))
            yield "from the chain: all rows", f"{first + rest:.2f} s"
            yield "from the chain: search", spread(searches(page, rows, has_ids=False))


def measure_store(rows: int) -> Iterator[tuple[str, str]]:
    """The server's part alone, on rows that are made up and never voted on."""
    with closing(RowTable.create(Layout("row", ["text"], ["answer"]))) as table:
        for number, (id, text, answer) in enumerate(orders(rows), 1):
            table.put(number, id, [text], [answer], "confirmed", "", ())
        yield (
            f"{rows:,}: first page",
            f"{seconds(lambda: (table.tally(), table.find(Search(), 0, 25))):.2f} s",
        )
        sought = map(Search, (f"order {rows}x", "soup", "nothing", "A7"))
        yield f"{rows:,}: search", spread([seconds(partial(table.find, each, 0, 25)) for each in sought])


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(path_type=Path))
@click.option("--rows", default=100_000, help="Of the table, which is made only if FOLDER lacks it.")
@click.option("--store-rows", default=1_000_000, help="Of the made-up table.")
def main(folder: Path, rows: int, store_rows: int) -> None:
    if not (folder / "done").exists():
        make_table(folder, rows)
    rows = len((folder / "orders.csv").read_text().splitlines()) - 1
    for name, figure in chain([("rows", f"{rows:,}")], measure(folder, rows), measure_store(store_rows)):
        show({name: figure})


if __name__ == "__main__":
    main()
