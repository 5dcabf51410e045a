"""A loop that runs until it is done. Nobody knows beforehand how many questions that takes."""

from vagusmaker import Ask


async def main(ask: Ask, row: dict[str, str]) -> int:
    number, steps = 6, 0
    while number != 1:
        if await ask(f"Is {number} an even number?", bool):
            number = await ask(f"What is {number} divided by 2?", int)
        else:
            number = await ask(f"What is 3 times {number}, plus 1?", int)
        steps += 1
    return steps
