"""Options that several commands share, and the decorators that turn them into a session."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from vagusmaker_cli.output import Output
from vagusmaker_runner.home import DEFAULT_HOME, home_path

if TYPE_CHECKING:
    from vagusmaker_runner.session import Session

HOME_KEY = "vagusmaker.home"
FILE = click.Path(path_type=Path)


def amount(text: str) -> Decimal:
    """The type of an option for tokens or coins."""
    try:
        if 0 <= (number := Decimal(text)) < 10**18:
            return number
    except ArithmeticError:
        pass
    raise ValueError("pass an amount, such as 0.05.")


def _note_home(context: click.Context, _: click.Parameter, value: str | None) -> None:
    if value == "":  # an unset shell variable must not make the current folder the home
        raise click.BadParameter("it is empty; name a folder")
    if value is not None:
        context.meta[HOME_KEY] = value


def _note_json(context: click.Context, _: click.Parameter, value: bool) -> None:
    context.ensure_object(Output).json |= value


# Both are noted on the context, so they work before a subcommand as well as after it.
home_option = click.option(
    "--home",
    metavar="DIR",
    expose_value=False,
    callback=_note_home,
    help=f"Folder for keys, evidence and the devnet.  [default: $VAGUSMAKER_HOME or {DEFAULT_HOME}]",
)
json_option = click.option(
    "--json",
    is_flag=True,
    expose_value=False,
    callback=_note_json,
    help="Print the result as one JSON object.",
)


def common(function: Callable[..., Any]) -> Callable[..., Any]:
    """Pass a command `home: Path` and `out: Output`."""

    @functools.wraps(function)
    def command(*args: Any, **kwargs: Any) -> Any:
        context = click.get_current_context()
        home = home_path(context.meta.get(HOME_KEY))
        return function(*args, home=home, out=context.ensure_object(Output), **kwargs)

    return home_option(json_option(command))


rpc_option = click.option(
    "--rpc", metavar="URL", help="The chain's JSON-RPC address.  [default: the home's devnet]"
)
contract_option = click.option(
    "--contract", metavar="ADDRESS", help="The MicroTaskManager to read.  [default: the home's deployment]"
)
key_option = click.option(
    "--key",
    metavar="NAME",
    help="The key that signs. On a devnet also a funded account: sponsor, relay, voter0, ...  "
    '[default: the role\'s funded account on a devnet, else the key "default"]',
)
calldata_option = click.option(
    "--calldata", is_flag=True, help="Print the call for a multisig or a DAO, instead of sending it."
)
ipfs_option = click.option(
    "--ipfs",
    metavar="API",
    help="Keep evidence in the Kubo node at this API address.  [default: the home's store]",
)
gateway_option = click.option(
    "--gateway",
    "gateways",
    metavar="URL",
    multiple=True,
    help="A relay or IPFS gateway to fetch missing evidence from.",
)
chain_option = click.option(
    "--chain", type=click.Choice(["ganache", "anvil"]), help="The devnet for a new home.  [default: ganache]"
)
k_option = click.option(
    "--k",
    default=4.0,
    metavar="K",
    help="How many times the leader must outweigh all other votes; 1 switches it off.",
)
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
    type=FILE,
    help="A YAML file that lists voters, each with settings of its own.",
)
max_calls_option = click.option(
    "--max-calls",
    metavar="N",
    type=click.IntRange(min=0),
    help="Stop after this many model calls, counted across restarts.",
)
id_column_option = click.option(
    "--id-column", default="id", metavar="NAME", help="The input's column that the gold file names rows by."
)


def signing_options(function: Callable[..., Any]) -> Callable[..., Any]:
    return key_option(calldata_option(function))


def evidence_options(function: Callable[..., Any]) -> Callable[..., Any]:
    return ipfs_option(gateway_option(function))


def voter_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """Pass a command `voters: tuple[str, ...]`, `voters_file: Path | None` and `max_calls: int | None`."""
    return voter_option(voters_file_option(max_calls_option(function)))


@dataclass(frozen=True)
class SessionOptions:
    """Whichever of these options a command has."""

    home: Path
    out: Output
    rpc: str | None
    contract: str | None = None
    ipfs: str | None = None
    gateways: Sequence[str] = ()
    key: str | None = None
    calldata: bool = False

    @contextmanager
    def connect(self, joined: bool = True) -> Iterator["Session"]:
        """With --calldata, the block ends where it would sign, and the call is the command's result."""
        from vagusmaker_cli.render.task import print_calls
        from vagusmaker_cli.session import connect
        from vagusmaker_runner.transactions import UnsignedCalls

        with connect(
            self.home, self.rpc, self.contract, ipfs=self.ipfs, gateways=self.gateways, joined=joined
        ) as session:
            session.key, session.calldata = self.key, self.calldata
            try:
                yield session
            except UnsignedCalls as unsigned:
                print_calls(self.out, session.chain.chain_id, unsigned.calls)


def on_chain(function: Callable[..., None]) -> Callable[..., None]:
    """Add --rpc and --contract, and pass a command `options: SessionOptions` and `out`."""

    @functools.wraps(function)
    def command(**flags: Any) -> None:
        given = {each.name: flags.pop(each.name) for each in fields(SessionOptions) if each.name in flags}
        function(options=SessionOptions(**given), out=given["out"], **flags)

    return rpc_option(contract_option(common(command)))


def on_task(function: Callable[..., None]) -> Callable[..., None]:
    """As `on_chain` with TASK as the first argument, but connect, and pass `session`, `task` and `out`."""

    @functools.wraps(function)
    def command(options: SessionOptions, task_id: int, **flags: Any) -> None:
        with options.connect() as session:
            function(session=session, task=session.task(task_id), **flags)

    return click.argument("task_id", metavar="TASK", type=int)(on_chain(command))
