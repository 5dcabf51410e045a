"""Saves a small home in this release's formats: `python -m tests.formats.save_home`.

Run it when the contracts or a format change before a release. A home that a release has shipped with is never
saved again: later releases must open it as it is.
"""

import tarfile
import tempfile
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from unittest.mock import patch

from vagusmaker.keys import Keystore, dev_account
from vagusmaker_agents.node import Node
from vagusmaker_agents.relay.relay import Relay
from vagusmaker_cli.demo.scenario import Scenario
from vagusmaker_cli.demo.solve import solve
from vagusmaker_runner.session import DEV_ROLES, connect

FOLDER = Path(__file__).parent
FINISHED = Scenario(disks=3, voters=3)
UNFINISHED = Scenario(disks=4, voters=3)
# The unfinished task has settled one window of this many steps, and has a second in its journals.
WINDOW = 5
# It holds the first voter's development key, which everyone knows.
KEY, PASSWORD = "saved", "no secret"


class Crash(Exception):
    pass


def fill(home):
    settle_window, sign = Relay.settle_window, Node.sign

    async def short_window(relay, view):
        return await settle_window(relay, replace(view, max_steps=WINDOW))

    async def sign_the_first(node, window, seat):
        if window.first_step:
            raise Crash
        return await sign(node, window, seat)

    with connect(home, None, chain="anvil") as session:
        Keystore(session.home.keys).add(KEY, dev_account(DEV_ROLES["voter0"]).key, PASSWORD)
        solve(session, FINISHED, None, print)
        with patch.object(Relay, "settle_window", short_window), patch.object(Node, "sign", sign_the_first):
            try:
                solve(session, UNFINISHED, None, print)
            except Crash:
                return
    raise AssertionError("the second task was meant to stay unfinished")


def anonymous(member):
    if member.name.endswith(("lock", ".log")):
        return None
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def main():
    with tempfile.TemporaryDirectory() as home:
        fill(Path(home))
        with tarfile.open(FOLDER / f"home-{version('vagusmaker')}.tar.xz", "w:xz") as archive:
            archive.add(home, "home", filter=anonymous)


if __name__ == "__main__":
    main()
