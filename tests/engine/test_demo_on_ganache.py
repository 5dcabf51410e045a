"""The real command, with the Ganache that it starts itself."""

import re
import signal
import subprocess
import time
from contextlib import contextmanager

import psutil
import pytest

from tests.support.command import cli, command_line
from vagusmaker.chain.connection import Chain
from vagusmaker.chain.deployment import Deployment
from vagusmaker.chain.task import Task
from vagusmaker.evidence.bundles import get_bundle
from vagusmaker.evidence.embedded import EmbeddedStore
from vagusmaker_runner.devnet import Devnet
from vagusmaker_runner.home import Home

LONG = ("demo", "--disks", 13, "--voters", 1, "--error-rate", 0, "--lead", 1, "--json")


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    yield home
    Devnet(home).down()


def test_the_default(home):
    result = cli("demo", home=home, timeout=900)
    said, summary = result.stderr, result.stdout
    assert result.returncode == 0, said
    assert "8 disks, 255 steps, a bounty of 8,000 USDC" in said
    assert re.search(r"7 simulated voters err 20% .* 9.09% after discarding .* k 4,", said)
    assert re.search(r"255/255 steps .* steps/s .* left +VTI \d+", said.replace("\n", " "))

    for shown in (
        r": completed\n",
        r"Steps +255 of 255, 0 wrong",
        r"Votes +[\d,]+ by simulated voters, [1-9][\d,]* dissenting, 0 red-flagged",
        r"Discarded +[\d,]+ replies \([\d,]+ illegal\)",
        r"Gas +[\d,]+, [\d,]+ a step",
        r"Audit at block \d+: passed\n",
        r"The voters were simulated",
        r"Try next:\n  vagusmaker audit 1 ",
    ):
        assert re.search(shown, summary), (shown, summary)
    voters = re.findall(r"^(0x\w{40}) +simulated +[\d,]+ +\d+ +([\d,.]+) USDC +(\d+)$", summary, re.MULTILINE)
    assert len(voters) == 7
    assert all(float(pay.replace(",", "")) > 1_000 and int(reputation) > 500 for _, pay, reputation in voters)

    store = EmbeddedStore(Home(home).evidence)
    bundle = get_bundle(store, re.search(r"Proof CID +(\w+)", summary)[1])
    store.close()
    assert bundle.voter == voters[0][0] and {sample[0] for sample in bundle.samples} == set(range(255))
    status = Devnet(home).status()
    assert (status.chain, status.running) == ("ganache", False)
    assert any((home / "devnet" / "chain").iterdir())


@contextmanager
def mid_run(home):
    """Starts the long demo, and waits for it to settle a window. Gives its process, Ganache's, and its first step."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command_line(*LONG, home=home), text=True, **pipes) as command:
        try:
            found = next(
                filter(None, (re.search(r"[Tt]ask (\d+)(?: from step ([\d,]+))?", x) for x in command.stderr))
            )
            first, status = int((found[2] or "0").replace(",", "")), Devnet(home).status()
            [record] = Home(home).read_json("deployments")
            task = Task(Deployment.at(Chain(status.url), record["manager"]), int(found[1]))
            while task.deployment.manager.read("getTask", task.id).progress.step == first:
                assert command.poll() is None
                time.sleep(0.2)
            yield command, psutil.Process(status.pid), first
        finally:
            command.terminate()


def test_the_same_command_goes_on_after_ctrl_c_and_after_ganache_is_killed(home):
    with mid_run(home) as (command, ganache, _):
        command.send_signal(signal.SIGINT)
        said = command.stderr.read()
        assert command.wait() == 1 and not ganache.is_running()
        assert "interrupted; run the same command again" in said and "Traceback" not in said

    with mid_run(home) as (command, ganache, second_start):
        ganache.kill()
        said = command.stderr.read()
        assert command.wait() == 1
        assert "the devnet has stopped; run the same command again" in said and "Traceback" not in said

    result = cli(*LONG, home=home, timeout=900)
    report = result.json()
    third_start = int(re.search(r"from step ([\d,]+)", result.stderr)[1].replace(",", ""))
    assert 0 < second_start < third_start
    assert (result.returncode, report["steps"], report["wrong_steps"]) == (0, 8_191, 0)
    assert (report["votes"], report["red_flags"], report["audit_ok"]) == (8_191, 0, True)
