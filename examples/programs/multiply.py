"""Long multiplication. The models do all the arithmetic, and this program only moves digits about."""

import asyncio

from vagusmaker import Ask, Undecided

EXAMPLES = [("13 + 8 =", 21), ("12 * 3 =", 36), ("2 + 11 + 1 =", 14), ("5 + 67 =", 72)]


async def main(ask: Ask, row: dict[str, str]) -> str:
    return (await multiply(ask, row["a"], row["b"])).lstrip("0") or "0"


async def multiply(ask: Ask, a: str, b: str) -> str:
    if len(b) > 1:
        high, low = b[: len(b) // 2], b[len(b) // 2 :]
        upper, lower = await asyncio.gather(multiply(ask, a, high), multiply(ask, a, low))
        return await add(ask, upper + "0" * len(low), lower)
    digits, carry = "", "0"
    for product in await asyncio.gather(*(fact(ask, "*", digit, b) for digit in reversed(a))):
        column = await fact(ask, "+", product, carry)
        digits, carry = column[-1] + digits, column[:-1] or "0"
    return carry + digits


async def add(ask: Ask, a: str, b: str) -> str:
    width, digits, carry = max(len(a), len(b)), "", ""
    for x, y in zip(reversed(a.zfill(width)), reversed(b.zfill(width)), strict=True):
        column = await fact(ask, "+", x, y, *carry)
        digits, carry = column[-1] + digits, column[:-1]
    return carry + digits


async def fact(ask: Ask, sign: str, *numbers: str) -> str:
    """A model repeats its own mistakes, so this asks in both orders. An undecided sum is cut smaller."""
    wordings = [f" {sign} ".join(order) + " =" for order in (numbers, numbers[::-1])]
    try:
        return str(await ask(wordings, int, examples=EXAMPLES))
    except Undecided:
        first, second, *rest = numbers
        if rest:
            return await fact(ask, sign, await fact(ask, sign, first, second), *rest)
        if sign == "+" and len(first) > 1:
            return await add(ask, first, second)
        raise
