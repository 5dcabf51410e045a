"""The tables that people finished with release 0.1.0 can be reviewed."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from tests.formats.conftest import old  # noqa: F401
from tests.formats.save_home import TABLE
from vagusmaker.chain.contract import Call
from vagusmaker.chain.rulings import announce_sample, read_rulings, read_samples, record_rulings
from vagusmaker.errors import BadInput
from vagusmaker.evidence.car import import_car
from vagusmaker.evidence.embedded import EmbeddedStore
from vagusmaker.history import results
from vagusmaker_runner.deployments import lineage
from vagusmaker_runner.rulings import add_rulings, rulings_contract
from vagusmaker_runner.session import connect
from vagusmaker_runner.summary import summarize

pytestmark = pytest.mark.slow


def test_the_first_need_deploys_a_successor_and_one_contract_that_serves_the_old_tasks(old):  # noqa: F811
    with (
        connect(Path("home"), None, old.contract) as pinned,
        pytest.raises(BadInput, match="vagusmaker deploy"),
    ):
        rulings_contract(pinned)
    session, other = old.session(), old.session()
    with ThreadPoolExecutor() as pool:
        contract, same = pool.map(rulings_contract, [session, other])
    assert contract.address == same.address
    assert [each.version for each in lineage(session.deployment)] == [2, 1]

    task, sponsor = session.task(TABLE), session.sender("sponsor")
    answers = {(task.id, each.step): each.answer for each in results(task) if each.status == "confirmed"}
    sample = announce_sample(contract, sponsor, session.store, [[place] for place in answers], 2)
    (right,), (wrong,) = sample.rows
    record_rulings(contract, sponsor, {right: answers[right], wrong: b"other"})
    assert read_rulings(task, session.deployment)[wrong[1]] == b"other"

    data = summarize(task, session.store, deployment=session.deployment)
    assert (data["audit_ok"], data["rulings"]["overruled"], data["samples"][0]["accuracy"]) == (True, 1, 0.5)

    old.run("task", "export-evidence", TABLE, "evidence.car")
    with closing(EmbeddedStore(Path("elsewhere"))) as store:
        import_car(store, Path("evidence.car"))
        assert read_samples(task, session.deployment, store) == [sample]


def test_a_key_that_is_no_governors_deploys_once_and_leaves_the_listing_to_one(old):  # noqa: F811
    session = old.session()
    added = add_rulings(session, "sponsor")
    assert add_rulings(session, "sponsor") == added
    session.sender("governor").send(Call(added["call"]["to"], bytes.fromhex(added["call"]["data"][2:])))
    head = old.chain.head()
    assert rulings_contract(session).address == added["rulings"]
    assert add_rulings(session, "sponsor") == added | {"call": None}
    assert old.chain.head() == head


def test_the_commands_add_the_contract_and_show_the_rulings_on_an_old_task(old):  # noqa: F811
    assert "The governor must send" in old.run("deploy", "--rulings", "--key", "sponsor").stdout
    assert old.json("deploy", "--rulings")["call"] is None
    session = old.session()
    record_rulings(rulings_contract(session), session.sender("sponsor"), {(TABLE, 0): b"other"})
    assert old.json("audit", TABLE)["rulings"]["steps"] == 1
    assert "The sponsor ruled other" in old.run("audit", TABLE, "--step", 0).stdout
