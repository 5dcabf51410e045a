"""What a person is told about a program's run."""

import os
from dataclasses import asdict

from vagusmaker.tables.cells import cell_text
from vagusmaker.textfiles import quote
from vagusmaker_runner import Json
from vagusmaker_runner.program.replay import Replay
from vagusmaker_runner.program.row import Site
from vagusmaker_runner.text import one_line

_HEADINGS = {
    "asks": "Asks",
    "questions": "Questions",
    "votes": "Votes",
    "dissent": "Dissent",
    "discarded": "Discarded",
    "undecided": "Undecided",
}


def failure_of(replay: Replay, over_limit_at: Site | None, is_stopped: bool) -> str | None:
    """What the program itself got wrong, if anything."""
    if over_limit_at:
        return (
            f"the program has asked its max_questions of {replay.kind.steps:,}, and wants more at "
            f"{_place(replay, over_limit_at)}; end that loop, or raise max_questions"
        )
    if is_stopped:
        return None
    if failed := replay.census.rows["failed"]:
        text, row = next(iter(replay.errors.values()))
        return f"rows whose code failed: {failed:,}. The first is row {row:,}: {text.rpartition(chr(10))[2]}"
    if replay.missing:
        return (
            f"when it was run again on the same answers, row {replay.missing[0]:,} asked something new: "
            f"{quote(replay.missing[1])}. A program's questions must not depend on time, chance or other rows"
        )
    return None


def program_data(replay: Replay) -> Json:
    """The keys that a program adds to --json."""
    sites = [
        {"file": file, "line": line} | asdict(counts) for (file, line), counts in sorted(replay.sites.items())
    ]
    errors = [
        {"row": row, "rows": replay.error_rows[key], "traceback": text}
        for key, (text, row) in replay.errors.items()
    ]
    data = {"asks": sum(each.asks for each in replay.sites.values()), "sites": sites, "errors": errors}
    if replay.kind.table:
        return data
    [row] = replay.rows()
    names = replay.header[: len(row.values)]
    values = {
        name: value if isinstance(value, int | None) else cell_text(value)
        for name, value in zip(names, row.values, strict=True)
    }
    return data | {"result": values["answer"] if names == ["answer"] else values}


def program_notes(replay: Replay, data: Json) -> list[str]:
    lines = []
    for error in data["errors"]:
        more = f", and {error['rows'] - 1:,} more like it" * (error["rows"] > 1)
        lines += [f"Row {error['row']:,} failed{more}:", error["traceback"], ""]
    table = [["Each ask", *_HEADINGS.values()]]
    table += [
        [_place(replay, (each["file"], each["line"])), *(f"{each[key]:,}" for key in _HEADINGS)]
        for each in data["sites"]
    ]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    if data["sites"]:
        lines += ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in table]
    return [*lines, ""]


def result_lines(replay: Replay, data: Json) -> list[str]:
    """Of a program with no input."""
    if "result" not in data:
        return []
    [row] = replay.rows()
    if row.result.status in ("pending", "undecided", "failed"):
        why = "; ".join(filter(None, [row.result.reason, row.result.candidates]))
        return [
            "",
            f"There is no result: it is {row.result.status}" + f" ({one_line(why)})" * bool(why) + ".",
        ]
    values = data["result"] if isinstance(data["result"], dict) else {"Result": data["result"]}
    return ["", *(f"{name}: {cell_text(value)}" for name, value in values.items())]


def _place(replay: Replay, site: Site) -> str:
    return one_line(f"{os.path.relpath(site[0], replay.kind.path.parent)}:{site[1]}")
