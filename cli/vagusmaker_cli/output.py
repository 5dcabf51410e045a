"""All that a command prints or asks. Text from users and models stays text: no markup, no escape codes."""

import json
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from textwrap import indent
from typing import Any

import click
from rich.cells import cell_len, set_cell_size
from rich.console import Console, RenderableType
from rich.progress import BarColumn, Progress, TextColumn
from rich.segment import Segment, Segments
from rich.text import Text

from vagusmaker_cli.pace import Pace
from vagusmaker_runner.passwords import find_password
from vagusmaker_runner.progress import Pulse
from vagusmaker_runner.text import one_line, printable

# Where there is no terminal to redraw, a line is printed this often.
SECONDS_BETWEEN_LINES = 10


class Output:
    """Results go to standard output, and everything else to standard error."""

    def __init__(self, json: bool = False) -> None:
        self.json = json
        self._has_result = False

    def say(self, text: str) -> None:
        """Print progress or a note."""
        click.echo(printable(text), err=True)

    def result(self, data: Mapping[str, Any], text: RenderableType) -> None:
        """Print the command's result: `data` with --json, and otherwise `text`."""
        self._has_result = True
        if self.json:
            click.echo(json.dumps(data))
        elif isinstance(text, str):
            click.echo(printable(text))
        else:
            console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
            segments = console.render(text, console.options.update(no_wrap=True, overflow="ignore"))
            console.print(Segments(Segment(printable(each.text), each.style) for each in segments))

    def error(self, message: str) -> None:
        """Print why the command ended. Standard output never gets a second JSON object."""
        click.echo(f"vagusmaker: {one_line(message)}", err=True)
        if self.json and not self._has_result:
            click.echo(json.dumps({"error": one_line(message)}))

    @staticmethod
    def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> Text:
        """Aligned columns, one line a row. No cell is cut or folded, so addresses can be copied."""
        lines = [[one_line(str(cell)) for cell in row] for row in (headers, *rows)]
        widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
        head, *body = ("  ".join(map(set_cell_size, line, widths)).rstrip() for line in lines)
        return Text.assemble((head, "bold"), *(f"\n{line}" for line in body))


def quoted(text: str) -> str:
    """With a bar before each line, so that a row or a reply cannot be mistaken for a command to copy."""
    return indent(text.rstrip("\n"), "  | ", lambda _: True)


def password_for(name: str, new: bool = False) -> str:
    """For a `new` key, the prompt refuses an empty password and asks twice."""

    def prompt() -> str:
        typed = click.prompt(
            f"Password for {name}",
            default=None if new else "",  # with no default, click asks again after an empty line
            show_default=False,
            hide_input=True,
            confirmation_prompt=new,
            err=True,
        )
        return str(typed)

    return find_password(name, new, prompt if sys.stdin.isatty() else None)


@contextmanager
def progress_bar(first: int, total: int) -> Iterator[Callable[[Pulse], None]]:
    console = Console(stderr=True)
    printed = time.monotonic()
    pace = Pace(first, total, printed)
    with Progress(BarColumn(16), TextColumn("{task.description}", markup=False), console=console) as progress:
        bar = progress.add_task("", total=total, completed=first)

        def show(pulse: Pulse) -> None:
            nonlocal printed
            now = time.monotonic()
            text = one_line(pace.describe(pulse, now))
            progress.update(bar, completed=pulse.step, description=text)
            if not console.is_terminal and now - printed >= SECONDS_BETWEEN_LINES:
                printed = now
                console.print(text, markup=False, emoji=False, highlight=False, soft_wrap=True)

        yield show
