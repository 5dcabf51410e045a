"""A voter's stake in the pool: putting it in, looking at it, and taking it out."""

from decimal import Decimal

from vagusmaker.chain.pool import Pool
from vagusmaker.chain.sender import Sender
from vagusmaker.errors import BadInput
from vagusmaker.keys import Keystore
from vagusmaker_runner import Json
from vagusmaker_runner.deployments import mint_test_usdc
from vagusmaker_runner.session import Session
from vagusmaker_runner.transactions import explained


def key_name(session: Session) -> str:
    return session.key or "default"


def join(session: Session, pool: Pool, stake: Decimal) -> Json:
    """Raise the key's stake to `stake`, so that the same command again stakes nothing more."""
    token, wanted = pool.token, pool.token.to_units(stake)
    if wanted < pool.min_stake:
        raise BadInput(
            f"the pool's least stake is {token.show(pool.min_stake)}; pass that or more as --stake"
        )
    sender = _sender(session)
    with session.chain.turn(sender.address):
        staker = pool.staker(sender.address)
        if wanted < staker.stake:
            raise BadInput(
                f"{sender.address} has {token.show(staker.stake)} staked, and --stake is the whole stake; "
                f"pass that or more, or take it all out with `{key_command(session, 'pool', 'leave')}`"
            )
        more = wanted - staker.stake
        session.give_gas_money([sender.address])
        mint_test_usdc(sender, token, more)
        if (balance := token.balance(sender.address)) < more:
            raise BadInput(
                f"{sender.address} has {token.show(balance)} and needs {token.show(more)}; "
                f"send it that token ({token.address}), and some of the chain's coin for gas"
            )
        session.remember_chain()
        if more or not staker.weight:
            with explained(session):
                pool.join(sender, more)
    return status(session, pool, sender.address) | {"added": more}


def leave(session: Session, pool: Pool) -> Json:
    """Start the delay, or once it is over, take the stake out."""
    sender, withdrawn = _sender(session), 0
    staker = pool.staker(sender.address)
    with explained(session):
        if staker.leaves_at and staker.leaves_at <= session.chain.now():
            withdrawn = pool.withdraw(sender)
        elif staker.stake and not staker.leaves_at:
            pool.leave(sender)
        elif pool.owed(sender.address):  # an earlier command was stopped before its last transaction
            withdrawn = pool.claim(sender)
        elif not staker.stake:
            raise BadInput(f"{sender.address} has no stake in the pool; name the right key with --key")
    return status(session, pool, sender.address) | {"withdrawn": withdrawn}


def status(session: Session, pool: Pool, address: str | None = None) -> Json:
    """The pool, and the key's part in it. Without a key, only the pool."""
    token, (stakers, total) = pool.token, pool.in_draws()
    found: Json = {
        "pool": pool.address,
        "token": token.address,
        "symbol": token.symbol,
        "decimals": token.decimals,
    }
    found |= {
        "stakers": stakers,
        "total_stake": total,
        "min_stake": pool.min_stake,
        "least_pay": pool.least_pay,
    }
    found |= {"leave_delay": pool.leave_delay, "voter": None}
    if not (address or session.key or Keystore(session.home.keys).path("default").exists()):
        return found
    address = address or session.address(key_name(session))
    staker = pool.staker(address)
    return found | {
        "voter": address,
        "stake": staker.stake,
        "in_draws": bool(staker.weight),
        "away": staker.away,
        "leaves_at": staker.leaves_at or None,
        "tasks": pool.seats_of(address) if staker.seats else [],
        "unclaimed": pool.deployment.manager.read("claimable", token.address, address),
        "balance": token.balance(address),
        "gas_balance": session.chain.balance(address),
    }


def _sender(session: Session) -> Sender:
    return session.sender("voter", key_name(session))


def key_command(session: Session, *words: str) -> str:
    return session.command(*words, *(["--key", session.key] if session.key else []))
