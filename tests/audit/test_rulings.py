"""Rulings and samples, from recording them to their audit. Listings last, so these have a deployment of their own."""

from contextlib import closing

import pytest

from tests.audit.faults import alter, drop
from tests.audit.world import HOSTILE, LONG, World, direct
from tests.support.chains import private_chain
from tests.support.proxy import FaultyProxy
from vagusmaker.audit.step import explain_step
from vagusmaker.chain import rulings as client
from vagusmaker.chain.artifacts import load_artifact
from vagusmaker.chain.contract import Call, Contract
from vagusmaker.chain.deployment import NOBODY
from vagusmaker.chain.errors import ChainUnavailable, Reverted
from vagusmaker.chain.events import PeripherySet, WindowSubmitted
from vagusmaker.chain.logs import LogCursor
from vagusmaker.chain.rulings import (
    LABEL,
    LogsDiffer,
    announce_sample,
    measure,
    population_digest,
    read_rulings,
    read_samples,
    record_rulings,
)
from vagusmaker.errors import BadInput
from vagusmaker.evidence.embedded import EmbeddedStore
from vagusmaker.evidence.populations import Population
from vagusmaker.evidence.store import to_digest
from vagusmaker.protocol.sampling import interval
from vagusmaker_cli.render.audit import step_text, summary_text
from vagusmaker_runner.summary import summarize

UNDECIDED = 1


class Review(World):
    def list_new(self):
        self.contract = self.governor.deploy(load_artifact("Rulings"), self.parts.manager.address)
        self.list(self.contract.address)

    def list(self, address):
        self.governor.send(self.parts.manager.call("setPeriphery", LABEL, address))

    def table(self):
        """Six steps. All but one confirm "yes"."""
        task = self.create(self.rows(6, prompt="{text}"), self.voters[:3])
        self.window(task, lambda question, seat: f"say {seat}" if question.step == UNDECIDED else "say yes")
        return task

    def rule(self, rulings):
        record_rulings(self.contract, self.sponsor, rulings)

    def announce(self, population, size):
        return announce_sample(self.contract, self.sponsor, self.store, population, size)

    def announce_only(self, population, size=1):
        """With no checks, and no block after it."""
        blocks = population.blocks()
        self.store.put(blocks)
        terms = (population.tasks, to_digest(blocks[-1][0]), len(population), size)
        self.sponsor.send(self.contract.call("announce", *terms))

    def audit(self, task, store=None):
        data = summarize(task, store or self.store)
        return data, summary_text(task, data)


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    with private_chain("anvil") as url:
        review = Review(url, tmp_path_factory.mktemp("rulings"))
        with closing(review.store):
            review.first, review.second = review.table(), review.table()
            # Each row has a field in each task.
            review.population = [[(1, step), (2, step)] for step in range(6) if step != UNDECIDED]
            yield review


@pytest.fixture
def review(prepared):
    snapshot = prepared.chain.request("evm_snapshot")
    prepared.list_new()
    yield prepared
    prepared.chain.request("evm_revert", [snapshot])


def agreeing(sample):
    return {place: b"yes" for row in sample.rows for place in row}


def test_a_task_without_any_has_none(prepared):
    assert read_rulings(prepared.first, prepared.parts) == {}
    data, text = prepared.audit(prepared.first)
    assert (data["rulings"], data["samples"]) == (
        {"steps": 0, "overruled": 0, "changed": 0, "unread": []},
        [],
    )
    assert "Rulings" not in text


def test_the_latest_ruling_stands_and_the_audit_shows_them_all(review):
    review.rule({(1, 0): b"yes", (1, UNDECIDED): b"a", (1, 2): LONG.encode(), (2, 0): b"no"})
    review.rule({(1, UNDECIDED): HOSTILE.encode()})
    assert read_rulings(review.first, review.parts) == {0: b"yes", 1: HOSTILE.encode(), 2: LONG.encode()}
    assert read_rulings(review.second, review.parts) == {0: b"no"}

    data, text = review.audit(review.first)
    assert data["audit_ok"]
    assert (data["undecided"], data["resolved"]) == (1, 0)
    assert "3 by the sponsor, 1 against a confirmed answer, 1 changed afterwards" in text
    detail = explain_step(review.first, review.store, UNDECIDED)
    assert (detail.status, [each["answer"] for each in detail.rulings]) == ("undecided", ["a", HOSTILE])
    assert step_text(detail).count("later replaced") == 1
    assert "\x1b" not in step_text(detail)


def test_recording_again_sends_only_what_is_missing(review, monkeypatch):
    monkeypatch.setattr(client, "MAX_CALL_BYTES", 2 * 192)
    rulings, sent = {(1, step): b"x" for step in range(6)}, review.sponsor.settled_nonce()
    review.rule({(1, 0): b"x", (1, 1): b"x"})
    review.rule(rulings)
    review.rule(rulings)
    assert review.sponsor.settled_nonce() == sent + 3
    assert review.contract.read("loggedOf", 1).rulings == 6


