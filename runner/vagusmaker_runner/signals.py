"""Signal handling that lets clean-up code run."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

Handler = Callable[[int, FrameType | None], object]
STOP_SIGNALS = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]


def stop_signals() -> list[signal.Signals]:
    """Those that the program neither ignores nor handles in a way of its own."""
    return [
        each
        for each in STOP_SIGNALS
        if signal.getsignal(each) in (signal.SIG_DFL, signal.default_int_handler)
    ]


@contextmanager
def termination_unwinds() -> Iterator[None]:
    """SIGTERM and a closed terminal raise KeyboardInterrupt, as Ctrl-C does, so that clean-up runs."""
    fatal = [each for each in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(each) == signal.SIG_DFL]
    with handled(fatal, signal.default_int_handler):
        yield


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Delay SIGINT, SIGTERM and SIGHUP until the block is done."""
    held: list[int] = []
    with handled(STOP_SIGNALS, lambda number, _: held.append(number)):
        yield
    if held:
        signal.raise_signal(held[0])


@contextmanager
def handled(signals: list[signal.Signals], handler: Handler) -> Iterator[None]:
    # Signals reach only the main thread, and only it may set their handlers.
    is_main = threading.current_thread() is threading.main_thread()
    previous = {each: signal.signal(each, handler) for each in signals if is_main}
    try:
        yield
    finally:
        for each, old in previous.items():
            signal.signal(each, old)
