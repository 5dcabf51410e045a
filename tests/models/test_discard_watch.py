from vagusmaker.kinds.base import Question
from vagusmaker.kinds.hanoi import Hanoi
from vagusmaker_agents.models.base import Reply
from vagusmaker_agents.models.voters import parse_voter
from vagusmaker_runner.run.voter_checks import DiscardWatch

HANOI, VOTER = Hanoi(1), parse_voter("m@http://127.0.0.1:1/v1")
GOOD, BAD = Reply("move = [1, 0, 2]\nnext_state = [[], [], [1]]", 1), Reply("eh?", 1)


def stops(replies):
    watch = DiscardWatch(HANOI, 1)
    return any(watch.add(VOTER, Question(step, HANOI.start()), reply) for step, reply in replies)


def test_discards_stop_a_run_before_any_of_its_many_open_rows_is_tried_again():
    assert stops((step, BAD) for step in range(30))


def test_the_retries_of_scattered_hard_rows_do_not_though_they_all_come_last():
    first_tries = [(step, GOOD if step % 10 else BAD) for step in range(500)]
    assert not stops(first_tries + [(step, BAD) for step in range(0, 500, 10)] * 20)