def test_a_batch_is_cut_to_the_gas_that_the_chain_allows(review):
    rulings = {(task, step): bytes([65 + step]) * 4096 for task in (1, 2) for step in range(6)}
    limit = review.chain.block()["gasLimit"]
    review.chain.request("evm_setBlockGasLimit", [hex(1_200_000)])
    review.chain.request("evm_mine")
    review.sponsor._market, sent = None, review.sponsor.settled_nonce()
    try:
        review.rule(rulings)
    finally:
        review.chain.request("evm_setBlockGasLimit", [limit])
    assert review.sponsor.settled_nonce() == sent + 2
    assert len(read_rulings(review.second, review.parts)) == 6


@pytest.mark.parametrize(
    ("place", "answer", "error"),
    [((2, 6), b"x", Reverted), ((2, 0), b"", BadInput), ((9, 0), b"x", BadInput)],
)
def test_one_bad_ruling_stops_them_all(review, monkeypatch, place, answer, error):
    monkeypatch.setattr(client, "MAX_CALL_BYTES", 192)
    sent = review.sponsor.settled_nonce()
    with pytest.raises(error):
        review.rule({(1, 0): b"x", place: answer})
    assert review.sponsor.settled_nonce() == sent


def test_another_key_is_told_whose_is_needed(review):
    with pytest.raises(BadInput, match=f"only {review.sponsor.address}, which paid for task 1"):
        record_rulings(review.contract, review.governor, {(1, 0): b"x"})


def test_a_sample_gives_its_accuracy_once_every_row_is_answered(review):
    sample = review.announce(review.population * 2, 4)
    assert (sample.tasks, sample.size, sample.population, len(set(sample.rows))) == ((1, 2), 4, 5, 4)
    assert sample.digest == population_digest(review.population[::-1])
    assert read_samples(review.second, review.parts, review.store) == [sample]

    rulings = agreeing(sample) | {sample.rows[0][1]: b"no"}
    last = rulings.popitem()
    review.rule(rulings)
    assert measure(sample, lambda _: b"yes", rulings.get) is None
    data, text = review.audit(review.first)
    assert (data["samples"][0]["accuracy"], data["audit_ok"]) == (None, True)
    assert "1 of the drawn rows are not answered" in text

    review.rule(dict([last]))
    assert measure(sample, lambda _: b"yes", (rulings | dict([last])).get) == (4, 3, 0.75, interval(3, 1))
    data, text = review.audit(review.first)
    [shown] = data["samples"]
    assert (shown["accuracy"], shown["ruled_before"], shown["changed"]) == (0.75, 0, 0)
    assert "3 of 4 are right: 75.0%, with a 95% interval of 19.4% to 99.4%" in text
    assert "from 10 of the 10 confirmed steps" in text


def test_the_audit_shows_what_flatters_a_figure(review):
    review.announce(review.population, 5)
    review.rule({(1, 0): b"no"})
    chosen = review.announce(review.population[:2], 9)
    review.rule(agreeing(chosen))
    data, text = review.audit(review.second)
    abandoned, flattering = data["samples"]
    assert (abandoned["unanswered"], abandoned["accuracy"]) == (3, None)
    assert (flattering["size"], flattering["accuracy"], flattering["first_accuracy"]) == (2, 1, 0.5)
    assert "from 4 of the 10 confirmed steps" in text
    assert "1 of the drawn rows had a ruling before the draw" in text
    assert "changed its ruling on 1 of the drawn rows. The first rulings gave 50.0%" in text


def test_an_announcement_that_waits_for_its_block_is_finished_and_not_repeated(review):
    review.announce_only(Population.of(review.population), 2)
    assert "has not come yet" in review.audit(review.first)[1]
    assert review.announce(review.population, 2).number == 1
    assert review.announce(review.population, 2).number == 2


@pytest.mark.parametrize("step", [UNDECIDED, 6])
def test_a_population_with_a_step_that_was_not_confirmed_fails(review, step):
    review.rule(agreeing(review.announce([[(1, 0)], [(2, 0)]], 2)))
    review.announce([[(1, 0)], [(2, step)]], 1)
    data, _ = review.audit(review.first)
    assert (data["audit_ok"], data["checks"]["evidence"]["status"]) == (False, "failed")
    assert f"step {step} of task 2" in data["checks"]["evidence"]["detail"]
    assert [each["accuracy"] for each in data["samples"]] == [1, None]


def test_a_population_with_a_step_twice_fails(review):
    honest = Population.of(review.population)
    review.announce_only(Population(honest.tasks, honest.codes[[0, 1, 1]]))
    assert "a step twice" in review.audit(review.first)[0]["checks"]["evidence"]["detail"]


def test_a_step_that_was_resolved_is_not_a_confirmed_one(review):
    task = direct(review)
    review.announce([[(task.id, 0)]], 1)
    review.announce([[(task.id, 1)]], 1)
    voted, resolved = review.audit(task)[0]["samples"]
    assert (voted["problem"], voted["confirmed_steps"]) == (None, 1)
    assert "had not confirmed" in resolved["problem"]


