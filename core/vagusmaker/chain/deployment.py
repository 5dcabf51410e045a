"""The contracts of one deployment, and the one routine that deploys them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import cast

from vagusmaker.chain.artifacts import VERSION, load_artifact
from vagusmaker.chain.connection import Chain, from_hex
from vagusmaker.chain.contract import Contract
from vagusmaker.chain.delivery import next_nonce
from vagusmaker.chain.errors import Reverted
from vagusmaker.chain.events import E, Event
from vagusmaker.chain.logs import LogCursor, Topics
from vagusmaker.chain.sender import Sender, created_address
from vagusmaker.errors import BadInput, VagusError
from vagusmaker.protocol.answers import WORD
from vagusmaker.protocol.window import domain_separator

# In the order of the `Parts` struct, which is also the order of deployment.
PARTS = {
    "manager": "MicroTaskManager",
    "voter": "ReputationWeightedVoter",
    "validator": "RedFlagValidator",
    "reputation": "ReputationToken",
    "capabilities": "CapabilityIssuer",
    "reflex": "ReflexArc",
    "ans": "ANSState",
    "brake": "VagalBrake",
    "inbox": "AfferentInbox",
    "direct": "DirectVoting",
    "record": "StepRecord",
}
# In version 1, the jobs of these two were done by other parts.
_VERSION_1_PARTS = {"direct": "voter", "record": "manager"}
NOBODY = "0x" + "0" * 40
# The scope of the whole system, in `ANSState` and the inbox. Tasks count from 1.
SYSTEM = 0


@dataclass(frozen=True)
class Deployment:
    manager: Contract
    voter: Contract
    validator: Contract
    reputation: Contract
    capabilities: Contract
    reflex: Contract
    ans: Contract
    brake: Contract
    inbox: Contract
    direct: Contract
    record: Contract
    version: int = VERSION

    @classmethod
    def at(cls, chain: Chain, manager: str) -> "Deployment":
        """Find the other contracts from the address of the MicroTaskManager."""
        contract = Contract(chain, load_artifact(PARTS["manager"]), manager)
        try:
            version = contract.read("version")
        except Reverted:
            version = 1
        if version not in range(1, VERSION + 1):
            raise BadInput(
                f"the contract at {contract.address} is not a MicroTaskManager of version {VERSION} or earlier; "
                "check the address, or upgrade VagusMaker"
            )
        with suppress(Reverted):
            addresses = Contract(chain, load_artifact(PARTS["manager"], version), manager).read("parts")
            if addresses.manager == contract.address:
                parts = {
                    part: Contract(chain, load_artifact(PARTS[part], version), address)
                    for part, address in addresses._asdict().items()
                }
                shared = {part: parts[other] for part, other in _VERSION_1_PARTS.items()}
                return cls(**shared | parts, version=version)
        raise BadInput(f"the contract at {contract.address} is not a MicroTaskManager; check the address")

    @property
    def chain(self) -> Chain:
        return self.manager.chain

    @property
    def contracts(self) -> list[Contract]:
        return list(dict.fromkeys(getattr(self, part) for part in PARTS))

    @cached_property
    def first_task(self) -> int:
        return 1 if self.version == 1 else int(self.manager.read("firstTaskId"))

    @cached_property
    def predecessor(self) -> "Deployment | None":
        """The deployment that holds the tasks before `first_task`."""
        address = NOBODY if self.version == 1 else self.manager.read("predecessor")
        return None if address == NOBODY else Deployment.at(self.chain, address)

    def task_home(self, task_id: int) -> "Deployment":
        """This deployment, or the predecessor that holds the task."""
        is_earlier = 0 < task_id < self.first_task
        return self.predecessor.task_home(task_id) if is_earlier and self.predecessor else self

    @cached_property
    def first_block(self) -> int:
        return int(self.manager.read("deployedBlock"))

    @cached_property
    def domain(self) -> bytes:
        """The EIP-712 domain separator, which binds a ballot to this chain and these contracts."""
        return domain_separator(self.chain.chain_id, self.voter.address, self.version)

    def periphery(self, name: str, address: str) -> Contract | None:
        """The contract at `address`, if this release's code for `name` created it for this manager.

        The code that it has now is not enough: other creation code could forge its logs or its storage, and leave
        the same behind.
        """
        chain, artifact = self.chain, load_artifact(name)
        code = bytearray(chain.code(address))
        for offsets in artifact.immutables.values():
            for offset in offsets:
                code[offset : offset + WORD] = bytes(WORD)
        if code != artifact.runtime:
            return None
        contract = Contract(chain, artifact, address)
        creation = artifact.bytecode + int(self.manager.address, 16).to_bytes(WORD)
        block = contract.read("deployedBlock")
        for sent in chain.block(block, in_full=True)["transactions"] if block <= chain.head() else ():
            is_creation = not sent.get("to") and from_hex(sent["input"]).startswith(creation)
            if is_creation and created_address(sent["from"], int(sent["nonce"], 16)) == contract.address:
                return contract
        return None

    def pool_at(self, address: str) -> Contract | None:
        """A pool that is found is remembered, since every one of its tasks asks again."""
        if address not in self._pools and (contract := self.periphery("Pool", address)):
            self._pools[address] = contract
        return self._pools.get(address)

    @cached_property
    def _pools(self) -> dict[str, Contract]:
        return {}

    def cursor(
        self, classes: Sequence[type[Event]], first: int | None = None, topic1: Topics = None
    ) -> LogCursor:
        """Follows the events of these classes, by default from the block of the deployment."""
        names = [cls.__name__ for cls in classes]
        contracts = [
            each for each in self.contracts if any(e.name in names for e in each.abi.events.values())
        ]
        first = self.first_block if first is None else first
        return LogCursor(self.chain, contracts, first, names=names, topic1=topic1)

    def events_of(
        self, *classes: type[E], first: int | None = None, last: int | None = None, topic1: Topics = None
    ) -> Iterator[E]:
        """The events of these classes up to block `last`, which defaults to the head."""
        events = self.cursor(classes, first, topic1).poll(self.chain.head() if last is None else last)
        return cast(Iterator[E], events)


def deploy(
    sender: Sender,
    governor: str,
    guardian: str,
    oracle: str,
    first_nonce: int | None = None,
    predecessor: str | None = None,
) -> Deployment:
    """Deploy the contracts, permanently linked to each other. The sender gets no role.

    With a `first_nonce` that `can_go_on` accepts, it finishes the deployment that began there. With the address
    of a `predecessor`, its tasks are numbered on from that manager's.
    """
    chain = sender.chain
    with chain.turn(sender.address):
        first = next_nonce(chain, sender.address) if first_nonce is None else first_nonce
        parts = _parts(sender, first)
        addresses = tuple(contract.address for contract in parts.values())
        extras = {"manager": (predecessor or NOBODY,), "ans": (governor, guardian, oracle)}
        for part, contract in parts.items():
            if chain.code(contract.address):
                continue
            if sender.deploy(contract.artifact, addresses, *extras.get(part, ())).address != contract.address:
                raise VagusError(
                    f"{sender.address} sent another transaction during the deployment, so the contracts are at the "
                    "wrong addresses; stop whatever else uses that key, then deploy again"
                )
    return Deployment(**parts, version=VERSION)


def can_go_on(sender: Sender, governor: str, guardian: str, oracle: str, first_nonce: int) -> bool:
    """Whether the key's transactions since `first_nonce` have made the first contracts, for these roles."""
    sent = sender.settled_nonce() - first_nonce
    made = dict(islice(_parts(sender, first_nonce).items(), max(sent, 0)))
    # Deployed code differs from its artifact in its immutables, so the lengths are compared.
    if sent < 0 or any(len(sender.chain.code(c.address)) != len(c.artifact.runtime) for c in made.values()):
        return False
    ans, roles = made.get("ans"), {"GOVERNOR": governor, "GUARDIAN": guardian, "ORACLE": oracle}
    return ans is None or all(
        ans.read("hasRole", ans.read(f"{role}_ROLE"), who) for role, who in roles.items()
    )


def _parts(sender: Sender, first_nonce: int) -> dict[str, Contract]:
    return {
        part: Contract(sender.chain, load_artifact(name), sender.address_at(nonce))
        for nonce, (part, name) in enumerate(PARTS.items(), first_nonce)
    }
