import asyncio
import random
import resource
from contextlib import ExitStack, closing, contextmanager

import pytest

from tests.support.models import Recorded
from tests.support.world import ILLEGAL, World
from vagusmaker.audit.rules import play
from vagusmaker.chain.connection import Chain
from vagusmaker.errors import VagusError
from vagusmaker.evidence.bundles import get_bundle
from vagusmaker.evidence.store import from_digest, to_digest
from vagusmaker.keys import recover
from vagusmaker.kinds.base import Discard, Question
from vagusmaker.kinds.hanoi import Hanoi
from vagusmaker.kinds.registry import put_spec
from vagusmaker.protocol.answers import NO_ANSWER, to_word
from vagusmaker.protocol.window import (
    ABSENT,
    ABSTAINED,
    InvalidWindow,
    StepVotes,
    Window,
    ballot_digest,
    pack_steps,
    unpack_steps,
)
from vagusmaker_agents.grader import best_move, true_state
from vagusmaker_agents.journal import Journal
from vagusmaker_agents.models.base import ModelUnavailable, Reply
from vagusmaker_agents.node import Node, Refusal
from vagusmaker_agents.sampler import MAX_TOKENS, TRIES
from vagusmaker_runner.home import Home
from vagusmaker_runner.session import Session, open_store

HANOI = Hanoi(4)
QUESTIONS = [Question(step, true_state(HANOI, step)) for step in range(HANOI.steps)]
FIRST = QUESTIONS[0]
MOVES = [to_word(best_move(question.state)) for question in QUESTIONS]
RIGHT = "move = [1, 0, 1]\nnext_state = [[4, 3, 2], [1], []]"
OTHER = to_word(bytes((1, 0, 2)))


@pytest.fixture(scope="module")
def world(anvil_url, tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("home"))
    with closing(open_store(home)) as store:
        yield World(Session(home, Chain(anvil_url), store, anvil_url, None))


@pytest.fixture(scope="module")
def task(world):
    return world.task(disks=HANOI.disks)


@pytest.fixture(params=["instant", "slow"])
def start(request, world, task, tmp_path):
    """Starts a node, or starts it again as after a crash: its journal gets no chance to write."""
    with ExitStack() as running:

        def start(error_rate=0, seat=0):
            running.close()
            journal = running.enter_context(closing(Journal(tmp_path / str(seat))))
            model = Recorded(HANOI, error_rate)
            model.waits = request.param == "slow"
            return Node(task, HANOI, world.sender(f"voter{seat}"), model, world.session.store, journal)

        yield start


def ask(node, question=FIRST, rounds=1, attempt=0):
    return asyncio.run(node.answer(question, attempt, range(1, rounds + 1)))


def window_of(task, *steps, first=FIRST):
    return Window(task.id, 1, 0, first.step, first.state, *pack_steps(steps), task.terms_hash)


def sign(node, window):
    return asyncio.run(node.sign(window, 0)).ballot


def script(node, *replies):
    left = iter(replies)

    def next_reply(_):
        if isinstance(reply := next(left), Exception):
            raise reply
        return reply

    node.model.script = next_reply


@contextmanager
def disk_full_after(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_each_turn_is_answered_once_across_restarts(start):
    node = start(error_rate=0.6)
    said = [ask(node, question, rounds=2) for question in QUESTIONS]
    assert any(first != second for first, second in said)

    node = start(error_rate=0)
    assert [ask(node, question, rounds=2) for question in QUESTIONS] == said
    assert node.model.calls == []
    assert ask(node, rounds=3)[:2] == said[0]
    assert len(node.model.calls) == 1


def test_askers_at_the_same_time_share_one_turn(start):
    node = start(error_rate=0)

    async def ask_twice():
        return await asyncio.gather(*(node.answer(FIRST, 0, range(1, 4)) for _ in range(2)))

    first, second = asyncio.run(ask_twice())
    assert first == second and len(node.model.calls) == 3


def test_every_seat_step_attempt_round_and_try_is_a_fresh_sample_with_its_own_seed(start):
    seeds = []
    for seat in range(2):
        node = start(seat=seat)
        node.model.script = lambda _: Reply("no idea", 2)
        for question in QUESTIONS[:2]:
            for attempt in range(2):
                ask(node, question, rounds=3, attempt=attempt)
        seeds += [seed for _, seed in node.model.calls]
    assert len(set(seeds)) == len(seeds) == 2 * 2 * 2 * 3 * TRIES


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (Reply(RIGHT, MAX_TOKENS + 1), Discard.TOO_LONG),
        (Reply("", MAX_TOKENS, truncated=True), Discard.TOO_LONG),
        (Reply("so " * 10_000 + RIGHT, 0), Discard.TOO_LONG),
        (Reply("", 0), Discard.MALFORMED),
        (Reply(RIGHT, 30, discard=Discard.REPLY_FILTERED), Discard.REPLY_FILTERED),
        (Reply(f"<think>{RIGHT}", 30), Discard.MALFORMED),
        (Reply(f"<think>{RIGHT}</think>", 30), Discard.MALFORMED),
        (Reply("move = [2, 0, 1]\nnext_state = [[4, 3, 1], [2], []]", 30), Discard.ILLEGAL),
        (Reply("move = [1, 0, 1]\nnext_state = [[4, 3, 2], [], [1]]", 30), Discard.WRONG_NEXT_STATE),
    ],
)
def test_a_suspect_reply_is_discarded_sampled_again_and_kept_as_evidence(start, task, reply, reason):
    node = start()
    script(node, reply, Reply(f"<think>move = [1, 0, 2]</think>{RIGHT}", 40))
    assert ask(node) == [bytes((1, 0, 1))]
    assert node.discards == {reason: 1}

    ballot = sign(node, window_of(task, StepVotes(1, MOVES[0])))
    assert [sample[3] for sample in get_bundle(node.store, from_digest(ballot.proof)).samples] == [
        reason,
        None,
    ]


