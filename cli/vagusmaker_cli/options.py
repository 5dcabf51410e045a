"""Options that many commands share."""

import functools
from collections.abc import Callable
from typing import Any

import click

from vagusmaker_cli.output import Output
from vagusmaker_runner.home import DEFAULT_HOME, home_path

HOME_KEY = "vagusmaker.home"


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


def signing_options(function: Callable[..., Any]) -> Callable[..., Any]:
    return key_option(calldata_option(function))


def evidence_options(function: Callable[..., Any]) -> Callable[..., Any]:
    return ipfs_option(gateway_option(function))
