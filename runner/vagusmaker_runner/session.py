"""What most commands need: the chain, the deployment on it, the evidence store and someone to sign."""

import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property
from pathlib import Path

from eth_account.signers.local import LocalAccount

from vagusmaker.chain.artifacts import VERSION
from vagusmaker.chain.connection import Chain
from vagusmaker.chain.contract import Token, parse_address
from vagusmaker.chain.deployment import NOBODY, SYSTEM, Deployment
from vagusmaker.chain.offer import Offer, create_task
from vagusmaker.chain.sender import Sender, top_up
from vagusmaker.chain.task import Safety, Task
from vagusmaker.errors import BadInput, Paused
from vagusmaker.evidence.embedded import EmbeddedStore
from vagusmaker.evidence.remote import GatewayStore, KuboStore
from vagusmaker.evidence.store import Layered, Store
from vagusmaker.keys import Keystore, dev_account, is_dev_key
from vagusmaker.protocol.rule import MAX_SEATS
from vagusmaker_runner import Json
from vagusmaker_runner.deployments import (
    ROLES,
    DeploymentIndex,
    deploy_once,
    deploy_rules,
    holders,
    lineage,
    mint_test_usdc,
)
from vagusmaker_runner.devnet import Devnet
from vagusmaker_runner.home import DEFAULT_HOME, Home
from vagusmaker_runner.invites import Invite
from vagusmaker_runner.passwords import find_password
from vagusmaker_runner.progress import Say, say_nothing
from vagusmaker_runner.task_index import unended_tasks

