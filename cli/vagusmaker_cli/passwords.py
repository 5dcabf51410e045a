"""Keystore passwords. They are never arguments, which other users and the shell's history can see."""

import os
import sys
from pathlib import Path

import click

from vagusmaker.errors import BadInput
from vagusmaker.keys import read_secret

FILE_VARIABLE = "VAGUSMAKER_PASSWORD_FILE"
VARIABLE = "VAGUSMAKER_PASSWORD"


def password_for(name: str, new: bool = False) -> str:
    """The password of the key `name`, which may be empty. For a `new` one, a prompt insists and asks twice."""
    if file := os.environ.get(FILE_VARIABLE):
        text = read_secret(Path(file).expanduser(), f"the file in {FILE_VARIABLE}")
        return text.partition("\n")[0].rstrip("\r")  # the first line, as geth reads it
    password = os.environ.get(VARIABLE)
    if password or (password == "" and not new):
        return password
    if not sys.stdin.isatty():
        raise BadInput(
            f"the key {name} needs a password; set {FILE_VARIABLE} or {VARIABLE}, or use a terminal"
        )
    typed = click.prompt(
        f"Password for {name}",
        default=None if new else "",  # with no default, click asks again after an empty line
        show_default=False,
        hide_input=True,
        confirmation_prompt=new,
        err=True,
    )
    return str(typed)
