import pytest

from tests.engine.crew import Crew
from tests.safety.conftest import program, proxy, run, world  # noqa: F401


@pytest.fixture
def hire(world):  # noqa: F811
    """Makes a task and its crew."""
    crews = []

    def hire(task=None, **terms):
        crews.append(Crew(world.session, task or world.task(**{"disks": 4} | terms)))
        return crews[-1]

    yield hire
    for crew in crews:
        crew.close()
