"""The `vagusmaker` command: finds the subcommands, and turns expected errors into one line."""

import ast
import errno
import gc
import importlib
import os
import sys
from pathlib import Path
from typing import NoReturn

import click

from vagusmaker.errors import BadInput, VagusError
from vagusmaker_cli.options import home_option, json_option
from vagusmaker_cli.output import Output
from vagusmaker_runner.signals import termination_unwinds

COMMANDS = Path(__file__).parent / "commands"
HELP_SETTINGS = {"help_option_names": ["-h", "--help"], "max_content_width": 110, "show_default": True}
FIXES = {
    errno.ENOSPC: "free some disk space and run the command again",
    errno.EDQUOT: "free some disk space and run the command again",
    errno.EACCES: "change its permissions or choose another path",
    errno.EPERM: "change its permissions or choose another path",
    errno.EROFS: "choose a path that can be written",
}


class Commands(click.Group):
    """Each commands/NAME.py holds a `command`. Only the one that runs is imported, so help is quick."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(path.stem for path in COMMANDS.glob("[!_]*.py"))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = importlib.import_module(f"vagusmaker_cli.commands.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, _summary(name)) for name in self.list_commands(ctx)])


def _summary(name: str) -> str:
    """The first line of a command's docstring, read without importing it."""
    module = ast.parse((COMMANDS / f"{name}.py").read_bytes())
    functions = {node.name: node for node in module.body if isinstance(node, ast.FunctionDef)}
    return (ast.get_docstring(functions["command"]) or "").partition("\n")[0]


@click.group(cls=Commands, context_settings=HELP_SETTINGS)
@home_option
@json_option
@click.version_option(package_name="vagusmaker", message="%(prog)s %(version)s")
def vagusmaker() -> None:
    """Run very long tasks on unreliable language models, with every step confirmed by on-chain vote.

    Start with `vagusmaker demo`. Exit codes: 0 done, 1 failed, 2 bad input, 3 paused for a person.
    """


def main() -> NoReturn:
    # Windows of votes hold many small objects and no cycles, so frequent garbage collection only wastes time.
    gc.set_threshold(100_000)
    arguments = sys.argv[1:]
    out = Output(json="--json" in arguments)  # known before parsing, which can fail too
    try:
        with termination_unwinds(), vagusmaker.make_context("vagusmaker", arguments, obj=out) as context:
            vagusmaker.invoke(context)
    except click.exceptions.Exit as done:
        sys.exit(done.exit_code)
    except click.exceptions.NoArgsIsHelpError as error:
        if out.json:
            out.error(f"name a command; `{error.ctx.command_path} --help` lists them")
        else:
            error.show()
        sys.exit(BadInput.exit_code)
    except BrokenPipeError:
        # The reader, such as `head`, has seen enough. Python flushes once more on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(VagusError.exit_code)
    except (VagusError, click.ClickException, click.Abort, KeyboardInterrupt, OSError) as error:
        expected = _explain(error)
        out.error(str(expected))
        sys.exit(expected.exit_code)
    sys.exit(0)


def _explain(error: BaseException) -> VagusError:
    match error:
        case VagusError():
            return error
        case click.UsageError(ctx=click.Context(command_path=command)):
            return BadInput(f"{error.format_message()} See `{command} --help`.")
        case click.ClickException():
            return BadInput(error.format_message())
        case OSError(errno=int(number), strerror=str(reason)):
            cause = f"{error.filename}: {reason}" if error.filename else reason
            return VagusError(f"{cause}; {FIXES[number]}" if number in FIXES else cause)
        case OSError():
            return VagusError(str(error))
        case _:
            return VagusError("interrupted")
