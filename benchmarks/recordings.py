"""Put recorded answers of real models through `vagusmaker run`, and compare it with simpler methods.

FOLDER holds a MODEL.jsonl for each model, as `replay.py` reads them, and gold.csv with `id` and `answer`.
"""

import math
from itertools import chain
from pathlib import Path
from statistics import mean

import click
from measuring import grade, measure, plurality_score, read_column, show
from replay import PATTERN, PROMPT, ReplayServer


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--max-undecided", required=True, type=float, help="The share of rows expected to split.")
@click.option("--panel", multiple=True, metavar="MODEL", help="A model of the panel. Repeat it for each.")
def main(folder: Path, max_undecided: float, panel: tuple[str, ...]) -> None:
    gold = read_column(folder / "gold.csv", "answer")
    with ReplayServer(folder) as server:
        # For each model, then each question, its samples.
        answers = [[model[key]["answers"] for key in gold] for model in server.recordings.values()]
        parsed = [
            answer == right
            for model in answers
            for samples, right in zip(model, gold.values(), strict=True)
            for answer in filter(None, samples)
        ]
        task = {
            "kind": "rows",
            # Only the id is in the prompt, so only the id is stored or sent.
            "input": str((folder / "gold.csv").resolve()),
            "prompt": PROMPT,
            "pattern": PATTERN,
            "bounty": 100,
            "lead": len(answers),
            "k": 4,
            "max_rounds": 4,
            "error_rate": math.ceil(1000 * (1 - mean(parsed))) / 1000,
            "max_undecided": max_undecided,
            "max_tokens": max(
                max(record["tokens"]) for model in server.recordings.values() for record in model.values()
            ),
        }
        voters = sorted(server.voters, key=lambda voter: voter.partition("@")[0] not in panel)
        with measure(task | ({"panel": len(panel)} if panel else {}), voters) as run:
            figures = grade(run, gold)

    singles = [
        mean(samples.count(right) / len(samples) for samples, right in zip(model, gold.values(), strict=True))
        for model in answers
    ]
    questions = list(zip(zip(*answers, strict=True), gold.values(), strict=True))
    one_round = mean(
        plurality_score(turns, right) for models, right in questions for turns in zip(*models, strict=True)
    )
    everything = mean(plurality_score(chain(*models), right) for models, right in questions)
    baselines = {
        "mean single model": f"{mean(singles):.1%}",
        "best single model": f"{max(singles):.1%}",
        "plurality of one round": f"{one_round:.1%}",
        "plurality of all samples": f"{everything:.1%}",
    }
    show({key: task[key] for key in ("error_rate", "max_undecided", "max_tokens")} | baselines | figures)


if __name__ == "__main__":
    main()
