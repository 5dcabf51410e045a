"""The proof of a step, in the form that a contract takes. See `StepProofs.sol`."""

from typing import NamedTuple

from vagusmaker.audit.evidence import Sources
from vagusmaker.audit.step import explain_step
from vagusmaker.chain.connection import Chain, from_hex
from vagusmaker.chain.deployment import Deployment
from vagusmaker.chain.task import Task
from vagusmaker.errors import BadInput, VagusError
from vagusmaker.protocol.merkle import Decision


class StepProof(NamedTuple):
    decision: Decision
    answer: bytes
    siblings: list[bytes]


def get_proof(rpc: str, contract: str, task: int, step: int = 0) -> StepProof:
    """`contract` is the manager's address. Pass the result to Brownie or web3.py as it is."""
    return proof_of(Task(Deployment.at(Chain(rpc), contract), task), step)


def proof_of(task: Task, step: int) -> StepProof:
    """It needs only the chain's logs, and the contract has accepted it."""
    if task.deployment.version == 1:
        raise BadInput(
            f"task {task.id} is on version 1 of the contracts, whose proofs do not say who decided a step; "
            f"`vagusmaker audit {task.id} --step {step}` shows the proof that it has"
        )
    found = explain_step(task, Sources(), step).proof
    if not found:
        raise VagusError(
            f"step {step} of task {task.id} is not decided; `vagusmaker task show {task.id}` says where it stands"
        )
    if not found["accepted"]:
        raise VagusError(
            f"the contract refuses the proof of step {step}; `vagusmaker audit {task.id}` shows why"
        )
    siblings = list(map(from_hex, found["siblings"]))
    return StepProof(Decision[found["decision"].upper()], from_hex(found["answer"]), siblings)
