"""Loading the user's program, and showing its errors as its own."""

import asyncio
import inspect
import runpy
import sys
import traceback
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import vagusmaker
import vagusmaker_runner
from vagusmaker.errors import BadInput

Main = Callable[[Any, dict[str, str]], Awaitable[object]]
_NOT_THEIRS = tuple(
    str(Path(each.__file__ or "").parent) + "/" for each in (vagusmaker, vagusmaker_runner, asyncio)
)


@contextmanager
def loaded(path: Path) -> Iterator[Main]:
    """The program's `main`, with fresh globals. It can import the modules beside it, as a script can."""
    folder, before = path.resolve().parent, set(sys.modules)
    sys.path.insert(0, str(folder))
    try:
        yield _main_of(path)
    finally:
        sys.path.remove(str(folder))
        # So that an edit to one of them shows in the next run of this process.
        for name in set(sys.modules) - before:
            file = getattr(sys.modules[name], "__file__", None)
            if (
                file
                and Path(file).is_relative_to(folder)
                and Path(file).relative_to(folder).with_suffix("").parts[0] == name.partition(".")[0]
            ):
                del sys.modules[name]


def _main_of(path: Path) -> Main:
    try:
        main = runpy.run_path(str(path), run_name="vagusmaker_program").get("main")
    except (Exception, SystemExit) as error:
        frames = _their_frames(error)
        line = (
            error.lineno
            if isinstance(error, SyntaxError) and not frames
            else frames[0].lineno
            if frames
            else 1
        )
        raise BadInput(f"{path}, line {line}: {summary_of(error)}") from error
    if inspect.iscoroutinefunction(main):
        signature = inspect.signature(main)
        for count in (2, 1):
            try:
                signature.bind(*[None] * count)
            except TypeError:
                continue
            return lambda ask, row: main(*(ask, row)[:count])
    raise BadInput(f"{path} must define `async def main(ask, row)`")


def summary_of(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def traceback_of(error: BaseException) -> str:
    frames = traceback.format_list(_their_frames(error))
    return "".join(["Traceback (most recent call last):\n", *frames[-20:], summary_of(error)])


def _their_frames(error: BaseException) -> list[traceback.FrameSummary]:
    frames = traceback.extract_tb(error.__traceback__)
    return [each for each in frames if not each.filename.startswith((*_NOT_THEIRS, "<frozen "))]
