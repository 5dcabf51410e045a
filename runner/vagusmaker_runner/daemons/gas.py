"""A limit on what a node pays for direct votes, which holds across restarts."""

from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal

from vagusmaker.chain.connection import Chain
from vagusmaker.chain.errors import ChainUnavailable
from vagusmaker.chain.fees import Market, top_up
from vagusmaker.errors import BadInput, VagusError
from vagusmaker_runner.home import FORMAT, Home

WEI_PER_COIN = 10**18


def show_coins(wei: int) -> str:
    return f"{Decimal(wei) / WEI_PER_COIN:.18f}".rstrip("0").rstrip(".")


class GasBudget:
    """Amounts are in wei. `name` is the home's file for this voter and task, which one process holds."""

    def __init__(self, home: Home, name: str, chain: Chain, address: str, limit: int) -> None:
        self._home = home
        self._name = name
        self._chain = chain
        self._address = address
        self.limit = limit
        match home.read_json(name):
            case None:
                self.spent = 0
            case {"format": int(), "spent": int(spent)}:
                self.spent = spent
            case _:
                raise BadInput(f"{home.path / name}.json is damaged; delete it to count gas from 0")

    @contextmanager
    def spending(self, gas: int) -> Iterator[None]:
        """The most that a transaction can cost is recorded before it is sent, so a crash never overspends."""
        top_up(self._chain, self._address)  # first, since a devnet's top-up would hide the cost
        before, balance = self.spent, self._chain.balance(self._address)
        most = gas * Market.read(self._chain).fees().cap
        if before + most > self.limit:
            raise VagusError(
                f"{show_coins(before)} of the gas budget of {show_coins(self.limit)} is spent, and the next "
                f"transaction may cost {show_coins(most)}; raise --gas-budget to continue"
            )
        self._book(before + most)
        is_known = True
        try:
            yield
        except ChainUnavailable:
            is_known = False
            raise
        finally:
            # The balance shows what reverted and repriced transactions cost too. A top-up hides it.
            if is_known and (cost := balance - self._chain.balance(self._address)) >= 0:
                self._book(before + cost)

    def _book(self, spent: int) -> None:
        self._home.write_json(self._name, {"format": FORMAT, "spent": spent})
        self.spent = spent
