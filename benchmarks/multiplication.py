"""The multiplication example on a real model: 50 random pairs of 10-digit numbers, and one pair of 100-digit numbers.

VOTER is MODEL@URL, and takes all three seats, so that each round has every wording. Beside the audited run are two
baselines with the same model. One asks for each whole product. The other is the same program with no vote: each
question gets the first seat's first reply to it, from the run's own evidence, or one new call if the run never
asked it.
"""

import asyncio
import random
import runpy
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from zlib import crc32

import click
from measuring import show

from vagusmaker import Undecided
from vagusmaker.evidence.bundles import get_columns
from vagusmaker.evidence.store import from_digest
from vagusmaker.history import decided_steps
from vagusmaker.kinds.base import Discard, Question
from vagusmaker.kinds.program.questions import ProgramQuestion
from vagusmaker.protocol.answers import NO_ANSWER
from vagusmaker_agents.models.endpoint import EndpointModel
from vagusmaker_agents.models.voters import parse_voter
from vagusmaker_cli import api
from vagusmaker_runner.session import Session, connect

TASK = Path(__file__).parent.parent / "examples" / "programs" / "multiply.yaml"
PROGRAM = runpy.run_path(str(TASK.with_suffix(".py")))
SIZES = [10] * 50 + [100]


class OneSample:
    """An `ask` with one reply for each distinct question. One that is discarded leaves the question undecided."""

    def __init__(self, voter: str, max_tokens: int, replies: dict[bytes, str]) -> None:
        self.model = EndpointModel(parse_voter(voter, max_tokens=max_tokens, timeout=900))
        self._replies, self._asking = replies, asyncio.Lock()
        self.calls = 0

    async def __call__(self, prompt: object, answer: object, **chat: object) -> object:
        question = ProgramQuestion.of(prompt, answer, **chat)
        [field] = question.fields
        async with self._asking:
            if field.hash not in self._replies:
                self.calls += 1
                reply, _ = await self.model.timed_sample(
                    field.form.prompt(question.prompts[0]), crc32(field.hash) >> 1
                )
                self._replies[field.hash] = "" if reply.truncated else reply.text
        try:
            return question.value([field.form.parse(self._replies[field.hash], "", "")])
        except Discard:
            raise Undecided(question.prompts[0]) from None


def read_votes(session: Session, tasks: list[int]) -> tuple[dict[bytes, str], list[str]]:
    """The first seat's first reply to each question, and the questions that were confirmed wrongly."""
    replies, wrong = {}, []
    for task in map(session.task, tasks):
        kind = task.kind(session.store)
        for settlement, count in decided_steps(task):
            bundle = get_columns(session.store, from_digest(settlement.ballots[0].proof))
            for index, result in enumerate(map(settlement.result, range(count))):
                field = kind.field(Question(result.step, NO_ANSWER, digest=settlement.question(index)))
                for _, _, text, _ in bundle.samples(result.step)[:1]:
                    replies[field.hash] = text
                first, sign, second, _ = field.text.partition("\0")[0].split()
                right = int(first) * int(second) if sign == "*" else int(first) + int(second)
                if result.answer and int(result.answer) != right:
                    wrong.append(f"{first} {sign} {second} = {result.answer.decode()}")
    return replies, wrong


async def baselines(voter: str, pairs: list[tuple[int, int]], replies: dict[bytes, str]) -> dict[str, str]:
    unvoted, alone = OneSample(voter, 8, replies), OneSample(voter, 220, {})
    right = {unvoted: 0, alone: 0}
    for a, b in pairs:
        with suppress(Undecided):
            right[unvoted] += await PROGRAM["main"](unvoted, {"a": str(a), "b": str(b)}) == str(a * b)
        with suppress(Undecided):
            right[alone] += await alone(f"{a} * {b} =", int, examples=PROGRAM["EXAMPLES"]) == a * b
    await asyncio.gather(unvoted.model.close(), alone.model.close())
    return {
        "one sample and no vote": f"{right[unvoted]} right, with {unvoted.calls} calls besides the run's",
        "asked for the whole product": f"{right[alone]} right",
    }


@click.command(help=__doc__)
@click.argument("voter")
@click.option("--seed", default=0, show_default=True)
@click.option(
    "--home", type=click.Path(path_type=Path), help="A home to keep, so that it can be run again to go on."
)
def main(voter: str, seed: int, home: Path | None) -> None:
    chance, started = random.Random(seed), time.monotonic()
    pairs = [
        (chance.randrange(10 ** (size - 1), 10**size), chance.randrange(10 ** (size - 1), 10**size))
        for size in SIZES
    ]
    with (
        tempfile.TemporaryDirectory() as scratch,
        connect(home or Path(scratch), None, chain="anvil") as session,
    ):
        rows = [{"a": str(a), "b": str(b)} for a, b in pairs]
        run = api.run(TASK, [voter] * 3, rows=rows, home=session.home.path, say=print)
        print(run.text)
        replies, wrong = read_votes(session, run.data["tasks"])
    is_right = [row["answer"] == str(a * b) for row, (a, b) in zip(run.rows, pairs, strict=True)]
    show(
        {
            "right products": f"{sum(is_right[:-1])} of 50 with 10 digits, and {sum(is_right[-1:])} of 1 with 100",
            "rows": run.data["rows"],
            "asks": run.data["asks"],
            "distinct questions": f"{run.data['steps']}, of which {run.data['undecided']} undecided",
            "confirmed wrongly": ", ".join(wrong) or "none",
            "votes and dissents": f"{run.data['votes']}, {run.data['dissenting_votes']}",
            "calls": run.calls,
            "audit passed": run.data["audit_ok"],
            "minutes": round((time.monotonic() - started) / 60),
        }
    )
    show(asyncio.run(baselines(voter, pairs, replies)))


if __name__ == "__main__":
    main()
