from collections import Counter

import pytest

from tests.run.support import column, parity, row_of, voters, write_task
from tests.support.model_server import ModelServer, failure
from vagusmaker.kinds.base import Discard
from vagusmaker_cli import api

TOO_LONG = failure(400, "This model's maximum context length is 4096 tokens", "context_length_exceeded")


def test_a_run_finishes_past_refused_rows_a_rate_limit_and_a_rejected_temperature(run, tmp_path):
    refused, asked = {0, 1, 77, 150, 199}, Counter()

    def script(request):
        if "temperature" in request.body:
            return failure(400, "Unsupported parameter: 'temperature'")
        if request.number % 150 < 8:
            return failure(429, headers={"Retry-After": "0"})
        asked[row_of(request)] += 1
        return TOO_LONG if row_of(request) in refused else parity(request)

    with ModelServer(script) as server:
        roster = [api.VoterSettings(model=name, url=server.url, concurrency=1) for name in "abc"]
        result = run(write_task(tmp_path, rows=200), roster)

    assert result.outcome == "done" and result.data["audit_ok"]
    statuses = column(result.out, "status")
    assert statuses == ["undecided" if row in refused else "confirmed" for row in range(200)]
    assert list(result.data["discard_reasons"]) == [Discard.PROMPT_TOO_LONG]
    assert result.data["calls"] == asked.total()
    # Once for each voter. The trial also asks the first row, and one of the others.
    assert [asked[row] for row in sorted(refused)] == [6, 3, 3, 3, 3]


def test_a_voter_that_refuses_every_row_is_named_before_funding(run, tmp_path):
    with (
        ModelServer(lambda request: TOO_LONG if request.body["model"] == "b" else "odd") as server,
        pytest.raises(api.BadInput, match=r"voter b gave no answer.*4096 tokens.*longer context"),
    ):
        run(write_task(tmp_path, rows=20), voters(server))
