"""A node's budgets for gas, which hold across restarts."""

import time
from decimal import Decimal
from math import inf
from pathlib import Path

from vagusmaker.chain.budget import WEI_PER_COIN, GasBudget
from vagusmaker.errors import BadInput
from vagusmaker_agents import shared_model
from vagusmaker_runner.home import FORMAT, Home

# After a transaction was too dear, the node takes no new seats for this long, in which the price may fall.
RETRY_SECONDS = 300


class SavedGas(GasBudget):
    """What direct votes may cost in all. One process holds the file, which is in the home."""

    cure = "raise --gas-budget to continue"

    def __init__(self, home: Home, file: Path, coins: Decimal) -> None:
        super().__init__(int(coins * WEI_PER_COIN), self.cure)
        self._home, self._name, self._day = home, str(file.relative_to(home.path)), ""
        match home.read_json(self._name):
            case None:
                pass
            case {"format": int(), "spent": int(spent), **rest}:
                self._spent, self._day = spent, str(rest.get("day", ""))
            case _:
                raise BadInput(f"{file}.json is damaged; delete it to count gas from 0")

    def book(self, wei: int) -> None:
        super().book(wei)
        # A clock that is set back begins no day.
        self._day = max(self._day, shared_model.today())
        self._home.write_json(self._name, {"format": FORMAT, "spent": self._spent, "day": self._day})


class DailyGas(SavedGas):
    """What a standing node's other transactions may cost in each day of UTC."""

    cure = "raise --max-gas, or wait for 00:00 UTC. The stake is safe, since silence costs none"
    _refused_at = -inf

    @property
    def spent(self) -> int:
        return 0 if shared_model.today() > self._day else self._spent

    @property
    def is_low(self) -> bool:
        """The last quarter is kept for the seats that the node has already."""
        return not self.allows(self.limit // 4) or time.monotonic() < self._refused_at + RETRY_SECONDS

    def require(self, wei: int) -> None:
        if not self.allows(wei):
            self._refused_at = time.monotonic()
        super().require(wei)

    @property
    def warning(self) -> str:
        return f"too little of today's gas is left to take new seats, at the present price; {self.cure}"
