from datetime import UTC, datetime
from decimal import Decimal
from typing import TYPE_CHECKING, Any

import click

from vagusmaker_cli.options import SessionOptions, amount, home_option, json_option, on_chain
from vagusmaker_cli.output import Output

if TYPE_CHECKING:
    from vagusmaker.chain.pool import Pool
    from vagusmaker_runner.session import Session

key_option = click.option(
    "--key", metavar="NAME", help="The voter's key. On a devnet also voter0, voter1, ...  [default: default]"
)


@click.group("pool")
@home_option
@json_option
def command() -> None:
    """Stake in the pool, from which the seats of strangers' tasks are drawn."""


@command.command()
@click.option(
    "--stake", type=amount, metavar="N", required=True, help="The key's whole stake, in the pool's token."
)
@key_option
@on_chain
def join(options: SessionOptions, out: Output, stake: Decimal) -> None:
    """Stake, or raise the stake. On a devnet the key is given the stake and gas."""
    from vagusmaker.chain.pool import Pool
    from vagusmaker_runner import stake as stakes

    with options.connect() as session:
        pool = Pool.listed(session.deployment)
        data = stakes.join(session, pool, stake)
        node = stakes.key_command(session, "node", "--pool", "--model", "MODEL@URL")
        out.result(
            data, f"{_describe(session, pool, data)}\n\nServe the tasks that it is drawn for:\n  {node}"
        )


@command.command()
@key_option
@on_chain
def leave(options: SessionOptions, out: Output) -> None:
    """Leave the draws. After the pool's delay, the same command takes the stake out."""
    from vagusmaker.chain.pool import Pool
    from vagusmaker_runner import stake

    with options.connect() as session:
        pool = Pool.listed(session.deployment)
        data = stake.leave(session, pool)
        taken = f"{pool.token.show(data['withdrawn'])} is back with {data['voter']}."
        out.result(data, _describe(session, pool, data) if data["stake"] else taken)


@command.command()
@key_option
@on_chain
def status(options: SessionOptions, out: Output) -> None:
    """Show the pool, and the key's stake, tasks and pay."""
    from vagusmaker.chain.pool import Pool
    from vagusmaker_runner import stake

    with options.connect() as session:
        pool = Pool.listed(session.deployment)
        data = stake.status(session, pool)
        out.result(data, _describe(session, pool, data))


def _describe(session: "Session", pool: "Pool", data: dict[str, Any]) -> str:
    from vagusmaker.chain.budget import show_coins

    show, stakers = pool.token.show, data["stakers"]
    lines = [
        f"The pool at {data['pool']} draws from {stakers:,} staker{'s' * (stakers != 1)}, "
        f"with {show(data['total_stake'])}.",
        f"Its token is at {data['token']}. The least stake is {show(data['min_stake'])}, "
        f"and a vote pays at least {show(data['least_pay'])}.",
    ]
    if data["voter"]:
        lines += ["", f"{data['voter']} has {show(data['stake'])} staked{_standing(session, data)}"]
        lines += [f"It has a seat on task {', '.join(map(str, data['tasks']))}."] * bool(data["tasks"])
        lines.append(
            f"It holds {show(data['balance'])}, has {show(data['unclaimed'])} of pay to claim, "
            f"and {show_coins(data['gas_balance'])} of the chain's coin for gas."
        )
    return "\n".join(lines)


def _standing(session: "Session", data: dict[str, Any]) -> str:
    from vagusmaker_runner.stake import key_command

    if data["in_draws"]:
        return f", which is {data['stake'] / data['total_stake']:.1%} of the draws."
    if data["leaves_at"]:
        when = f"{datetime.fromtimestamp(data['leaves_at'], UTC):%Y-%m-%d %H:%M:%S} UTC"
        again = key_command(session, "pool", "leave")
        return f", and is leaving. From {when}, once its tasks have ended, take the stake out:\n  {again}"
    if data["stake"] >= data["min_stake"]:
        return ", and is out of the draws until its node runs and can take work."
    return (
        f". To be drawn, it needs the least stake:\n  {key_command(session, 'pool', 'join', '--stake', 'N')}"
    )
