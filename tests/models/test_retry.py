import asyncio

import pytest

from vagusmaker.retry import RetryPolicy, TryAgain


@pytest.fixture(params=["blocking", "async"])
def call(request):
    """Runs a policy on an attempt that raises each of `errors` in turn."""

    def call(policy, errors, **options):
        def attempt():
            if errors:
                raise errors.pop(0)
            return "done"

        if request.param == "blocking":
            return policy.call(attempt, **options)
        return asyncio.run(policy.call_async(lambda: asyncio.to_thread(attempt), **options))

    return call


def test_the_last_error_is_raised_once_the_pauses_are_used_up(call):
    with pytest.raises(OSError, match="third"):
        call(RetryPolicy((0, 0)), [OSError(), OSError(), OSError("third")], on=OSError)


def test_other_errors_are_not_retried(call):
    with pytest.raises(OSError):
        call(RetryPolicy((0, 0)), [OSError()])


def test_free_failures_and_endless_policies_use_up_nothing(call):
    assert call(RetryPolicy((0,)), [TryAgain("down"), *[TryAgain("busy", free=True)] * 9]) == "done"
    assert call(RetryPolicy((0,), endless=True), [TryAgain("down")] * 9) == "done"


def test_pauses_follow_the_list_and_stay_at_its_last():
    pauses = [RetryPolicy((1, 10)).pause(failures) for failures in (1, 2, 99)]
    assert pauses == pytest.approx([1, 10, 10], rel=0.25)
