"""The keys that hold the seats of a run. Each belongs to one voter, so reputation never passes between models.

A key is derived from its voter's settings, which are easy to guess, so it is used only on a devnet.
"""

from collections import Counter
from collections.abc import Sequence
from hashlib import sha256

from eth_account.signers.local import LocalAccount

from vagusmaker.chain.sender import Sender
from vagusmaker.keys import parse_key
from vagusmaker.protocol.rule import MAX_SEATS
from vagusmaker_agents.models.voters import VoterSettings
from vagusmaker_runner.home import Home
from vagusmaker_runner.session import Session

FOLDER = "seats"


def addresses_for(home: Home, roster: Sequence[VoterSettings]) -> list[str]:
    """One account for each voter. The home notes them, so that `claim` can collect their pay."""
    copies: Counter[str] = Counter()
    accounts: list[str] = []
    for voter in roster:
        identity = voter.model_dump_json(include={"model", "url", "temperature", "reasoning_effort", "extra"})
        copies[identity] += 1
        name = sha256(f"{identity} {copies[identity]}".encode()).hexdigest()
        accounts.append(_account(name).address)
        home.write_json(f"{FOLDER}/{name}", {"model": voter.model, "address": accounts[-1]})
    return accounts


def senders_for(session: Session, addresses: Sequence[str]) -> list[Sender]:
    # A task that release 0.1.0 began has the devnet's numbered accounts in its seats.
    numbered = (session.account(f"voter{seat}") for seat in range(MAX_SEATS))
    accounts: dict[str, LocalAccount] = {
        account.address: account for account in (*numbered, *seat_accounts(session.home))
    }
    return [Sender(session.chain, accounts[address]) for address in addresses]


def seat_accounts(home: Home) -> list[LocalAccount]:
    """The accounts of all the voters that this home has run."""
    return [_account(file.stem) for file in sorted((home.path / FOLDER).glob("*.json"))]


def _account(name: str) -> LocalAccount:
    return parse_key(sha256(f"VagusMaker seat {name}".encode()).digest())
