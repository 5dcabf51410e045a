import dataclasses
import json

import pytest
from click.testing import CliRunner

from tools import build
from tools.solidity import CompileError
from vagusmaker.chain import artifacts
from vagusmaker.chain.artifacts import Artifact
from vagusmaker.errors import BadInput

pytestmark = pytest.mark.slow

SMALL = Artifact("Small", [], b"\x01", b"\x02", {"owner": [1]})


def test_immutables_are_named_and_point_at_their_gaps():
    source = """
        import "solady/utils/LibBit.sol";
        contract Base { address public immutable maker = msg.sender; }
        contract Child is Base {}
    """
    artifact = build.compile_source(source, "Child")
    [offset] = artifact.immutables["maker"]
    assert artifact.runtime[offset - 1 : offset + 32] == b"\x7f" + bytes(32)  # PUSH32 0
    assert b"ipfs" not in artifact.runtime


def test_a_compile_error_shows_the_line():
    with pytest.raises(CompileError, match="uint x = missing"):
        build.compile_source("contract A { uint x = missing; }", "A")


@pytest.fixture
def run_build(tmp_path, monkeypatch):
    monkeypatch.setattr(artifacts, "FOLDER", tmp_path)

    def run(compiled):
        monkeypatch.setattr(build, "_compile_shipped", lambda: compiled)
        return CliRunner().invoke(build.main)

    return run


def test_a_build_adds_changes_and_removes_artifacts(run_build, tmp_path):
    for artifact in (SMALL, dataclasses.replace(SMALL, runtime=b"\3")):
        assert run_build([artifact]).exit_code == 0
        assert Artifact.from_file(tmp_path / "Small.json") == artifact
    assert run_build([]).exit_code == 0
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("size", "code"), [(24_576, 0), (24_577, 1)])
def test_the_size_limit(run_build, size, code):
    assert run_build([dataclasses.replace(SMALL, runtime=bytes(size))]).exit_code == code


@pytest.mark.parametrize(("text", "cause"), [(json.dumps({"format": 2}), "newer"), ("[]", "not a compiled")])
def test_an_artifact_that_cannot_be_read_is_refused(tmp_path, text, cause):
    (tmp_path / "A.json").write_text(text)
    with pytest.raises(BadInput, match=cause):
        Artifact.from_file(tmp_path / "A.json")
