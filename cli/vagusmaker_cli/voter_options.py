"""The options that name a command's voters."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

voter_option = click.option(
    "--voter",
    "voters",
    metavar="MODEL@URL",
    multiple=True,
    help="A model behind an OpenAI-compatible API. Repeat it for each seat.",
)
voters_file_option = click.option(
    "--voters",
    "voters_file",
    metavar="FILE",
    type=click.Path(path_type=Path),
    help="A YAML file that lists voters, each with settings of its own.",
)
max_calls_option = click.option(
    "--max-calls",
    metavar="N",
    type=click.IntRange(min=0),
    help="Stop after this many model calls, counted across restarts.",
)


def voter_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """Pass a command `voters: tuple[str, ...]`, `voters_file: Path | None` and `max_calls: int | None`."""
    return voter_option(voters_file_option(max_calls_option(function)))
