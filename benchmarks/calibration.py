"""Calibrate on half of a set of recorded answers, and hold the predictions against the other half.

FOLDER holds gold.csv and the recordings that replay.py serves.
"""

import asyncio
import csv
import json
import random
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import closing
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import Any

import click
import yaml
from replay import PATTERN, PROMPT, ReplayServer, read_recordings

from vagusmaker.evidence.embedded import EmbeddedStore
from vagusmaker.kinds.base import Prompt
from vagusmaker.protocol.rule import Rule, Tally
from vagusmaker.tables.writer import write_records
from vagusmaker.taskfile import load_task
from vagusmaker_agents.calibration.cases import Case, read_gold
from vagusmaker_agents.calibration.choice import pick_team
from vagusmaker_agents.calibration.findings import Advice, calibrate
from vagusmaker_agents.calibration.panel import Panel
from vagusmaker_agents.calibration.samples import Asker, SampledStep, sample_cases
from vagusmaker_agents.calibration.votes import Votes
from vagusmaker_agents.models.base import Reply, TimedReply
from vagusmaker_agents.models.prompts import as_chat
from vagusmaker_agents.models.reply_store import ReplyStore
from vagusmaker_agents.models.voters import VoterSettings

MAX_TOKENS = 200_000
ROUNDS = 4
COINS = ("coin-1", "coin-2", "coin-3")
FOLDER = click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))


def read_answers(path: Path) -> dict[str, str]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return {row["id"]: row["answer"] for row in csv.DictReader(file)}


def halves(gold: dict[str, str], seed: int) -> tuple[list[str], list[str]]:
    ids = random.Random(seed).sample(list(gold), len(gold))
    return ids[: len(ids) // 2], ids[len(ids) // 2 :]


def coin_records(recordings: dict[str, Any], gold: dict[str, str], seed: str) -> dict[str, Any]:
    """Heads is the right answer, and tails the models' commonest wrong one, which is the hardest to spot."""
    chance, records = random.Random(seed), {}
    for name, right in gold.items():
        given = Counter(answer for model in recordings.values() for answer in model[name]["answers"])
        wrong = next((answer for answer, _ in given.most_common() if answer not in (right, "")), "no idea")
        records[name] = {"id": name, "answers": chance.choices([right, wrong], k=40), "tokens": [5] * 40}
    return records


def write_task(folder: Path, name: str, ids: list[str], settings: dict[str, Any]) -> Path:
    write_records(folder / f"{name}.csv", ["id"], ([each] for each in ids))
    keys = {"kind": "rows", "input": f"{name}.csv", "prompt": PROMPT, "pattern": PATTERN, "bounty": 25}
    path = folder / f"{name}.yaml"
    path.write_text(yaml.safe_dump(keys | {"max_tokens": MAX_TOKENS} | settings))
    return path


def vagusmaker(*arguments: object) -> dict[str, Any]:
    command = [sys.executable, "-m", "vagusmaker_cli", "--json", *map(str, arguments)]
    return dict(json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout))


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@FOLDER
@click.option("--plot", type=click.Path(path_type=Path), help="Keep the plot here.")
def command(folder: Path, plot: Path | None) -> None:
    """With three coins added: `calibrate` over HTTP, then `run` on a real chain with its advice."""
    gold = read_answers(folder / "gold.csv")
    first, second = halves(gold, 0)
    with tempfile.TemporaryDirectory() as name, ReplayServer(folder) as server:
        work = Path(name)
        server.recordings |= {coin: coin_records(server.recordings, gold, coin) for coin in COINS}
        write_records(work / "gold.csv", ["id", "answer"], ([each, gold[each]] for each in first))
        voters = [f"--voter={model}@{server.url}" for model in server.recordings]
        shared = [
            "calibrate",
            write_task(work, "first", first, {}),
            *voters,
            "--rows",
            len(first),
            "--home",
            work,
        ]
        blind = vagusmaker(*shared)
        found = vagusmaker(*shared, "--gold", work / "gold.csv", *(["--plot", plot] if plot else []))
        click.echo(f"team without gold: {blind['team']}")
        for key in ("team", "settings", "expected", "comparison", "verdict", "panel_verdict"):
            click.echo(f"{key}: {found[key]}")

        team = [f"--voter={model}@{server.url}" for model in found["team"]]
        task = write_task(work, "second", second, found["settings"])
        ran = vagusmaker("run", task, *team, "--out", work / "out.csv", "--home", work, "--chain", "anvil")
        decided = {each: answer for each, answer in read_answers(work / "out.csv").items() if answer}
        right = fmean(answer.removeprefix("'") == gold[each] for each, answer in decided.items())
        click.echo(f"other half: accuracy {right:.1%}, undecided {1 - len(decided) / len(second):.1%}")
        click.echo(f"state {ran['state']}, votes {ran['votes']}, audit {ran['audit_ok']}")


