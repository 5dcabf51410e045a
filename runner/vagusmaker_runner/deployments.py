"""A home's deployments: making them without doing anything twice, and finding them again without flags."""

from collections.abc import Iterator, Mapping, Sequence

from vagusmaker.chain.artifacts import Artifact, load_artifact
from vagusmaker.chain.connection import Chain
from vagusmaker.chain.contract import Contract, Token
from vagusmaker.chain.delivery import next_nonce
from vagusmaker.chain.deployment import NOBODY, Deployment, can_go_on, deploy
from vagusmaker.chain.events import RoleGranted, RoleRevoked
from vagusmaker.chain.pool import ALLOWED_RULES, LABEL, Pool, Settings, deploy_pool
from vagusmaker.chain.sender import Sender
from vagusmaker.errors import BadInput
from vagusmaker.kinds.base import Kind
from vagusmaker_runner import Json
from vagusmaker_runner.devnet import Devnet
from vagusmaker_runner.home import Home

ROLES = ("governor", "guardian", "oracle")
RULES = "rules"
POOLS = "pools"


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


def lineage(deployment: Deployment) -> list[Deployment]:
    """The deployment and its predecessors, newest first. Their tasks are numbered in one series."""
    return [deployment, *(lineage(deployment.predecessor) if deployment.predecessor else [])]


def role_id(deployment: Deployment, role: str) -> bytes:
    return bytes(deployment.ans.read(f"{role.upper()}_ROLE"))


def holders(deployment: Deployment) -> dict[str, list[str]]:
    names = {role_id(deployment, role): role for role in ROLES}
    found: dict[str, list[str]] = {role: [] for role in ROLES}
    for event in deployment.events_of(RoleGranted, RoleRevoked, topic1=[*names]):
        match event:
            case RoleGranted():
                found[names[event.role]].append(event.account)
            case RoleRevoked():
                found[names[event.role]].remove(event.account)
    return {role: [each for each in accounts if each != NOBODY] for role, accounts in found.items()}


def deploy_once(
    home: Home, sender: Sender, roles: Mapping[str, Sequence[str]], token: str | None, predecessor: str | None
) -> Deployment:
    """Deploy the contracts, and on a devnet a pool, and a test USDC unless there is a `token`.

    The contracts start with each role's first holder. The others get it too if the sender is the first governor.
    If it is interrupted before it has recorded them, the next call continues it, unless the key was used meanwhile.
    """
    chain, note = sender.chain, progress_note(sender)
    governor, guardian, oracle = (next(iter(roles[role]), NOBODY) for role in ROLES)
    with home.lock("deploying"), chain.turn(sender.address):
        begun = home.read_json(note) or {}
        test_usdc = begun.get("test_usdc")
        if token is None and chain.is_devnet:
            artifact = load_artifact("TestUSDC")
            if not test_usdc or chain.code(test_usdc) != artifact.runtime:
                test_usdc = sender.deploy(artifact).address
            token = test_usdc
        is_same = begun and begun.get("predecessor") == predecessor
        continues = is_same and can_go_on(sender, governor, guardian, oracle, begun["nonce"])
        nonce = begun["nonce"] if continues else next_nonce(chain, sender.address)
        home.write_json(note, {"nonce": nonce, "test_usdc": test_usdc, "predecessor": predecessor})
        deployment = deploy(sender, governor, guardian, oracle, nonce, predecessor)
        for role in ROLES if sender.address == governor else ():
            for account in roles[role][1:]:
                sender.send(deployment.ans.call("grantRole", role_id(deployment, role), account))
        if chain.is_devnet and token and sender.address == governor and not Pool.find(deployment):
            pool = pool_for(home, sender, deployment, Settings.usual(Token(chain, token)))
            list_periphery(deployment, sender, LABEL, pool.address)
        record = {"chain_id": chain.chain_id, "manager": deployment.manager.address, "token": token}
        on_devnet = chain.url == Devnet(home.path).status().url
        home.append_json("deployments", record | ({} if on_devnet else {"elsewhere": True}))
        home.write_json(note, None)
    return deployment


def progress_note(sender: Sender) -> str:
    """The name under which a home keeps the sender's unfinished deployment."""
    return f"deploying/{sender.chain.chain_id}-{sender.address}"


def pool_for(home: Home, sender: Sender, deployment: Deployment, settings: Settings) -> Pool:
    """A pool with these settings, which is deployed only once per home."""
    for address in home.read_json(POOLS) or []:
        if (pool := Pool.at(deployment, address)) and pool.settings == settings:
            return pool
    rules = [_deploy_rules(home, sender, load_artifact(name)) for name in ALLOWED_RULES]
    pool = deploy_pool(deployment, sender, settings, rules)
    home.append_json(POOLS, pool.address)
    return pool


def list_periphery(deployment: Deployment, sender: Sender, label: bytes, address: str) -> Json | None:
    """If the sender is no governor, this returns the call for one to send."""
    listing = deployment.manager.call("setPeriphery", label, address)
    if not deployment.ans.read("isGovernor", sender.address):
        return {"to": listing.to, "data": f"0x{listing.data.hex()}", "value": 0}
    sender.send(listing)
    return None


def known_rules(home: Home, chain: Chain, kind: Kind) -> str | None:
    return _known_rules(home, chain, kind.rules())


def deploy_rules(home: Home, sender: Sender, kind: Kind) -> str:
    """The address of the kind's rules, which are deployed only once per home."""
    return _deploy_rules(home, sender, kind.rules())


def _known_rules(home: Home, chain: Chain, rules: Artifact) -> str | None:
    return next((each for each in home.read_json(RULES) or [] if chain.code(each) == rules.runtime), None)


def _deploy_rules(home: Home, sender: Sender, rules: Artifact) -> str:
    if not (address := _known_rules(home, sender.chain, rules)):
        address = sender.deploy(rules).address
        home.append_json(RULES, address)
    return address


def mint_test_usdc(sender: Sender, token: Token, needed: int) -> None:
    """If the token is a devnet's test USDC, raise the sender's balance to `needed`."""
    chain, artifact = sender.chain, load_artifact("TestUSDC")
    is_test_usdc = chain.is_devnet and chain.code(token.address) == artifact.runtime
    if is_test_usdc and (shortfall := needed - token.balance(sender.address)) > 0:
        sender.send(Contract(chain, artifact, token.address).call("mint", sender.address, shortfall))
