import pytest

from tests.support.model_server import failure
from vagusmaker.kinds.base import Discard

pytestmark = pytest.mark.slow

FILTERED = failure(400, "The prompt was filtered", "content_filter")


@pytest.mark.parametrize("gold", [True, False])
def test_calibrate_goes_on_when_the_first_row_is_refused(desk, gold):
    desk.write(30)
    desk.server.script = lambda request: FILTERED if "Row 0?" in request.prompt else desk.answer(request)
    voters = desk.folder / "voters.yaml"
    entries = (f"- {{model: {name}, url: '{desk.server.url}', concurrency: 4}}\n" for name in "abc")
    voters.write_text("voters:\n" + "".join(entries))
    found = desk.json("calibrate", [], "--voters", voters, "--rounds", 6, *["--gold", desk.gold] * gold)
    assert found["complete"]
    assert list(found["voters"][0]["red_flags"]) == [Discard.PROMPT_FILTERED]
    # Only the requests that were already in flight.
    assert sum("Row 0?" in request.prompt for request in desk.server.requests) <= 3 * 4


def test_tune_never_takes_a_refusal_for_a_lesson(desk):
    def script(request):
        if "Right answer" in request.prompt or "Row 0?" in request.prompt:
            return FILTERED
        # A server that refused even the short control prompt would look like a suspended account.
        return desk.answer(request) if "Row" in request.prompt else "ok"

    desk.write(400)
    desk.chance = lambda model, prompt: 0.6
    desk.server.script = script
    assert desk.json("tune", ["a"], "--gold", desk.gold)["lessons"] == []
    assert any("Right answer" in request.prompt for request in desk.server.requests)
    assert not any(request.prompt.startswith("HTTP 400") for request in desk.server.requests)
