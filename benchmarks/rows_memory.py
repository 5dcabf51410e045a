"""Time and peak memory to load a rows task, build every prompt and write the answers. No model is asked."""

import argparse
import resource
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from types import SimpleNamespace

from vagusmaker.errors import BadInput
from vagusmaker.evidence.embedded import EmbeddedStore
from vagusmaker.kinds.base import Question
from vagusmaker.kinds.rows import Rows
from vagusmaker.tables.writer import write_records
from vagusmaker.taskfile import load_task
from vagusmaker_runner.home import Home
from vagusmaker_runner.run.decisions import Standard
from vagusmaker_runner.run.index import QuestionIndex
from vagusmaker_runner.run.table import TableAnswers

TASK = "kind: rows\ninput: in.csv\nprompt: 'Good or bad? {text}'\nchoices: [good, bad]\nbounty: 1\n"


@contextmanager
def stage(name: str) -> Iterator[None]:
    start = time.perf_counter()
    try:
        yield
    finally:
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << (0 if sys.platform == "darwin" else 10)
        print(f"{name:<8} {time.perf_counter() - start:6.1f} s   peak memory so far {peak >> 20} MiB")


def measure(rows: int, folder: Path) -> None:
    source, task = folder / "in.csv", folder / "task.yaml"
    task.write_text(TASK)
    with source.open("w") as file:
        file.write("id,text,shop\n")
        file.writelines(
            f'{n},"Order {n} came on time, and the soup was hot.",shop {n % 97}\n' for n in range(rows)
        )
    print(f"{rows:,} rows, {source.stat().st_size >> 20} MiB of CSV")
    with closing(EmbeddedStore(folder / "evidence")) as store:
        with stage("load"):
            kind = load_task(task, store).kind
        assert isinstance(kind, Rows)
        with stage("prompts"):
            for step in range(kind.steps):
                kind.prompt(Question(step, kind.start()))
        with stage("write"):
            # Each row is looked up in an empty index, which needs no chain.
            index = QuestionIndex(SimpleNamespace(home=Home(folder / "home")))
            answers = TableAnswers(kind, index, Standard(rosters={}, max_tokens={}, lead=1, k=1))
            records = ([*row.cells, *row.values, *row.result] for row in answers.rows())
            write_records(folder / "out.csv", answers.header, records)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2_000_000)
    with tempfile.TemporaryDirectory() as scratch:
        try:
            measure(parser.parse_args().rows, Path(scratch))
        except BadInput as error:
            sys.exit(str(error))
