"""Hardhat as a third devnet program, for the tests only. hardhat.json beside this file is its npm lock."""

import json
from pathlib import Path

from vagusmaker_runner.devnet.programs import (
    ACCOUNTS,
    BLOCK_GAS_LIMIT,
    ETHER_EACH,
    HARDFORK,
    HOST,
    MNEMONIC,
    NODE,
    PROGRAMS,
    ChainProgram,
    install,
)


def pytest_configure():
    PROGRAMS["hardhat"] = ChainProgram(31337, _command)


def _command(data, port, chain_id, say):
    network = {
        "chainId": chain_id,
        "hardfork": HARDFORK,
        "blockGasLimit": BLOCK_GAS_LIMIT,
        "allowBlocksWithSameTimestamp": True,  # otherwise a burst of blocks runs ahead of the clock
        "accounts": {"mnemonic": MNEMONIC, "count": ACCOUNTS, "accountsBalance": str(ETHER_EACH * 10**18)},
    }
    config = data / "hardhat.config.cjs"
    config.write_text(f"module.exports = {json.dumps({'networks': {'hardhat': network}})};\n")
    program = install("hardhat", "hardhat/internal/cli/cli.js", say, Path(__file__).parent)
    # Hardhat otherwise insists on being installed in the folder that it runs in.
    anywhere = ["env", "HARDHAT_EXPERIMENTAL_ALLOW_NON_LOCAL_INSTALLATION=true"]
    flags = ["--config", config, "--hostname", HOST, "--port", port]
    return [str(word) for word in (*anywhere, NODE, program, "node", *flags)]
