"""Chooses the tests of `pytest -m quick`.

A test is quick unless it is marked `slow`, or uses a fixture that starts a chain or another program.
That means any fixture that is shared between tests, and the few named here. A test can also be marked `quick` by hand.
"""

import pytest

STARTS_A_PROGRAM = {"cli", "devnet", "program"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if not item.get_closest_marker("slow") and not _starts_a_program(item):
            item.add_marker("quick")


def _starts_a_program(item):
    shared = {
        name for name, (*_, used) in item._fixtureinfo.name2fixturedefs.items() if used.scope != "function"
    }
    cheap = {"tmp_path_factory", "away_from_the_users_home", "signals_as_on_a_terminal"}
    return bool(shared - cheap or STARTS_A_PROGRAM.intersection(item.fixturenames))
