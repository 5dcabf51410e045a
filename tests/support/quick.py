"""Chooses the tests of `pytest -m quick`, and puts the files that take longest first.

A test is quick unless it is marked `slow`, or uses a fixture that starts a chain or another program.
That means any fixture that is shared between tests, and the few named here. A test can also be marked `quick` by hand.
"""

import pytest

STARTS_A_PROGRAM = {"cli", "devnet", "program"}
# The workers take whole files, so a long one that starts late leaves the others idle.
FIRST_FOLDERS = [
    "tools",
    "audit",
    "run",
    "daemons",
    "consumer",
    "engine",
    "explorer",
    "safety",
    "contracts",
    "models",
]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if not item.get_closest_marker("slow") and not _starts_a_program(item):
            item.add_marker("quick")
    places = {folder: place for place, folder in enumerate(FIRST_FOLDERS)}
    items.sort(key=lambda item: places.get(item.path.parent.name, len(places)))


def _starts_a_program(item):
    shared = {
        name for name, (*_, used) in item._fixtureinfo.name2fixturedefs.items() if used.scope != "function"
    }
    cheap = {"tmp_path_factory", "away_from_the_users_home", "signals_as_on_a_terminal"}
    return bool(shared - cheap or STARTS_A_PROGRAM.intersection(item.fixturenames))
