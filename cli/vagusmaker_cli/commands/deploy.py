from pathlib import Path

import click

from vagusmaker_cli.options import SessionOptions, common, key_option, rpc_option
from vagusmaker_cli.output import Output
from vagusmaker_runner.text import aligned


@click.command("deploy")
@click.option("--governor", metavar="ADDRESS", help="May resume, shut down, and act for an absent sponsor.")
@click.option("--guardian", metavar="ADDRESS", help="May pause.")
@click.option("--oracle", metavar="ADDRESS", help="Posts the tone oracle's readings.")
@click.option(
    "--token",
    metavar="ADDRESS",
    help="The token for this home's bounties.  [default: a test USDC on a devnet]",
)
@click.option(
    "--contract",
    metavar="ADDRESS",
    help="The deployment that this one succeeds.  [default: the home's, if it is of an earlier version]",
)
@key_option
@rpc_option
@common
def command(
    home: Path,
    out: Output,
    rpc: str | None,
    contract: str | None,
    key: str | None,
    token: str | None,
    **roles: str | None,
) -> None:
    """Deploy the contracts.

    A role is an address or the name of a key. On a devnet, each defaults to a funded account. The key that
    deploys gets no role.

    A successor numbers its tasks on from its predecessor's, and its address reaches those too. It keeps the
    token and, on a devnet, the roles' holders.
    """
    from vagusmaker_runner.sponsor.deploy import deploy

    with SessionOptions(home, out, rpc, contract, key=key).connect(joined=False) as session:
        done = deploy(session, token, roles)
    names = ("contract", "predecessor", "token", "governor", "guardian", "oracle")
    out.result(done, aligned({name.title(): done[name] for name in names if done[name]}))
