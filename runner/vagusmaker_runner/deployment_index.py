"""The deployments that a home has made or worked with, so that commands find them without flags."""

from collections.abc import Iterator

from vagusmaker.chain.connection import Chain
from vagusmaker.errors import BadInput
from vagusmaker_runner import Json
from vagusmaker_runner.devnet import Devnet
from vagusmaker_runner.home import Home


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

    def add_deployed(self, chain_id: int, manager: str, token: str | None, elsewhere: bool) -> None:
        record = {"chain_id": chain_id, "manager": manager, "token": token}
        self._home.append_json("deployments", record | ({"elsewhere": True} if elsewhere else {}))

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
