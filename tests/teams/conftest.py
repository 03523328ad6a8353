import contextlib

import pytest

from tests.kit.team import Team


@pytest.fixture
def open_team(stage):
    with contextlib.ExitStack() as teams:
        yield lambda servers, **settings: teams.enter_context(Team(stage, servers, **settings))
