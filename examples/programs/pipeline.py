"""Three stages, each built on the one before. If one is undecided, so is the row, until a person rules on it."""

from typing import Any

from vagusmaker import Ask


async def main(ask: Ask, row: dict[str, str]) -> dict[str, Any]:
    bill = await ask(f"Read this invoice. {row['text']}", {"vendor": "quote", "total": "number"})
    sells = await ask(
        f"Does this invoice from {bill['vendor']} charge for goods or services? {row['text']}",
        ["goods", "services"],
    )
    accounts = ["supplies", "stock", "food"] if sells == "goods" else ["repairs", "travel", "fees"]
    account = await ask(f"Which account do these {sells} belong in? {row['text']}", accounts)
    return bill | {"sells": sells, "account": account}
