"""An answer as one line of text, and back."""

import json
import re
from contextlib import suppress

from vagusmaker.chain.task import Task
from vagusmaker.errors import BadInput, VagusError
from vagusmaker.evidence.store import Store
from vagusmaker.kinds.base import Kind, Question
from vagusmaker.kinds.shipped import chain_kind
from vagusmaker.protocol.answers import MAX_ANSWER_BYTES, is_votable
from vagusmaker_runner.text import UNSAFE

_BREAKS_A_LINE = re.compile(f"{UNSAFE.pattern}|[\t\n\u2028\u2029]")


def best_kind(task: Task, store: Store) -> tuple[Kind | None, VagusError | None]:
    """The task's own kind, or else what the chain tells of it, with the reason for falling back."""
    try:
        return task.kind(store), None
    except VagusError as error:
        return chain_kind(task), error


def answer_text(kind: Kind | None, answer: bytes) -> str:
    return kind.show(answer) if kind else "0x" + answer.hex()


def as_line(text: str) -> str:
    """The text itself, or a JSON string where it would break the line or could be taken for one."""
    if not (text.startswith('"') or _BREAKS_A_LINE.search(text)):
        return text
    return _BREAKS_A_LINE.sub(lambda found: f"\\u{ord(found[0]):04x}", json.dumps(text, ensure_ascii=False))


def from_line(line: str) -> str:
    with suppress(ValueError):
        if line.startswith('"') and as_line(text := json.loads(line)) == line:
            return str(text)
    return line


def read_answer(kind: Kind, question: Question, text: str) -> bytes:
    """Parse a person's answer. This repeats the contract's checks, since --calldata does not run them."""
    if re.search("[\ud800-\udfff]", text):
        raise BadInput("the answer is not UTF-8 text; set the terminal's encoding, and type it again")
    answer = kind.read(question, text)
    if not is_votable(answer):
        raise BadInput(f"an answer must be 1 to {MAX_ANSWER_BYTES:,} bytes of text; type another")
    if kind.next_state(question.step, question.state, answer) is None:
        raise BadInput(
            f"the task's rules do not allow {as_line(text)} at this step; `task show` prints the question"
        )
    return answer
