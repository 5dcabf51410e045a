"""A simulated model for Towers of Hanoi. It knows the right move, and makes independent errors at a set rate."""

from hashlib import blake2s
from itertools import permutations
from typing import Literal

from vagusmaker.kinds.base import SIMULATED_MODEL, Prompt, Question
from vagusmaker.kinds.hanoi import PEGS, Hanoi, peg_sets, show_state
from vagusmaker_agents.grader import best_move
from vagusmaker_agents.models.base import Reply

# random: any of the five other moves between two pegs, of which two are legal.
# colliding: always the same legal wrong move, which is the worst case for voting.
Errors = Literal["random", "colliding"]

_ROUTES = tuple(permutations(PEGS, 2))
_CHARACTERS_PER_TOKEN = 2


def rate_after_discards(error_rate: float, errors: Errors) -> float:
    """The share of votes that are wrong, once nodes have discarded the illegal moves."""
    legal = error_rate if errors == "colliding" else error_rate * 2 / 5
    return legal / (legal + 1 - error_rate)


class SimulatedModel:
    name = SIMULATED_MODEL

    def __init__(self, hanoi: Hanoi, error_rate: float, errors: Errors = "random", seed: int = 0) -> None:
        self.settings: dict[str, str | float] = {"error_rate": error_rate, "errors": errors, "seed": seed}
        self._hanoi = hanoi
        self._error_rate = error_rate
        self._colliding = errors == "colliding"
        self._salt = b"%d " % seed
        # The state that was last asked about, the right reply to it, and the moves that an error picks from.
        self._state = b""
        self._right = Reply("", 0)
        self._wrong: list[bytes] = []

    async def sample(self, question: Question, prompt: Prompt, seed: int) -> Reply:
        if question.state != self._state:
            self._state, self._wrong = question.state, []
            self._right = self.reply_with(question, best_move(question.state))
        chance = int.from_bytes(blake2s(self._salt + seed.to_bytes(4)).digest()[:6]) / 2**48
        if chance >= self._error_rate:
            return self._right
        if not self._wrong:
            moves = self.wrong_moves(question, legal_only=self._colliding)
            self._wrong = moves[:1] if self._colliding else moves
        return self.reply_with(question, self._wrong[int(chance / self._error_rate * len(self._wrong))])

    def wrong_moves(self, question: Question, legal_only: bool) -> list[bytes]:
        """Each moves the top disk of a peg, or claims that disk 1 is on an empty one."""
        tops = [(pegs & -pegs).bit_length() for pegs in peg_sets(question.state)]
        moves = [
            bytes((tops[source] or 1, source, target))
            for source, target in _ROUTES
            if not legal_only or 0 < tops[source] < (tops[target] or self._hanoi.disks + 1)
        ]
        moves.remove(best_move(question.state))
        return moves

    def reply_with(self, question: Question, move: bytes) -> Reply:
        after = self._hanoi.next_state(question.step, question.state, move) or question.state
        text = f"move = [{move[0]}, {move[1]}, {move[2]}]\nnext_state = {show_state(after)}"
        return Reply(text, len(text) // _CHARACTERS_PER_TOKEN)
