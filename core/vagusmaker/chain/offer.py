"""Creating a task: all checks run before the bounty is transferred."""

import traceback
from collections.abc import Sequence
from dataclasses import dataclass

from vagusmaker.chain.artifacts import VERSION
from vagusmaker.chain.contract import Call, Contract, Token
from vagusmaker.chain.deployment import NOBODY, Deployment
from vagusmaker.chain.escrow import send_with_tokens
from vagusmaker.chain.events import TaskCreated
from vagusmaker.chain.sender import Sender
from vagusmaker.chain.task import Task, Terms
from vagusmaker.errors import BadInput, VagusError
from vagusmaker.evidence.documents import get_document
from vagusmaker.evidence.store import Store, to_digest
from vagusmaker.kinds.base import Kind
from vagusmaker.kinds.checking import RulesMismatch, spot_check_rules
from vagusmaker.kinds.registry import put_spec
from vagusmaker.protocol.rule import MAX_SEATS, ONE, Rule

MILLION = 10**6


@dataclass(frozen=True)
class Offer:
    """A task that is yet to be created. `relay` is None for direct mode."""

    kind: Kind
    rule: Rule
    token: Token
    bounty: int
    relay: str | None
    voters: Sequence[str]
    error_rate: float
    relay_share: float = 0.05
    max_undecided: float = 0.2
    stall_time: int = 300
    # The size of roster that the rule was planned for, if more voters are to be admitted later.
    planned_seats: int = 1
    # Whether a seat may switch the task to direct votes when the relay falls silent.
    seats_may_go_direct: bool = False
    # Whether reputation must not count, as it must not where a vote has to be unanimous.
    unweighted: bool = False

    @property
    def min_seats(self) -> int:
        """More than half the roster, so that the task outlasts a few departures but cannot be left to one voter."""
        return max(self.planned_seats, len(self.voters)) // 2 + 1

    @property
    def equal_weights(self) -> bool:
        """Whether one dissenter leaves the others right on the threshold of `k`, as five seats do at a k of 4.

        Weights would then decide such a step, and a seat weighs less just for having been slow or away.
        """
        others = max(self.planned_seats, len(self.voters)) - 1
        return self.unweighted or ONE < self.rule.k <= others * ONE < self.rule.k + ONE

    def __post_init__(self) -> None:
        token, steps = self.token, self.kind.steps
        if self.bounty < steps:
            raise BadInput(
                f"a bounty of {token.show(self.bounty)} pays nothing for each of {steps:,} steps; "
                f"offer at least {token.show(steps)}, or make the task smaller"
            )
        if len(set(self.voters)) != len(self.voters) or len(self.voters) > MAX_SEATS:
            raise BadInput(
                f"a task can have at most {MAX_SEATS} different addresses as voters; list each voter only once"
            )

    def check(self, sponsor: str) -> None:
        token = self.token
        if (balance := token.balance(sponsor)) < self.bounty:
            raise BadInput(
                f"the sponsor {sponsor} has {token.show(balance)}, less than the bounty of "
                f"{token.show(self.bounty)}; fund it, or lower the bounty"
            )

    def terms(self, rules: str, store: Store) -> Terms:
        """The terms under the rules contract at `rules`. This stores the spec, and checks a custom kind."""
        spec = put_spec(store, self.kind)
        # The tests already check the shipped kinds against their rules.
        if not type(self.kind).__module__.startswith("vagusmaker."):
            self._check_kind(rules, spec, store)
        return Terms(
            token=self.token.address,
            steps=self.kind.steps,
            relay_share=round(self.relay_share * ONE),
            bounty=self.bounty,
            stall_time=self.stall_time,
            error_rate=round(self.error_rate * MILLION),
            max_undecided=round(self.max_undecided * ONE),
            rules=rules,
            params=self.kind.params,
            spec=to_digest(spec),
            min_seats=self.min_seats,
            seats_may_go_direct=self.seats_may_go_direct,
            open_ended=self.kind.open_ended,
            equal_weights=self.equal_weights,
        )

    def _check_kind(self, rules: str, spec: str, store: Store) -> None:
        kind = self.kind
        try:
            # Nodes work with the kind that they rebuild from the spec.
            rebuilt = kind.from_spec(get_document(store, spec)["spec"], store)
            for name in ("params", "steps", "independent"):
                if getattr(rebuilt, name) != getattr(kind, name):
                    raise RulesMismatch(f"`from_spec(spec())` does not return the same `{name}`")
            spot_check_rules(rebuilt, Contract(self.token.chain, kind.rules(), rules))
            return
        except RulesMismatch as error:
            fault = str(error)
        except VagusError:
            raise
        except Exception as error:  # the kind's own code may raise anything
            place = traceback.extract_tb(error.__traceback__)[-1]
            fault = f"it raised {error!r} in `{place.name}`, at line {place.lineno} of {place.filename}"
        raise BadInput(
            f"the {kind.name} kind does not match its rules or its spec, so nothing was funded: {fault}; "
            "correct the kind, install it again, and run the same command"
        )

    @property
    def rule_fields(self) -> tuple[int, int, int, bool]:
        return self.rule.lead, self.rule.k, self.rule.max_rounds, self.kind.independent

    def creation(self, deployment: Deployment, terms: Terms) -> Call:
        if deployment.version < VERSION:
            raise BadInput(
                f"the contracts at {deployment.manager.address} are version {deployment.version}, which takes no "
                "new tasks from this release; run `vagusmaker deploy` to deploy their successor"
            )
        return deployment.manager.call(
            "createTask", terms, self.rule_fields, self.relay or NOBODY, self.voters
        )


def create_task(deployment: Deployment, sponsor: Sender, offer: Offer, terms: Terms) -> Task:
    offer.check(sponsor.address)
    manager = deployment.manager
    receipt = send_with_tokens(sponsor, offer.creation(deployment, terms), offer.token, offer.bounty)
    return Task(deployment, receipt.events_of(TaskCreated, manager)[0].task_id)
