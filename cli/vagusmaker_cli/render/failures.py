"""The text of `task report`."""

from typing import Any

from vagusmaker.files import kept_note
from vagusmaker_runner.text import one_line


def failures_text(data: dict[str, Any], total_steps: int) -> str:
    lines = [f"Task {data['task']}: {data['steps']:,} of {total_steps:,} steps are done."]
    for heading, groups in data["failures"].items():
        described = [_line(group, data["models"]) for group in groups]
        lines += ["", heading.capitalize(), *(described or ["  none"])]
    gold, resolved = data["gold"], data["resolved"]
    exported = f", written to {gold}" if gold else "; --gold FILE exports them" if resolved else ""
    lines += ["", f"Steps that a person resolved: {resolved:,}{exported}."]
    return "\n".join(lines) + kept_note(data["kept"])


def _line(group: dict[str, Any], models: dict[str, str]) -> str:
    steps = ", ".join(map(str, group["steps"]))
    line = f"  {group['count']:>7,}  {group['failure']}: {one_line(group['cause'])} (first steps: {steps})"
    if worst := next(iter(group["voters"]), None):
        model = f" ({one_line(models[worst])})" if worst in models else ""
        line += f"\n{'':11}{group['voters'][worst]:,} from {worst}{model}"
    return line
