"""The commands against chains that a person started, and not the home."""

import shlex

from tests.support.chains import users_chain
from vagusmaker.chain.connection import Chain


def follow(call, url, paused):
    """Gives the commands that a paused demo printed, and returns the last one's result."""
    assert paused.returncode == 3 and paused.json()["audit_ok"], paused.stderr
    Chain(url).skip(60)  # a pause lasts a minute
    for command in paused.json()["next"]:
        result = call(*shlex.split(command)[1:], "--json")
        assert result.returncode == 0, (command, result.stderr)
    return result.json()


def test_the_demo_and_its_printed_commands_work_on_a_plain_ganache(call, tmp_path):
    with users_chain("ganache") as url:
        where = ["--home", tmp_path / "home", "--rpc", url, "--json"]
        assert call("deploy", *where).returncode == 0
        done = follow(call, url, call("demo", "--disks", 2, "--voters", 3, "--fault", "split", *where))
        assert (done["status"], done["audit_ok"]) == ("completed", True)
        assert call("claim", *where).json()["claimed"] == done["bounty"]