def test_a_step_that_confirmed_after_the_announcement_does_not_count(review):
    task = review.create(review.rows(2, prompt="{text}"), review.voters[:3])
    review.announce([[(task.id, 0)]], 1)
    review.window(task, lambda question, seat: "say yes")
    data, _ = review.audit(task)
    assert (data["checks"]["logs"]["status"], data["checks"]["evidence"]["status"]) == ("passed", "failed")


def test_a_sample_whose_population_is_withheld_stays_visible(review, tmp_path):
    review.announce(review.population, 2)
    with closing(EmbeddedStore(tmp_path)) as empty:
        data, text = review.audit(review.first, empty)
        [sample] = read_samples(review.first, review.parts, empty)
    assert data["audit_ok"]
    assert "It gives no accuracy: its population is unavailable" in text
    assert measure(sample, lambda _: b"yes", lambda _: b"yes") is None


def test_a_new_listing_hides_nothing(review):
    review.rule({(1, 0): b"a", (1, 2): b"b"})
    review.announce(review.population, 1)
    review.list(NOBODY)
    review.list_new()
    review.rule({(1, 0): b"a", (1, 2): b"c"})
    assert review.contract.read("loggedOf", 1).rulings == 1
    review.list(review.usdc.address)
    assert read_rulings(review.first, review.parts) == {0: b"a", 2: b"c"}
    data, text = review.audit(review.first)
    assert (len(data["samples"]), data["rulings"]["unread"]) == (1, [review.usdc.address])
    assert f"not read from {review.usdc.address}" in text


def test_the_right_code_from_another_constructor_or_for_another_manager_is_not_read(review):
    artifact, runtime = load_artifact("Rulings"), review.chain.code(review.contract.address)
    copy = review.governor.address_at(review.governor.settled_nonce())
    # Stores the block's number as the real constructor does, and returns the bytes after its own thirteen.
    loader = bytes.fromhex("435f5561") + len(runtime).to_bytes(2) + bytes.fromhex("80600d5f395ff3")
    review.governor.send(Call(None, loader + runtime))
    assert review.chain.code(copy) == runtime
    assert Contract(review.chain, artifact, copy).read("deployedBlock") == review.chain.head()
    elsewhere = review.governor.deploy(artifact, review.usdc.address).address
    for address in (elsewhere, copy):
        review.list(address)
    review.sponsor.send(Contract(review.chain, artifact, copy).call("rule", [(1, 0, b"x")]))
    assert review.audit(review.first)[0]["rulings"] == {
        "steps": 0,
        "overruled": 0,
        "changed": 0,
        "unread": [elsewhere, copy],
    }


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("Ruled", None),
        ("Ruled", {"answer": b"yes"}),
        ("TaskSampled", None),
        ("SampleAnnounced", None),
        ("SampleAnnounced", {"size": 1}),
    ],
)
def test_an_endpoint_cannot_leave_out_or_alter_a_log(review, name, changes):
    review.announce(review.population, 2)
    review.rule({(1, 0): b"no"})
    event = next(LogCursor(review.chain, [review.contract], 0, names=[name]).poll())
    with FaultyProxy(review.url) as proxy:
        alter(proxy, event, **changes) if changes else drop(proxy, event)
        task = review.seen_through(proxy.url, review.first)
        with pytest.raises(LogsDiffer, match="1 rulings and 1 samples of task 1"):
            read_rulings(task, task.deployment)
        data, _ = review.audit(task)
    assert (data["checks"]["logs"]["status"], data["rulings"]) == ("failed", None)


def test_an_endpoint_cannot_hide_the_listing_in_force_or_the_votes_of_another_task(review):
    review.announce(review.population, 2)
    with FaultyProxy(review.url) as proxy:
        drop(proxy, *review.parts.events_of(PeripherySet), *review.second.events_of(WindowSubmitted))
        data, _ = review.audit(review.seen_through(proxy.url, review.first))
    assert "the logs of task 2 do not give the root" in data["checks"]["logs"]["detail"]


def test_it_works_on_ganache(ganache_url, tmp_path):
    review = Review(ganache_url, tmp_path)
    with closing(review.store):
        task = review.table()
        review.list_new()
        review.rule(agreeing(review.announce([[(1, 0)], [(1, 2)]], 1)))
        assert review.audit(task)[0]["samples"][0]["accuracy"] == 1


def test_off_a_devnet_the_draw_waits_for_a_block(review, monkeypatch):
    review.announce_only(Population.of(review.population), 2)
    monkeypatch.setattr(review.chain, "is_devnet", False)
    monkeypatch.setattr(review.sponsor, "patience", 0)
    with pytest.raises(ChainUnavailable, match="stopped making blocks"):
        review.announce(review.population, 2)
    review.chain.request("evm_mine")
    assert len(read_samples(review.first, review.parts, review.store)[0].rows) == 2
