"""Simulated voters for a table. They read the right answers from a gold file, and err independently."""

import json
import math
import random
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from hashlib import sha256
from os.path import commonprefix
from pathlib import Path

from aiohttp import web

from vagusmaker.errors import BadInput
from vagusmaker.kinds.base import SIMULATED_MODEL, row_number
from vagusmaker_agents.calibration.cases import read_gold
from vagusmaker_runner.calibration.off_chain import off_chain

SEATS = 3
PORTS = range(20_000, 30_000)


class SimulatedVoters:
    def __init__(self, task_file: Path, gold: Path, limit: int | None) -> None:
        with off_chain(task_file) as file:
            kind, self._error_rate = file.kind, file.settings.error_rate
            spec = kind.spec()
            self._choices = spec.get("choices") or spec.get("answer", "")
            if not isinstance(self._choices, list) or spec.get("pattern") or not kind.independent:
                raise BadInput(
                    "simulated voters need a task that has `choices`, or a list of them in `answer`, and that does "
                    "not use `fields`, `pattern` or {previous}; pass --voter MODEL@URL instead of --simulate"
                )
            asked = sum(row_number(kind, step) <= (limit or math.inf) for step in range(kind.steps))
            cases = read_gold(gold, kind, least=asked)
            if asked and cases[asked - 1].question.step != asked - 1:
                raise BadInput(f"{gold} lacks the answer to some of the first {limit:,} rows; add them")
            self._right = {kind.prompt(case.question): kind.show(case.right or b"") for case in cases}

    @asynccontextmanager
    async def served(self) -> AsyncIterator[list[str]]:
        """Yields each voter as MODEL@URL, so that the run treats them like any other model."""
        # The same answers get the same URL if its port is free, so that a second run finds the first one's task.
        digest = sha256(json.dumps(self._right).encode())
        server = web.ServerRunner(web.Server(self._respond, access_log=None))
        await server.setup()
        try:
            try:
                await web.TCPSite(server, "127.0.0.1", random.Random(digest.digest()).choice(PORTS)).start()
            except OSError:
                await web.TCPSite(server, "127.0.0.1", 0).start()
            url = f"http://127.0.0.1:{server.addresses[0][1]}/{digest.hexdigest()}/v1"
            yield [f"{SIMULATED_MODEL}@{url}"] * SEATS
        finally:
            await server.cleanup()

    async def _respond(self, request: web.BaseRequest) -> web.Response:
        prompt = (await request.json())["messages"][-1]["content"]
        if prompt not in self._right:  # a second look adds to the row's prompt
            asked = prompt
            prompt = max(self._right, key=lambda each: (len(commonprefix([each, asked])), -len(each)))  # noqa: RUF071
        answer = self._right[prompt]
        if random.random() < self._error_rate:
            answer = random.choice([choice for choice in self._choices if choice.strip() != answer])
        return web.json_response({"choices": [{"message": {"content": answer}}]})
