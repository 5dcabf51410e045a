from typing import TYPE_CHECKING

import click

from vagusmaker_cli.options import on_task
from vagusmaker_cli.output import Output

if TYPE_CHECKING:
    from vagusmaker.chain.task import Task
    from vagusmaker_runner.session import Session


@click.command("proof")
@click.option("--step", default=0, metavar="N", help="The step to prove. Steps count from 0.")
@on_task
def command(session: "Session", task: "Task", out: Output, step: int) -> None:
    """Print the proof of a step's answer, for a contract to check.

    It is (decision, answer, siblings), and holds until the task next settles.
    """
    from vagusmaker.proofs import proof_of

    proof = proof_of(task, step)
    answer, siblings = f"0x{proof.answer.hex()}", [f"0x{node.hex()}" for node in proof.siblings]
    out.result(
        {"decision": proof.decision.value, "answer": answer, "siblings": siblings},
        f"({proof.decision.value},{answer},[{','.join(siblings)}])",
    )
