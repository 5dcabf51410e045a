"""Writing a file so that neither a crash nor the new content destroys what was there."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from vagusmaker.errors import VagusError


@contextmanager
def draft_of(path: Path) -> Iterator[Path]:
    """A path to write to, in a scratch folder. If the block raises nothing, that file replaces `path`."""
    target = Path(os.path.realpath(path))
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".vagusmaker-") as folder:
        draft = Path(folder, target.name)
        yield draft
        with draft.open("rb") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)


@dataclass
class OutputFile:
    # Where to write.
    draft: Path
    # Once the block has ended: where the old file is now, if it had to be kept.
    kept: Path | None = None


def starts_with(new: Path, old: Path) -> bool:
    """Whether the new file is the old one, with or without further lines."""
    with new.open("rb") as new_lines, old.open("rb") as old_lines:
        return all(line == next(new_lines, None) for line in old_lines)


@contextmanager
def output_file(path: Path, contains: Callable[[Path, Path], bool] = starts_with) -> Iterator[OutputFile]:
    """Write a file that the user named. An old one is kept beside it, unless `contains(new, old)`."""
    try:
        with draft_of(path) as draft:
            output = OutputFile(draft)
            yield output
            old = Path(os.path.realpath(path))
            if old.exists() and not contains(draft, old):
                shutil.copymode(old, draft)
                output.kept = old.replace(_reserve_name_beside(old))
    except OSError as error:
        raise VagusError(f"cannot write {path}: {error.strerror or error}") from error


def kept_note(kept: Path | str | None) -> str:
    """A line to add to a command's message, or nothing if no old file was kept."""
    return f"\nThe old file had content that the new one lacks, so it was renamed to {kept}." if kept else ""


def _reserve_name_beside(path: Path) -> Path:
    numbers = count(1)
    while True:
        name = path.with_stem(f"{path.stem}.old-{next(numbers)}")
        with suppress(FileExistsError):
            name.touch(exist_ok=False)
            return name
