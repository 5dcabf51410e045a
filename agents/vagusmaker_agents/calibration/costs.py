"""What the whole task would cost, in calls, money and time."""

import re
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from vagusmaker.errors import BadInput
from vagusmaker.kinds.base import Kind, Question
from vagusmaker.taskfile import TaskFile
from vagusmaker.textfiles import quote, suggest
from vagusmaker_agents.calibration.profiles import Profile
from vagusmaker_agents.calibration.replay import ReplayResult
from vagusmaker_agents.calibration.votes import Votes
from vagusmaker_agents.models.voters import VoterSettings

CHARACTERS_PER_TOKEN = 4


class Price(NamedTuple):
    """For a million tokens."""

    prompt: float
    reply: float

    def of(self, prompt_tokens: float, reply_tokens: float) -> float:
        return (self.prompt * prompt_tokens + self.reply * reply_tokens) / 1e6


class Costs(NamedTuple):
    calls: int
    prompt_tokens: int
    reply_tokens: int
    # None without prices.
    money: float | None
    # What the voters earn, in the bounty's token.
    pay_per_call: float
    # Waiting for models, without the chain's time.
    seconds: float


def read_prices(texts: Sequence[str], names: Sequence[str]) -> dict[str, Price]:
    """From `[VOTER=]PROMPT/REPLY`. Once any price is given, a voter without one is free."""
    prices: dict[str | None, Price] = {}
    for text in texts:
        parts = re.fullmatch(r"(?:(.+)=)?([0-9]{0,9}\.?[0-9]{1,9})/([0-9]{0,9}\.?[0-9]{1,9})", text.strip())
        if not parts:
            raise BadInput(
                f"{quote(text)} is not a price; write PROMPT/REPLY for a million tokens, as in 0.15/0.6"
            )
        if parts[1] and parts[1] not in names:
            raise BadInput(
                f"a price is given for {quote(parts[1])}, which is not one of the voters; {suggest(parts[1], names)}"
            )
        prices[parts[1]] = Price(float(parts[2]), float(parts[3]))
    return {name: prices.get(name) or prices.get(None) or Price(0, 0) for name in names} if prices else {}


def prompt_tokens(kind: Kind, questions: Sequence[Question]) -> float:
    """An estimate of the mean, from the prompts' lengths."""
    return fmean(len(kind.prompt(question)) for question in questions) / CHARACTERS_PER_TOKEN


def task_costs(
    task: TaskFile,
    seats: Sequence[tuple[VoterSettings, Profile]],
    team: Votes,
    outcome: ReplayResult,
    prompt: float,
    prices: Mapping[str, Price],
) -> Costs:
    steps = task.kind.steps
    calls = (outcome.rounds @ team.calls.mean(2) / team.rows * steps).tolist()
    used = [(voter, found, count) for (voter, found), count in zip(seats, calls, strict=True)]
    money = (count * prices[voter.name].of(prompt, found.tokens) for voter, found, count in used)
    earned = float(task.settings.bounty) * (1 - task.settings.relay_share) * (1 - outcome.undecided)
    return Costs(
        calls=round(sum(calls)),
        prompt_tokens=round(sum(calls) * prompt),
        reply_tokens=round(sum(count * found.tokens for _, found, count in used)),
        money=sum(money) if prices else None,
        pay_per_call=earned / sum(calls),
        seconds=max(
            count * found.latency / (voter.concurrency if task.kind.independent else 1)
            for voter, found, count in used
        ),
    )
