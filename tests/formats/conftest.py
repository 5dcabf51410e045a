import json
import tarfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.formats.save_home import FOLDER, PASSWORD
from tests.support.command import invoke
from vagusmaker_runner.session import connect

ARCHIVE = FOLDER / "home-0.1.0.tar.xz"


class SavedHome:
    """Release 0.1.0's home, unpacked in the current folder, with its devnet running."""

    def __init__(self, stack):
        with tarfile.open(ARCHIVE) as archive:
            archive.extractall(filter="data")
        self._stack = stack
        self.printed = json.loads(Path("printed.json").read_text())
        self.contract = self.printed["list"]["contract"]
        self.chain = self.session().chain

    def session(self):
        return self._stack.enter_context(connect(Path("home"), None))

    def run(self, *words, code=0):
        result = invoke(*words, "--home", "home")
        assert result.returncode == code, result.stderr
        return result

    def json(self, *words, code=0):
        return json.loads(self.run(*words, "--json", code=code).stdout.replace(f"{Path.cwd()}/", ""))


@pytest.fixture
def old(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("VAGUSMAKER_PASSWORD", PASSWORD)
    with ExitStack() as stack:
        yield SavedHome(stack)
