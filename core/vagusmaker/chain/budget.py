"""A limit on what a sender pays for gas."""

from decimal import Decimal

from vagusmaker.errors import Paused

WEI_PER_COIN = 10**18


def show_coins(wei: int) -> str:
    return f"{Decimal(wei) / WEI_PER_COIN:.18f}".rstrip("0").rstrip(".")


class BudgetSpent(Paused):
    """Nothing was sent."""


class GasBudget:
    """Amounts are in wei. `cure` tells the user how to go on once it is spent.

    The most that a transaction can cost is booked before it is sent, and corrected from its receipt.
    """

    def __init__(self, limit: int, cure: str) -> None:
        self.limit, self._cure, self._spent = limit, cure, 0

    @property
    def spent(self) -> int:
        return self._spent

    def allows(self, wei: int) -> bool:
        return self.spent + wei <= self.limit

    def require(self, wei: int) -> None:
        if not self.allows(wei):
            raise BudgetSpent(
                f"gas has cost {show_coins(self.spent)} of the chain's coin, the next transaction may cost "
                f"{show_coins(wei)}, and the cap is {show_coins(self.limit)}; {self._cure}"
            )

    def book(self, wei: int) -> None:
        """A negative amount gives back what was booked and not spent."""
        self._spent = max(self.spent + wei, 0)