def test_a_refused_prompt_is_asked_once_and_every_round_abstains_with_its_reason(start, task):
    node = start()
    script(node, Reply("HTTP 413", 0, discard=Discard.PROMPT_TOO_LONG))
    assert ask(node) == [ABSTAINED]

    node = start()
    assert ask(node, rounds=3) == [ABSTAINED] * 3
    assert not node.model.calls
    ballot = sign(node, window_of(task, StepVotes(3, NO_ANSWER)))
    assert get_bundle(node.store, from_digest(ballot.proof)).samples == [
        (0, number, "HTTP 413", Discard.PROMPT_TOO_LONG) for number in (1, 2, 3)
    ]
    assert ask(node, attempt=1) != [ABSTAINED]


def test_only_discards_count_towards_an_abstention_and_they_count_across_restarts(start):
    junk, outage = Reply("no idea", 2), ModelUnavailable("it is down")
    node = start()
    script(node, *[junk] * (TRIES - 1), *[outage] * (2 * TRIES))
    for _ in range(2 * TRIES):
        with pytest.raises(ModelUnavailable):
            ask(node)
    node.journal.flush()

    node = start()
    script(node, junk)
    assert ask(node) == [ABSTAINED]
    assert ask(start()) == [ABSTAINED]


@pytest.mark.parametrize(
    ("question", "rounds"),
    [
        (FIRST, range(0, 2)),
        (FIRST, range(1, 5)),
        (FIRST, range(2, 2)),
        (Question(HANOI.steps, FIRST.state), range(1, 2)),
        (Question(0, b"short"), range(1, 2)),
        (Question(3, true_state(HANOI, HANOI.steps)), range(1, 2)),
        (Question(0, FIRST.state, b"a last answer that the relay made up"), range(1, 2)),
    ],
)
def test_a_refused_question_costs_no_call_and_no_room(start, question, rounds):
    node = start()
    with pytest.raises(Refusal):
        asyncio.run(node.answer(question, 0, rounds))
    assert (node.model.calls, node.journal.entries) == ([], {})


@pytest.mark.parametrize("room", [0, 10, 40, 200])
def test_a_full_disk_sends_no_answer_and_loses_none(start, task, room):
    node, sent = start(error_rate=0.5), []
    with disk_full_after(room), pytest.raises(VagusError, match=r"journal in .* free space"):
        for question in QUESTIONS:
            sent.append(ask(node, question))
    stuck = QUESTIONS[len(sent)]
    with disk_full_after(room):
        for again in (
            lambda: ask(node, stuck),
            lambda: sign(node, window_of(task, StepVotes(1, OTHER, [(1, 0, ABSENT)]))),
        ):
            with pytest.raises(VagusError, match="free space"):
                again()

    # Room comes back, and then runs out for good.
    sent.append(ask(node, stuck))
    with disk_full_after(room):
        with pytest.raises(VagusError, match="free space"):
            ask(node, QUESTIONS[-1])
        node.journal.close()
    node = start()
    assert [ask(node, question) for question in QUESTIONS[: len(sent)]] == sent
    assert node.model.calls == []


def test_answers_given_within_the_process_are_saved_before_they_are_signed(start, task, monkeypatch):
    monkeypatch.setattr("vagusmaker_agents.node.INSTANT_SECONDS", 1000)

    async def answer_and_sign(node):
        if not isinstance(answers := node.start_answer(FIRST, 0, range(1, 2)), list):
            await answers
        await node.sign(window_of(task, StepVotes(1, MOVES[0])), 0)

    asyncio.run(answer_and_sign(start()))
    node = start()
    assert [*map(to_word, ask(node))] == MOVES[:1] and node.model.calls == []


