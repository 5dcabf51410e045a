"""Compile Solidity into artifacts, with the settings in brownie-config.yaml."""

from dataclasses import dataclass
from typing import Any

import solcx
import yaml
from solcx.exceptions import SolcError

from tools.node import ROOT, prepare
from vagusmaker.chain.artifacts import Artifact
from vagusmaker.errors import VagusError

CONFIG = ROOT / "brownie-config.yaml"
CODE = ["evm.bytecode.object", "evm.deployedBytecode.object", "evm.deployedBytecode.immutableReferences"]


class CompileError(VagusError):
    """The message is the compiler's own report."""


@dataclass(frozen=True)
class Compilation:
    artifacts: dict[str, Artifact]
    """Everything compiled, by name. Only contracts in the given sources have code."""
    deployable: list[str]
    warnings: list[str]


def compile_sources(sources: dict[str, str]) -> Compilation:
    """Compile texts, keyed by their paths from the checkout's root."""
    output = _run_solc(sources)
    contracts = [
        (path, node)
        for path, source in output["sources"].items()
        for node in source["ast"]["nodes"]
        if node["nodeType"] == "ContractDefinition"
    ]
    names = {str(member["id"]): member.get("name") for _, node in contracts for member in node["nodes"]}
    artifacts = {
        node["name"]: _artifact(node["name"], output["contracts"][path][node["name"]], names)
        for path, node in sorted(contracts, key=lambda pair: pair[0] in sources)  # ours win a name clash
    }
    deployable = [
        node["name"]
        for path, node in contracts
        if path in sources and node["contractKind"] == "contract" and not node["abstract"]
    ]
    warnings = [
        warning["formattedMessage"]
        for warning in output.get("errors", [])
        if not warning.get("sourceLocation", {}).get("file", "").startswith("node_modules/")
    ]
    return Compilation(artifacts, sorted(deployable), warnings)


def _run_solc(sources: dict[str, str]) -> Any:
    prepare()
    compiler = yaml.safe_load(CONFIG.read_bytes())["compiler"]
    solc = compiler["solc"]
    request = {
        "language": "Solidity",
        "sources": {path: {"content": text} for path, text in sources.items()},
        "settings": {
            "evmVersion": compiler["evm_version"],
            **{key: solc[key] for key in ("viaIR", "optimizer", "remappings")},
            "outputSelection": {"*": {"": ["ast"], "*": ["abi"]}} | {path: {"*": CODE} for path in sources},
        },
    }
    try:
        return solcx.compile_standard(request, solc_version=solc["version"])
    except SolcError as error:
        raise CompileError(error.message if error.error_dict else error.stderr_data) from error


def _artifact(name: str, compiled: dict[str, Any], names: dict[str, str]) -> Artifact:
    evm = compiled.get("evm", {})
    runtime = evm.get("deployedBytecode", {})
    immutables: dict[str, list[int]] = {}
    for variable, places in runtime.get("immutableReferences", {}).items():
        immutables.setdefault(names[variable], []).extend(place["start"] for place in places)
    return Artifact(
        name=name,
        abi=compiled["abi"],
        bytecode=bytes.fromhex(evm.get("bytecode", {}).get("object", "")),
        runtime=bytes.fromhex(runtime.get("object", "")),
        immutables=dict(sorted(immutables.items())),
    )
