import errno
import os

import pytest

from vagusmaker.errors import BadInput
from vagusmaker_runner.home import Home


def test_the_first_write_makes_an_owner_only_folder(tmp_path):
    home = Home(tmp_path / "a" / "home")
    assert home.read_json("note") is None
    assert not any(tmp_path.iterdir())
    home.write_json("note", {"big": 2**200})
    assert Home(home.path).read_json("note") == {"big": 2**200}
    assert home.read_json("home") == {"format": 1}
    assert all(path.stat().st_mode & 0o077 == 0 for path in [home.path, *home.path.iterdir()])


def test_a_folder_with_other_files_keeps_its_permissions(tmp_path):
    (tmp_path / "theirs").touch()
    tmp_path.chmod(0o755)
    Home(tmp_path).create()
    assert tmp_path.stat().st_mode & 0o777 == 0o755
    assert Home(tmp_path).keys.stat().st_mode & 0o777 == 0o700


def test_a_full_disk_keeps_the_old_value(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    home = Home(tmp_path)
    home.write_json("note", 1)
    before = set(tmp_path.iterdir())
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError):
        home.write_json("note", 2)
    assert (home.read_json("note"), set(tmp_path.iterdir())) == (1, before)


@pytest.mark.parametrize(
    ("marker", "cause"),
    [(b'{"format": 2}', "newer"), (b"[]", "not written by VagusMaker"), (b"{\xff", "damaged")],
)
def test_a_home_that_cannot_be_read_is_refused(tmp_path, marker, cause):
    (tmp_path / "home.json").write_bytes(marker)
    with pytest.raises(BadInput, match=cause):
        Home(tmp_path)
