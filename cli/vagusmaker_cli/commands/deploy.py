from pathlib import Path

import click

from vagusmaker.errors import BadInput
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
@click.option("--rulings", is_flag=True, help="Only add the contract that `review` needs to the deployment.")
@click.option(
    "--pool", is_flag=True, help="Only add a pool of staked voters to the deployment, in its token."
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
    rulings: bool,
    pool: bool,
    **roles: str | None,
) -> None:
    """Deploy the contracts.

    A role is an address or the name of a key. On a devnet, each defaults to a funded account. The key that
    deploys gets no role. A devnet also gets a pool, if that key is the governor's.

    A successor numbers its tasks on from its predecessor's, and its address reaches those too. It keeps the
    token and, on a devnet, the roles' holders.
    """
    from vagusmaker_runner.rulings import add_rulings
    from vagusmaker_runner.sponsor.deploy import add_pool, deploy

    if rulings and (pool or token or any(roles.values())):
        raise BadInput(
            "--rulings adds one contract to a deployment, so it takes no pool, token or role; leave those out"
        )
    if pool and any(roles.values()):
        raise BadInput(
            "--pool adds to a deployment that exists, so it takes no role; deploy first, then add it"
        )
    with SessionOptions(home, out, rpc, contract, key=key).connect(joined=rulings or pool) as session:
        if pool:
            done = add_pool(session, token)
        else:
            done = add_rulings(session, key) if rulings else deploy(session, token, roles)
    names = ("contract", "predecessor", "token", "governor", "guardian", "oracle", "rulings", "pool")
    text = aligned({name.title(): done[name] for name in names if done.get(name)})
    if call := done.get("call"):
        text += "\n\nIt is not listed yet, because the key is not a governor's. The governor must send this call:\n"
        text += aligned({"To": call["to"], "Data": call["data"]})
    out.result(done, text)
