"""Column names, which match whatever their letter case or spacing."""

import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path

from vagusmaker.errors import BadInput
from vagusmaker.textfiles import quote, suggest


class UnknownColumn(BadInput):
    """A table lacks the column called `name`."""

    def __init__(
        self, path: Path | str, name: str, columns: Iterable[str], doubtful_line: int = 0, unit: str = "line"
    ) -> None:
        """Pass `doubtful_line` if the line that `columns` come from may be data and not a header."""
        named = [column.strip() for column in columns if column.strip()]
        fix = suggest(name, named) if named else "add it"
        self.fault = f"{path} has no column {quote(name)}"
        missing = f"the header is missing; add a {unit} above it that names the columns"
        self.doubt = f". If {unit} {doubtful_line} is data, {missing}" if doubtful_line else ""
        super().__init__(f"{self.fault}; {fix}{self.doubt}".replace(f"?. If {unit}", f"? If {unit}"))
        self.name = name


def column_key(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def find_column(path: Path, columns: Sequence[str], name: str) -> int:
    """The position of the one column called `name`. An exact spelling wins over a near one."""
    alike = [index for index, column in enumerate(columns) if column_key(column) == column_key(name)]
    found = [index for index in alike if columns[index] == name] or alike
    if not found:
        raise UnknownColumn(path, name, columns)
    if len(found) > 1:
        raise BadInput(f"{path} has {len(found)} columns called {quote(name)}; rename all but one")
    return found[0]


def unique_names(names: Iterable[str]) -> list[str]:
    """The names, with a number after each repeat."""
    names = list(names)
    taken, seen = set(names), set()
    for index, name in enumerate(names):
        number = 2
        while name in seen and names[index] in taken:
            names[index] = f"{name}_{number}"
            number += 1
        seen.add(name)
        taken.add(names[index])
    return names
