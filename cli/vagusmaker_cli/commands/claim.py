"""`vagusmaker claim`."""

from pathlib import Path

import click

from vagusmaker.errors import BadInput
from vagusmaker_cli.options import calldata_option, common, contract_option, rpc_option
from vagusmaker_cli.output import Output


@click.command("claim")
@click.option(
    "--key",
    metavar="NAME",
    help="The key that is owed.  [default: every funded account and voter of `run` on your own devnet; "
    'on the deployment of somebody else, the keys that this home has used there; else the key "default"]',
)
@click.option("--to", metavar="ADDRESS", help="Where the money goes.  [default: the key's own address]")
@click.option("--token", metavar="ADDRESS", help="Claim this token only.  [default: all that are owed]")
@click.option("--account", metavar="ADDRESS", help="With --calldata, the multisig that is owed.")
@calldata_option
@rpc_option
@contract_option
@common
def command(
    home: Path,
    out: Output,
    rpc: str | None,
    contract: str | None,
    key: str | None,
    account: str | None,
    calldata: bool,
    **flags: str | None,
) -> None:
    """Collect pay and refunds.

    It first closes the key's own tasks that are cancelled or shut down, which releases their refunds.
    """
    if calldata != (account is not None) or (calldata and key):
        raise BadInput("--calldata and --account go together, in place of --key")

    from vagusmaker_cli.session import connect
    from vagusmaker_cli.sponsor.claiming import claim, print_claims

    with connect(home, rpc, contract, joined=True) as session:
        if account is None:
            claim(session, out, key, **flags)
        else:
            print_claims(session, out, session.address(account), **flags)
