"""A home's deployments: making them without doing anything twice, and finding them again without flags."""

from collections.abc import Iterator, Sequence

from vagusmaker.chain.artifacts import load_artifact
from vagusmaker.chain.connection import Chain
from vagusmaker.chain.contract import Contract, Token
from vagusmaker.chain.delivery import next_nonce
from vagusmaker.chain.deployment import Deployment, can_go_on, deploy
from vagusmaker.chain.sender import Sender
from vagusmaker.errors import BadInput
from vagusmaker.kinds.base import Kind
from vagusmaker_runner import Json
from vagusmaker_runner.devnet import Devnet
from vagusmaker_runner.home import Home

ROLES = ("governor", "guardian", "oracle")
RULES = "rules"


class DeploymentIndex:
    def __init__(self, home: Home) -> None:
        self._home = home

    @property
    def deployed(self) -> list[Json]:
        return self._home.read_json("deployments") or []

    @property
    def joined(self) -> list[Json]:
        """Those that the home has worked with on a chain other than its devnet, and the keys that it used."""
        return self._home.read_json("joined") or []

    def add_joined(self, chain_id: int, manager: str, rpc: str, key: str | None) -> None:
        # The URL may hold an API key: only the owner can read the file, and no message quotes it.
        self._home.append_json("joined", {"chain_id": chain_id, "manager": manager, "rpc": rpc, "key": key})

    def on(self, chain: Chain, contract: str | None) -> Iterator[Json]:
        """The records for this chain, or only for `contract`: the home's own first, and the latest first."""
        for record in reversed(self.joined + self.deployed):
            wanted = contract is None or contract.lower() == record["manager"].lower()
            # Devnets share chain ids, so the code must be there too.
            if wanted and record["chain_id"] == chain.chain_id and chain.code(record["manager"]):
                yield record

    def usual_rpc(self, contract: str | None) -> str | None:
        """None for the home's devnet. If the home deployed nothing there, the URL that it last used."""
        has_devnet = Devnet(self._home.path).status().chain is not None
        if has_devnet and not all(record.get("elsewhere") for record in self.deployed):
            return None
        if records := self.joined:
            named = [record for record in records if record["manager"].lower() == (contract or "").lower()]
            return str((named or records)[-1]["rpc"])
        if has_devnet:
            return None
        raise BadInput(
            "this home has no devnet yet, and has not used any other chain; "
            "pass --rpc URL, or run `vagusmaker deploy` or `vagusmaker demo`"
        )


def deploy_once(home: Home, sender: Sender, roles: Sequence[str], token: str | None) -> Deployment:
    """Deploy the contracts, and on a devnet a test USDC unless there is a `token`.

    If it is interrupted before it has recorded them, the next call continues it, unless the key was used meanwhile.
    """
    chain, note = sender.chain, progress_note(sender)
    governor, guardian, oracle = roles
    with home.lock("deploying"), chain.turn(sender.address):
        begun = home.read_json(note) or {}
        test_usdc = begun.get("test_usdc")
        if token is None and chain.is_devnet:
            artifact = load_artifact("TestUSDC")
            if not test_usdc or chain.code(test_usdc) != artifact.runtime:
                test_usdc = sender.deploy(artifact).address
            token = test_usdc
        continues = begun and can_go_on(sender, governor, guardian, oracle, begun["nonce"])
        nonce = begun["nonce"] if continues else next_nonce(chain, sender.address)
        home.write_json(note, {"nonce": nonce, "test_usdc": test_usdc})
        deployment = deploy(sender, governor, guardian, oracle, nonce)
        record = {"chain_id": chain.chain_id, "manager": deployment.manager.address, "token": token}
        on_devnet = chain.url == Devnet(home.path).status().url
        home.append_json("deployments", record | ({} if on_devnet else {"elsewhere": True}))
        home.write_json(note, None)
    return deployment


def progress_note(sender: Sender) -> str:
    """The name under which a home keeps the sender's unfinished deployment."""
    return f"deploying/{sender.chain.chain_id}-{sender.address}"


def known_rules(home: Home, chain: Chain, kind: Kind) -> str | None:
    runtime = kind.rules().runtime
    return next((each for each in home.read_json(RULES) or [] if chain.code(each) == runtime), None)


def deploy_rules(home: Home, sender: Sender, kind: Kind) -> str:
    """The address of the kind's rules, which are deployed only once per home."""
    if not (address := known_rules(home, sender.chain, kind)):
        address = sender.deploy(kind.rules()).address
        home.append_json(RULES, address)
    return address


def mint_test_usdc(sender: Sender, token: Token, needed: int) -> None:
    """If the token is a devnet's test USDC, raise the sender's balance to `needed`."""
    chain, artifact = sender.chain, load_artifact("TestUSDC")
    is_test_usdc = chain.is_devnet and chain.code(token.address) == artifact.runtime
    if is_test_usdc and (shortfall := needed - token.balance(sender.address)) > 0:
        sender.send(Contract(chain, artifact, token.address).call("mint", sender.address, shortfall))
