"""What most commands need: the chain, the deployment on it, the evidence store and someone to sign."""

import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from eth_account.signers.local import LocalAccount

from vagusmaker.chain.artifacts import load_artifact
from vagusmaker.chain.connection import Chain
from vagusmaker.chain.contract import Contract, parse_address
from vagusmaker.chain.delivery import next_nonce
from vagusmaker.chain.deployment import NOBODY, Deployment, can_go_on, deploy
from vagusmaker.chain.faucet import top_up
from vagusmaker.chain.offer import Offer, create_task
from vagusmaker.chain.sender import Sender
from vagusmaker.chain.task import Task
from vagusmaker.chain.tokens import Token
from vagusmaker.errors import BadInput
from vagusmaker.evidence.embedded import EmbeddedStore
from vagusmaker.evidence.kubo import KuboStore
from vagusmaker.evidence.remote import GatewayStore, Layered
from vagusmaker.evidence.store import Store
from vagusmaker.keys import Keystore, dev_account, is_dev_key
from vagusmaker.kinds.base import Kind
from vagusmaker.protocol.rule import MAX_SEATS
from vagusmaker_runner.devnet import Devnet
from vagusmaker_runner.home import DEFAULT_HOME, Home
from vagusmaker_runner.invites import Invite
from vagusmaker_runner.passwords import find_password
from vagusmaker_runner.progress import Say, say_nothing

# Which of a devnet's funded accounts plays each role. `--key` takes these names there.
DEV_ROLES = {"sponsor": 0, "governor": 1, "guardian": 2, "oracle": 3, "relay": 4} | {
    f"voter{seat}": 8 + seat for seat in range(MAX_SEATS)
}
# The home's own deployments, and those that it has worked with on other chains than its devnet.
DEPLOYMENTS = "deployments"
JOINED = "joined"
RULES = "rules"
EARNERS = ("sponsor", "relay", "voter")


