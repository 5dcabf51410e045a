"""Whether a deployment is this release's code, with its contracts linked only to each other."""

from vagusmaker.audit.findings import Check, Findings
from vagusmaker.chain.contract import Contract
from vagusmaker.chain.deployment import PARTS, Deployment
from vagusmaker.protocol.answers import WORD, keccak

_NAME, _VERSION = b"VagusMaker", b"1"


def check_bytecode(deployment: Deployment, findings: Findings) -> None:
    immutables = _immutables(deployment)
    for contract in deployment.contracts:
        if fault := _difference(contract, immutables):
            findings.fail(Check.BYTECODE, f"the {contract.artifact.name} at {contract.address} {fault}")
    if not _has_known_creation_code(deployment.manager, deployment.first_block):
        findings.fail(
            Check.BYTECODE,
            f"block {deployment.first_block} does not create the manager contract from this release's code",
        )


def _has_known_creation_code(manager: Contract, block: int) -> bool:
    """Other creation code could leave the same contract behind, with a claim on the escrow already in its storage."""
    chain, creation = manager.chain, "0x" + manager.artifact.bytecode.hex()
    for transaction in chain.block(block, in_full=True)["transactions"] if block <= chain.head() else ():
        if not transaction.get("to") and transaction["input"].startswith(creation):
            receipt = chain.receipt(transaction["hash"]) or {}
            if (receipt.get("contractAddress") or "").lower() == manager.address.lower():
                return True
    return False


def _difference(contract: Contract, immutables: dict[str, bytes]) -> str | None:
    code, artifact = contract.chain.code(contract.address), contract.artifact
    filled = bytearray(artifact.runtime)
    for offsets in artifact.immutables.values():
        for offset in offsets:
            filled[offset : offset + WORD] = code[offset : offset + WORD]
    if code != filled:
        return "is not this release's code"
    for name, offsets in artifact.immutables.items():
        if any(code[offset : offset + WORD] != immutables[name] for offset in offsets):
            return f"was deployed with the wrong value for {name}"
    return None


def _immutables(deployment: Deployment) -> dict[str, bytes]:
    """The value of each immutable variable, by its name in the source."""
    wiring = {part.upper(): int(getattr(deployment, part).address, 16).to_bytes(WORD) for part in PARTS}
    # The rest are those of OpenZeppelin's EIP712.
    return wiring | {
        "_cachedChainId": deployment.chain.chain_id.to_bytes(WORD),
        "_cachedDomainSeparator": deployment.domain,
        "_cachedThis": wiring["VOTER"],
        "_hashedName": keccak(_NAME),
        "_hashedVersion": keccak(_VERSION),
        "_name": _short_string(_NAME),
        "_version": _short_string(_VERSION),
    }


def _short_string(text: bytes) -> bytes:
    return text.ljust(WORD - 1, b"\0") + bytes([len(text)])
