"""The structured log that every module writes to. It goes to standard error.

structlog imports rich, so it is imported at the first log line and not before.
"""

import logging
import sys
from functools import partialmethod


class _Log:
    def _write(self, level: str, /, event: str, **fields: object) -> None:
        import structlog

        # structlog's default writes every line to standard output. A program's own configuration is kept.
        if not structlog.is_configured():
            configure_logs(logging.ERROR)
        getattr(structlog.get_logger(), level)(event, **fields)

    info = partialmethod(_write, "info")
    warning = partialmethod(_write, "warning")
    error = partialmethod(_write, "error")


log = _Log()


def configure_logs(level: int = logging.INFO, json: bool = False) -> None:
    import structlog

    renderer: structlog.typing.Processor = (
        structlog.processors.JSONRenderer()
        if json
        else structlog.dev.ConsoleRenderer(colors=False, repr_native_str=True)
    )
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            renderer,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: structlog.PrintLogger(sys.stderr),
    )
