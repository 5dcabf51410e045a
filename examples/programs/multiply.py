"""Long multiplication. The models do all the arithmetic, and this program only moves digits about."""

import asyncio
from contextlib import suppress

from vagusmaker import Ask, Undecided

PARTS = 4
EXAMPLES = [("13 + 8 =", 21), ("Multiply 12 by 3.", 36), ("Calculate 2+11.", 13), ("Add 5 and 67.", 72)]
# A model repeats its own mistakes, but makes other ones when a question is put in other words.
WORDINGS = {
    "+": ["{0} + {1} =", "Calculate {0}+{1}.", "Add {1} and {0}."],
    "*": ["{0} * {1} =", "Calculate {0}*{1}.", "Multiply {1} by {0}."],
}
SPARE_WORDINGS = {
    "+": ["{1} + {0} =", "What is {0} plus {1}?", "What is {1}+{0}?"],
    "*": ["{1} * {0} =", "What is {0} times {1}?", "What is {1}*{0}?"],
}


async def main(ask: Ask, row: dict[str, str]) -> str:
    if not (row["a"].isdecimal() and row["b"].isdecimal()):
        raise ValueError("a and b must be written in digits only")
    return (await multiply(ask, row["a"], row["b"])).lstrip("0") or "0"


async def multiply(ask: Ask, a: str, b: str) -> str:
    if len(b) > 1:
        size = -(-len(b) // PARTS)
        starts = range(0, len(b), size)
        products = await asyncio.gather(*(multiply(ask, a, b[at : at + size]) for at in starts))
        shifted = (each + "0" * len(b[at + size :]) for each, at in zip(products, starts, strict=True))
        return await add(ask, *shifted)
    digits, carry = "", "0"
    for product in await asyncio.gather(*(fact(ask, "*", digit, b) for digit in reversed(a))):
        column = await fact(ask, "+", product, carry)
        digits, carry = column[-1] + digits, column[:-1] or "0"
    return carry + digits


async def add(ask: Ask, *numbers: str) -> str:
    digits, carry = "", ""
    for place in range(1, max(map(len, numbers)) + 1):
        column, *rest = [*carry, *(number[-place] for number in numbers if len(number) >= place)]
        for digit in rest:
            column = await fact(ask, "+", column, digit)
        digits, carry = column[-1] + digits, column[:-1]
    return carry + digits


async def fact(ask: Ask, sign: str, x: str, y: str) -> str:
    """A sum such as 35 + 4 must end as 5 + 4 does. If not, or if it is undecided, it is cut into sums of digits."""
    with suppress(Undecided):
        answer = await put(ask, WORDINGS[sign], x, y)
        if len(x) == 1 or answer[-1] == (await fact(ask, sign, x[-1], y))[-1]:
            return answer
    return await (add(ask, x, y) if len(x) > 1 else put(ask, SPARE_WORDINGS[sign], x, y))


async def put(ask: Ask, wordings: list[str], x: str, y: str) -> str:
    return str(await ask([each.format(x, y) for each in wordings], int, examples=EXAMPLES))
