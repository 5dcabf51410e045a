"""How each chain program is started, so that all of them provide the same chain."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from vagusmaker_runner.devnet.install import NODE, install
from vagusmaker_runner.progress import Say

HOST = "127.0.0.1"
HARDFORK = "shanghai"
BLOCK_GAS_LIMIT = 30_000_000
MNEMONIC = "test test test test test test test test test test test junk"
ACCOUNTS = 40
ETHER_EACH = 10_000


@dataclass(frozen=True)
class ChainProgram:
    chain_id: int
    command: Callable[[Path, int, int, Say], list[str]]
    """Installs the program, and returns its command line for a data folder, a port and a chain id."""
    ticks_per_second: int | None
    """The unit of its `evm_setTime`, or None if it keeps no chain between starts."""


def _ganache(data: Path, port: int, chain_id: int, say: Say) -> list[str]:
    settings = {
        "server.host": HOST,
        "server.port": port,
        "database.dbPath": data,
        "chain.chainId": chain_id,
        "chain.networkId": chain_id,
        "chain.hardfork": HARDFORK,
        "miner.blockGasLimit": BLOCK_GAS_LIMIT,
        "wallet.mnemonic": MNEMONIC,
        "wallet.totalAccounts": ACCOUNTS,
        "wallet.defaultBalance": ETHER_EACH,
        "logging.quiet": "true",
    }
    return [str(NODE), str(install("ganache", "ganache/dist/node/cli.js", say)), *_flags(settings)]


def _anvil(data: Path, port: int, chain_id: int, say: Say) -> list[str]:
    program = install("anvil", "@foundry-rs/anvil-*/bin/anvil", say)
    settings = {
        "host": HOST,
        "port": port,
        "state": data / "state.json",
        "state-interval": 60,
        "chain-id": chain_id,
        "hardfork": HARDFORK,
        "gas-limit": BLOCK_GAS_LIMIT,
        "mnemonic": MNEMONIC,
        "accounts": ACCOUNTS,
        "balance": ETHER_EACH,
    }
    # Pruning drops old states only. --transaction-block-keeper would drop old logs, which audits need.
    switches = ["--quiet", "--no-cors", "--no-request-size-limit", "--prune-history", "256"]
    return [str(program), *switches, *_flags(settings)]


def _flags(values: dict[str, object]) -> list[str]:
    return [word for name, value in values.items() for word in (f"--{name}", str(value))]


DEFAULT = "ganache"
PROGRAMS = {
    "ganache": ChainProgram(1337, _ganache, ticks_per_second=1000),
    "anvil": ChainProgram(31337, _anvil, ticks_per_second=1),
}