class Session:
    def __init__(self, home: Home, chain: Chain, store: Store, rpc: str | None, contract: str | None) -> None:
        self.home = home
        self.chain = chain
        self.store = store
        self.say: Say = say_nothing
        self.password: Callable[[str], str] = find_password
        # Whether the devnet runs only for as long as this session does.
        self.borrows_devnet = False
        self._rpc = rpc
        self._contract = self._given_contract = contract
        # The name of the key that this session may earn pay or a refund for.
        self._earner: str | None = None
        chain.shared_lock = home.lock

    @cached_property
    def deployment(self) -> Deployment:
        address = self._contract or self._record().get("manager")
        if address is None:
            raise _no_deployment(self.home, self.chain.label, suggest_rpc=not self._is_elsewhere)
        return Deployment.at(self.chain, address)

    def known_deployments(self) -> list[Deployment]:
        """The one that was asked for, or else all that the home knows on this chain."""
        addresses = dict.fromkeys(record["manager"] for record in self._records())
        if self._contract or not addresses:
            return [self.deployment]
        return [Deployment.at(self.chain, address) for address in addresses]

    @property
    def has_deployment(self) -> bool:
        return bool(self._contract or self._record())

    @property
    def default_token(self) -> str | None:
        """The token that was named at deployment, or on a devnet the test USDC."""
        return self._record().get("token")

    def task(self, task_id: int) -> Task:
        return Task(self.deployment, task_id)

    def account(self, role: str, key: str | None = None) -> LocalAccount:
        """The keystore named `key`. With none, the role's funded account on a devnet, else "default"."""
        keystore = Keystore(self.home.keys)
        name = self._key_name(role, key)
        if name in DEV_ROLES and self.chain.is_devnet and not (key and keystore.path(name).exists()):
            return dev_account(DEV_ROLES[name])
        keystore.require(name)
        return keystore.load(name, self.password(name))

    def sender(self, role: str, key: str | None = None) -> Sender:
        if role in EARNERS:
            self._earner = self._key_name(role, key)
        return Sender(self.chain, self.account(role, key))

    def address(self, text: str) -> str:
        """The address that a person typed, or that of the key that they named."""
        text = text.strip()
        if not text or text.lower().startswith("0x"):
            address = parse_address(text)
        else:
            stated = dict(Keystore(self.home.keys).list())
            if not (text in stated or (text in DEV_ROLES and self.chain.is_devnet)):
                # Not quoted, because a private key is an easy thing to paste here.
                raise BadInput("that is neither an address (0x and 40 hexadecimal digits) nor in `keys list`")
            address = stated.get(text) or self.account(text, text).address
        if address == NOBODY:
            raise BadInput("nobody holds the key of the zero address; give another")
        if not self.chain.is_devnet and is_dev_key(address):
            raise BadInput(f"everyone knows the key of {address}, so it is only for devnets; give another")
        return address

    def give_gas_money(self, addresses: Iterable[str]) -> None:
        """On a devnet, fund those that have little or none. Elsewhere, do nothing."""
        for address in addresses:
            if self.chain.is_devnet and not self.chain.code(address):
                top_up(self.chain, address)

    def journal_folder(self, task: Task, voter: str) -> Path:
        return self.home.journals / f"{task.id}-{task.created_hash[2:18]}" / voter

    def command(self, *words: object) -> str:
        """A command that reaches this same home and chain, for a person to copy."""
        flags = (
            []
            if self.home.path == Path(DEFAULT_HOME).expanduser().resolve()
            else ["--home", str(self.home.path)]
        )
        if self._rpc:
            # Elsewhere the URL may hold an API key.
            flags += ["--rpc", self._rpc if self.chain.is_local else "URL"]
        if self._given_contract:
            flags += ["--contract", self._given_contract]
        return shlex.join(["vagusmaker", *map(str, words), *flags])

    def sponsor_command(self, task: Task, *words: object) -> str:
        """As `command`, naming the sponsor's key if this home holds it."""
        names = [key.name for key in Keystore(self.home.keys).list() if key.address == task.sponsor]
        return self.command(*words, *(["--key", names[0]] if names else []))

    def deploy(
        self, sender: Sender, governor: str, guardian: str, oracle: str, token: str | None
    ) -> Deployment:
        """Deploy, and make that the home's deployment on this chain. A devnet gets a test USDC by default.

        It finishes a deployment that was interrupted, unless the key has sent something else since.
        """
        chain, roles, note = self.chain, (governor, guardian, oracle), self._deployment_note(sender)
        with self.home.lock("deploying"), chain.turn(sender.address):
            begun = self.home.read_json(note) or {}
            test_usdc = begun.get("test_usdc")
            if token is None and chain.is_devnet:
                artifact = load_artifact("TestUSDC")
                if not test_usdc or chain.code(test_usdc) != artifact.runtime:
                    test_usdc = sender.deploy(artifact).address
                token = test_usdc
            goes_on = begun and can_go_on(sender, *roles, begun["nonce"])
            nonce = begun["nonce"] if goes_on else next_nonce(chain, sender.address)
            self.home.write_json(note, {"nonce": nonce, "test_usdc": test_usdc})

            self.deployment = deploy(sender, *roles, nonce)
            self._contract = self.deployment.manager.address
            record = {"chain_id": chain.chain_id, "manager": self._contract, "token": token}
            _append(self.home, DEPLOYMENTS, record | ({"elsewhere": True} if self._is_elsewhere else {}))
            self.home.write_json(note, None)
        self.remember_chain()
        return self.deployment

    def has_begun_deploying(self, sender: Sender) -> bool:
        return bool(self.home.read_json(self._deployment_note(sender)))

    def remember(self, invite: Invite) -> None:
        """Note where the invite leads, so that `claim` and `task` need no flags to get there."""
        self._remember(invite.chain_id, invite.contract, invite.rpc)

    def remember_chain(self) -> None:
        """The same for this session's chain, deployment and key."""
        if self._is_elsewhere:
            self._remember(self.chain.chain_id, self.deployment.manager.address, self.chain.url)

    def remembered_keys(self) -> list[str]:
        """The names of the keys that this home's nodes, relays and sponsors have used on this chain."""
        return list(dict.fromkeys(record["key"] for record in self._records() if record.get("key")))

    def deploy_if_needed(self) -> Deployment:
        """On a devnet, with its funded accounts in every role."""
        if self.has_deployment or not self.chain.is_devnet:
            return self.deployment
        with self.home.lock("deploying"):
            if self.has_deployment:  # another command made it while this one waited
                return self.deployment
            roles = [self.account(role).address for role in ("governor", "guardian", "oracle")]
            return self.deploy(self.sender("governor"), roles[0], roles[1], roles[2], None)

    def token(self, address: str | None = None) -> Token:
        address = self.default_token if address is None else address
        if address is None:
            raise BadInput("this home knows no token for the deployment; give --token ADDRESS")
        token = Token(self.chain, address)
        _ = token.decimals  # refuses what is no token
        return token

    def create_task(self, sponsor: Sender, offer: Offer) -> Task:
        """Fund the offer. Test USDC is minted as needed, and the kind's rules are deployed once per home."""
        test_usdc = load_artifact("TestUSDC")
        # Or another command could spend the balance, or replace the allowance, before the task is created.
        with self.chain.turn(sponsor.address):
            if self.chain.is_devnet and self.chain.code(offer.token.address) == test_usdc.runtime:
                mint = Contract(self.chain, test_usdc, offer.token.address).call
                if (shortfall := offer.bounty - offer.token.balance(sponsor.address)) > 0:
                    sponsor.send(mint("mint", sponsor.address, shortfall))
            offer.check(sponsor.address)
            self.remember_chain()
            rules = self.known_rules(offer.kind) or self.deploy_rules(sponsor, offer.kind)
            return create_task(self.deployment, sponsor, offer, offer.terms(rules, self.store))

    def known_rules(self, kind: Kind) -> str | None:
        runtime = kind.rules().runtime
        return next((each for each in _read(self.home, RULES) if self.chain.code(each) == runtime), None)

    def deploy_rules(self, sender: Sender, kind: Kind) -> str:
        address = sender.deploy(kind.rules()).address
        _append(self.home, RULES, address)
        return address

    @property
    def _is_elsewhere(self) -> bool:
        return self.chain.url != Devnet(self.home.path).status().url

    def _key_name(self, role: str, key: str | None) -> str:
        return key or (role if self.chain.is_devnet else "default")

    def _deployment_note(self, sender: Sender) -> str:
        return f"deploying/{self.chain.chain_id}-{sender.address}"

    def _remember(self, chain_id: int, manager: str, rpc: str) -> None:
        # The URL may hold an API key: only the owner can read the file, and no message quotes it.
        _append(
            self.home, JOINED, {"chain_id": chain_id, "manager": manager, "rpc": rpc, "key": self._earner}
        )

    def _records(self) -> Iterator[dict[str, Any]]:
        """The deployments on this chain: the home's own first, and the latest first."""
        for record in reversed(_read(self.home, JOINED) + _read(self.home, DEPLOYMENTS)):
            wanted = self._contract is None or self._contract.lower() == record["manager"].lower()
            # Devnets share chain ids, so the code must be there too.
            if wanted and record["chain_id"] == self.chain.chain_id and self.chain.code(record["manager"]):
                yield record

    def _record(self) -> dict[str, Any]:
        return next(self._records(), {})


