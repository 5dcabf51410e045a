"""What a voter's tokens cost."""

import re
from decimal import Decimal
from typing import NamedTuple, Self

_UNIT = r"\s*(?:us\$|\$|usd|dollars?)?\s*"
# A comma is a decimal point, unless it may separate thousands.
_AMOUNT = rf"{_UNIT}([0-9]{{0,9}}\.?[0-9]{{1,9}}|0,[0-9]{{1,9}}|[0-9]{{1,9}},[0-9]{{1,2}}){_UNIT}"
_PRICE = re.compile(rf"{_AMOUNT}(?:/|,\s){_AMOUNT}", re.IGNORECASE)


class Price(NamedTuple):
    """Dollars for a million tokens."""

    prompt: Decimal
    reply: Decimal

    @classmethod
    def read(cls, given: object) -> Self:
        """From `PROMPT/REPLY`, or the same as a list or mapping. Raises `ValueError`."""
        match given:
            case [prompt, reply] | {"prompt": prompt, "reply": reply} | {"input": prompt, "output": reply}:
                given = "/".join(f"{x:f}" if isinstance(x, Decimal) else str(x) for x in (prompt, reply))
        text = str(given).strip()
        parts = _PRICE.fullmatch("0/0" if re.fullmatch(r"(?i)free|\$?0(\.0+)?", text) else text)
        if not parts:
            raise ValueError(
                "it must be the dollars for a million prompt tokens and a million reply tokens, as in 0.15/0.60"
            )
        return cls(*(Decimal(part.replace(",", ".")) for part in parts.groups()))

    def of(self, prompt_tokens: float, reply_tokens: float) -> Decimal:
        return (self.prompt * Decimal(prompt_tokens) + self.reply * Decimal(reply_tokens)) / 1_000_000

    def __str__(self) -> str:
        return f"{self.prompt:f}/{self.reply:f}"


def dollars(amount: Decimal | float) -> str:
    """To the cent, or to two digits where that would hide the amount."""
    places = max(2, 1 - Decimal(str(amount)).adjusted()) if amount else 2
    return "$" + re.sub(r"(\.\d\d\d*?)0+$", r"\1", f"{amount:,.{places}f}")
