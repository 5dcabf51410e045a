"""The engine behind the command, the Python API and the explorer. It prints nothing."""

from typing import Any

# An object as `--json` prints it.
Json = dict[str, Any]
