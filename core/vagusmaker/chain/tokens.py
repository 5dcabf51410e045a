"""The token that a bounty is paid in. Amounts are integers in its smallest unit."""

from decimal import Decimal
from fractions import Fraction
from functools import cached_property

from vagusmaker.chain.artifacts import load_artifact
from vagusmaker.chain.connection import Chain
from vagusmaker.chain.contract import Contract
from vagusmaker.chain.errors import Reverted
from vagusmaker.errors import BadInput

MAX_BOUNTY = 2**128 - 1


class Token(Contract):
    def __init__(self, chain: Chain, address: str) -> None:
        super().__init__(chain, load_artifact("IERC20Metadata"), address)

    @cached_property
    def decimals(self) -> int:
        try:
            return int(self.read("decimals"))
        except (Reverted, BadInput):
            raise BadInput(
                f"{self.address} is not an ERC-20 token with decimals(); check the address"
            ) from None

    @cached_property
    def symbol(self) -> str:
        """ERC-20 leaves it optional."""
        try:
            return str(self.read("symbol"))[:16]
        except (Reverted, BadInput):
            return "tokens"

    def balance(self, account: str) -> int:
        return int(self.read("balanceOf", account))

    def to_units(self, amount: Decimal) -> int:
        if not (amount.is_finite() and amount > 0 and abs(amount.adjusted()) < 80):
            raise BadInput(f"{amount} is not a valid amount; use a number above 0")
        units = Fraction(amount) * 10**self.decimals
        if units.denominator != 1:
            raise BadInput(f"{self.symbol} has {self.decimals} decimals, and {amount} has more; round it")
        if units > MAX_BOUNTY:
            raise BadInput(f"{amount} {self.symbol} is more than a task can hold; use a smaller bounty")
        return int(units)

    def show(self, units: int) -> str:
        whole, fraction = divmod(units, 10**self.decimals)
        digits = f".{fraction:0{self.decimals}}".rstrip("0").rstrip(".")
        return f"{whole:,}{digits} {self.symbol}"