class Recorded:
    """A recorded model without the server, so that many splits can be tried."""

    concurrency = 4

    def __init__(self, records: dict[str, Any], salt: int) -> None:
        self.settings = {"salt": salt}
        self._records = records

    async def timed_sample(self, prompt: Prompt, seed: int) -> TimedReply:
        record = self._records[as_chat(prompt).text.split()[-1]]
        index = random.Random(f"{self.settings} {seed}").randrange(len(record["answers"]))
        answer = record["answers"][index]
        return TimedReply(
            Reply(f"Answer: {answer}" if answer else "(not parsed)", record["tokens"][index]), 0
        )


@main.command()
@FOLDER
@click.option("--count", default=20, show_default=True)
def splits(folder: Path, count: int) -> None:
    """The same on many random halves, through the library, with the other half tallied off chain."""
    gold, recordings = read_answers(folder / "gold.csv"), read_recordings(folder)
    recordings |= {coin: coin_records(recordings, gold, coin) for coin in COINS}
    results = [one_split(recordings, gold, seed) for seed in range(count)]
    for name in max(results, key=len):
        click.echo(f"{name}: {fmean(result[name] for result in results if name in result):.4f}")


def one_split(recordings: dict[str, Any], gold: dict[str, str], seed: int) -> dict[str, float]:
    first, second = halves(gold, seed)
    with (
        tempfile.TemporaryDirectory() as name,
        closing(EmbeddedStore(Path(name))) as store,
        closing(ReplyStore(Path(name, "replies.sqlite"))) as replies,
    ):
        task = load_task(write_task(Path(name), "all", first + second, {}), store)
        write_records(Path(name, "gold.csv"), ["id", "answer"], gold.items())
        cases = read_gold(Path(name, "gold.csv"), task.kind, 1)

        def sample(voters: list[VoterSettings], cases: list[Case], rounds: int = ROUNDS) -> list[Any]:
            askers = [Asker(each, Recorded(recordings[each.name], seed), replies) for each in voters]
            return asyncio.run(
                sample_cases(task.kind, askers, [[case] for case in cases], rounds, lambda _: None)
            )

        voters = [
            VoterSettings(model=model, url="http://127.0.0.1/v1", max_tokens=MAX_TOKENS)
            for model in recordings
        ]
        rows = sample(voters, cases[: len(first)])
        found = calibrate(task, voters, rows, {})
        blind = pick_team(Votes.of([[step._replace(case=Case(step.case.question))] for [step] in rows]))
        advice = found.advice
        assert isinstance(advice, Advice), advice

        limit = {"max_tokens": advice.settings["max_tokens"]}
        team = [voter.model_copy(update=limit) for voter in voters if voter.name in found.team]
        others = sample(team, cases[len(first) :], ROUNDS + 1)
        plain = [_tally(advice.plan.rule, step, []) for [step] in others]
        right = [is_right for is_right, _ in plain if is_right is not None]

        panel = {}
        if isinstance(advice.panel, Panel):
            seats = [found.team.index(name) for name in advice.panel.order[: advice.panel.size]]
            outcomes = [_tally(advice.plan.rule, step, seats) for [step] in others]
            wrong, without = (fmean(is_right is False for is_right, _ in each) for each in (outcomes, plain))
            panel = {
                "panel size": advice.panel.size,
                "predicted calls a row without the panel": advice.panel.calls_without,
                "calls a row without the panel": fmean(calls for _, calls in plain),
                "predicted calls a row with it": advice.panel.calls,
                "calls a row with it": fmean(calls for _, calls in outcomes),
                "predicted more wrong": advice.panel.more_wrong.value,
                "more wrong": wrong - without,
            }

    accuracy, undecided = advice.prediction
    left = 1 - len(right) / len(second)
    return {
        "accuracy within its interval": accuracy.low <= fmean(right) <= accuracy.high,
        "undecided within its interval": undecided.low <= left <= undecided.high,
        "predicted accuracy": accuracy.value,
        "accuracy": fmean(right),
        "predicted undecided": undecided.value,
        "undecided": left,
        "no coin in the team, with gold": not set(found.team) & set(COINS),
        "no coin in the team, without gold": not {voters[seat].name for seat in blind.members} & set(COINS),
        "team size": len(team),
        "voting is worth it": bool(advice.comparison.voting_worth_it),
        "a panel is suggested": bool(panel),
    } | panel


def _tally(rule: Rule, step: SampledStep, panel: list[int]) -> tuple[bool | None, int]:
    """Whether the answer is right, or None if there is none, and the calls. The panel has the last round."""
    asked = [step.turns[seat][-1] for seat in panel]
    answer = asked[0].answer if len({turn.answer for turn in asked}) == 1 else None
    tally = Tally(rule, [1] * len(step.turns))
    for turns in islice(zip(*step.turns, strict=True), rule.max_rounds):
        if answer or tally.is_over:
            break
        asked += turns
        answer = tally.add_round(turn.answer for turn in turns)
    return answer == step.case.right if answer else None, sum(len(turn.tries) for turn in asked)


if __name__ == "__main__":
    main()
