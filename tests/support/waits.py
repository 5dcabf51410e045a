"""Wait for a condition, not for a time. Each function returns the condition's first true value."""

import asyncio
import time

# Only a failing test waits this long.
PATIENCE = 400


def wait_for(condition, every=0.1):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(every)
    return found


async def until(condition):
    async with asyncio.timeout(PATIENCE):
        while not (found := condition()):
            await asyncio.sleep(0.02)
    return found


def wait_for_text(process, log, text):
    """Until the process has written `text` to the file `log`. Fails if the process ends first."""

    def written():
        ended, content = process.poll() is not None, log.read_text()
        assert text in content or not ended, content
        return text in content

    wait_for(written)
