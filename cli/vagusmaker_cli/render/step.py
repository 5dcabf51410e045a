"""One step in full, for a terminal."""

from vagusmaker.audit.polls import show_weight
from vagusmaker.audit.step import StepDetail
from vagusmaker_cli.output import Output
from vagusmaker_cli.render.words import quoted
from vagusmaker_runner import Json
from vagusmaker_runner.text import one_line

LONGEST_ANSWER = 40


def step_text(detail: StepDetail) -> str:
    answer = "" if detail.answer is None else f", {one_line(detail.answer)}"
    question = "The question is unavailable without the task's spec."
    parts = [
        f"Task {detail.task}, step {detail.step}: {detail.status}{answer}\nState {detail.state}",
        question if detail.question is None else quoted(detail.question),
        *(part for poll in detail.polls for part in _poll(poll)),
    ]
    if detail.proof:
        parts.append(_proof(detail.proof))
    elif not detail.polls or detail.why != detail.polls[-1]["why"]:
        parts.append(detail.why)
    return "\n\n".join(parts)


def _poll(poll: Json) -> list[str]:
    heading = (
        f"{poll['mode'].capitalize()} in block {poll['block']}, attempt {poll['attempt']}, "
        f"transaction {poll['transaction']}\n{poll['why']}"
    )
    if not poll["rounds"]:
        return [heading]
    return [heading, _seats(poll["seats"]), _race(poll), *filter(None, [_replies(poll["replies"])])]


def _seats(seats: list[Json]) -> str:
    rows = [
        (
            seat["seat"],
            seat["voter"],
            show_weight(seat["weight"]),
            (seat["model"] or "-")[:LONGEST_ANSWER],
            seat["proofs"][-1] if seat["evidence"] == "found" else seat["evidence"],
        )
        for seat in seats
    ]
    return Output.table(("Seat", "Voter", "Weight", "Model", "Evidence"), rows).plain


def _race(poll: Json) -> str:
    header = ("Round", *(f"Seat {seat['seat']}" for seat in poll["seats"]), "Leader", "Margin")
    rows = [
        (
            each["round"],
            *map(_turn, each["turns"]),
            _short(each["totals"][0]["answer"]) if each["totals"] else "-",
            f"{show_weight(each['margin'])} of {show_weight(poll['needed'])}",
        )
        for each in poll["rounds"]
    ]
    return Output.table(header, rows).plain


def _turn(turn: Json) -> str:
    if turn["answer"] is None:
        return f"({turn['turn']})"
    return _short(turn["answer"]) + (" (illegal)" if turn["turn"] == "illegal" else "")


def _short(answer: str) -> str:
    return answer if len(answer) <= LONGEST_ANSWER else answer[: LONGEST_ANSWER - 3] + "..."


def _replies(replies: list[Json]) -> str:
    """Each different reply once, under the turns that gave it."""
    same: dict[tuple[str, str | None], list[Json]] = {}
    for reply in replies:
        same.setdefault((reply["text"], reply["discarded"]), []).append(reply)
    blocks = []
    for (text, reason), group in same.items():
        seats, rounds = (_runs({reply[key] for reply in group}) for key in ("seat", "round"))
        label = "Reply" if reason is None else f"Discarded ({one_line(reason)})"
        blocks.append(f"{label} x{len(group)}, seat {seats}, round {rounds}:\n{quoted(text)}")
    return "\n".join(blocks)


def _runs(numbers: set[int]) -> str:
    """As in "0-3 5"."""
    firsts = sorted(number for number in numbers if number - 1 not in numbers)
    lasts = sorted(number for number in numbers if number + 1 not in numbers)
    return " ".join(f"{a}" if a == b else f"{a}-{b}" for a, b in zip(firsts, lasts, strict=True))


def _proof(proof: Json) -> str:
    verdict = "accepted" if proof["accepted"] else "REFUSED"
    lines = [f"  leaf     {proof['leaf']}", *(f"  sibling  {node}" for node in proof["siblings"])]
    heading = f"Merkle proof, {verdict} by verifyStep at block {proof['block']}"
    return "\n".join([heading, *lines, f"  root     {proof['root']}"])