# Which of a devnet's funded accounts plays each role. `--key` takes these names there.
DEV_ROLES = {"sponsor": 0, "governor": 1, "guardian": 2, "oracle": 3, "relay": 4} | {
    f"voter{seat}": 8 + seat for seat in range(MAX_SEATS)
}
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
        # How a person's actions are signed: with this key, or with `calldata` not at all. See transactions.py.
        self.key: str | None = None
        self.calldata = False
        self._index = DeploymentIndex(home)
        self._rpc = rpc
        self._contract = self._given_contract = contract
        # The name of the key that this session may earn pay or a refund for.
        self._earner: str | None = None
        chain.shared_lock = home.lock

    @cached_property
    def deployment(self) -> Deployment:
        address = self._contract or self._record().get("manager")
        if address is None:
            fix = "run `vagusmaker deploy` or `vagusmaker demo`, or pass --contract ADDRESS"
            if self.is_home_devnet and self._index.joined:
                fix = "it has worked on another chain, so pass that chain's --rpc URL"
            raise BadInput(f"this home knows no deployment on {self.chain.label}; {fix}")
        found = Deployment.at(self.chain, address)
        return found if self._contract else self._successor(found) or found

    def follow_successor(self) -> None:
        """For a session that lasts: another command may have moved the home on from an earlier version."""
        if not self._contract:
            self.deployment = self._successor(self.deployment) or self.deployment

    def known_deployments(self) -> list[Deployment]:
        """The deployment that was asked for, or else all that the home knows on this chain, with their predecessors."""
        known = [self.deployment, *([] if self._given_contract else self._recorded())]
        return list({each.manager.address: each for last in known for each in lineage(last)}.values())

    def deployments_in_use(self) -> list[Deployment]:
        """The deployment, and then those of its predecessors on which work can still go on."""
        latest, *earlier = lineage(self.deployment)
        alive = (each for each in earlier if system_state(each) is not Safety.SHUTDOWN)
        return [latest, *filter(unended_tasks, alive)]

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
                raise BadInput(
                    "expected an address (0x and 40 hexadecimal digits) or a name from `vagusmaker keys list`"
                )
            address = stated.get(text) or self.account(text, text).address
        refuse_zero_address(address)
        if not self.chain.is_devnet and is_dev_key(address):
            raise BadInput(
                f"the key of {address} is publicly known, so it is only for devnets; use another address"
            )
        return address

    def give_gas_money(self, addresses: Iterable[str]) -> None:
        """On a devnet, send coin for gas to the accounts that have little or none. Elsewhere, do nothing."""
        for address in addresses:
            if self.chain.is_devnet and not self.chain.code(address):
                top_up(self.chain, address)

    def journal_folder(self, task: Task, voter: str) -> Path:
        return self.home.journals / f"{task.id}-{task.created_hash[2:18]}" / voter

    def command(self, *words: object) -> str:
        """A command that reaches this same home and chain, for a person to copy."""
        is_default = self.home.path == Path(DEFAULT_HOME).expanduser().resolve()
        flags = [] if is_default else ["--home", str(self.home.path)]
        if self._rpc:
            # Elsewhere the URL may hold an API key.
            flags += ["--rpc", self._rpc if self.chain.is_local else "URL"]
        if self._given_contract:
            flags += ["--contract", self._given_contract]
        return shlex.join(["vagusmaker", *map(str, words), *flags])

    def sponsor_command(self, task: Task, *words: object) -> str:
        """As `command`, naming the payer's key if this home holds it."""
        names = [key.name for key in Keystore(self.home.keys).list() if key.address == task.payer]
        return self.command(*words, *(["--key", names[0]] if names else []))

    def deploy(self, sender: Sender, named: Mapping[str, str], token: str | None) -> Deployment:
        """Deploy, and make that the home's deployment on this chain.

        It succeeds the deployment that was asked for, or the home's if that is of an earlier version, and then has
        the same token. A role that is not `named` stays with its holders, or else goes to its funded account.
        """
        with self.home.lock("deploying"):
            earlier = None
            if self.has_deployment:
                self.follow_successor()
                earlier = self.deployment
            if earlier and (self._given_contract or earlier.version < VERSION):
                predecessor, token = earlier.manager.address, token or self.default_token
                roles = holders(earlier)
                # Only a governor can give a role a second holder, so the sender comes first if it is one.
                roles["governor"].sort(key=lambda account: account != sender.address)
            else:
                predecessor = None
                roles = {role: [self.account(role).address] for role in ROLES if role not in named}
            roles |= {role: [account] for role, account in named.items()}
            self.deployment = deploy_once(self.home, sender, roles, token, predecessor)
        self._contract = self.deployment.manager.address
        self._given_contract = self._given_contract and self._contract
        self.remember_chain()

        if earlier and not predecessor:
            self.say(
                f"The tasks of the earlier deployment are still there, under --contract {earlier.manager.address}."
            )
        elif earlier:
            self.say(
                f"The earlier tasks stay at {predecessor} and keep their numbers. New ones are numbered from "
                f"{self.deployment.first_task:,}, and reputation starts afresh."
            )
            now = holders(self.deployment)
            for role, accounts in holders(earlier).items():
                for account in accounts:
                    if account not in now[role]:
                        grant = self.command("safety", "grant", role, account)
                        self.say(f"{account} is a {role} only there. To make it one here too:\n  {grant}")
        return self.deployment

    def remember(self, invite: Invite) -> None:
        """Note the invite's chain and deployment, so that `claim` and `task` need no flags to reach them."""
        self._index.add_joined(invite.chain_id, invite.contract, invite.rpc, self._earner)

    def remember_chain(self) -> None:
        """As `remember`, for this session's own chain and deployment."""
        if not self.is_home_devnet:
            manager = self.deployment.manager.address
            self._index.add_joined(self.chain.chain_id, manager, self.chain.url, self._earner)

    def joined_keys(self) -> list[str] | None:
        """The keys that the home has used on this chain, if it only works with other people's deployments."""
        if self._index.deployed or not self._index.joined:
            return None
        names = (record.get("key") for record in self._index.on(self.chain, self._contract))
        return list(dict.fromkeys(filter(None, names))) or ["default"]

    def deploy_if_needed(self) -> Deployment:
        """The deployment for new tasks. A devnet gets one if it has none, or only one of an earlier version."""
        if self.chain.is_devnet and not (self._contract or self.calldata or self._is_up_to_date()):
            with self.home.lock("deploying"):
                if not self._is_up_to_date():  # another command may have deployed while this one waited
                    self._announce_deployment()
                    self.deploy(self.sender("governor"), {}, None)
        self.follow_successor()
        if self.deployment.version < VERSION:
            raise BadInput(
                f"the contracts at {self.deployment.manager.address} are version {self.deployment.version}, and "
                f"new tasks need version {VERSION}, so nothing was spent; {self._how_to_upgrade()}"
            )
        return self.deployment

    def token(self, address: str | None = None) -> Token:
        address = self.default_token if address is None else address
        if address is None:
            raise BadInput("this home knows no token for the deployment; pass --token ADDRESS")
        token = Token(self.chain, address)
        _ = token.decimals  # raises BadInput if the address is not a token
        return token

    def create_task(self, sponsor: Sender, offer: Offer) -> Task:
        """Fund the offer. Test USDC is minted and the kind's rules are deployed as needed."""
        deployment = self.deploy_if_needed()
        # Without the lock, another command could spend the balance or replace the allowance in between.
        with self.chain.turn(sponsor.address):
            mint_test_usdc(sponsor, offer.token, offer.bounty)
            offer.check(sponsor.address)
            self.remember_chain()
            rules = deploy_rules(self.home, sponsor, offer.kind)
            return create_task(deployment, sponsor, offer, offer.terms(rules, self.store))

    @property
    def is_home_devnet(self) -> bool:
        return self.chain.url == Devnet(self.home.path).status().url

    def _key_name(self, role: str, key: str | None) -> str:
        return key or (role if self.chain.is_devnet else "default")

    def _record(self) -> Json:
        return next(self._index.on(self.chain, self._contract), {})

    def _recorded(self) -> list[Deployment]:
        addresses = dict.fromkeys(record["manager"] for record in self._index.on(self.chain, None))
        return [Deployment.at(self.chain, address) for address in addresses]

    def _successor(self, earlier: Deployment) -> Deployment | None:
        """The deployment that the home knows to have taken over from one of an earlier version."""
        for each in self._recorded() if earlier.version < VERSION else ():
            if each.predecessor and each.predecessor.manager.address == earlier.manager.address:
                return each
        return None

    def _is_up_to_date(self) -> bool:
        if not self.has_deployment:
            return False
        self.follow_successor()
        return self.deployment.version == VERSION

    def _announce_deployment(self) -> None:
        if not self.has_deployment:
            self.say("Deploying the contracts and a test USDC.")
        elif (state := system_state(self.deployment)) is Safety.SAFE:
            self.say(f"New tasks need version {VERSION} of the contracts. Deploying it.")
        # New contracts start in SAFE, so deploying them unasked would get round whoever stopped the system.
        elif state is Safety.DANGER:
            raise Paused(f"the whole system is paused; resume it with `{self.command('safety', 'resume')}`")
        else:
            raise BadInput(f"the system is permanently shut down; `{self.command('deploy')}` makes a new one")

    def _how_to_upgrade(self) -> str:
        if successor := self._successor(self.deployment):
            return f"pass their successor instead, as --contract {successor.manager.address}"
        flags = []
        if not self.chain.is_devnet:
            for role, accounts in holders(self.deployment).items():
                flags += [f"--{role}", next(iter(accounts), "ADDRESS")]
        flags += ["--key", self.key] if self.key else []
        then = ", and then pass the new address as --contract" if self._given_contract else ""
        return f"deploy their successor with `{self.command('deploy', *flags)}`{then}"


def system_state(deployment: Deployment) -> Safety:
    return Safety(deployment.ans.read("stateOf", SYSTEM))


def refuse_zero_address(address: str) -> None:
    if address == NOBODY:
        raise BadInput("nobody holds the key of the zero address; use another address")


def open_store(home: Home, ipfs: str | None = None, gateways: Sequence[str] = ()) -> Store:
    """New evidence goes to the home, or to Kubo if there is an API address. Gateways supply missing evidence."""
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
    if rpc and chain:
        raise BadInput("--chain picks the home's own devnet, and --rpc another chain; pass one of them")
    folder = Home(home)
    url = DeploymentIndex(folder).usual_rpc(contract) if rpc is None and joined else rpc
    with ExitStack() as stack:
        store = stack.enter_context(closing(open_store(folder, ipfs, gateways)))
        borrowed = url is None and not Devnet(home).status().running
        if url is None:
            url = stack.enter_context(Devnet(home, say).running(chain))
        session = Session(folder, Chain(url), store, rpc, contract)
        session.borrows_devnet, session.say, session.password = borrowed, say, password
        yield session
