"""The ways in which a request to the chain can fail."""

from typing import Any

from vagusmaker.errors import BadInput, VagusError


class ChainUnavailable(VagusError):
    """The chain gave no usable answer. The same request may work later."""


class Refused(VagusError):
    """The endpoint answered with an error. Asking again will not help."""

    def __init__(self, message: str, data: Any = None) -> None:
        super().__init__(message)
        self.data = data


class StateGone(Refused):
    """The node has the block, but has pruned its state."""


class Reverted(VagusError):
    """A contract rejected a call.

    `name` is the custom error's, or one of Error (a message), Panic (a code), OutOfGas and
    Unknown (data that no ABI explains, or none).
    """

    def __init__(self, name: str, arguments: tuple[Any, ...] = ()) -> None:
        super().__init__(name, arguments)
        self.name = name
        self.arguments = arguments

    @property
    def may_lack_gas(self) -> bool:
        """When an inner call runs out of gas, its caller reverts with no data."""
        return self.name in ("OutOfGas", "Unknown") and not self.arguments

    def __str__(self) -> str:
        shown = ", ".join(
            f"0x{value.hex()}" if isinstance(value, bytes) else repr(value) for value in self.arguments
        )
        return f"the call reverted with {self.name}({shown[:300]})"


class OverGasCap(Reverted):
    """The call needs more gas than the chain allows one transaction."""

    def __init__(self, label: str, gas: int) -> None:
        super().__init__("OutOfGas")
        self._message = (
            f"the chain at {label} does not allow a transaction of {gas:,} gas; use another chain, "
            "or on Hardhat set `transactionGasCap: false` for the network"
        )

    def __str__(self) -> str:
        return self._message


class OutOfGasMoney(BadInput):
    """The account cannot pay for its transaction."""
