"""Keystore passwords. They are never command-line arguments, which other users can see."""

import os
from collections.abc import Callable
from pathlib import Path

from vagusmaker.errors import BadInput
from vagusmaker.keys import read_secret

FILE_VARIABLE = "VAGUSMAKER_PASSWORD_FILE"
VARIABLE = "VAGUSMAKER_PASSWORD"


def find_password(name: str, new: bool = False, prompt: Callable[[], str] | None = None) -> str:
    """The password of the key `name`, from the environment or else from `prompt`. A `new` one is never empty."""
    if file := os.environ.get(FILE_VARIABLE):
        text = read_secret(Path(file).expanduser(), f"the file in {FILE_VARIABLE}")
        return text.partition("\n")[0].rstrip("\r")  # the first line, as geth reads it
    password = os.environ.get(VARIABLE)
    if password or (password == "" and not new):
        return password
    if prompt is None:
        raise BadInput(
            f"the key {name} needs a password; set {FILE_VARIABLE} or {VARIABLE}, or run the command in a terminal"
        )
    return prompt()
