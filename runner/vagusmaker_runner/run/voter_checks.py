"""Catching voters that give no usable replies: in a trial before any money moves, and while they work."""

import asyncio
import random
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence

from vagusmaker.errors import BadInput
from vagusmaker.evidence.urls import parse_url
from vagusmaker.kinds.base import Discard, Kind, Question, row_number
from vagusmaker.kinds.typed import read_fields
from vagusmaker.textfiles import quote
from vagusmaker_agents.models.base import Reply
from vagusmaker_agents.models.budget import CallBudget
from vagusmaker_agents.models.endpoint import EndpointModel
from vagusmaker_agents.models.voters import VoterSettings
from vagusmaker_agents.sampler import ModelTrial, discard_advice, filter_whole_reply, try_model
from vagusmaker_runner.progress import Say
from vagusmaker_runner.text import one_line

# A voter none of whose replies can be used would leave every step undecided.
MOST_REPLIES = 8
# Long enough to load a model from disk and run it on a CPU.
TRIAL_SECONDS = 900
BACKOFF_SECONDS = (1,)
SHOWN_CHARACTERS = 200
# How many times longer than in its trial a reply may take.
SLACK = 4
# For a voter whose concurrency is found. Its time-out also grows with the server's replies.
USUAL_QUEUE = 4
# When many rows are open, the latest have had only their first try, so it takes more of them to tell.
RECENT_STEPS = (16, 32)
FEWEST_STEPS = 4
FEWEST_DISCARDS = 24
DISCARDS_PER_ANSWER = 6


async def try_voters(
    roster: Sequence[VoterSettings],
    kind: Kind,
    question: Question,
    budget: CallBudget,
    say: Say,
    need_answer: bool,
    may_spare: Callable[[int], bool] = lambda failed: False,
) -> list[VoterSettings]:
    """The voters, with a time-out that fits their speed where none was set.

    Raises `ModelUnavailable` for a voter that fails, unless the work can spare so many. With `need_answer`, one
    that replies but never with an answer raises `BadInput`, and `say` is told of any other discards.
    """
    trials = await asyncio.gather(*(_try(voter, kind, question, budget, need_answer) for voter in roster))
    # A voter that refuses all of a very short task leaves it to the others, if any of them can answer.
    is_hopeless = all(trial.seconds is None and not trial.failure for trial in trials)
    for voter, discards in zip(roster, (trial.discards for trial in trials), strict=True):
        if not (discards and need_answer):
            continue
        text, reason = discards[-1]
        shown = repr(text) if reason in Discard.REFUSALS and len(text) < 400 else quote(text)
        why = f"(the last was {shown}: {reason}); {discard_advice(reason, kind, voter.max_tokens)}"
        if len(discards) == MOST_REPLIES or is_hopeless:
            replies = "its only reply" if len(discards) == 1 else f"{len(discards)} replies"
            raise BadInput(f"voter {voter.name} gave no answer in {replies} {why}")
        say(f"Discarded {len(discards)} of the replies of {voter.name} {why}.")
    for voter, trial in zip(roster, trials, strict=True):
        if (
            trial.question
            and trial.reply is not None
            and (taken := _taken(kind, trial.question, trial.reply))
        ):
            row = step_name(kind, trial.question.step)
            say(one_line(f"{voter.name} replied {_short(trial.reply)} to {row}, which was read as {taken}."))
    failures = [trial.failure for trial in trials if trial.failure]
    if failures and not may_spare(len(failures)):
        raise failures[0]
    return _with_timeouts(roster, [trial.seconds or 0 for trial in trials])


def step_name(kind: Kind, step: int) -> str:
    return "a question" if kind.open_ended else f"row {row_number(kind, step):,}"


def _taken(kind: Kind, question: Question, reply: str) -> str:
    """What each field takes from a reply. Empty if none takes anything."""
    found = read_fields(kind, question, reply)
    parts = (
        f"{name}: " * bool(name)
        + (_short(kind.show(each)) if isinstance(each, bytes) else f"nothing ({each.reason})")
        for name, each in found.items()
    )
    return ", ".join(parts) if any(isinstance(each, bytes) for each in found.values()) else ""


