import pytest

from tests.kit.agent import Agent
from tests.kit.rest import Rest
from tests.kit.stage import Stage


@pytest.fixture
def rest():
    with Rest() as rest:
        yield rest


@pytest.fixture
def other():
    """A server on another origin."""
    with Rest() as rest:
        yield rest


@pytest.fixture(scope="module")
def _shared(request, tmp_path_factory):
    with Stage(tmp_path_factory.mktemp("rest")) as stage, Rest() as rest:
        entries = {name: rest.entry(stage, paths, **more) for name, (paths, more) in request.module.APIS.items()}
        with Agent(stage, entries, **getattr(request.module, "SETTINGS", {})) as agent:
            agent.rest = rest
            yield agent


@pytest.fixture
def api(_shared, request):
    """One gateway for a whole file, over the file's `APIS`, which are all served by `api.rest`."""
    _shared.rest.reset()
    _shared.gateway.local_caller.name = request.node.nodeid  # So no test's failed writes stop those of the next.
    return _shared