def test_it_signs_what_it_said_and_nothing_else(start, task):
    node = start()
    for question in QUESTIONS[:2]:
        ask(node, question, rounds=2)
    true = window_of(task, StepVotes(2, MOVES[0]), StepVotes(2, MOVES[1]))
    absent = [(1, 0, ABSENT)]
    false = {
        "another answer": window_of(task, StepVotes(2, OTHER)),
        "an illegal dissent": window_of(task, StepVotes(2, MOVES[0], [(2, 0, ILLEGAL)])),
        "an abstention": window_of(task, StepVotes(2, MOVES[0], [(2, 0, ABSTAINED)])),
        "abstentions, as the usual turn of a split": window_of(task, StepVotes(2, NO_ANSWER)),
        "a round that it was not asked": window_of(task, StepVotes(3, MOVES[0])),
        "a step that it was not asked": window_of(task, *(StepVotes(2, move) for move in MOVES[:3])),
        "another state": true._replace(state=QUESTIONS[3].state),
        "another step": true._replace(first_step=1),
        "another attempt": true._replace(attempt=1),
        "another task": true._replace(task_id=task.id + 1),
        "a state that others led to": window_of(task, StepVotes(1, OTHER, absent), StepVotes(2, MOVES[1])),
        "after an illegal answer": window_of(
            task, StepVotes(1, ILLEGAL, absent), StepVotes(1, OTHER, absent)
        ),
    }
    for what, window in false.items():
        with pytest.raises(Refusal):
            sign(node, window)
            pytest.fail(f"it signed {what}")

    ballot = sign(start(), true)
    digest = ballot_digest(task.deployment.domain, true, 0, ballot.proof)
    assert recover(digest, ballot.signature) == node.address


@pytest.mark.parametrize("start", ["instant"], indirect=True)
def test_no_fuzzed_window_that_it_signs_can_red_flag_it(start, task):
    node, chance = start(error_rate=0.6), random.Random(0)
    said = {question: [each and to_word(each) for each in ask(node, question, 3)] for question in QUESTIONS}
    signed = refused = 0
    for _ in range(600):
        first = chance.randrange(HANOI.steps - 3)
        steps = []
        for step in range(first, first + chance.randint(1, 3)):
            others = [MOVES[step], MOVES[step], chance.choice(MOVES), ABSTAINED, ABSENT, ILLEGAL]
            rounds = [
                [turn if chance.random() < 0.9 else chance.choice(others), chance.choice(others)]
                for turn in said[QUESTIONS[step]][: chance.randint(1, 3)]
            ]
            shared = MOVES[step] if chance.random() < 0.8 else chance.choice([NO_ANSWER, ILLEGAL, *MOVES])
            steps.append(StepVotes.from_rounds(rounds, shared, [0, 1]))
        window = _mutated(window_of(task, *steps, first=QUESTIONS[first]), chance)
        try:
            sign(node, window)
        except (Refusal, InvalidWindow):
            refused += 1
            continue
        try:
            steps = unpack_steps(window)
            played = play(HANOI, window, steps)
        except InvalidWindow:
            continue  # the contracts would refuse it
        signed += 1
        for number, (step, state) in enumerate(zip(steps, played.states, strict=True), window.first_step):
            for index, turns in enumerate(step.to_rounds(256, [0])):
                assert turns[0] is ABSENT or turns[0] == said[Question(number, state)][index]
                assert turns[0] not in played.illegal
    assert signed > 50 and refused > 50


def _mutated(window, chance):
    field = chance.choice(["state", "steps", "rivals", "dissents", "dissents"])
    data = bytearray(getattr(window, field))
    if data and chance.random() < 0.6:
        place = chance.randrange(len(data))
        if chance.random() < 0.7:
            data[place] = chance.choice([0, 1, 2, 3, 254, 255])
        else:
            data[place - place % 6 : place - place % 6] = data[-6:]
    return window._replace(**{field: bytes(data)})


def test_a_task_whose_rules_or_terms_differ_from_its_spec_is_refused(world, task, monkeypatch):
    store = world.session.store
    assert task.kind(store).disks == HANOI.disks
    monkeypatch.setattr(task, "terms", task.terms._replace(spec=to_digest(put_spec(store, Hanoi(5)))))
    with pytest.raises(VagusError, match="do not match its spec"):
        task.kind(store)

    monkeypatch.undo()
    rules = Hanoi.rules()
    lookalike = world.sender("sponsor").deploy(rules)
    world.chain.request("anvil_setCode", [lookalike.address, f"0x{rules.runtime.hex()}00"])
    monkeypatch.setattr(task, "terms", task.terms._replace(rules=lookalike.address))
    with pytest.raises(VagusError, match="not the code that the installed hanoi kind expects"):
        task.kind(store)


def test_a_digest_cannot_file_an_answer_under_another_question(start):
    node = start()
    ask(node, FIRST, 1)
    with pytest.raises(Refusal, match="its digest"):
        ask(node, QUESTIONS[7]._replace(digest=FIRST.state), 2)
    assert [list(entry.answers) for entry in node.journal.entries.values()] == [[1]]
