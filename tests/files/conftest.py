import pytest

from tests.kit.rest import Rest


@pytest.fixture
def rest():
    with Rest() as rest:
        yield rest


@pytest.fixture
def folder(stage):
    (folder := stage.folder / "shared").mkdir()
    return folder


@pytest.fixture
def stored(stage):
    """Gives the names of the files that the state folder holds."""
    return lambda: sorted(path.name for path in (stage.folder / "home" / "files").glob("*/*"))
