"""A second look at undecided questions, against plain further rounds at the same number of calls.

FILE and the task are those of reviews.py. One `run` with `second_look` leaves some rows undecided after two rounds,
and looks at them again. Each of those rows then gets as many plain calls as its second look had, off chain. They are
tallied at equal weights under the same rule: with the first two rounds, as further rounds would be, and alone.
"""

import asyncio
from collections import Counter
from pathlib import Path

import click
import yaml
from measuring import measure, read_column, show
from reviews import EXAMPLE, SEATS, SETTINGS

from vagusmaker.evidence.bundles import get_columns
from vagusmaker.evidence.store import from_digest
from vagusmaker.history import decided_steps
from vagusmaker.kinds.base import Discard, Kind, Question, row_number
from vagusmaker.protocol.rule import Rule, Tally
from vagusmaker_agents.models.endpoint import EndpointModel
from vagusmaker_agents.models.voters import parse_voter
from vagusmaker_agents.sampler import filter_reply


async def plain_votes(voter: str, kind: Kind, calls: dict[int, int]) -> dict[int, list[bytes]]:
    """For each step, the votes that so many calls give."""
    model, votes = EndpointModel(parse_voter(voter, max_tokens=SETTINGS["max_tokens"])), {}
    for step, count in calls.items():
        question, votes[step] = Question(step, kind.start()), []
        for call in range(count):
            reply = await model.sample(question, kind.whole_prompt(question), step * 100 + call)
            try:
                votes[step].append(filter_reply(kind, question, reply, SETTINGS["max_tokens"]))
            except Discard:
                continue
    await model.close()
    return votes


def confirmed(rule: Rule, votes: list[bytes | None]) -> bytes | None:
    tally = Tally(rule, [1] * SEATS)
    rounds = (votes[start : start + SEATS] for start in range(0, len(votes) - SEATS + 1, SEATS))
    return next(filter(None, map(tally.add_round, rounds)), None)


@click.command(help=__doc__)
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--voter", required=True, metavar="MODEL@URL", help="As `python -m tools.ollama` prints it.")
@click.option("--limit", default=200, show_default=True, metavar="ROWS")
def main(file: Path, voter: str, limit: int) -> None:
    gold = list(read_column(file, "gold").values())
    task = (
        yaml.safe_load(EXAMPLE.read_bytes()) | SETTINGS | {"input": str(file.resolve()), "second_look": True}
    )
    with measure(task, [voter] * SEATS, f"--limit={limit}") as run:
        first, second = map(run.session.task, run.summary["tasks"])
        store = run.session.store
        kind, second_kind = first.kind(store), second.kind(store)
        steps = {row_number(kind, step): step for step in range(kind.steps)}
        calls, arms = Counter[int](), {"second look": {}}
        for settlement, count in decided_steps(second):
            for ballot in settlement.ballots:
                samples = get_columns(store, from_digest(ballot.proof)).samples()
                calls.update(steps[row_number(second_kind, step)] for step, *_ in samples)
            for step, answer, *_ in map(settlement.result, range(count)):
                arms["second look"][steps[row_number(second_kind, step)]] = answer
        earlier = {
            settlement.first_step + index: [
                turn and settlement.text(turn)
                for turns in step.to_rounds(SEATS, settlement.signers)
                for turn in turns
            ]
            for settlement, count in decided_steps(first)
            for index, step in enumerate(settlement.steps[:count])
        }
        plain = asyncio.run(plain_votes(voter, kind, calls))
        arms["further rounds"] = {step: confirmed(first.rule, earlier[step] + plain[step]) for step in calls}
        arms["plain calls alone"] = {step: confirmed(first.rule, plain[step]) for step in calls}
        right = {step: gold[row_number(kind, step) - 1].encode() for step in calls}

    figures = {"rows": limit, "looked at again": len(calls), "calls in each arm": calls.total()}
    for name, answers in arms.items():
        decided = [answer == right[step] for step, answer in answers.items() if answer]
        figures[name] = f"{len(decided)} decided: {sum(decided)} right, {len(decided) - sum(decided)} wrong"
    show(figures | {"audit passed": run.summary["audit_ok"]})


if __name__ == "__main__":
    main()
