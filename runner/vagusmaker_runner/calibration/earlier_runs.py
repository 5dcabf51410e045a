"""What `run` and `review` have left in the home that calibration can use: replies and rulings."""

from collections import deque
from collections.abc import Sequence
from pathlib import Path

from vagusmaker.kinds.base import Kind, Prompt, Question
from vagusmaker_agents.calibration.cases import Case
from vagusmaker_agents.calibration.samples import Asker
from vagusmaker_agents.models.base import Reply
from vagusmaker_agents.models.reply_store import read_replies
from vagusmaker_runner.home import Home
from vagusmaker_runner.run.index import ruled_answers
from vagusmaker_runner.run.roster import addresses_for, as_stored

HARDER = "Rows that were undecided are harder than the rest, so the results may not hold for the whole table."


def add_paid_replies(home: Path, kind: Kind, askers: Sequence[Asker], questions: Sequence[Question]) -> None:
    """Give each voter its replies to these questions, oldest first.

    Contested rows have more of them. That adds no bias as long as the rows are chosen without regard to it,
    and every row takes its first replies and is topped up to the same number.
    """
    stores = sorted(Home(home).path.glob("runs/*.sqlite"), key=lambda path: (path.stat().st_mtime_ns, path))
    if not stores:
        return
    prompts = set(map(kind.whole_prompt, questions))
    for asker, address in zip(
        askers, addresses_for(Home(home), [each.voter for each in askers]), strict=True
    ):
        replies: dict[tuple[Prompt, int], Reply] = {}
        for store in stores:
            # A seeded server repeats itself, so a prompt and seed that two jobs share count once.
            for key, reply in read_replies(store, as_stored(asker.voter, address), prompts).items():
                replies.setdefault(key, reply)
        for (prompt, _), reply in replies.items():
            asker.paid.setdefault(prompt, deque()).append(reply)


def ruled_cases(home: Path, kind: Kind) -> list[Case]:
    """In order. A sequential step's question needs the answer before it, which a ruling does not hold."""
    ruled = ruled_answers(Home(home), kind) if kind.independent else {}
    return [Case(Question(step, kind.start()), answer) for step, answer in sorted(ruled.items())]
