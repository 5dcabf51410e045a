import json
import random
import re

import pytest

from tests.engine.crew import wrong_steps
from vagusmaker.kinds.base import Discard, Question, read_reply
from vagusmaker.kinds.hanoi import Hanoi, disks_on, peg_sets
from vagusmaker_agents.grader import best_move, true_state

HANOI = Hanoi(12)
QUESTION = Question(0, HANOI.start())
STATE = "[[12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2], [1], []]"
FORMS = [
    "move = {move}\nnext_state = {state}",
    "The previous move was none, so I move disk 1.\n\nmove = {move}\r\nnext_state = {state}.\n",
    "```python\nmove = {move}\nnext_state = {state}\n```",
    "```move = {move}```\n```next_state = {state}```",
    "`move = {move}`  \n`next_state = {state}`.",
    "**move = {move}**\n**next_state = {state}**",
    "**move** = {move}\n**next\\_state** = {state}",
    "- **Move:** {move}\n- **Next state:** {state}",
    "move={move}; next_state={state};",
    "move = [1, 0, 2]\nnext_state = [[], [], []]\nNo, that is wrong.\nmove = {move}\nnext_state = {state}",
    "or move = [1, 0, 2]?</think>move = {move}\nnext_state = {state}",
]


@pytest.mark.parametrize("form", FORMS)
def test_a_right_move_is_read_as_models_write_it(form):
    for space in (" ", "", "\n  "):
        reply = form.format(move="[1, 0, 1]".replace(" ", space), state=STATE.replace(" ", space))
        assert read_reply(HANOI, QUESTION, reply) == bytes((1, 0, 1))


@pytest.mark.parametrize(
    "reply",
    [
        "move = [1, 0, 1]",
        f"next_state = {STATE}",
        f"remove = [1, 0, 1]\nnext_state = {STATE}",
        f"move = [0 1, 0, 1]\nnext_state = {STATE}",
        f"move = [-1, 0, 1]\nnext_state = {STATE}",
        f"move = [\N{ARABIC-INDIC DIGIT ONE}, 0, 1]\nnext_state = {STATE}",
        f"move = [1, 0, 1]\nnext_state = {STATE.replace('12', '1 2')}",
        f"move = [1, 0, 1]\nnext_state = {STATE.replace('3, 2', '2, 3')}",
        f"move = [1, 0, 1]\nnext_state = {STATE[:-1]}",
        f"move = [1, 0, 1]\nnext_state = {STATE} is wrong, though",
        f"move = [1, 0, 1]\nnext_state = {STATE}\nmove = [1, 0,",
    ],
)
def test_nothing_is_repaired_or_guessed(reply):
    with pytest.raises(Discard):
        read_reply(HANOI, QUESTION, reply)


def test_a_fuzzed_reply_is_discarded_or_ends_in_a_legal_move_and_its_state():
    chance, accepted = random.Random(0), 0
    for _ in range(5_000):
        step = chance.randrange(HANOI.steps)
        question = Question(step, true_state(HANOI, step))
        move = best_move(question.state)
        pegs = [disks_on(each) for each in peg_sets(HANOI.next_state(step, question.state, move))]
        letters = list(chance.choice(FORMS).format(move=list(move), state=pegs))
        for _ in range(chance.randint(1, 3)):
            place = chance.randrange(len(letters))
            letters[place : place + chance.randint(0, 2)] = chance.choice(["", *"0123[],*`. \n-=e\0\ud800"])
        reply = "".join(letters)
        try:
            answer = read_reply(HANOI, question, reply)
        except Discard:
            continue
        accepted += 1
        *_, written, first, second, third = re.findall(r"\[[^][]*\]", reply)
        assert list(answer) == [int(number) for number in re.findall(r"\d+", written)]
        after = HANOI.next_state(step, question.state, answer)
        assert [json.loads(peg) for peg in (first, second, third)] == list(map(disks_on, peg_sets(after)))
    assert 200 < accepted < 2_500


@pytest.mark.parametrize("disks", [1, 2, 5, 6])
def test_the_grader_agrees_with_the_recursive_solution(disks):
    def solution(disk, source, target):
        if disk:
            yield from solution(disk - 1, source, 3 - source - target)
            yield bytes((disk, source, target))
            yield from solution(disk - 1, 3 - source - target, target)

    hanoi, moves = Hanoi(disks), list(solution(disks, 0, 2))
    assert [best_move(true_state(hanoi, step)) for step in range(hanoi.steps)] == moves
    assert wrong_steps(hanoi, moves) == []
    # After a wrong step, the next is judged from where it left the tower.
    other = 3 - moves[0][2]
    assert wrong_steps(hanoi, [bytes((1, 0, other)), bytes((1, other, moves[0][2]))]) == [0]