def _short(text: str) -> str:
    """The end of a long reply is where its answer is."""
    return repr(text if len(text) <= SHOWN_CHARACTERS else f"...{text[-SHOWN_CHARACTERS:]}")


def patient(voter: VoterSettings) -> VoterSettings:
    """For as long as nothing is known of its speed."""
    return (
        voter if "timeout" in voter.model_fields_set else voter.model_copy(update={"timeout": TRIAL_SECONDS})
    )


async def _try(
    voter: VoterSettings, kind: Kind, question: Question, budget: CallBudget, need_answer: bool
) -> ModelTrial:
    model = EndpointModel(patient(voter), budget, BACKOFF_SECONDS)
    seeds = [random.getrandbits(31) for _ in range(MOST_REPLIES)]
    try:
        return await try_model(model, kind, question, voter.max_tokens, seeds, need_answer)
    finally:
        await model.close()


def _with_timeouts(roster: Sequence[VoterSettings], seconds: Sequence[float]) -> list[VoterSettings]:
    """A server may take its requests one at a time, so each must wait for all that are ahead of it.

    The trials ran together, so the slowest at a server stands for one request from each of its voters.
    """
    servers = [parse_url(voter.url).server for voter in roster]
    queues = dict.fromkeys(servers, 0.0)
    for server, voter, taken in zip(servers, roster, seconds, strict=True):
        queues[server] = max(queues[server], taken * (voter.concurrency or USUAL_QUEUE))
    return [
        voter
        if "timeout" in voter.model_fields_set
        else voter.model_copy(update={"timeout": max(voter.timeout, SLACK * queues[server])})
        for server, voter in zip(servers, roster, strict=True)
    ]


class DiscardWatch:
    """Notices that nearly every reply is discarded, before each row has used up its rounds to show it.

    It judges each voter on its latest steps. A few hard rows, which cost many replies each, never stop a run.
    """

    def __init__(self, kind: Kind, seats: int) -> None:
        self._kind = kind
        self._seats = seats
        # Steps that an earlier run began do not count, so that running the command again always gets further.
        self.begun: Collection[int] = ()
        # For each voter and step: its replies, by whether they were discarded.
        self._recent: dict[str, dict[int, Counter[bool]]] = {}

    def add(self, voter: VoterSettings, question: Question, reply: Reply) -> str | None:
        """Count a reply. Returns why the run must stop, if it must."""
        # A refused prompt is not asked again, so it wastes nothing.
        if question.step in self.begun or reply.refused:
            return None
        reason = None
        try:
            filter_whole_reply(self._kind, question, reply, voter.max_tokens)
        except Discard as discard:
            reason = discard.reason
        steps = self._recent.setdefault(voter.name, {})
        steps.setdefault(question.step, Counter())[reason is not None] += 1
        if len(steps) > max(RECENT_STEPS):
            del steps[min(steps)]
        if reason is None or not _is_failing(steps):
            return None
        failing = [name for name, steps in self._recent.items() if _is_failing(steps)]
        # Nothing confirms without over half of the seats.
        if 2 * len(failing) < self._seats:
            return None
        return (
            f"nearly every reply of {', '.join(sorted(failing))} is being discarded. For example, {voter.name} "
            f"replied {quote(reply.text)} to {step_name(self._kind, question.step)}, which was discarded as "
            f'"{reason}". To fix that, {discard_advice(reason, self._kind, voter.max_tokens)}'
        )


def _is_failing(steps: Mapping[int, Counter[bool]]) -> bool:
    in_order = [steps[step] for step in sorted(steps)]
    return any(_is_mostly_discards(in_order[-count:]) for count in RECENT_STEPS)


def _is_mostly_discards(steps: Collection[Counter[bool]]) -> bool:
    discards, answers = (sum(step[discarded] for step in steps) for discarded in (True, False))
    unanswered = sum(not step[False] for step in steps)
    return (
        len(steps) >= FEWEST_STEPS
        and discards >= max(FEWEST_DISCARDS, DISCARDS_PER_ANSWER * answers)
        and 3 * unanswered >= 2 * len(steps)
    )
