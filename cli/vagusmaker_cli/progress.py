"""The progress bar of `demo` and `run`."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from vagusmaker_runner.progress import Pulse

# Where there is no terminal to redraw, a line is printed this often.
SECONDS_BETWEEN_LINES = 10


@contextmanager
def progress_bar(first: int, total: int) -> Iterator[Callable[[Pulse], None]]:
    console = Console(stderr=True)
    started = printed = time.monotonic()
    with Progress(BarColumn(24), TextColumn("{task.description}"), console=console) as progress:
        bar = progress.add_task("", total=total, completed=first)

        def show(pulse: Pulse) -> None:
            nonlocal printed
            now = time.monotonic()
            rate = max(pulse.step - first, 0) / (now - started)
            left = timedelta(seconds=round(min((total - pulse.step) / rate, 1e9))) if rate else "?"
            text = (
                f"{pulse.step:,}/{total:,} steps  {rate:,.{0 if rate >= 10 else 2}f} steps/s  {left} left  "
                f"VTI {pulse.vti}  brake {pulse.allowance}%"
            )
            progress.update(bar, completed=pulse.step, description=text)
            if not console.is_terminal and now - printed >= SECONDS_BETWEEN_LINES:
                printed = now
                console.print(text, highlight=False, soft_wrap=True)

        yield show
