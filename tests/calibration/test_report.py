"""`task report`, on tasks that real nodes ran on a real chain with scripted models."""

import json
from contextlib import closing

import pytest
from click.testing import CliRunner

from tests.audit import world as scenes
from tests.support.chains import private_chain
from vagusmaker.errors import BadInput
from vagusmaker.evidence.embedded import EmbeddedStore
from vagusmaker.kinds.hanoi import Hanoi
from vagusmaker.kinds.rows import Rows
from vagusmaker_agents.calibration.cases import read_gold
from vagusmaker_cli.commands.task import report as report_command
from vagusmaker_runner.calibration.report import DESIGN, DISAGREEMENT, VERIFICATION, FailureReport


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """On a chain of its own, since it moves the clock."""
    with private_chain("anvil") as url:
        world = scenes.World(url, tmp_path_factory.mktemp("report"))
        with closing(world.store):
            yield world


def report(world, task, *words):
    where = ["--home", world.folder, "--rpc", world.url, "--contract", world.parts.manager.address]
    arguments = map(str, [task.id, *where, *words])
    return CliRunner().invoke(report_command, list(arguments), catch_exceptions=False).stdout


def causes(world, task, *words):
    failures = json.loads(report(world, task, "--json", *words))["failures"]
    return {
        (heading, group["failure"], group["cause"]): (group["count"], group["steps"])
        for heading, groups in failures.items()
        for group in groups
    }


def test_failures_are_grouped_by_cause_under_three_headings(world, tmp_path):
    hanoi = Hanoi(3)
    task = world.create(hanoi, world.voters[:5])
    script = scenes.moves(hanoi, wrong=[(0, 3), (4, 0), (4, 1)], garbled=[(1, 2)], illegal=[(2, 4)])
    world.window(task, script)
    world.chain.skip(task.terms.stall_time)
    world.post_reading(scenes.SYSTEM, 0)
    world.window(task, script)
    # Waiting for a person is no stall.
    world.chain.skip(task.terms.stall_time)

    assert causes(world, task) == {
        (DESIGN, "discard", "malformed"): (4, [1]),
        (DESIGN, "abstention", "every try was discarded"): (1, [1]),
        (DISAGREEMENT, "dissent", "voted against the confirmed answer"): (1, [0]),
        (DISAGREEMENT, "stall", "nothing settled within the stall time"): (1, [3]),
        (DISAGREEMENT, "split", "rival answers"): (1, [4]),
        (VERIFICATION, "red flag", "signed an illegal answer"): (1, [2]),
    }
    assert f"4 from {world.voters[2].address} (scripted)" in report(world, task)
    without_evidence = FailureReport(task, EmbeddedStore(tmp_path)).groups
    assert {"evidence", "dissent"} <= {cause.failure for cause in without_evidence}


def test_an_undecided_row_is_a_split_and_a_vote_left_out_is_an_absence(world):
    found = causes(world, scenes.rows(world))
    assert {key[1]: steps for key, (_, steps) in found.items()} == {"split": [1], "absence": [2]}


def test_exported_gold_counts_skipped_rows(world, tmp_path, monkeypatch):
    (source := tmp_path / "input.csv").write_text(
        "id,key,text\n0,gap,\n" + "".join(f"0,r{n},row {n}\n" for n in range(4))
    )

    def rows(count, **settings):
        return Rows.from_settings(
            {"input": source.name, "pattern": "say (.+)"} | settings, tmp_path, world.store
        )

    monkeypatch.setattr(world, "rows", rows)
    task, gold = scenes.direct(world), tmp_path / "gold.csv"
    for words, name in [((), "row 3,"), (("--input", source, "--id-column", "key"), "r1,")]:
        report(world, task, "--gold", gold, "--force", *words)
        assert gold.read_text().splitlines()[1].startswith(name)


def test_resolved_steps_export_as_gold_that_reads_back(world, tmp_path):
    task, gold = scenes.direct(world), tmp_path / "gold.csv"
    assert causes(world, task, "--gold", gold)[DESIGN, "discard", "malformed"] == (2, [1])
    kind = world.kinds[task.id]
    (case,) = read_gold(gold, kind, 1)
    assert (kind.prompt(case.question), case.right) == (f"{scenes.LONG} row 1", scenes.LONG.upper().encode())

    with pytest.raises(BadInput, match="exists"):
        report(world, task, "--gold", gold)
    (source := tmp_path / "input.csv").write_text("id,text\n" + "".join(f"r{n},row {n}\n" for n in range(4)))
    assert "gold.old-1.csv" in report(world, task, "--gold", gold, "--input", source, "--force")
    assert gold.read_text().splitlines()[1].startswith("r1,")
