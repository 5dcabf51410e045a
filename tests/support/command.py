"""The real command, in a process of its own (`cli`) or in this one (`invoke`)."""

import io
import json
import os
import shlex
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple
from unittest.mock import patch

import pytest

from vagusmaker_cli.main import main


class Result(NamedTuple):
    returncode: int
    stdout: str
    stderr: str

    def json(self):
        assert self.stdout, self.stderr
        return json.loads(self.stdout)


def command_line(*args, home=None):
    return [sys.executable, "-m", "vagusmaker_cli", *(["--home", str(home)] if home else []), *map(str, args)]


def cli(*args, home=None, env=None, input="", cwd=None, timeout=300):
    """Run the command to its end. `env` adds to the environment."""
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    environment = os.environ | (env or {})
    with subprocess.Popen(
        command_line(*args, home=home), env=environment, cwd=cwd, text=True, **pipes
    ) as run:
        try:
            stdout, stderr = run.communicate(input, timeout)
        finally:
            run.terminate()  # unlike a kill, this lets it stop its devnet
    return Result(run.returncode, stdout, stderr)


def invoke(*args):
    """Run the command in this process, which saves the time of its imports."""
    stdout, stderr = io.TextIOWrapper(io.BytesIO(), "utf-8", newline=""), io.StringIO()
    with (
        patch.object(sys, "argv", ["vagusmaker", *map(str, args)]),
        redirect_stdout(stdout),
        redirect_stderr(stderr),
        pytest.raises(SystemExit) as stop,
    ):
        main()
    stdout.flush()
    return Result(stop.value.code, stdout.buffer.getvalue().decode(), stderr.getvalue())


def follow(command):
    """Run a command that another has printed."""
    result = invoke(*shlex.split(command)[1:])
    assert result.returncode == 0, result.stderr
    return result