def _read(home: Home, name: str) -> list[Any]:
    return list(home.read_json(name) or [])


def _append(home: Home, name: str, entry: object) -> None:
    home.update_json(name, lambda entries: [*(each for each in entries or [] if each != entry), entry])


def has_only_joined(home: Home) -> bool:
    """Such a home works with somebody else's deployment."""
    return bool(_read(home, JOINED)) and not _read(home, DEPLOYMENTS)


def _usual_rpc(home: Home, contract: str | None) -> str | None:
    """None for the home's devnet. A home that has deployed nothing there goes where it last worked."""
    has_devnet = Devnet(home.path).status().chain is not None
    if has_devnet and not all(record.get("elsewhere") for record in _read(home, DEPLOYMENTS)):
        return None
    records = _read(home, JOINED)
    named = [record for record in records if record["manager"].lower() == (contract or "").lower()]
    if records:
        return str((named or records)[-1]["rpc"])
    if has_devnet:
        return None
    raise BadInput(
        "this home knows no deployment on a devnet of its own, and remembers no other chain; "
        "give --rpc URL, or run `vagusmaker deploy` or `vagusmaker demo`"
    )


def _no_deployment(home: Home, label: str, suggest_rpc: bool) -> BadInput:
    cure = "run `vagusmaker deploy` or `vagusmaker demo`, or give --contract"
    if suggest_rpc and _read(home, JOINED):
        cure = "it has worked on another chain, so give that chain's --rpc URL"
    return BadInput(f"this home knows no deployment on {label}; {cure}")


def open_store(home: Home, ipfs: str | None = None, gateways: Sequence[str] = ()) -> Store:
    """New evidence goes to the home, or to Kubo if there is an API address. Gateways fill in what they lack."""
    kubo = KuboStore(ipfs) if ipfs else None
    return Layered(EmbeddedStore(home.evidence), *map(GatewayStore, gateways), public=kubo)


@contextmanager
def connect(
    home: Path,
    rpc: str | None,
    contract: str | None = None,
    *,
    chain: str | None = None,
    ipfs: str | None = None,
    gateways: Sequence[str] = (),
    joined: bool = False,
    say: Say = say_nothing,
    password: Callable[[str], str] = find_password,
) -> Iterator[Session]:
    """Without `rpc`, the home's devnet runs for as long as the session does, if it was down.

    With `joined`, a home that has deployed nothing on its devnet goes instead to the chain that it last worked on.
    """
    folder = Home(home)
    url = _usual_rpc(folder, contract) if rpc is None and joined else rpc
    with ExitStack() as stack:
        store = stack.enter_context(closing(open_store(folder, ipfs, gateways)))
        borrowed = url is None and not Devnet(home).status().running
        if url is None:
            url = stack.enter_context(Devnet(home, say).running(chain))
        session = Session(folder, Chain(url), store, rpc, contract)
        session.borrows_devnet, session.say, session.password = borrowed, say, password
        yield session
