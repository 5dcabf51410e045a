"""The text of `tune`."""

from typing import Any

from vagusmaker.files import kept_note
from vagusmaker_agents.tuning.gate import LessonVerdict


def lessons_text(data: dict[str, Any]) -> str:
    lines = []
    if data["proposer_rows"]:
        lines += [f"The voters failed on {data['failures']} of the proposer's {data['proposer_rows']} rows."]
    if data["failures"] and all(trial["old"] for trial in data["trials"]):
        lines += ["The proposer wrote no usable lesson; try another with --proposer."]
    for trial in data["trials"]:
        dropped = "dropped, " if trial["old"] and trial["verdict"] != LessonVerdict.KEPT else ""
        lines += [
            f"\n{dropped}{trial['verdict']}: {trial['text']}",
            f"  right on {trial['right_with']:,} of {trial['rows']:,} rows with it, and on "
            f"{trial['right_without']:,} without (p = {trial['p_value']:g})",
        ]
    lines += [
        f"\nWrote {data['out']}. Lessons in it: {len(data['lessons'])}. Model calls: {data['calls']:,}."
    ]
    return "\n".join(lines).strip() + kept_note(data["kept"])
