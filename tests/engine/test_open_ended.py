"""Real nodes on a task whose questions are not known when it is created. The test takes the relay's part."""

import asyncio
from contextlib import ExitStack, closing
from itertools import count

import pytest

from tests.support.models import Scripted
from tests.support.tasks import create_task
from vagusmaker.audit import Check, audit_task
from vagusmaker.audit.step import explain_step
from vagusmaker.chain.task import Status
from vagusmaker.evidence.documents import get_document, put_document
from vagusmaker.evidence.store import from_digest, to_digest
from vagusmaker.keys import sign_digest
from vagusmaker.kinds import registry
from vagusmaker.kinds.base import Kind, Question
from vagusmaker.protocol.answers import NO_ANSWER, to_word
from vagusmaker.protocol.rule import ONE, Rule
from vagusmaker.protocol.window import Ballot, StepVotes, ballot_digest
from vagusmaker_agents import journal
from vagusmaker_agents.node import Node, Refusal
from vagusmaker_agents.seat_keeper import SeatKeeper
from vagusmaker_runner.sponsor.evidence import gather_roots


class Asked(Kind):
    name, steps, independent, open_ended = "asked", 10, True, True

    def __init__(self, store):
        self._store = store

    @classmethod
    def from_settings(cls, settings, folder, store):
        return cls(store)

    @classmethod
    def from_spec(cls, spec, store):
        return cls(store)

    def spec(self):
        return {}

    def prompt(self, question):
        return get_document(self._store, from_digest(question.digest))["prompt"]

    def parse(self, question, reply):
        return reply.removeprefix(self.prompt(question)).encode()


class Desk(ExitStack):
    """Three nodes, whose models never say the same twice, but agree with each other."""

    def __init__(self, world):
        super().__init__()
        self.world, self.store = world, world.session.store
        self.kind = Asked(self.store)
        self.task = create_task(world.session, self.kind, Rule(ONE, ONE, 2), 10_000)
        self._models = [self._model(count()) for _ in range(3)]
        self.restart()

    def _model(self, calls):
        return Scripted(lambda question: f"{self.kind.prompt(question)}call {next(calls)}")

    def restart(self):
        self.close()
        self.keepers = []
        for seat, model in enumerate(self._models):
            sender = self.world.sender(f"voter{seat}")
            folder = self.world.session.journal_folder(self.task, sender.address)
            kept = self.enter_context(closing(journal.Journal(folder)))
            self.keepers.append(SeatKeeper(Node(self.task, self.kind, sender, model, self.store, kept)))

    def digest(self, prompt):
        return to_digest(put_document(self.store, {"prompt": prompt}))

    def ask(self, prompt, step):
        question = Question(step, NO_ANSWER, digest=prompt and self.digest(prompt))
        [answer] = {asyncio.run(each.node.answer(question, 0, range(1, 2)))[0] for each in self.keepers}
        return answer

    def window(self, answers, last=False):
        steps = [StepVotes(1, to_word(answer)) for _, answer in answers]
        return self.task.window(self.task.view(), steps, [self.digest(prompt) for prompt, _ in answers], last)

    def settle(self, *answers, last=False):
        window = self.window(answers, last)

        async def sign(keeper, seat):
            await keeper.check_window(window, seat)
            return (await keeper.node.sign(window, seat)).ballot

        ballots = [asyncio.run(sign(keeper, seat)) for seat, keeper in enumerate(self.keepers)]
        self.world.sender("relay").send(self.task.submission(window, ballots, []))

    def follow(self):
        for keeper in self.keepers:
            asyncio.run(keeper.follow())


@pytest.fixture
def desk(world, monkeypatch):
    monkeypatch.setattr(registry, "find_kind", lambda name: Asked)
    with Desk(world) as desk:
        yield desk


def test_a_question_has_one_answer_in_any_step_and_the_task_audits(desk, monkeypatch):
    monkeypatch.setattr(journal, "SEGMENT_BYTES", 0)
    first, second = desk.ask("first", 0), desk.ask("second", 1)
    assert (first, second, desk.ask("first", 7)) == (b"call 0", b"call 1", b"call 0")
    third = desk.ask("third", 0)
    desk.settle(("third", third), ("second", second))
    desk.follow()
    # The step that it was first put in has settled, with another question.
    desk.restart()
    assert desk.ask("first", 2) == first
    desk.settle(("first", first), last=True)

    task, view = desk.task, desk.task.view()
    assert (view.status, view.step, view.refunded) == (Status.COMPLETED, 3, 10_000 - 1999 - 998)
    assert {check.status for check in audit_task(task, desk.store).checks.values()} == {"passed"}
    detail = explain_step(task, desk.store, 2)
    assert (detail.question, detail.answer, detail.proof["accepted"]) == ("first", "call 0", True)
    assert detail.proof["question"] == "0x" + desk.digest("first").hex()
    assert from_digest(desk.digest("first")) in gather_roots(task, desk.store)


@pytest.mark.parametrize("catch_up", [Desk.follow, Desk.restart])
def test_a_question_that_has_settled_gets_no_second_answer(desk, catch_up):
    answer = desk.ask("first", 0)
    desk.settle(("first", answer))
    catch_up(desk)
    assert not desk.keepers[0].node.journal.entries
    with pytest.raises(Refusal, match="settled on chain already"):
        desk.ask("first", 1)
    with pytest.raises(Refusal, match="a second time"):
        desk.settle(("first", answer))


def test_a_node_signs_an_answer_only_for_its_own_question_and_only_once(desk):
    answer = desk.ask("first", 0)
    with pytest.raises(Refusal, match="misstates"):
        desk.settle(("second", answer))
    with pytest.raises(Refusal, match="a second time"):
        desk.settle(("first", answer), ("first", answer))
    with pytest.raises(Refusal, match="its digest"):
        desk.ask(b"", 0)


def test_a_node_signs_no_answer_that_is_illegal_in_the_step_that_its_question_has_moved_to(desk):
    desk.kind.next_state = lambda step, state, answer: state if step else None
    answer = desk.ask("first", 1)
    with pytest.raises(Refusal, match="not legal in that step"):
        desk.settle(("first", answer))


def test_a_last_window_is_signed_only_when_no_answer_is_left_unsettled(desk):
    answers = [(prompt, desk.ask(prompt, step)) for step, prompt in enumerate(["first", "second"])]
    with pytest.raises(Refusal, match="leaves out questions"):
        desk.settle(answers[0], last=True)
    desk.settle(*answers)
    desk.settle(last=True)
    assert (desk.task.view().status, audit_task(desk.task, desk.store).ok) == (Status.COMPLETED, True)


def test_the_audit_fails_a_question_that_careless_seats_let_through_twice(desk):
    answer = desk.ask("first", 0)
    desk.settle(("first", answer))
    window, domain = desk.window([("first", b"another")]), desk.task.deployment.domain
    ballots = [
        Ballot(
            seat,
            NO_ANSWER,
            sign_digest(each.node.sender.account, ballot_digest(domain, window, seat, NO_ANSWER)),
        )
        for seat, each in enumerate(desk.keepers)
    ]
    desk.world.sender("relay").send(desk.task.submission(window, ballots, []))
    finding = audit_task(desk.task, desk.store).checks[Check.TALLIES]
    assert (finding.status, finding.step, finding.detail) == (
        "failed",
        1,
        "the step's question was put before",
    )
