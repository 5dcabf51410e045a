"""What to tell a user about cost before any call is made."""

from collections.abc import Sequence
from statistics import fmean

from vagusmaker.errors import BadInput
from vagusmaker.evidence.urls import parse_url
from vagusmaker.kinds.base import Prompt
from vagusmaker_agents.models.prices import dollars
from vagusmaker_agents.models.prompts import estimate_tokens
from vagusmaker_agents.models.voters import VoterSettings

SHORT_REPLY_TOKENS = 10
_HOW_TO_PRICE = (
    "a line such as `price: 0.15/0.60` in a voters file (dollars for a million prompt and reply tokens)"
)


def estimate_cost(voters: Sequence[VoterSettings], prompts: Sequence[Prompt], calls: int) -> str:
    """One line about `calls` calls in all, shared evenly among the voters, with prompts like these."""
    prompt = fmean(map(estimate_tokens, prompts)) if prompts else 0
    tokens = f"about {float(f'{prompt * calls:.2g}'):,.0f} prompt tokens"
    priced = [(voter.price, voter.max_tokens) for voter in voters if voter.price]
    if not priced:
        return f"Cost: {tokens}. To see it in dollars, give each voter {_HOW_TO_PRICE}."
    least, most = (
        sum(price.of(prompt, min(reply, limit)) for price, limit in priced) * calls / len(voters)
        for reply in (SHORT_REPLY_TOKENS, max(limit for _, limit in priced))
    )
    unpriced = ", ".join(_unpriced(voters))
    return (
        f"Cost: {tokens}, and from {dollars(least)} if replies are short to {dollars(most)} if every reply "
        f"reaches max_tokens.{f' That leaves out {unpriced}, for which no price is set.' if unpriced else ''}"
    )


def require_prices(voters: Sequence[VoterSettings]) -> None:
    """A limit on cost means nothing unless every voter that may charge has a price."""
    if unpriced := _unpriced(voters):
        raise BadInput(
            f"--max-cost needs a price for {', '.join(unpriced)}; give each {_HOW_TO_PRICE}, "
            "or `price: 0` if it is free"
        )
    if not any(voter.price for voter in voters):
        raise BadInput(f"--max-cost needs prices, and no voter has one; give each voter {_HOW_TO_PRICE}")


def _unpriced(voters: Sequence[VoterSettings]) -> list[str]:
    return [voter.name for voter in voters if not (voter.price or parse_url(voter.url).is_local)]
