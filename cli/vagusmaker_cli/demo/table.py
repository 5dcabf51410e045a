"""Simulated voters for a table. They read the right answers from a gold file, and err independently."""

import random
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from aiohttp import web

from vagusmaker.errors import BadInput
from vagusmaker.kinds.base import SIMULATED_MODEL
from vagusmaker_agents.calibration.cases import read_gold
from vagusmaker_runner.calibration.off_chain import off_chain

SEATS = 3


@asynccontextmanager
async def simulated_voters(task_file: Path, gold: Path) -> AsyncIterator[list[str]]:
    """Yields each voter as MODEL@URL. They are served over HTTP, so that the run treats them like any model."""
    with off_chain(task_file) as file:
        kind, error_rate = file.kind, file.settings.error_rate
        choices = kind.spec().get("choices")
        if not (choices and kind.independent):
            raise BadInput(
                "simulated voters need a task that has `choices` and does not use {previous}; "
                "pass --voter MODEL@URL instead of --simulate"
            )
        cases = read_gold(gold, kind, least=kind.steps)
        right = {kind.prompt(case.question): kind.show(case.right or b"") for case in cases}

    async def respond(request: web.BaseRequest) -> web.Response:
        answer = right[(await request.json())["messages"][0]["content"]]
        if random.random() < error_rate:
            answer = random.choice([choice for choice in choices if choice.strip() != answer])
        return web.json_response({"choices": [{"message": {"content": answer}}]})

    server = web.ServerRunner(web.Server(respond, access_log=None))
    await server.setup()
    try:
        await web.TCPSite(server, "127.0.0.1", 0).start()
        yield [f"{SIMULATED_MODEL}@http://127.0.0.1:{server.addresses[0][1]}/v1"] * SEATS
    finally:
        await server.cleanup()
