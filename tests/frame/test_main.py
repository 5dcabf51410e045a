import errno
import json
import os
import signal
import subprocess

import pytest

from tests.support import command
from vagusmaker.errors import BadInput, Paused, VagusError
from vagusmaker_cli.main import COMMANDS, vagusmaker
from vagusmaker_runner.devnet import Devnet


@pytest.fixture
def run():
    return command.invoke


@pytest.mark.parametrize(
    ("error", "code", "line"),
    [
        (VagusError("it broke"), 1, "it broke"),
        (BadInput("two\nlines \x1b[2J"), 2, r"two lines \x1b[2J"),
        (Paused("a step is split"), 3, "a step is split"),
        (KeyboardInterrupt(), 1, "interrupted"),
        (OSError(errno.ENOSPC, "Full"), 1, "Full; free some disk space and run the command again"),
        (OSError(errno.EACCES, "Denied", "x"), 1, "x: Denied; change its permissions or choose another path"),
    ],
)
def test_an_expected_error_is_one_line_and_one_object(run, monkeypatch, error, code, line):
    def fail(_):
        raise error

    monkeypatch.setattr(Devnet, "status", fail)
    assert run("devnet", "status") == (code, "", f"vagusmaker: {line}\n")
    assert json.loads(run("devnet", "status", "--json")[1]) == {"error": line}


def test_sigterm_ends_a_command_like_ctrl_c(run, monkeypatch):
    monkeypatch.setattr(Devnet, "status", lambda _: os.kill(os.getpid(), signal.SIGTERM))
    assert run("devnet", "status") == (1, "", "vagusmaker: interrupted\n")


@pytest.mark.parametrize(
    "args", [[], ["nonsense"], ["devnet"], ["devnet", "up", "--port", "x"], ["devnet", "up", "--home", ""]]
)
def test_a_usage_error_points_to_the_help(run, args):
    code, stdout, stderr = run("--json", *args)
    assert (code, stderr.count("\n")) == (2, 1)
    assert "--help" in json.loads(stdout)["error"]


@pytest.mark.parametrize("place", [0, 1, 2])
def test_home_and_json_are_taken_anywhere_and_beat_the_environment(run, tmp_path, place):
    (tmp_path / "home.json").write_text('{"format": 2}')
    args = ["devnet", "status"]
    args[place:place] = ["--home", tmp_path, "--json"]
    code, stdout, _ = run(*args)
    assert code == 2
    assert f"{tmp_path} was saved by a newer VagusMaker" in json.loads(stdout)["error"]


def test_the_environment_names_the_default_home(run, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("VAGUSMAKER_HOME", str(tmp_path / "file"))
    assert "is a file" in run("devnet", "status")[2]


def test_version(run):
    assert run("--version")[1].startswith("vagusmaker 0.")


def test_help_lists_every_command_and_imports_none():
    result = command.cli("--help", env={"PYTHONVERBOSE": "1"})
    listed = [line.split()[0] for line in result.stdout.partition("Commands:\n")[2].splitlines()]
    assert {path.stem for path in COMMANDS.glob("[!_]*.py")} <= set(listed)
    assert "import 'click'" in result.stderr
    assert "import 'vagusmaker_cli.commands" not in result.stderr
    assert "import 'web3'" not in result.stderr


@pytest.mark.parametrize("name", vagusmaker.list_commands(None))
def test_every_command_has_help(run, name):
    code, stdout, _ = run(name, "--help")
    assert code == 0
    assert stdout.startswith(f"Usage: vagusmaker {name} ")


def test_a_reader_that_has_gone_causes_no_traceback():
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run(command.command_line("devnet", "status"), stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (result.returncode, result.stderr) == (1, b"")
