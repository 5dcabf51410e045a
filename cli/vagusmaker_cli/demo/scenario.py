"""What the demo's flags ask for: the task, its plan and its simulated voters."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from vagusmaker.errors import BadInput
from vagusmaker.kinds.hanoi import Hanoi
from vagusmaker.protocol.planning import Plan, plan
from vagusmaker_agents.models.simulated import Errors, SimulatedModel, rate_after_discards

BOUNTY_USDC = 8_000

Fault = Literal["split", "stall", "cheat"]


@dataclass(frozen=True)
class Scenario:
    disks: int = 8
    voters: int = 7
    error_rate: float = 0.2
    errors: Errors = "random"
    k: float = 4
    lead: float | None = None
    seed: int = 0
    direct: bool = False

    @cached_property
    def hanoi(self) -> Hanoi:
        return Hanoi(self.disks)

    @property
    def planned_error_rate(self) -> float:
        return rate_after_discards(self.error_rate, self.errors)

    @cached_property
    def plan(self) -> Plan:
        """Raises `BadInput` for a scenario that cannot work."""
        steps = self.hanoi.steps
        if steps > BOUNTY_USDC * 10**6:
            raise BadInput(
                f"the demo's {BOUNTY_USDC:,} USDC cannot pay for {steps:,} steps; pass at most 32 disks"
            )
        if not 0 <= self.error_rate < 1:
            raise BadInput(
                f"the error rate is {self.error_rate}; pass a share from 0 to under 1, such as 0.2"
            )
        if not 0 <= self.seed < 2**63:
            raise BadInput("the seed is out of range; pass a whole number from 0 to under 2^63")
        wrong_answers = 1 if self.errors == "colliding" else 2
        return plan(
            steps, self.planned_error_rate, self.voters, self.k, lead=self.lead, wrong_answers=wrong_answers
        )

    @cached_property
    def model(self) -> SimulatedModel:
        """One for all the seats, like one model server. Each seat samples it with seeds of its own."""
        return SimulatedModel(self.hanoi, self.error_rate, self.errors, self.seed)

    def flags(self) -> list[str]:
        """The flags that ask for this scenario again."""
        flags = []
        for name in self.__dataclass_fields__:
            value = getattr(self, name)
            if value != getattr(Scenario, name):
                flags += [f"--{name.replace('_', '-')}", *([] if value is True else [str(value)])]
        return flags
