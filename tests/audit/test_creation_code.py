"""The code that a deployment leaves behind is not enough: its constructor could have written anything."""

from dataclasses import replace

from vagusmaker.audit.findings import Check
from vagusmaker.audit.snapshot import check_bytecode
from vagusmaker.chain import deployment
from vagusmaker.chain.artifacts import load_artifact
from vagusmaker.chain.connection import Chain
from vagusmaker.chain.sender import Sender
from vagusmaker.keys import dev_account


class Failures(list):
    def fail(self, check, detail):
        self.append((check, detail))


def with_other_creation_code(name):
    artifact = load_artifact(name)
    if name != "MicroTaskManager":
        return artifact
    # The byte between the constructor and the runtime never runs, so the contract comes out the same.
    place = artifact.bytecode.index(artifact.runtime) - 1
    return replace(artifact, bytecode=artifact.bytecode[:place] + b"\0" + artifact.bytecode[place + 1 :])


def test_a_manager_made_by_other_creation_code_fails(anvil_url, monkeypatch):
    sender = Sender(Chain(anvil_url), dev_account(0))
    honest = deployment.deploy(sender, *[sender.address] * 3)
    with monkeypatch.context() as patch:
        patch.setattr(deployment, "load_artifact", with_other_creation_code)
        address = deployment.deploy(sender, *[sender.address] * 3).manager.address

    failures = Failures()
    check_bytecode(honest, failures)
    assert not failures
    check_bytecode(deployment.Deployment.at(sender.chain, address), failures)
    [(check, detail)] = failures
    assert check is Check.BYTECODE
    assert "does not create the manager" in detail
