"""Asking for a keystore's password on a terminal."""

import sys

import click

from vagusmaker_runner.passwords import find_password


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
