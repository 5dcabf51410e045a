"""Every home that `save_home` has saved opens whole."""

import re
import tarfile
from importlib.metadata import version

import pytest

from tests.formats.save_home import FOLDER, KEY, PASSWORD, UNFINISHED, WINDOW
from vagusmaker_agents.models.simulated import SimulatedModel
from vagusmaker_runner.session import connect

pytestmark = pytest.mark.slow

HOMES = sorted(FOLDER.glob("home-*.tar.xz"))
STALE = "if this release is not out yet, run `python -m tests.formats.save_home`"


def test_this_release_has_a_small_home_that_names_no_folder():
    path = FOLDER / f"home-{version('vagusmaker')}.tar.xz"
    assert path.stat().st_size < 400_000
    with tarfile.open(path) as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            assert not re.search(rb"/(tmp|home|Users|var|work)/", archive.extractfile(member).read()), (
                member.name
            )


@pytest.mark.parametrize("path", HOMES, ids=lambda path: path.name)
def test_it_audits_goes_on_and_pays(call, monkeypatch, tmp_path, path):
    with tarfile.open(path) as archive:
        archive.extractall(tmp_path, filter="data")
    asked, sample = set(), SimulatedModel.sample

    def noting(model, question, prompt, seed):
        asked.add(question.step)
        return sample(model, question, prompt, seed)

    def command(*words):
        result = call(*words, "--home", tmp_path / "home", "--json")
        assert result.returncode == 0, f"{result.stderr}; {STALE}"
        return result.json()

    monkeypatch.setattr(SimulatedModel, "sample", noting)
    monkeypatch.setenv("VAGUSMAKER_PASSWORD", PASSWORD)
    with connect(tmp_path / "home", None) as session:
        finished = command("audit", 1)
        assert (finished["status"], finished["steps"]) == ("completed", 7)
        assert {check["status"] for check in finished["checks"].values()} == {"passed"}

        # However new the home is, it has lain for long enough that its capabilities have lapsed.
        session.chain.skip(86_400)
        resumed = command("demo", *UNFINISHED.flags())
        assert (resumed["task"], resumed["steps"], resumed["red_flags"]) == (2, 15, 0)
        assert asked == set(range(2 * WINDOW, 15))

        voter = session.account("voter0").address
        earned = sum(
            each["pay"] for task in (finished, resumed) for each in task["voters"] if each["address"] == voter
        )
        assert command("claim", "--key", KEY)["claimed"] == earned == session.token().balance(voter) > 0
